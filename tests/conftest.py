import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import sclre
from sclre.cli import main

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
REAL_DATA = ROOT.parent / "shared" / "data"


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
