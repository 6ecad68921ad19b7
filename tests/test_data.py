"""Readers, the decoded cache and downloads, on small copies in the real layouts."""

import functools
import hashlib
import io
import os
import pickle
import tarfile
import threading
from collections import Counter
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import REAL_DATA
from PIL import Image

import sclre
from sclre import keys
from sclre.data import cache
from sclre.data.manifest import Download, manifests
from sclre.data.source import source_files
from sclre.data.splits import load_splits
from sclre.errors import DataAbsent, DataError

FINE = manifests()["cifar100"].fine_classes
RANDOM = np.random.default_rng(0)
CIFAR = {
    split: (RANDOM.integers(0, 256, (count, 32, 32, 3), np.uint8), RANDOM.integers(0, 100, count))
    for split, count in (("train", 30), ("test", 10))
}


@pytest.fixture
def shrink(monkeypatch):
    def shrunk(name, **changes):
        small = manifests()[name].model_copy(update={"one_true_copy": False, **changes})
        monkeypatch.setitem(manifests(), name, small)
        return small

    return shrunk


@pytest.fixture
def cifar(shrink):
    return shrink("cifar100", counts={"train": 30, "test": 10})


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def grey(level, kind="JPEG"):
    return encoded(np.full((40, 50, 3), level, np.uint8), kind)


def tar_of(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def pickles():
    return {
        f"cifar-100-python/{split}": pickle.dumps(
            {"data": x.transpose(0, 3, 1, 2).reshape(len(x), -1), "fine_labels": y.tolist()}, 2
        )
        for split, (x, y) in CIFAR.items()
    }


def write_archive(folder):
    return put(folder / "cifar-100-python.tar.gz", tar_of(pickles()))


def write_unpacked(folder):
    for name, content in pickles().items():
        put(folder / name, content)


def write_parquet(folder):
    for split, (x, y) in CIFAR.items():
        table = pd.DataFrame(
            {"img": [{"bytes": encoded(i), "path": None} for i in x], "fine_label": y}
        )
        put(folder / f"{split}-00000-of-00001.parquet", table[::-1].to_parquet())


def write_folders(folder):
    put(folder / "train" / ".DS_Store", "litter")
    put(folder / "train" / "apple" / "._0.png", "litter")
    return [
        put(folder / split / FINE[label] / f"{index}.png", encoded(image))
        for split, (x, y) in CIFAR.items()
        for index, (image, label) in enumerate(zip(x, y, strict=True))
    ]


def test_all_sources_of_cifar_give_the_same_data(cifar, tmp_path, monkeypatch):
    found = []
    for write in (write_archive, write_unpacked, write_parquet, write_folders):
        monkeypatch.setenv("SCLRE_DATA", str(tmp_path / write.__name__))
        write(cifar.folder)
        splits = load_splits(sclre.Config(), torch.device("cpu"))
        parts = (splits.train, splits.val, splits.test)
        found.append((keys.data_fingerprint(sclre.Config()), [vars(part) for part in parts]))
    assert len({fingerprint for fingerprint, _ in found}) == 1
    for _, parts in found[1:]:
        torch.testing.assert_close(parts, found[0][1], atol=0, rtol=0)
    pixels = splits.test.images.permute(0, 2, 3, 1).numpy()
    read = {(x.tobytes(), y) for x, y in zip(pixels, splits.test.fine.tolist(), strict=True)}
    assert read == {(x.tobytes(), y) for x, y in zip(*CIFAR["test"], strict=True)}
    assert (len(splits.train), len(splits.val)) == (27, 3)


def test_a_changed_image_changes_the_key_or_is_refused(cifar, shrink):
    files = write_folders(cifar.folder)
    before = keys.data_fingerprint(sclre.Config())
    put(files[0], encoded(255 - CIFAR["train"][0][0]))
    assert keys.data_fingerprint(sclre.Config()) != before
    shrink("cifar100", one_true_copy=True, fingerprint=before)
    with pytest.raises(DataError, match="differ from the published"):
        keys.data_fingerprint(sclre.Config())


def test_absent_data_says_where_it_looked_and_what_to_do(cifar, cli):
    with pytest.raises(DataAbsent, match="sclre data cifar100") as caught:
        sclre.train(sclre.Config())
    assert str(cifar.folder) in str(caught.value)
    assert str(cifar.folder) in cli("data").output


@pytest.mark.parametrize("write", [write_archive, write_unpacked, write_parquet, write_folders])
@pytest.mark.parametrize("damage", ["cut", "emptied", "removed"])
def test_damaged_data_is_refused(cifar, write, damage):
    write(cifar.folder)
    file = source_files(cifar)[-1]
    content = file.read_bytes()
    file.unlink()
    if damage != "removed":
        put(file, content[: len(content) // 2 if damage == "cut" else 0])
    with pytest.raises(DataError, match="sclre data cifar100") as caught:
        cache.decoded(cifar, 32)
    assert str(cifar.folder) in str(caught.value)


def test_a_pickle_runs_no_code(cifar, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_unpacked(cifar.folder)
    put(cifar.folder / "cifar-100-python" / "train", pickle.dumps(MakesAFolder()))
    with pytest.raises(DataError, match="refused"):
        cache.decoded(cifar, 32)
    assert not (tmp_path / "ran").exists()


def test_the_cache_is_used_and_a_damaged_one_is_rebuilt(cifar, tmp_path):
    write_archive(cifar.folder)
    expected = cache.decoded(cifar, 32).pixels.copy()
    [pixels] = (tmp_path / "cache").rglob("pixels")
    built = pixels.stat().st_mtime_ns
    cache.decoded(cifar, 32)
    assert pixels.stat().st_mtime_ns == built
    put(pixels, bytes(pixels.stat().st_size))
    assert (cache.decoded(cifar, 32).pixels == expected).all()


def test_a_full_disk_leaves_no_cache(cifar, tmp_path):
    resource = pytest.importorskip("resource")
    write_archive(cifar.folder)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            cache.decoded(cifar, 32)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "cache").rglob("pixels"))
    assert len(cache.decoded(cifar, 32).rows) == 40


@pytest.fixture
def serve(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def offer(file, content, **details):
            put(tmp_path / "served" / file, content)
            details = {"checksum": hashlib.sha256(content).hexdigest(), **details}
            return Download(
                url=f"http://127.0.0.1:{server.server_port}/{file}", file=file, **details
            )

        yield offer
        server.shutdown()


def test_download_is_checked_before_it_takes_its_name(cifar, shrink, serve, cli, tmp_path):
    content = tar_of(pickles())
    item = serve("cifar-100-python.tar.gz", content, unpack=False)
    shrink("cifar100", downloads=[item])
    put(tmp_path / "served" / item.file, content[:-100])
    failed = cli("data", "cifar100")
    assert failed.exit_code == 1 and "SHA256" in failed.output
    assert source_files(cifar) == []
    put(tmp_path / "served" / item.file, content)
    assert "40 images, checked" in cli("data", "cifar100-4").output
    (tmp_path / "served" / item.file).unlink()
    assert cli("data", "cifar100").exit_code == 0


def test_a_large_download_is_asked_about_first(cifar, shrink, serve, cli):
    item = serve("cifar-100-python.tar.gz", tar_of(pickles()), unpack=False, bytes=6 * 10**9)
    shrink("cifar100", downloads=[item])
    assert "Download 6 GB" in cli("data", "cifar100", input="n\n").output
    assert source_files(cifar) == []
    assert cli("data", "cifar100", input="y\n").exit_code == 0


def contents(manifest):
    """How often each (split, fine class, grey level) occurs."""
    data = cache.decoded(manifest, 8)
    levels = data.pixels[data.rows].mean((1, 2, 3)).round()
    rows = zip(data.split, data.fine, levels, strict=True)
    return Counter((cache.SPLITS[s], manifest.fine_classes[f], level) for s, f, level in rows)


def voc_members(lists):
    members = {}
    for name, images in lists.items():
        members[f"ImageSets/Main/{name}.txt"] = "\n".join(images).encode()
        for image, objects in images.items():
            tags = (
                f"<object><name>{o}</name><part><name>head</name></part></object>" for o in objects
            )
            members[f"Annotations/{image}.xml"] = (
                f"<annotation>{''.join(tags)}</annotation>".encode()
            )
            members[f"JPEGImages/{image}.jpg"] = grey(int(image))
    return {f"VOCdevkit/VOC2007/{name}": content for name, content in members.items()}


def test_voc_from_two_archives_keeps_one_object_images(shrink, serve, cli, tmp_path):
    trainval = {
        "train": {"000010": ["person"], "000020": ["dog", "dog"]},
        "val": {"000030": ["bus"]},
    }
    test = tar_of(voc_members({"test": {"000040": ["cat"]}}))
    items = [serve("trainval.tar", tar_of(voc_members(trainval))), serve("test.tar", test)]
    voc = shrink("voc", counts={"train": 1, "val": 1, "test": 1}, downloads=items)
    (tmp_path / "served" / "test.tar").unlink()
    assert cli("data", "voc").exit_code == 1
    with pytest.raises(DataError, match="incomplete"):
        contents(voc)
    put(tmp_path / "served" / "test.tar", test)
    assert cli("data", "voc").exit_code == 0
    assert contents(voc) == {
        ("test", "person", 10): 1,
        ("val", "bus", 30): 1,
        ("train", "cat", 40): 1,
    }


def test_fmow_numbers_images_by_unfiltered_row(shrink):
    fmow = shrink("fmow", counts={"train": 2, "val": 1, "test": 1})
    root = fmow.folder / "fmow_v1.1"
    rows = [
        "seq,USA,2010-01-01T00:00:00Z",
        "train,NAM,2011-02-07T02:48:56.643Z",
        "train,USA,2013-01-01T00:00:00Z",
        "val,USA,2012-12-31T23:59:59Z",
        "test,KO-,2009-01-01T00:00:00Z",
        "train,ATA,2009-01-01T00:00:00Z",
    ]
    put(root / "rgb_metadata.csv", "\n".join(["split,country_code,timestamp", *rows]))
    put(
        root / "country_code_mapping.csv",
        "alpha-2,alpha-3,region\nNA,NAM,Africa\nUS,USA,Americas\nAQ,ATA,",
    )
    for row in range(len(rows)):
        put(root / "images" / f"rgb_img_{row}.png", grey(row, "PNG"))
    expected = [
        ("train", "Africa", 1),
        ("val", "Americas", 3),
        ("test", "Other", 4),
        ("train", "Other", 5),
    ]
    assert contents(fmow) == Counter(expected)


def test_adience_bins_ages_and_drops_repeats(shrink):
    adience = shrink("adience", counts={"train": 3, "val": 1, "test": 1})
    for fold, age in enumerate(["(4, 6)", "(8, 23)", "(25, 23)", "55", "(60, 100)"]):
        row = f"1@N0{fold}\ta.jpg\t{fold}\t{age}\tf\r\n"
        unknown = f"1@N0{fold}\tb.jpg\t{fold}\tNone\t\r\n"
        header = "user_id\toriginal_image\tface_id\tage\tgender\r\n"
        put(adience.folder / f"fold_{fold}_data.txt", header + row + row + unknown)
        put(
            adience.folder / f"aligned/1@N0{fold}/landmark_aligned_face.{fold}.a.jpg",
            grey(10 * fold),
        )
    trained = [("train", "age 0-6", 0), ("train", "age 13-20", 10), ("train", "age 21-35", 20)]
    assert contents(adience) == Counter(
        [*trained, ("val", "age 36-55", 30), ("test", "age 56+", 40)]
    )


@pytest.mark.parametrize("layout", ["by image", "flat", "by class"])
def test_mini_imagenet_layouts(shrink, layout):
    mini = shrink("mini-imagenet", counts={"train": 500, "test": 100})
    for number, wnid in enumerate(mini.fine_classes):
        for rank in range(6):
            folder = {
                "by image": f"{'train' if rank < 5 else 'val'}/{wnid}",
                "flat": "images",
                "by class": f"{('train', 'val', 'test')[number % 3]}/{wnid}",
            }[layout]
            put(mini.folder / folder / f"{wnid}{rank:08}.jpg", grey(20 * rank))
    splits = ["train"] * 5 + ["test"]
    assert contents(mini) == {
        (splits[r], wnid, 20 * r): 1 for wnid in mini.fine_classes for r in range(6)
    }


def test_held_out_classes_reach_only_the_test_split(tiny):
    splits = load_splits(tiny.replace(held_out=0.2), torch.device("cpu"))
    assert len(splits.train.fine.unique()) == 6 and len(splits.train.labels.unique()) == 4
    assert splits.val.fine.unique().tolist() == splits.train.fine.unique().tolist()
    assert len(splits.test.fine.unique()) == 10


def test_imbalance_thins_training_alone(tiny):
    whole, thin = (load_splits(tiny.replace(imbalance=r), torch.device("cpu")) for r in (1, 10))
    sizes = thin.train.labels.bincount()
    assert sizes.max() == whole.train.labels.bincount().max()
    assert sizes.max() / sizes.min() == pytest.approx(10, rel=0.02)
    assert torch.equal(thin.test.images, whole.test.images)


@pytest.mark.skipif(not (REAL_DATA / "cifar100").exists(), reason="needs CIFAR-100")
def test_real_cifar_matches_its_manifest(monkeypatch):
    monkeypatch.setenv("SCLRE_DATA", str(REAL_DATA))
    splits = load_splits(sclre.Config(), torch.device("cpu"))  # verifies the fingerprint
    for split, each in ((splits.train, 450), (splits.val, 50), (splits.test, 100)):
        assert split.fine.bincount().tolist() == [each] * 100
