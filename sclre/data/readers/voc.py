"""The images of PASCAL VOC 2007 that show exactly one object."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from sclre.data.readers import Sample, locate

# The authors' logs show training on the official test split and scoring on the training split.
SPLIT_OF_LIST = {"test": "train", "val": "val", "train": "test"}


def files(folder: Path) -> list[Path]:
    # Two archives: each may have been unpacked into its own folder.
    lists = [
        locate(folder, f"{parent}VOC2007/ImageSets/Main/{name}.txt")
        for name in SPLIT_OF_LIST
        for parent in ("VOCdevkit/", "")
    ]
    found = list(dict.fromkeys(file for file in lists if file))
    return found + [file for ids in found for pair in _members(ids) for file in pair]


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    for ids in (file for file in files if file.suffix == ".txt"):
        for annotation, image in _members(ids):
            # Direct children only: a person's parts have names too.
            names = ElementTree.parse(annotation).findall("object/name")
            if len(names) == 1:
                yield Sample(SPLIT_OF_LIST[ids.stem], str(names[0].text).strip(), image)


def _members(ids: Path) -> list[tuple[Path, Path]]:
    root = ids.parents[2]
    return [
        (root / "Annotations" / f"{name}.xml", root / "JPEGImages" / f"{name}.jpg")
        for name in ids.read_text(encoding="utf-8").split()
    ]
