"""Adience in six age groups. The official folds share no person, so neither do the splits."""

import bisect
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sclre.data.readers import Sample, locate

SPLIT_OF_FOLD = ("train", "train", "train", "val", "test")
OLDEST_OF_GROUP = (6, 12, 20, 35, 55)


def files(folder: Path) -> list[Path]:
    first = locate(folder, "fold_0_data.txt")
    if first is None or not (first.parent / "aligned").is_dir():
        return []
    folds = [first.with_name(f"fold_{fold}_data.txt") for fold in range(len(SPLIT_OF_FOLD))]
    return [*folds, *faces(folds).path]


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    for face in faces(files[: len(SPLIT_OF_FOLD)]).itertuples():
        yield Sample(face.split, fine_classes[face.group], face.path)


def faces(folds: list[Path]) -> pd.DataFrame:
    """A row for each distinct face whose age is known."""
    table = pd.concat(
        pd.read_csv(fold, sep="\t", dtype=str, keep_default_na=False).assign(split=split)
        for fold, split in zip(folds, SPLIT_OF_FOLD, strict=True)
    ).drop_duplicates(["user_id", "original_image", "face_id"])
    table = table[table.age != "None"]
    names = table.user_id + "/landmark_aligned_face." + table.face_id + "." + table.original_image
    return table.assign(
        group=table.age.map(_age_group), path=[folds[0].parent / "aligned" / name for name in names]
    )


def _age_group(age: str) -> int:
    """Of an age such as "35", or of the midpoint of a range such as "(25, 32)"."""
    years = [int(number) for number in re.findall(r"\d+", age)]
    return bisect.bisect_left(OLDEST_OF_GROUP, sum(years) // len(years))
