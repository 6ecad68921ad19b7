"""What is computed from each photo, kept by the file's content: new photos alone cost time."""

import hashlib
import io
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from sclre import paths
from sclre.data import images
from sclre.data.source import VERSION
from sclre.errors import DataError

_BATCH = 16


@dataclass(frozen=True)
class Measure:
    name: str  # changes whenever the result would; without one, it is not kept
    of_image: Callable[[Image.Image], np.ndarray]
    of_batch: Callable[[list[np.ndarray]], Any] = list


@dataclass
class Measured:
    digest: str = ""
    error: str = ""
    values: Sequence[np.ndarray] = ()


def measure(files: list[Path], measures: list[Measure]) -> list[Measured]:
    """Each photo is decoded once, and only if one of its measures is not kept."""
    paths.cache_root().mkdir(parents=True, exist_ok=True)
    database = paths.cache_root() / f"photos-{VERSION}.sqlite"
    try:
        with closing(sqlite3.connect(database, timeout=600)) as memo:
            memo.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB)")
            return _measure(memo, files, measures)
    except sqlite3.Error as error:
        raise DataError(
            f"Cannot use the cache {database}: {error}. It is safe to delete."
        ) from error


def _measure(
    memo: sqlite3.Connection, files: list[Path], measures: list[Measure]
) -> list[Measured]:
    found = [_identify(memo, file) for file in files]
    memo.commit()
    file_of = {one.digest: file for one, file in zip(found, files, strict=True) if one.digest}
    values = {(d, m.name): _array(_get(memo, d + m.name)) for d in file_of for m in measures}
    todo = [d for d in file_of if any(values[d, m.name] is None for m in measures)]
    errors: dict[str, str] = {}

    def prepare(digest: str) -> dict[str, np.ndarray]:
        try:
            image = images.open_rgb(file_of[digest])
        except DataError as error:
            errors[digest] = str(error)
            return {}
        return {m.name: m.of_image(image) for m in measures if values[digest, m.name] is None}

    bar = tqdm(desc="Reading new photos", total=len(todo), unit="photo", delay=0.5)
    with bar, ThreadPoolExecutor(images.DECODERS) as pool:
        for start in range(0, len(todo), _BATCH):
            batch = todo[start : start + _BATCH]
            prepared = dict(zip(batch, pool.map(prepare, batch), strict=True))
            for m in measures:
                inputs = {d: ready[m.name] for d, ready in prepared.items() if m.name in ready}
                results = m.of_batch(list(inputs.values())) if inputs else []
                with memo:
                    for digest, result in zip(inputs, results, strict=True):
                        values[digest, m.name] = result
                        if m.name:
                            np.save(buffer := io.BytesIO(), result)
                            _put(memo, digest + m.name, buffer.getvalue())
            bar.update(len(batch))
    for one in found:
        one.error = one.error or errors.get(one.digest, "")
        one.values = [] if one.error else [values[one.digest, m.name] for m in measures]
    return found


def _identify(memo: sqlite3.Connection, file: Path) -> Measured:
    try:
        stat = file.stat()
        stamp = ascii((file.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        if (digest := _get(memo, stamp)) is None:
            with file.open("rb") as stream:
                _put(memo, stamp, digest := hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        return Measured(error=f"not readable: {error.strerror}")
    return Measured(digest.hex())


def _get(memo: sqlite3.Connection, key: str) -> bytes | None:
    row = memo.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def _put(memo: sqlite3.Connection, key: str, value: bytes) -> None:
    memo.execute("REPLACE INTO memo VALUES (?, ?)", (key, value))


def _array(blob: bytes | None) -> Any:
    return None if blob is None else np.load(io.BytesIO(blob))
