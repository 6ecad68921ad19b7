"""Fetch a manifest's archives. Nothing takes its final name before it is whole."""

import re
import tarfile
import zipfile
import zlib
from pathlib import Path

import pooch
from filelock import FileLock

from sclre import paths
from sclre.data.manifest import Download, Manifest
from sclre.data.source import source_files
from sclre.errors import DataError

ASK_ABOVE_BYTES = 5 * 10**9


def download(manifest: Manifest) -> None:
    try:
        with FileLock(manifest.folder / ".lock"):
            paths.remove_drafts(manifest.folder)
            for item in missing(manifest):
                _fetch(item, _target(manifest, item))
    except (
        OSError,
        ValueError,
        EOFError,
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(
            f"Could not download {manifest.name} into {manifest.folder}: {error}\n"
            f"Try again, or set SCLRE_DATA to another folder. {manifest.instructions}"
        ) from error


def is_needed(manifest: Manifest) -> bool:
    """If there is no copy at all, or only the first of several archives of ours."""
    to_do = len(missing(manifest))
    return to_do > 0 and (to_do < len(manifest.downloads) or not source_files(manifest))


def missing(manifest: Manifest) -> list[Download]:
    return [item for item in manifest.downloads if not _target(manifest, item).exists()]


def _target(manifest: Manifest, item: Download) -> Path:
    return manifest.folder / (re.sub(r"\.(tar|zip).*", "", item.file) if item.unpack else item.file)


def _fetch(item: Download, target: Path) -> None:
    pooch.get_logger().setLevel("WARNING")
    with paths.staged(target) as draft:
        archive = pooch.retrieve(item.url, item.checksum, item.file, draft.parent, progressbar=True)
        if item.unpack and item.file.endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(draft)
        elif item.unpack:
            with tarfile.open(archive) as members:
                members.extractall(draft, filter="data")
