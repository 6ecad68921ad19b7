"""What the summary holds besides the comparisons: the models' sizes, and every table and plot."""

from pathlib import Path

import pandas as pd

from sclre.report import tables

_SIZES = {"parameters_m": "parameters (millions)", "multiply_adds_g": "multiply-adds (billions)"}
_TOLERANCE = 0.02  # counters differ on batch norm and the like


def sizes(*folders: Path) -> pd.DataFrame:
    """A verdict on each size that Table 6 prints, from the first of `folders` with that table."""
    files = [file for folder in folders if (file := folder / "table6.csv").exists()]
    rows = []
    for arm in pd.read_csv(files[0]).drop_duplicates("arm").to_dict("records") if files else []:
        for measure, name in _SIZES.items():
            ours, printed = arm[f"resnet50_{measure}"], arm.get(f"published_{measure}")
            if pd.notna(printed):
                agrees = abs(ours / printed - 1) <= _TOLERANCE
                claim = f"{arm['arm']}: {name}"
                verdict = "holds" if agrees else "does not hold"
                rows.append((arm["dataset"], claim, measure, printed, round(ours, 2), verdict))
    columns = ["dataset", "claim", "measure", "published_better", "ours_better", "verdict"]
    return pd.DataFrame(rows, columns=columns).assign(
        table="table6", seeds=0, scope="ResNet-50, counted"
    )


def sizes_page(table: pd.DataFrame) -> tables.Page:
    names = {"claim": "size", "published_better": "published", "ours_better": "ours"}
    body = table[[*names, "verdict"]].rename(columns=names)
    body = body.map(lambda value: f"{value:.2f}" if isinstance(value, float) else value)
    rule = f"Counted on the paper's ResNet-50. A size holds if ours is within {_TOLERANCE:.0%}."
    return tables.Page("Model sizes", body, [rule])


def evidence(folder: Path, names: list[str]) -> str:
    """Markdown: the first table and the plot of each of those notebooks with results there."""
    parts = []
    for name in names:
        file, csv = folder / f"{name}.md", folder / f"{name}.csv"
        if file.exists() and csv.exists() and pd.read_csv(csv).accuracy.notna().any():
            first = file.read_text(encoding="utf-8").split("\n### ")[0].split("\n![")[0]
            parts.append(f"{first}\n[In full]({name}.md)\n\n![{name}]({name}.png)\n")
    return "\n".join(["## The tables and plots\n", *parts]) if parts else ""
