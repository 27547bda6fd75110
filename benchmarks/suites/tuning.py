"""Grids beside GridSearchCV, the default search beside a full grid, and warm starts beside cold fits."""

import copy
import statistics
import time
from typing import NamedTuple

import numpy as np
import sklearn.svm
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_moons
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from benchmarks.datasets import load, pixels, read, standard, tfidf
from benchmarks.kernel_workloads import TABLE
from benchmarks.measure import Table, chosen, summarise, timed
from benchmarks.optimality import kkt_gap

GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
REGRESSION_GRID = {"C": 2.0 ** np.arange(-1, 12, 2), "gamma": 2.0 ** np.arange(-9, 2, 2), "epsilon": [0.1, 1.0]}


class Case(NamedTuple):
    name: str
    load: object
    scaled: bool = True


def _tuner(grid, **options):
    return (widemargin.SVRCV if "epsilon" in grid else widemargin.SVCCV)(
        **{f"{k}s": v for k, v in grid.items()}, **options
    )


def grids(options):
    table = Table(
        "Grids, 5 folds", "Data", "Seconds", "Default cache", "GridSearchCV, s", "Ratio", "Largest score difference"
    )
    cases = [Case(f"grid, {name}", name) for name in ("svmguide1", "satimage", "abalone")]
    for case in chosen(cases, options):
        X, y = load(options.data, case.load, standard)
        grid, model = (REGRESSION_GRID, "SVR") if case.load == "abalone" else (GRID, "SVC")
        _tuner(grid).fit(X[:1500], y[:1500])
        seconds, ours = timed(lambda grid=grid, X=X, y=y: _tuner(grid, cache_size=4000).fit(X, y), seconds=3)
        default = timed(lambda grid=grid, X=X, y=y: _tuner(grid).fit(X, y), seconds=3)[0]
        cells = [None] * 3
        if options.peers:
            peer = GridSearchCV(getattr(sklearn.svm, model)(cache_size=4000), grid, n_jobs=-1)
            peer.fit(X[:50], y[:50])  # starts its worker processes
            theirs = timed(lambda peer=peer, X=X, y=y: peer.fit(X, y), most=1)[0]
            assert ours.cv_results_["params"] == peer.cv_results_["params"]
            differences = np.abs(ours.cv_results_["mean_test_score"] - peer.cv_results_["mean_test_score"])
            cells = [theirs, theirs / seconds, float(differences.max())]
        table.row(case.name, seconds, default, *cells)


def _split(X, y):
    return train_test_split(X, y, test_size=1 / 3, random_state=0, stratify=y)


def _stored_split(folder, name):
    (X, y), (X_test, y_test) = load(folder, name), read(folder, name, "_test")
    return X, X_test.astype(np.float64), y, y_test


def default_search(options):
    folder = options.data
    cases = [
        Case("search, leukemia", lambda: _stored_split(folder, "leukemia")),
        Case("search, svmguide1", lambda: _stored_split(folder, "svmguide1")),
        Case("search, satimage", lambda: _stored_split(folder, "satimage")),
        Case("search, breast cancer", lambda: _split(*load_breast_cancer(return_X_y=True))),
        Case("search, digits", lambda: _split(*load_digits(return_X_y=True))),
        Case("search, moons", lambda: _split(*make_moons(3000, noise=0.3, random_state=0))),
        Case("search, magic", lambda: _split(*load(folder, "magic", rows=4500))),
        Case("search, covtype", lambda: _split(*load(folder, "covtype_15k", rows=4500))),
        Case("search, a9a", lambda: _split(*load(folder, "a9a", rows=4500)), scaled=False),
        Case("search, mnist", lambda: _split(*load(folder, "mnist", pixels, 4500)), scaled=False),
        Case("search, news20", lambda: _split(*load(folder, "news20", tfidf, 3000)), scaled=False),
    ]
    columns = "Test score", "Grid's", "Seconds", "Grid's, s", "Time share", "Candidates", "Choice"
    table, rows = Table("The default search beside our own 110-point grid", "Data", *columns), []
    for case in chosen(cases, options):
        X, X_test, y, y_test = case.load()
        if case.scaled:
            scaler = StandardScaler().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        widemargin.SVCCV().fit(X, y)
        seconds, search = timed(lambda X=X, y=y: widemargin.SVCCV().fit(X, y), seconds=0.5)
        grid_seconds, grid = timed(lambda X=X, y=y: _tuner(GRID).fit(X, y), seconds=0.5)
        rows.append([search.score(X_test, y_test), grid.score(X_test, y_test), seconds, grid_seconds])
        choice = ", ".join(f"{v}" if k == "kernel" else f"{k}={v:.3g}" for k, v in search.best_params_.items())
        scores = (f"{score:.4f}" for score in rows[-1][:2])
        table.row(case.name, *scores, *rows[-1][2:], seconds / grid_seconds, len(search.cv_results_["params"]), choice)
    if rows:
        means = np.mean(rows, axis=0).tolist()
        table.row("mean", f"{means[0]:.4f}", f"{means[1]:.4f}", *means[2:], statistics.mean(r[2] / r[3] for r in rows))

    if chosen([Case("search, wine", None)], options):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        pipeline = make_pipeline(StandardScaler(), widemargin.SVCCV())
        print(f"\nWine, nested accuracy: {cross_val_score(pipeline, *load_wine(return_X_y=True), cv=folds).mean():.4f}")
    if chosen([Case("search, ijcnn1", None)], options):
        X, X_test, y, y_test = _stored_split(folder, "ijcnn1")
        seconds, search = timed(lambda: widemargin.SVCCV().fit(X, y), most=1)
        print(
            f"\nAll of ijcnn1: {seconds:.1f} s, test accuracy {search.score(X_test, y_test):.4f}, {search.best_params_}"
        )


def warm_starts(options):
    table, ratios = Table("Refitting after 1% more rows", "Workload", "Cold, s", "Warm, s", "Ratio"), []
    for workload in chosen([workload._replace(name=f"warm, {workload.name}") for workload in TABLE], options):
        X, y = workload.load(options.data)
        before = int(len(y) / 1.01)
        earlier = workload.make(widemargin, warm_start=True).fit(X[:before], y[:before])
        cold = timed(lambda workload=workload, X=X, y=y: workload.make(widemargin).fit(X, y), seconds=0.5)[0]
        times = []
        for _ in range(3):
            model, began = copy.copy(earlier), time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - began)
        assert kkt_gap(model, X, y) < model.tol
        ratios.append(cold / statistics.median(times))
        table.row(workload.name, cold, statistics.median(times), ratios[-1])
    summarise("Warm over cold", ratios)


def run(options):
    grids(options)
    default_search(options)
    warm_starts(options)
