"""The notebooks, run as users run them."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from conftest import ROOT

import sclre
from sclre import paths
from sclre.errors import SettingsError
from sclre.report import driver

NOTEBOOKS = driver.notebooks()
TIDY = {"dataset", "method", "recipe", "epochs", "seeds", "accuracy", "ci95", "mean_recall"}
TIDY |= {"majority_rate", "published"}


def run(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    roots = {"SCLRE_DATA": str(folder / "data"), "SCLRE_CACHE": str(folder / "cache")}
    result = run("sclre", "reproduce", cwd=folder, env=os.environ | roots)
    assert result.returncode == 0, result.stderr[-3000:]
    return folder, result.stderr


@pytest.fixture
def demo_store(demo, monkeypatch):
    monkeypatch.setenv("SCLRE_CACHE", str(demo[0] / "cache"))


SKIPPED = {"pretrained": "It needs pretrained weights", "paper_recipe": "It is too large"}


def test_the_demo_says_what_it_skips(demo):
    assert all(f"Skipped {name}: {why}" in demo[1] for name, why in SKIPPED.items())


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name not in SKIPPED])
def test_the_demo_writes_every_result(demo, name):
    results = demo[0] / "results" / "demo"
    table = pd.read_csv(results / f"{name}.csv")
    assert (results / f"{name}.png").stat().st_size > 10_000
    if name == "speed":
        assert (table.seconds > 0).all() and table.accuracy.max() > 90 and table.peak_gb.max() > 0.1
        assert table.speed_up.count() == 2 and table.hardware.str.contains("threads").all()
        return
    if name == "summary":
        run = table[table.seeds > 0]
        assert set(run.table) == set(table.table) - {"table2"}
        assert run.dataset.str.startswith("digits").all() and run.published_better.isna().all()
        page = (results / "summary.md").read_text()
        assert "### Table 6: ablation" in page and "![figure5](figure5.png)" in page
        return
    assert table.dataset.str.startswith("digits").all()
    if name != "tour":
        assert set(table) >= TIDY and table.published.isna().all()
        assert table.accuracy[table.status != "no classifier"].notna().all()
        scope = "Random splits: 2" if name.startswith("sharing") else "Recipe: "
        assert scope in (results / f"{name}.md").read_text()
        assert r"\toprule" in (results / f"{name}.tex").read_text()


def test_tables_share_runs_and_say_so_in_the_terminal(demo):
    assert "Runs: 12 new, 0 in the store, 0 from shipped records. Estimated time" in demo[1]
    assert "theorem1\nRuns: 0 new, 3 in the store" in demo[1]


def test_figure5_has_fifteen_panels_of_the_same_images(demo):
    records = pd.read_json(demo[0] / "results/demo/records/figure5.jsonl", lines=True).dropna(
        subset="x"
    )
    assert len(records) == 15 and records.labels.map(tuple).nunique() == 3
    assert records.vector.value_counts().tolist() == [6, 6, 3]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebooks_are_committed_clean(name):
    cells = nbformat.read(NOTEBOOKS[name], 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1


@pytest.mark.parametrize(
    ("parameter", "message"),
    [(("epoch", "2"), "Did you mean 'epochs'"), (("alpha", "[0.1,high]"), "alpha='high'")],
)
def test_bad_parameters_stop_plain_papermill_and_the_driver(parameter, message, cli, tmp_path):
    plain = run("papermill", NOTEBOOKS["table3"], "out.ipynb", "-p", *parameter)
    assert plain.returncode and message in plain.stderr
    driven = cli("reproduce", "table3", "-p", *parameter)
    assert driven.exit_code and message in driven.stderr
    assert not (tmp_path / "cache" / "runs").exists()


def test_plain_papermill_reads_text_and_writes_to_a_tagged_folder(tmp_path):
    given = ("-p", "alpha", "[0,1]", "-p", "colour", "false", "-p", "seeds", "2")
    assert run("papermill", NOTEBOOKS["table3"], "out.ipynb", *given).returncode == 0
    [folder] = (tmp_path / "results").iterdir()
    table = pd.read_csv(folder / "table3.csv")
    assert folder.name.startswith("demo-alpha-colour-seeds-")
    assert table.status.tolist() == ["ok", "no classifier"] and not table.colour.any()
    assert table.seeds.tolist() == [2, 2] and table.ci95.notna().tolist() == [True, False]


def test_a_groups_file_replaces_the_grouping_of_its_size(tmp_path):
    Path("mine.csv").write_text("".join(f"{digit},group {digit % 7}\n" for digit in range(10)))
    given = ("-p", "groups", "mine.csv", "-p", "method", "baseline")
    assert run("sclre", "reproduce", "table1", *given).returncode == 0
    [cell] = pd.read_csv(next(tmp_path.glob("results/demo-*/table1.csv"))).itertuples()
    assert (cell.dataset, cell.note) == ("digits-7", "grouping from a groups file")


def test_editing_a_cell_trains_anew_and_only_then(demo_store):
    edited = NOTEBOOKS["your_method"].read_text().replace("2 * config.width", "3 * config.width")
    Path("edited.ipynb").write_text(edited)
    result = run("papermill", "edited.ipynb", "out.ipynb", "--log-output")
    assert "Runs: 1 new, 5 in the store" in result.stderr


def test_a_failure_loses_nothing(demo_store, tmp_path, monkeypatch, cli):
    (tmp_path / "notebooks").mkdir()
    diverging = (
        NOTEBOOKS["table5"]
        .read_text()
        .replace("batch_size=[", "optimizer='sgd', lr=1e30, batch_size=[")
    )
    (tmp_path / "notebooks" / "table5.ipynb").write_text(diverging)
    shutil.copy(NOTEBOOKS["table6"], tmp_path / "notebooks")
    monkeypatch.setattr(paths, "NOTEBOOKS", tmp_path / "notebooks")
    earlier = tmp_path / "results" / "demo" / "table5.csv"
    paths.write_text(earlier, "accuracy,status\n90,ok\n")
    result = cli("reproduce")
    assert result.exit_code == 1 and "table5: 4 runs of table5 failed" in result.stderr
    assert earlier.read_text() == "accuracy,status\n90,ok\n"
    assert earlier.with_name("table6.csv").exists()


def test_absent_data_gives_rows_that_say_how_to_get_it(tmp_path):
    result = run(
        "sclre", "reproduce", "table6", "figure5", "theorem1", "--profile", "paper", "--fresh"
    )
    assert result.returncode == 0, result.stderr
    tables = [pd.read_csv(file) for file in tmp_path.glob("results/paper-*/*.csv")]
    assert len(tables) == 3
    for table in tables:
        assert (table.status == "absent").all() and table.note.str.contains("sclre data").all()


def test_committed_tables_are_rebuilt_from_shipped_records_without_data(tmp_path):
    result = run("sclre", "reproduce", "--profile", "cpu")
    assert result.returncode == 0, result.stderr
    assert "0 new, 0 in the store, 12 from shipped records" in result.stderr
    committed = ROOT / "results" / "cpu"
    names = [file.stem for file in (committed / "records").glob("*.jsonl")]
    files = [f"{name}.{kind}" for name in (*names, "summary") for kind in ("csv", "md", "tex")]
    for file in (*files, *(f"records/{name}.jsonl" for name in names)):
        assert (tmp_path / "results/cpu" / file).read_bytes() == (committed / file).read_bytes(), (
            file
        )


def test_the_papers_row_is_made_from_stored_runs_without_a_gpu(tmp_path):
    small = {"dataset": "digits-4", "backbone": "small", "width": 8, "epochs": 2}
    small |= {"pretrain_epochs": 1}
    methods = ["baseline", "supcon", "simclr", "sclre"]
    runs = sclre.train_all(sclre.grid(sclre.Config(recipe="paper", **small), method=methods))
    given = [word for pair in small.items() for word in ("-p", *pair)]
    result = run("sclre", "reproduce", "paper_recipe", "--profile", "cpu", *given)
    assert result.returncode == 0, result.stderr
    table = pd.read_csv(next(tmp_path.glob("results/cpu-*/paper_recipe.csv")))
    assert table.accuracy.tolist() == runs.accuracy.tolist()


def test_a_unique_prefix_selects_a_notebook():
    assert driver.select(("con",)) == [NOTEBOOKS["controls"]]
    with pytest.raises(SettingsError, match="any of figure3, figure5"):
        driver.select(("figure",))


def test_lab_copies_the_notebooks_and_keeps_edits(tmp_path):
    folder = driver.lab_folder()
    (folder / "tour.ipynb").write_text("edited")
    (folder / "table1.ipynb").unlink()
    assert driver.lab_folder() == tmp_path / "notebooks"
    assert (folder / "tour.ipynb").read_text() == "edited"
    assert {file.stem for file in folder.iterdir()} == set(NOTEBOOKS)


def test_the_wheel_runs_notebooks_from_another_folder(tmp_path, monkeypatch):
    built = run("hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist", cwd=ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    (tmp_path / "installed/sclre/bundled/notebooks/table1.ipynb").unlink()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    result = run("sclre", "reproduce", "table1")
    assert "Unknown notebook" in result.stderr  # so the wheel is running, not the checkout
    result = run("sclre", "reproduce", "your_method", "--profile", "cpu")
    assert result.returncode == 0 and "6 from shipped records" in result.stderr
