"""Backbones map normalised images (N, 3, H, W) to features (N, D)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sclre.config import Config
from sclre.data.augment import MEAN, STD
from sclre.errors import SettingsError, suggestion
from sclre.products import Linear, swap_class


class Whitening(nn.Module):
    """A frozen 2 x 2 convolution onto the whitened principal components of patches, both signs."""

    CHANNELS = 24
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", torch.zeros(self.CHANNELS, 3, 2, 2))

    def fit(self, images: Tensor) -> None:
        patches = F.unfold(images, 2, stride=2).mT.flatten(0, 1).double()
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        # An eigenvector's sign is arbitrary and differs between libraries, so it is fixed here.
        directions = directions * (directions.T @ torch.arange(12.0).to(directions).sqrt()).sign()
        filters = (directions / (variances + 5e-4).sqrt()).T.reshape(-1, 3, 2, 2).flip(0)
        # Rounded now, so that bf16 training and fp32 scoring use the same filters. On grey images
        # the colour filters' whole response is their rounding error.
        self.filters.copy_(torch.cat([filters, -filters]).bfloat16())

    def forward(self, images: Tensor) -> Tensor:
        return F.conv2d(images, self.filters).relu_()


def small_net(config: Config) -> nn.Module:
    """Whitening and five convolutions, after the ideas of Keller Jordan's airbench."""
    layers: list[nn.Module] = [Whitening()]
    before = Whitening.CHANNELS
    for share, stride, pool in ((0.5, 2, 0), (1, 1, 1), (1.5, 1, 0), (2, 1, 1), (2, 1, 0)):
        after = int(share * config.width)
        layers += [*_normalised_convolution(before, after, pool, stride), nn.ReLU(True)]
        before = after
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def deep_net(config: Config) -> nn.Module:
    """Whitening and three stages, each of which halves the map and has `depth` residual blocks."""
    if config.image_size < 9:
        raise SettingsError("The deep backbone needs an image_size of 9 or more.")
    layers: list[nn.Module] = [Whitening()]
    before = Whitening.CHANNELS
    for share in (1, 3, 4):
        after = share * config.width
        layers += [*_normalised_convolution(before, after, pool=True), nn.GELU()]
        for _ in range(config.depth):
            first, second = (_normalised_convolution(after, after) for _ in range(2))
            layers.append(Residual(*first, nn.GELU(), *second, nn.GELU()))
        before = after
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _normalised_convolution(
    before: int, after: int, pool: int = False, stride: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
    nn.init.dirac_(convolution.weight[:before])  # starts by passing its input on
    pooling = [nn.MaxPool2d(2)] if pool else []
    return [convolution, *pooling, nn.BatchNorm2d(after, momentum=0.3)]


def resnet(config: Config) -> nn.Module:
    """torchvision's ResNet without its classifier, every stage scaled by `width` / 64."""
    from torchvision.models import resnet as library  # takes a second to import

    class ScaledResNet(library.ResNet):
        def _make_layer(self, block: Any, planes: int, *args: Any, **kwargs: Any) -> nn.Module:
            return super()._make_layer(block, planes * config.width // 64, *args, **kwargs)

    block, depths = {
        "resnet18": (library.BasicBlock, [2, 2, 2, 2]),
        "resnet34": (library.BasicBlock, [3, 4, 6, 3]),
        "resnet50": (library.Bottleneck, [3, 4, 6, 3]),
        "resnet101": (library.Bottleneck, [3, 4, 23, 3]),
        "resnet152": (library.Bottleneck, [3, 8, 36, 3]),
    }[config.backbone]
    # Muon is for short runs, where a deep net learns only if its blocks start as the identity.
    net = ScaledResNet(block, depths, 1, zero_init_residual=config.optimizer == "muon")
    net.fc = nn.Identity()
    if config.stem == "3x3":
        net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    # The paper's ResNet has PyTorch's default initialisation, not torchvision's larger one.
    for module in net.modules():
        if isinstance(module, nn.Conv2d):
            module.reset_parameters()
    return net


class Pretrained(nn.Module):
    """A frozen timm encoder. Its features are centred and scaled as `fit` found them."""

    mean: Tensor
    std: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, config: Config, download: bool = False) -> None:
        import timm

        super().__init__()
        name = config.backbone
        # Registered names only: a hub address in a model folder would be fetched on loading.
        try:
            card = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
        except RuntimeError:  # an unknown tag
            card = None
        if card is None or not card.has_weights:
            hint = suggestion(name, timm.list_pretrained())
            raise SettingsError(f"{name!r} is not a pretrained model of timm.{hint}")
        size: dict[str, Any] = {"img_size": config.image_size} if card.fixed_input_size else {}
        self.net = timm.create_model(name, pretrained=download, num_classes=0, **size)
        swap_class(self.net, nn.Linear, Linear)
        self.requires_grad_(False).eval()
        width: Any = getattr(self.net, "head_hidden_size", None) or self.net.num_features
        self.register_buffer("mean", torch.tensor(card.mean)[:, None, None])
        self.register_buffer("std", torch.tensor(card.std)[:, None, None])
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, raw: Tensor) -> None:
        self.centre.copy_(raw.mean(0))
        self.scale.copy_((raw - self.centre).square().mean().sqrt().clamp(min=1e-12))

    def raw(self, images: Tensor) -> Tensor:
        return self.net((images * STD + MEAN - self.mean) / self.std)

    def standardised(self, raw: Tensor) -> Tensor:
        return (raw - self.centre) / self.scale

    def forward(self, images: Tensor) -> Tensor:
        return self.standardised(self.raw(images))
