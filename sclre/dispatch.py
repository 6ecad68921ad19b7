"""`sclre.train` and `sclre.load`, for named datasets and folders of photos alike."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sclre import api
from sclre.config import Config
from sclre.data.manifest import is_folder

if TYPE_CHECKING:
    from sclre.photos.training import PhotoRun
    from sclre.training.classifier import Classifier


def train(config: Config) -> "api.Run | PhotoRun":
    if not is_folder(config.dataset):
        return api.train(config)
    from sclre.photos.training import train_on_photos

    return train_on_photos(config)


def load(folder: str | os.PathLike[str]) -> "Classifier":
    from sclre.photos.model import PhotoClassifier
    from sclre.training.classifier import Classifier
    from sclre.training.folder import opened

    with opened(Path(folder)) as (record, tensors):
        return (PhotoClassifier if "photos" in record else Classifier).from_contents(
            record, tensors
        )
