"""The page and the plot of the timings."""

import pandas as pd
from matplotlib.figure import Figure

from sclre.recipes import PAPER_EPOCHS
from sclre.report import plots
from sclre.report.tables import Page, label, published_figures


def page(table: pd.DataFrame) -> Page:
    body = table.dropna(axis=1, how="all").drop(columns="hardware")
    body = body.map(lambda value: "" if pd.isna(value) else label(value))
    notes = [
        f"{table.hardware[0]}.",
        "T is an epoch of the plain ResNet-50. A speed-up is over the yardstick in the same run.",
        "Commands are timed whole, with Python's start. Peak memory is the host's.",
    ]
    return Page("Speed", body.rename(columns=lambda name: name.replace("_", " ")), notes)


def figure(table: pd.DataFrame, dataset: str) -> Figure:
    """The speed-ups, and accuracy on `dataset` against training time."""
    rivals = table[table.speed_up.notna() & (table.speed_up != 1)]
    runs = table[(table.dataset == dataset) & (table.feature == "train `fast`")]
    runs = runs.dropna(subset="accuracy").drop_duplicates(["method", "epochs"])
    panels = 2 if len(runs) else 1
    figure, [axes] = plots.canvas(1, panels, (5.5 * panels, 4))
    names = rivals.feature.str.replace("`", "") + ": " + rivals.by + "\n" + rivals.dataset
    axes[0].bar_label(axes[0].barh(names, rivals.speed_up), fmt="%.1f", padding=3)
    axes[0].axvline(1, color="0.2", linestyle=":")
    axes[0].set(xlabel="times as fast as the yardstick", xmargin=0.15)
    axes[0].invert_yaxis()
    published = published_figures("table1").query("dataset == @dataset").set_index("method")
    unit = "T" if runs["T"].notna().all() else "seconds"
    for (method, part), colour, marker in zip(
        runs.sort_values("epochs").groupby("method"), plots.PALETTE, plots.MARKERS, strict=False
    ):
        style, name = {"color": colour, "marker": marker}, label(method)
        axes[1].plot(part[unit], part.accuracy, label=f"{name}, fast recipe", **style)
        if unit == "T" and method in published.index:
            point = PAPER_EPOCHS, published.accuracy[method]
            axes[1].plot(*point, mfc="none", linestyle="", label=f"{name}, published", **style)
        axes[1].set(xlabel=f"training time ({unit})", ylabel="test accuracy (%)", title=dataset)
        axes[1].set_xscale("log" if unit == "T" else "linear")
        axes[1].legend(frameon=False)
    return figure
