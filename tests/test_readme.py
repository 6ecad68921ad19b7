"""The README's figures are those in results/."""

import re

import pandas as pd
from conftest import ROOT


def read(name):
    return pd.read_csv(ROOT / "results" / "cpu" / f"{name}.csv")


def test_the_figures_are_the_results_in_order():
    table1 = read("table1").query("dataset == 'cifar100-4'")
    controls = read("controls").set_index("arm").accuracy
    gain = controls["optimiser: paper, sclre"] - controls["optimiser: paper, baseline"]
    epoch = read("speed").query("dataset == '50,000 images'").set_index("by").seconds
    speed_ups = epoch["authors' code"] / epoch[["sclre, fp32", "sclre, bf16"]]
    [best] = read("table2").query("recipe == 'best'").itertuples()
    figures = [*table1.published, *table1.accuracy, gain, *read("best").accuracy]
    figures += [best.accuracy, best.published, *speed_ups]
    text = (ROOT / "README.md").read_text().partition("## Results")[2]
    assert re.findall(r"\d+\.\d+", text) == [f"{figure:.1f}" for figure in figures]
