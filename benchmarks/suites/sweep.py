"""The kernel estimators with default settings on synthetic data of many shapes, to find where they gain least."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import widemargin
from benchmarks.kernel_workloads import peers
from benchmarks.measure import Table, chosen, summarise, timed


class Case(NamedTuple):
    name: str
    make: object
    model: str = "SVC"
    parameters: tuple = ()
    weighted: bool = False
    queries: int = 1000
    searched: bool = False  # inside GridSearchCV(n_jobs=-1)


def _classes(rows, features=20, classes=2, **options):
    useful = min(features, 12)
    return make_classification(
        rows, features, n_informative=useful, n_redundant=0, n_classes=classes, random_state=0, **options
    )


def _changed(change, *shape):
    X, y = _classes(*shape)
    return change(X), y


def _sparse(rows, features):
    X = sp.random(rows, features, 40 / features, "csr", rng=0)
    return X, (X @ np.random.default_rng(0).standard_normal(features) > 0).astype(int)


def _separable(rows):
    """Few rows are near the boundary, so that the peers can finish."""
    X = np.random.default_rng(0).standard_normal((rows, 6))
    y = (X[:, 0] > 0).astype(int)
    X[:, 0] += 0.3 * (2 * y - 1)
    return X, y


def _rare(rows):
    X, y = np.random.default_rng(0).standard_normal((rows, 6)), (np.arange(rows) % 1000 == 0).astype(int)
    return X + 2.5 * y[:, None], y


def _smooth(rows):
    X = np.random.default_rng(0).random((rows, 3))
    return X, np.sin(3 * X).sum(axis=1)


PROBABILITY = (("probability", True), ("random_state", 0))
CASES = [
    Case("100 rows", lambda: _classes(100)),
    Case("1,000 rows", lambda: _classes(1000)),
    Case("10,000 rows", lambda: _classes(10_000)),
    Case("3 features", lambda: _classes(10_000, 3)),
    Case("300 features", lambda: _classes(5000, 300)),
    Case("60 x 20,000", lambda: _classes(60, 20_000)),
    Case("100 x 20,000", lambda: _classes(100, 20_000)),
    Case("600 x 20,000", lambda: _classes(600, 20_000)),
    Case("sparse, 100 x 20,000", lambda: _sparse(100, 20_000)),
    Case("sparse, 5,000 x 20,000", lambda: _sparse(5000, 20_000)),
    Case("0/1 features", lambda: _changed(lambda X: (X > 1).astype(float), 10_000, 200)),
    Case("float32", lambda: _changed(lambda X: X.astype(np.float32), 10_000)),
    Case("10 classes, 100 rows", lambda: _classes(100, classes=10)),
    Case("10 classes", lambda: _classes(10_000, classes=10)),
    Case("200 classes", lambda: _classes(4000, classes=200)),
    Case("1:1000 imbalance", lambda: _classes(10_000, weights=[0.999], flip_y=0)),
    Case(
        "the same, balanced",
        lambda: _classes(10_000, weights=[0.999], flip_y=0),
        "SVC",
        (("class_weight", "balanced"),),
    ),
    Case("many duplicates", lambda: _changed(np.round, 10_000, 3)),
    Case("unscaled columns", lambda: _changed(lambda X: X * np.logspace(0, 5, 20) + 1e4, 10_000)),
    Case("Fortran order", lambda: _changed(np.asfortranarray, 10_000)),
    Case("data frame, 100 rows", lambda: _changed(pd.DataFrame, 100)),
    Case("data frame", lambda: _changed(pd.DataFrame, 10_000)),
    Case("weights, 100 rows", lambda: _classes(100), weighted=True),
    Case("weights", lambda: _classes(10_000), weighted=True),
    Case("probabilities, 100 rows", lambda: _classes(100), "SVC", PROBABILITY),
    Case("probabilities", lambda: _classes(10_000), "SVC", PROBABILITY),
    Case("probabilities, 50 classes", lambda: _classes(2000, classes=50), "SVC", PROBABILITY),
    Case("GridSearchCV, 100 rows", lambda: _classes(100), searched=True),
    Case("GridSearchCV, 5,000 rows", lambda: _classes(5000), searched=True),
    Case("linear, sparse", lambda: _sparse(5000, 20_000), "SVC", (("kernel", "linear"),)),
    Case("linear, 100 x 20,000", lambda: _classes(100, 20_000), "SVC", (("kernel", "linear"),)),
    Case("linear, 100 rows", lambda: _classes(100), "SVC", (("kernel", "linear"),)),
    Case("linear, 3,000 rows", lambda: _classes(3000), "SVC", (("kernel", "linear"),)),
    Case("polynomial", lambda: _classes(10_000), "SVC", (("kernel", "poly"),)),
    Case("sigmoid", lambda: _classes(10_000), "SVC", (("kernel", "sigmoid"),)),
    Case(
        "precomputed", lambda: _changed(lambda X: rbf_kernel(X, gamma=0.02), 5000), "SVC", (("kernel", "precomputed"),)
    ),
    Case(
        "precomputed, 100 rows",
        lambda: _changed(lambda X: rbf_kernel(X, gamma=0.02), 100),
        "SVC",
        (("kernel", "precomputed"),),
    ),
    Case("callable, 100 rows", lambda: _classes(100), "SVC", (("kernel", rbf_kernel),)),
    Case("NuSVC, 100 rows", lambda: _classes(100), "NuSVC"),
    Case("SVR, 100 rows", lambda: make_friedman1(100, noise=1, random_state=0), "SVR"),
    Case("OneClassSVM, 100 rows", lambda: _classes(100), "OneClassSVM"),
    Case("callable", lambda: _classes(5000), "SVC", (("kernel", rbf_kernel),)),
    Case("NuSVC", lambda: _classes(10_000), "NuSVC"),
    Case("SVR", lambda: make_friedman1(10_000, noise=1, random_state=0), "SVR"),
    Case("NuSVR, 100 rows", lambda: make_friedman1(100, noise=1, random_state=0), "NuSVR"),
    Case("NuSVR", lambda: make_friedman1(10_000, noise=1, random_state=0), "NuSVR"),
    Case("OneClassSVM", lambda: _classes(10_000), "OneClassSVM"),
    Case("million, separable", lambda: _separable(1_000_000), queries=1_000_000),
    Case("million, 1:1000", lambda: _rare(1_000_000), queries=1_000_000),
    Case("million, SVR", lambda: _smooth(1_000_000), "SVR", queries=1_000_000),
]


def _seconds(case, library, X, y):
    model, queries = getattr(library, case.model)(**dict(case.parameters)), X[: case.queries]
    model = GridSearchCV(model, {"C": [0.3, 1, 3, 10]}, n_jobs=-1) if case.searched else model
    weights = np.random.default_rng(0).exponential(size=len(y)) if case.weighted else None
    options = {"sample_weight": weights} if case.weighted else {}
    method = "predict_proba" if case.parameters is PROBABILITY else "predict"
    if library is widemargin or len(y) <= 1000 or case.searched:
        getattr(model.fit(X, y, **options), method)(queries)
    fit = timed(lambda: model.fit(X, y, **options), seconds=0.7, most=15)[0]
    return fit, timed(lambda: getattr(model, method)(queries), seconds=0.1, most=15)[0]


def run(options):
    warnings.filterwarnings("ignore", ".*probability", FutureWarning)  # scikit-learn is retiring the option
    warnings.filterwarnings("ignore", "random_state does not influence oneDAL")
    table = Table("Default settings", "Case", "Fit, s", "Best peer, s", "Ratio", "Predict, s", "Best peer, s", "Ratio")
    ratios = []
    for case in chosen(CASES, options):
        X, y = case.make()
        ours = _seconds(case, widemargin, X, y)
        if not options.peers:
            table.row(case.name, ours[0], None, None, ours[1])
            continue
        theirs = np.min([_seconds(case, library, X, y) for _, library, _ in peers(case.model)], axis=0).tolist()
        ratios.append((theirs[0] / ours[0], theirs[1] / ours[1]))
        table.row(case.name, ours[0], theirs[0], ratios[-1][0], ours[1], theirs[1], ratios[-1][1])
    summarise("Fit", [fit for fit, _ in ratios])
    summarise("Predict", [predict for _, predict in ratios])
