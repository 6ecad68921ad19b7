"""Writing results, without ever replacing good ones by worse."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sclre import paths
from sclre.runs import store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sclre.report.tables import Page

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(table: pd.DataFrame, header: bool = True) -> str:
    """Text stays text in a spreadsheet: what would start a formula gets a mark in front."""

    def inert(value: Any, mark: str) -> Any:
        return (
            mark + value if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    marked = {
        name: table[name].map(
            lambda value, name=name: inert(value, "./" if name == "path" else "'")
        )
        for name in table.select_dtypes(exclude="number")
    }
    return table.assign(**marked).to_csv(index=False, header=header, lineterminator="\n")


def would_lose_results(csv: Path, table: pd.DataFrame, failed: bool) -> bool:
    if not csv.exists() or not csv.stat().st_size:
        return False
    return failed or _good_rows(table) < _good_rows(pd.read_csv(csv))


def write(
    folder: Path,
    name: str,
    table: pd.DataFrame,
    figure: "Figure",
    pages: Sequence["Page"],
    records: list[store.Record],
    appendix: str = "",
) -> None:
    with paths.staged(folder / f"{name}.png") as draft:
        figure.savefig(draft, dpi=150, metadata={"Software": None})
    if pages:
        markdown = [page._repr_markdown_() for page in pages]
        markdown += [f"![{name}]({name}.png)\n", appendix]
        paths.write_text(folder / f"{name}.md", "\n".join(filter(None, markdown)))
        paths.write_text(folder / f"{name}.tex", "\n".join(page.latex() for page in pages))
    if records:
        paths.write_text(folder / "records" / f"{name}.jsonl", store.as_lines(records))
    paths.write_text(folder / f"{name}.csv", as_csv(table))


def _good_rows(table: pd.DataFrame) -> int:
    return int(table.status.isin(["ok", "at chance"]).sum()) if "status" in table else len(table)
