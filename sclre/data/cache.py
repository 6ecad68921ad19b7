"""A source's images, decoded once into a memory-mapped array and put in a canonical order."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sclre.data import images
from sclre.data.manifest import Manifest
from sclre.data.readers import Sample
from sclre.data.source import cached, damaged, digest, fingerprint_or_shipped, reader, reading
from sclre.errors import DataError, SettingsError

SPLITS = ("train", "val", "test")
_CHUNK = 256


@dataclass(frozen=True)
class Decoded:
    """`rows`, `split` and `fine` are in canonical order, which no file name or format affects."""

    pixels: np.ndarray  # (N, size, size, 3) uint8, in the order read
    rows: np.ndarray  # into `pixels`
    split: np.ndarray  # into SPLITS
    fine: np.ndarray  # into the manifest's fine classes
    fingerprint: str


def fingerprint(manifest: Manifest, size: int) -> str:
    return fingerprint_or_shipped(manifest, lambda: decoded(manifest, size).fingerprint)


def decoded(manifest: Manifest, size: int) -> Decoded:
    if not hasattr(reader(manifest), "samples"):
        raise SettingsError(f"{manifest.name} has features, not images: see the sharing notebooks.")
    folder = cached(manifest, f"{size}px", lambda files, out: _build(manifest, files, size, out))
    pixels = np.memmap(folder / "pixels", np.uint8, "r").reshape(-1, size, size, 3)
    with np.load(folder / "index.npz") as index:
        data = Decoded(pixels, index["rows"], index["split"], index["fine"], str(index["print"]))
    if manifest.one_true_copy and data.fingerprint != manifest.fingerprint:
        raise damaged(manifest, "its pixels or labels differ from the published ones")
    return data


def _build(manifest: Manifest, files: list[Path], size: int, folder: Path) -> None:
    entries = []
    total = sum(manifest.counts.values()) or None
    # Plain writes: on a full disk they raise an error, where a memory map kills the process.
    with (folder / "pixels").open("wb") as out:
        stream = _decode_all(manifest, files, size)
        for entry, pixels in tqdm(stream, f"Decoding {manifest.name}", total, leave=False):
            entries.append(entry)
            out.write(pixels.tobytes())
    counts = dict(Counter(SPLITS[split] for split, _, _ in entries))
    if counts != manifest.counts:
        raise damaged(manifest, f"it has {counts or 0} images, not {manifest.counts}")
    rows = sorted(range(len(entries)), key=entries.__getitem__)
    ordered = [entries[row] for row in rows]
    split, fine, _ = zip(*ordered, strict=True)
    np.savez(folder / "index.npz", rows=rows, split=split, fine=fine, print=digest(ordered))


def _decode_all(
    manifest: Manifest, files: list[Path], size: int
) -> Iterator[tuple[tuple[int, int, str], np.ndarray]]:
    fine_classes = manifest.fine_classes

    def decode(sample: Sample) -> tuple[tuple[int, int, str], np.ndarray]:
        where = sample.image if isinstance(sample.image, Path) else "an image"
        if sample.fine_class not in fine_classes:
            raise damaged(manifest, f"{where} is of the unknown class {sample.fine_class!r}")
        try:
            image = images.open_rgb(sample.image)
        except DataError as error:
            raise damaged(manifest, f"{where} is {error}") from error
        pixels = hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
        entry = (SPLITS.index(sample.split), fine_classes.index(sample.fine_class), pixels)
        return entry, images.resized(image, size)

    # Pillow lets go of the interpreter lock while it decodes, so threads run in parallel.
    workers = os.cpu_count() or 1
    with reading(manifest), ThreadPoolExecutor(workers) as pool:
        samples = reader(manifest).samples(files, fine_classes)
        while any(chunks := [list(islice(samples, _CHUNK)) for _ in range(workers)]):
            for chunk in pool.map(lambda chunk: [decode(sample) for sample in chunk], chunks):
                yield from chunk
