"""The second paper's gain row and plots."""

from typing import get_args

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sclre.report.plots import MARKERS, PALETTE, canvas
from sclre.report.tables import Page, label, titled
from sclre.sharing.config import SharingConfig

_METHODS = get_args(SharingConfig.model_fields["method"].annotation)
_STYLES = {
    method: {"color": colour, "marker": marker}
    for method, colour, marker in zip(_METHODS, PALETTE, MARKERS, strict=False)
}


def with_gain(page: Page, table: pd.DataFrame) -> Page:
    """Adds the paper's last row: the gain of auxiliary tasks, as a share of no sharing."""
    cells = table.groupby(["method", "share"], sort=False)[["accuracy", "published"]].mean()
    gains = 100 * (cells.loc["auxiliary"] / cells.loc["svm"] - 1)
    row = [
        ("" if pd.isna(ours) else f"{ours:.1f}") + ("" if pd.isna(theirs) else f" ({theirs:.1f})")
        for ours, theirs in gains.to_numpy()
    ]
    body = page.body.copy()
    body.loc[len(body)] = ["% gain of auxiliary tasks over no sharing", *row]
    return Page(page.title, body, page.notes)


def overview(table: pd.DataFrame, runs: pd.DataFrame, setting: str, xlabel: str) -> Figure:
    """Accuracy along `setting`; then, at its first value, the spectra and each class's gain."""
    figure, [[blank]] = canvas(1, 1, (10, 8))
    blank.remove()
    axes = figure.subplot_mosaic("AB;CC", height_ratios=(3, 2))
    styles = {method: _STYLES[method] for method in table.method.unique()}
    _accuracies(axes["A"], table, setting, styles)
    axes["A"].set(xlabel=xlabel, ylabel="accuracy (%)", title=titled(table).dataset.iloc[0])
    value = runs[setting].iloc[0]
    first = runs[(runs[setting] == value) & runs.record.notna()]
    _spectra(axes["B"], first, styles)
    _gains(axes["C"], first)
    axes["B"].set_title(f"The shared space ({xlabel}: {value})")
    axes["C"].set_title(f"Sharing + auxiliary tasks less the control ({xlabel}: {value})")
    figure.legend(
        *axes["A"].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def _accuracies(axis: Axes, table: pd.DataFrame, setting: str, styles: dict[str, dict]) -> None:
    values = list(table[setting].unique())
    numeric = pd.api.types.is_numeric_dtype(table[setting])
    for number, (method, style) in enumerate(styles.items()):
        part = table[table.method == method]
        aside = 0.12 * (number - (len(styles) - 1) / 2)
        x = part[setting] if numeric else part[setting].map(values.index) + aside
        ours = {"label": label(method), "linestyle": "-" * numeric, "capsize": 2, "markersize": 4}
        axis.errorbar(x, part.accuracy, part.ci95.fillna(0), linewidth=1, **ours | style)
        axis.plot(x, part.published, linestyle=":" * numeric, mfc="none", markersize=7, **style)
    if table.published.notna().any():
        hollow = {"mfc": "none", "color": "0.2", "label": "hollow: published"}
        axis.errorbar([], [], marker="o", linestyle="", **hollow)  # type: ignore[arg-type]
    axis.set_xticks(values if numeric else range(len(values)), map(label, values))


def _spectra(axis: Axes, runs: pd.DataFrame, styles: dict[str, dict]) -> None:
    for run in runs.drop_duplicates("method").itertuples():
        if run.method in ("one-vs-rest", "same-level", "auxiliary"):
            values = pd.Series(run.record["spectrum"])
            axis.plot(values.index + 1, values / values.max(), markersize=3, **styles[run.method])
    axis.set(
        xlabel="direction, by size (first split)", ylabel="singular value of W, over the largest"
    )
    axis.locator_params(axis="x", integer=True)


def _gains(axis: Axes, runs: pd.DataFrame) -> None:
    shared, control = (
        pd.DataFrame([record["recall"] for record in runs.record[runs.method == method]]).mean()
        for method in ("auxiliary", "one-vs-rest")
    )
    gains = (shared - control).sort_values(ascending=False)
    axis.bar(range(len(gains)), gains, color="0.4")
    names = [name.replace("+", " ") for name in gains.index]
    axis.set_xticks(range(len(gains)), names, rotation=90, fontsize=8, parse_math=False)
    axis.set(ylabel="gain in recall (points)", xmargin=0.01)
    axis.grid(False, axis="x")
