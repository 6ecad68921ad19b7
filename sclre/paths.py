"""Where things are kept, and the one safe way to write them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
IN_CHECKOUT = not (_PACKAGE / "bundled").is_dir()
_BUNDLE = _PACKAGE.parent if IN_CHECKOUT else _PACKAGE / "bundled"
NOTEBOOKS = _BUNDLE / "notebooks"
MANIFESTS = _BUNDLE / "data_manifests"
SHIPPED_RESULTS = _BUNDLE / "results"


def data_root() -> Path:
    return _from_environment("SCLRE_DATA", platformdirs.user_data_dir("sclre"))


def cache_root() -> Path:
    return _from_environment("SCLRE_CACHE", platformdirs.user_cache_dir("sclre"))


def _from_environment(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def as_text(path: str | os.PathLike[str]) -> str:
    """Bytes of a name that are not UTF-8, as from an old archive, are shown as escapes."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def visible_files(folder: Path) -> list[Path]:
    """Every file below `folder` in name order, less hidden ones and macOS's archive litter."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(n for n in folders if is_visible(n))
        found += [Path(parent, name) for name in sorted(files) if is_visible(name)]
    return found


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to build a file or folder at; it takes `target`'s name only once it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(target)


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def remove_drafts(folder: Path) -> None:
    """Free what killed writers left behind. The caller holds the folder's lock."""
    for draft in folder.glob(".partial-*"):
        shutil.rmtree(draft)
