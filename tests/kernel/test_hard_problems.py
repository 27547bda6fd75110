"""Inputs on which SVM libraries hang or go silently wrong. The fixed optima are Clarabel's, on the primal."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, coefficients, data_for, dense, gram, optimal_coefficients, scores, wave
from widemargin import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
each_form = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def hinge(model, X, y):
    return np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()


def customers(rows):
    Z, y = blobs(rows, gap=0.8, seed=3)
    return np.round(Z * [12, 20000] + [40, 60000]), y


@each_form
def test_raw_age_and_income(form):
    X, y = customers(120)
    model = SVC(kernel="linear").fit(form(X), y)
    assert (dense(model.coef_) ** 2).sum() / 2 + hinge(model, X, y) == pytest.approx(80.72988, rel=1e-4)


@pytest.mark.parametrize("rows", [1500, 6000])
def test_more_raw_rows_have_no_duality_gap(rows):
    X, y = customers(rows)
    model = SVC(kernel="linear").fit(X, y)
    half = (model.coef_**2).sum() / 2
    assert half + hinge(model, X, y) == pytest.approx(np.abs(model.dual_coef_).sum() - half, rel=1e-3)


def test_huge_c_on_overlapping_classes():
    X, y = blobs(gap=1.0)
    assert hinge(SVC(kernel="linear", C=1e9).fit(X, y), X, y) == pytest.approx(33.458, rel=1e-3)


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR])
@pytest.mark.parametrize("rows", [100, 1000, 3000])
@pytest.mark.parametrize(
    "options", [{"gamma": 1e-3}, {"gamma": 0.5}, {"kernel": "poly", "degree": 4, "coef0": 1, "C": 1e4}]
)
def test_large_c_meets_tol(estimator, rows, options):
    X, y = data_for(estimator, rows)
    assert kkt_gap(estimator(**{"C": 1e6} | options).fit(X, y), X, y) < 1e-3


def test_large_c_on_many_rows_of_a_low_rank_kernel():
    X, y = blobs(12_000, gap=1.0)
    model = SVC(C=1e7, gamma=0.1).fit(X, y)
    assert kkt_gap(model, X, y) < 1e-3
    assert model.n_iter_ < 2e6  # blocks alone take tens of millions of steps


@pytest.mark.parametrize("estimator", ESTIMATORS)
@each_form
def test_a_timestamp_offset_changes_nothing(estimator, form):
    X, y = data_for(estimator, features=30)
    X = np.round((X + 2 * y[:, None]) * 64) / 64 * (np.arange(30) < 2)
    moved = form(X + np.eye(30)[0] * 1.7e9)
    for kernel in ["rbf"] if estimator is OneClassSVM else ["rbf", "linear"]:
        model = estimator(kernel=kernel, gamma=0.5, tol=1e-6)
        assert_allclose(scores(model.fit(moved, y), moved), scores(model.fit(X, y), X), atol=1e-4)


@each_form
def test_timestamps_that_span_years_with_a_narrow_kernel(form):
    minute = np.arange(40.0)
    X = np.zeros((120, 20))
    X[:, 0], y = np.concatenate([minute + 1.5e9, minute + 1.6e9, minute + 1.7e9]), np.tile(minute // 10 % 2, 3)
    expected = SVC(kernel="precomputed", tol=1e-7).fit(K := gram(X, X, gamma=0.05), y).decision_function(K)
    assert_allclose(SVC(gamma=0.05, tol=1e-7).fit(form(X), y).decision_function(form(X)), expected, atol=1e-5)


def test_float32_with_an_offset():
    X, y = blobs()
    X = (X + 3000).astype(np.float32)
    near = X.astype(float) - 3000
    model = SVC(gamma=0.5, tol=1e-6)
    assert_allclose(model.fit(X, y).decision_function(X), model.fit(near, y).decision_function(near), atol=1e-5)


def test_one_wild_row_among_many():
    X, y = blobs(4000)
    X[1] = 1e9
    model = SVC(gamma=0.5).fit(X, y)
    assert model.kkt_gap_ < 1e-3
    assert model.predict(X[1:2]) == y[1]
    assert model.score(X, y) > 0.84


def test_kernel_values_beyond_float32():
    X = [[-1000.0], [1000.0]]
    assert_allclose(SVC(kernel="poly", degree=7, gamma=1.0).fit(X, [0, 1]).decision_function(X), [-1, 1])


def test_kernel_values_beyond_float64_are_refused():
    with pytest.raises(ValueError, match="overflows float64"):
        SVC(kernel="poly", degree=60, gamma=1.0).fit([[-1000.0], [1000.0]], [0, 1])


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize("options", [{"C": 1e17}, {"tol": 1e-18}])
def test_the_limit_of_float64_is_reported(rows, options):
    with pytest.warns(ConvergenceWarning, match="gap of .*float64 rounding.*StandardScaler"):
        model = SVC(gamma=0.01, **options).fit(*blobs(rows, gap=1.0))
    assert model.fit_status_ == 1
    assert model.kkt_gap_ > model.tol


def test_rows_given_with_both_labels_cancel():
    X, _ = blobs(20)
    f = SVC(C=1e6, gamma=0.5).fit(np.r_[X, X], np.repeat([0, 1], 20)).decision_function(X)
    assert np.ptp(f) < 1e-2
    assert np.abs(f).max() <= 1.01


@pytest.mark.parametrize(("kernel", "gap"), [("linear", 5.0), ("rbf", 2.5)])
def test_the_hard_margin(kernel, gap):
    X, y = blobs(40, gap=gap)
    model, K = SVC(kernel=kernel, gamma=0.5, C=np.inf, tol=1e-7).fit(X, y), gram(X, X, kernel)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-6)
    assert_allclose(K @ coefficients(model, 40), K @ optimal_coefficients(model, K, y, np.ones(40)), atol=1e-4)


@pytest.mark.parametrize("rows", [60, 1500, 5000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "rbf"])
def test_no_hard_margin_is_an_error(rows, kernel):
    X, y = blobs(rows, gap=0.5)
    X[0] = X[1]
    with pytest.raises(ValueError, match="cannot be separated"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_no_hard_tube_is_an_error():
    with pytest.raises(ValueError, match="within epsilon of every target"):
        SVR(kernel="linear", C=np.inf).fit(*wave())


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("options", [{"kernel": "sigmoid", "gamma": 1.0}, {"kernel": "poly", "gamma": 0.3}])
def test_indefinite_kernels_end_at_a_stationary_point(estimator, rows, options):
    X, y = data_for(estimator, rows)
    assert kkt_gap(estimator(coef0=-1.0, **options).fit(X, y), X, y) < 1e-3


def test_a_nearly_definite_kernel_with_large_c():
    X, y = blobs(300, gap=1.0)
    assert kkt_gap(SVC(kernel="sigmoid", gamma=0.01, C=1e5).fit(X, y), X, y) < 1e-3


def test_asymmetric_kernels_are_refused():
    K, y = np.random.RandomState(0).randn(30, 30) + 3 * np.eye(30), np.arange(30) % 2
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(K, y)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=lambda A, B: K[np.ix_(A, B)]).fit(list(range(30)), y)


@pytest.mark.parametrize("form", ["precomputed", "callable"])
def test_slight_asymmetry_is_rounding_that_a_large_c_magnifies(form):
    X, y = blobs(400, gap=1.0)
    K = gram(X, X) * (1 + 1e-6 * np.random.RandomState(0).randn(400, 400))
    data, kernel = (K, form) if form == "precomputed" else (np.arange(400), lambda A, B: K[np.ix_(A, B)])
    assert_allclose(
        SVC(kernel=kernel).fit(data, y).decision_function(data),
        SVC(gamma=0.5).fit(X, y).decision_function(X),
        atol=5e-3,
    )
    with pytest.warns(ConvergenceWarning, match="rounding"):
        SVC(kernel=kernel, C=1e4).fit(data, y)


def test_rows_a_long_way_apart_are_exact_if_dense_and_warn_if_too_sparse_for_that():
    X, y = blobs(600, gap=1.0)
    halves = np.arange(600) // 300
    far = np.c_[X, 1e15 * halves]
    model, K = SVC(gamma=1.0, C=100, tol=1e-6), gram(far, far, gamma=1.0)
    expected = clone(model).set_params(kernel="precomputed").fit(K, y).decision_function(K)
    assert_allclose(model.fit(far, y).decision_function(far), expected, atol=1e-4)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        SVC(gamma=1.0, C=1000).fit(sp.hstack([np.c_[X, 1.5e5 * halves], sp.csr_array((600, 20_000))]), y)


@pytest.mark.parametrize(("kernel", "rows"), [("linear", 100), ("rbf", 100), ("rbf", 3500)])
@pytest.mark.parametrize("levels", [1, 2, 3])
def test_nu_on_discrete_rows_that_overlap(kernel, rows, levels):
    random = np.random.default_rng(3)
    X, y = random.integers(0, levels, (rows, 2)), np.arange(rows) % 2
    with (
        pytest.warns(ConvergenceWarning, match="no margin")
        if levels > 1
        else pytest.raises(ValueError, match="overlap")
    ):
        NuSVC(kernel=kernel, nu=0.3).fit(X, y)


def test_features_too_small_for_float64_are_refused():
    X, y = blobs()
    for model in (SVC(), SVCCV()):
        with pytest.raises(ValueError, match=r"[Ss]cale the features"):
            model.fit(X * 1e-160, y)


def test_an_infeasible_nu_names_the_largest_feasible():
    X, y = blobs(100)[0], np.arange(100) < 15
    with pytest.raises(ValueError, match=r"class True .* largest feasible nu is 0\.3\."):
        NuSVC(nu=0.5).fit(X, y)
    assert np.isfinite(NuSVC(nu=0.3).fit(X, y).decision_function(X)).all()


def test_nu_bounds_the_errors_in_any_row_order():
    X, y = blobs(200, gap=1.0)
    orders = [np.random.RandomState(seed).permutation(200) for seed in range(3)]
    predictions = [NuSVC(nu=0.3, gamma=0.5).fit(X[order], y[order]).predict(X) for order in orders]
    assert max(np.mean(each != y) for each in predictions) <= 0.3
    assert np.mean(np.ptp(predictions, axis=0)) <= 0.02


def test_a_nu_with_no_margin_is_raised_with_a_warning():
    X, y = blobs(200, gap=1.0)
    with pytest.warns(ConvergenceWarning, match="no margin"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    assert model.score(X, y) >= SVC(kernel="linear").fit(X, y).score(X, y) - 0.03
    with pytest.warns(ConvergenceWarning, match="no margin"):
        NuSVC().fit(np.r_[X, X[:150]], np.r_[y, 1 - y[:150]])


def test_one_class_boundaries():
    X, _ = blobs(200, gap=0.0)
    assert (OneClassSVM(nu=1e-6, gamma=0.5).fit_predict(X) == 1).all()
    assert (OneClassSVM(nu=0.25, gamma=0.5).fit_predict(np.full((20, 2), 3.0)) == 1).all()
    assert np.mean(OneClassSVM(nu=0.1).fit_predict(X) == -1) <= 0.1
    assert np.isfinite(OneClassSVM(nu=1.0).fit(X).offset_).all()


@each_form
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_regression_with_no_support_vectors(form, kernel):
    X = form(np.eye(12, 40))
    model = SVR(kernel=kernel, epsilon=0.5).fit(X, np.linspace(2.0, 2.3, 12))
    assert len(model.support_) == 0
    assert_allclose(model.predict(X), 2.15)


def test_a_huge_feature_index_costs_no_memory():
    X, y = blobs()
    wide = sp.csr_array((X.ravel(), np.tile([3, 2**40], 60), np.arange(61) * 2), shape=(60, 2**40 + 1))
    model = SVC(gamma=0.5, tol=1e-7)
    assert_allclose(model.fit(wide, y).decision_function(wide), model.fit(X, y).decision_function(X), atol=1e-5)


@pytest.mark.parametrize(("kernel", "nu"), [("linear", 0.1), ("rbf", 0.3)])
def test_a_margin_that_a_large_column_dwarfs_is_still_found(kernel, nu):
    X = np.random.default_rng(0).standard_normal((2000, 6))
    y = X[:, 0] + X[:, 1] > 0
    X[:, 5] *= 1e4
    model = NuSVC(kernel=kernel, nu=nu).fit(X, y)
    assert model.fit_status_ == 0
    assert len(model.support_) < 1.2 * nu * len(X)
    assert model.score(X, y) > 0.95
