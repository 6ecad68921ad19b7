"""From a folder of photos to a chosen, calibrated and tested model."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sclre import hardware, paths
from sclre.config import Config
from sclre.data import images
from sclre.data.splits import Split, superclasses
from sclre.errors import DataError, SettingsError
from sclre.photos import encoder, heads, split
from sclre.photos.layout import read_layout
from sclre.photos.memo import Measure
from sclre.photos.model import PhotoClassifier
from sclre.photos.report import Report
from sclre.photos.survey import check
from sclre.registry import METHODS
from sclre.report.files import as_csv
from sclre.training import folder as model_folder
from sclre.training.pretrained import download

_FOR_NAMED_DATASETS = {"held_out", "imbalance", "score_test", "track_test"}


@dataclass
class PhotoRun:
    config: Config
    model: PhotoClassifier
    photos: pd.DataFrame  # each one's path, split, labels and family of copies
    report: Report
    chosen: str  # the model that validated best

    @property
    def accuracy(self) -> float:
        return self.report.scores["accuracy"]

    @property
    def predictions(self) -> pd.DataFrame:
        return self.report.scored

    @property
    def summary(self) -> str:
        return self.report.summary

    @property
    def table(self) -> pd.DataFrame:
        """A tidy row for the test photos, and one for the kinds left out of training."""
        config, scores = self.model.config, self.report.scores
        parts = {"test": scores} | (
            {"left out": scores["left_out"]} if "left_out" in scores else {}
        )
        rows = pd.DataFrame(parts.values()).drop(columns=["familiar", "left_out"], errors="ignore")
        folder = Path(config.dataset).resolve()
        about = {
            "dataset": folder.parent.name if folder.name == "photos" else folder.name,
            "method": self.chosen,
            "recipe": config.recipe,
            "epochs": config.epochs if self.chosen in METHODS else None,
            "seeds": 1,
            "part": list(parts),
            "ci95": (rows.high - rows.low) / 2,
            "published": None,
            "status": "ok",
        }
        return pd.DataFrame(about).join(rows).round(2)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder that stands alone, with its report and its split."""
        folder = Path(folder)
        model_folder.check_destination(folder)
        page = self.report.html()  # before anything is replaced
        self.model.save(
            folder, {"scores": self.report.scores, "versions": hardware.versions("torch")}
        )
        paths.write_text(folder / model_folder.REPORT, page)
        listed = self.photos.drop(columns="digest").sort_values("path")
        listed["path"] = listed.path.map(paths.as_text)
        paths.write_text(folder / model_folder.SPLIT, as_csv(listed))


def train_on_photos(config: Config) -> PhotoRun:
    _check_settings(config)
    split.check_classes(
        read_layout(Path(config.dataset), config.groups).photos
    )  # before the slow steps
    size = config.image_size
    pretrained = download(config) if config.recipe == "pretrained" else None
    pixels = Measure(f"pixels {size}", lambda image: images.resized(image, size))
    survey = check(
        config.dataset,
        config.groups,
        encoder.features_of(pretrained, size) if pretrained else pixels,
    )
    photos = survey.photos
    photos["split"] = split.complete(photos, config.seed)
    print(survey.describe(most=3), file=sys.stderr, flush=True)
    leaked = split.leaked(photos)
    train, val, test = (photos.split == name for name in ("train", "val", "test"))
    for name, part in (("validation", val), ("test", test)):
        if leaked[part].all():
            raise DataError(f"Every {name} photo is a copy of one in an earlier split.")
    val &= ~leaked

    inputs = torch.from_numpy(survey.inputs).to(hardware.device())
    if pretrained:
        pretrained.fit(inputs[train.to_numpy(copy=True)])
    inputs = pretrained.standardised(inputs) if pretrained else inputs.permute(0, 3, 1, 2)
    groups = dict(sorted(zip(photos.fine[train], photos.superclass[train], strict=True)))
    labels = pd.Index(superclasses(groups)[0]).get_indexer(photos.superclass)
    fine = pd.Index(list(groups)).get_indexer(photos.fine)

    def part_of(rows: pd.Series) -> Split:
        chosen = np.flatnonzero(rows)
        return Split(
            inputs[chosen],
            *(torch.tensor(each[chosen], device=inputs.device) for each in (labels, fine)),
        )

    trials = heads.compete(config, groups, part_of(train), part_of(val))
    best = heads.winner(trials)
    model = PhotoClassifier.calibrated(
        best.model, best.temperature, part_of(train), part_of(val), survey
    )
    scored = _scored(model, photos, inputs, test).assign(seen=leaked)

    # The chosen kind of model again, without some fine classes, and scored on those.
    left_out = [scored[~scored.seen & ~scored.fine.isin(list(groups))]]
    for kinds in split.folds_of_kinds(photos[train], config.seed):
        out = photos.family.isin(photos.family[photos.fine.isin(kinds)])
        rest, rest_of_val = part_of(train & ~out), part_of(val & ~out)
        if len(rest.labels.unique()) == len(model.classes) and len(rest_of_val):
            again = heads.fit(best.name, config.replace(seed=best.seed), groups, rest)
            again = PhotoClassifier.calibrated(again, best.temperature, rest, rest_of_val, survey)
            left_out.append(_scored(again, photos, inputs, photos.fine.isin(kinds)))

    if pretrained:
        model.network.backbone = pretrained
    report = Report(
        model,
        scored,
        inputs[np.flatnonzero(test)],
        pd.concat(left_out),
        survey.notes,
        [
            f"Kept {best.name!r}, which validated best.",
            heads.did_sclre_help(trials, photos.family[val].to_numpy()),
        ],
        heads.standings(trials),
    )
    return PhotoRun(config, model, photos, report, best.name)


def _scored(
    model: PhotoClassifier, photos: pd.DataFrame, inputs: Tensor, rows: pd.Series
) -> pd.DataFrame:
    return model.beside(photos[rows], model.views(inputs[np.flatnonzero(rows)]))


def _check_settings(config: Config) -> None:
    if given := sorted(_FOR_NAMED_DATASETS & set(config.changed_settings())):
        raise SettingsError(f"{given[0]} does not apply to a folder.")
    if METHODS[config.method].pretrained:
        raise SettingsError(f"{config.method} needs a named dataset.")
    if config.alpha == 1:
        raise SettingsError("alpha=1 leaves out the cross-entropy, so no classifier is trained.")
