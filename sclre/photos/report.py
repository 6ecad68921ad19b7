"""What a model got right on labelled photos: as figures, as text, and as one HTML file."""

import base64
import io
import os
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional as F

from sclre import paths
from sclre.data import images
from sclre.embedding import tsne
from sclre.errors import DataError
from sclre.photos import statistics
from sclre.photos.model import NEAR_SHARE, SURE_FROM, PhotoClassifier
from sclre.photos.survey import UNREADABLE, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = '<meta name="generator" content="sclre">'
_MISTAKES, _POINTS = 12, 1000


@dataclass
class Report:
    model: PhotoClassifier
    scored: pd.DataFrame  # from `PhotoClassifier.beside`, and `seen`: a copy of a training photo
    features: Tensor
    left_out: pd.DataFrame  # photos of kinds that the model scoring them had not seen
    notes: dict[str, list[str]]
    remarks: list[str] = field(default_factory=list)
    standings: pd.DataFrame | None = None

    @property
    def fresh(self) -> pd.DataFrame:
        return self.scored[~self.scored.seen]

    @cached_property
    def scores(self) -> dict[str, Any]:
        scores = _scores(self.fresh, "family")
        familiar = self.fresh[self.fresh.fine.isin([*self.model.groups, *self.model.classes])]
        # Photos of one left-out kind fail together, so there the kinds are what is counted.
        parts = {"familiar": (familiar, "family"), "left_out": (self.left_out, "fine")}
        return scores | {name: _scores(*part) for name, part in parts.items() if len(part[0])}

    @property
    def confusion(self) -> pd.DataFrame:
        """A row for each true superclass, a column for each predicted one."""
        counts, classes = pd.crosstab(self.fresh.label, self.fresh.superclass), self.model.classes
        return counts.reindex(index=classes, columns=classes, fill_value=0)

    @property
    def headlines(self) -> list[str]:
        scores, seen = self.scores, self.scored.seen
        lines = [f"Test accuracy {_accuracy(scores)} on {scores['photos']:,} photos."]
        if "left_out" in scores:
            kinds = self.left_out.fine.nunique()
            lines += [
                f"On kinds of item left out of training: {_accuracy(scores['left_out'])}, "
                f"over {kinds} kinds."
            ]
        lines += [
            f"Mean recall {scores['mean_recall']:.1f}%; always answering the largest superclass "
            f"gives {scores['majority_rate']:.1f}%."
        ]
        if scores["low"] <= scores["majority_rate"]:
            lines += ["These photos do not show that the model beats that."]
        if seen.any():
            with_them = 100 * (self.scored.label == self.scored.superclass).mean()
            lines += [
                f"{seen.sum():,} more photos were seen in training, or are copies of such. "
                f"They are not counted; with them it is {with_them:.1f}%."
            ]
        if unreadable := self.notes.get(UNREADABLE):
            lines += [f"{len(unreadable):,} files could not be read, and were left out."]
        return lines + self.remarks

    @property
    def findings(self) -> dict[str, list[str]]:
        seen = sorted(map(str, self.scored.path[self.scored.seen]))
        return ({"Seen in training": seen} if seen else {}) | self.notes

    @property
    def summary(self) -> str:
        named = [
            (heading, self.findings.get(heading, []))
            for heading in ("Seen in training", UNREADABLE)
        ]
        return "\n".join(
            [
                *(f"{heading}: {printable(name)}" for heading, names in named for name in names),
                *self.headlines,
            ]
        )

    def figure(self) -> "Figure":
        """The t-SNE of the vectors that the model classifies, with its mistakes ringed."""
        from sclre.report import plots

        rows = np.flatnonzero(~self.scored.seen)[:_POINTS]
        shown, classes = self.scored.iloc[rows], self.model.classes
        vectors = F.normalize(self.model.outputs(self.model.features(self.features[rows])).vectors)
        figure, [[axis]] = plots.canvas(1, 1, (7.5, 5))
        axis.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        if len(vectors.unique(dim=0)) < 5:
            axis.set_title("Too few photos to plot")
            return figure
        x, y = tsne(vectors.cpu().numpy(), min(30, (len(rows) - 1) / 3)).T
        plots.scatter(axis, x, y, shown.label.map(classes.index), classes, 22)
        wrong = (shown.label != shown.superclass).to_numpy()
        axis.scatter(x[wrong], y[wrong], 80, facecolors="none", edgecolors="k")
        legend = figure.legend(
            axis.collections,
            [*classes, "mistake"],
            loc="outside right upper",
            frameon=False,
            ncols=1 + len(classes) // 24,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        return figure

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        return f'<iframe srcdoc="{escape(self.html())}" style="width:100%;height:40rem"></iframe>'

    def html(self) -> str:
        wrong = self.fresh[self.fresh.label != self.fresh.superclass]
        worst = wrong.sort_values("confidence", ascending=False).drop_duplicates("family")[
            :_MISTAKES
        ]
        text = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        return (
            jinja2.Environment(autoescape=True)
            .from_string(text)
            .render(
                report=self,
                mark=MARK,
                mistakes=[(row, _thumbnail(row.path)) for row in worst.itertuples()],
                plot=_svg(self.figure()),
                sure_from=SURE_FROM,
                near_share=NEAR_SHARE,
            )
        )

    def save(self, file: str | os.PathLike[str]) -> None:
        check_destination(Path(file))
        paths.write_text(Path(file), self.html())


def check_destination(file: Path) -> None:
    if file.exists() and (file.is_dir() or MARK.encode() not in file.read_bytes()[:500]):
        raise DataError(f"{file} is something other than a report. Choose another name.")


def _scores(scored: pd.DataFrame, together: str) -> dict[str, Any]:
    right = scored.label == scored.superclass
    low, high = statistics.interval(right.to_numpy(), pd.factorize(scored[together])[0])
    return {
        "photos": len(scored),
        "accuracy": 100 * float(right.mean()),
        "low": low,
        "high": high,
        "mean_recall": 100 * float(right.groupby(scored.label.to_numpy()).mean().mean()),
        "majority_rate": 100 * float(scored.label.value_counts(normalize=True).max()),
        "unsure": 100 * float(scored.unsure.mean()),
        "accuracy_when_sure": None
        if scored.unsure.all()
        else 100 * float(right[~scored.unsure].mean()),
    }


def _accuracy(scores: dict[str, Any]) -> str:
    return f"{scores['accuracy']:.1f}% (95% interval {scores['low']:.1f} to {scores['high']:.1f})"


def _thumbnail(path: Path) -> str:
    try:
        image = images.open_rgb(path)
    except DataError:  # it has gone since it was scored
        return ""
    image.thumbnail((200, 200))
    image.save(buffer := io.BytesIO(), "JPEG", comment="")
    return base64.b64encode(buffer.getvalue()).decode()


def _svg(figure: "Figure") -> str:
    """Names stay text, so the browser draws scripts that matplotlib has no font for."""
    import matplotlib.pyplot as plt

    with plt.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer := io.BytesIO(), format="svg")
    plt.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()
