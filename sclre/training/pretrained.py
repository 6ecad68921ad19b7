"""A frozen encoder's weights, and its features of a named dataset."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from sclre import hardware
from sclre.backbones import Pretrained
from sclre.config import Config
from sclre.data import cache, images
from sclre.data.augment import normalise
from sclre.data.manifest import manifest_of
from sclre.errors import SclreError
from sclre.training.classifier import stacked

FEATURES = "features.f32"  # a row for each image, in canonical order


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


def digest(encoder: Pretrained) -> str:
    weights = hashlib.sha256()
    for tensor in (encoder.mean, encoder.std, *encoder.net.state_dict().values()):
        weights.update(tensor.cpu().numpy().tobytes())
    return weights.hexdigest()[:20]


def encode(encoder: Pretrained, batch: list[np.ndarray]) -> np.ndarray:
    with hardware.exact_inference():
        return encoder.raw(normalise(stacked(batch))).cpu().numpy()


def encode_dataset(encoder: Pretrained, config: Config, folder: Path) -> None:
    """Appends to the file, so it resumes at the last whole row."""
    data = cache.decoded(manifest_of(config.dataset), config.decoded_size)
    step, row_bytes = hardware.images_a_batch(config.image_size), 4 * len(encoder.centre)

    def enlarged(row: int) -> np.ndarray:
        return images.resized(Image.fromarray(data.pixels[row]), config.image_size)

    with (folder / FEATURES).open("ab") as file, ThreadPoolExecutor(images.DECODERS) as pool:
        done = file.tell() // row_bytes // step * step
        file.truncate(done * row_bytes)
        for start in tqdm(range(done, len(data.rows), step), "Encoding", unit="batch"):
            batch = list(pool.map(enlarged, data.rows[start : start + step]))
            file.write(encode(encoder, batch).tobytes())


def read_features(encoder: Pretrained, folder: Path) -> torch.Tensor:
    rows = np.fromfile(folder / FEATURES, np.float32)
    return torch.from_numpy(rows).view(-1, len(encoder.centre))
