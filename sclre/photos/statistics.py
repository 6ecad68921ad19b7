"""Calibration, and intervals for photos that come in families and so are not independent."""

import math

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor
from torch.nn import functional as F

_Z = special.ndtri(0.975)


def tempered(probabilities: Tensor, temperature: float) -> Tensor:
    """Log probabilities. The order of the classes does not change."""
    return (probabilities.clamp(min=1e-30).log() / temperature).log_softmax(1)


def calibrate(probabilities: Tensor, labels: Tensor) -> tuple[float, float]:
    """The temperature of least log loss, and that loss.

    The targets are softened by Laplace's rule, so that n right answers do not claim certainty.
    """
    softening = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logits = tempered(probabilities.double(), math.exp(log_temperature))
        wrong = logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
        return float((1 - softening) * F.nll_loss(logits, labels) - softening * wrong.mean())

    best = optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded")
    return math.exp(best.x), best.fun


def interval(right: np.ndarray, families: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval in percent, taking a family's photos to be right or wrong together."""
    sizes = np.unique(families, return_counts=True)[1]
    count, share = sizes.sum() ** 2 / np.square(sizes).sum(), right.mean()  # Kish's effective size
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    centre, scale = share + _Z**2 / (2 * count), 100 / (1 + _Z**2 / count)
    return float(max(0, scale * (centre - half))), float(scale * (centre + half))


def paired_gap(differences: np.ndarray, families: np.ndarray) -> tuple[float, float]:
    """Their mean in points, and half its 95% interval, with errors clustered by family."""
    family = np.unique(families, return_inverse=True)[1]
    sums = np.bincount(family, differences - differences.mean())
    if len(sums) < 2:
        return 100 * differences.mean(), math.inf
    error = math.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / len(differences)
    return 100 * differences.mean(), 100 * special.stdtrit(len(sums) - 1, 0.975) * error
