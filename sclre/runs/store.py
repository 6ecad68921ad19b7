"""A folder for each run: a lock, the run's own files, and last of all its record."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sclre import paths
from sclre.errors import SclreError

Record = dict[str, Any]
FORMAT = 1
CHECKPOINT = "checkpoint.pt"  # whatever a run needs to resume; removed once it has a record


def key_of(identity: Any) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def folder_of(key: str) -> Path:
    return paths.cache_root() / "runs" / key


def find(key: str) -> Record | None:
    path = folder_of(key) / "record.json"
    if not path.exists():
        return None
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise SclreError(f"{path} is damaged. Delete its folder to run it again.") from error


def obtain(key: str, produce: Callable[[Path], Record]) -> Record:
    """The stored record, or else what `produce(folder)` returns. One process produces it."""
    if record := find(key):
        return record
    folder = folder_of(key)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process to finish run {key}.", file=sys.stderr)
        lock.acquire()
    try:
        if record := find(key):
            return record
        paths.remove_drafts(folder)
        text = _as_line({"format": FORMAT, "key": key, **produce(folder)})
        paths.write_text(folder / "record.json", text)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        return json.loads(text)
    finally:
        lock.release()


def shipped() -> dict[str, Record]:
    """The records behind the committed tables, by key."""
    files = [
        file
        for profile in ("cpu", "paper")
        for file in sorted((paths.SHIPPED_RESULTS / profile / "records").glob("*.jsonl"))
    ]
    return {record["key"]: record for file in files for record in read_lines(file)}


def read_lines(file: Path) -> list[Record]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def as_lines(records: Iterable[Record]) -> str:
    by_key = {record["key"]: record for record in records}
    return "".join(_as_line(by_key[key]) for key in sorted(by_key))


def _as_line(record: Record) -> str:
    return json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n"
