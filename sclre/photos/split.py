"""Splits that keep the copies of one photo, its family, on one side."""

from collections import Counter

import numpy as np
import pandas as pd

from sclre.errors import DataError
from sclre.runs.store import key_of

_HELD_OUT = 0.15  # of the photos, for validation and for testing each
_FOLDS = 4


def check_classes(photos: pd.DataFrame) -> None:
    trained = photos[photos.split.isin(["", "train"])]
    if lacking := sorted(set(photos.superclass) - set(trained.superclass)):
        raise DataError(f"The superclass {lacking[0]!r} has no readable photo to train on.")
    if trained.superclass.nunique() < 2:
        raise DataError(
            f"There is one superclass only, {trained.superclass.iloc[0]!r}. Two are needed."
        )


def complete(photos: pd.DataFrame, seed: int) -> pd.Series:
    """Each photo's split. Those that were given stay; a missing one is carved from training."""
    check_classes(photos)
    given = photos.split.replace("", "train")
    trained = photos[given == "train"]
    missing = [split for split in ("test", "val") if split not in set(given)]
    # A family with a photo in a given split cannot be held out as well.
    tied = set(photos.family[given != "train"])
    for level in ("fine", "superclass"):  # train on every fine class, if there are enough photos
        split_of = _carve(trained, missing, tied, level, seed)
        if set(split_of.values()) >= set(missing):
            return given.where(given != "train", photos.family.map(split_of))
    raise DataError(
        f"{trained.family.nunique()} distinct photos are too few to train, validate and test on. "
        "Add more: three of each class at the very least."
    )


def _carve(
    photos: pd.DataFrame, splits: list[str], tied: set[int], level: str, seed: int
) -> dict[int, str]:
    """Families are dealt out class by class, each to the split that is furthest behind."""
    shares = {"train": 1 - _HELD_OUT * len(splits)} | dict.fromkeys(splits, _HELD_OUT)
    families: dict[int, list] = {}
    for photo in photos.itertuples():
        families.setdefault(photo.family, []).append(photo)
    counts: Counter[tuple[str, str]] = Counter()
    split_of: dict[int, str] = {}
    in_training: set[str] = set()
    sizes = Counter(photos.fine)

    def turn(members: list) -> tuple[str, bool, str]:
        """A class's first family trains, so one that is most of the class goes first."""
        first = members[0]
        return first.fine, 2 * len(members) <= sizes[first.fine], key_of([seed, first.digest])

    for members in sorted(families.values(), key=turn):
        family, superclass = members[0].family, members[0].superclass
        classes = {getattr(photo, level) for photo in members}
        total = len(members) + sum(counts[superclass, split] for split in shares)
        behind = {
            split: share * total - counts[superclass, split] for split, share in shares.items()
        }
        empty = [split for split in splits if not counts[superclass, split]]
        if family in tied or not classes <= in_training:
            split = "train"
            in_training |= classes
        else:
            split = empty[0] if empty else max(behind, key=behind.__getitem__)
        split_of[family] = split
        counts[superclass, split] += len(members)
    return split_of


def leaked(photos: pd.DataFrame) -> pd.Series:
    """Held-out photos with a copy in a split that comes earlier. Only given splits have any."""
    rank = photos.split.map({"train": 0, "val": 1, "test": 2})
    return rank > rank.groupby(photos.family).transform("min")


def folds_of_kinds(photos: pd.DataFrame, seed: int) -> list[list[str]]:
    """Fine classes to leave out of training in turn. A superclass always keeps one."""
    random = np.random.default_rng(seed)
    kinds = [
        str(kind)
        for _, own in photos.groupby("superclass").fine
        if own.nunique() > 1
        for kind in random.permutation(sorted(set(own)))
    ]
    return [kinds[fold::_FOLDS] for fold in range(min(_FOLDS, len(kinds)))]
