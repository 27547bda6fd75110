"""The kernel estimators with default settings on synthetic data of many shapes, to find where they gain least."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel

import widemargin
from benchmarks.kernel_workloads import peers
from benchmarks.measure import Table, chosen, summarise, timed


class Case(NamedTuple):
    name: str
    make: object
    model: str = "SVC"
    parameters: tuple = ()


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


CASES = [
    Case("100 rows", lambda: _classes(100)),
    Case("1,000 rows", lambda: _classes(1000)),
    Case("10,000 rows", lambda: _classes(10_000)),
    Case("3 features", lambda: _classes(10_000, 3)),
    Case("300 features", lambda: _classes(5000, 300)),
    Case("100 x 20,000", lambda: _classes(100, 20_000)),
    Case("600 x 20,000", lambda: _classes(600, 20_000)),
    Case("sparse, 100 x 20,000", lambda: _sparse(100, 20_000)),
    Case("sparse, 5,000 x 20,000", lambda: _sparse(5000, 20_000)),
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
    Case("linear, 100 rows", lambda: _classes(100), "SVC", (("kernel", "linear"),)),
    Case("linear, 3,000 rows", lambda: _classes(3000), "SVC", (("kernel", "linear"),)),
    Case("polynomial", lambda: _classes(10_000), "SVC", (("kernel", "poly"),)),
    Case("sigmoid", lambda: _classes(10_000), "SVC", (("kernel", "sigmoid"),)),
    Case(
        "precomputed", lambda: _changed(lambda X: rbf_kernel(X, gamma=0.02), 5000), "SVC", (("kernel", "precomputed"),)
    ),
    Case("callable", lambda: _classes(5000), "SVC", (("kernel", rbf_kernel),)),
    Case("NuSVC", lambda: _classes(10_000), "NuSVC"),
    Case("SVR", lambda: make_friedman1(10_000, noise=1, random_state=0), "SVR"),
    Case("NuSVR, 100 rows", lambda: make_friedman1(100, noise=1, random_state=0), "NuSVR"),
    Case("NuSVR", lambda: make_friedman1(10_000, noise=1, random_state=0), "NuSVR"),
    Case("OneClassSVM", lambda: _classes(10_000), "OneClassSVM"),
]


def _seconds(case, library, X, y):
    model, queries = getattr(library, case.model)(**dict(case.parameters)), X[:1000]
    if library is widemargin or len(y) <= 1000:
        model.fit(X, y).predict(queries)
    return timed(lambda: model.fit(X, y), seconds=0.2)[0], timed(lambda: model.predict(queries), seconds=0.1)[0]


def run(options):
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
