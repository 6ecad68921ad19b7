"""Augmentation of a whole batch at once, yet different for each image.

Each transform is a function of the images and of uniform noise, a row for each image. The noise is
drawn once an epoch, which makes runs resumable and keeps random numbers out of the step.
"""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

NOISE = 11  # columns: flip, 2 of position, 2 of crop shape or cutout, 6 of colour
MEAN, STD = 0.48, 0.27
_TO_YIQ = ((0.299, 0.587, 0.114), (0.596, -0.274, -0.322), (0.211, -0.523, 0.312))


def normalise(images: Tensor) -> Tensor:
    """From pixel values of 0 to 255 to what a backbone reads."""
    scaled = images.float().sub(255 * MEAN).div_(255 * STD)
    return scaled.contiguous(memory_format=torch.channels_last)


def augment(
    images: Tensor,
    noise: Tensor,
    flip: bool = False,
    shift: int = 0,
    crop: bool = False,
    colour: bool = False,
    cutout: int = 0,
) -> Tensor:
    if flip:
        images = torch.where(noise[:, 0, None, None, None] < 0.5, images.flip(3), images)
    if crop:
        images = _resized_crop(images.float(), noise[:, 1:5])
    elif shift:
        images = _shifted(images, noise[:, 1:3], shift)
    if colour:
        images = _recoloured(images.float(), noise[:, 5:])
    images = normalise(images)
    if cutout:
        images.masked_fill_(_squares(noise[:, 3:5], images.shape[2], cutout), 0)
    return images


def _squares(noise: Tensor, size: int, side: int) -> Tensor:
    """A mask for each image: a square about a random pixel, so it may overhang the edge."""
    start = (noise * size).long() - side // 2
    offset = torch.arange(size, device=noise.device) - start[..., None]
    inside = (offset >= 0) & (offset < side)
    return inside[:, 0, None, :, None] & inside[:, 1, None, None, :]


def _shifted(images: Tensor, noise: Tensor, most: int) -> Tensor:
    count, _, size, _ = images.shape
    offset = (noise * (2 * most + 1)).long() - most
    source = (offset[..., None] + torch.arange(size, device=images.device)).clamp(0, size - 1)
    each = torch.arange(count, device=images.device)[:, None, None]
    picked = images.permute(0, 2, 3, 1)[each, source[:, 0, :, None], source[:, 1, None, :]]
    return picked.permute(0, 3, 1, 2)


def _resized_crop(images: Tensor, noise: Tensor) -> Tensor:
    """SimCLR's crop: 20 to 100% of the area, with sides from 3:4 to 4:3."""
    area, aspect = 0.2 + 0.8 * noise[:, 2], (4 / 3) ** (2 * noise[:, 3] - 1)
    sides = torch.stack([area * aspect, area / aspect], 1).sqrt().clamp(max=1)
    centre = (1 - sides) * (2 * noise[:, :2] - 1)
    transform = torch.cat([torch.diag_embed(sides), centre[..., None]], 2)
    grid = F.affine_grid(transform, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


@functools.cache
def _yiq(device: torch.device) -> tuple[Tensor, Tensor]:
    """Kept on the device: a CUDA graph cannot copy from the host."""
    matrix = torch.tensor(_TO_YIQ)
    return matrix.to(device), matrix.inverse().to(device)


def _recoloured(images: Tensor, noise: Tensor) -> Tensor:
    """Jitter 80% of images (brightness, contrast, saturation 0.4; hue 0.1), and grey 20%.

    In YIQ all five are linear, so they fold into one 3 x 3 matrix an image.
    """
    amount = (2 * noise[:, :4] - 1) * (noise[:, 4:5] < 0.8)
    brightness, contrast, saturation = (1 + 0.4 * amount[:, :3]).unbind(1)
    angle, chroma = 0.1 * math.tau * amount[:, 3], saturation * (noise[:, 5] >= 0.2)
    cos, sin, zero = chroma * angle.cos(), chroma * angle.sin(), torch.zeros_like(angle)
    turn = torch.stack([zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos], 1).view(-1, 3, 3)
    to_yiq, from_yiq = _yiq(images.device)
    mix = from_yiq @ turn @ to_yiq
    pixels = images.permute(0, 2, 3, 1).flatten(1, 2)
    mean_luma = pixels.mean(1) @ to_yiq[0]
    offset = (brightness * (1 - contrast) * mean_luma)[:, None, None]
    pixels = torch.baddbmm(offset, pixels, (brightness * contrast)[:, None, None] * mix.mT)
    return pixels.clamp_(0, 255).unflatten(1, images.shape[2:]).permute(0, 3, 1, 2)
