"""One way from a file, a PIL image or an array to RGB pixels, for training and for prediction."""

import io
import os

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from sclre.errors import DataError

register_heif_opener()

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm"}
SUFFIXES |= {".heic", ".heif", ".avif"}
MAX_PIXELS = 80_000_000
DECODERS = min(4, os.cpu_count() or 1)  # threads; each holds one photo at its full size
# Whatever a file is called, only these are tried. Pillow hands some others to outside programs.
_FORMATS = sorted(
    {kind for suffix, kind in Image.registered_extensions().items() if suffix in SUFFIXES}
)


def open_rgb(source: Source) -> Image.Image:
    """The image upright, in 8-bit RGB, with transparent parts on white."""
    try:
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source))
        if isinstance(source, Image.Image):
            return _to_rgb(source)
        with Image.open(
            io.BytesIO(source) if isinstance(source, bytes) else source, "r", _FORMATS
        ) as image:
            return _to_rgb(image)
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise DataError(f"not a readable image: {error}") from error


def resized(image: Image.Image, size: int) -> np.ndarray:
    """(size, size, 3) uint8. The whole image is kept, so an oblong one is squeezed."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not array.size:
        raise ValueError(f"an array must be (H, W), (H, W, 3) or (H, W, 4), not {array.shape}")
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise ValueError(f"an array must be uint8, or floats from 0 to 1, not other {array.dtype}")
    return Image.fromarray(array)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width} x {image.height} is over {MAX_PIXELS:,} pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
