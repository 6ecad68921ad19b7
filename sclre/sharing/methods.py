"""The compared methods, each with its one setting chosen on validation data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from torch import Tensor

from sclre.sharing import tasks
from sclre.sharing.solver import Problem, Solution, Solver

# Every method walks down this list until its validation accuracy falls. A strength is gamma times
# the number of tasks that share, or 1 / C for libsvm, whose hinge is not squared.
STRENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01)
_SEARCH_GAP, _FINAL_GAP = 1e-2, 1e-3

Predictor = Callable[[Tensor], np.ndarray]  # from the kernel with the training images
Fitted = tuple[Predictor, dict[str, Any]]


@dataclass
class Split:
    """All that a method may see. The test images are not in it."""

    kernel: Tensor
    labels: np.ndarray  # from 0
    auxiliary: np.ndarray  # (training images, tasks)
    val_kernel: Tensor
    val_labels: np.ndarray

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.kernel)

    @property
    def main(self) -> np.ndarray:
        return self.labels[:, None] == np.arange(self.labels.max() + 1)


def svm(split: Split) -> Fitted:
    """No sharing: libsvm's multi-class SVM, which is one against one."""
    kernel = split.kernel.double().numpy()

    def fit(strength: float) -> Predictor:
        model = SVC(C=1 / strength, kernel="precomputed").fit(kernel, split.labels)
        return lambda rows: np.concatenate([model.predict(part) for part in rows.split(1024)])

    return _search(split, fit)


def one_vs_rest(split: Split) -> Fitted:
    """The control: the sharing methods' loss and tasks, without the sharing."""
    return _squared_hinge(split, tasks.signs(split.main), False, _largest_output)


def same_level(split: Split) -> Fitted:
    return _squared_hinge(split, tasks.signs(split.main), True, _largest_output)


def auxiliary(split: Split) -> Fitted:
    return _squared_hinge(split, tasks.signs(split.main, split.auxiliary), True, _largest_output)


def dap(split: Split) -> Fitted:
    """Direct Attribute Prediction (Lampert et al. 2009), from independent attribute classifiers."""
    return _squared_hinge(
        split, tasks.signs(split.main[:, :0], split.auxiliary), False, _by_attributes
    )


def _largest_output(split: Split, signs: Tensor, solution: Solution) -> Predictor:
    return lambda rows: solution.outputs(rows)[:, : split.labels.max() + 1].argmax(1).numpy()


def _by_attributes(split: Split, signs: Tensor, solution: Solution) -> Predictor:
    has = signs.numpy()[split.main.argmax(0)] > 0  # (classes, attributes)
    outputs = solution.outputs(split.val_kernel).double().numpy()
    platt = [
        LogisticRegression(alpha=1e-4).fit(output[:, None], truth)
        for output, truth in zip(outputs.T, has[split.val_labels].T, strict=True)
    ]
    slopes, offsets = np.array([(fit.coef_.item(), fit.intercept_.item()) for fit in platt]).T
    return lambda rows: attribute_posterior(
        solution.outputs(rows).numpy() * slopes + offsets, has
    ).argmax(1)


def attribute_posterior(logits: np.ndarray, has: np.ndarray) -> np.ndarray:
    """For each class, the log of the product of p(a | x) / p(a) over its attributes' values."""
    prior = has.mean(0)
    present, absent = log_expit(logits) - np.log(prior), log_expit(-logits) - np.log1p(-prior)
    return present @ has.T + absent @ ~has.T


def _squared_hinge(
    split: Split, signs: Tensor, sharing: bool, read: Callable[[Split, Tensor, Solution], Predictor]
) -> Fitted:
    solutions: dict[float, Solution] = {}

    def problem(strength: float) -> Problem:
        return Problem(signs, strength / (signs.shape[1] if sharing else 1), sharing)

    def fit(strength: float) -> Predictor:
        start = next(reversed(solutions.values()), None)
        solutions[strength] = split.solver.solve(problem(strength), _SEARCH_GAP, start=start)
        return read(split, signs, solutions[strength])

    details = _search(split, fit)[1]
    chosen = details["strength"]
    final = split.solver.solve(problem(chosen), _FINAL_GAP, start=solutions[chosen])
    details |= {"gamma": problem(chosen).gamma, "duality_gap": round(final.gap, 6)}
    details["steps"] = final.steps + sum(solution.steps for solution in solutions.values())
    details["spectrum"] = final.spectrum.round(decimals=3).tolist()
    return read(split, signs, final), details


def _search(split: Split, fit: Callable[[float], Predictor]) -> Fitted:
    predictors, accuracy = {}, {}
    for strength in STRENGTHS:
        predictors[strength] = fit(strength)
        right = predictors[strength](split.val_kernel) == split.val_labels
        accuracy[strength] = round(100 * right.mean().item(), 3)
        if accuracy[strength] < max(accuracy.values()):
            break
    best = max(accuracy, key=accuracy.__getitem__)
    return predictors[best], {"strength": best, "trials": list(accuracy.items())}


METHODS = {
    "svm": svm,
    "dap": dap,
    "one-vs-rest": one_vs_rest,
    "same-level": same_level,
    "auxiliary": auxiliary,
    "ours": one_vs_rest,  # on the learned kernel
}
