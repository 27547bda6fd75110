"""The scikit-learn interface, the forms of input, limits and errors of LinearSVC and LinearSVR."""

import pickle
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from tests.linear.reference import blobs, line, objective, words
from widemargin import LinearSVC, LinearSVR

VARIANTS = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)


@pytest.mark.parametrize("model", [LinearSVC(tol=1e-12), LinearSVR(tol=1e-12)], ids=repr)
def test_scikit_learns_checks(model):
    check_estimator(model, on_skip=None)


def _doubled_entries(X):
    count, width = X.shape
    indices = np.tile(np.arange(width, dtype=np.int64)[::-1].repeat(2), count)
    S = sp.csr_matrix(((X[:, ::-1].ravel() / 2).repeat(2), indices, np.arange(count + 1) * 2 * width), X.shape)
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    return S


@every_variant
@pytest.mark.parametrize("form", [sp.csc_array, _doubled_entries, np.asfortranarray, np.ndarray.tolist])
def test_every_form_gives_the_same_model_and_is_left_unchanged(variant, form):
    X, y = blobs(classes=3, width=4)
    given, weights = form(X), np.ones(60)
    before = pickle.dumps((given, y, weights))
    model = LinearSVC(C=2, **variant).fit(given, y, weights)
    expected = LinearSVC(C=2, **variant).fit(X, y)
    np.testing.assert_allclose(model.decision_function(given), expected.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)
    assert pickle.dumps((given, y, weights)) == before


def test_dense_rows_of_mostly_zeros_give_the_sparse_model():
    X, y = words(width=3000)
    np.testing.assert_array_equal(LinearSVC().fit(X.toarray(), y).coef_, LinearSVC().fit(X, y).coef_)


@every_variant
def test_empty_columns_change_nothing(variant):
    X, y = words(width=500, classes=3)
    X = X[:, X.getnnz(axis=0) > 0]
    spread = sp.csr_matrix((X.data, 100 * X.indices, X.indptr), (len(y), 100 * X.shape[1]))
    wide, narrow = (LinearSVC(warm_start=True, **variant).fit(rows[:200], y[:200]).fit(rows, y) for rows in (spread, X))
    assert objective(wide, spread, y) == pytest.approx(objective(narrow, X, y), rel=1e-4)
    assert np.count_nonzero(wide.coef_) == np.count_nonzero(wide.coef_[:, ::100])


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_matrix])
@pytest.mark.parametrize("rows", [1, 200])
def test_the_scores_of_many_classes(form, rows):
    X, y = blobs(200, classes=19, width=5)
    model, X = LinearSVC().fit(X, y), np.round(X[:rows] * 4)
    np.testing.assert_allclose(model.decision_function(form(X)), X @ model.coef_.T + model.intercept_, atol=1e-12)


def test_float32_is_solved_in_float64_without_a_copy():
    X, y = blobs(20_000, gap=0.2, width=60)
    X = X.astype(np.float32)
    model = LinearSVC(loss="hinge").fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    np.testing.assert_allclose(model.coef_, clone(model).fit(X.astype(float), y).coef_, atol=1e-9)


@every_variant
@pytest.mark.parametrize("data", [lambda: blobs(30_000, 3, 0.3, 10), lambda: words(3000, classes=3)])
def test_fits_repeat_exactly_and_agree_across_thread_counts(variant, data):
    X, y = data()
    with ThreadPoolExecutor(3) as pool:
        one, two, again = pool.map(lambda jobs: LinearSVC(C=0.1, n_jobs=jobs, **variant).fit(X, y), [1, 6, 6])
    np.testing.assert_array_equal(two.coef_, again.coef_)
    assert objective(one, X, y) == pytest.approx(objective(two, X, y), rel=1e-4)


def test_a_class_without_weight_is_absent():
    X, y = blobs(classes=3, gap=5)
    model = LinearSVC().fit(X, y, sample_weight=y != 0)
    assert model.classes_.tolist() == [1, 2]
    np.testing.assert_allclose(model.coef_, LinearSVC().fit(X[y > 0], y[y > 0]).coef_)


def test_balanced_class_weights_count_sample_weights():
    X, y = blobs()
    counts, model = 1 + 4 * y, LinearSVC(class_weight="balanced")
    np.testing.assert_allclose(
        clone(model).fit(X, y, counts).coef_, model.fit(X.repeat(counts, 0), y.repeat(counts)).coef_
    )


def test_shapes_and_sparse_coefficients():
    X, y = blobs(width=4)
    model = LinearSVC(penalty="l1", fit_intercept=False).fit(X, y)
    assert (model.coef_.shape, model.intercept_, type(model.n_iter_)) == ((1, 4), 0.0, int)
    scores = model.decision_function(X)
    assert sp.issparse(model.sparsify().coef_)
    np.testing.assert_allclose(model.decision_function(sp.csr_array(X)), scores)
    np.testing.assert_array_equal(model.densify().decision_function(X), scores)
    regressor = LinearSVR().fit(*line())
    assert (regressor.coef_.shape, regressor.intercept_.shape) == ((3,), (1,))


@every_variant
@pytest.mark.parametrize("data", [lambda: blobs(classes=3), lambda: words(classes=3)])
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}], ids=str)
def test_a_limit_returns_the_model_so_far_with_a_warning(variant, data, limit):
    X, y = data()
    with pytest.warns(ConvergenceWarning, match=f"duality gap of .*{next(iter(limit))}"):
        model = LinearSVC(tol=1e-9, **variant, **limit).fit(X, y)
    found, least = objective(model, X, y), objective(LinearSVC(**variant).fit(X, y), X, y)
    assert model.n_iter_ <= 1
    assert (found - least) / found <= model.duality_gap_ <= 1


@every_variant
def test_a_tolerance_below_rounding_ends_soon(variant, recwarn):
    model = LinearSVC(tol=1e-300, max_iter=-1, **variant).fit(*blobs(classes=3))
    assert model.n_iter_ < 200
    assert model.duality_gap_ < 1e-10
    assert model.duality_gap_ == 0 or "rounding" in str(recwarn.pop(ConvergenceWarning).message)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_variant
def test_huge_values_are_separated_or_refused(variant):
    X, y = np.array([[-2.0], [-1], [1], [3]]), [0, 0, 1, 1]
    assert LinearSVC(**variant).fit(X * 1e120, y).predict(X * 1e120).tolist() == y
    with pytest.raises(ValueError, match="too large"):
        LinearSVC(**variant).fit(X * 1e200, y)


def test_ctrl_c_stops_a_long_fit():
    X, y = blobs(3000, classes=1500, gap=0.001, width=100)
    LinearSVC(loss="hinge").fit(X, y % 2)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer, start = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]), time.process_time()
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            LinearSVC(loss="hinge", n_jobs=2).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - start < 2.4  # 1.2 s on each thread


def test_verbose_shows_the_gap(capsys):
    LinearSVC(verbose=True).fit(*blobs())
    assert "gap=" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(penalty="l1", loss="hinge"), "needs loss='squared_hinge'"),
        (LinearSVC(penalty="l1", dual=True), "Unsupported set of arguments.*dual=True"),
        (LinearSVR(dual=False), "Unsupported set of arguments.*dual=False"),
        (LinearSVC(C=np.inf), "'C' parameter"),
        (LinearSVC(intercept_scaling=0), "'intercept_scaling' parameter"),
        (LinearSVR(loss="hinge"), "'loss' parameter"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())


def test_jobs_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="20,000 classes"):
        LinearSVC().fit(np.zeros((20_000, 1)), np.arange(20_000))
    with pytest.raises(ValueError, match="would take 800 GB"):
        LinearSVC().fit(sp.csr_matrix((100, 2**30)), np.arange(100))
