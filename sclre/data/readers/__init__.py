"""A reader for each manifest, in the module of the same name.

`files(folder)` lists what it would read, and nothing if the dataset is absent.
`samples(files, fine_classes)` yields the images. Without a "val" split, one is carved out.
`features(files, fine_classes)` returns ready-made features, for the second paper.
"""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sclre import paths
from sclre.data import images


class Sample(NamedTuple):
    split: str  # "train", "val" or "test"
    fine_class: str
    image: images.Source


class Features(NamedTuple):
    blocks: dict[str, np.ndarray]  # (images, length) for each kind of feature
    labels: np.ndarray  # into the manifest's fine classes
    attributes: np.ndarray  # (fine classes, attributes), of 0 and 1
    histograms: bool = True
    note: str = ""


class ArraysOnly(pickle.Unpickler):
    """Builds plain containers and NumPy arrays, and refuses to import anything else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if f"{module}.{name}" not in (
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",
            "numpy.ndarray",
            "numpy.dtype",
            "_codecs.encode",
        ):
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
        return super().find_class(module, name)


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
