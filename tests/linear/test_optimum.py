"""Every exact solver ends at the optimum, and ``duality_gap_`` really bounds the distance to it."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine

from tests.linear.reference import blobs, line, objective, optimum, words
from widemargin import LinearSVC, LinearSVR
from widemargin._compute.threads import Team
from widemargin._solvers.linear import choice, lasso, rotation
from widemargin._solvers.linear.choice import solve_linear_kernel
from widemargin._solvers.linear.gram import RunningGram
from widemargin._solvers.linear.rows import Rows
from widemargin._solvers.monitor import Monitor, Status

CLASSIFIERS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
]
REGRESSORS = [LinearSVR(), LinearSVR(epsilon=0.5), LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.5)]
every_model = pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS, ids=repr)
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
every_intercept = pytest.mark.parametrize(
    "intercept",
    [{}, {"intercept_scaling": 30}, {"intercept_scaling": np.inf}, {"fit_intercept": False}],
    ids=["penalised", "light", "free", "none"],
)


def small(model):
    return line() if isinstance(model, LinearSVR) else blobs(classes=3, width=3)


def wide(model):
    X, y = words(classes=3)
    return X, y + 0.3 * np.sin(np.arange(len(y))) if isinstance(model, LinearSVR) else y


def assert_certified(model, X, y, weights=None):
    found, least = objective(model.fit(X, y, weights), X, y, weights), optimum(model, X, y, weights)
    assert model.coef_.any()
    assert model.duality_gap_ <= model.tol
    assert -1e-6 <= (found - least) / found <= model.duality_gap_ + 1e-7


@every_model
@every_intercept
@pytest.mark.parametrize("data", [small, wide])
def test_the_gap_bounds_the_distance_to_the_optimum(model, intercept, data):
    X, y = data(model)
    assert_certified(clone(model).set_params(**intercept), X, y, np.random.default_rng(0).uniform(0, 2, len(y)))


@every_model
@pytest.mark.parametrize("data", [small, wide])
@pytest.mark.parametrize("tol", [0.1, 1e-9])
def test_loose_and_tight_tolerances(model, data, tol):
    assert_certified(clone(model).set_params(tol=tol, intercept_scaling=np.inf), *data(model))


@every_classifier
def test_unscaled_features(model):
    assert_certified(clone(model), *load_wine(return_X_y=True))


@every_model
def test_wide_rows_with_unscaled_columns_on_which_coordinate_descent_stalls(model):
    X, y = wide(model)
    raw = np.random.default_rng(0).normal(3, 1, (len(y), 3)) * [10, 1e3, 1e5]
    assert_certified(clone(model), sp.hstack([raw, X], format="csr"), y)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR(epsilon=0.2)], ids=repr)
def test_more_unscaled_columns_than_rows(model):
    random = np.random.default_rng(0)
    X = (random.normal(size=(50, 300)) + 3 * random.normal(size=300)) * 10 ** random.uniform(-3, 5, 300)
    y = np.arange(50) % 2 * 2.0 - 1
    assert model.fit(X, y).duality_gap_ <= model.tol
    # The rows can be fitted exactly, and so cheaply that none takes a loss.
    assert (y * (X @ model.coef_.ravel() + model.intercept_)).min() == pytest.approx(1 - getattr(model, "epsilon", 0))


@pytest.mark.parametrize("model", [CLASSIFIERS[0], CLASSIFIERS[1], CLASSIFIERS[3], *REGRESSORS[1:]], ids=repr)
@every_intercept
@pytest.mark.parametrize("rows", [20, 150])
def test_wide_rows_of_low_rank_and_of_every_scale_converge(model, intercept, rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 5)) @ random.normal(size=(5, 400)) + 0.01 * random.normal(size=(rows, 400))
    X, y = (X + 30 * random.normal(size=400)) * 10 ** random.uniform(-2, 4, 400), np.arange(rows) % 3
    model = clone(model).set_params(C=50, **intercept).fit(X, y)
    assert model.duality_gap_ <= model.tol
    if isinstance(model, LinearSVR):
        assert np.abs(model.predict(X) - y).max() == pytest.approx(
            model.epsilon, abs=1e-3 if model.loss.startswith("squared") else 1e-5
        )
    else:
        assert model.score(X, y) == 1


@every_model
@every_intercept
def test_newtons_method_in_the_space_of_the_rows(model, intercept, monkeypatch):
    monkeypatch.setattr(choice, "descend", lambda *_: (None, 1.0, 0))
    monkeypatch.setattr(rotation, "_PANEL", 8)
    X, y = blobs(30, classes=3, gap=0.2, width=70)
    if intercept.get("intercept_scaling") != np.inf:  # beside a free intercept, Clarabel would lose precision
        X[:, 5] = 1100 + X[:, 5] / 10  # this column is centred
    model = clone(model).set_params(C=0.05, warm_start=True, **intercept)
    assert_certified(model, X[:25], y[:25])
    assert_certified(model, X, y)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("largest_system", [4096, 0])
def test_crammer_singer_with_many_classes(form, largest_system, monkeypatch):
    monkeypatch.setattr(choice, "descend", lambda *_: (None, 1.0, 0))
    monkeypatch.setattr(choice, "_LARGEST_SYSTEM", largest_system)
    X, y = blobs(66, classes=11, gap=0.1, width=4)
    assert_certified(LinearSVC(multi_class="crammer_singer"), form(X), y)


def test_a_gram_matrix_follows_its_weights_even_when_a_giant_row_leaves():
    X = np.random.default_rng(0).normal(size=(50, 120))
    X[0] *= 1e9
    running, weights = RunningGram(Rows(X, False), Team(1)), np.ones(50)
    for row, weight in ((1, 1), (0, 0), (2, 0), (2, 3)):
        weights[row] = weight
        expected = np.triu(X.T * weights @ X)
        np.testing.assert_allclose(np.triu(running.at(weights)[:120, :120]), expected, atol=1e-12 * expected.max())


@pytest.mark.parametrize("seed", [0, 4])
def test_l1_on_large_columns_that_nearly_repeat_each_other(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 7)) @ random.normal(size=(7, 100)) + 1e-2 * random.normal(size=(30, 100))
    X = (X + 50 * random.normal(size=100)) * 10 ** random.uniform(0, 5, 100)
    assert LinearSVC(penalty="l1", C=100).fit(X, np.arange(30) % 2).duality_gap_ <= 1e-4


def test_free_intercepts_of_a_joint_model_keep_their_precision():
    X, y = blobs(30, classes=3, width=250)
    X *= 10 ** np.random.default_rng(0).uniform(0, 6, 250)
    model = LinearSVC(multi_class="crammer_singer", intercept_scaling=np.inf).fit(X, y)
    scores = np.sort(model.decision_function(X))
    assert (scores[:, -1] - scores[:, -2]).min() > 1 - 1e-12


def test_l1_without_a_gram_matrix(monkeypatch):
    monkeypatch.setattr(lasso, "_LARGEST_GRAM", 10)
    assert_certified(LinearSVC(penalty="l1"), *words())


@every_model
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_free_intercept_absorbs_a_timestamp(model, form):
    X, y = small(model)
    X, offsets = np.round(X * 8), np.array([1.7e9, 0, -3e7])
    model = clone(model).set_params(intercept_scaling=np.inf, tol=1e-9)
    near, far = clone(model).fit(X, y), model.fit(form(X + offsets), y)
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-4)
    assert objective(far, X + offsets, y) == pytest.approx(objective(near, X, y), rel=1e-6)


def test_a_penalised_intercept_beside_a_timestamp():
    X, y = blobs(100, gap=3.0)
    X = np.c_[X, 1.7e9 + 3600.0 * np.random.RandomState(2).permutation(100)]
    assert objective(LinearSVC().fit(X, y), X, y) == pytest.approx(6.88338, rel=1e-4)


def test_hinge_loss_on_raw_age_and_income():
    Z, y = blobs(120, gap=0.8, seed=3)
    X = np.round(Z * [12, 20000] + [40, 60000])
    assert objective(LinearSVC(loss="hinge").fit(X, y), X, y) == pytest.approx(89.2317, rel=1e-4)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("C", [1e-6, 1e6])
def test_extreme_c(loss, C):
    assert_certified(LinearSVC(loss=loss, C=C), *blobs(gap=1.0))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("data", [blobs, words])
def test_a_tiny_c_gives_the_difference_of_the_class_sums(loss, data):
    X, y = data()
    expected = 1e-12 * (1 if loss == "hinge" else 2) * (X.T @ (2 * y - 1))
    np.testing.assert_allclose(LinearSVC(loss=loss, C=1e-12).fit(X, y).coef_[0], expected, atol=1e-17)


@every_model
@pytest.mark.parametrize("data", [small, wide])
def test_weights_equal_repeated_and_absent_rows(model, data):
    X, y = data(model)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    model, copies = clone(model).set_params(tol=1e-10), np.arange(len(y)).repeat(counts)
    weighted, repeated = clone(model).fit(X, y, counts), model.fit(X[copies], y[copies])
    assert objective(weighted, X, y, counts) == pytest.approx(objective(repeated, X, y, counts), rel=1e-9)
    if data is small:  # on wide rows the L1 optimum is not unique
        np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-6)


@every_model
@pytest.mark.parametrize("data", [small, wide])
def test_a_warm_start_ends_at_the_cold_optimum(model, data):
    X, y = data(model)
    model, weights = clone(model).set_params(warm_start=True), np.arange(len(y)) % 4
    model.fit(X[:-10], y[:-10])
    assert_certified(model, X, y)
    assert_certified(model.set_params(C=0.2), X, y)
    assert_certified(model.set_params(C=3), X, y, weights)
    assert model.fit(X, y, weights).n_iter_ < clone(model).fit(X, y, weights).n_iter_
    assert_certified(model, X[:50, :2], y[:50])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning:sklearn")
@every_classifier
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 1: 0.5}])
def test_class_weights_mean_what_they_do_in_scikit_learn(model, classes, class_weight):
    X, y = blobs(90, classes)
    X, y = X[(y > 0) | (np.arange(90) < 30)], y[(y > 0) | (np.arange(90) < 30)]
    settings = {"class_weight": class_weight, "tol": 1e-9, "max_iter": 10**5, "intercept_scaling": 2, "C": 0.3}
    ours = clone(model).set_params(**settings).fit(X, y)
    shared = {name: getattr(ours, name) for name in svm.LinearSVC().get_params()}
    theirs = svm.LinearSVC(**shared | {"random_state": 0}).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_targets_inside_the_tube_give_a_constant():
    model = LinearSVR(epsilon=0.5, intercept_scaling=np.inf).fit(line(12)[0], np.linspace(7, 7.9, 12))
    assert (model.coef_.any(), model.duality_gap_) == (False, 0)
    assert 7.4 <= model.intercept_[0] <= 7.5


@pytest.mark.parametrize("epsilon", [None, 0.2])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_the_linear_kernels_multipliers(epsilon, form):
    X, y = load_breast_cancer(return_X_y=True)
    X, targets, upper = X / X.std(axis=0), 2.0 * y - 1, 0.5 * (np.arange(len(y)) % 4)
    cold = solve_linear_kernel(form(X), targets, upper, epsilon, Monitor(), Team(1))
    warm = solve_linear_kernel(form(X), targets, upper, epsilon, Monitor(), Team(1), cold.beta[0])
    assert warm.steps < cold.steps
    for found in (cold, warm):
        beta, w, b = found.beta[0], found.theta[0, :-1], found.theta[0, -1]
        residuals = targets - X @ w - b
        beyond = residuals * targets if epsilon is None else np.abs(residuals) - epsilon
        assert found.status is Status.CONVERGED
        assert abs(beta.sum()) < 1e-12
        assert (np.abs(beta) == upper)[beyond > 1e-5].all()
        assert (beta == 0)[beyond < -1e-5].all()
        np.testing.assert_allclose(X.T @ beta, w, atol=1e-4)
