"""A source's images, decoded once into a memory-mapped array and put in a canonical order."""

import hashlib
import os
import pickle
import shutil
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from sclre import paths
from sclre.data import images
from sclre.data.manifest import Manifest
from sclre.data.readers import Sample
from sclre.errors import DataAbsent, DataError

SPLITS = ("train", "val", "test")
VERSION = 1  # raise it when a reader or the decoding changes
_CHUNK = 256
_UNREADABLE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, SyntaxError, ZeroDivisionError),
    *(pickle.UnpicklingError, tarfile.TarError, zlib.error),
)


@dataclass(frozen=True)
class Decoded:
    """`rows`, `split` and `fine` are in canonical order, which no file name or format affects."""

    pixels: np.ndarray  # (N, size, size, 3) uint8, in the order read
    rows: np.ndarray  # into `pixels`
    split: np.ndarray  # into SPLITS
    fine: np.ndarray  # into the manifest's fine classes
    fingerprint: str


def source_files(manifest: Manifest) -> list[Path]:
    with _reading(manifest):
        return _reader(manifest).files(manifest.folder)


def fingerprint(manifest: Manifest, size: int) -> str:
    """Of the data that is present; without any, the manifest's, which finds stored records."""
    try:
        return decoded(manifest, size).fingerprint
    except DataAbsent:
        if manifest.fingerprint is None:
            raise
        return manifest.fingerprint


def decoded(manifest: Manifest, size: int) -> Decoded:
    files = source_files(manifest)
    if not files:
        raise DataAbsent(manifest.absence)
    with _reading(manifest):
        stamps = [(str(file), file.stat()) for file in files]
    state = [VERSION, [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stamps]]
    shelf = paths.cache_root() / "data" / f"{manifest.name}-{size}px-{_hash(manifest.folder)[:8]}"
    folder = shelf / _hash(state)[:20]
    with FileLock(shelf / "lock"):
        data = _open(folder, size)
        if data is None:
            for outdated in filter(Path.is_dir, shelf.iterdir()):
                shutil.rmtree(outdated)
            with paths.staged(folder) as draft:
                _build(manifest, files, size, draft)
            data = _open(folder, size)
    if data is None:
        raise DataError(f"{folder} did not read back as written. Check the disk.")
    if manifest.one_true_copy and data.fingerprint != manifest.fingerprint:
        raise _damaged(manifest, "its pixels or labels differ from the published ones")
    return data


def _open(folder: Path, size: int) -> Decoded | None:
    try:
        if (folder / "checksum").read_text(encoding="utf-8") != _checksum(folder):
            return None
    except (FileNotFoundError, UnicodeDecodeError):
        return None
    pixels = np.memmap(folder / "pixels", np.uint8, "r").reshape(-1, size, size, 3)
    with np.load(folder / "index.npz") as index:
        return Decoded(pixels, index["rows"], index["split"], index["fine"], str(index["print"]))


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _checksum(folder: Path) -> str:
    digests = []
    for name in ("pixels", "index.npz"):
        with (folder / name).open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return " ".join(digests)


def _build(manifest: Manifest, files: list[Path], size: int, folder: Path) -> None:
    folder.mkdir()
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
        raise _damaged(manifest, f"it has {counts or 0} images, not {manifest.counts}")
    rows = sorted(range(len(entries)), key=entries.__getitem__)
    ordered = [entries[row] for row in rows]
    split, fine, _ = zip(*ordered, strict=True)
    np.savez(folder / "index.npz", rows=rows, split=split, fine=fine, print=_hash(ordered))
    (folder / "checksum").write_text(_checksum(folder), encoding="utf-8")


def _decode_all(
    manifest: Manifest, files: list[Path], size: int
) -> Iterator[tuple[tuple[int, int, str], np.ndarray]]:
    fine_classes = manifest.fine_classes

    def decode(sample: Sample) -> tuple[tuple[int, int, str], np.ndarray]:
        where = sample.image if isinstance(sample.image, Path) else "an image"
        if sample.fine_class not in fine_classes:
            raise _damaged(manifest, f"{where} is of the unknown class {sample.fine_class!r}")
        try:
            image = images.open_rgb(sample.image)
        except DataError as error:
            raise _damaged(manifest, f"{where} is {error}") from error
        digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()
        entry = (SPLITS.index(sample.split), fine_classes.index(sample.fine_class), digest)
        return entry, images.resized(image, size)

    # Pillow lets go of the interpreter lock while it decodes, so threads run in parallel.
    workers = os.cpu_count() or 1
    with _reading(manifest), ThreadPoolExecutor(workers) as pool:
        samples = _reader(manifest).samples(files, fine_classes)
        while any(chunks := [list(islice(samples, _CHUNK)) for _ in range(workers)]):
            for chunk in pool.map(lambda chunk: [decode(sample) for sample in chunk], chunks):
                yield from chunk


def _reader(manifest: Manifest) -> Any:
    return import_module(f"sclre.data.readers.{manifest.name.replace('-', '_')}")


@contextmanager
def _reading(manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise _damaged(manifest, f"{type(error).__name__}: {error}") from error


def _damaged(manifest: Manifest, cause: str) -> DataError:
    return DataError(
        f"The copy of {manifest.name} in {manifest.folder} is incomplete or corrupt: {cause}. "
        f"Move it away and get a new one. {manifest.how_to_get}"
    )
