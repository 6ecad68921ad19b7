"""A saved model on new labelled photos."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from sclre.data import images
from sclre.data.groups import plain
from sclre.errors import DataError, SclreError, suggestion
from sclre.photos import copies
from sclre.photos.layout import read_layout
from sclre.photos.memo import Measure
from sclre.photos.model import PhotoClassifier
from sclre.photos.report import Report
from sclre.photos.survey import Survey, check, printable
from sclre.training.classifier import Classifier, stacked


def evaluate(
    model: Classifier, folder: str | os.PathLike[str], groups: str | os.PathLike[str] | None = None
) -> Report:
    """The folders are superclasses, fine classes that the model knows, or those of `groups`."""
    if not isinstance(model, PhotoClassifier):
        raise SclreError("Only a model that was trained on a folder of photos can be evaluated.")
    _relabelled(
        read_layout(Path(folder), Path(groups) if groups else None).photos, model
    )  # errors first
    size = model.config.image_size

    def views(batch: list[np.ndarray]) -> np.ndarray:
        return torch.stack(model.views(stacked(batch)), 1).cpu().numpy()

    survey = check(folder, groups, Measure("", lambda image: images.resized(image, size), views))
    photos = _relabelled(survey.photos, model)
    features = list(torch.from_numpy(survey.inputs).to(model.reference.device).unbind(1))
    scored = model.beside(photos, features).assign(seen=_seen(survey, model))
    if scored.seen.all():
        names = "".join(f"\n  {printable(str(path))}" for path in sorted(scored.path))
        raise DataError(f"Every photo was seen in training, so there is nothing to score:{names}")
    new_kind = ~scored.fine.isin([*model.groups, *model.classes])
    return Report(model, scored, features[0], scored[new_kind & ~scored.seen], survey.notes)


def _relabelled(photos: pd.DataFrame, model: PhotoClassifier) -> pd.DataFrame:
    """In the model's spelling."""
    kinds = {plain(name): name for name in [*model.classes, *model.groups]}
    known = {plain(fine): superclass for fine, superclass in model.groups.items()}
    known |= {plain(name): name for name in model.classes}
    for name in photos.superclass.unique():
        if plain(name) not in known:
            raise DataError(
                f"The model has no class {name!r}.{suggestion(name, kinds.values())} For a new "
                "kind of item, give its superclass in a groups file."
            )
    return photos.assign(
        superclass=[known[plain(name)] for name in photos.superclass],
        fine=[kinds.get(plain(name), name) for name in photos.fine],
    )


def _seen(survey: Survey, model: PhotoClassifier) -> pd.Series:
    """Copies and near copies of what the model was trained or chosen on, and their families."""
    known = model.seen_signatures.cpu().numpy().view(copies.SIGNATURE).ravel()
    links = copies.find_links(np.concatenate([known, survey.signatures]), len(known))
    near = [
        j - len(known)
        for (i, j), likeness in links.items()
        if i < len(known) and likeness >= max(copies.SURE, model.copy_from)
    ]
    photos = survey.photos
    digests = [bytes(row).hex() for row in model.seen_digests.tolist()]
    return photos.family.isin(photos.family[photos.digest.isin(digests) | photos.index.isin(near)])
