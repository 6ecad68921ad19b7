"""A user's groups file: the fine class in the first column, its superclass in the second."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from sclre.errors import DataError, suggestion

Row = tuple[int, list[str]]


def read_groups(path: Path, fine_classes: list[str], partial: bool = False) -> dict[str, str]:
    """The superclass of each of `fine_classes`. Names match whatever their case and spacing.

    If `partial`, a class may be in no superclass, and gets "".
    """
    known = {_plain(name): name for name in fine_classes}
    rows = _rows(path, known)
    start = next((i for i, (_, cells) in enumerate(rows) if _is_entry(cells, known)), None)
    if start is None:
        raise DataError(
            f"{path} has no row with a fine class in the first column and its superclass in the "
            f"second. The fine classes are {_some(fine_classes)}."
        )
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows[start:]:  # above `start` are the title and the header
        where = f"{path}, line {line}:"
        if cells[0].startswith("#"):
            continue
        if _plain(cells[0]) not in known:
            hint = suggestion(cells[0], fine_classes)
            raise DataError(f"{where} {cells[0]!r} is not a fine class of this dataset.{hint}")
        fine = known[_plain(cells[0])]
        if not _is_entry(cells, known):
            if partial:
                continue
            raise DataError(f"{where} {fine!r} has no superclass in the second column.")
        superclass = spellings.setdefault(_plain(cells[1]), cells[1])
        if groups.setdefault(fine, superclass) != superclass:
            raise DataError(f"{where} {fine!r} is in both {groups[fine]!r} and {superclass!r}.")
    missing = [name for name in fine_classes if name not in groups]
    if missing and not partial:
        raise DataError(f"{path} gives no superclass for {_some(missing)}.")
    if len(spellings) < 2:
        raise DataError(f"{path} has one superclass only; at least two are needed.")
    return {name: groups.get(name, "") for name in fine_classes}


def _rows(path: Path, known: dict[str, str]) -> list[Row]:
    """The rows that hold anything, under the separator that finds the most fine classes."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        readings = [_split(text, separator) for separator in ",;\t|"]
    except OSError as error:
        raise DataError(f"Cannot read the groups file {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not UTF-8 CSV. Save it as 'CSV UTF-8'. ({error})") from error
    return max(readings, key=lambda rows: sum(_is_entry(cells, known) for _, cells in rows))


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    margin = min((next(i for i, cell in enumerate(c) if cell) for _, c in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _is_entry(cells: list[str], known: dict[str, str]) -> bool:
    return len(cells) > 1 and _plain(cells[0]) in known and cells[1] != ""


def _plain(name: str) -> str:
    return re.sub(r"[\s_+]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
