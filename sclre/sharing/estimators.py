"""Feature sharing as scikit-learn estimators."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import Tags, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from sclre.errors import InputError, unknown
from sclre.sharing import kernels, tasks
from sclre.sharing.distances import chi2_distances
from sclre.sharing.memory import require_memory
from sclre.sharing.solver import Problem, Solver

_FLOATS = [np.float64, np.float32]
_ROWS = 1024  # of a kernel, made at once


class AveragedChi2Kernel(TransformerMixin, BaseEstimator):
    """Maps histograms to their kernel with the training rows, as `kernel="precomputed"` takes it.

    `blocks` are the lengths of the histograms that stand side by side in a row; None means one.
    Each is scaled to unit sum and has a kernel of its own, whose width is the mean distance between
    training rows.
    """

    def __init__(self, blocks: Sequence[int] | None = None) -> None:
        self.blocks = blocks

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.rows_ = self._split(X, reset=True)
        sample = [rows[kernels.sample_of(len(rows))] for rows in self.rows_]
        self.mixture_ = kernels.averaged(self._distances(sample, sample))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        blocks = self._split(X, reset=False)
        shape = len(blocks[0]), len(self.rows_[0])
        require_memory(blocks[0].itemsize * shape[0] * shape[1], f"A kernel of {shape[0]:,} rows")
        kernel = np.empty(shape, blocks[0].dtype)
        for start in range(0, len(kernel), _ROWS):
            chunk = [rows[start : start + _ROWS] for rows in blocks]
            kernel[start : start + _ROWS] = self.mixture_(self._distances(chunk, self.rows_))
        return kernel

    def _split(self, X: ArrayLike, reset: bool) -> list[np.ndarray]:
        rows = validate_data(self, X, reset=reset, dtype=_FLOATS)
        check_non_negative(rows, "the chi-square kernel")
        lengths = [rows.shape[1]] if self.blocks is None else list(self.blocks)
        if sum(lengths) != rows.shape[1] or min(lengths) < 1:
            raise InputError(
                f"blocks={lengths} must be positive and sum to {rows.shape[1]} columns."
            )
        return [kernels.unit_sum(block) for block in np.hsplit(rows, np.cumsum(lengths)[:-1])]

    def _distances(self, left: list[np.ndarray], right: list[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(list(map(chi2_distances, left, right))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class _GaussianKernel(AveragedChi2Kernel):
    def _split(self, X: ArrayLike, reset: bool) -> list[np.ndarray]:
        return [validate_data(self, X, reset=reset, dtype=np.float64, copy=True)]

    def _distances(self, left: list[np.ndarray], right: list[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(euclidean_distances(left[0], right[0], squared=True)[None])


class FeatureSharingClassifier(ClassifierMixin, BaseEstimator):
    """One-against-rest classifiers that share a feature space with each other and with other tasks.

    auxiliary: each class's superclass or binary attributes, as a dict, Series or DataFrame keyed
        by class. Labels that vary within a class, such as subclasses, go to `fit` instead.
    gamma: the weight of the norm. "auto" is 0.1, over the number of tasks if they share.
    kernel: "chi2" (for histograms; see AveragedChi2Kernel), "rbf", "linear" or "precomputed".
    sharing: False gives independent classifiers with the same loss.
    tol: the duality gap to stop at, as a share of the objective.

    After `fit`, `spectrum_` holds the singular values of the shared space; `objective_`,
    `duality_gap_` and `n_iter_` say how the solver ended.
    """

    def __init__(
        self,
        auxiliary: Any = None,
        *,
        gamma: float | str = "auto",
        kernel: str = "chi2",
        blocks: Sequence[int] | None = None,
        sharing: bool = True,
        tol: float = 1e-3,
        max_iter: int = 2000,
    ) -> None:
        self.auxiliary = auxiliary
        self.gamma = gamma
        self.kernel = kernel
        self.blocks = blocks
        self.sharing = sharing
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, auxiliary: ArrayLike | None = None) -> Self:
        """`auxiliary` has a name, or a row of binary attributes, for each row of X."""
        self._check_parameters()
        rows, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("Two classes at least are needed, and y has one class.")
        signs = tasks.signs(tasks.as_tasks(labels), *self._auxiliary_tasks(labels, auxiliary))
        # The kernel, its centred copy and its factor, in double precision.
        require_memory(3 * 8 * len(rows) ** 2, f"Training on {len(rows):,} images")
        if self.kernel == "linear":
            self.mean_ = rows.mean(0, dtype=np.float64)
        elif self.kernel != "precomputed":
            kind = AveragedChi2Kernel if self.kernel == "chi2" else _GaussianKernel
            self.transformer_ = kind(self.blocks).fit(rows)
        mapped = self._mapped(rows)
        kernel = mapped @ mapped.T if self.kernel == "linear" else mapped
        if kernel.shape != (len(rows),) * 2 or not kernel.allclose(kernel.T, 1e-4, 1e-6):
            raise InputError(
                f"A precomputed kernel must be square and symmetric: got {rows.shape}."
            )
        auto = 0.1 / (signs.shape[1] if self.sharing else 1)
        problem = Problem(signs, auto if self.gamma == "auto" else float(self.gamma), self.sharing)
        found = Solver(kernel).solve(problem, self.tol, self.max_iter)
        main = found.coefficients[:, : len(self.classes_)]
        self.weights_ = (mapped.T @ main if self.kernel == "linear" else main).numpy()
        self.intercept_ = found.bias[: len(self.classes_)].numpy()
        self.spectrum_, self.objective_ = found.spectrum.numpy(), found.objective
        self.duality_gap_, self.n_iter_ = found.gap, found.steps
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=_FLOATS)
        chunks = [rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]
        scores = np.vstack([self._mapped(chunk).numpy() @ self.weights_ for chunk in chunks])
        scores += self.intercept_
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def _mapped(self, rows: np.ndarray) -> torch.Tensor:
        """What `weights_` multiplies: the centred rows, or their kernel with the training rows."""
        if self.kernel == "linear":
            return torch.from_numpy(rows - self.mean_)
        if self.kernel == "precomputed":
            return torch.tensor(np.ascontiguousarray(rows), dtype=torch.float64)
        return torch.from_numpy(self.transformer_.transform(rows)).double()

    def _auxiliary_tasks(self, labels: np.ndarray, of_rows: Any) -> list[np.ndarray]:
        found = []
        if self.auxiliary is not None:
            found.append(tasks.as_tasks(tasks.of_classes(self.auxiliary, self.classes_))[labels])
        if of_rows is not None:
            found.append(tasks.as_tasks(of_rows))
            if len(found[-1]) != len(labels):
                raise InputError(f"auxiliary has {len(found[-1])} rows, and X has {len(labels)}.")
        return found

    def _check_parameters(self) -> None:
        if self.kernel not in (valid := ("chi2", "rbf", "linear", "precomputed")):
            raise unknown("kernel", self.kernel, valid)
        if self.blocks is not None and self.kernel != "chi2":
            raise InputError('blocks are for kernel="chi2" only.')
        for name in ("tol",) if self.gamma == "auto" else ("tol", "gamma"):
            if not np.isfinite(check_scalar(getattr(self, name), name, Real, min_val=1e-300)):
                raise InputError(f"{name} must be finite.")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.sharing, "sharing", (bool, np.bool_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.kernel == "chi2"
        tags.input_tags.pairwise = self.kernel == "precomputed"
        # Scaling rows to unit sum folds scikit-learn's two-column test data onto a line.
        tags.classifier_tags.poor_score = self.kernel == "chi2"
        return tags
