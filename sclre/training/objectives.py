"""What each method minimises: `objective(output, labels, config)`, as for `register_method`."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from sclre import losses
from sclre.config import Config
from sclre.model import Output

Objective = Callable[[Output, Tensor, Config], Tensor]


def cross_entropy(output: Output, labels: Tensor, config: Config) -> Tensor:
    return F.cross_entropy(output.logits, labels, label_smoothing=config.smoothing)  # Eq. 3


def sclre(output: Output, labels: Tensor, config: Config) -> Tensor:
    v, temperature = output.vectors, config.temperature
    return losses.sclre_loss(
        cross_entropy(output, labels, config),
        losses.contrastive_adjustment_loss(v, labels, temperature, config.contrastive_scale),
        losses.targeted_adjustment_loss(v, labels, output.anchors, temperature),
        config.alpha,
        config.lambda_,
    )


def supcon(output: Output, labels: Tensor, config: Config) -> Tensor:
    """The cross-entropy trains the linear probe alone; the encoder sees only SupCon."""
    contrastive = losses.supcon_loss(output.vectors, labels, config.temperature)
    return contrastive + cross_entropy(output, labels, config)


def simclr(output: Output, labels: Tensor, config: Config) -> Tensor:
    """The label-free stage. The batch holds the two views of each image side by side."""
    return losses.nt_xent_loss(output.vectors[::2], output.vectors[1::2], config.temperature)
