"""The linear estimators on synthetic data of many shapes, beside scikit-learn's, to find where they gain least."""

import functools
import statistics
import timeit
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import linear_model, svm
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import widemargin
from benchmarks.measure import Table, chosen, summarise, timed
from benchmarks.suites.linear import objective


def _dense(rows, features=20, classes=2, **options):
    """Classes in clusters, with 1% of the labels wrong. With ``classes=0``, a linear target with heavy-tailed noise."""
    options = {"n_informative": min(features, 12), "n_redundant": 0, "n_classes": classes or 2} | options
    X, y = make_classification(rows, features, random_state=0, **options)
    return (X, y) if classes else _labelled(X, 0)


def _sparse(rows, features, classes=2):
    return _labelled(sp.random(rows, features, 40 / features, "csr", rng=0), classes)


def _labelled(X, classes):
    random = np.random.default_rng(1)
    scores = X @ random.standard_normal((X.shape[1], classes or 1))
    scores = scores / scores.std() + 0.2 * random.standard_t(3, scores.shape)
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


def _changed(change, *shape):
    def make(classes):
        X, y = _dense(*shape, classes)
        return change(X), y

    return make


def _unscaled(X):
    return (X + 3) * np.logspace(-1, 4, X.shape[1])


class Model(NamedTuple):
    name: str
    kind: str
    parameters: dict
    classes: int = 2


SQUARED = Model("squared hinge", "LinearSVC", {})
HINGE = Model("hinge", "LinearSVC", {"loss": "hinge"})
L1 = Model("L1", "LinearSVC", {"penalty": "l1"})
JOINT = Model("Crammer-Singer", "LinearSVC", {"multi_class": "crammer_singer"}, 4)
SVR = Model("SVR", "LinearSVR", {}, 0)
SQUARED_SVR = Model("squared SVR", "LinearSVR", {"loss": "squared_epsilon_insensitive", "epsilon": 0.1}, 0)
# The two learners stop by different rules, so both make ten passes. The streams suite times them to one objective.
PEGASOS = Model("Pegasos", "PegasosClassifier", {"max_iter": 10, "tol": None})
PEGASOS_SVR = Model("Pegasos SVR", "PegasosRegressor", {"max_iter": 10, "tol": None}, 0)
# Crammer-Singer is left out of the cases on which scikit-learn's takes minutes.
EXACT, STREAMS = (SQUARED, HINGE, L1, SVR, SQUARED_SVR), (PEGASOS, PEGASOS_SVR)
EVERY = *EXACT, JOINT, *STREAMS
CLASSIFIERS = SQUARED, HINGE, L1, JOINT, PEGASOS
TO_THE_END = tuple(model._replace(parameters={}) for model in STREAMS)
PEERS = {
    "LinearSVC": svm.LinearSVC,
    "LinearSVR": svm.LinearSVR,
    "PegasosClassifier": linear_model.SGDClassifier,
    "PegasosRegressor": functools.partial(linear_model.SGDRegressor, "epsilon_insensitive", epsilon=0),
}


def _fit(model, X, y):
    return model.fit(X, y)


def _fit_weighted(model, X, y):
    return model.fit(X, y, sample_weight=_weights(y))


def _weights(y):
    return np.random.default_rng(2).exponential(size=len(y))


def _search(model, X, y):
    name = "C" if hasattr(model, "C") else "alpha"
    grid = {name: getattr(model, name) * np.logspace(-2, 0, 3)}
    return GridSearchCV(model, grid, cv=3, n_jobs=-1).fit(X, y).best_estimator_


def _stream(size):
    def fit(model, X, y):
        options = {"classes": np.unique(y)} if y.dtype.kind == "i" else {}
        for at in range(0, len(y), size):
            model.partial_fit(X[at : at + size], y[at : at + size], **options)
        return model

    return fit


class Case(NamedTuple):
    name: str
    model: Model
    make: Callable  # the data, given the number of classes
    fit: Callable = _fit
    parameters: tuple = ()


def _cases(name, make, models=EVERY, **options):
    return [Case(f"{name}, {model.name}", model, make, **options) for model in models]


def _rare(classes):
    return _dense(10_000, 20, classes, weights=[0.001] * (classes - 1), flip_y=0)


CASES = [
    *_cases("100 rows", functools.partial(_dense, 100, 20)),
    *_cases("10,000 rows", functools.partial(_dense, 10_000, 20)),
    *_cases("1,000,000 x 10", functools.partial(_dense, 1_000_000, 10), (SQUARED, L1, SQUARED_SVR, *STREAMS)),
    *_cases("10,000 x 3", functools.partial(_dense, 10_000, 3)),
    *_cases("2,000 x 300", functools.partial(_dense, 2000, 300), EXACT + STREAMS),
    *_cases("100 x 20,000", functools.partial(_dense, 100, 20_000)),
    *_cases("sparse 100 x 20,000", functools.partial(_sparse, 100, 20_000)),
    *_cases("sparse 10,000 x 20,000", functools.partial(_sparse, 10_000, 20_000)),
    *_cases("hashed 1,000 x 2**20", functools.partial(_sparse, 1000, 2**20)),
    *_cases("sparse 10,000 x 500", functools.partial(_sparse, 10_000, 500)),
    *_cases("50 classes, 300 x 20", lambda _: _dense(300, 20, 50), CLASSIFIERS),
    *_cases("50 blobs, 300 x 20", lambda _: make_blobs(300, 20, centers=50, random_state=0), CLASSIFIERS),
    *_cases("200 classes, 600 x 20", lambda _: _dense(600, 20, 200), CLASSIFIERS),
    *_cases("50 classes, sparse", lambda _: _sparse(1000, 20_000, 50), CLASSIFIERS),
    *_cases("1:1000", _rare, CLASSIFIERS),
    *_cases("1:1000, balanced", _rare, CLASSIFIERS, parameters=(("class_weight", "balanced"),)),
    *_cases("sample weights", functools.partial(_dense, 3000, 20), fit=_fit_weighted),
    *_cases("duplicates", _changed(np.round, 10_000, 3)),
    *_cases("unscaled", _changed(_unscaled, 1000, 20), EXACT),
    *_cases("unscaled 100 x 1,000", _changed(_unscaled, 100, 1000), EXACT),
    *_cases("Fortran order", _changed(np.asfortranarray, 10_000, 20), (SQUARED, PEGASOS)),
    *_cases("data frame, 100 rows", _changed(pd.DataFrame, 100, 20), (SQUARED, SVR, PEGASOS)),
    *_cases("100 rows, default stop", functools.partial(_dense, 100, 20), TO_THE_END),
    *_cases("10,000 rows, default stop", functools.partial(_dense, 10_000, 20), TO_THE_END),
    *_cases("GridSearchCV", functools.partial(_dense, 10_000, 20), (SQUARED, HINGE, PEGASOS), fit=_search),
    *_cases("batches of 1", functools.partial(_dense, 200, 20), STREAMS, fit=_stream(1)),
    *_cases("batches of 10,000", functools.partial(_dense, 1_000_000, 10), STREAMS, fit=_stream(10_000)),
    *_cases("sparse batches of 100", functools.partial(_sparse, 10_000, 20_000), STREAMS, fit=_stream(100)),
]


def _measure(case, kind, X, y, warm_up):
    """The seconds to fit and to predict, and the objective."""
    parameters = case.model.parameters | dict(case.parameters)

    def fit():
        return case.fit(kind(**parameters, random_state=0), X, y)

    if warm_up:
        fit().predict(X)
    seconds, model = timed(fit, seconds=0.1, most=25)
    predict = statistics.median(timeit.repeat(lambda: model.predict(X), number=1, repeat=5))
    return seconds, predict, objective(model, X, y, _weights(y) if case.fit is _fit_weighted else None)


def run(options):
    columns = "Fit, ms", "Peer, ms", "Ratio", "Its excess", "Predict, ms", "Peer, ms", "Ratio"
    table, ratios = Table("Default settings, beside scikit-learn", "Case", *columns), []
    for case in chosen(CASES, options):
        X, y = case.make(case.model.classes)
        fit, predict, ours = _measure(case, getattr(widemargin, case.model.kind), X, y, warm_up=True)
        if not options.peers:
            table.row(case.name, 1e3 * fit, None, None, None, 1e3 * predict, None, None)
            continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            theirs = _measure(case, PEERS[case.model.kind], X, y, warm_up=case.fit is _search)
        ratios.append((theirs[0] / fit, theirs[1] / predict))
        excess = None if case.fit is _search else theirs[2] / ours - 1  # two searches may choose different problems
        fits = 1e3 * fit, 1e3 * theirs[0], ratios[-1][0], excess
        table.row(case.name, *fits, 1e3 * predict, 1e3 * theirs[1], ratios[-1][1])
    summarise("Fit", [fit for fit, _ in ratios])
    summarise("Predict", [predict for _, predict in ratios])
