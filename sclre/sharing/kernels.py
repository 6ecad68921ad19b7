"""Kernels from one matrix of distances for each kind of feature."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SAMPLE = 1500  # training images that set the widths, or that a kernel is learned on
_LEARNING_STEPS = 30


@dataclass(frozen=True)
class Mixture:
    """The sum over j of weights[j] * exp(-rates[j] . distances)."""

    rates: Tensor  # (kernels, features)
    weights: Tensor

    def __call__(self, distances: Tensor) -> Tensor:
        """From (features, rows, columns)."""
        kernels = (-self.rates.to(distances) @ distances.flatten(1)).exp_()
        return (self.weights.to(distances) @ kernels).view(distances.shape[1:])


def unit_sum(histograms: np.ndarray) -> np.ndarray:
    """An empty histogram stays empty."""
    sums = histograms.sum(1, keepdims=True)
    return histograms / np.where(sums > 0, sums, 1)


def sample_of(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, SAMPLE)).astype(int)


def averaged(distances: Tensor) -> Mixture:
    """The paper's kernel. Each width is the mean distance between two of these training images."""
    features, count, _ = distances.shape
    widths = distances.sum((1, 2)) / max(count * (count - 1), 1)
    rates = 1 / torch.where(widths > 0, widths, 1)
    return Mixture(rates.diag(), torch.full((features,), 1 / features, dtype=rates.dtype))


def learned(distances: Tensor, labels: Tensor) -> Mixture:
    """Ours: a kernel for each feature and a product of them all, with free weights and widths.

    They minimise the leave-one-out cross-entropy of ridge regression on these training images.
    """
    own = averaged(distances).rates
    product = own.mean(0, keepdim=True)
    rates = torch.cat([own + 1e-4 * product, product]).log().requires_grad_()
    weights = torch.zeros(len(rates), requires_grad=True)
    ridge, sharpness = (torch.tensor(start).log().requires_grad_() for start in (0.08, 10.0))
    optimiser = torch.optim.Adam([rates, weights, ridge, sharpness], 0.15, (0.7, 0.95))
    targets = F.one_hot(labels).float()
    for _ in range(_LEARNING_STEPS):
        kernel = Mixture(rates.exp(), weights.softmax(0))(distances)
        factor = torch.linalg.cholesky(kernel + ridge.exp() * torch.eye(len(kernel)))
        inverse = torch.cholesky_inverse(factor)
        left_out = targets - inverse @ (targets - targets.mean(0)) / inverse.diagonal()[:, None]
        optimiser.zero_grad()
        F.cross_entropy(left_out * sharpness.exp(), labels).backward()
        optimiser.step()
    return Mixture(rates.detach().exp(), weights.detach().softmax(0))
