"""One run: found in the store, resumed, or trained. torch is imported only to train or predict."""

import math
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sclre import keys
from sclre.config import Config
from sclre.errors import AtChanceWarning, SclreError
from sclre.registry import METHODS
from sclre.runs import store
from sclre.runs.store import Record

if TYPE_CHECKING:
    from sclre.training.classifier import Classifier


@dataclass
class Run:
    config: Config
    record: Record

    def __repr__(self) -> str:
        return f"<Run {self.record['key']}: {self.config.method}, {self.accuracy:.2f}%>"

    @property
    def accuracy(self) -> float:
        """In percent, on the test split; on validation data if `score_test` is off."""
        return self.record["scores"]["accuracy"]

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record["history"])

    @property
    def predictions(self) -> pd.DataFrame:
        from sclre.training.stages import PREDICTIONS

        return pd.read_parquet(store.folder_of(self.record["key"]) / PREDICTIONS)

    @cached_property
    def model(self) -> "Classifier":
        from sclre.training import folder
        from sclre.training.classifier import Classifier

        with folder.opened(store.folder_of(self.record["key"])) as contents:
            return Classifier.from_contents(*contents)

    @property
    def summary(self) -> str:
        scores, split = self.record["scores"], "test" if self.config.score_test else "validation"
        return (
            f"{self.config.dataset} {self.config.method}: {split} accuracy {self.accuracy:.2f}%, "
            f"mean recall {scores['mean_recall']:.2f}%, "
            f"majority rate {scores['majority_rate']:.2f}%"
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder that stands alone."""
        from sclre.training.folder import check_destination

        check_destination(Path(folder))
        self.model.save(Path(folder), self.record)


def train(config: Config) -> Run:
    """Shipped records hold no weights, so this never uses them."""

    def produce(folder: Path) -> Record:
        from sclre.training.stages import train_supervised

        if config.recipe == "pretrained":
            return _train_on_features(config, folder)
        if not METHODS[config.method].pretrained:
            return train_supervised(config, folder)
        first = train_label_free(config)
        return train_supervised(config, folder, store.folder_of(first["key"])) | {
            "label_free": first
        }

    run = Run(config, _obtain(keys.run_key, config, produce))
    if at_chance(run.record):
        warnings.warn(
            f"{config.dataset} {config.method} scored {run.accuracy:.1f}%, no better than always "
            f"answering the majority class ({run.record['scores']['majority_rate']:.1f}%).",
            AtChanceWarning,
            stacklevel=2,
        )
    return run


def train_label_free(config: Config) -> Record:
    """SimCLR's first stage, which all groupings of the same images share."""

    def produce(folder: Path) -> Record:
        from sclre.training import stages

        return stages.train_label_free(config, folder)

    return _obtain(keys.label_free_key, config, produce)


def _train_on_features(config: Config, folder: Path) -> Record:
    """The images are encoded once, for every grouping, method and seed."""
    from sclre import hardware
    from sclre.training import pretrained, stages

    encoder = pretrained.download(config)

    def produce(features: Path) -> Record:
        start = time.process_time()
        pretrained.encode_dataset(encoder, config, features)
        seconds = round(time.process_time() - start, 1)
        cost = {"cpu_seconds": seconds, "hardware": hardware.description()}
        return {"weights": pretrained.digest(encoder), **cost}

    first = store.obtain(keys.features_key(config, keys.data_fingerprint(config)), produce)
    if first["weights"] != pretrained.digest(encoder):
        raise SclreError(
            f"The weights of {config.backbone} have changed since the images were encoded. "
            f"Delete {store.folder_of(first['key'])} to encode them again."
        )
    record = stages.train_on_features(config, folder, encoder, store.folder_of(first["key"]))
    return record | {"label_free": first}


def at_chance(record: Record) -> bool:
    """Whether the accuracy is within two standard errors of the majority rate, or below it."""
    scores = record["scores"]
    rate = scores["majority_rate"]
    return scores["accuracy"] <= rate + 2 * math.sqrt(rate * (100 - rate) / scores["scored_images"])


def _obtain(
    key_of: Callable[[Config, str], str], config: Config, produce: Callable[[Path], Record]
) -> Record:
    fingerprint = keys.data_fingerprint(config)
    key = key_of(config, fingerprint)
    identity = {"settings": config.model_dump(exclude={"groups"}), "data": fingerprint}
    return store.obtain(key, lambda folder: identity | produce(folder))
