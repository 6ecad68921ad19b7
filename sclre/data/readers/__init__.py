"""A reader for each manifest, in the module of the same name. Each has two functions:

`files(folder)` lists what it would read, and nothing if the dataset is absent.
`samples(files, fine_classes)` yields the images. Without a "val" split, one is carved out.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sclre import paths
from sclre.data import images


class Sample(NamedTuple):
    split: str  # "train", "val" or "test"
    fine_class: str
    image: images.Source


def image_files(*folders: Path) -> list[Path]:
    found = [file for folder in folders for file in paths.visible_files(folder)]
    return [file for file in found if file.suffix.lower() in images.SUFFIXES]


def class_folder_samples(files: list[Path]) -> Iterator[Sample]:
    """From train/<class>/<image>; the other top folder is the test split."""
    for file in files:
        yield Sample("train" if file.parts[-3] == "train" else "test", file.parent.name, file)


def locate(folder: Path, name: str) -> Path | None:
    """`name` in `folder`, or one level down, where archives put it."""
    return next(iter([*folder.glob(name), *sorted(folder.glob(f"[!.]*/{name}"))]), None)
