import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import sclre
from sclre.data import images
from sclre.errors import DataError, SclreError
from sclre.report.files import as_csv

DIGITS = load_digits()
TEST_IMAGES, TEST_DIGITS = (
    (DIGITS.images[::5] / 16 * 255).round().astype(np.uint8),
    DIGITS.target[::5],
)
TRAIN = ("train", "digits-4", "--set", "width=16", "--set", "epochs=2")


def probabilities(table):
    return table.filter(like="p_").to_numpy()


@pytest.mark.parametrize("method", ["sclre", "baseline"])
def test_a_prediction_does_not_depend_on_its_companions(tiny, method):
    model = sclre.train(tiny.replace(method=method, flip_average=True)).model
    together = probabilities(model.predict(TEST_IMAGES))
    alone = np.concatenate([probabilities(model.predict(image)) for image in TEST_IMAGES[:40]])
    np.testing.assert_allclose(alone, together[:40], atol=1e-4)
    for order in (np.random.default_rng(0).permutation(360), np.argsort(TEST_DIGITS % 4)):
        reordered = probabilities(model.predict(TEST_IMAGES[order]))
        np.testing.assert_allclose(reordered, together[order], atol=1e-4)


def test_a_saved_model_stands_alone_and_scores_as_recorded(tiny, tmp_path):
    run = sclre.train(tiny)
    run.save("model")
    shutil.rmtree(tmp_path / "cache")
    model = sclre.load("model")
    right = model.predict(TEST_IMAGES).superclass == [f"{digit % 4} mod 4" for digit in TEST_DIGITS]
    assert 100 * right.mean() == pytest.approx(run.accuracy, abs=0.01)
    np.testing.assert_allclose(np.linalg.norm(model.embed(TEST_IMAGES[:3]), axis=1), 1, atol=1e-5)
    assert model.predict([]).empty


def test_a_small_bank_holds_every_superclass(tiny):
    assert len(sclre.train(tiny.replace(bank_size=1)).model.bank) == 4


def test_ways_of_saving_an_image_give_the_same_pixels(tmp_path):
    array = TEST_IMAGES[1]
    image, exif = Image.fromarray(array), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    image.rotate(90).save("turned.png", exif=exif)
    image.convert("RGBA").save("alpha.png")
    image.convert("P").save("palette.png")
    image.convert("CMYK").save("cmyk.tiff")
    image.save("lossless.webp", lossless=True)
    Image.fromarray(array.astype(np.uint16) * 257).save("deep.png")
    for source in (*tmp_path.glob("*.*"), image, array, array / 255, array[..., None]):
        assert (np.asarray(images.open_rgb(source)) == array[..., None]).all(), source


@pytest.mark.parametrize(
    "array", [np.zeros((3, 8, 8), np.uint8), np.full((8, 8), 16.0), np.zeros((8, 8), int)]
)
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(DataError, match="an array must be"):
        images.open_rgb(array)


def test_an_image_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 63)
    with pytest.raises(DataError, match="over 63 pixels"):
        images.open_rgb(TEST_IMAGES[0])


def test_train_then_predict_on_the_command_line(cli, tmp_path):
    trained = cli(*TRAIN, "--out", "model")
    assert trained.exit_code == 0 and trained.stdout.startswith("digits-4 sclre: test accuracy")
    (tmp_path / "=new").mkdir()
    Image.fromarray(TEST_IMAGES[0]).save("=new/zero.PNG")
    (tmp_path / "=new" / "cut.png").write_bytes((tmp_path / "=new" / "zero.PNG").read_bytes()[:50])
    result = cli("predict", "model", "=new", "nowhere.jpg")
    rows = pd.read_csv(io.StringIO(result.stdout))
    assert result.exit_code == 1 and list(rows)[:3] == ["path", "superclass", "confidence"]
    assert rows.path.tolist() == ["./=new/cut.png", "./=new/zero.PNG", "nowhere.jpg"]
    assert rows.error.notna().tolist() == [True, False, True] and rows.superclass[1] == "0 mod 4"
    with pytest.raises(DataError, match=r"cut\.png"):
        sclre.load("model").predict("=new")


def test_text_stays_text_in_a_spreadsheet():
    assert as_csv(pd.DataFrame({"superclass": ["=1+1"], "x": [-1]})) == "superclass,x\n'=1+1,-1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "epoch=2"], "Did you mean 'epochs'"),
        (["--set", "flip=[0,1]"], "valid boolean"),
        (["--set", "epochs"], "NAME=VALUE"),
        (["--method", "supcom"], "Did you mean 'supcon'"),
        (["--groups", "none.csv"], "Cannot read the groups file"),
        (["--out", "."], "holds something other than a model"),
        (["--out", "thesis.txt"], "not a writable folder"),
    ],
)
def test_bad_commands_stop_before_training(cli, tmp_path, arguments, message):
    (tmp_path / "thesis.txt").write_text("mine")
    result = cli(*TRAIN, *arguments)
    assert result.exit_code == 1 and message in result.stderr
    assert not (tmp_path / "cache" / "runs").exists()
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_model_is_replaced_only_by_a_whole_one(cli, tmp_path):
    def files():
        return {file.name: file.read_bytes() for file in (tmp_path / "model").iterdir()}

    cli(*TRAIN, "--out", "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    first = files()
    assert (
        cli(*TRAIN, "--set", "optimizer=sgd", "--set", "lr=1e30", "--out", "model").exit_code == 1
    )
    assert files() == first
    cli(*TRAIN, "--method", "baseline", "--out", "model")
    assert sclre.load("model").config.method == "baseline"
    assert len(files()) == 3 and files()["notes.txt"] == b"mine"


def test_damaged_and_newer_models_are_refused(tiny, tmp_path):
    sclre.train(tiny).save("model")
    [weights] = (tmp_path / "model").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(SclreError, match="damaged"):
        sclre.load("model")
    (tmp_path / "model" / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(SclreError, match="newer sclre"):
        sclre.load("model")
