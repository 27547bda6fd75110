import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from tests.linear.reference import blobs, line, objective, optimum, words
from widemargin import LinearSVC, LinearSVR, PegasosClassifier, PegasosRegressor
from widemargin._solvers.linear.rows import shuffle


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # some checks set a low max_iter
@pytest.mark.parametrize("model", [PegasosClassifier(), PegasosRegressor()], ids=repr)
def test_scikit_learns_checks(model):
    stochastic = {f"check_sample_weight_equivalence_on_{form}_data": "stochastic" for form in ("dense", "sparse")}
    check_estimator(model, expected_failed_checks=stochastic, on_skip=None)


@pytest.mark.parametrize(
    ("model", "exact", "data"),
    [
        (PegasosClassifier(), LinearSVC(loss="hinge"), blobs(300, width=5, gap=0.7)),
        (PegasosClassifier(alpha=1e-2), LinearSVC(loss="hinge"), words()),
        (PegasosClassifier(fit_intercept=False), LinearSVC(loss="hinge", fit_intercept=False), blobs(300)),
        (PegasosRegressor(epsilon=0.3), LinearSVR(epsilon=0.3), line(300)),
        (PegasosRegressor(alpha=1e-7), LinearSVR(), (line(300)[0], 1e4 * line(300)[1] + 1e6)),
    ],
)
def test_it_comes_within_one_percent_of_the_optimum(model, exact, data):
    X, y = data
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    model.set_params(random_state=0, tol=3e-3).fit(X, y, weights)
    exact.set_params(C=1 / (model.alpha * weights.sum()), intercept_scaling=np.inf)
    exact.coef_, exact.intercept_ = model.coef_, model.intercept_
    assert objective(exact, X, y, weights) < 1.01 * optimum(exact, X, y, weights)


def _plain_pegasos(X, y, alpha, half_life):
    """The same steps with whole vectors, and no lazy scaling."""
    w, mean = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    seen = reach = push = 0.0
    for x, target in zip(X, y, strict=True):
        seen, reach, push = np.array([seen, reach, push]) * 0.5 ** (1 / half_life) + [1, 0, 0]
        pull = np.sign(target - w @ x) * x
        push, reach = push + x @ x, reach or target**2 / (x @ x)
        w = w + (pull - alpha * w) / max(alpha * (seen + 1), np.sqrt(push / reach))
        reach = max(reach, w @ w)
        mean += 8 / (seen + 8) * (w - mean)
    return mean


@pytest.mark.parametrize("half_life", [20, np.inf])
def test_the_lazy_average_equals_the_plain_one(half_life):
    X, y = line(400)
    model = PegasosRegressor(alpha=0.1, fit_intercept=False, half_life=half_life).partial_fit(X, y)
    np.testing.assert_allclose(model.coef_, _plain_pegasos(X, y, 0.1, half_life), rtol=1e-7)


def test_batches_sparse_form_and_zero_weights_change_nothing_and_the_state_does_not_grow():
    X, y = words(600, 300, classes=3)
    kept = np.arange(600) % 5 > 0
    whole = PegasosClassifier().partial_fit(X[kept].toarray(), y[kept], classes=[2, 0, 1])
    model, sizes = PegasosClassifier(), set()
    for batch in np.array_split(np.arange(600), 40):
        model.partial_fit(X[batch], y[batch], classes=[0, 1, 2], sample_weight=kept[batch])
        model = pickle.loads(saved := pickle.dumps(model))
        sizes.add(len(saved))
    np.testing.assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-7)
    assert max(sizes) - min(sizes) < 50


@pytest.mark.parametrize("rows", [2, 600])
def test_scores_are_those_of_the_weights(rows):
    X, y = words(600, 300, classes=3)
    model = PegasosClassifier().partial_fit(X, y, classes=[0, 1, 2])
    np.testing.assert_allclose(model.decision_function(X[:rows]), X[:rows] @ model.coef_.T + model.intercept_)


def test_a_shuffle_makes_every_order_as_likely():
    seed, orders = np.zeros(1, np.uint64), np.tile(np.arange(4), (12_000, 1))
    for order in orders:
        shuffle(order, seed)
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert np.abs(counts - 500).max() < 80


def test_a_half_life_follows_a_drift():
    X = np.random.default_rng(0).normal(size=(21_000, 2))
    y = np.where(np.arange(21_000) < 20_000, X[:, 0], X[:, 1]) > 0
    fading, steady = (
        PegasosClassifier(half_life=life).partial_fit(X, y, classes=[False, True]) for life in (200, None)
    )
    assert fading.score(X, X[:, 1] > 0) > 0.95
    assert steady.score(X, X[:, 1] > 0) < 0.7


def test_class_weights_equal_sample_weights_and_a_seed_repeats():
    X, y = blobs(200)
    model = PegasosClassifier(random_state=0)
    by_class = clone(model).set_params(class_weight={1: 4}).fit(X, y)
    np.testing.assert_array_equal(by_class.coef_, model.fit(X, y, 1 + 3 * y).coef_)


def test_a_limit_warns_unless_there_is_no_tolerance():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert PegasosClassifier(max_iter=3, tol=1e-9).fit(*blobs()).n_iter_ == 3
    with pytest.warns(ConvergenceWarning, match="max_time"):
        PegasosClassifier(max_time=0.01, max_iter=-1, tol=1e-300).fit(*blobs())
    assert PegasosClassifier(max_iter=7, tol=None).fit(*blobs()).n_iter_ == 7


def test_bad_streams_are_refused_and_nothing_learned_is_lost():
    X, y = blobs()
    with pytest.raises(ValueError, match="classes must be passed"):
        PegasosClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="'balanced' is not supported"):
        PegasosClassifier(class_weight="balanced").partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="classes must list"):
        PegasosClassifier().partial_fit(X, y, classes=2)
    model = PegasosClassifier().partial_fit(X, y, classes={0, 1})
    learned = model.coef_
    with pytest.raises(ValueError, match=r"not in classes=\[0, 1\]: \[2\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="features"):
        model.partial_fit(sp.csr_matrix(X[:, :1]), y)
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(X * 1e200, y)
    np.testing.assert_array_equal(model.coef_, learned)
