"""Feature sharing beside scikit-learn and libsvm, on AwA1. Run it on an idle machine.

python benchmarks/sharing_speed.py > results/cpu/sharing-speed.csv
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from common import report
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from sclre.data import features
from sclre.data.manifest import manifest_of
from sclre.data.readers import Features
from sclre.sharing import AveragedChi2Kernel, chi2_distances, kernels, tasks
from sclre.sharing.protocol import split_images
from sclre.sharing.solver import Problem, Solver

GAMMA = 0.1 / 135  # what validation chooses at this size
PATIENCE = 40  # the alternation is stopped once it has taken this many times as long as the solver


def seconds(work: Callable[[], object]) -> tuple[float, object]:
    start, result = time.perf_counter(), work()
    return time.perf_counter() - start, result


def fastest(work: Callable[[], object]) -> tuple[float, object]:
    return min((seconds(work) for _ in range(3)), key=lambda timed: timed[0])


def distances(data: Features) -> list[tuple[str, float, str]]:
    counts = np.array(data.blocks["surf"][::15], float)
    chi2_distances(counts[:9])  # compiles
    rows = []
    for name, block in (("raw counts", counts), ("unit sum", kernels.unit_sum(counts))):
        x, y = block[::2].copy(), block[1::2].copy()
        theirs, expected = fastest(
            lambda x=x, y=y: -pairwise_kernels(x, y, "additive_chi2", n_jobs=-1)
        )
        ours, found = fastest(lambda x=x, y=y: chi2_distances(x, y))
        rows += [(f"{name}: scikit-learn", theirs, "seconds"), (f"{name}: sclre", ours, "seconds")]
        rows += [(f"{name}: speed-up", theirs / ours, "times")]
        rows += [(f"{name}: error", abs(found - expected).max() / expected.mean(), "of the mean")]
    return rows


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


def solver(data: Features) -> list[tuple[str, float, str]]:
    train = split_images(data.labels, 10, 0)[0]
    blocks, labels = [rows[train] for rows in data.blocks.values()], data.labels[train]
    kernel = AveragedChi2Kernel([rows.shape[1] for rows in blocks]).fit_transform(np.hstack(blocks))
    signs = tasks.signs(tasks.as_tasks(labels), tasks.as_tasks(data.attributes)[labels])
    problem = Problem(signs, GAMMA)
    ours, found = seconds(lambda: Solver(torch.from_numpy(kernel)).solve(problem, 1e-3))
    optimum = Solver(torch.from_numpy(kernel)).solve(problem, 1e-4, start=found).objective
    given = kernel.astype(float), signs.double().numpy(), optimum * 1.001, PATIENCE * ours
    theirs, (passes, value) = seconds(lambda: alternate(*given))
    return [
        (f"solver, {len(signs)} images and {signs.shape[1]} tasks", ours, "seconds"),
        ("solver", found.objective / optimum - 1, "above the optimum"),
        (f"libsvm alternation, {passes} passes", theirs, "seconds"),
        ("libsvm alternation", value / optimum - 1, "above the optimum"),
        ("solver: speed-up", theirs / ours, "times"),
    ]


if __name__ == "__main__":
    awa = features.load(manifest_of("awa1"))[0]
    report(distances(awa) + solver(awa))
