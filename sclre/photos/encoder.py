"""The pretrained encoder's weights, and its features as a measure of a photo."""

import hashlib

import numpy as np

from sclre import hardware
from sclre.backbones import Pretrained
from sclre.config import Config
from sclre.data import images
from sclre.data.augment import normalise
from sclre.errors import SclreError
from sclre.photos.memo import Measure
from sclre.training.classifier import stacked


def download(config: Config) -> Pretrained:
    try:
        return Pretrained(config, download=True).to(hardware.device())
    except SclreError:
        raise
    except Exception as error:  # the hub's client has no one class for its errors
        raise SclreError(
            f"Cannot get the weights of {config.backbone} from Hugging Face: {error}\n"
            "`--recipe fast` trains from scratch and needs none."
        ) from error


def features_of(encoder: Pretrained, size: int) -> Measure:
    weights = hashlib.sha256()
    for tensor in (encoder.mean, encoder.std, *encoder.net.state_dict().values()):
        weights.update(tensor.cpu().numpy().tobytes())

    def encode(batch: list[np.ndarray]) -> np.ndarray:
        with hardware.exact_inference():
            return encoder.raw(normalise(stacked(batch))).cpu().numpy()

    name = f"features {size} {weights.hexdigest()[:20]}"
    return Measure(name, lambda image: images.resized(image, size), encode)
