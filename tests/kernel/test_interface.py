"""scikit-learn's conventions, the forms that input takes, and clear errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.optimality import kkt_gap
from tests.kernel.truth import blobs, data_for, gram, scores
from widemargin import SVC, SVCCV, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM, PegasosClassifier

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
X, y = blobs()


def _expected_failures(estimator):
    return {"check_class_weight_classifiers": "its weights make nu infeasible"} if isinstance(estimator, NuSVC) else {}


# The weight checks compare to 1e-7, hence the tight tolerance. Their weights allow no nu above 0.35.
@pytest.mark.filterwarnings("ignore:NuSVC stopped")  # some checks use random labels, which leave it next to no margin
@parametrize_with_checks(
    [NuSVC(tol=1e-9, nu=0.3) if cls is NuSVC else cls(tol=1e-10) for cls in ESTIMATORS],
    expected_failed_checks=_expected_failures,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_precomputed_folds():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-4, 1]}, scoring="roc_auc").fit(X, y)
    assert search.best_score_ > 0.85
    assert_allclose(cross_val_score(SVC(kernel="precomputed"), gram(X, X), y), cross_val_score(SVC(gamma=0.5), X, y))


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames_and_string_labels(library):
    frame, labels = library.DataFrame({"a": X[:, 0], "b": X[:, 1]}), np.array(["no", "yes"])
    model = SVC().fit(frame, library.Series(labels[y]))
    assert_array_equal(model.predict(frame), labels[SVC().fit(X, y).predict(X)])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


def _frozen(matrix):
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


def _untidy(X):
    """CSR with int64 indices that descend, and each value split in two."""
    rows, width = X.shape
    indices = np.tile(np.arange(width)[::-1].repeat(2), rows)
    return _frozen(sp.csr_array((X[:, ::-1].ravel().repeat(2) / 2, indices, np.arange(rows + 1) * 2 * width), X.shape))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, sp.csc_matrix, _untidy, lambda X: X.astype(np.int8), np.float32]
)
def test_every_form_gives_one_model_and_is_left_unchanged(estimator, form):
    X, y = data_for(estimator, features=30)
    X = np.round(2 * X) * (np.abs(X) > 1.3)
    data, weights = form(X), np.ones(60)
    y.flags.writeable = weights.flags.writeable = False
    before = pickle.dumps(data)
    got = scores(estimator(tol=1e-8).fit(data, y, sample_weight=weights), data)
    assert_allclose(got, scores(estimator(tol=1e-8).fit(X, y), X), atol=1e-6)
    assert pickle.dumps(data) == before


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_pickle_holds_no_working_memory_and_loads_read_only(kernel):
    model, buffers = SVC(kernel=kernel, probability=True, random_state=0).fit(*blobs(classes=3)), []
    expected = model.predict_proba(X)
    blob = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    assert b"Expansion" not in blob
    assert_array_equal(pickle.loads(blob, buffers=[bytes(b.raw()) for b in buffers]).predict_proba(X), expected)


def test_a_callable_on_strings():
    def shared(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    words = ["ab", "abc", "bc", "xy", "xyz", "yz"]
    for container in (list, np.array, pd.Series):
        model = SVC(kernel=shared, C=10).fit(container(words), [0, 0, 0, 1, 1, 1])
        assert model.predict(container(["cab", "zyx"])).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", [gram, "rbf"])
def test_the_model_owns_its_rows(kernel):
    mine = X.copy()
    model = SVC(kernel=kernel).fit(mine, y)
    mine[:] = 0
    assert_array_equal(model.decision_function(X), SVC(kernel=kernel).fit(X, y).decision_function(X))


def _with(array, at, value):
    array = np.array(array, dtype=object if value is None else float)
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (SVC(), (_with(X, (4, 1), np.nan), y), "NaN, first at row 4, column 1.*SimpleImputer"),
        (SVR(), (sp.csr_array(_with(X, (4, 1), np.inf)), y), "infinity, first at row 4, column 1"),
        (SVC(), (X[:0], y[:0]), "0 sample"),
        (SVC(), (X, y[1:]), "60 rows and y has 59"),
        (SVC(), (X, np.ones(60)), "1 class.*OneClassSVM"),
        (SVC(), (X, _with(y, 3, np.nan)), "missing value in 1 row.*row 3"),
        (SVC(), (X, ["a", "b"] * 29 + ["a", np.nan]), "missing value.*row 59"),
        (SVC(), (X, pd.Series(["a", "b", None] * 20, dtype="string")), "missing value in 20 row"),
        (SVR(), (X, _with(y, 3, None)), "missing value"),
        (SVR(), (X, ["a", "b"] * 30), "must hold numbers"),
        (SVC(), (X, X[:, 0]), "continuous.*regressor"),
        (SVC(), (np.zeros((20_000, 1)), np.arange(20_000)), "20,000 classes.*regressor"),
        (SVC(), (X, y, _with(y, 5, np.nan)), "sample_weight contains NaN.*row 5"),
        (SVC(), (X, y, y), "belong to the same class"),
        (SVC(class_weight={"0": 2}), (X, y), r"names \['0'\].*\[0, 1\]"),
        (SVC(C=0), (X, y), "'C' parameter of SVC must be a number above 0"),
        (NuSVR(C=np.inf), (X, y), "'C' parameter of NuSVR must be a finite"),
        (SVC(kernel="gauss"), (X, y), "one of 'linear', 'poly'"),
        (SVC(gamma=np.nan), (X, y), "'gamma' parameter"),
        (OneClassSVM(nu=2), (X,), "at most 1"),
        (SVC(multi_class="ovr", decision_function_shape="ovo"), (X, y), "no scores for pairs"),
        (SVC(kernel="precomputed"), (X, y), "must be a square matrix"),
        (SVC(kernel=lambda A, B: np.ones(3)), (X, y), "must return a matrix of shape"),
        (SVC(kernel=lambda A, B: gram(A, B) * np.nan), (X, y), "returned NaN"),
    ],
)
def test_bad_input_names_its_cause(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [SVC, SVCCV, LinearSVC, PegasosClassifier])
def test_a_failed_fit_keeps_the_last_model(estimator):
    model = estimator().fit(X, y)
    expected = model.decision_function(X)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(np.ones((5, 7)), np.ones(5))
    assert_array_equal(model.decision_function(X), expected)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(np.ones((5, 7)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("rows", [200, 1500, 5000])
@pytest.mark.parametrize("limit", [{"max_iter": 15}, {"max_time": 1e-9}])
def test_limits_return_the_model_so_far_with_its_true_gap(estimator, rows, limit):
    X, y = data_for(estimator, rows)
    with pytest.warns(ConvergenceWarning, match=f"KKT gap of .*terminated early .{next(iter(limit))}") as caught:
        model = estimator(**limit).fit(X, y)
    assert np.max(model.n_iter_) == limit.get("max_iter", 0)
    assert (model.fit_status_, caught[0].filename) == (1, __file__)
    if estimator is not NuSVR:  # until it converges, its two variables a row cannot be told from dual_coef_
        assert model.kkt_gap_ == pytest.approx(kkt_gap(model, X, y), rel=1e-6)
    assert np.isfinite(scores(model, X)).all()


def test_progress_is_one_line_on_standard_error(capsys):
    SVC().fit(*blobs(3000))
    assert capsys.readouterr() == ("", "")
    SVC(verbose=True).fit(*blobs(3000))
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "\rSVC: " in err
    assert "gap=" in err
