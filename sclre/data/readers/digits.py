"""The 1,797 digits embedded in scikit-learn. Every fifth one is a test image."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np

from sclre.data.readers import Features, Sample

# The strokes of a seven-segment display, clockwise from the top and then the middle.
_LIT = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")


def files(folder: Path) -> list[Path]:
    spec = find_spec("sklearn")  # importing it takes a second
    return [Path(spec.origin)] if spec and spec.origin else []


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (image, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        yield Sample("train" if index % 5 else "test", str(digit), image / 16)


def write_folders(folder: Path) -> None:
    """A third of them as PNG files, a folder a digit: the demo's stand-in for a user's photos."""
    from sclre.data.images import open_rgb

    for number, sample in islice(enumerate(samples([], [])), 0, None, 3):
        (folder / sample.fine_class).mkdir(parents=True, exist_ok=True)
        open_rgb(sample.image).save(folder / sample.fine_class / f"{number}.png")


def features(files: list[Path], fine_classes: list[str]) -> Features:
    from sklearn.datasets import load_digits

    digits = load_digits()
    profiles = np.hstack([digits.images.sum(1), digits.images.sum(2)])
    strokes = np.array([[stroke in lit for stroke in "abcdefg"] for lit in _LIT])
    return Features({"pixels": digits.data, "profiles": profiles}, digits.target, strokes)
