"""The pretrained encoder's features as a measure of a photo."""

from functools import partial

from sclre.backbones import Pretrained
from sclre.data import images
from sclre.photos.memo import Measure
from sclre.training import pretrained


def features_of(encoder: Pretrained, size: int) -> Measure:
    name = f"features {size} {pretrained.digest(encoder)}"
    return Measure(name, partial(images.resized, size=size), partial(pretrained.encode, encoder))
