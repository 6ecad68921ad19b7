"""Chi-square distances between histograms."""

import numba
import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.metrics.pairwise import check_pairwise_arrays
from sklearn.utils.validation import check_non_negative

from sclre.sharing.memory import require_memory

_ROWS = 32  # of Y, kept in the cache while X passes by
_BINS = 2048  # pairs of bins that are summed in single precision before they join the total
# With values in this range, a product of three neither overflows nor vanishes in single precision.
_LARGEST, _SMALLEST = 2.0**20, 2.0**-40


def chi2_distances(X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
    """The sum of (x - y)^2 / (x + y) for each row of X and each of Y, or of X again.

    A bin that is empty in both adds nothing. The error is under 1e-5 of the mean distance.
    """
    x, y = check_pairwise_arrays(X, Y, accept_sparse=False)
    for rows in (x, y):
        check_non_negative(rows, "chi2_distances")
    require_memory(x.itemsize * len(x) * len(y), f"{len(x):,} by {len(y):,} distances")
    scale = (float(max(x.max(), y.max())) or 1.0) / _LARGEST
    # Rows that are all nearly equal differ in digits that single precision would round away.
    sample = np.vstack([rows[:: len(rows) // 16 + 1] for rows in (x, y)]) / scale
    dtype = np.float32 if sample.std(0).sum() > 0.05 * sample.mean(0).sum() else np.float64
    distances = np.zeros((len(x), len(y)), x.dtype)
    left = _halves(x, scale, dtype)
    _share_threads_with_torch()
    _fill(left, left if x is y else _halves(y, scale, dtype), x is y, scale, distances)
    return distances


def _share_threads_with_torch() -> None:
    """numba ignores OMP_NUM_THREADS, and on starting sets torch's thread count to its own."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)


def _halves(rows: np.ndarray, scale: float, dtype: type) -> np.ndarray:
    """Scaled, never zero, and shaped (rows, 2, bins / 2)."""
    count, bins = rows.shape
    padded = np.zeros((count, bins + bins % 2), dtype)
    np.divide(rows, np.float64(scale), out=padded[:, :bins])
    padded += _SMALLEST
    return padded.reshape(count, 2, -1)


@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", cache=True)
def _distance(x0: np.ndarray, x1: np.ndarray, y0: np.ndarray, y1: np.ndarray) -> float:
    """Two bins share a division, which is the slow step."""
    total = x0[0] - x0[0]  # a zero of the same precision
    for k in range(len(x0)):
        a, b, s, t = x0[k] - y0[k], x1[k] - y1[k], x0[k] + y0[k], x1[k] + y1[k]
        total += (a * a * t + b * b * s) / (s * t)
    return total


@numba.njit(parallel=True, cache=True)
def _fill(x: np.ndarray, y: np.ndarray, symmetric: bool, scale: float, out: np.ndarray) -> None:
    blocks = -(-len(y) // _ROWS)
    for turn in numba.prange(blocks):
        # Short and long blocks of a triangle take turns, so that the threads finish together.
        half: int = numba.int64(turn) // 2  # type: ignore[assignment]
        first = (half if turn % 2 else blocks - 1 - half) * _ROWS
        for i in range(first if symmetric else 0, len(x)):
            for j in range(first, min(first + _ROWS, i if symmetric else len(y))):
                total = 0.0
                for start in range(0, x.shape[2], _BINS):
                    bins = slice(start, start + _BINS)
                    total += _distance(x[i, 0, bins], x[i, 1, bins], y[j, 0, bins], y[j, 1, bins])
                out[i, j] = total * scale
                if symmetric:
                    out[j, i] = total * scale
