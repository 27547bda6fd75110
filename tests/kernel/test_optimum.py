"""Each formulation, kernel and solver path reaches the optimum that independent solvers find."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, coefficients, data_for, dense, gram, optimal_coefficients, scores
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
KERNELS = {
    "linear": {},
    "poly": {"gamma": 0.3, "coef0": 1.0, "degree": 3},
    "rbf": {"gamma": 0.5},
    "sigmoid": {"gamma": 0.002, "coef0": 0.0},  # definite on wide rows, where its optimum is unique
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def test_the_textbook_example():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose(np.abs(coefficients(model, 3)), [1 / 4, 0, 1 / 4], atol=1e-12)
    assert_allclose(model.coef_, [[1 / 2, 1 / 2]], atol=1e-12)
    assert_allclose(model.intercept_, [-2], atol=1e-12)


@each_estimator
@pytest.mark.parametrize("kernel", [*KERNELS, "precomputed", "callable"])
def test_agrees_with_clarabel(estimator, kernel):
    X, y = data_for(estimator, rows=40, features=120 if kernel == "sigmoid" else 3)
    X, weights = X + 0.3, np.random.RandomState(1).uniform(0.5, 2, 40)
    options = KERNELS.get(kernel, {})
    K = gram(X, X, kernel, **options) if kernel in KERNELS else gram(X, X)
    assert np.linalg.eigvalsh(K).min() > -1e-9
    model = estimator(kernel=gram if kernel == "callable" else kernel, tol=1e-8, **options)
    model.fit(K if kernel == "precomputed" else X, y, sample_weight=weights)

    ours, theirs = coefficients(model, 40), optimal_coefficients(model, K, y, weights)
    assert np.count_nonzero(ours) > 5
    if estimator is NuSVC:
        ours *= np.abs(theirs).sum() / np.abs(ours).sum()
    assert_allclose(K @ ours, K @ theirs, atol=2e-5 * max(1, np.abs(K @ theirs).max()))


@each_estimator
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_agrees_with_scikit_learn(estimator, kernel, form):
    X, y = data_for(estimator, rows=80, features=3)
    X, options = form(X + 1), {"kernel": kernel, "tol": 1e-7, **KERNELS[kernel]}
    ours, theirs = estimator(**options).fit(X, y), getattr(sklearn.svm, estimator.__name__)(**options).fit(X, y)
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    for name in ("support_", "support_vectors_", "dual_coef_", "n_support_", "n_iter_", "intercept_", "shape_fit_"):
        mine, other = getattr(ours, name), getattr(theirs, name)
        assert (type(mine), getattr(mine, "dtype", None)) == (type(other), getattr(other, "dtype", None)), name


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_classes_have_scikit_learns_layout(estimator, kernel):
    X, y = blobs(120, classes=4, features=3)
    y, new = np.array(["pear", "fig", "apple", "kiwi"])[y], blobs(300, classes=4, features=3, seed=1)[0]
    ours, theirs = (
        cls(kernel=kernel, tol=1e-8).fit(X, y) for cls in (estimator, getattr(sklearn.svm, estimator.__name__))
    )
    for name in ("classes_", "support_", "n_support_", "support_vectors_", "class_weight_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *(["coef_"] if kernel == "linear" else [])):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    for shape in ("ovr", "ovo"):
        got, wanted = (
            model.set_params(decision_function_shape=shape).decision_function(new) for model in (ours, theirs)
        )
        assert_allclose(got, wanted, atol=1e-3)


def test_one_vs_rest():
    X, y = blobs(150, classes=4)
    ours = SVC(multi_class="ovr", gamma=0.5, tol=1e-7).fit(X, y)
    theirs = OneVsRestClassifier(sklearn.svm.SVC(gamma=0.5, tol=1e-7)).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.dual_coef_.shape == (4, len(ours.support_))


def _check_gap(model, X, y, weights=None):
    outside = kkt_gap(model, X.astype(float), y, weights)
    assert outside < model.tol
    assert model.kkt_gap_ == pytest.approx(outside, abs=1e-7)
    assert 20 < len(model.support_) < X.shape[0]


@each_estimator
@pytest.mark.parametrize(
    ("rows", "features", "options"),
    [
        pytest.param(1500, 4, {}, id="one block"),
        pytest.param(7000, 4, {}, id="many blocks"),
        pytest.param(4000, 4, {"shrinking": False, "kernel": "poly", "coef0": 1}, id="no shrinking"),
        pytest.param(3000, 4, {"tol": 1e-6}, id="float64"),
        pytest.param(3000, 120, {}, id="kept block"),
        pytest.param(3000, 120, {"cache_size": 1}, id="kept block in a small cache"),
    ],
)
def test_every_path_reports_its_true_gap(estimator, rows, features, options):
    X, y = data_for(estimator, rows, features)
    weights = np.random.RandomState(1).uniform(0.5, 2, rows)
    _check_gap(estimator(**options).fit(X, y, sample_weight=weights), X, y, weights)


@each_estimator
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_that_repeat(estimator, form):
    X, y = data_for(estimator, 9000, 3)
    X, y, weights = np.round(X), np.round(y), np.random.RandomState(1).uniform(0.5, 2, 9000)
    model = estimator(warm_start=True).fit(form(X[:8000]), y[:8000], sample_weight=weights[:8000])
    assert estimator in (SVR, NuSVR) or np.sum(model.n_iter_) < len(model.support_)  # a step moves many rows
    _check_gap(model, X[:8000], y[:8000], weights[:8000])
    _check_gap(model.fit(form(X), y, sample_weight=weights), X, y, weights)


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_large_linear_kernel_has_exact_support_vectors(estimator, form):
    X, y = data_for(estimator, 6000, 5)
    model = estimator(kernel="linear").fit(form(X + 5), y)
    _check_gap(model, X + 5, y)
    w = dense(model.dual_coef_) @ dense(model.support_vectors_)
    assert_allclose(dense(model.coef_), w, atol=1e-7)
    assert_allclose(scores(model, X + 5), (X + 5) @ w[0] + model.intercept_, atol=1e-6)


@pytest.mark.parametrize(("rows", "classes"), [(3000, 30), (3000, 3), (7500, 3)])
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_many_classes_at_each_size(rows, classes, multi_class):
    X, y = blobs(rows, classes, features=3)
    _check_gap(SVC(multi_class=multi_class, gamma=0.3).fit(X, y), X, y)


@pytest.mark.parametrize("classes", [2, 12])
def test_wide_sparse_float32_rows(classes):
    random = np.random.default_rng(0)
    y = np.arange(2600) % classes
    features = (random.zipf(1.3, (2600, 30)) + 7 * y[:, None] * (random.random((2600, 30)) < 0.3)) % 50_000
    X = sp.csr_array((np.full(features.size, 0.1, np.float32), features.ravel(), np.arange(2601) * 30), (2600, 50_000))
    X.sum_duplicates()
    model = SVC(gamma=0.5).fit(X, y)
    _check_gap(model, X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("estimator", [SVC, NuSVR])
@pytest.mark.parametrize("kernel", ["precomputed", "callable"])
def test_large_supplied_kernels_equal_the_built_in(estimator, kernel):
    X, y = data_for(estimator, 2500, 3)
    asked = []

    def function(A, B):
        asked.append(max(len(A), len(B)))
        return sklearn.metrics.pairwise.rbf_kernel(A, B, gamma=0.5)

    data = function(X, X) if kernel == "precomputed" else X
    model = estimator(kernel=function if kernel == "callable" else kernel, tol=1e-5).fit(data, y)
    assert_allclose(scores(model, data), scores(estimator(gamma=0.5, tol=1e-5).fit(X, y), X), atol=1e-3)
    assert kernel == "precomputed" or max(asked) <= 512


def test_a_large_models_scores_stay_far_within_tol():
    X, y = blobs(4000, features=40, gap=0.3)
    model = SVC(gamma=0.02).fit(X, y)
    exact = gram(X[:300], model.support_vectors_, gamma=0.02) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X[:300]), exact, atol=1e-4)
    assert_allclose(model.decision_function(X[:1]), model.decision_function(X)[:1], atol=1e-12)
    assert model.decision_function(np.full((1, 40), 1e200)) == pytest.approx(model.intercept_)
