"""A model of a user's photos: it is calibrated, and knows what it was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from sclre.config import PHOTOS, Config
from sclre.data.splits import Split
from sclre.photos.kernel_head import KernelHead
from sclre.photos.statistics import tempered
from sclre.photos.survey import Survey
from sclre.training.classifier import Classifier
from sclre.training.networks import saved_network

SURE_FROM = 0.8  # confidence
NEAR_SHARE = 0.95  # of validation photos count as near the training photos


@dataclass(kw_only=True)
class PhotoClassifier(Classifier):
    temperature: float
    reference: Tensor  # the training photos' features
    far_from: float  # a photo less like any of them than this is marked unsure
    seen_digests: Tensor  # of the photos that it was trained or chosen on, as bytes
    seen_signatures: Tensor
    copy_from: float  # the likeness from which those photos counted as copies

    @classmethod
    def calibrated(
        cls, model: Classifier, temperature: float, train: Split, val: Split, survey: Survey
    ) -> "PhotoClassifier":
        seen = survey.photos.split != "test"
        digests, signatures = survey.photos.digest[seen], survey.signatures[seen]
        reference = model.features(train.images)
        nearness = _nearness(model.features(val.images), reference)
        return cls(
            **vars(model),
            temperature=temperature,
            copy_from=survey.copy_from,
            reference=reference,
            far_from=nearness.quantile(1 - NEAR_SHARE, interpolation="lower").item() - 1e-4,
            seen_digests=torch.tensor(
                [list(bytes.fromhex(digest)) for digest in digests], dtype=torch.uint8
            ),
            seen_signatures=torch.from_numpy(
                signatures.view(np.uint8).reshape(len(signatures), -1)
            ),
        )

    def score(self, images: Tensor) -> pd.DataFrame:
        return self._score(self.views(images))

    def beside(self, photos: pd.DataFrame, views: list[Tensor]) -> pd.DataFrame:
        """The photos, whose superclass becomes `label`, with the predictions for them."""
        scores = self._score(views)[["superclass", "confidence", "unsure"]].set_axis(photos.index)
        return photos.rename(columns={"superclass": "label"}).join(scores)

    def _score(self, views: list[Tensor]) -> pd.DataFrame:
        table = self.table(
            tempered(self.probabilities(views), self.temperature).exp().cpu().numpy()
        )
        far = (_nearness(views[0], self.reference) < self.far_from).cpu().numpy()
        table.insert(2, "unsure", far | (table.confidence < SURE_FROM))
        return table

    def contents(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        record, tensors = super().contents()
        record["settings"]["dataset"] = PHOTOS
        record["photos"] = {
            name: getattr(self, name) for name in ("temperature", "far_from", "copy_from")
        }
        return record, tensors | {name: getattr(self, name).clone() for name in _TENSORS}

    @classmethod
    def from_contents(cls, record: dict[str, Any], tensors: dict[str, Tensor]) -> "PhotoClassifier":
        config, groups = Config(**record["settings"]), record["groups"]
        own, bank = {name: tensors.pop(name) for name in _TENSORS}, tensors.pop("bank", None)
        network = saved_network(config, groups, tensors)
        if "classifier.landmarks" in tensors:
            parts = (tensors[f"classifier.{name}"] for name in ("landmarks", "weights", "members"))
            network.classifier = KernelHead(*parts)
        network.load_state_dict(tensors)
        return cls(network.eval(), config, groups, bank, **record["photos"] | own)


_TENSORS = ("reference", "seen_digests", "seen_signatures")


def _nearness(features: Tensor, reference: Tensor) -> Tensor:
    """The cosine with the nearest training photo, about the training photos' mean."""
    centre = reference.mean(0)
    known = F.normalize(reference - centre)
    return torch.cat(
        [(F.normalize(part - centre) @ known.T).amax(1) for part in features.split(256)]
    )
