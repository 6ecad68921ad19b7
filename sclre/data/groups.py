"""A user's groups file: the fine class in the first column, its superclass in the second."""

import csv
import io
import re
import unicodedata
import zipfile
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from sclre.errors import DataError, suggestion

Row = tuple[int, list[str]]


def read_groups(
    path: Path, fine_classes: list[str], partial: bool = False, others: list[str] | None = None
) -> dict[str, str]:
    """The superclass of each of `fine_classes`. Names match whatever their case and spacing.

    If `partial`, a class may be in no superclass, and gets "". Given the list `others`, the file
    may name further classes, and they are added to it.
    """
    known = {plain(name): name for name in fine_classes}
    rows = _rows(path, known)
    start = next((i for i, (_, cells) in enumerate(rows) if _is_entry(cells, known)), None)
    listed = [cells[0] for _, cells in rows]
    if start is None:
        raise DataError(
            f"{path} has no row with a fine class in the first column and its superclass in the "
            f"second. The fine classes are {_some(fine_classes)}."
            + suggestion(fine_classes[0], listed)
        )
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows[start:]:  # above `start` are the title and the header
        where = f"{path}, line {line}:"
        if plain(cells[0]) not in known:
            if cells[0].startswith("#"):
                continue
            if others is not None:
                others.append(cells[0])
                continue
            hint = suggestion(cells[0], fine_classes)
            raise DataError(f"{where} {cells[0]!r} is not a fine class of this dataset.{hint}")
        fine = known[plain(cells[0])]
        if not _is_entry(cells, known):
            if partial:
                continue
            raise DataError(f"{where} {fine!r} has no superclass in the second column.")
        superclass = spellings.setdefault(plain(cells[1]), cells[1])
        if groups.setdefault(fine, superclass) != superclass:
            raise DataError(f"{where} {fine!r} is in both {groups[fine]!r} and {superclass!r}.")
    missing = [name for name in fine_classes if name not in groups]
    if missing and not partial:
        unused = [name for name in listed if plain(name) not in known]
        nearest = get_close_matches(missing[0].casefold(), unused, 1, 0.5)
        hint = f" The nearest name in the file is {nearest[0]!r}." if nearest else ""
        raise DataError(f"{path} gives no superclass for {_some(missing)}.{hint}")
    if len(spellings) < 2:
        raise DataError(f"{path} has one superclass only; at least two are needed.")
    return {name: groups.get(name, "") for name in fine_classes}


def _rows(path: Path, known: dict[str, str]) -> list[Row]:
    """The rows that hold anything, by the separator or sheet with the most fine classes."""
    try:
        if path.suffix.lower() == ".xlsx":
            readings = _sheets(path)
        else:
            text = path.read_text(encoding="utf-8-sig")
            readings = [_split(text, separator) for separator in ",;\t|"]
    except OSError as error:
        raise DataError(f"Cannot read the groups file {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not UTF-8 CSV. Save it as 'CSV UTF-8'. ({error})") from error
    return max(
        map(_trimmed, readings), key=lambda rows: sum(_is_entry(cells, known) for _, cells in rows)
    )


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, row) for row in reader]


def _sheets(path: Path) -> list[list[Row]]:
    import openpyxl

    def shown(cell: Any) -> str:
        text, zeros = "" if cell.value is None else str(cell.value), cell.number_format
        return text.zfill(len(zeros)) if text.isdigit() and set(zeros) == {"0"} else text

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"{path} is not a readable .xlsx workbook: {error}") from error
    return [
        [(row[0].row, list(map(shown, row))) for row in sheet.rows] for sheet in book.worksheets
    ]


def _trimmed(rows: list[Row]) -> list[Row]:
    rows = [(line, [" ".join(cell.split()) for cell in row]) for line, row in rows]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    margin = min((next(i for i, cell in enumerate(c) if cell) for _, c in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _is_entry(cells: list[str], known: dict[str, str]) -> bool:
    return len(cells) > 1 and plain(cells[0]) in known and cells[1] != ""


def plain(name: str) -> str:
    return (
        re.sub(r"[\s_]+|(?<=\w)\+(?=\w)", " ", unicodedata.normalize("NFKC", name))
        .strip()
        .casefold()
    )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
