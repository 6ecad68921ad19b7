"""The plots. Series differ in shape as well as in colour, and published figures are hollow."""

import math
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sclre.recipes import PAPER_EPOCHS
from sclre.report.tables import label, titled

PALETTE = [sns.color_palette("colorblind")[index] for index in (0, 1, 2, 4, 3, 9, 7, 5, 8, 6)]
MARKERS = "os^vDP*X<>"
_NARROWEST = 4  # points of accuracy along an axis, so that noise does not look like a gap
_OURS: dict[str, Any] = {"color": PALETTE[0], "marker": "o", "capsize": 3, "label": "ours"}
_PUBLISHED: dict[str, Any] = {"color": "0.2", "marker": "D", "mfc": "none", "label": "published"}


def canvas(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, Any]:
    """A figure and its grid of axes, in the project's style."""
    sns.set_theme("paper", "whitegrid", PALETTE, font="DejaVu Sans", font_scale=1.1)
    return plt.subplots(rows, columns, figsize=size, squeeze=False, layout="constrained", **shared)


def dots(
    table: pd.DataFrame, rows: str, panels: str = "dataset", score: str = "accuracy"
) -> Figure:
    """A line of the plot for each value of `rows`, and a panel for each of `panels`."""
    groups = titled(table).groupby(panels, sort=False)
    names = list(table[rows].unique())
    size = (max(7.5, 1 + 2.3 * len(groups)), 1.4 + 0.3 * len(names))
    figure, axes = canvas(1, len(groups), size, sharey=True)
    for axis, (name, part) in zip(axes[0], groups, strict=True):
        y = part[rows].map(names.index)
        axis.errorbar(part[score], y, xerr=part.ci95.fillna(0), linestyle="", **_OURS | _caps(part))
        if part.published.notna().any():
            axis.plot(part.published, y, linestyle="", **_PUBLISHED)
        points = zip(part[score], part.ci95.fillna(0), part.published, y, strict=True)
        for value, half, published, position in points:
            if pd.notna(value):
                sign, side = (-1, "right") if published > value else (1, "left")
                offset = {"xytext": (6 * sign, 0), "textcoords": "offset points", "va": "center"}
                end = value + sign * half, position
                axis.annotate(f"{value:.1f}", end, fontsize=8, ha=side, **offset)
        missing = f" ({part.status.iloc[0]})" if part[score].isna().all() else ""
        title = label(name) + missing + _grouping_mark(part)
        axis.set(title=title, xlabel=f"{score.replace('_', ' ')} (%)", xmargin=0.35)
        low, high = axis.get_xlim()
        spare = max(0, _NARROWEST - (high - low)) / 2
        axis.set_xlim(low - spare, high + spare)
        axis.set_yticks(range(len(names)), map(label, names), parse_math=False)
        axis.set_ylim(len(names) - 0.5, -0.5)
    _legend(figure, axes[0])
    return figure


def intervals(table: pd.DataFrame, rows: str, value: str, xlabel: str) -> Figure:
    """A line of the plot for each row, about zero. Beyond 10 points, the scale is logarithmic."""
    figure, [[axis]] = canvas(1, 1, (8.5, 1.2 + 0.21 * len(table)))
    y = range(len(table))
    axis.axvline(0, color="0.2", linewidth=0.8)
    axis.errorbar(table[value], y, xerr=table.ci95, linestyle="", **_OURS)
    if table.published.notna().any():
        axis.plot(table.published, y, linestyle="", **_PUBLISHED)
    axis.set_xscale("symlog", linthresh=10, linscale=4)
    axis.set_xticks(ticks := [-5, 0, 5, 10, 50], map(str, ticks))
    axis.set_yticks(y, table[rows])
    axis.set(xlabel=xlabel, ylim=(len(table), -1))
    _legend(figure, [axis])
    return figure


def sweep(table: pd.DataFrame, setting: str, xlabel: str) -> Figure:
    """Accuracy along one setting, a line for each method and dataset."""
    figure, [[axis]] = canvas(1, 1, (6.5, 3.8))
    values = list(table[setting].unique())
    lines = titled(table).groupby(["dataset", "method"], sort=False)
    for ((_, method), part), colour, marker in zip(lines, cycle(PALETTE), cycle(MARKERS)):
        x, style = part[setting].map(values.index), {"color": colour, "marker": marker}
        ours = _OURS | _caps(part) | style | {"label": f"{label(method)}, ours"}
        axis.errorbar(x, part.accuracy, part.ci95.fillna(0), **ours)
        if part.published.notna().any():
            theirs = _PUBLISHED | style | {"label": f"{label(method)}, published"}
            axis.plot(x, part.published, linestyle="--", **theirs)
    axis.set_xticks(range(len(values)), map(label, values))
    title = ", ".join(titled(table).dataset.unique()) + _grouping_mark(table)
    axis.set(xlabel=xlabel, ylabel="accuracy (%)", title=title)
    _legend(figure, [axis])
    return figure


def curves(history: pd.DataFrame, panels: dict[str, dict[str, str]]) -> Figure:
    """A row of panels for each dataset. `panels` maps a y label to its columns and their names."""
    groups = titled(history).groupby("dataset", sort=False)
    size = (3.3 * len(panels), 0.7 + 2.2 * len(groups))
    figure, axes = canvas(len(groups), len(panels), size, sharey="col")
    for row, (dataset, part) in zip(axes, groups, strict=True):
        for axis, (ylabel, columns) in zip(row, panels.items(), strict=True):
            for (column, name), marker in zip(columns.items(), MARKERS, strict=False):
                colour = None if len(columns) > 1 else "0.2"
                axis.plot(part.epoch, part[column], marker=marker, color=colour, label=name or None)
            axis.set(xlabel="epoch", ylabel=ylabel, title=dataset)
            axis.locator_params(axis="x", integer=True)
    _legend(figure, axes[0])
    return figure


def learning(runs: pd.DataFrame, table: pd.DataFrame) -> Figure:
    """Validation accuracy by epoch, a line for each row of `table`, and its published figure."""
    figure, [[axis]] = canvas(1, 1, (7.5, 4.2))
    for row, colour, marker in zip(table.itertuples(), cycle(PALETTE), cycle(MARKERS)):
        own = runs[(runs.dataset == row.dataset) & (runs.method == row.method)]
        epochs = [epoch for run in own.record.dropna() for epoch in run["history"]]
        style = {"color": colour, "marker": marker}
        name = label(row.method) + f", {row.dataset}" * (table.dataset.nunique() > 1)
        if epochs:
            curve = pd.DataFrame(epochs).groupby("epoch").val_accuracy.mean()
            axis.plot(curve, markevery=0.1, label=name, **style)
        if pd.notna(row.published):
            theirs = _PUBLISHED | style | {"label": f"{name}, published (test)"}
            axis.plot(PAPER_EPOCHS, row.published, linestyle="", **theirs)
    title = ", ".join(titled(table).dataset.unique()) + _grouping_mark(table)
    axis.set(xlabel="epoch", ylabel="validation accuracy (%)", title=title)
    axis.locator_params(axis="x", integer=True)
    _legend(figure, [axis])
    return figure


def tsne_grid(runs: pd.DataFrame) -> Figure:
    """A row for each dataset and a column for each arm, from `Experiment.embed`."""
    datasets, arms = titled(runs).groupby("dataset", sort=False), list(runs.arm.unique())
    figure, axes = canvas(len(datasets), len(arms), (2.3 * len(arms) + 1.5, 2.7 * len(datasets)))
    for row, (dataset, part) in zip(axes, datasets, strict=True):
        for run in part.drop_duplicates("arm").itertuples():
            axis = row[arms.index(run.arm)]
            axis.set(xticks=[], yticks=[], title=f"{run.arm}\n{run.vector or run.status}")
            if run.embedding:
                scatter(axis, **{k: run.embedding[k] for k in ("x", "y", "labels", "classes")})
                axis.set_xlabel(f"silhouette {run.silhouette:.2f}, 10-NN {run.knn_accuracy:.0f}%")
        row[0].set_ylabel(
            dataset + "\nmodel-labelled reconstruction" * part.config.iloc[0].reconstructed
        )
        if row[-1].collections:
            legend = row[-1].legend(
                loc="center left", bbox_to_anchor=(1, 0.5), markerscale=3, frameon=False
            )
            plt.setp(legend.get_texts(), parse_math=False)
    return figure


def heatmaps(panels: dict[str, tuple[Any, Any, Any]]) -> Figure:
    """`panels` maps a title to a tensor and the superclass of each of its rows and columns."""
    figure, [axes] = canvas(1, len(panels), (4.2 * len(panels), 3.9))
    for axis, (title, (values, rows, columns)) in zip(axes, panels.items(), strict=True):
        signed = (
            {"cmap": "RdBu_r", "vmin": -1, "vmax": 1} if values.min() < 0 else {"cmap": "Blues"}
        )
        figure.colorbar(axis.imshow(values.cpu(), aspect="auto", **signed))
        for side, names, angle in ((axis.yaxis, rows, 0), (axis.xaxis, columns, 45)):
            middles = pd.Series(range(len(names))).groupby(list(names)).mean()
            side.set_ticks(middles, middles.index, rotation=angle, parse_math=False)
        axis.set_title(title)
        axis.grid(False)
    return figure


def scatter(axis: Axes, x: Any, y: Any, labels: Any, classes: list[str], size: float = 4) -> None:
    x, y, labels = map(np.asarray, (x, y, labels))
    for (index, name), colour, marker in zip(enumerate(classes), cycle(PALETTE), cycle(MARKERS)):
        own = labels == index
        axis.scatter(x[own], y[own], size, color=colour, marker=marker, linewidths=0, label=name)


def _grouping_mark(table: pd.DataFrame) -> str:
    return "\nreconstructed grouping" if table.note.str.contains("reconstruction").any() else ""


def _caps(part: pd.DataFrame) -> dict[str, int]:
    return {} if part.ci95.notna().any() else {"capsize": 0}


def _legend(figure: Figure, axes: Any) -> None:
    entries: dict[str, Any] = {}
    for axis in axes:
        handles, names = axis.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
    if len(entries) > 1:
        columns = len(entries) if len(entries) < 4 else math.ceil(len(entries) / 2)
        figure.legend(
            entries.values(),
            entries.keys(),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
        )
