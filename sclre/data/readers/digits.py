"""The 1,797 digits embedded in scikit-learn. Every fifth one is a test image."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from sclre.data.readers import Sample


def files(folder: Path) -> list[Path]:
    spec = find_spec("sklearn")  # importing it takes a second
    return [Path(spec.origin)] if spec and spec.origin else []


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (image, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        yield Sample("train" if index % 5 else "test", str(digit), image / 16)
