"""A source's files, and a checked cache of what is made from them."""

import hashlib
import pickle
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock

from sclre import paths
from sclre.data.manifest import Manifest
from sclre.errors import DataAbsent, DataError

VERSION = 1  # raise it when a reader or the decoding changes
_UNREADABLE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, SyntaxError, ZeroDivisionError),
    *(pickle.UnpicklingError, tarfile.TarError, zlib.error),
)


def reader(manifest: Manifest) -> Any:
    return import_module(f"sclre.data.readers.{manifest.name.replace('-', '_')}")


def source_files(manifest: Manifest) -> list[Path]:
    with reading(manifest):
        return reader(manifest).files(manifest.folder)


def cached(manifest: Manifest, variant: str, build: Callable[[list[Path], Path], None]) -> Path:
    """The folder that `build(files, folder)` fills; made anew if it or the source has changed."""
    files = source_files(manifest)
    if not files:
        raise DataAbsent(manifest.absence)
    with reading(manifest):
        stamps = [(str(file), file.stat()) for file in files]
    state = [VERSION, [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stamps]]
    shelf = paths.cache_root() / "data" / f"{manifest.name}-{variant}-{digest(manifest.folder)[:8]}"
    folder = shelf / digest(state)[:20]
    with FileLock(shelf / "lock"):
        if not _is_whole(folder):
            for outdated in filter(Path.is_dir, shelf.iterdir()):
                shutil.rmtree(outdated)
            with paths.staged(folder) as draft:
                draft.mkdir()
                build(files, draft)
                (draft / "checksum").write_bytes(_checksum(draft))
    return folder


def fingerprint_or_shipped(manifest: Manifest, measure: Callable[[], str]) -> str:
    """Of the data that is present; without any, the manifest's, which finds stored records."""
    try:
        return measure()
    except DataAbsent:
        if manifest.fingerprint is None:
            raise
        return manifest.fingerprint


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _is_whole(folder: Path) -> bool:
    return (folder / "checksum").exists() and (folder / "checksum").read_bytes() == _checksum(
        folder
    )


def _checksum(folder: Path) -> bytes:
    digests = []
    for path in sorted(set(folder.iterdir()) - {folder / "checksum"}):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return b"".join(digests)


@contextmanager
def reading(manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise damaged(manifest, f"{type(error).__name__}: {error}") from error


def damaged(manifest: Manifest, cause: str) -> DataError:
    return DataError(
        f"The copy of {manifest.name} in {manifest.folder} is incomplete or corrupt: {cause}. "
        f"Move it away and get a new one. {manifest.how_to_get}"
    )
