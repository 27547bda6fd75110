"""StructuredSVM as a scikit-learn estimator, and how a fit starts and stops."""

import _thread
import copy
import dataclasses
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_html_repr

from tests.structured import naive
from widemargin import StructuredSVM
from widemargin.structured import Chain, DependencyTree, MultiLabel

WORDS = [[{"word": word, "tag": word[0]} for word in text.split()] for text in ("a b", "b a c", "c", "c a")]
CASES = {
    "arrays": (Chain(), *naive.sequences()),
    "dicts": (Chain(), WORDS, [["x", "y"], ["y", "x", "x"], ["x"], ["x", "y"]]),
    "arcs": (DependencyTree(), *naive.trees()),
    "templates": (DependencyTree(), WORDS, [[2, 0], [0, 1, 1], [0], [0, 1]]),
    "sets": (MultiLabel("tree"), *naive.label_sets()),
    "own": (naive.Multiclass(2), naive.label_sets()[0], naive.label_sets()[1][:, 0]),
}
every_case = pytest.mark.parametrize(("structure", "X", "y"), CASES.values(), ids=CASES)


def endless(**parameters):
    """A fit that would take hours."""
    X, y = naive.sequences(lengths=[20] * 200)
    return StructuredSVM(Chain(), C=1e6, tol=1e-9, max_iter=-1, **parameters).fit(X, y)


def is_data(value):
    if dataclasses.is_dataclass(value):
        return value.__dataclass_params__.frozen and is_data(vars(value))
    if isinstance(value, dict | list):
        return all(map(is_data, value.values() if isinstance(value, dict) else value))
    return value.dtype != object if isinstance(value, np.ndarray) else isinstance(value, int | float | str | None)


@every_case
def test_fits_repeat_exactly_and_leave_the_data_alone(structure, X, y):
    before = pickle.dumps(copy.deepcopy((X, y)))
    model = StructuredSVM(structure, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(clone(model).set_params(n_jobs=2).fit(X, y).coef_, model.coef_)
    np.testing.assert_equal((X, y), pickle.loads(before))
    assert model.duality_gap_ <= model.tol
    np.testing.assert_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert is_data({name: value for name, value in vars(model).items() if name != "structure"})


@every_case
def test_cross_validation_and_search(structure, X, y):
    scores = cross_val_score(StructuredSVM(structure), X, y, cv=2, error_score="raise")
    half = len(X) // 2
    assert scores[0] == StructuredSVM(structure).fit(X[half:], y[half:]).score(X[:half], y[:half])
    search = GridSearchCV(StructuredSVM(structure), {"C": [1.0]}, cv=2).fit(X, y, sample_weight=np.ones(len(X)))
    assert search.best_score_ == pytest.approx(scores.mean())


@every_case
def test_a_notebook_can_show_the_model(structure, X, y):
    assert "duality_gap_" in estimator_html_repr(StructuredSVM(structure).fit(X, y))


def test_the_seed_sets_the_order():
    a, b = (StructuredSVM(Chain(), random_state=seed).fit(*naive.sequences()).coef_ for seed in (1, 2))
    assert not np.array_equal(a, b)


def test_threads_do_not_change_a_parser():
    random = np.random.default_rng(0)
    X = [[{"word": word, "tag": word % 5} for word in random.integers(50, size=12)] for _ in range(100)]
    y = [list(range(12))] * 100
    one, three = (StructuredSVM(DependencyTree(), C=0.01, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    assert three.predict(X) == y


def test_scores_count_positions_and_whole_sets():
    X, y = naive.sequences()
    model, weights = StructuredSVM(Chain(), C=0.05).fit(X, y), np.arange(len(X))
    right = np.concatenate(model.predict(X)) == np.concatenate(y)
    assert 0 < right.mean() < 1
    assert model.score(X, y, weights) == pytest.approx(np.average(right, weights=weights.repeat(list(map(len, y)))))
    X, y = naive.label_sets()
    model = StructuredSVM(MultiLabel()).fit(X, y)
    assert model.score(X, y) == (model.predict(X) == y).all(axis=1).mean() < 1


def test_max_time_keeps_a_usable_model():
    with pytest.warns(ConvergenceWarning, match="max_time=0.05"):
        model = endless(max_time=0.05)
    assert len(model.predict(naive.sequences()[0])[3]) == 4


def test_ctrl_c_stops_a_fit():
    StructuredSVM(Chain()).fit(*naive.sequences())  # compile first
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless()


def test_a_tolerance_below_rounding_ends():
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = StructuredSVM(Chain(), tol=1e-300, max_iter=-1).fit(*naive.sequences())
    assert model.duality_gap_ < 1e-10


def test_progress_is_shown_only_when_asked_for(capsys):
    StructuredSVM(Chain()).fit(*naive.sequences())
    assert capsys.readouterr() == ("", "")
    StructuredSVM(Chain(), verbose=True).fit(*naive.sequences())
    assert "gap=" in capsys.readouterr().err


def test_memory_follows_the_non_zeros():
    def peak(count):
        rows = sp.random_array((4 * count, 20_000), density=1e-3, format="csr", rng=0)
        X, y = [rows[at : at + 4] for at in range(0, 4 * count, 4)], np.arange(4 * count).reshape(-1, 4) % 3
        StructuredSVM(Chain()).fit(X[:2], y[:2])
        tracemalloc.start()
        StructuredSVM(Chain(), C=0.1).fit(X, y)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size, rows.nnz

    (small, few), (large, many) = peak(300), peak(900)
    assert large - small < 60 * (many - few)  # a dense w for each example would take 6,000 bytes a non-zero


def test_a_failed_fit_keeps_the_last_model():
    model = StructuredSVM(Chain())
    with pytest.raises(ValueError, match="no examples"):
        model.fit([], [])
    with pytest.raises(NotFittedError):
        model.predict([])
    weights = model.fit(*naive.sequences()).coef_.copy()
    with pytest.raises(ValueError, match="no examples"):
        model.fit([], [])
    assert (model.coef_ == weights).all()


@pytest.mark.parametrize("parameters", [{"structure": Chain}, {"structure": "chain"}, {"C": np.inf}, {"tol": 0}])
def test_bad_parameters(parameters):
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter"):
        StructuredSVM(Chain()).set_params(**parameters).fit(*naive.sequences())


def test_a_structures_parameters_can_be_set_without_changing_the_shared_structure():
    shared = MultiLabel()
    model = StructuredSVM(shared).set_params(structure__pairs="none", C=2)
    assert (model.structure, model.C, shared.pairs) == (MultiLabel("none"), 2, "auto")
    with pytest.raises(ValueError, match="Invalid parameter 'structure__pair'"):
        model.set_params(structure__pair="all")
