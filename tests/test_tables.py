import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sclre import Config
from sclre.report import files, tables


def runs_of(accuracies, dataset="cifar100-4"):
    rows = []
    for method, values in accuracies.items():
        for seed, accuracy in enumerate(values):
            config = Config(dataset=dataset, method=method, seed=seed)
            scores = dict.fromkeys(
                ["accuracy", "mean_recall", "majority_rate", "cpu_seconds"], accuracy
            )
            status = {"status": "failed" if np.isnan(accuracy) else "ok", "note": ""}
            rows.append(config.model_dump() | scores | status | {"config": config})
    return pd.DataFrame(rows)


def table_of(*arguments):
    return tables.tidy(runs_of(*arguments), "table1", [], [])


def test_a_cell_has_students_interval_and_the_published_figure():
    values = [80.0, 81.0, 83.5]
    table = table_of({"sclre": values, "baseline": [70.0]})
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert table.ci95[0] == pytest.approx((interval.high - interval.low) / 2, abs=1e-3)
    assert np.isnan(table.ci95[1])
    assert table.seeds.tolist() == [3, 1] and table.published.tolist() == [84.0, 76.0]
    page = tables.pivot("T", table, "dataset", "method")
    assert page.body.to_numpy().tolist() == [["CIFAR100-4", "81.5 ± 4.5 (84.0)", "70.0 (76.0)"]]
    assert r"81.5 $\pm$ 4.5 (84.0)" in page.latex()


def test_reconstructions_are_marked_and_the_digits_have_no_published_figure():
    page = tables.pivot("T", table_of({"sclre": [80.0]}, "cifar100-7"), "dataset", "method")
    assert "model-labelled reconstruction" in page._repr_markdown_()
    assert table_of({"sclre": [80.0]}, "digits-4").published.isna().all()


def test_a_failed_seed_is_shown_and_not_dropped():
    [cell] = table_of({"sclre": [80.0, np.nan, 82.0]}).itertuples()
    assert np.isnan(cell.accuracy) and (cell.status, cell.seeds) == ("failed", 3)


@pytest.mark.parametrize(
    ("sclre", "baseline", "verdict"),
    [
        ([71.0, 81.1, 90.9], [70.0, 80.0, 90.0], "higher"),
        ([70.0, 80.0, 90.0], [71.0, 81.1, 90.9], "lower"),
        ([71.0, 79.0, 92.0], [70.0, 80.0, 90.0], "inconclusive"),
        ([90.0], [70.0], "none: one seed"),
    ],
)
def test_verdicts_are_paired_by_seed(sclre, baseline, verdict):
    runs = runs_of({"sclre": sclre, "baseline": baseline})
    assert (
        tables.differences(runs, "method", [("sclre", "baseline")]).body.verdict.item() == verdict
    )


def test_a_poorer_table_does_not_replace_a_fuller_one(tmp_path):
    full, csv = table_of({"sclre": [80.0], "baseline": [70.0]}), tmp_path / "table1.csv"
    assert not files.would_lose_results(csv, full, failed=True)
    csv.write_text(files.as_csv(full))
    assert not files.would_lose_results(csv, full, failed=False)
    assert files.would_lose_results(csv, full, failed=True)
    assert files.would_lose_results(csv, full.assign(status=["ok", "absent"]), failed=False)


def test_names_stay_text_in_markdown_and_latex():
    page = tables.Page("T", pd.DataFrame({"arm": ["a|b <i> 5% x_y"]}), [])
    assert r"a\|b \<i> 5% x_y" in page._repr_markdown_()
    assert r"5\% x\_y" in page.latex()
