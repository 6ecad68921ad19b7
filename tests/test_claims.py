import json
import math

import pandas as pd
import pytest
from scipy import stats

from sclre import paths
from sclre.recipes import PROFILES
from sclre.report import claims, summary


@pytest.mark.parametrize(
    ("gaps", "published", "expected"),
    [
        ([], 8, "not run"),
        ([9.0], 8, "inconclusive"),
        ([-9.0], 8, "inconclusive"),
        ([1.0, 1.1, 1.2], 8, "holds"),
        ([-1.0, -1.1, -1.2], math.nan, "does not hold"),
        ([-1.0, 0.0, 1.0], 8, "does not hold"),
        ([-1.0, 0.0, 1.0], 2, "inconclusive"),
        ([-1.0, 0.0, 1.0], math.nan, "inconclusive"),
    ],
)
def test_the_rule(gaps, published, expected):
    assert claims.verdict(pd.Series(gaps, dtype=float), published) == expected


def write_table1(folder, scores, **settings):
    settings |= {"dataset": "cifar100-4", "backbone": "resnet50", "stem": "3x3"}
    records = [
        {"settings": settings | {"method": method, "seed": seed}, "scores": {"accuracy": accuracy}}
        for method, by_seed in scores.items()
        for seed, accuracy in by_seed.items()
    ]
    paths.write_text(folder / "records" / "table1.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize(("epochs", "in_full"), [(200, "holds"), (30, "not run")])
def test_runs_are_paired_by_seed_and_only_full_ones_speak_for_the_paper(tmp_path, epochs, in_full):
    scores = {"sclre": {0: 81, 1: 71, 2: 61.5}, "baseline": {2: 60, 3: 0, 1: 70, 0: 80}}
    write_table1(tmp_path / "paper", scores, recipe="paper", epochs=epochs)
    table = claims.judge(tmp_path / "paper", PROFILES["paper"], tmp_path / "none")
    [row] = table[table.seeds > 0].itertuples()
    low, high = stats.ttest_rel([81, 71, 61.5], [80, 70, 60]).confidence_interval()
    assert (row.difference - row.ci95, row.difference + row.ci95) == pytest.approx(
        (low, high), abs=0.011
    )
    assert (row.seeds, row.published_difference, row.verdict) == (3, 8, "holds")
    assert (row.scope, row.at_200_epochs) == (f"ResNet-50, {epochs} epochs", in_full)


def test_a_longer_run_is_not_paired_with_a_short_one(tmp_path):
    file = tmp_path / "records" / "table1.jsonl"
    write_table1(tmp_path, {"baseline": {0: 90}}, recipe="fast", epochs=40)
    longer = file.read_text()
    write_table1(tmp_path, {"sclre": {0: 81}, "baseline": {0: 80}}, recipe="fast", epochs=6)
    file.write_text(f"{longer}\n{file.read_text()}")
    table = claims.judge(tmp_path, PROFILES["cpu"], tmp_path)
    [row] = table[table.seeds > 0].itertuples()
    assert (row.seeds, row.difference, row.scope) == (1, 1, "ResNet-50, 6 epochs")


def test_every_claim_is_what_the_published_figures_say(tmp_path):
    table = claims.judge(tmp_path, PROFILES["cpu"], tmp_path)
    unnumbered = table.table.isin(["figure3", "figure5", "theorem1"]) | table.claim.str.contains(
        "our control"
    )
    assert (table.published_difference[~unnumbered] > 0).all()


def test_figure5_and_the_theorem_are_judged_on_their_own_measures(tmp_path):
    def record(method, seed, first, last):
        settings = {"dataset": "cifar100-4", "recipe": "fast", "epochs": 6, "seed": seed}
        settings |= {"method": method, "backbone": "small", "stem": "3x3"}
        history = [{"alignment": value} for value in (first, 9, last)]
        scores = {"accuracy": 50}
        return {
            "key": f"{method}{seed}",
            "settings": settings,
            "scores": scores,
            "history": history,
        }

    def write(name, records):
        paths.write_text(tmp_path / "records" / name, "\n".join(map(json.dumps, records)))

    write("theorem1.jsonl", [record("sclre", 0, 0.6, 0.5), record("sclre", 1, 0.7, 0.598)])
    silhouettes = {"supcon0": 0.5, "supcon1": 0.602, "baseline0": 0.2, "baseline1": 0.3}
    panels = [{"run": key, "scores": {"silhouette": value}} for key, value in silhouettes.items()]
    runs = [record(method, seed, 0, 0) for method in ("supcon", "baseline") for seed in (0, 1)]
    write("figure5.jsonl", panels + runs)
    judged = claims.judge(tmp_path, PROFILES["cpu"], tmp_path).query("seeds > 0")
    assert judged[["measure", "difference", "verdict"]].to_numpy().tolist() == [
        ["silhouette", 0.301, "holds"],
        ["alignment", -0.101, "does not hold"],
    ]


def test_a_size_holds_only_near_the_printed_one(tmp_path):
    header = "dataset,arm,resnet50_parameters_m,published_parameters_m,resnet50_multiply_adds_g"
    rows = ["cifar100-7,near,10.1,10,1", "cifar100-7,far,9.7,10,1", "cifar100-7,unprinted,5,,1"]
    paths.write_text(tmp_path / "table6.csv", "\n".join([header, *rows]))
    assert summary.sizes(tmp_path / "none", tmp_path).verdict.tolist() == ["holds", "does not hold"]
    assert summary.sizes(tmp_path / "none").empty
