"""Solving with a Cholesky factor, where the solver spends its time."""

import torch
from torch import Tensor

from sclre.products import product

_BAND = 768  # rows


class Substitution:
    """Solves L L' x = b from the Cholesky factor L, as one product for each band of rows."""

    def __init__(self, lower: Tensor) -> None:
        bands = [slice(start, start + _BAND) for start in range(0, len(lower), _BAND)]
        forward = [(lower, rows, slice(rows.stop), False) for rows in bands]
        backward = [(lower.T, rows, slice(rows.start, None), True) for rows in reversed(bands)]
        self._steps = []
        for factor, rows, read, upper in forward + backward:
            # A band's x is its diagonal block's inverse, times its b less what is already solved.
            weights = -factor[rows]
            weights[:, rows] = torch.eye(len(weights))
            weights = torch.linalg.solve_triangular(
                factor[rows, rows], weights[:, read], upper=upper
            )
            self._steps.append((rows, read, weights.contiguous()))

    def solve(self, right: Tensor) -> Tensor:
        result = right.clone()
        for rows, read, weights in self._steps:
            result[rows] = product(weights, result[read])
        return result
