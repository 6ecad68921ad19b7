"""The readers of Animals with Attributes, the splits, and whole runs on the digits."""

import bz2
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import REAL_DATA

import sclre
from sclre.data import features
from sclre.data.manifest import grouping, manifests
from sclre.data.readers import awa1
from sclre.errors import DataError, SettingsError
from sclre.sharing import FeatureSharingClassifier, protocol
from sclre.sharing.config import SharingConfig, run_key

CLASSES = manifests()["awa1"].fine_classes
MATRIX = np.random.default_rng(0).integers(2, size=(50, 85))


def base(folder):
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{number:6}\t{name}\n" for number, name in enumerate(CLASSES, 1)]
    (folder / "classes.txt").write_text("".join(lines))
    np.savetxt(folder / "predicate-matrix-binary.txt", MATRIX, "%d")


def rows_of(name, kind):
    return np.random.default_rng([CLASSES.index(name), len(kind)]).poisson(3, (2, 5)).astype(float)


def small(name, images):
    return manifests()[name].model_copy(update={"counts": {"all": images}})


@pytest.fixture
def public():
    manifest = small("awa1", 100)
    base(manifest.folder)
    (manifest.folder / "code/feat").mkdir(parents=True)
    for name in CLASSES:
        for kind in awa1.KINDS:
            content = bz2.compress(pickle.dumps(rows_of(name, kind), 3))
            (manifest.folder / f"code/feat/{name}-{kind}.pic.bz2").write_bytes(content)
    return manifest


def test_the_public_copy_and_the_official_text_are_the_same_data(public):
    found, fingerprint = features.load(public)
    assert tuple(found.blocks) == awa1.KINDS and not found.note
    np.testing.assert_array_equal(
        found.blocks["sift"][found.labels == 7], rows_of(CLASSES[7], "sift")
    )
    shutil.rmtree(public.folder)
    base(root := public.folder / "Animals_with_Attributes")
    for name in CLASSES:
        for kind in awa1.KINDS:
            (folder := root / f"Features/{kind}-hist/{name}").mkdir(parents=True)
            for number, row in enumerate(rows_of(name, kind), 1):
                np.savetxt(folder / f"{name}_{number:04}.txt", row[None])
    assert features.load(public)[1] == fingerprint
    (root / "Features/lss-hist/fox/fox_0002.txt").unlink()
    with pytest.raises(DataError, match="lss and cq are not of the same images"):
        features.load(public)


def test_a_feature_that_a_class_lacks_is_left_out_and_named(public):
    (public.folder / "code/feat/fox-cq.pic.bz2").unlink()
    found = features.load(public)[0]
    assert (
        "cq" not in found.blocks
        and "5 of the paper's 6 features (some classes lack cq)" in found.note
    )


def test_a_pickle_runs_no_code(public):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    (public.folder / "code/feat/fox-cq.pic.bz2").write_bytes(bz2.compress(pickle.dumps(Trap())))
    with pytest.raises(DataError, match="refused"):
        features.load(public)
    assert not Path("ran").exists()


def test_a_class_without_attributes_is_named(public):
    np.savetxt(public.folder / "predicate-matrix-binary.txt", MATRIX[:-1], "%d")
    with pytest.raises(DataError, match="no row for dolphin"):
        features.load(public)


def test_a_partial_copy_is_refused(public):
    with pytest.raises(DataError, match="not 30,475"):
        features.load(manifests()["awa1"])


def test_awa2_labels_count_from_one_and_its_features_are_no_histograms():
    manifest = small("awa2", 3)
    base(manifest.folder / "AwA2-base/Animals_with_Attributes2")
    folder = manifest.folder / "AwA2-features/Animals_with_Attributes2/Features/ResNet101"
    folder.mkdir(parents=True)
    np.savetxt(folder / "AwA2-features.txt", np.eye(3))
    (folder / "AwA2-labels.txt").write_text("1\n30\n38\n")
    found = features.load(manifest)[0]
    assert [CLASSES[label] for label in found.labels] == ["antelope", "bat", "zebra"]
    assert not found.histograms and "other data" in manifest.note


@pytest.mark.skipif(not REAL_DATA.exists(), reason="needs the real data")
def test_the_real_sample_of_the_official_layout():
    found = awa1.features(awa1.files(REAL_DATA / "awa-sample"), CLASSES)
    assert [rows.shape for rows in found.blocks.values()] == [
        (90, n) for n in (2688, 2000, 252, 2000, 2000, 2000)
    ]
    assert found.attributes.sum() == 1562 and len(set(found.labels)) == 6


def test_forty_animals_in_sixteen_groups_or_a_users_own():
    groups = [group for group in grouping("awa1").values() if group]
    assert (len(groups), len(set(groups))) == (40, 16)
    Path("mine.csv").write_text("Grizzly Bear,bears\npolar+bear,bears\nmole,\nlion,cats\n")
    mine = {name: group for name, group in grouping("awa1", Path("mine.csv")).items() if group}
    assert mine == {"grizzly+bear": "bears", "lion": "cats", "polar+bear": "bears"}


def test_splits_are_disjoint_stratified_and_nested():
    labels = np.repeat([0, 1, -1], [100, 300, 50])
    train, val, test = protocol.split_images(labels, 60, 0)
    assert sorted([*train, *val, *test]) == list(range(400))
    few, same_val, same_test = protocol.split_images(labels, 10, 0)
    assert np.bincount(labels[few]).tolist() == [10, 30] and set(few) < set(train)
    assert (list(val), list(test)) == (list(same_val), list(same_test))
    assert set(protocol.split_images(labels, 10, 1)[2]) != set(test)


def test_a_run_is_the_estimator_on_its_split():
    record = protocol.obtain(SharingConfig(dataset="digits-4", share=10))
    data = features.load(manifests()["digits"])[0]
    X, y = np.hstack(list(data.blocks.values())), data.labels
    train, _, test = protocol.split_images(y, 10, 0)
    model = FeatureSharingClassifier(data.attributes, gamma=record["gamma"], blocks=[64, 16])
    model.fit(X[train], y[train])
    assert record["scores"]["accuracy"] == pytest.approx(
        100 * model.score(X[test], y[test]), abs=0.3
    )
    np.testing.assert_allclose(record["spectrum"], model.spectrum_, atol=0.02 * model.spectrum_[0])
    assert record["duality_gap"] <= 1e-3
    assert record["strength"] == max(record["trials"], key=lambda trial: trial[1])[0]


def test_the_key_follows_the_level_and_the_grouping():
    def keys(main):
        return {run_key(SharingConfig(dataset=f"digits-{n}", main=main), "x") for n in (3, 4)}

    assert len(keys("subclasses") | keys("superclasses")) == 4


def test_each_paper_refuses_the_others_data():
    with pytest.raises(SettingsError, match="features, not images"):
        sclre.train(sclre.Config(dataset="awa1"))
    with pytest.raises(SettingsError, match="no ready-made features"):
        protocol.obtain(SharingConfig(dataset="cifar100-4"))
