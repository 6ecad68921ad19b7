"""Convex multi-task feature learning (Argyriou, Evgeniou and Pontil 2008), with a kernel.

The least squared (2,1)-norm over all rotations U is the squared trace norm of W = U Theta, so

    minimise  sum over images n and tasks t of max(0, 1 - y_nt (w_t . x_n + b_t))^2
              + gamma * (sum of W's singular values)^2

Douglas-Rachford splitting reaches the optimum of the paper's alternation without its smoothing:
the loss and the norm each have an exact proximal step, and one Cholesky factor ties them together.
W is held as coefficients A on the training images, beside its outputs K A.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from sclre.errors import InputError
from sclre.products import product
from sclre.sharing.substitution import Substitution

_RELAXATION = 1.8
_CHECK_EVERY = 10  # steps; a check costs as much as two
_RIDGE, _STEP = 3.0, 4.0  # in units of the kernel's variance; they affect only the speed


class Problem(NamedTuple):
    signs: Tensor  # (images, tasks), of +1 and -1
    gamma: float
    sharing: bool = True  # without it the norm is Frobenius's, and the tasks are independent


@dataclass
class Solution:
    coefficients: Tensor  # (images, tasks)
    bias: Tensor
    spectrum: Tensor  # W's singular values, largest first
    objective: float
    gap: float  # the objective is within this share of the optimum
    steps: int
    duals: Tensor  # for a warm start

    def outputs(self, kernel: Tensor) -> Tensor:
        """From the kernel between any images and the training images."""
        return product(kernel, self.coefficients) + self.bias


class Solver:
    """For any tasks on one set of images. The kernel is factorised once."""

    def __init__(self, kernel: Tensor) -> None:
        # Centring changes nothing that the bias cannot undo.
        self._means = means = kernel.mean(0)
        centred = (kernel - means).sub_(means[:, None] - means.mean())
        self.kernel, self.variance = kernel, float(centred.diagonal().mean()) or 1.0
        centred.diagonal().add_(_RIDGE * self.variance)
        factor, failed = torch.linalg.cholesky_ex(centred)
        del centred  # makes room for the substitution
        if failed:
            raise InputError("The kernel is not positive semi-definite.")
        self._substitution = Substitution(factor)

    def solve(
        self,
        problem: Problem,
        tol: float = 1e-3,
        max_steps: int = 2000,
        start: Solution | None = None,
    ) -> Solution:
        """Stops when the duality gap is under `tol`, and warns if it never is."""
        signs, gamma, sharing = problem = problem._replace(signs=problem.signs.to(self.kernel))
        strength = gamma * (signs.shape[1] if sharing else 1)
        ridge, step = _RIDGE * self.variance, 1 + _STEP * self.variance / strength
        # Three (images, tasks) planes: the scores that the loss sees, A, and K A.
        state = self._resumed(start, step, ridge) if start else signs.new_zeros(3, *signs.shape)
        earlier = None
        for steps in range(1, max_steps + 1):
            duals = signs * (1 - signs * state[0]).relu_() * (2 / (1 + 2 * step))
            shrink = _shrinkage(state[1], state[2], 2 * gamma * step / ridge, sharing)
            point = torch.cat([(state[0] + step * duals)[None], state[1:] @ shrink])
            if steps % _CHECK_EVERY == 0 or steps == max_steps:
                bias = point[0].mean(0) - self._means @ point[1]
                found = self._certify(problem, point[1].clone(), bias, duals, steps)
                if found.gap <= tol:
                    return found
                # Ever more rarely, set the step so that the primal and dual points move alike.
                if (steps // _CHECK_EVERY).bit_count() == 1:
                    pull = state - point
                    factor = (
                        _balance(point - earlier[0], pull - earlier[1], ridge) if earlier else 1
                    )
                    step, state, earlier = (
                        step * factor,
                        point + factor * pull,
                        (point, factor * pull),
                    )
            wanted = 2 * (point[0] - point[2]) - state[0] + state[2]
            wanted -= wanted.mean(0)  # the bias takes the mean, free of charge
            change = self._substitution.solve(wanted)
            change -= change.mean(0)
            projection = torch.stack([-ridge * change, change, wanted - ridge * change])
            state.lerp_(projection.add_(point), _RELAXATION)
        warnings.warn(
            f"Stopped after {max_steps} steps with a duality gap of {found.gap:.1e}, not {tol:g}.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return found

    def _resumed(self, start: Solution, step: float, ridge: float) -> Tensor:
        """The state that would stand still if `start` were the optimum."""
        weights = start.coefficients + step / ridge * start.duals
        outputs = product(self.kernel, weights)
        scores = start.outputs(self.kernel) - step * start.duals
        return torch.stack([scores, weights, outputs - outputs.mean(0)])

    def _certify(
        self, problem: Problem, coefficients: Tensor, bias: Tensor, duals: Tensor, steps: int
    ) -> Solution:
        """The true objective, and a lower bound on its optimum from a feasible dual point."""
        signs, gamma, sharing = problem
        above, below = duals.relu(), (-duals).relu()
        mass = (above.sum(0) * below.sum(0)).sqrt()  # each task's duals must sum to zero
        duals = mass * (
            above / above.sum(0).clamp(min=1e-30) - below / below.sum(0).clamp(min=1e-30)
        )
        outputs, pull = product(self.kernel, torch.cat([coefficients, duals], 1)).chunk(2, 1)
        spectrum = _eigenvalues(coefficients, outputs).sqrt()
        norm = spectrum.sum() ** 2 if sharing else spectrum.square().sum()
        loss = (1 - signs * (outputs + bias)).relu_().square_().sum()
        objective = float(loss + gamma * norm)
        energy = _eigenvalues(duals, pull)
        curvature = float(duals.square().sum() + (energy[0] if sharing else energy.sum()) / gamma)
        bound = float(duals.abs().sum()) ** 2 / curvature if curvature else 0.0  # at the best scale
        gap = (objective - bound) / objective if objective else 0.0
        return Solution(coefficients, bias, spectrum, objective, gap, steps, duals)


def _balance(primal: Tensor, dual: Tensor, ridge: float) -> float:
    near, far = (float(v[0].square().sum() + ridge * (v[1] * v[2]).sum()) for v in (dual, primal))
    return (far / near) ** 0.25 if min(near, far) > 0 else 1.0


def _eigenvalues(coefficients: Tensor, outputs: Tensor) -> Tensor:
    return torch.linalg.eigvalsh(_gram(coefficients, outputs)).flip(0).relu()


def _gram(coefficients: Tensor, outputs: Tensor) -> Tensor:
    """W'W. Unless it is symmetric, rounding shows as singular values where W has none."""
    gram = coefficients.T.double() @ outputs.double()
    return (gram + gram.T) / 2


def _shrinkage(coefficients: Tensor, outputs: Tensor, weight: float, sharing: bool) -> Tensor:
    """M, such that W M is the proximal step of weight / 2 times the squared norm."""
    if not sharing:
        return torch.eye(outputs.shape[1]).to(outputs) / (1 + weight)
    squares, directions = torch.linalg.eigh(_gram(coefficients, outputs))
    values = squares.flip(0).relu().sqrt()
    # Every singular value is lowered by `weight` times the sum of those that remain.
    cut = (
        weight * values.cumsum(0) / (1 + weight * torch.arange(1, len(values) + 1).to(values))
    ).max()
    kept = (1 - cut / values.flip(0).clamp(min=1e-300)).relu()
    return ((directions * kept) @ directions.T).to(outputs)
