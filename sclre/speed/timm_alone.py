"""The yardstick for photos: read and encode a folder's JPEGs, and no more. It is run as a file."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

_BATCH = 16

if __name__ == "__main__":
    files, size = sorted(Path(sys.argv[1]).rglob("*.jpg")), int(sys.argv[3])
    net = timm.create_model(sys.argv[2], pretrained=True, img_size=size).eval()
    for start in range(0, len(files), _BATCH):
        batch = [Image.open(file).convert("RGB") for file in files[start : start + _BATCH]]
        pixels = np.stack([np.asarray(image.resize((size, size))) for image in batch])
        with torch.inference_mode():
            net(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
