"""The images and labels that one run trains, validates and is tested on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sclre.config import Config
from sclre.data import cache
from sclre.data.manifest import grouping, manifest_of
from sclre.errors import SettingsError

VALIDATE_EVERY = 10


@dataclass(frozen=True)
class Split:
    images: Tensor  # (N, 3, size, size) uint8, channels last; or features (N, D)
    labels: Tensor  # superclasses
    fine: Tensor

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Splits:
    train: Split
    val: Split
    test: Split
    groups: dict[str, str]


def superclasses(groups: dict[str, str]) -> tuple[list[str], np.ndarray]:
    """Their names in label order, and the label of each fine class."""
    names, of_fine = np.unique(list(groups.values()), return_inverse=True)
    return names.tolist(), of_fine


def load_splits(config: Config, device: torch.device, features: Tensor | None = None) -> Splits:
    """`features`, a row for each image in canonical order, take the place of the pixels."""
    data = cache.decoded(manifest_of(config.dataset), config.decoded_size)
    groups = grouping(config.dataset, config.groups)
    _, of_fine = superclasses(groups)
    labels = of_fine[data.fine]
    train, val, test = (np.flatnonzero(data.split == split) for split in range(3))
    if not len(val):
        # Within a fine class the canonical order is by hash, so this is a stratified random draw.
        train, val = np.delete(train, np.s_[::VALIDATE_EVERY]), train[::VALIDATE_EVERY]
    random = np.random.default_rng(config.seed)
    if config.held_out:
        unseen = _held_out(of_fine, config.held_out, random)
        train, val = (part[~np.isin(data.fine[part], unseen)] for part in (train, val))
    if config.imbalance > 1:
        train = train[_thinned(labels[train], config.imbalance, random)]

    def gather(part: np.ndarray) -> Split:
        if features is None:
            inputs = torch.from_numpy(data.pixels[data.rows[part]]).permute(0, 3, 1, 2)
        else:
            inputs = features[part]
        parts = (inputs, torch.from_numpy(labels[part]), torch.from_numpy(data.fine[part]))
        return Split(*(tensor.to(device) for tensor in parts))

    return Splits(gather(train), gather(val), gather(test), groups)


def _held_out(of_fine: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """That share of each superclass's fine classes, always leaving one to train on."""
    members = [random.permutation(np.flatnonzero(of_fine == label)) for label in np.unique(of_fine)]
    unseen = np.concatenate([m[: min(max(1, round(share * len(m))), len(m) - 1)] for m in members])
    if not len(unseen):
        raise SettingsError("held_out needs a superclass with more than one fine class.")
    return unseen


def _thinned(labels: np.ndarray, ratio: float, random: np.random.Generator) -> np.ndarray:
    """A long tail: sizes fall geometrically from the largest superclass's to 1/ratio of it."""
    members = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    members.sort(key=len, reverse=True)
    sizes = np.geomspace(len(members[0]), len(members[0]) / ratio, len(members))
    kept = [part[: max(1, round(size))] for part, size in zip(members, sizes, strict=True)]
    return np.sort(np.concatenate(kept))
