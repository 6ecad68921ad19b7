"""The distances between all of a dataset's images: computed once, and kept on disk."""

from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from sklearn.metrics.pairwise import cosine_distances
from torch import Tensor
from tqdm import tqdm

from sclre import paths
from sclre.data.readers import Features
from sclre.sharing import kernels
from sclre.sharing.distances import chi2_distances
from sclre.sharing.memory import require_memory

# Distances lie between 0 and 2, so sixteen bits hold them to 1.6e-5.
_LEVEL = 2 / 65535
_BAND, _ROWS = 1024, 32


class Distances:
    def __init__(self, features: Features, fingerprint: str) -> None:
        self.count, folder = len(features.labels), folder_of(fingerprint)
        self.files = [folder / kind for kind in features.blocks]
        with FileLock(folder / "lock"):
            paths.remove_drafts(folder)
            for file, rows in zip(self.files, features.blocks.values(), strict=True):
                if not file.exists() or file.stat().st_size != 2 * self.count**2:
                    _write(file, rows, features.histograms)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> Tensor:
        """(features, rows, columns). Rows are read, not mapped, so that they leave memory again."""
        levels = np.empty((len(self.files), len(rows), len(columns)), np.float32)
        line = np.empty(self.count, np.uint16)
        for path, matrix in zip(self.files, levels, strict=True):
            with path.open("rb") as file:
                for row, out in zip(rows, matrix, strict=True):
                    file.seek(int(row) * line.nbytes)
                    file.readinto(line.data)
                    out[:] = line.take(columns)
        return torch.from_numpy(levels).mul_(_LEVEL)

    def kernel(self, mixture: kernels.Mixture, rows: np.ndarray, columns: np.ndarray) -> Tensor:
        kernel = torch.empty(len(rows), len(columns))
        for start in range(0, len(rows), _ROWS):
            kernel[start : start + _ROWS] = mixture(
                self.between(rows[start : start + _ROWS], columns)
            )
        return kernel


def folder_of(fingerprint: str) -> Path:
    return paths.cache_root() / "distances" / fingerprint[:20]


def _write(file: Path, rows: np.ndarray, histograms: bool) -> None:
    require_memory(2 * len(rows) ** 2, f"The distances between {len(rows):,} images")
    rows = kernels.unit_sum(rows) if histograms else rows
    distance = chi2_distances if histograms else cosine_distances
    levels = np.empty((len(rows), len(rows)), np.uint16)
    for start in tqdm(range(0, len(rows), _BAND), f"Distances of {file.name}", leave=False):
        band = np.rint(distance(rows[start : start + _BAND], rows[start:]) / _LEVEL).clip(0, 65535)
        levels[start : start + _BAND, start:] = band
        levels[start:, start : start + _BAND] = band.T
    with paths.staged(file) as draft:
        draft.write_bytes(levels.data)
