"""The network that a Config describes."""

import torch
from torch import Tensor, nn

from sclre import hardware, model
from sclre.backbones import Pretrained, Whitening
from sclre.config import Config
from sclre.data.augment import normalise
from sclre.errors import SettingsError
from sclre.losses import target_anchors
from sclre.products import swap_class
from sclre.registry import BACKBONES, METHODS, resolve
from sclre.training.convolution import Conv2d

_WHITENING_IMAGES = 2000


def build_network(config: Config, groups: dict[str, str], features: int = 0) -> model.Network:
    """Seeded, and with the same initial backbone whatever the method.

    Given a number of `features`, it is a head that reads them, and has no backbone.
    """
    method, classes = METHODS[config.method], len(set(groups.values()))
    outputs = len(groups) if method.fine_labels else classes
    with hardware.seeded(config.seed):
        backbone = nn.Identity() if features else resolve(BACKBONES[config.backbone])(config)
        swap_class(backbone, nn.Conv2d, Conv2d)
        features = features or _feature_count(backbone, config)
        projection = attention = None
        if method.head != "linear":
            projection = model.projection_head(features, config.projection_width)
        if method.attends:
            attention = model.CrossInstanceAttention(
                config.attention_gain, method.head == "residual"
            )
        if method.head in ("linear", "probe"):
            classifier = model.linear_classifier(features, outputs)
        else:
            hidden = (128, 64, 32)[: config.classifier_layers - 1]
            classifier = model.linear_classifier(model.DIM, *hidden, outputs)
    anchors = target_anchors(classes, model.DIM, config.anchor_cosine)
    network = model.Network(
        backbone,
        classifier,
        anchors,
        projection,
        attention,
        config.logit_scale,
        method.head == "probe",
    )
    return network.to(hardware.device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def saved_network(
    config: Config, groups: dict[str, str], tensors: dict[str, Tensor]
) -> model.Network:
    """The network that a model folder's tensors fit. Nothing is downloaded."""
    if config.recipe != "pretrained":
        return build_network(config, groups)
    network = build_network(config, groups, len(tensors["backbone.centre"]))
    network.backbone = Pretrained(config).to(hardware.device())
    return network


def fit_whitening(network: nn.Module, images: Tensor) -> None:
    for module in network.modules():
        if isinstance(module, Whitening):
            module.fit(normalise(images[:: max(1, len(images) // _WHITENING_IMAGES)]))


def _feature_count(backbone: nn.Module, config: Config) -> int:
    with torch.no_grad():
        shape = backbone.eval()(torch.zeros(2, 3, config.image_size, config.image_size)).shape
    backbone.train()
    if len(shape) != 2:
        raise SettingsError(f"Backbone {config.backbone!r} must give (N, D), not {tuple(shape)}.")
    return shape[1]
