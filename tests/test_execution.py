"""Runs in a local pool, and on a real Slurm where one is installed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from conftest import ROOT

import sclre
from sclre.errors import SclreError, SettingsError
from sclre.runs import store

# Trains a run for each count of epochs, and prints their statuses and histories.
SCRIPT = """
import json, sys, sclre
config = sclre.Config(dataset="digits-4", width=8, bank_size=64)
grid, execution = sclre.grid(config, epochs=json.loads(sys.argv[1])), json.loads(sys.argv[2])
runs = sclre.train_all(grid, raise_failures=False, **execution)
losses = [record and [row["loss"] for row in record["history"]] for record in runs.record]
print(json.dumps([list(runs.status), losses, list(runs.accuracy)]))
"""
ENDLESS = 10**6
SLURM = {"slurm": True, "cpus": 1, "memory_gb": 2, "partition": "main", "minutes": 10}


@pytest.fixture(autouse=True)
def no_leftovers():
    """A failing test must not leave an endless run behind."""
    before = psutil.Process().children()
    yield
    for child in set(psutil.Process().children()) - set(before):
        with suppress(psutil.NoSuchProcess):
            if SCRIPT in child.cmdline():
                child.kill()


def start(epochs, cache="cache", **execution):
    settings = {"SCLRE_CACHE": str(Path(cache).resolve()), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, json.dumps(epochs), json.dumps(execution)],
        stdout=subprocess.PIPE,
        env=os.environ | settings | {"CUDA_VISIBLE_DEVICES": ""},
        # A shell's background jobs inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def results(process):
    return json.loads(process.communicate(timeout=400)[0])


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def stored(name):
    return list(Path("cache").glob(f"runs/*/{name}"))


def workers_of(parent):
    """Not Python's own helpers, such as its resource tracker."""
    found = []
    for child in psutil.Process(parent.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "sclre.runs.worker" in child.cmdline() else []
    return found


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def one_done_and_one_under_way():
    return stored("record.json") and any(
        not file.with_name("record.json").exists() for file in stored(store.CHECKPOINT)
    )


def test_a_pool_gives_the_figures_of_one_process():
    alone = results(start([1, 2], "alone"))
    assert alone[1][1][1] < alone[1][1][0]
    assert results(start([1, 2], jobs=2)) == alone


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_pool_leaves_no_worker_and_keeps_finished_runs(ending):
    parent = start([1, ENDLESS], jobs=2)
    wait_for(one_done_and_one_under_way)
    workers = workers_of(parent)
    parent.send_signal(ending)
    assert workers and parent.wait(60) != 0
    wait_for(lambda: not any(map(is_running, workers)))
    [record] = stored("record.json")
    assert json.loads(record.read_text())["settings"]["epochs"] == 1


def test_a_killed_worker_fails_its_own_run_alone():
    parent = start([4, ENDLESS], jobs=2)
    wait_for(one_done_and_one_under_way)
    wait_for(lambda: len(workers_of(parent)) == 1)
    workers_of(parent)[0].kill()
    assert results(parent)[0] == ["ok", "failed"]


def test_execution_settings_are_checked(tiny, monkeypatch):
    with pytest.raises(SettingsError, match="jobs=0"):
        sclre.train_all([tiny], jobs=0)
    with pytest.raises(SettingsError, match="partition"):
        sclre.train_all([tiny], slurm=True, partition="a\nb")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SclreError, match="needs Slurm's sbatch"):
        sclre.train_all([tiny], slurm=True)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


@pytest.fixture
def slurm(monkeypatch):
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("Slurm is not installed; see tests/slurm.sh")
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0)), second.bind(("127.0.0.1", 0))
        ports = [str(free.getsockname()[1]) for free in (first, second)]
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is too long for a socket
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        cluster = subprocess.Popen([ROOT / "tests" / "slurm.sh", folder, *ports])
        try:
            wait_for(lambda: Path(folder, "slurmd.pid").exists())
            wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"])
            yield
        finally:
            ask("scancel", "--me", "--signal=KILL")
            cluster.terminate()
            cluster.wait()


def test_slurm_resumes_a_requeued_job_and_gives_the_local_figures(slurm):
    epochs = [1, 40]
    parent = start(epochs, **SLURM)
    wait_for(one_done_and_one_under_way)
    job = wait_for(lambda: [j for j in ask("squeue", "-hr", "-o%i") if j.endswith("_1")])[0]
    ask("scontrol", "requeue", job)
    wait_for(lambda: ask("squeue", "-h", "-j", job, "-o%T") == ["PENDING"])
    [checkpoint] = stored(store.CHECKPOINT)
    before = torch.load(checkpoint)["history"]
    assert 0 < len(before) < epochs[1]
    ask("scontrol", "update", f"JobId={job}", "StartTime=now")
    found = results(parent)
    history = json.loads(checkpoint.with_name("record.json").read_text())["history"]
    assert history[: len(before)] == before  # with their times, so they were not trained again
    assert found == results(start(epochs, "local"))


def test_ctrl_c_cancels_the_slurm_jobs(slurm):
    parent = start([1, ENDLESS], **SLURM)
    wait_for(one_done_and_one_under_way)
    parent.send_signal(signal.SIGINT)
    assert parent.wait(60) != 0
    wait_for(lambda: not ask("squeue", "--noheader"))
    assert len(stored("record.json")) == 1
