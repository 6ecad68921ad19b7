"""mini-ImageNet: of each class's 600 images, 500 for training and 100 for testing."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sclre.data.readers import Sample, class_folder_samples, image_files, locate


def files(folder: Path) -> list[Path]:
    found = locate(folder, "images") or locate(folder, "train")
    if found is None:
        return []
    names = ["images"] if found.name == "images" else ["train", "val", "test"]
    return image_files(*(found.parent / name for name in names))


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    trained = {file.parent.name for file in files if file.parts[-3] == "train"}
    if trained == set(fine_classes):
        yield from class_folder_samples(files)
        return
    # The few-shot layouts divide classes, not images, so the last sixth of each class is the test.
    by_class = defaultdict(list)
    for file in sorted(files, key=lambda file: file.name):
        by_class[file.name[:9]].append(file)
    for wnid, members in by_class.items():
        for rank, file in enumerate(members):
            yield Sample("train" if rank < len(members) * 5 / 6 else "test", wnid, file)
