"""From a row a run to a row a cell, and from there to the shapes that the paper prints."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import special

from sclre import paths
from sclre.data.manifest import manifest_of

_WORST_FIRST = ("failed", "absent", "no classifier", "at chance", "ok")
_METHOD_TITLES = {"baseline": "Baseline", "supcon": "SupCon", "simclr": "SimCLR", "sclre": "SCLRE"}
_METHOD_TITLES |= {
    "svm": "No sharing",
    "dap": "No sharing + attributes",
    "one-vs-rest": "One against rest (control)",
    "same-level": "Sharing, same level",
    "auxiliary": "Sharing + auxiliary tasks",
    "ours": "Learned kernel (ours)",
}


@dataclass
class Page:
    """A table for reading. It shows itself in a notebook, and is saved as Markdown and LaTeX."""

    title: str
    body: pd.DataFrame
    notes: list[str]

    def _repr_markdown_(self) -> str:
        def escaped(text: object) -> str:
            return "".join(f"\\{c}" if c in "\\|<*[" else c for c in str(text))

        body = self.body.map(escaped).rename(columns=escaped)
        grid = body.to_markdown(index=False, disable_numparse=True)
        notes = "".join(f"- {escaped(note)}\n" for note in self.notes)
        return f"### {self.title}\n\n{grid}\n\n{notes}".rstrip() + "\n"

    def latex(self) -> str:
        style = self.body.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        comments = "".join(f"% {line}\n" for line in (self.title, *self.notes))
        return comments + style.to_latex(hrules=True).replace("±", r"$\pm$")


def ci95(values: pd.Series) -> float:
    """Half the width of Student's t interval. One value has none."""
    if len(values) < 2:
        return math.nan
    return special.stdtrit(len(values) - 1, 0.975) * values.sem(skipna=False)


def tidy(runs: pd.DataFrame, name: str, swept: list[str], scores: list[str]) -> pd.DataFrame:
    """A row a cell. A cell with a failed seed has no mean, rather than the mean of the others."""
    swept = [*runs.filter(["arm"]), *swept]
    keys = list(dict.fromkeys(["dataset", "method", "recipe", "epochs", *swept]))
    keys = [key for key in keys if key != "groups"]  # a path; the note says that one was given
    runs = runs.reindex(columns=list(dict.fromkeys([*runs, *scores])))
    published = published_figures(name)
    rows = []
    for values, seeds in runs.groupby(keys, sort=False, dropna=False):
        worst = seeds.iloc[seeds.status.map(_WORST_FIRST.index).argmin()]
        means = seeds[["accuracy", "mean_recall", "majority_rate", *scores]].mean(skipna=False)
        figure = published_figure(published, worst)
        rows.append(
            dict(zip(keys, values, strict=True))
            | {"seeds": len(seeds), "accuracy": means.accuracy, "ci95": ci95(seeds.accuracy)}
            | means.to_dict()
            | {"published": figure, "cpu_seconds": seeds.cpu_seconds.mean(skipna=False)}
            | {"status": worst.status, "note": _note(worst, figure)}
        )
    table = pd.DataFrame(rows)
    return table.round({column: 3 for column in table if column not in keys})


def by_epoch(table: pd.DataFrame, runs: pd.DataFrame, measures: list[str]) -> pd.DataFrame:
    """A table with a cell for each dataset, widened to a row an epoch of its runs' histories."""
    rows = [
        {"dataset": run.dataset, **row}
        for run in runs.itertuples()
        if run.record
        for row in run.record["history"]
    ]
    history = pd.DataFrame(rows, columns=["dataset", "epoch", *measures])
    history = history.astype({"epoch": "Int64"} | dict.fromkeys(measures, float))
    means = history.groupby(["dataset", "epoch"], as_index=False).mean().round(4)
    return table.merge(means, how="left", on="dataset")


def published_figures(table: str) -> pd.DataFrame:
    figures = pd.read_csv(paths.SHIPPED_RESULTS / "published.csv", dtype={"value": str})
    return figures[figures.table == table]


def published_figure(figures: pd.DataFrame, run: pd.Series) -> float:
    for figure in figures[figures.dataset == run.dataset].itertuples():
        applies = pd.isna(figure.setting) or label(run.get(figure.setting)) == figure.value
        if figure.method == run.method and applies:
            return figure.accuracy
    return math.nan


def _note(run: pd.Series, published: float) -> str:
    parts = [
        run.config.groups and "grouping from a groups file",
        run.config.reconstructed and "grouping is a model-labelled reconstruction",
        manifest_of(run.dataset).note,
        not run.score_test and "scored on validation data",
        pd.notna(published)
        and run.recipe not in ("paper", "kernel")
        and "published figure is from another recipe",
        run.note,
    ]
    return "; ".join(part for part in parts if part)


def label(value: Any) -> str:
    """A dataset, method or setting as tables and plots show it."""
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, str) and value.startswith("resnet") and value[6:].isdigit():
        return f"ResNet-{value[6:]}"
    return _METHOD_TITLES.get(value, str(value))


def titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(dataset=[manifest_of(name).datasets[name].title for name in table.dataset])


def of_score(table: pd.DataFrame, score: str) -> pd.DataFrame:
    """`table` with another score in the accuracy's place, for `pivot`."""
    return table.assign(accuracy=table[score], ci95=math.nan, published=math.nan)


def pivot(title: str, table: pd.DataFrame, rows: str, columns: str, *notes: str) -> Page:
    """Accuracies with one setting down the side and another along the top."""
    shown = titled(table)
    shown = shown.assign(**{name: shown[name].map(label) for name in (rows, columns)})
    # Parameters can add cells that these two settings do not tell apart; they share a place.
    cells = (
        shown.assign(cell=_cells(table)).groupby([rows, columns], sort=False).cell.agg(" / ".join)
    )
    body = cells.unstack(fill_value="").loc[shown[rows].unique(), shown[columns].unique()]
    body = body.rename_axis(index=f"{rows} / {columns.rstrip('_')}", columns=None).reset_index()
    return Page(title, body, [*notes, *_footnotes(table)])


def listing(title: str, table: pd.DataFrame, columns: list[str], *notes: str) -> Page:
    """A line for each row of `table`, with the named columns."""
    shown = titled(table).assign(accuracy=_cells(table))[columns]
    body = shown.map(lambda value: "" if pd.isna(value) else label(value))
    return Page(
        title,
        body.rename(columns=lambda name: name.replace("_", " ")),
        [*notes, *_footnotes(table)],
    )


def differences(
    runs: pd.DataFrame,
    column: str,
    pairs: list[tuple[Any, Any]],
    within: str = "dataset",
    score: str = "accuracy",
) -> Page:
    """For each pair of values of `column`, the first's score less the second's, paired by seed."""
    rows = []
    for group, part in titled(runs).groupby(within, sort=False):
        for first, second in pairs:
            a, b = (part[part[column] == v].groupby("seed")[score].mean() for v in (first, second))
            gaps = a - b
            if gaps.empty or gaps.isna().any():
                continue
            mean, half = gaps.mean(), ci95(gaps)
            verdict = "higher" if mean > half else "lower" if mean < -half else "inconclusive"
            rows.append(
                (
                    label(group),
                    f"{label(first)} against {label(second)}",
                    signed(mean, half),
                    verdict if len(gaps) > 1 else "none: one seed",
                )
            )
    body = pd.DataFrame(rows, columns=[within, "comparison", "points", "verdict"])
    return Page(f"Paired differences in {score.replace('_', ' ')}", body, [])


def signed(mean: float, half: float, places: int = 1) -> str:
    return "" if pd.isna(mean) else f"{mean:+.{places}f}{_interval(half, places)}"


def _interval(half: float, places: int = 1) -> str:
    return "" if pd.isna(half) else f" ± {half:.{places}f}"


def _cells(table: pd.DataFrame) -> list[str]:
    def cell(row: Any) -> str:
        ours = "-" if row.status == "no classifier" else row.status
        if pd.notna(row.accuracy):
            ours = f"{row.accuracy:.1f}{_interval(row.ci95)}" + (
                "" if ours == "ok" else f", {ours}"
            )
        return ours if pd.isna(row.published) else f"{ours} ({row.published:.1f})"

    return [cell(row) for row in table.itertuples()]


def _footnotes(table: pd.DataFrame) -> list[str]:
    def each(column: str) -> str:
        return " or ".join(map(str, table[column].unique()))

    if table.epochs.isna().all():  # the second paper
        scope, origin = f"Random splits: {each('seeds')}", "from six features"
    else:
        scope = f"Recipe: {each('recipe')}; epochs: {each('epochs')}; seeds: {each('seeds')}"
        origin = "from 200 epochs of a ResNet"
    notes = [
        f"Accuracy in percent. {scope}." + " ± is a 95% interval." * table.ci95.notna().any().item()
    ]
    if table.published.notna().any():
        notes.append(f"In parentheses: the published figure, {origin}.")
    for dataset, part in titled(table).groupby("dataset", sort=False):
        parts = dict.fromkeys(piece for note in part.note for piece in note.split("; ") if piece)
        parts.pop("published figure is from another recipe", None)
        notes += [f"{dataset}: {'; '.join(parts).rstrip('.')}."] if parts else []
    return notes
