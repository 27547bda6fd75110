"""Seeded properties: what must not change a model, and the gap recomputed from outside."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, data_for, gram, scores
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
quick = settings(
    max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=[HealthCheck.too_slow]
)


@st.composite
def problems(draw, kernels=("rbf", "linear", "poly"), estimators=ESTIMATORS):
    estimator, seed = draw(st.sampled_from(estimators)), draw(st.integers(0, 1000))
    X, y = data_for(estimator, draw(st.integers(10, 80)), draw(st.sampled_from([1, 3, 40])), seed)
    X *= np.random.RandomState(seed).rand(*X.shape) < (0.2 if X.shape[1] > 3 else 1)
    if estimator is NuSVC:
        X[:, 0] += 2 * y  # so that there is a margin
    model = estimator(kernel=draw(st.sampled_from(kernels)), coef0=1.0, tol=1e-9)
    if hasattr(model, "C"):
        model.C = draw(st.sampled_from([0.01, 1.0, 100.0]))
    return model, X + (estimator is OneClassSVM) * np.eye(X.shape[1])[0], y, np.random.RandomState(seed)


@quick
@given(problems())
def test_row_order_and_sparse_form(problem):
    model, X, y, random = problem
    expected, order = scores(model.fit(X, y), X), random.permutation(len(y))
    assert_allclose(scores(model.fit(X[order], y[order]), X), expected, atol=1e-5)
    assert_allclose(scores(model.fit(sp.csr_array(X), y), X), expected, atol=1e-5)
    assert_allclose(scores(model.fit(X, y), sp.coo_matrix(X)), expected, atol=1e-9)


@quick
@given(problems(("rbf", "linear"), ESTIMATORS[:4]), st.sampled_from([1.0, -1e3, 1e5]))
def test_shifts(problem, size):
    model, X, y, random = problem
    moved = X + size * random.rand(X.shape[1])
    model.gamma = 0.3
    assert_allclose(scores(model.fit(moved, y), moved), scores(model.fit(X, y), X), atol=1e-5)


@quick
@given(problems(), st.integers(1, 13))
def test_batch_size(problem, size):
    model, X, y, _ = problem
    whole = scores(model.fit(X, y), X)
    assert_allclose(
        np.concatenate([scores(model, X[at : at + size]) for at in range(0, len(y), size)]), whole, atol=1e-10
    )


@quick
@given(
    problems(("rbf", "linear", "poly", "sigmoid"), [SVC, SVR, NuSVR, OneClassSVM]), st.sampled_from([1e-2, 1e-3, 1e-6])
)
def test_the_reported_gap_is_the_true_one(problem, tol):
    model, X, y, _ = problem
    outside = kkt_gap(model.set_params(tol=tol).fit(X, y), X, y)
    assert outside < tol
    assert type(model) is NuSVR or model.kkt_gap_ == pytest.approx(outside, abs=1e-8)


@quick
@given(problems())
def test_integer_weights_are_repeats_and_zero_is_absent(problem):
    model, X, y, random = problem
    counts = random.randint(0, 4, len(y))
    counts[:2] = 3
    if hasattr(model, "class_weight"):
        model.class_weight = "balanced"
    expected = scores(model.fit(X.repeat(counts, axis=0), y.repeat(counts)), X)
    garbled = np.where(counts[:, None] > 0, X, 1e12)
    assert_allclose(scores(model.fit(garbled, y, sample_weight=counts), X), expected, atol=1e-5)
    assert_array_equal(X[model.support_], model.support_vectors_)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_class_weights_are_row_weights(estimator):
    X, y = blobs(90, classes=3)
    weights, options = np.array([0.7, 1.6, 1.0]), {"gamma": 0.5, "tol": 1e-8, "decision_function_shape": "ovo"}
    by_class = estimator(class_weight=dict(enumerate(weights)), **options).fit(X, y).decision_function(X)
    assert_allclose(by_class, estimator(**options).fit(X, y, weights[y]).decision_function(X), atol=1e-6)
    assert np.abs(by_class - estimator(**options).fit(X, y).decision_function(X)).max() > 0.1


def test_a_class_without_weight_is_absent():
    X, y = blobs(80, classes=4, gap=10)
    model = SVC(gamma=0.1, probability=True, random_state=0).fit(X, y, sample_weight=y != 0)
    assert model.classes_.tolist() == [1, 2, 3]
    assert model.predict([[10, 10], [30, 30]]).tolist() == [1, 3]
    assert model.predict_proba(X).shape == model.decision_function(X).shape == (80, 3)
    assert_array_equal(np.bincount(y[model.support_])[1:], model.n_support_)


@pytest.mark.parametrize("levels", [1, 255])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_on_and_off_a_lattice_score_alike(levels, form):
    random = np.random.default_rng(0)
    X = random.integers(levels + 1, size=(3200, 70)) / levels
    y = X[:, :9].sum(axis=1) + random.standard_normal(3200) > 4.5
    model = SVC(gamma=0.05).fit(form(X), y)
    assert kkt_gap(model, X, y) < model.tol
    queries = np.vstack([X[:50], X[50] + 1e-3])
    exact = (
        gram(queries, X[model.support_], gamma=0.05) @ sp.csr_array(model.dual_coef_).toarray()[0] + model.intercept_
    )
    assert_allclose(model.decision_function(form(queries)), exact, atol=1e-10)
    assert_allclose(model.decision_function(form(queries[:50])), exact[:50], atol=1e-10)
