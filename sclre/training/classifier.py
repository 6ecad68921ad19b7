"""A trained model: it scores each image on its own, in fp32."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from sclre import hardware, paths
from sclre.config import Config
from sclre.data import images as decoding
from sclre.data.augment import normalise
from sclre.data.readers import image_files
from sclre.data.splits import superclasses
from sclre.errors import DataError
from sclre.model import Network, Output
from sclre.registry import METHODS
from sclre.training import folder as model_folder
from sclre.training.networks import saved_network

_BATCH, _FILES_A_BATCH = 256, 64


@dataclass
class Classifier:
    network: Network
    config: Config
    groups: dict[str, str]
    bank: Tensor | None = None  # the backbone's features of a draw from the training split

    @property
    def classes(self) -> list[str]:
        return superclasses(self.groups)[0]

    def features(self, images: Tensor, exact: bool = True) -> Tensor:
        """The backbone's, from uint8 images (N, 3, size, size). Features (N, D) pass through.

        Unless `exact`, they have the precision of training.
        """
        self.network.eval()
        if images.ndim == 2:
            return images
        batches = images.split(hardware.images_a_batch(self.config.image_size))
        with hardware.exact_inference() if exact else hardware.autocast(), torch.no_grad():
            return torch.cat([self.network.backbone(normalise(part)) for part in batches]).float()

    def views(self, images: Tensor) -> list[Tensor]:
        """The features of each view that a prediction averages over."""
        flipped = [images.flip(3)] if self.config.flip_average else []
        return [self.features(view) for view in (images, *flipped)]

    def probabilities(self, views: list[Tensor], batches: list[Tensor] | None = None) -> Tensor:
        """(N, superclasses). Given `batches` of indices, an image attends to its batch, no bank."""
        each = [self.outputs(view, batches).logits.softmax(1) for view in views]
        mean = torch.stack(each).mean(0)
        if not METHODS[self.config.method].fine_labels:
            return mean
        of_fine = torch.from_numpy(superclasses(self.groups)[1]).to(mean.device)
        return mean @ torch.nn.functional.one_hot(of_fine).float()

    def outputs(self, features: Tensor, batches: list[Tensor] | None = None) -> Output:
        bank = self.bank if batches is None else None
        batches = batches or list(torch.arange(len(features)).split(_BATCH))
        with hardware.exact_inference():
            parts = [self.network.head(features[batch], bank) for batch in batches]
        back = torch.cat(batches).argsort()
        vectors = torch.cat([part.vectors for part in parts])[back]
        logits = torch.cat([part.logits for part in parts])[back]
        return Output(features, vectors, logits, self.network.anchors)

    def predict(self, images: Any) -> pd.DataFrame:
        """A row for each path, PIL image or array; a folder stands for the images in it.

        An unreadable image raises DataError; `predict_stream` gives it a row instead.
        """
        frames = list(self.predict_stream(images)) or [self._rows([])]
        table = pd.concat(frames, ignore_index=True)
        if len(errors := table.error.dropna()):
            raise DataError(errors.iloc[0])
        return table.drop(columns="error")

    def predict_stream(self, images: Any) -> Iterator[pd.DataFrame]:
        """`predict`, a batch at a time, with an `error` column."""
        return map(self._rows, _batches_of_sources(images))

    def embed(self, images: Any) -> np.ndarray:
        """(N, D): the enhanced vectors of Eq. 1, or the features of a model with no projection."""
        batches = [[self._pixels(one) for one in batch] for batch in _batches_of_sources(images)]
        if not batches:
            raise DataError("There are no images to embed.")
        vectors = [self.outputs(self.features(stacked(batch))).vectors for batch in batches]
        return torch.cat(vectors).cpu().numpy()

    def score(self, images: Tensor) -> pd.DataFrame:
        return self.table(self.probabilities(self.views(images)).cpu().numpy())

    def table(self, probabilities: np.ndarray) -> pd.DataFrame:
        chosen = np.array(self.classes, object)[probabilities.argmax(1)]
        each = {f"p_{name}": probabilities[:, label] for label, name in enumerate(self.classes)}
        return pd.DataFrame({"superclass": chosen, "confidence": probabilities.max(1), **each})

    def _rows(self, sources: list[Any]) -> pd.DataFrame:
        pixels, errors = {}, {}
        # One PIL image may be given twice, and cannot be read by two threads.
        with ThreadPoolExecutor(decoding.DECODERS if all(map(_is_path, sources)) else 1) as pool:
            decoded = [pool.submit(self._pixels, source) for source in sources]
        for row, future in enumerate(decoded):
            try:
                pixels[row] = future.result()
            except DataError as error:
                errors[row] = str(error)
        # With nothing readable, a blank image gives the table its columns.
        blank = np.zeros((self.config.image_size, self.config.image_size, 3), np.uint8)
        table = self.score(stacked(pixels.values() or [blank]))[: len(pixels)]
        table = table.set_axis(list(pixels)).reindex(range(len(sources)))
        table.insert(0, "path", [paths.as_text(one) if _is_path(one) else None for one in sources])
        return table.assign(error=pd.Series(errors, dtype=object))

    def _pixels(self, source: Any) -> np.ndarray:
        try:
            return decoding.resized(decoding.open_rgb(source), self.config.image_size)
        except DataError as error:
            raise DataError(
                f"{paths.as_text(source) if _is_path(source) else 'An input'} is {error}"
            ) from error

    def contents(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The record and the tensors of a model folder."""
        settings = self.config.model_dump(exclude={"groups"})
        tensors = self.network.state_dict() | ({} if self.bank is None else {"bank": self.bank})
        return {"classes": self.classes, "groups": self.groups, "settings": settings}, tensors

    def save(self, folder: Path, run: dict[str, Any] | None = None) -> None:
        record, tensors = self.contents()
        model_folder.write(folder, record | {"run": run}, tensors)

    @classmethod
    def from_contents(cls, record: dict[str, Any], tensors: dict[str, Tensor]) -> "Classifier":
        config, groups = Config(**record["settings"]), record["groups"]
        network, bank = saved_network(config, groups, tensors), tensors.pop("bank", None)
        network.load_state_dict(tensors)
        return cls(network.eval(), config, groups, bank)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def stacked(pixels: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(list(pixels))).permute(0, 3, 1, 2).to(hardware.device())


def _batches_of_sources(images: Any) -> Iterator[list[Any]]:
    is_array = isinstance(images, np.ndarray)
    one_array = is_array and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    if one_array or _is_path(images) or isinstance(images, Image.Image | bytes):
        images = [images]
    sources = (one for source in images for one in _expanded(source))
    while batch := list(islice(sources, _FILES_A_BATCH)):
        yield batch


def _expanded(source: Any) -> list[Any]:
    if not (_is_path(source) and Path(source).is_dir()):
        return [source]
    if files := image_files(Path(source)):
        return files
    raise DataError(f"There are no images in {source}.")
