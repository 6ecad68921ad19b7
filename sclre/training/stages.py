"""The kinds of run: SimCLR's label-free stage, and supervised training on pixels or features."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from sclre import hardware, paths
from sclre.backbones import Pretrained
from sclre.config import Config
from sclre.data.splits import Splits, load_splits
from sclre.model import Network
from sclre.registry import METHODS, resolve
from sclre.training import objectives, pretrained, scoring
from sclre.training.classifier import Classifier
from sclre.training.loop import Trainer
from sclre.training.networks import build_network, fit_whitening

ENCODER, PREDICTIONS = "encoder.safetensors", "predictions.parquet"


def label_free_trainer(config: Config) -> Trainer:
    # A projection head, and a classifier that is never used: it must not depend on the grouping.
    shape = config.model_dump() | {"method": "baseline-projection", "classifier_layers": 1}
    network = build_network(Config(**shape), {"a": "a", "b": "b"})
    unused = dict.fromkeys(("fixed_copies", "mixup", "self_supervision", "averaging"), 0)
    stage = config.replace(
        epochs=config.pretrain_epochs, lr=config.pretrain_lr, batching="random", **unused
    )
    return Trainer(network, objectives.simclr, stage, two_views=True)


def supervised_trainer(config: Config, groups: dict[str, str], features: int = 0) -> Trainer:
    method, network = METHODS[config.method], build_network(config, groups, features)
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
    trainer = supervised_trainer(config, splits.groups)
    if encoder is None:
        fit_whitening(trainer.network, splits.train.images)
    else:
        load_encoder(trainer.network, encoder)
    return _fit_and_score(trainer, splits, folder)


def train_on_features(
    config: Config, folder: Path, encoder: Pretrained, features: Path
) -> dict[str, Any]:
    raw = pretrained.read_features(encoder, features).to(hardware.device())
    encoder.fit(load_splits(config, hardware.device(), raw).train.images)
    splits = load_splits(config, hardware.device(), encoder.standardised(raw))
    return _fit_and_score(
        supervised_trainer(config, splits.groups, raw.shape[1]), splits, folder, encoder
    )


def _fit_and_score(
    trainer: Trainer, splits: Splits, folder: Path, encoder: Pretrained | None = None
) -> dict[str, Any]:
    config, train = trainer.config, splits.train
    model = Classifier(trainer.network, config, splits.groups)
    labels = train.fine if METHODS[config.method].fine_labels else train.labels
    title = f"{config.dataset} {config.method}"
    history = trainer.fit(
        train.images, labels, folder, title, lambda: scoring.monitor(model, splits)
    )
    scores, predictions = scoring.final_scores(model, splits)
    if encoder:
        model.network.backbone = encoder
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
