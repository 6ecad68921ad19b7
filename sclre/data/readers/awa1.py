"""The six histogram features of Animals with Attributes: the official text or the public copy."""

import bz2
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sclre.data.readers import ArraysOnly, Features, locate

KINDS = ("cq", "lss", "phog", "rgsift", "sift", "surf")
_CLASSES, _MATRIX = "classes.txt", "predicate-matrix-binary.txt"


def files(folder: Path) -> list[Path]:
    """The list of classes and the attribute matrix, then the features."""
    base = base_files(folder)
    root = base[0].parent if base else folder
    found = sorted(root.glob("Features/*-hist/*/[!.]*.txt"))
    found = found or [f for kind in KINDS for f in sorted(root.glob(f"code/feat/*-{kind}.pic.bz2"))]
    return [*base, *found] if base or found else []


def base_files(folder: Path) -> list[Path]:
    matrix = locate(folder, _MATRIX) or locate(folder, f"*/{_MATRIX}")
    return [matrix.with_name(_CLASSES), matrix] if matrix else []


def attributes(files: list[Path], fine_classes: list[str]) -> np.ndarray:
    """The rows of the matrix, matched to the classes by name."""
    if files[0].name != _CLASSES:
        raise ValueError(f"{_CLASSES} and {_MATRIX} are missing")
    names = files[0].read_text(encoding="utf-8").split()[1::2]
    matrix = np.loadtxt(files[1], ndmin=2)
    if not np.isin(matrix, (0, 1)).all():
        raise ValueError(f"{_MATRIX} holds other values than 0 and 1")
    if missing := [name for name in fine_classes if name not in names[: len(matrix)]]:
        raise ValueError(f"{_MATRIX} has no row for {', '.join(missing)}")
    return matrix[[names.index(name) for name in fine_classes]]


def features(files: list[Path], fine_classes: list[str]) -> Features:
    matrix = attributes(files, fine_classes)
    parts: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files[2:]:
        if file.suffix == ".txt":
            name, kind = file.parent.name, file.parts[-3].removesuffix("-hist")
        else:
            name, kind = file.name.removesuffix(".pic.bz2").split("-")
        parts[kind][name].append(file)
    present = [name for name in fine_classes if any(name in found for found in parts.values())]
    whole = [kind for kind in KINDS if present and set(parts[kind]) >= set(present)]
    if not whole:
        raise ValueError("no feature is there for every class")
    blocks, images = {}, {}
    for kind in tqdm(whole, "Reading features", leave=False):
        rows = [np.vstack([_read(file) for file in parts[kind][name]]) for name in present]
        blocks[kind] = np.vstack(rows)
        names = [
            file.name for name in present for file in parts[kind][name] if file.suffix == ".txt"
        ]
        images[kind] = [len(of_class) for of_class in rows], names
        if images[kind] != images[whole[0]]:
            raise ValueError(f"{kind} and {whole[0]} are not of the same images")
    labels = np.repeat([fine_classes.index(name) for name in present], images[whole[0]][0])
    left_out = ", ".join(kind for kind in KINDS if kind not in whole)
    note = f"{len(whole)} of the paper's 6 features (some classes lack {left_out})"
    return Features(blocks, labels, matrix, note=note if left_out else "")


def _read(file: Path) -> np.ndarray:
    try:
        if file.suffix == ".txt":
            return np.array(file.read_text(encoding="utf-8").split(), np.float32)
        with bz2.open(file) as stream:
            return np.asarray(ArraysOnly(stream).load(), np.float32)
    except (ValueError, EOFError, OSError) as error:
        raise ValueError(f"{file}: {error}") from error
