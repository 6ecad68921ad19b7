"""A source's ready-made features, read and checked once, then memory-mapped."""

import hashlib
import json
from pathlib import Path

import numpy as np

from sclre.data.manifest import Manifest
from sclre.data.readers import Features
from sclre.data.source import cached, damaged, fingerprint_or_shipped, reader, reading
from sclre.errors import SettingsError


def fingerprint(manifest: Manifest) -> str:
    return fingerprint_or_shipped(manifest, lambda: load(manifest)[1])


def load(manifest: Manifest) -> tuple[Features, str]:
    """The features and their fingerprint."""
    if not hasattr(reader(manifest), "features"):
        raise SettingsError(f"{manifest.name} has no ready-made features; awa1 and awa2 do.")
    folder = cached(manifest, "features", lambda files, out: _build(manifest, files, out))
    about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
    arrays = {file.stem: np.load(file, "r") for file in sorted(folder.glob("*.npy"))}
    labels, attributes = np.array(arrays.pop("labels")), np.array(arrays.pop("attributes"))
    return Features(arrays, labels, attributes, about["histograms"], about["note"]), about["print"]


def _build(manifest: Manifest, files: list[Path], folder: Path) -> None:
    with reading(manifest):
        found = reader(manifest).features(files, manifest.fine_classes)
    expected = sum(manifest.counts.values())
    for kind, rows in found.blocks.items():
        if not len(rows) == len(found.labels) == expected:
            counts = f"{len(rows):,} images and {len(found.labels):,} labels"
            raise damaged(manifest, f"{kind} has {counts}, not {expected:,}")
        if not np.isfinite(rows).all() or (found.histograms and rows.min() < 0):
            raise damaged(manifest, f"{kind} has values that are negative or not finite")
    arrays = {kind: np.ascontiguousarray(rows, np.float32) for kind, rows in found.blocks.items()}
    arrays |= {"labels": found.labels.astype("<i8"), "attributes": found.attributes.astype("u1")}
    digest = hashlib.sha256()
    for name in sorted(arrays):
        np.save(folder / name, arrays[name])
        digest.update(arrays[name].tobytes())
    about = {"histograms": found.histograms, "note": found.note, "print": digest.hexdigest()}
    (folder / "about.json").write_text(json.dumps(about), encoding="utf-8")
