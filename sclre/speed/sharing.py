"""Feature sharing beside scikit-learn and libsvm, on the same cores."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from sclre.data.readers import Features
from sclre.sharing import AveragedChi2Kernel, chi2_distances, tasks
from sclre.sharing.protocol import split_images
from sclre.sharing.solver import Problem, Solver
from sclre.speed.bench import Bench

GAMMA = 0.1 / 135  # what validation chooses for a tenth of AwA1
PATIENCE = 40  # the alternation is stopped once it has taken this many times as long as the solver


def _timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The shortest time, and the result."""
    seconds = []
    for _ in range(repeats):
        start, result = time.perf_counter(), work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def distances(bench: Bench, histograms: np.ndarray) -> None:
    x, y = (np.array(histograms[start::2], float) for start in (0, 1))
    chi2_distances(x[:9])  # compiles
    theirs, expected = _timed(lambda: -pairwise_kernels(x, y, "additive_chi2", n_jobs=-1), 3)
    ours, found = _timed(lambda: chi2_distances(x, y), 3)
    work = "chi-square distances", f"{len(x):,} rows of {x.shape[1]:,} bins"
    error = abs(found - expected).max() / expected.mean()
    bench.add(*work, "scikit-learn", theirs, yardstick=True)
    bench.add(*work, "Python", ours, note=f"differs by at most {error:.0e} of the mean")


def objective(
    kernel: np.ndarray, signs: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> float:
    outputs = kernel @ weights
    norm = np.sqrt(np.linalg.eigvalsh(weights.T @ outputs).clip(0)).sum()
    return np.square((1 - signs * (outputs + bias)).clip(0)).sum() + GAMMA * norm**2


def alternate(
    kernel: np.ndarray, signs: np.ndarray, goal: float, limit: float
) -> tuple[int, float]:
    """Argyriou's alternation with one libsvm a task, on all cores. Returns passes and objective."""
    start, (images, count) = time.perf_counter(), signs.shape
    values, vectors = np.linalg.eigh(kernel)
    basis, inverse = vectors * values**0.5, vectors * values**-0.5  # rows of `basis` are features
    # D = U diag(scale) U' + rest I. The first D shares nothing, at the size that suits the tasks.
    rotation, scale, rest = np.zeros((images, 1)), np.zeros(1), 1 / count
    passes, value = 0, np.inf
    while value > goal and time.perf_counter() - start < limit:
        projected = basis @ rotation
        shared = ((projected * scale) @ projected.T + rest * kernel) / (2 * GAMMA)
        ridged = shared + np.eye(images) / 2  # with a very large C, this squares the hinge
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            fits = list(
                pool.map(lambda y, k=ridged: SVC(C=1e8, kernel="precomputed").fit(k, y), signs.T)
            )
        duals = np.zeros_like(signs)
        for task, fit in enumerate(fits):
            duals[fit.support_, task] = fit.dual_coef_[0]
        pull = basis.T @ duals
        w = ((rotation * scale) @ (rotation.T @ pull) + rest * pull) / (2 * GAMMA)
        value = objective(kernel, signs, inverse @ w, np.array([fit.intercept_[0] for fit in fits]))
        passes += 1
        rotation, singular, _ = np.linalg.svd(w, full_matrices=False)
        floor = singular[0] * max(0.02 * 0.7**passes, 1e-6)  # the smoothing, lowered each pass
        smoothed = np.hypot(singular, floor)
        scale, rest = (smoothed - floor) / smoothed.sum(), floor / smoothed.sum()
    return passes, value


def solver(bench: Bench, data: Features, share: int) -> None:
    """To within 1e-3 of the optimum, on `share` percent of the images."""
    train = split_images(data.labels, share, 0)[0]
    blocks, labels = [rows[train] for rows in data.blocks.values()], data.labels[train]
    kernel = AveragedChi2Kernel([rows.shape[1] for rows in blocks]).fit_transform(np.hstack(blocks))
    signs = tasks.signs(tasks.as_tasks(labels), tasks.as_tasks(data.attributes)[labels])
    problem = Problem(signs, GAMMA)
    ours, found = _timed(lambda: Solver(torch.from_numpy(kernel)).solve(problem, 1e-3))
    optimum = Solver(torch.from_numpy(kernel)).solve(problem, 1e-4, start=found).objective
    given = kernel.astype(float), signs.double().numpy(), optimum * 1.001, PATIENCE * ours
    theirs, (passes, value) = _timed(lambda: alternate(*given))
    work = "sharing solver", f"{len(signs):,} images, {signs.shape[1]} tasks"
    note = f"{value / optimum - 1:.0e} above the optimum after {passes} passes"
    bench.add(*work, "libsvm, alternating", theirs, yardstick=True, note=note)
    bench.add(*work, "Python", ours, note=f"{found.objective / optimum - 1:.0e} above the optimum")
