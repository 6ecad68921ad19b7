"""Animals with Attributes 2: other images of the same classes, as ResNet-101 features."""

from pathlib import Path

import numpy as np

from sclre.data.readers import Features, awa1, locate

_FEATURES = "Features/ResNet101/AwA2-features.txt"


def files(folder: Path) -> list[Path]:
    found = locate(folder, _FEATURES) or locate(folder, f"*/{_FEATURES}")
    return [*awa1.base_files(folder), found, found.with_name("AwA2-labels.txt")] if found else []


def features(files: list[Path], fine_classes: list[str]) -> Features:
    matrix = awa1.attributes(files, fine_classes)
    words = files[0].read_text(encoding="utf-8").split()
    name_of = dict(zip(words[::2], words[1::2], strict=True))
    numbers = files[3].read_text(encoding="utf-8").split()
    labels = np.array([fine_classes.index(name_of[number]) for number in numbers])
    rows = np.loadtxt(files[2], np.float32, ndmin=2)
    return Features({"resnet101": rows}, labels, matrix, histograms=False)
