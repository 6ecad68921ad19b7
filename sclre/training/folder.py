"""A model folder: safetensors weights, and a JSON record that names them. It holds no code."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from sclre import hardware, paths
from sclre.errors import SclreError

FORMAT = 1
RECORD, WEIGHTS = "model.json", "weights-*.safetensors"
REPORT, SPLIT = "report.html", "split.csv"  # of a model trained on a folder of photos


def write(folder: Path, record: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """The record is written last, so a kill leaves a whole model, the new or the earlier one."""
    data = safetensors.torch.save({name: t.contiguous() for name, t in tensors.items()})
    weights = folder / WEIGHTS.replace("*", _digest(data))
    with paths.staged(weights) as draft:
        draft.write_bytes(data)
    outdated = set(folder.glob(WEIGHTS)) - {weights}
    if "photos" in _earlier_record(folder):
        outdated |= {folder / REPORT, folder / SPLIT}
    record = {"format": FORMAT, "weights": weights.name, **record}
    paths.write_text(folder / RECORD, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
    for file in outdated:
        file.unlink(missing_ok=True)


@contextmanager
def opened(folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """The record and the tensors. What fails while they are used is reported as damage too."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        if record["format"] > FORMAT:
            raise SclreError(f"{folder} was written by a newer sclre. Upgrade to open it.")
        weights = folder / Path(record["weights"]).name
        data = weights.read_bytes()
        if _digest(data) not in weights.name:
            raise ValueError(f"{weights.name} is damaged")
        yield record, {k: t.to(hardware.device()) for k, t in safetensors.torch.load(data).items()}
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise SclreError(f"Cannot load a model from {folder}: {error}") from error


def check_destination(folder: Path) -> None:
    """Refuse a place where saving a model would fail, or mix with something else."""
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise SclreError(f"Cannot write a model to {folder}: {nearest} is not a writable folder.")
    ours = {
        file for file in folder.glob(WEIGHTS) if re.fullmatch("weights-[0-9a-f]{16}", file.stem)
    }
    earlier = _earlier_record(folder)
    # What saving would replace or remove; with no model there, anything at all.
    at_risk = set(folder.glob(WEIGHTS if earlier else "[!.]*")) - ours
    if "photos" not in earlier:
        at_risk |= {file for file in (folder / REPORT, folder / SPLIT) if file.exists()}
    if at_risk:
        raise SclreError(f"{folder} holds something other than a model. Choose another folder.")


def _earlier_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        return record if {"format", "weights", "groups"} <= record.keys() else {}
    except (OSError, ValueError, AttributeError):
        return {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
