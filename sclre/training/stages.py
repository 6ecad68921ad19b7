"""The two kinds of run: SimCLR's label-free stage, and supervised training with its scoring."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from sclre import hardware, paths
from sclre.config import Config
from sclre.data.splits import load_splits
from sclre.model import Network
from sclre.registry import METHODS, resolve
from sclre.training import objectives, scoring
from sclre.training.classifier import Classifier
from sclre.training.loop import Trainer
from sclre.training.networks import build_network, fit_whitening

ENCODER, PREDICTIONS = "encoder.safetensors", "predictions.parquet"


def label_free_trainer(config: Config) -> Trainer:
    # A projection head, and a classifier that is never used: it must not depend on the grouping.
    shape = config.model_dump() | {"method": "baseline-projection", "classifier_layers": 1}
    network = build_network(Config(**shape), {"a": "a", "b": "b"})
    stage = config.replace(
        epochs=config.pretrain_epochs, lr=config.pretrain_lr, batching="random", fixed_copies=0
    )
    return Trainer(network, objectives.simclr, stage, two_views=True)


def supervised_trainer(config: Config, groups: dict[str, str]) -> Trainer:
    method, network = METHODS[config.method], build_network(config, groups)
    if method.pretrained and config.freeze_encoder:
        network.backbone.requires_grad_(False)
    return Trainer(network, resolve(method.loss), config)


def train_label_free(config: Config, folder: Path) -> dict[str, Any]:
    images = load_splits(config, hardware.device()).train.images
    trainer = label_free_trainer(config)
    fit_whitening(trainer.network, images)
    no_labels = torch.zeros(len(images), dtype=torch.long, device=images.device)
    history = trainer.fit(images, no_labels, folder, "simclr, label-free stage")
    weights = {name: t.contiguous() for name, t in trainer.network.backbone.state_dict().items()}
    with paths.staged(folder / ENCODER) as draft:
        draft.write_bytes(safetensors.torch.save(weights))
    return _record(history)


def load_encoder(network: Network, folder: Path) -> None:
    network.backbone.load_state_dict(safetensors.torch.load_file(folder / ENCODER))


def train_supervised(config: Config, folder: Path, encoder: Path | None = None) -> dict[str, Any]:
    splits = load_splits(config, hardware.device())
    trainer, train = supervised_trainer(config, splits.groups), splits.train
    if encoder is None:
        fit_whitening(trainer.network, train.images)
    else:
        load_encoder(trainer.network, encoder)
    model = Classifier(trainer.network, config, splits.groups)
    labels = train.fine if METHODS[config.method].fine_labels else train.labels
    title = f"{config.dataset} {config.method}"
    history = trainer.fit(
        train.images, labels, folder, title, lambda: scoring.monitor(model, splits)
    )
    scores, predictions = scoring.final_scores(model, splits)
    model.save(folder)
    with paths.staged(folder / PREDICTIONS) as draft:
        predictions.to_parquet(draft)
    return {"classes": model.classes, "scores": scores, **_record(history)}


def _record(history: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "history": history,
        **{
            name: round(sum(row[name] for row in history), 1) for name in ("seconds", "cpu_seconds")
        },
        "hardware": hardware.description(),
        "versions": hardware.versions("torch"),
    }
