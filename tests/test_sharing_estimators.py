import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from sclre.sharing import AveragedChi2Kernel, FeatureSharingClassifier, chi2_distances

X, Y = (part[:150] for part in load_digits(return_X_y=True))
NAMES = np.array(list("jihgfedcba"))  # sorted, they run against the digits
ATTRIBUTES = (np.arange(10)[:, None] >> np.arange(4)) & 1


@pytest.mark.parametrize(
    "estimator",
    [
        AveragedChi2Kernel(),
        *(FeatureSharingClassifier(kernel=k) for k in ("chi2", "rbf", "linear", "precomputed")),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_pipeline_in_a_grid_search_with_labels_for_each_image():
    pipeline = make_pipeline(
        AveragedChi2Kernel([32, 32]), FeatureSharingClassifier(kernel="precomputed")
    )
    search = GridSearchCV(pipeline, {"featuresharingclassifier__gamma": [100, 0.01]}, cv=2)
    search.fit(X, Y % 2, featuresharingclassifier__auxiliary=Y)
    assert search.best_index_ == 1 and search.best_score_ > 0.85
    assert len(search.best_estimator_[-1].spectrum_) == 12


def test_every_way_to_give_attributes_is_the_same():
    frame = pd.DataFrame(ATTRIBUTES, NAMES)
    constant = np.hstack([ATTRIBUTES, np.ones((10, 1)), np.zeros((10, 1))])
    models = [
        FeatureSharingClassifier(ATTRIBUTES).fit(X, Y),
        FeatureSharingClassifier(constant).fit(X, Y),
        FeatureSharingClassifier(frame).fit(X, NAMES[Y]),
        FeatureSharingClassifier(dict(zip(NAMES, 2 * ATTRIBUTES - 1, strict=True))).fit(
            X, NAMES[Y]
        ),
        FeatureSharingClassifier().fit(X, Y, auxiliary=ATTRIBUTES[Y]),
    ]
    assert [m.objective_ for m in models] == pytest.approx([models[0].objective_] * 5, 1e-5)
    assert FeatureSharingClassifier().fit(X, Y).objective_ < 0.95 * models[0].objective_


def test_superclasses_are_one_task_each():
    named = FeatureSharingClassifier({d: "odd" if d % 2 else "even" for d in range(10)}).fit(X, Y)
    spelt_out = FeatureSharingClassifier(np.eye(2)[np.arange(10) % 2]).fit(X, Y)
    np.testing.assert_allclose(named.decision_function(X), spelt_out.decision_function(X))


def test_empty_rows_work():
    rows = X * (np.arange(len(X)) > 2)[:, None]
    model = FeatureSharingClassifier().fit(rows, Y)
    assert np.isfinite(model.decision_function(rows)).all() and model.score(rows, Y) > 0.95


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({}, -X, "Negative values"),
        ({}, X * np.nan, "NaN"),
        ({}, X + np.inf, "infinity"),
        ({}, X[:, 0], "2D array"),
        ({"blocks": [30, 30]}, X, "sum to 64"),
        ({"auxiliary": ATTRIBUTES[:9]}, X, r"no row for the classes \[9\]"),
        ({"auxiliary": ATTRIBUTES * 37.5}, X, "0 and 1"),
        ({"kernel": "precomputed"}, X, "square"),
        ({"kernel": "chi"}, X, "Did you mean 'chi2'"),
        ({"gamma": 0}, X, "gamma"),
        ({"gamma": np.nan}, X, "gamma"),
    ],
)
def test_bad_input_names_its_cause(settings, rows, message):
    with pytest.raises(ValueError, match=message):
        FeatureSharingClassifier(**settings).fit(rows, Y)


@pytest.mark.parametrize(
    ("other", "message"), [(-X, "Negative"), (X[:, 1:], "Incompatible dimension")]
)
def test_distances_refuse_bad_input(other, message):
    with pytest.raises(ValueError, match=message):
        chi2_distances(X, other)


def test_what_cannot_fit_is_refused_with_its_size():
    rows = np.ones((10**6, 2))
    with pytest.raises(MemoryError, match=r"24,000\.0 GB"):
        FeatureSharingClassifier().fit(rows, np.arange(len(rows)) % 2)
    with pytest.raises(MemoryError, match=r"8,000\.0 GB"):
        chi2_distances(rows)


def test_distances_keep_to_the_thread_count_and_leave_it_as_it_was(monkeypatch):
    """A changed count changes torch's rounding, so a resumed run would end elsewhere."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    script = """
import numba, sclre, torch
torch.ones(9).sum()
sclre.sharing.chi2_distances([[1, 2]])
print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "1"]
