"""A verdict on each claim in results/claims.csv. Every claim is that one score beats another."""

import math
import shlex
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from matplotlib.figure import Figure

from sclre import paths
from sclre.data.manifest import manifest_of
from sclre.recipes import PAPER_EPOCHS, Profile
from sclre.report import plots, tables
from sclre.runs import store

RULE = (
    "A claim holds if the 95% interval of the paired difference lies above zero. Otherwise it does "
    "not hold if the interval lies below zero or below the published difference. Anything else, "
    "and any single seed, is inconclusive."
)
_LAYERS = "As in Figure 5, SCLRE's silhouette is of its enhanced vectors; the others', of features."
_ALWAYS = ("recipe", "epochs", "seed")


def verdict(gaps: pd.Series, published: float) -> str:
    if gaps.empty:
        return "not run"
    low, high = gaps.mean() - tables.ci95(gaps), gaps.mean() + tables.ci95(gaps)
    if low > 0:
        return "holds"
    return "does not hold" if high < 0 or high < published else "inconclusive"


def judge(folder: Path, profile: Profile, shipped: Path) -> pd.DataFrame:
    """A row a claim, from the records in `folder`; for a table with none there, from `shipped`."""
    claims = pd.read_csv(paths.SHIPPED_RESULTS / "claims.csv")
    rows = []
    for table, part in claims.groupby("table", sort=False):
        ours = _runs(table, folder, shipped)
        ours = ours[ours.recipe.isin([profile.recipe, "kernel"])]
        full = _runs(table, folder.with_name("paper"), paths.SHIPPED_RESULTS / "paper")
        full = full[(full.recipe == "paper") & (full.epochs == PAPER_EPOCHS)]
        rows += [_row(claim, ours, full, profile.real_data) for claim in part.itertuples()]
    return pd.DataFrame(rows).round(3)


def _runs(table: str, *folders: Path) -> pd.DataFrame:
    files = [folder / "records" / f"{table}.jsonl" for folder in folders]
    records = next((store.read_lines(file) for file in files if file.exists()), [])
    clusters = {record["run"]: record["scores"] for record in records if "run" in record}
    runs = pd.DataFrame(
        {"recipe": "kernel"} | one["settings"] | _scores(one) | clusters.get(one.get("key"), {})
        for one in records
        if "settings" in one
    )
    return runs.reindex(columns=list({*runs, *_ALWAYS}))


def _scores(record: store.Record) -> dict[str, float]:
    """With the first and last epochs' figures, as in `first_alignment`."""
    history = record.get("history") or [{}]
    ends = {"first": history[0], "last": history[-1]}
    return record["scores"] | {f"{end}_{k}": v for end, row in ends.items() for k, v in row.items()}


def _row(claim: Any, runs: pd.DataFrame, full: pd.DataFrame, real_data: bool) -> dict[str, Any]:
    sides = [_settings(f"{claim.both} {side}") for side in (claim.better, claim.worse)]
    figures = tables.published_figures(claim.table)
    published = [tables.published_figure(figures, pd.Series(side)) for side in sides]
    if not real_data:
        published = [math.nan] * 2
        for side in sides:
            side["dataset"] = side["dataset"].replace("cifar100", "digits")
            side["dataset"] = side["dataset"].replace("awa1", "digits-4")
    better, worse = (_matching(runs, side) for side in sides)
    gaps = (better.score - worse.score).dropna()
    in_full = (_matching(full, sides[0]).score - _matching(full, sides[1]).score).dropna()
    claimed = published[0] - published[1]
    return {
        "table": claim.table,
        "dataset": sides[0]["dataset"],
        "claim": claim.claim,
        "measure": sides[0]["score"].removeprefix("last_"),
        "published_better": published[0],
        "published_worse": published[1],
        "published_difference": claimed,
        "ours_better": better.score[gaps.index].mean(),
        "ours_worse": worse.score[gaps.index].mean(),
        "difference": gaps.mean(),
        "ci95": tables.ci95(gaps),
        "seeds": len(gaps),
        "verdict": verdict(gaps, claimed),
        "scope": _scope(better.loc[gaps.index].iloc[0]) if len(gaps) else "",
        "at_200_epochs": "" if claim.table.startswith("sharing") else verdict(in_full, claimed),
    }


def _settings(text: str) -> dict[str, Any]:
    pairs = (word.split("=") for word in shlex.split(text))
    return {"score": "accuracy"} | {name: yaml.safe_load(value) for name, value in pairs}


def _matching(runs: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """By seed and length, so that only like runs pair. An `arm` only names the published figure."""
    wanted = pd.Series(settings).drop(["arm", "score"], errors="ignore")
    runs = runs.assign(score=runs.get(settings["score"], math.nan))
    found = runs[runs.reindex(columns=wanted.index).eq(wanted).all(axis=1)]
    found = found.set_index(["seed", found.epochs.fillna(0).rename("length")])
    return found[~found.index.duplicated(keep=False)]  # parameters can make a claim ambiguous


def _scope(run: pd.Series) -> str:
    scope = "kernel classifiers"
    if run.recipe != "kernel":
        net = "small net" if run.backbone == "small" else tables.label(run.backbone)
        stem = " with the ImageNet stem" if run.stem == "imagenet" else ""
        scope = f"{net}{stem}, {run.epochs} epoch{'s' if run.epochs > 1 else ''}"
    grouped = run.recipe != "kernel" or run.main != "classes"
    guessed = grouped and manifest_of(run.dataset).datasets[run.dataset].reconstructed
    return scope + ", reconstructed grouping" * guessed


def page(title: str, claims: pd.DataFrame) -> tables.Page:
    def pair(first: float, second: float, places: int = 1) -> str:
        return "" if pd.isna(first + second) else f"{first:.{places}f} vs {second:.{places}f}"

    def places(measure: str) -> int:
        return 1 if measure == "accuracy" else 3

    rows = [
        {
            "source": f"{row.table}, {row.dataset}",
            "claim": row.claim,
            "published": pair(row.published_better, row.published_worse),
            "ours": pair(row.ours_better, row.ours_worse, places(row.measure)),
            "difference": tables.signed(row.difference, row.ci95, places(row.measure)),
            "seeds": row.seeds,
            "verdict": row.verdict,
            "scope": row.scope,
        }
        | ({"paper's recipe": row.at_200_epochs} if row.at_200_epochs else {})
        for row in tables.titled(claims).itertuples()
    ]
    layers = [_LAYERS] if claims.measure.eq("silhouette").any() else []
    return tables.Page(title, pd.DataFrame(rows), [RULE, *layers])


def figure(claims: pd.DataFrame) -> Figure:
    run = tables.titled(claims[(claims.seeds > 0) & (claims.measure == "accuracy")])
    rows = run.assign(claim=run.dataset + ": " + run.claim, published=run.published_difference)
    return plots.intervals(rows, "claim", "difference", "difference in points (log scale past 10)")
