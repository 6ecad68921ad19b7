"""One run of the second paper: split the images, build the kernel, fit a method, score it."""

import time
from typing import Any

import numpy as np
import torch
from sklearn.metrics import recall_score
from torch import Tensor

from sclre import hardware
from sclre.data import features
from sclre.data.manifest import grouping, manifest_of
from sclre.data.readers import Features
from sclre.errors import SettingsError
from sclre.runs import store
from sclre.sharing import distance_cache, kernels, tasks
from sclre.sharing.config import SharingConfig, run_key
from sclre.sharing.memory import require_memory
from sclre.sharing.methods import METHODS, Split

# The methods of one column take turns on one kernel and its factor.
_latest: dict[str, tuple[Split, Tensor]] = {}


def obtain(config: SharingConfig) -> store.Record:
    data, fingerprint = features.load(manifest_of(config.dataset))
    return store.obtain(run_key(config, fingerprint), lambda _: _run(config, data, fingerprint))


def split_images(labels: np.ndarray, share: int, seed: int) -> list[np.ndarray]:
    """Training, validation and test images: `share`, 20 and 20 percent of each class.

    A larger share adds training images and changes nothing else. A label of -1 is in no split.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    place = np.full(len(labels), np.inf)
    for label in np.unique(labels[labels >= 0]):
        own = labels[order] == label
        place[own] = 100 * (np.arange(own.sum()) + 0.5) / own.sum()
    return [
        order[(low <= place) & (place < high)] for low, high in ((0, share), (60, 80), (80, 100))
    ]


def estimate_seconds(config: SharingConfig, fingerprint: str) -> dict[str, float]:
    """Rough: the operations of a typical search, at the speed of a product timed here."""
    matrix, start = torch.ones(1000, 1000), time.perf_counter()
    matrix @ matrix
    operation = (time.perf_counter() - start) / 2e9
    manifest = manifest_of(config.dataset)
    images, classes = sum(manifest.counts.values()), len(manifest.fine_classes)
    training = images * config.share / 100
    steps = 600 if config.method == "auxiliary" else 250
    seconds = {repr(config): 0.3 + operation * 2 * training**2 * classes * steps}
    if not distance_cache.folder_of(fingerprint).exists():
        seconds["distances"] = operation * images**2 * 40_000
    return seconds


def _run(config: SharingConfig, data: Features, fingerprint: str) -> dict[str, Any]:
    names, main, auxiliary = _tasks(config, data)
    fine = np.where(main >= 0, data.labels, -1)
    train, val, test = split_images(fine, config.share, config.seed)
    if min(len(set(main[part])) for part in (train, val, test)) < len(names):
        raise SettingsError(f"With share={config.share}, a class has no training image.")
    learned = config.method == "ours"
    column = run_key(config.replace(method="ours" if learned else "svm"), fingerprint)
    if column not in _latest:
        _latest.clear()
        # Three kernels, a factor, and libsvm's copy in double precision.
        require_memory(4 * len(train) * (len(fine) + 3 * len(train)), f"{len(train):,} images")
    distances = distance_cache.Distances(data, fingerprint)
    wall, cpu = time.perf_counter(), time.process_time()
    if column not in _latest:
        sample = train[kernels.sample_of(len(train))]
        among = distances.between(sample, sample)
        mixture = (
            kernels.learned(among, torch.tensor(main[sample]))
            if learned
            else kernels.averaged(among)
        )
        own, of_val, of_test = (
            distances.kernel(mixture, part, train) for part in (train, val, test)
        )
        _latest[column] = Split(own, main[train], auxiliary[train], of_val, main[val]), of_test
    split, test_kernel = _latest[column]
    predict, details = METHODS[config.method](split)
    predicted, truth = predict(test_kernel), main[test]
    recall = 100 * recall_score(truth, predicted, average=None)
    scores = {
        "accuracy": 100 * np.mean(predicted == truth),
        "mean_recall": recall.mean(),
        "majority_rate": 100 * np.bincount(truth).max() / len(truth),
        "val_accuracy": 100 * np.mean(predict(split.val_kernel) == split.val_labels),
    }
    return details | {
        "settings": config.model_dump(exclude={"groups"}),
        "data": fingerprint,
        "note": data.note,
        "scores": {name: round(float(value), 3) for name, value in scores.items()}
        | {"scored_images": len(test), "training_images": len(train)},
        "recall": dict(zip(names, recall.round(2).tolist(), strict=True)),
        "seconds": round(time.perf_counter() - wall, 1),
        "cpu_seconds": round(time.process_time() - cpu, 1),
        "hardware": {"device": hardware.processor(), "threads": torch.get_num_threads()},
        "versions": hardware.versions("torch", "scikit-learn"),
    }


def _tasks(config: SharingConfig, data: Features) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The main classes' names; each image's main label, or -1; and its auxiliary tasks."""
    if config.main == "classes":
        names = manifest_of(config.dataset).fine_classes
        return names, data.labels, tasks.as_tasks(data.attributes)[data.labels]
    groups = grouping(config.dataset, config.groups)
    fine, broad = [name if group else "" for name, group in groups.items()], list(groups.values())
    main, other = (fine, broad) if config.main == "subclasses" else (broad, fine)
    names = [name for name in dict.fromkeys(main) if name]
    labels = np.array([names.index(name) if name else -1 for name in main])
    return names, labels[data.labels], tasks.as_tasks(other)[data.labels]
