import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, data_for, scores
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

each_estimator = pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
each_size = pytest.mark.parametrize("rows", [300, 4000])


def _refit_equals_cold(model, X, y, weights=None):
    """Return the share of a cold fit's steps that the warm one took."""
    cold = clone(model).fit(X, y, sample_weight=weights)
    model.fit(X, y, sample_weight=weights)
    assert kkt_gap(model, X, y, weights) < model.tol
    assert_allclose(scores(model, X), scores(cold, X), atol=20 * model.tol)
    return np.sum(model.n_iter_) / np.sum(cold.n_iter_)


@each_estimator
@each_size
def test_appended_rows(estimator, rows):
    X, y = data_for(estimator, rows, features=5)
    model = estimator(gamma=0.2, warm_start=True).fit(X[: rows * 99 // 100], y[: rows * 99 // 100])
    assert _refit_equals_cold(model, X, y) < 0.9
    assert _refit_equals_cold(model, X, y) < 0.05


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR])
@each_size
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_change_of_c(estimator, rows, kernel):
    X, y = data_for(estimator, rows, features=5)
    model = estimator(kernel=kernel).fit(X, y)
    for C in (3.0, 0.1):
        _refit_equals_cold(model.set_params(C=C, warm_start=True), X, y)


@each_estimator
def test_other_weights_rows_or_kernel_leave_nothing_stale(estimator):
    X, y = data_for(estimator, 3000, features=5)
    model = estimator(gamma=0.2, warm_start=True).fit(X, y)
    _refit_equals_cold(model, X, y, np.random.RandomState(0).randint(0, 3, 3000))
    _refit_equals_cold(model, X, y)
    X[5] += 1
    _refit_equals_cold(model, X, y)
    _refit_equals_cold(model, X, np.r_[y[:100][::-1], y[100:]])
    _refit_equals_cold(model.set_params(gamma=0.1), X, y)
    _refit_equals_cold(model, X[:2800, :3], y[:2800])


def test_many_classes_and_a_new_one():
    X, y = blobs(900, classes=4)
    model = SVC(gamma=0.3, warm_start=True, decision_function_shape="ovo").fit(X[y < 3], y[y < 3])
    _refit_equals_cold(model, X[:880], y[:880])
    assert _refit_equals_cold(model, X, y) < 0.9
