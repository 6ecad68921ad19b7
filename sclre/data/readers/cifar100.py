"""CIFAR-100 from the official archive (packed or not), parquet files or class folders."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow.parquet

from sclre.data.readers import ArraysOnly, Sample, class_folder_samples, image_files, locate

SPLITS = ("train", "test")


def files(folder: Path) -> list[Path]:
    # torchvision keeps the archive in the data root itself.
    for place in (folder, folder.parent):
        if (archive := place / "cifar-100-python.tar.gz").is_file():
            return [archive]
        if (unpacked := place / "cifar-100-python").is_dir():
            return [unpacked / split for split in SPLITS]
    if shard := locate(folder, "t*.parquet"):
        return [file for split in SPLITS for file in sorted(shard.parent.glob(f"{split}*.parquet"))]
    return image_files(*(folder / split for split in SPLITS))


def samples(files: list[Path], fine_classes: list[str]) -> Iterator[Sample]:
    if files[0].suffix == ".gz":
        with tarfile.open(files[0]) as archive:
            for member in archive:
                split = Path(member.name).name
                if split in SPLITS and (stream := archive.extractfile(member)):
                    yield from _unpickled(stream, split, fine_classes)
    elif files[0].name in SPLITS:
        for file in files:
            with file.open("rb") as stream:
                yield from _unpickled(stream, file.name, fine_classes)
    elif files[0].suffix == ".parquet":
        for file in files:
            split = "train" if file.name.startswith("train") else "test"
            # By id: the hub's metadata misspells one of the names.
            for row in pyarrow.parquet.read_table(file, columns=["img", "fine_label"]).to_pylist():
                yield Sample(split, fine_classes[row["fine_label"]], row["img"]["bytes"])
    else:
        yield from class_folder_samples(files)


def _unpickled(stream: IO[bytes], split: str, fine_classes: list[str]) -> Iterator[Sample]:
    batch = ArraysOnly(stream, encoding="latin1").load()
    pixels = np.asarray(batch["data"]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    for image, label in zip(pixels, batch["fine_labels"], strict=True):
        yield Sample(split, fine_classes[label], image)
