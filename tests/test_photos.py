"""A user's folder, from the command line. The encoder is tiny, and nothing is fetched."""

import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
from conftest import ENCODER, offline, photo, write_photos
from PIL import Image

import sclre
from sclre.backbones import Pretrained
from sclre.errors import DataError, SclreError

TINY = ("--set", f"backbone={ENCODER}", "--set", "image_size=32", "--set", "epochs=8")
TINTS = {"can": (150, 0, 0), "007": (150, 70, 0), "NA": (0, 0, 150), "épluchure": (0, 70, 150)}
BINS = "item;bin\nCan;<b>dry</b>\n007;<b>dry</b>\nNA;=wet\nÉpluchure;=wet\nunused;=wet\n"


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    offline(monkeypatch)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    write_photos(root / "photos", TINTS, 14)
    (root / "bins.csv").write_text(BINS, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        offline(patch)
        patch.setenv("SCLRE_CACHE", str(root / "cache"))
        settings = {"backbone": ENCODER, "image_size": 32, "epochs": 8}
        run = sclre.train(
            sclre.Config(dataset=root / "photos", groups=root / "bins.csv", **settings)
        )
        run.save(root / "model")
    return root, run


def rows_of(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


def test_it_learns_and_reports_both_accuracies(trained):
    root, run = trained
    assert run.accuracy == 100 and run.report.scores["low"] < 80
    assert "On kinds of item left out of training" in run.summary and "SCLRE" in run.summary
    assert len(run.report.standings) == 5 and run.chosen == run.report.standings.model[0]
    assert set(run.report.left_out.fine) == set(TINTS)
    page = (root / "model/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;dry" in page and "<b>dry" not in page and 'src="http' not in page
    assert "'=wet" in (root / "model/split.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "settings",
    [
        {"backbone": ENCODER},
        {"backbone": ENCODER, "method": "sclre"},
        {"backbone": ENCODER, "method": "baseline-fine"},
        {"backbone": "test_vit.r160_in1k", "method": "baseline"},
        {"recipe": "fast", "width": 8},
    ],
)
def test_a_moved_model_predicts_as_it_did_in_training(trained, settings):
    shutil.copytree(trained[0] / "photos", "photos")
    groups = trained[0] / "bins.csv"
    run = sclre.train(
        sclre.Config(dataset="photos", groups=groups, image_size=32, epochs=2, **settings)
    )
    assert list(run.photos.split) == list(trained[1].photos.split)  # whatever the recipe
    run.save("model")
    Path("photos").rename("elsewhere")
    files = [Path("elsewhere", *path.parts[1:]) for path in run.predictions.path]
    found = sclre.load("model").predict(files)
    assert list(found.superclass) == list(run.predictions.superclass)
    np.testing.assert_allclose(found.confidence, run.predictions.confidence, atol=1e-4)
    assert list(found.unsure) == list(run.predictions.unsure)


def test_only_new_photos_are_encoded(trained, cli, monkeypatch):
    shutil.copytree(trained[0] / "photos", "photos")
    encoded, raw = [], Pretrained.raw
    monkeypatch.setattr(Pretrained, "raw", lambda self, x: encoded.append(len(x)) or raw(self, x))
    command = ("train", "photos", "--method", "baseline", *TINY, "--out", "model")
    assert cli(*command).exit_code == 0 and sum(encoded) == 56
    photo(900).save("photos/can/new.png")
    photo(901).save("photos/can/0.png")
    Path("photos/NA/1.png").rename("photos/NA/renamed.png")
    assert cli(*command).exit_code == 0 and sum(encoded) == 58


def test_every_format_gives_the_same_prediction(trained, cli):
    image, turned = photo(500, (100, 35, 60)), Image.Exif()
    turned[0x0112] = 6
    Path("new/.hidden").mkdir(parents=True)
    for name in ("a.png", "b.tiff", "c.bmp", "lossy.jpg", "lossy.heic", ".hidden/d.png", "._e.png"):
        image.save(f"new/{name}", quality=95) if "lossy" in name else image.save(f"new/{name}")
    image.save("new/f.webp", lossless=True)
    image.convert("CMYK").save("new/g.tif")
    image.convert("RGBA").save("new/h.PNG")
    image.rotate(90, expand=True).save("new/i.png", exif=turned)
    rows = rows_of(cli("predict", trained[0] / "model", "new"))
    assert len(rows) == 9 and list(rows)[:4] == ["path", "superclass", "confidence", "unsure"]
    gaps = (rows["p_=wet"] - rows["p_=wet"][0]).abs()
    assert gaps[~rows.path.str.contains("lossy")].max() < 1e-4 and gaps.max() < 0.05


def test_predict_marks_the_strange_and_goes_on_past_the_broken(trained, cli):
    Image.new("RGB", (40, 40), "lime").save("strange.png")
    Path("empty.jpg").touch()
    familiar = trained[1].photos.query("split == 'train'").path.iloc[0]
    result = cli("predict", trained[0] / "model", "strange.png", "empty.jpg", familiar)
    rows = rows_of(result)
    assert result.exit_code == 1 and list(rows.unsure) == ["True", "", "False"]
    assert "empty.jpg" in rows.error[1]
    assert "empty.jpg" in rows_of(cli("predict", trained[0] / "model", "empty.jpg")).error[0]


def test_evaluate_names_what_was_seen_and_counts_the_rest(trained, cli):
    root, run = trained
    write_photos(Path("new"), {"CAN": TINTS["can"], "=wet": TINTS["NA"]}, 3, first_seed=700)
    seen = run.photos.query("split == 'train' and fine == 'can'").path.tolist()
    shutil.copy(seen[0], "new/CAN/same.png")
    Image.open(seen[1]).crop((9, 5, 150, 145)).transpose(0).save("new/CAN/cropped.jpg")
    result = cli("evaluate", root / "model", "new", "--out", "new.html")
    assert "on 6 photos" in result.stdout and result.stdout.count("Seen in training") == 2
    assert "cropped.jpg" in Path("new.html").read_text(encoding="utf-8")
    Path("mine.html").write_text("mine")
    assert (
        "other than a report" in cli("evaluate", root / "model", "new", "--out", "mine.html").stderr
    )
    Path("new/CAN").rename("new/cans")
    assert (
        "Did you mean 'can'" in cli("evaluate", root / "model", "new", "--out", "new.html").stderr
    )


def test_given_splits_stay_and_a_leak_is_not_scored():
    tints = {"a": TINTS["can"], "b": TINTS["NA"]}
    write_photos(Path("photos/Train"), tints, 5)
    write_photos(Path("photos/test"), {"A": TINTS["can"], "B": TINTS["NA"]}, 2, first_seed=300)
    Image.open("photos/Train/a/0.png").save("photos/test/A/leak.jpg")
    run = sclre.train(sclre.Config(dataset="photos", backbone=ENCODER, image_size=32, epochs=2))
    assert run.photos.split.value_counts().to_dict() == {"train": 8, "test": 5, "val": 2}
    assert run.report.scores["photos"] == 4 and "leak.jpg" in run.summary


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"a": 5}, "one superclass only"),
        ({"a": 5, "b": 0}, "one superclass only"),
        ({"a": 1, "b": 1}, "too few"),
        ({}, "no photos"),
        ({"a": 3, "b": 1, "c": 0}, "Classes with one distinct photo"),
    ],
)
def test_small_sets_work_or_get_a_plain_message(counts, message, cli):
    Path("photos").mkdir()
    for number, (name, count) in enumerate(counts.items()):
        write_photos(Path("photos"), {name: (0, 0, 0)}, count, first_seed=10 * number)
    result = cli("train", "photos", *TINY, "--out", "model")
    assert message in result.stderr
    assert (result.exit_code == 0) == Path("model/report.html").exists() == ("c" in counts)


def test_out_destroys_nothing(trained, cli):
    shutil.copytree(trained[0] / "model", "model")
    before = {file: file.read_bytes() for file in Path("model").iterdir()}
    command = ("train", trained[0] / "photos", *TINY, "--out")
    assert "diverged" in cli(*command, "model", "--set", "head_lr=1e30").stderr
    assert {file: file.read_bytes() for file in Path("model").iterdir()} == before
    for name in ("report.html", "model.json", "weights-mine.safetensors"):
        (other := Path(name + "-folder")).mkdir()
        (other / name).write_text("{}")
        assert "something other than a model" in cli(*command, other).stderr


def test_without_weights_it_names_the_fast_recipe(trained, cli, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("offline")

    monkeypatch.setattr(timm, "create_model", unreachable)
    assert "--recipe fast" in cli("train", trained[0] / "photos", "--out", "model").stderr


def test_a_model_folder_cannot_name_a_place_to_fetch_from(trained):
    shutil.copytree(trained[0] / "model", "model")
    record = json.loads(Path("model/model.json").read_text(encoding="utf-8"))
    record["settings"]["backbone"] = "local-dir:elsewhere"
    Path("model/model.json").write_text(json.dumps(record))
    with pytest.raises(SclreError, match="not a pretrained model of timm"):
        sclre.load("model")


def test_a_folder_missing_from_the_groups_file_is_named_with_its_nearest_match(trained):
    Path("bins.csv").write_text(BINS.replace("Épluchure", "épluchures"), encoding="utf-8")
    with pytest.raises(DataError, match=r"for 'épluchure'.*nearest.*'épluchures'"):
        sclre.check(trained[0] / "photos", "bins.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_are_shown_as_escapes(cli):
    odd = os.fsdecode(b"caf\xe9")
    write_photos(Path("photos"), {odd: TINTS["can"], "蛋壳 $x^$": TINTS["NA"]}, 4)
    shutil.copy(f"photos/{odd}/0.png", f"photos/{odd}/{odd}.png")
    Path(f"photos/{odd}/{odd}.jpg").touch()
    assert cli("train", "photos", *TINY, "--out", "model").exit_code == 0
    rows = rows_of(cli("predict", "model", f"photos/{odd}"))
    assert rows.superclass[0] == r"caf\xe9" and rows.path.iloc[-1] == r"photos/caf\xe9/caf\xe9.png"
