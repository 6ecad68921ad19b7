"""The network of SCLRE: backbone, projection head, cross-instance attention, classifier."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

DIM, KEY_DIM, HEADS = 128, 256, 8  # section 4.1


def projection_head(features: int, hidden: int = 512) -> nn.Module:
    return nn.Sequential(
        nn.Linear(features, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(),
        nn.Linear(hidden, DIM),
    )


def linear_classifier(*sizes: int) -> nn.Module:
    """Linear layers with no activation between them; the released code has four."""
    return nn.Sequential(*(nn.Linear(before, after) for before, after in pairwise(sizes)))


class CrossInstanceAttention(nn.Module):
    """Eq. 1-2: each representation becomes a weighted mix of the batch's.

    With PyTorch's initialisation every image attends to all others alike, so every output starts
    as the batch mean. Given a `gain`, keys start equal to queries and both read a layer norm:
    like images attend to each other from the first step, the more sharply the higher the gain.
    """

    def __init__(self, gain: float | None = None, residual: bool = False) -> None:
        super().__init__()
        self.residual = residual
        self.norm = nn.Identity() if gain is None else nn.LayerNorm(DIM, elementwise_affine=False)
        self.query = nn.Linear(DIM, KEY_DIM, bias=False)
        self.key = nn.Linear(DIM, KEY_DIM, bias=False)
        self.value = nn.Linear(DIM, DIM, bias=False)
        if gain is not None:
            for head in self.query.weight.data.chunk(HEADS):
                head.copy_(gain * nn.init.orthogonal_(torch.empty_like(head)))
            self.key.load_state_dict(self.query.state_dict())
            nn.init.eye_(self.value.weight)

    def distribution(self, z: Tensor, bank: Tensor | None = None) -> Tensor:
        """Eq. 2. Over the batch, (heads, N, N); or over itself and a bank, (heads, N, 1 + M)."""
        z = self.norm(z)
        query, key = _by_head(self.query(z)), _by_head(self.key(z))
        if bank is None:
            scores = query @ key.mT
        else:
            own = (query * key).sum(-1, keepdim=True)
            scores = torch.cat([own, query @ _by_head(self.key(self.norm(bank))).mT], -1)
        return (scores / query.shape[-1] ** 0.5).softmax(-1)

    def forward(self, z: Tensor, bank: Tensor | None = None) -> Tensor:
        """Eq. 1, (N, DIM). Given a bank, no row depends on another row of `z`."""
        weights, value = self.distribution(z, bank), _by_head(self.value(z))
        if bank is None:
            mixed = weights @ value
        else:
            mixed = weights[..., :1] * value + weights[..., 1:] @ _by_head(self.value(bank))
        v = mixed.transpose(0, 1).flatten(1)
        return v + z if self.residual else v


def _by_head(x: Tensor) -> Tensor:
    return x.unflatten(1, (HEADS, -1)).transpose(0, 1)


class Output(NamedTuple):
    features: Tensor  # the backbone's, (N, features)
    vectors: Tensor  # v of Eq. 1, of unit length; the features if there is no projection head
    logits: Tensor  # (N, classes)
    anchors: Tensor  # (classes, DIM), the targets of Eq. 6


class Network(nn.Module):
    """Any of the compared models; a part that is None is skipped.

    With `probe`, the classifier reads the backbone's features and sends it no gradient.
    """

    anchors: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        classifier: nn.Module,
        anchors: Tensor,
        projection: nn.Module | None = None,
        attention: CrossInstanceAttention | None = None,
        logit_scale: float = 1.0,
        probe: bool = False,
    ) -> None:
        super().__init__()
        self.backbone, self.projection, self.attention = backbone, projection, attention
        self.classifier, self.logit_scale, self.probe = classifier, logit_scale, probe
        self.register_buffer("anchors", anchors)

    def forward(self, images: Tensor) -> Output:
        return self.head(self.backbone(images))

    def project(self, features: Tensor) -> Tensor:
        return features if self.projection is None else self.projection(features)

    def head(self, features: Tensor, bank: Tensor | None = None) -> Output:
        """Everything after the backbone. `bank` holds the backbone's features of other images."""
        if self.projection is None:
            return Output(features, features, self.classifier(features), self.anchors)
        v = self.project(features)
        if self.attention is not None:
            v = self.attention(v, None if bank is None else self.project(bank))
        v = F.normalize(v, dim=1)
        logits = self.classifier(features.detach() if self.probe else self.logit_scale * v)
        return Output(features, v, logits, self.anchors)
