import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image

import sclre
from sclre.cli import main

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"
ENCODER = "test_resnet.r160_in1k"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that need the demo share a worker, so that it runs once."""
    for item in items:
        if "demo" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("demo"))


def offline(patch):
    """Seeded random weights stand in for the download."""
    create = timm.create_model

    def seeded(name, pretrained, **options):
        torch.manual_seed(int(pretrained))
        return create(name, **options)

    patch.setattr(timm, "create_model", seeded)


def photo(seed, tint=(0, 0, 0)):
    """Blobs at two scales, so that it has keypoints and looks like no other."""
    random = np.random.default_rng(seed)
    layers = [Image.fromarray(random.integers(50, size=(n, n), dtype="u1")) for n in (8, 20)]
    grey = sum(np.asarray(layer.resize((160, 160), Image.Resampling.BICUBIC)) for layer in layers)
    return Image.fromarray((grey[..., None] + np.array(tint)).clip(0, 255).astype("u1"))


def write_photos(root, tints, count, first_seed=0):
    for number, (name, tint) in enumerate(tints.items()):
        (root / name).mkdir(parents=True)
        for index in range(count):
            photo(first_seed + number * count + index, tint).save(root / name / f"{index}.png")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the user's data, store or results."""
    monkeypatch.setenv("SCLRE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("SCLRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SCLRE_PRECISION", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny():
    return sclre.Config(dataset="digits-4", width=16, epochs=2, pretrain_epochs=1, bank_size=64)


@pytest.fixture
def cli():
    def invoke(*arguments, **options):
        return CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )

    return invoke
