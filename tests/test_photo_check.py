"""Layouts, copies, splits and the statistics of a user's photos."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from conftest import REAL_DATA, photo, write_photos
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats
from sklearn.kernel_ridge import KernelRidge

import sclre
from sclre.errors import DataError
from sclre.photos import copies, kernel_head, split, statistics
from sclre.photos.layout import read_layout

EDITS = {
    "resaved": lambda image: image.resize((120, 120)),
    "cropped": lambda image: image.crop((25, 10, 150, 130)),
    "flipped": ImageOps.mirror,
    "flipped and cropped": lambda image: ImageOps.mirror(image).crop((0, 20, 135, 160)),
    "recoloured": lambda image: ImageEnhance.Brightness(image.convert("L")).enhance(1.3),
    "turned": lambda image: image.rotate(90),
    "burst": lambda image: image.rotate(4, translate=(6, -4)).crop((10, 10, 150, 150)),
}


def layout_of(*files, groups=None):
    for file in files:
        Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", file).touch()
    found = read_layout(Path("photos"), groups and Path(groups))
    return sorted(map(tuple, found.photos[["split", "fine", "superclass"]].to_numpy())), found.notes


def test_a_folder_for_each_superclass_and_what_is_not_used():
    Path("photos/empty").mkdir(parents=True)
    junk = ("loose.jpg", "bus/notes.txt", "__MACOSX/bus/1.jpg", ".git/1.jpg", "bus/._1.jpg")
    rows, notes = layout_of("train/1.JPG", "bus/1.heic", *junk)
    assert rows == [("", "bus", "bus"), ("", "train", "train")]
    named = [Path(name).name for names in notes.values() for name in names]
    assert named == ["loose.jpg", "notes.txt", "empty"]


def test_nested_folders_in_splits():
    rows, _ = layout_of("Train/C/x/1.jpg", "Train/C++/x/1.jpg", "valid/c/Y/deep/1.jpg")
    assert rows == [("train", "C++/x", "C++"), ("train", "C/x", "C"), ("val", "Y", "C")]
    with pytest.raises(DataError, match="beside extra/"):
        layout_of("extra/1.jpg")


def test_a_workbook_regroups_nested_folders_and_keeps_names_as_shown():
    book = openpyxl.Workbook()
    sheet = book.create_sheet()
    for row in (
        ["My bins"],
        [],
        [None, "item", "bin"],
        [None, 7, "NA"],
        [None, " None ", 1],
        [None, "#2", 1],
    ):
        sheet.append([None, *row] if len(row) == 1 else row)
    sheet["B4"].number_format = "000"
    book.save("bins.xlsx")
    rows, _ = layout_of("a/007/1.jpg", "a/none/1.jpg", "b/#2/1.jpg", groups="bins.xlsx")
    assert rows == [("", "#2", "1"), ("", "007", "NA"), ("", "none", "1")]


def test_each_kind_of_copy_is_found_and_nothing_else():
    write_photos(Path("photos"), {"a": (0, 0, 0)}, 30)
    for number, (name, edit) in enumerate(EDITS.items()):
        edit(photo(number)).save(f"photos/a/{name}.jpg", quality=70)
    photos = sclre.check("photos").photos
    found = photos.groupby("family").path.agg(lambda paths: {path.stem for path in paths})
    expected = [{str(number), name} for number, name in enumerate(EDITS)]
    assert sorted(filter(lambda names: len(names) > 1, found), key=min) == expected


def test_check_names_every_fault(cli):
    write_photos(Path("photos/train"), {"a": (0, 0, 0), "b": (0, 0, 0)}, 3)
    write_photos(Path("photos/test"), {"a": (0, 0, 0)}, 1)
    ImageOps.mirror(photo(1)).save("photos/train/b/mislabelled.jpg")
    Path("photos/train/a/cut\x1b.png").write_bytes(Path("photos/train/a/2.png").read_bytes()[:999])
    Path("photos/train/a/empty.jpg").touch()
    result = cli("check", "photos")
    assert result.exit_code == 1 and "1 exact copies and 1 near copies" in result.stdout
    headings = ("Unreadable (2)", "Copies across splits (1)", "Copies with different labels (1)")
    for text in (*headings, r"cut\x1b.png", "empty.jpg", "b has no photo in test"):
        assert text in result.stdout


def test_blank_photos_are_copies_only_of_themselves():
    Path("photos/a").mkdir(parents=True)
    for name, colour in (("1", "white"), ("2", "white"), ("3", "black")):
        Image.new("RGB", (1, 1), colour).save(f"photos/a/{name}.png")
    assert sclre.check("photos").photos.family.nunique() == 2


def test_a_common_background_does_not_make_one_family():
    chain = {(i, i + 1): 0.6 for i in range(99)} | {(0, 1): 0.97}
    family, likeness = copies.families(100, chain)
    assert len(set(family)) == 99 and likeness > 0.6


@pytest.mark.skipif(not REAL_DATA.exists(), reason="needs the real data")
def test_real_copies_are_found_and_real_eggshells_are_not_copies():
    Path("photos").mkdir()
    for name in ("can", "eggshell"):
        Path("photos", name).symlink_to(REAL_DATA / "refuse26/photos" / name)
    distinct = sclre.check("photos").photos.groupby("fine").family.nunique()
    assert 24 <= distinct["can"] <= 34 and distinct["eggshell"] > 85


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 40)), min_size=60, max_size=200),
    st.integers(0, 9),
)
def test_a_family_is_never_divided(pairs, seed):
    pairs += [(n % 6, 100 + n) for n in range(18)]
    photos = pd.DataFrame(pairs, columns=["fine", "family"])
    photos = photos.assign(superclass=photos.fine % 2, split="", digest=photos.index.map(str))
    photos["split"] = split.complete(photos, seed)
    assert (photos.groupby("family").split.nunique() == 1).all() and not split.leaked(photos).any()
    assert set(photos.split) == {"train", "val", "test"}
    assert set(photos.fine[photos.split == "train"]) == set(range(6))


def test_the_interval_is_wilsons_over_families():
    right = np.arange(40) < 31
    expected = 100 * np.array(stats.binomtest(31, 40).proportion_ci(method="wilson"))
    assert statistics.interval(right, np.arange(40)) == pytest.approx(expected)
    assert statistics.interval(right.repeat(5), np.arange(40).repeat(5)) == pytest.approx(expected)


def test_the_paired_gap_is_students_over_families():
    gaps = np.random.default_rng(0).normal(size=12)
    low, high = stats.ttest_1samp(100 * gaps, 0).confidence_interval()
    found = statistics.paired_gap(gaps.repeat(3), np.arange(12).repeat(3))
    assert found == pytest.approx(((low + high) / 2, (high - low) / 2))


def test_calibration_finds_the_true_temperature_and_never_claims_certainty():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 4)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert statistics.calibrate((3 * logits).softmax(1), labels)[0] == pytest.approx(3, 0.06)
    perfect = torch.tensor([[0.6, 0.4]] * 8)
    temperature = statistics.calibrate(perfect, torch.zeros(8, dtype=torch.long))[0]
    assert statistics.tempered(perfect, temperature).exp()[0, 0] == pytest.approx(0.9, 1e-3)


def test_the_kernel_head_is_kernel_ridge_regression(monkeypatch):
    torch.manual_seed(0)
    X = torch.randn(300, 2)
    fine = 2 * (X[:, 0] > 0) + (X[:, 1] > 0)
    hot = np.eye(4)[fine]
    ridge = KernelRidge(alpha=0.03, kernel="rbf", gamma=0.5).fit(X.double(), hot - hot.mean(0))
    scores = ridge.predict(X.double()) + hot.mean(0)
    expected = 10 * scores.reshape(-1, 2, 2).max(2)
    np.testing.assert_allclose(
        kernel_head.KernelHead.fit(X, fine, fine // 2, 2)(X), expected, atol=1e-4
    )
    monkeypatch.setattr(kernel_head, "_LANDMARKS", 200)
    assert (
        np.abs(kernel_head.KernelHead.fit(X, fine, fine // 2, 2)(X).numpy() - expected).mean()
        < 0.05
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_family_that_is_most_of_its_class_trains(seed):
    family = [0] * 20 + list(range(1, 11))
    fine = ["a"] * 24 + ["b"] * 6
    photos = pd.DataFrame({"family": family, "fine": fine, "superclass": fine, "split": ""})
    photos["digest"] = photos.index.astype(str)
    assert set(split.complete(photos, seed)[:20]) == {"train"}
