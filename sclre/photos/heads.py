"""The models that compete on a user's photos, and the one that validates best."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from sclre.config import Config
from sclre.data.splits import Split
from sclre.errors import Diverged
from sclre.photos import statistics
from sclre.photos.kernel_head import KernelHead
from sclre.registry import METHODS, resolve
from sclre.training import scoring
from sclre.training.classifier import Classifier
from sclre.training.loop import Trainer
from sclre.training.networks import build_network, fit_whitening

KERNEL, FINE_KERNEL = "kernel", "kernel-fine"
_SEEDS = 3  # on features; a network from scratch gets one
_MIN_STEPS, _MIN_STEPS_FROM_SCRATCH, _MAX_EPOCHS = 100, 600, 60
_FEW = 10_000  # photos, under which a network from scratch takes small batches


@dataclass
class Trial:
    name: str
    seed: int
    model: Classifier
    right: np.ndarray  # for each validation photo
    temperature: float
    log_loss: float


def compete(config: Config, groups: dict[str, str], train: Split, val: Split) -> list[Trial]:
    on_features = train.images.ndim == 2
    names = ["baseline", "sclre"]
    if "method" in config.model_fields_set:
        names = [config.method]
    elif on_features:
        names += [
            KERNEL,
            *(["baseline-fine", FINE_KERNEL] if len(set(groups.values())) < len(groups) else []),
        ]
    trials = []
    for name in names:
        seeds = _SEEDS if on_features and name in METHODS else 1
        for seed in range(config.seed, config.seed + seeds):
            model = fit(name, config.replace(seed=seed % 2**32), groups, train)
            probabilities = model.probabilities(model.views(val.images)).cpu()
            if not probabilities.isfinite().all():
                raise Diverged(f"{name} diverged: its outputs are not finite. Lower the rate.")
            right = (probabilities.argmax(1) == val.labels.cpu()).numpy()
            calibration = statistics.calibrate(probabilities, val.labels.cpu())
            trials.append(Trial(name, seed % 2**32, model, right, *calibration))
    return trials


def fit(name: str, config: Config, groups: dict[str, str], train: Split) -> Classifier:
    width = train.images.shape[1] if train.images.ndim == 2 else 0
    config = config.replace(method=name if name in METHODS else "baseline")
    config = config.replace(**_schedule(config, len(train), bool(width)))
    method, network = METHODS[config.method], build_network(config, groups, width)
    model = Classifier(network, config, groups)
    if name not in METHODS:
        targets = train.fine if name == FINE_KERNEL else train.labels
        network.classifier = KernelHead.fit(train.images, targets, train.labels, len(model.classes))
        return model
    fit_whitening(network, train.images)
    labels: Tensor = train.fine if method.fine_labels else train.labels
    Trainer(network, resolve(method.loss), config).fit(train.images, labels, None, name)
    scoring.fill_bank(model, train)
    return model


def _schedule(config: Config, photos: int, on_features: bool) -> dict[str, Any]:
    """The recipes count epochs of large datasets. Settings that the user gave are kept."""
    if config.recipe in ("paper", "released"):
        return {}
    changes = {} if on_features or photos >= _FEW else {"batch_size": 64, "shift": 2}
    changes = {
        name: value for name, value in changes.items() if name not in config.model_fields_set
    }
    if "epochs" not in config.model_fields_set:
        steps = math.ceil(photos / changes.get("batch_size", config.batch_size))
        needed = math.ceil((_MIN_STEPS if on_features else _MIN_STEPS_FROM_SCRATCH) / steps)
        changes["epochs"] = max(config.epochs, min(needed, _MAX_EPOCHS))
    return changes


def standings(trials: list[Trial]) -> pd.DataFrame:
    """A row a model, the best first. Log loss ranks them: it is steadier than a count of errors."""
    rows = [(t.name, 100 * t.right.mean(), t.log_loss) for t in trials]
    means = pd.DataFrame(rows, columns=["model", "val_accuracy", "val_log_loss"]).groupby("model")
    return (
        means.mean()
        .assign(seeds=means.size())
        .sort_values("val_log_loss", kind="stable")
        .reset_index()
    )


def winner(trials: list[Trial]) -> Trial:
    name = standings(trials).model[0]
    return min((trial for trial in trials if trial.name == name), key=lambda trial: trial.log_loss)


def did_sclre_help(trials: list[Trial], families: np.ndarray) -> str:
    """Against the best plain model that, like SCLRE, sees no fine labels."""
    right = {
        name: np.mean([t.right for t in trials if t.name == name], 0)
        for name in {t.name for t in trials}
    }
    rivals = sorted(set(right) & {"baseline", KERNEL})
    if "sclre" not in right or not rivals:
        return "SCLRE was not compared, since one method was named."
    rival = max(rivals, key=lambda name: right[name].mean())
    gap, half = statistics.paired_gap(right["sclre"] - right[rival], families)
    verdict = (
        "SCLRE helped"
        if gap > half
        else "SCLRE did worse"
        if gap < -half
        else "SCLRE did not clearly help"
    )
    return f"{verdict}: {gap:+.1f} ± {half:.1f} points against {rival!r} on validation photos."
