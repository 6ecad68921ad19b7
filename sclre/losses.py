"""The losses of SCLRE (Eq. 4-7) and of the methods it is compared with.

Vectors are (N, D) and need not have unit length; labels are (N,) integers. An image with no
positive in its batch adds zero to a contrastive loss, and still counts in N.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

Scale = Literal["mean", "sum", "pairs"]


def contrastive_adjustment_loss(
    v: Tensor, labels: Tensor, temperature: float = 0.5, scale: Scale = "mean"
) -> Tensor:
    """Eq. 5: divided by N ("mean"), as printed ("sum"), or all pairs over 2N ("pairs")."""
    similarity = _similarity(v, v, temperature)
    same, positive = _pairs(labels)
    negatives = _masked_logsumexp(similarity, ~same)
    # Eq. 4, as -log(e^p / (e^p + e^n)) = softplus(n - p).
    per_image = (F.softplus(negatives - similarity) * positive).sum(1)
    if scale == "pairs":
        return per_image.mean() / 2
    per_image = per_image / positive.sum(1).clamp(min=1)
    return {"mean": per_image.mean, "sum": per_image.sum}[scale]()


def targeted_adjustment_loss(
    v: Tensor, labels: Tensor, anchors: Tensor, temperature: float = 0.5
) -> Tensor:
    """Eq. 6. `anchors` is (K, D), one row for each superclass."""
    return F.cross_entropy(_similarity(v, anchors, temperature), labels)


def sclre_loss(ce: Tensor, ca: Tensor, ta: Tensor, alpha: float, lambda_: float) -> Tensor:
    """Eq. 7, from the cross-entropy of Eq. 3 and the losses of Eq. 5 and 6."""
    return (1 - alpha) * ce + alpha * ca + lambda_ * ta


def target_anchors(count: int, dim: int, cosine: float | None = None) -> Tensor:
    """(count, dim) unit vectors with one cosine between every two.

    The default, -1 / (count - 1), is a regular simplex: no vectors can be further apart.
    """
    if not 2 <= count <= dim:
        raise ValueError(f"count must be from 2 to dim ({dim}), not {count}")
    furthest = -1 / (count - 1)
    cosine = furthest if cosine is None else cosine
    if not furthest <= cosine < 1:
        raise ValueError(f"cosine must be from {furthest:.3f} to below 1, not {cosine}")
    mean = torch.full((count, count), 1 / count)
    along_mean = max(0.0, 1 + (count - 1) * cosine) ** 0.5
    gram_root = (1 - cosine) ** 0.5 * (torch.eye(count) - mean) + along_mean * mean
    # A fixed rotation spreads the anchors over all coordinates, and so over all attention heads.
    basis = torch.linalg.qr(torch.randn(dim, count, generator=torch.Generator().manual_seed(0))).Q
    return gram_root @ basis.T


def supcon_loss(z: Tensor, labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Khosla et al. 2020. Unlike in Eq. 4, all other positives are in the denominator too."""
    similarity = _similarity(z, z, temperature)
    same, positive = _pairs(labels)
    others = _masked_logsumexp(similarity, positive | ~same)
    per_image = torch.where(positive, others - similarity, 0).sum(1)
    return (per_image / positive.sum(1).clamp(min=1)).mean()


def nt_xent_loss(first: Tensor, second: Tensor, temperature: float = 0.5) -> Tensor:
    """SimCLR's loss (Chen et al. 2020). Row i of `first` and of `second` are views of one image."""
    image = torch.arange(len(first), device=first.device).repeat(2)
    return supcon_loss(torch.cat([first, second]), image, temperature)


def _similarity(a: Tensor, b: Tensor, temperature: float) -> Tensor:
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0, not {temperature}")
    return F.normalize(a, dim=1) @ F.normalize(b, dim=1).T / temperature


def _pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    same = labels[:, None] == labels
    return same, same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)


def _masked_logsumexp(values: Tensor, keep: Tensor) -> Tensor:
    # A finite floor, because -inf makes the gradient of an empty row NaN.
    return values.masked_fill(~keep, torch.finfo(values.dtype).min / 2).logsumexp(1, keepdim=True)
