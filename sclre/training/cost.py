"""What a model costs: parameters, multiply-adds, and an estimate of the time to train it."""

import timeit

import torch
from torch.utils.flop_counter import FlopCounterMode

from sclre import hardware
from sclre.config import Config
from sclre.data.augment import NOISE
from sclre.data.manifest import grouping, manifest_of
from sclre.data.splits import VALIDATE_EVERY
from sclre.training import stages
from sclre.training.networks import build_network

_SCORING_COST = 0.6  # an fp32 forward pass, against a training pass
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
    if label_free:
        passes = 2.0 * train * config.pretrain_epochs
    else:
        scored = val * config.epochs + counts["test"] * (1 + config.flip_average)
        passes = train * (config.fixed_copies or 1) * config.epochs + _SCORING_COST * scored
    shape = (config.backbone, config.stem, config.width, config.image_size, config.optimizer)
    if shape not in _seconds_an_image:
        _seconds_an_image[shape] = _time_a_step(config, min(config.batch_size, 256))
    return passes * _seconds_an_image[shape]


def _time_a_step(config: Config, count: int) -> float:
    plain = Config(**config.model_dump() | {"method": "baseline"})
    trainer, device = stages.supervised_trainer(plain, {"a": "a", "b": "b"}), hardware.device()
    size = config.image_size
    with hardware.seeded(0):
        images = torch.randint(256, (count, size, size, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
        batch = [
            t.to(device) for t in (images, torch.arange(count) % 2, torch.rand(count, 1, NOISE))
        ]
        # The first steps also build kernels and claim memory.
        return min(timeit.repeat(lambda: trainer.step(*batch).item(), number=1, repeat=3)) / count
