"""The rows' table and the objectives, against hand calculation and the problems' definitions."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_blobs, make_moons, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import (
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    PegasosClassifier,
    PegasosRegressor,
    diagnose,
)

BLOBS = make_blobs(120, centers=[[0, 0], [2.5, 0], [1, 2.5]], random_state=0)
TWO = BLOBS[0], BLOBS[1] == 0
LINE = make_regression(100, 3, noise=20, random_state=0)
LINE = LINE[0], LINE[1] / LINE[1].std()


def test_the_textbook_problem():
    X, y = [[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"]
    found = diagnose(SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, y), X, y)
    assert found.rows["role"].tolist() == ["on the margin", "outside the margin", "on the margin"]
    assert found.rows["alpha"] == pytest.approx([0.25, 0, 0.25])
    assert found.rows["slack"] == pytest.approx([0, 0, 0], abs=1e-7)
    assert found.rows["functional_margin"] == pytest.approx([1, 1.5, 1])
    assert found.rows["geometric_margin"] == pytest.approx(np.array([1, 1.5, 1]) * 2**0.5)
    assert (found.margin_width, found.primal, found.dual) == pytest.approx((8**0.5, 0.25, 0.25))
    assert "No problems found." in str(found)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(class_weight={True: 3}), TWO),
        (SVC(kernel="poly", class_weight="balanced"), BLOBS),
        (SVC(multi_class="ovr", class_weight={0: 2}), BLOBS),
        (NuSVC(nu=0.4), BLOBS),
        (SVR(), LINE),
        (NuSVR(), LINE),
        (OneClassSVM(nu=0.2), (BLOBS[0], None)),
        (LinearSVC(), TWO),
        (LinearSVC(loss="hinge", class_weight={0: 2}), BLOBS),
        (LinearSVC(penalty="l1"), BLOBS),
        (LinearSVC(multi_class="crammer_singer"), BLOBS),
        (LinearSVC(multi_class="crammer_singer"), TWO),
        (LinearSVR(epsilon=0.1, intercept_scaling=np.inf), LINE),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_the_objectives_meet_and_the_alphas_match_the_roles(model, data):
    X, y = data
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    model.set_params(tol=1e-7).fit(X, y, sample_weight=weights)
    found = diagnose(model, X, y, sample_weight=weights)
    assert found.training
    assert found.primal == pytest.approx(found.dual, rel=1e-4)
    alpha, slack, roles = found.rows["alpha"], found.rows["slack"], found.rows["role"]
    resting = roles == next(iter(found.roles))
    assert 0 < resting.sum() < len(X)
    assert alpha[resting] == pytest.approx(0, abs=1e-3)
    assert (alpha[slack > 0.02] > 0).all()
    if hasattr(model, "classes_"):
        assert np.array_equal(roles == "misclassified", model.predict(X) != y)


def test_a_hard_margins_primal_bounds_its_dual():
    X, y = make_moons(60, noise=0.2, random_state=0)
    found = diagnose(SVC(C=np.inf).fit(X, y), X, y)
    assert found.dual <= found.primal < 1.01 * found.dual


def test_each_pair_is_the_two_class_model():
    X, y = BLOBS
    found = diagnose(SVC(kernel="linear", tol=1e-6).fit(X, y), X, y)
    pair = SVC(kernel="linear", tol=1e-6).fit(X[y > 0], y[y > 0])
    assert found.boundaries[2].name == "1 against 2"
    assert found.boundaries[2].width == pytest.approx(2 / np.linalg.norm(pair.coef_), rel=1e-4)
    facing = (y == 2) & (found.rows["against"] == "1")
    assert facing.any()
    assert found.rows["functional_margin"][facing] == pytest.approx(pair.decision_function(X[facing]), abs=1e-3)


@pytest.mark.parametrize(("model", "data"), [(PegasosClassifier, BLOBS), (PegasosRegressor, LINE)])
def test_pegasos_is_bounded_by_the_exact_solver(model, data):
    found = diagnose(model(alpha=0.01, random_state=0).fit(*data), *data)
    assert found.dual <= found.primal < 1.2 * found.dual
    assert np.isnan(found.rows["alpha"]).all()


def test_every_wrapping_gives_the_same_table():
    X, y = TWO
    scaled = StandardScaler().fit_transform(X)
    plain = SVC(kernel="linear", tol=1e-8)
    expected = diagnose(plain.fit(scaled, y), scaled, y)
    for model, rows in [
        (make_pipeline(StandardScaler(), "passthrough", plain), X),
        (GridSearchCV(make_pipeline(StandardScaler(), plain), {"svc__C": [1]}, cv=2), X),
        (plain, sp.csr_array(scaled)),
        (SVC(kernel="precomputed", tol=1e-8), scaled @ scaled.T),
        (SVC(kernel=lambda A, B: np.array(A) @ np.array(B).T, tol=1e-8), scaled.tolist()),
    ]:
        found = diagnose(model.fit(rows, y), rows, y)
        assert found.rows["geometric_margin"] == pytest.approx(expected.rows["geometric_margin"], abs=1e-5)
        assert found.roles == expected.roles


def test_a_scaled_target_is_shown_in_its_own_units():
    X, y = LINE[0], 1000 * LINE[1] + 5000
    model = TransformedTargetRegressor(SVR(epsilon=0.2), transformer=StandardScaler()).fit(X, y)
    found = diagnose(model, X, y)
    assert found.rows["residual"] == pytest.approx(y - model.predict(X))
    assert found.margin_width == pytest.approx(400)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()])
def test_other_rows_have_margins_but_no_alphas(model):
    X, y = TWO
    own, other = diagnose(model.fit(X[:60], y[:60]), X[:60], y[:60]), diagnose(model, X[60:], y[60:])
    assert not other.training
    assert np.isnan([*other.rows["alpha"], other.primal, other.dual]).all()
    assert other.margin_width == pytest.approx(own.margin_width)
    assert "not the training rows" in str(other)


@pytest.mark.parametrize("C", [1, 1000])
def test_flipped_labels_are_reviewed_first(C):
    X, y = make_moons(300, noise=0.1, random_state=0)
    y[[5, 50, 200]] ^= 1
    review = diagnose(SVC(C=C, gamma=3).fit(X, y), X, y).review
    assert {5, 50, 200} <= {row for row, reason in review[:5] if reason.startswith("likely mislabelled")}
    assert review[-1].reason == "close to the boundary"


def test_a_wrong_target_is_reviewed_first():
    X, y = LINE[0], LINE[1] + 9 * (np.arange(100) == 7)
    assert diagnose(SVR(kernel="linear").fit(X, y), X, y).review == [(7, "likely a wrong target")]


def test_bad_input_names_its_cause():
    X, y = BLOBS
    model = SVC().fit(X, y)
    with pytest.raises(NotFittedError):
        diagnose(make_pipeline(StandardScaler(), SVC()), X, y)
    with pytest.raises(TypeError, match="LogisticRegression"):
        diagnose(LogisticRegression().fit(X, y), X, y)
    with pytest.raises(ValueError, match=r"does not know: \[3\]"):
        diagnose(model, X, y + 1)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        diagnose(model, X, y[1:])
    with pytest.raises(ValueError, match="y is None"):
        diagnose(model, X)
