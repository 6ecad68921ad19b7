import json
import signal
import subprocess
import sys

import pytest
import torch

import sclre
from sclre import api, hardware, keys, registry
from sclre.data.manifest import grouping
from sclre.data.splits import load_splits
from sclre.errors import AtChanceWarning, Diverged, NoClassifier, SclreError, SettingsError
from sclre.recipes import RECIPES
from sclre.runs import store
from sclre.training import stages
from sclre.training.loop import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::sclre.errors.AtChanceWarning")
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is not deterministic")

# (recipe, its version, method): the mean loss of a tiny run's first epoch, in fp32.
PINNED_LOSSES = {
    ("fast", 1, "baseline"): 1.2632,
    ("fast", 1, "supcon"): 6.8615,
    ("fast", 1, "simclr"): 1.2537,
    ("fast", 1, "sclre"): 3.2293,
    ("fast", 1, "sclre-identity"): 3.2308,
    ("fast", 1, "sclre-residual"): 3.2205,
    ("fast", 1, "baseline-projection"): 1.1180,
    ("fast", 1, "baseline-fine"): 2.2069,
    ("paper", 1, "sclre"): 547.5931,
    ("released", 1, "sclre"): 78.8004,
}


@on_cpu
@pytest.mark.parametrize(("recipe", "version", "method"), PINNED_LOSSES)
def test_the_mathematics_is_unchanged(recipe, version, method, monkeypatch):
    """If this fails, stored runs are stale: raise the recipe's version, then pin the new loss."""
    monkeypatch.setenv("SCLRE_PRECISION", "fp32")
    small = {"backbone": "small", "width": 8, "epochs": 1, "pretrain_epochs": 1, "batch_size": 256}
    run = sclre.train(sclre.Config(dataset="digits-4", recipe=recipe, method=method, **small))
    assert RECIPES[recipe].version == version
    assert run.history.loss[0] == pytest.approx(PINNED_LOSSES[recipe, version, method], rel=0.003)


@pytest.mark.parametrize("method", list(registry.METHODS))
def test_every_method_learns(tiny, method):
    run = sclre.train(tiny.replace(method=method, epochs=4))
    assert run.accuracy > 85
    right = run.predictions.label == run.predictions.superclass
    assert run.accuracy == pytest.approx(100 * right.mean(), abs=0.01)
    recall = 100 * right.groupby(run.predictions.label).mean().mean()
    assert run.record["scores"]["mean_recall"] == pytest.approx(recall, abs=0.02)


def test_a_last_batch_of_one_trains(tiny):
    images = len(load_splits(tiny, hardware.device()).train)
    assert sclre.train(tiny.replace(batch_size=images - 1)).history.loss.notna().all()


def test_fine_and_test_labels_do_not_reach_the_weights(tiny, monkeypatch, tmp_path):
    expected = sclre.train(tiny).model.network.state_dict()

    def scrambled(config, device):
        splits = load_splits(config, device)
        for labels in (splits.train.fine, splits.val.labels, splits.test.labels):
            labels.copy_(labels.flip(0))
        return splits

    monkeypatch.setattr(stages, "load_splits", scrambled)
    monkeypatch.setenv("SCLRE_CACHE", str(tmp_path / "other"))
    torch.testing.assert_close(sclre.train(tiny).model.network.state_dict(), expected)


def test_a_search_run_scores_validation_data(tiny):
    run = sclre.train(tiny.replace(score_test=False))
    assert len(run.predictions) == len(load_splits(tiny, hardware.device()).val)


def test_a_finished_run_is_never_trained_again(tiny, monkeypatch):
    first = sclre.train(tiny)
    monkeypatch.setattr(Trainer, "step", None)
    assert sclre.train(tiny.replace(seed=0)).record == first.record


def test_a_grouping_is_keyed_by_its_content(tiny, tmp_path):
    def key(groups):
        path = tmp_path / "groups.csv"
        path.write_text("".join(f"{fine};{name}\n" for fine, name in reversed(groups.items())))
        return keys.run_key(tiny.replace(groups=path), "data")

    assert key(grouping("digits-4")) == keys.run_key(tiny, "data")
    assert key(grouping("digits-4") | {"0": "1 mod 4"}) != keys.run_key(tiny, "data")


@on_cpu
def test_the_label_free_stage_does_not_depend_on_the_grouping(tiny, tmp_path, monkeypatch):
    encoders = set()
    others = [{"dataset": "digits-3"}, {"dataset": "digits-7", "lr": 0.3, "shift": 1, "epochs": 9}]
    for number, changes in enumerate(others):
        monkeypatch.setenv("SCLRE_CACHE", str(tmp_path / str(number)))
        key = api.train_label_free(tiny.replace(method="simclr", **changes))["key"]
        encoders.add((key, (store.folder_of(key) / stages.ENCODER).read_bytes()))
    assert len(encoders) == 1


def test_a_frozen_encoder_stays_as_pretrained(tiny):
    run = sclre.train(tiny.replace(method="simclr", freeze_encoder=True))
    after = {name: t.clone() for name, t in run.model.network.backbone.state_dict().items()}
    stages.load_encoder(run.model.network, store.folder_of(run.record["label_free"]["key"]))
    torch.testing.assert_close(run.model.network.backbone.state_dict(), after, atol=0, rtol=0)


# Trains in a process of its own, and is killed at the n-th call of the named function.
SCRIPT = """
import json, os, pkgutil, signal, sys, sclre
owner, name, fatal = pkgutil.resolve_name(sys.argv[2]), sys.argv[3], int(sys.argv[4])
original, calls = getattr(owner, name), []
def counted(*arguments):
    calls.append(None)
    if len(calls) == fatal:
        if name == "save":
            arguments[1].write(b"half a checkpoint"), arguments[1].flush()
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)
setattr(owner, name, counted)
sclre.train(sclre.Config(**json.loads(sys.argv[1])))
print(len(calls))
"""
STEP = ("sclre.training.loop:Trainer", "step")


def start(config, owner, name, fatal=0):
    settings = json.dumps(config.model_dump())
    command = [sys.executable, "-c", SCRIPT, settings, owner, name, str(fatal)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@on_cpu
def test_a_run_killed_at_any_point_ends_with_the_same_weights(tiny, tmp_path, monkeypatch):
    config = tiny.replace(epochs=3, shift=1, colour=True)
    whole = sclre.train(config)
    expected = whole.model.network.state_dict()
    monkeypatch.setenv("SCLRE_CACHE", str(tmp_path / "interrupted"))
    in_epoch_2, in_a_save = (*STEP, 30), ("torch", "save", 2)
    before_the_record = ("sclre.runs.store", "_as_line", 1)
    for moment in (in_epoch_2, in_a_save, before_the_record):
        assert start(config, *moment).wait() == -signal.SIGKILL
    monkeypatch.setattr(Trainer, "step", None)  # every epoch is in the checkpoint by now
    resumed = sclre.train(config)
    torch.testing.assert_close(resumed.model.network.state_dict(), expected, atol=0, rtol=0)
    assert resumed.history.loss.tolist() == whole.history.loss.tolist()
    assert not list((tmp_path / "interrupted").rglob(".partial-*"))


def test_two_processes_train_a_run_once(tiny, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    processes = [start(tiny, *STEP) for _ in range(2)]
    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 42]


def test_a_diverged_run_fails_and_leaves_no_record(tiny, tmp_path):
    with pytest.raises(Diverged, match="diverged"):
        sclre.train(tiny.replace(optimizer="sgd", lr=1e30, method="baseline"))
    assert not list((tmp_path / "cache").rglob("record.json"))


def test_a_run_at_chance_is_flagged(tiny):
    config = tiny.replace(optimizer="sgd", lr=1e-9, method="baseline")
    with pytest.warns(AtChanceWarning, match="majority"):
        sclre.train(config)
    assert sclre.train_all([config]).status.tolist() == ["at chance"]


def test_alpha_1_trains_nothing(tiny):
    with pytest.raises(NoClassifier):
        sclre.train(tiny.replace(alpha=1))
    assert sclre.train_all([tiny.replace(alpha=1)]).status.tolist() == ["no classifier"]


def test_a_batch_goes_on_past_a_failure(tiny, capsys):
    configs = [tiny.replace(optimizer="sgd", lr=1e30), tiny, tiny, sclre.Config(dataset="fmow")]
    with pytest.raises(SclreError, match="1 of 4 runs failed"):
        sclre.train_all(configs)
    assert (
        "Runs: 2 new, 0 in the store, 0 from shipped records. Estimated" in capsys.readouterr().err
    )
    runs = sclre.train_all(configs, raise_failures=False)
    assert runs.status.tolist() == ["failed", "ok", "ok", "absent"]
    assert runs.origin.tolist() == ["new", "store", "store", ""]


CELL = """
import torch
SMOOTHING = 0.1
def helper(logits, labels):
    return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING)
def loss(output, labels, config):
    return helper(output.logits, labels)
class Net(torch.nn.Sequential):
    def __init__(self, config):
        super().__init__(torch.nn.Flatten(), torch.nn.Dropout(0.2), torch.nn.Linear(768, 32))
"""


@pytest.fixture
def run_cell(monkeypatch, tiny):
    def run(source):
        exec(source, namespace := {"__name__": "__main__"})
        monkeypatch.setitem(registry.METHODS, "mine", None)  # so that they are removed afterwards
        monkeypatch.setitem(registry.BACKBONES, "mine", None)
        sclre.register_method("mine", namespace["loss"], head="linear")
        sclre.register_backbone("mine", namespace["Net"])
        return tiny.replace(method="mine", backbone="mine")

    return run


def test_registered_code_trains_and_is_part_of_the_key(run_cell):
    assert sclre.train(run_cell(CELL)).accuracy > 60
    edits = [
        ("0.1", "0.3"),
        ("return helper", "return 2 * helper"),
        ("=SMOOTH", "=2*SMOOTH"),
        ("32", "33"),
    ]
    edited = {keys.run_key(run_cell(CELL.replace(*edit)), "data") for edit in edits}
    unchanged = {keys.run_key(run_cell(source), "data") for source in (CELL, "\n\n" + CELL)}
    assert len(unchanged) == 1 and len(edited - unchanged) == len(edits)


def test_built_in_names_cannot_be_taken():
    with pytest.raises(SettingsError, match="built in"):
        sclre.register_method("sclre", print)
