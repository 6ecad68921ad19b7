"""Which images make up each batch of an epoch, and the noise that augments them."""

import math

import numpy as np
import torch
from torch import Tensor

from sclre.config import Config
from sclre.data.augment import NOISE


def epoch_batches(
    config: Config, labels: Tensor, epoch: int, views: int = 1
) -> list[tuple[Tensor, Tensor]]:
    """Pairs of indices (B,) and noise (B, views, NOISE). The seed and epoch decide them."""
    images, copies = len(labels), config.fixed_copies or 1
    once, anew = (np.random.default_rng([config.seed, stream]) for stream in (0, epoch + 1))
    noise = once.random((images * copies, views, NOISE), np.float32)
    if not config.fixed_copies:
        # Flips alternate between epochs, so two epochs show every image both ways.
        flips = (noise[..., 0] + epoch / 2) % 1
        noise = anew.random(noise.shape, np.float32)
        noise[..., 0] = flips
    batches = segment(np.tile(labels.cpu().numpy(), copies), config, anew)
    order, sizes = np.concatenate(batches), [len(batch) for batch in batches]
    indices = torch.from_numpy(order % images).to(labels.device).split(sizes)
    noises = torch.from_numpy(noise[order]).to(labels.device).split(sizes)
    return list(zip(indices, noises, strict=True))


def segment(labels: np.ndarray, config: Config, random: np.random.Generator) -> list[np.ndarray]:
    """The three strategies of Figure 3."""
    order = random.permutation(len(labels))
    if config.batching == "random":
        return _cut(order, config.batch_size)
    members = [order[labels[order] == label] for label in np.unique(labels)]
    if config.batching == "balanced":  # small superclasses repeat, so that the epoch is as long
        each = math.ceil(len(labels) / len(members))
        interleaved = np.stack([np.resize(part, each) for part in members], 1).ravel()
        return _cut(interleaved[: len(labels)], config.batch_size)
    batches = [batch for part in members for batch in _cut(part, config.batch_size)]
    return [batches[index] for index in random.permutation(len(batches))]


def _cut(indices: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Batches of nearly equal size. None has one image, which batch norm cannot train on."""
    if len(indices) == 1:
        return [np.repeat(indices, 2)]
    return np.array_split(indices, min(math.ceil(len(indices) / batch_size), len(indices) // 2))
