"""The second paper's mathematics, against cvxpy, scikit-learn and the paper's own algorithm."""

import cvxpy as cp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel

from sclre.sharing import AveragedChi2Kernel, FeatureSharingClassifier, chi2_distances, substitution
from sclre.sharing.methods import attribute_posterior
from sclre.sharing.solver import Problem, Solver


def tasks_with_shared_features(seed, images=40, length=8, count=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(images, length)) + 1
    scores = X @ rng.normal(size=(length, 2)) @ rng.normal(size=(2, count))
    scores += rng.normal(size=scores.shape)
    return X, np.where(scores > np.quantile(scores, 0.7, axis=0), 1.0, -1.0)


def explicit_optimum(X, signs, gamma, sharing=True):
    W, b = cp.Variable((X.shape[1], signs.shape[1])), cp.Variable((1, signs.shape[1]))
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(signs, X @ W + np.ones((len(X), 1)) @ b)))
    norm = cp.square(cp.normNuc(W)) if sharing else cp.sum_squares(W)
    return cp.Problem(cp.Minimize(loss + gamma * norm)).solve(cp.CLARABEL), W.value, b.value


def solve(X, signs, gamma, sharing=True, **options):
    return Solver(torch.tensor(X @ X.T)).solve(
        Problem(torch.tensor(signs), gamma, sharing), **options
    )


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize(("gamma", "length"), [(0.03, 8), (1, 8), (30, 8), (1, 3)])
def test_the_objective_is_cvxpys_optimum(gamma, length, sharing):
    X, signs = tasks_with_shared_features(0, length=length)
    found = solve(X, signs, gamma, sharing, tol=1e-4)
    assert found.objective == pytest.approx(explicit_optimum(X, signs, gamma, sharing)[0], 1e-4)


@pytest.mark.parametrize("steps", [1, 3, 10])
def test_an_early_stop_warns_and_its_gap_bounds_the_error(steps):
    X, signs = tasks_with_shared_features(1)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        found = solve(X, signs, 0.5, tol=1e-9, max_steps=steps)
    optimum = explicit_optimum(X, signs, 0.5)[0]
    assert found.objective * (1 - found.gap) <= optimum <= found.objective


@given(st.integers(0, 1000), st.floats(0.05, 20), st.sampled_from([1e-3, 1, 1e3]))
def test_the_objective_is_the_papers_at_the_best_rotation(seed, gamma, scale):
    X, signs = tasks_with_shared_features(seed, images=20)
    X, gamma = X * scale, gamma * scale**2
    found = solve(X, signs, gamma)
    W = X.T @ found.coefficients.numpy()
    theta = np.linalg.svd(W)[0].T @ W
    loss = np.square(np.maximum(0, 1 - signs * (X @ W + found.bias.numpy()))).sum()
    paper = loss + gamma * np.linalg.norm(theta, axis=1).sum() ** 2
    assert found.objective == pytest.approx(paper, 1e-5) and 0 <= found.gap + 1e-9 <= 1e-3


def test_a_warm_start_at_the_optimum_stops_at_once():
    X, signs = tasks_with_shared_features(2)
    cold = solve(X, signs, 0.1, tol=1e-6)
    assert solve(X, signs, 0.1, tol=1e-3, start=cold).steps == 10 < cold.steps


def test_the_kernel_form_is_the_explicit_linear_form():
    X, attributes = tasks_with_shared_features(3, images=60)
    train, y = X[:45], X[:45, :3].argmax(1)
    signs = np.hstack([2 * np.eye(3)[y] - 1, attributes[:45]])
    _, W, b = explicit_optimum(train, signs, 0.7)
    for kernel, rows in (("linear", X), ("precomputed", X @ train.T)):
        model = FeatureSharingClassifier(gamma=0.7, kernel=kernel, tol=1e-7)
        model.fit(rows[:45], y, auxiliary=attributes[:45])
        np.testing.assert_allclose(model.decision_function(rows), (X @ W + b)[:, :3], atol=2e-3)


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(1, 70), st.sampled_from([1, 2, 7, 252, 5001])),
    scale=st.sampled_from([1e-30, 1e-4, 1, 3e4, 1e30]),
    offset=st.sampled_from([0, 0, 100, 1e6]),
)
def test_distances_are_scikit_learns(seed, shape, scale, offset):
    rng = np.random.default_rng(seed)
    X, Y = (scale * (offset + rng.poisson(0.8, (n, shape[1]))) for n in (shape[0], 37))
    for other in (Y, None):
        expected, found = -additive_chi2_kernel(X * 1.0, other), chi2_distances(X, other)
        assert np.abs(found - expected).max() <= 1e-5 * expected.mean() and found.min() >= 0


def test_empty_and_equal_rows_are_at_no_distance():
    X = np.array([[0, 0, 0], [0, 0, 0], [3, 0, 1], [3, 0, 1]], np.float32)
    np.testing.assert_allclose(
        chi2_distances(X, X.copy()), np.kron([[0, 4], [4, 0]], np.ones((2, 2))), 1e-6
    )


def test_the_kernel_averages_over_features_with_widths_from_training_rows():
    X = np.random.default_rng(0).poisson(3, (30, 9)).astype(float)
    expected = 0
    for block in (X[:, :4], X[:, 4:]):
        block = block / block.sum(1, keepdims=True)
        width = -additive_chi2_kernel(block[:20]).sum() / (20 * 19)
        expected += chi2_kernel(block[20:], block[:20], gamma=1 / width) / 2
    np.testing.assert_allclose(
        AveragedChi2Kernel([4, 5]).fit(X[:20]).transform(X[20:]), expected, 1e-5
    )


def test_attribute_prediction_is_lamperts_product():
    has = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]], bool)
    p, prior = np.array([0.9, 0.3, 0.6]), has.mean(0)
    expected = [np.prod(np.where(row, p / prior, (1 - p) / (1 - prior))) for row in has]
    np.testing.assert_allclose(
        np.exp(attribute_posterior(np.log(p / (1 - p))[None], has))[0], expected
    )


def test_single_precision_certifies_a_solution_of_low_rank():
    X, signs = tasks_with_shared_features(4, images=200, count=4)
    kernel, repeated = torch.tensor(np.exp(X @ X.T / 30)), torch.tensor(signs).repeat(1, 30)
    single, double = (
        Solver(k).solve(Problem(repeated, 0.01), 1e-4) for k in (kernel.float(), kernel)
    )
    assert single.gap <= 1e-4 and single.objective == pytest.approx(double.objective, 1e-4)


@pytest.mark.parametrize("size", [1, 7, 8, 9, 30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_substitution_by_bands_inverts_the_product(size, dtype, monkeypatch):
    monkeypatch.setattr(substitution, "_BAND", 8)
    rows = torch.randn(size, size + 3, generator=torch.Generator().manual_seed(0), dtype=dtype)
    matrix, x = rows @ rows.T / size + torch.eye(size), rows[:, :3]
    solved = substitution.Substitution(torch.linalg.cholesky(matrix)).solve(matrix @ x)
    torch.testing.assert_close(solved, x)
