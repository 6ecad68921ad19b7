"""What a model costs: parameters, multiply-adds, and an estimate of the time to train it."""

import timeit

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from sclre import hardware
from sclre.backbones import Pretrained
from sclre.config import Config
from sclre.data.augment import NOISE
from sclre.data.manifest import grouping, manifest_of
from sclre.data.splits import VALIDATE_EVERY
from sclre.training import stages
from sclre.training.networks import build_network
from sclre.training.pretrained import encode
from sclre.training.replay import WARM_UP

_SCORING_COST = 0.6  # an fp32 forward pass, against a training pass
_SHAPE = ("backbone", "stem", "width", "depth", "image_size", "optimizer")
_seconds_an_image: dict[tuple[object, ...], float] = {}


def model_size(config: Config) -> dict[str, float]:
    """Parameters in millions, and multiply-adds an image in billions, within a training batch."""
    network = build_network(config, grouping(config.dataset, config.groups)).eval()
    image = torch.zeros(1, 3, config.image_size, config.image_size, device=hardware.device())
    with torch.no_grad():
        with FlopCounterMode(display=False) as backbone:
            features = network.backbone(image)
        with FlopCounterMode(display=False) as head:
            network.head(features.expand(config.batch_size, -1))
    flops = backbone.get_total_flops() + head.get_total_flops() / config.batch_size
    parameters = sum(weight.numel() for weight in network.parameters())
    return {"parameters_m": parameters / 1e6, "multiply_adds_g": flops / 2e9}


def estimate_seconds(config: Config, label_free: bool = False) -> float:
    """From a step timed on this machine."""
    counts = manifest_of(config.dataset).counts
    val = counts.get("val", counts["train"] / VALIDATE_EVERY)
    train = counts["train"] - (0 if "val" in counts else val)
    if config.recipe == "pretrained":
        # The encoding is the first stage; the heads take a few milliseconds a step.
        if label_free:
            return sum(counts.values()) * _time_an_encoding(config)
        return 0.005 * config.epochs * train / config.batch_size
    if label_free:
        passes = 2.0 * train * config.pretrain_epochs
    else:
        scored = val * config.epochs + counts["test"] * (1 + config.flip_average)
        copies = (config.fixed_copies or 1) * (2 if config.self_supervision else 1)
        passes = train * copies * config.epochs + _SCORING_COST * scored
    shape = tuple(getattr(config, name) for name in _SHAPE)
    if shape not in _seconds_an_image:
        _seconds_an_image[shape] = _time_a_step(config, min(config.batch_size, 256))
    return passes * _seconds_an_image[shape]


def random_batch(config: Config, count: int) -> list[torch.Tensor]:
    """Images, labels and noise, as `Trainer.step` takes them."""
    size = config.image_size
    images = torch.randint(256, (count, size, size, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    batch = images, torch.arange(count) % 2, torch.rand(count, 1, NOISE)
    return [part.to(hardware.device()) for part in batch]


def _time_a_step(config: Config, count: int) -> float:
    plain = Config(**config.model_dump() | {"method": "baseline", "self_supervision": 0})
    trainer = stages.supervised_trainer(plain, {"a": "a", "b": "b"})
    with hardware.seeded(0):
        batch = random_batch(config, count)
        # The first steps also build kernels and claim memory.
        steps = 3 if hardware.device().type == "cpu" else WARM_UP + 2
        seconds = timeit.repeat(lambda: trainer.step(*batch).item(), number=1, repeat=steps)
    return min(seconds) / count


def _time_an_encoding(config: Config) -> float:
    encoder, size = Pretrained(config).to(hardware.device()), config.image_size
    batch = [np.ones((size, size, 3), np.uint8)] * hardware.images_a_batch(size)
    return min(timeit.repeat(lambda: encode(encoder, batch), number=1, repeat=2)) / len(batch)
