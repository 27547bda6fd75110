"""Grids beside GridSearchCV, the default search beside a full grid, and warm starts beside cold fits."""

import copy
import statistics
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_iris,
    load_wine,
    make_friedman2,
    make_friedman3,
    make_moons,
)
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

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


def _tuner(grid, **options):
    return (widemargin.SVRCV if "epsilon" in grid else widemargin.SVCCV)(
        **{f"{k}s": v for k, v in grid.items()}, **options
    )


def grids(options):
    cases = chosen([Case(f"grid, {name}", name) for name in ("svmguide1", "satimage", "abalone")], options)
    if not cases:
        return
    table = Table(
        "Grids, 5 folds", "Data", "Seconds", "Default cache", "GridSearchCV, s", "Ratio", "Largest score difference"
    )
    for case in cases:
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
        table.row(case.load, seconds, default, *cells)


class Problem(NamedTuple):
    """A data set, from which ``splits`` random training sets of ``rows`` are drawn. Up to 5,000 others test."""

    name: str
    load: object  # takes the data folder
    rows: int
    splits: int
    scaled: bool = True


def _stored(name, prepare=None, rows=None):
    return lambda folder: load(folder, name, prepare, rows)


def _pooled(name):
    """A set's training and test parts together."""
    return lambda folder: map(np.concatenate, zip(load(folder, name), read(folder, name, "_test"), strict=True))


def _wine_quality(folder):
    table = np.loadtxt(folder / "files" / "winequality-red.csv", delimiter=";", skiprows=1)
    return table[:, :-1], table[:, -1]


FAMILIAR = [
    Problem("leukemia", _pooled("leukemia"), 38, 20),
    Problem("breast cancer", lambda _: load_breast_cancer(return_X_y=True), 380, 20),
    Problem("digits", lambda _: load_digits(return_X_y=True), 1200, 3),
    Problem("svmguide1", _pooled("svmguide1"), 3000, 3),
    Problem("satimage", _pooled("satimage"), 3000, 3),
    Problem("moons", lambda _: make_moons(7000, noise=0.3, random_state=1), 2000, 3),
    Problem("magic", _stored("magic"), 3000, 3),
    Problem("covtype", _stored("covtype_15k"), 3000, 3),
    Problem("a9a", _stored("a9a"), 3000, 3, scaled=False),
    Problem("mnist", _stored("mnist", pixels, 8000), 3000, 3, scaled=False),
    Problem("news20", _stored("news20", tfidf, 5000), 2000, 2, scaled=False),
]
FRESH = [
    Problem("colon", _stored("colon"), 41, 20),
    Problem("iris", lambda _: load_iris(return_X_y=True), 100, 20),
    Problem("scene, first label", _stored("scene", lambda X, y: (X, y[:, 0])), 800, 5),
    Problem("ijcnn1", _stored("ijcnn1"), 3000, 3),
    Problem("cod_rna", _stored("cod_rna"), 3000, 3),
    Problem("skin", _stored("skin"), 3000, 3),
    Problem("w8a", _stored("w8a"), 3000, 3, scaled=False),
    Problem("letter", _stored("letter"), 1500, 2),
    Problem("ocr_letters", _stored("ocr_letters"), 1500, 2, scaled=False),
]
FRESH_REGRESSION = [
    Problem("cadata", _stored("cadata"), 1000, 4),
    Problem("wine quality", _wine_quality, 1000, 4),
    Problem("friedman2", lambda _: make_friedman2(6000, noise=125, random_state=0), 1000, 4),
    Problem("friedman3", lambda _: make_friedman3(6000, noise=0.1, random_state=0), 1000, 4),
]


def _contest(problem, X, y, seed, grid):
    """The test scores of the search and of the grid on one split, and then their seconds."""
    regression, held = "epsilon" in grid, min(5000, len(y) - problem.rows)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=problem.rows, test_size=held, random_state=seed, stratify=None if regression else y
    )
    if problem.scaled:
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    if regression:  # the grid's values suit a target of unit size
        y, y_test = ((some - y.mean()) / y.std() for some in (y, y_test))
    models, seconds = [type(_tuner(grid))(), _tuner(grid)], []
    if not seed:
        models[0].fit(X, y)
    for model in models:
        began = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - began)
    return [*(model.score(X_test, y_test) for model in models), *seconds]


def _compare(title, problems, grid, options):
    problems = chosen([problem._replace(name=f"search, {problem.name}") for problem in problems], options)
    if not problems:
        return
    columns = "Rows", "Splits", "Test score", "Grid's", "Difference", "Its error", "Seconds", "Grid's, s", "Time share"
    table, rows = Table(title, "Data", *columns), []

    def show(name, size, splits, ours, theirs, variance, *times):
        scores = f"{ours:.4f}", f"{theirs:.4f}", f"{ours - theirs:+.4f}", f"{variance**0.5:.4f}"
        table.row(name, size, splits, *scores, *times)

    for problem in problems:
        X, y = problem.load(options.data)
        runs = np.array([_contest(problem, X, y, seed, grid) for seed in range(problem.splits)])
        ours, theirs, seconds, grid_seconds = runs.mean(axis=0).tolist()
        variance = np.var(runs[:, 0] - runs[:, 1], ddof=1) / len(runs)
        rows.append([ours, theirs, variance, seconds, grid_seconds, seconds / grid_seconds])
        show(problem.name.removeprefix("search, "), problem.rows, problem.splits, *rows[-1])
    means = np.mean(rows, axis=0)
    means[2] /= len(rows)
    show("mean", None, None, *means.tolist())


def default_search(options):
    _compare("The default search, on the sets that it was developed on", FAMILIAR, GRID, options)
    _compare("The default search, on other sets", FRESH, GRID, options)
    _compare("The default regression search, on other sets", FRESH_REGRESSION, REGRESSION_GRID, options)
    if chosen([Case("search, nested on wine", None)], options):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        pipeline = make_pipeline(StandardScaler(), widemargin.SVCCV())
        print(f"\nWine, nested accuracy: {cross_val_score(pipeline, *load_wine(return_X_y=True), cv=folds).mean():.4f}")
    if chosen([Case("search, all rows of ijcnn1", None)], options):
        X, y = load(options.data, "ijcnn1")
        seconds, search = timed(lambda: widemargin.SVCCV().fit(X, y), most=1)
        accuracy = search.score(*read(options.data, "ijcnn1", "_test"))
        print(f"\nAll of ijcnn1: {seconds:.1f} s, test accuracy {accuracy:.4f}, {search.best_params_}")


def _shaped(rows, features=20, classes=2, rare=None, change=None, sparse=False):
    """A noisy, curved function of three directions, cut into classes. With ``classes=0`` it is the target itself."""
    random = np.random.default_rng(0)
    if sparse:
        X = sp.random(rows, features, 40 / features, "csr", rng=random)
    else:
        X = random.standard_normal((rows, features))
    hidden = scale(X @ random.standard_normal((features, 3)))
    y = hidden[:, 0] + np.sin(2 * hidden[:, 1]) + hidden[:, 2] ** 2 / 2 + 0.3 * random.standard_normal(rows)
    if classes > 2:
        y = random.permutation(rows) % classes
        X += 0.8 * random.standard_normal((classes, features))[y]
    elif classes:
        y = y > np.quantile(y, 1 - (rare or 0.5))
    return change(X) if change else X, y


SHAPES = {
    "20 features": {},
    "3 features": {"features": 3},
    "300 features": {"features": 300},
    "20,000 features": {"features": 20_000},
    "sparse, 20,000 features": {"features": 20_000, "sparse": True},
    "duplicates": {"features": 3, "change": np.round},
    "unscaled": {"change": lambda X: X * np.logspace(0, 5, 20) + 1e4},
    "1:1000 imbalance": {"rare": 0.001},
    "200 classes": {"classes": 200},
}


def shapes(options):
    cases = chosen([Case(f"shape, {name}", shape) for name, shape in SHAPES.items()], options)
    if not cases:
        return
    columns = (f"{tuner}, {rows} rows" for tuner in ("SVCCV", "SVRCV") for rows in ("100", "10,000"))
    table = Table("Seconds for the default search on synthetic shapes", "Data", *columns)
    for name, shape in cases:
        cells = []
        for tuner, task in ((widemargin.SVCCV, {}), (widemargin.SVRCV, {"classes": 0})):
            if task and shape.keys() & {"classes", "rare"}:
                cells += [None, None]
                continue
            # 100 rows cannot hold 200 classes or a share of 1:1000, and 10,000 dense rows of 20,000 take 1.6 GB.
            small = {key: {"classes": 20, "rare": 0.05}.get(key, value) for key, value in shape.items()}
            few = _shaped(100, **small | task)
            many = _shaped(1000 if shape == {"features": 20_000} else 10_000, **shape | task)
            tuner().fit(*few)
            cells += [timed(partial(tuner().fit, *data), most=1)[0] for data in (few, many)]
        table.row(name.removeprefix("shape, "), *cells)


def warm_starts(options):
    table, ratios = Table("Refitting after 1% more rows", "Workload", "Cold, s", "Warm, s", "Ratio"), []
    for workload in chosen([workload._replace(name=f"warm, {workload.name}") for workload in TABLE], options):
        X, y = workload.load(options.data)
        before = int(len(y) / 1.01)
        earlier = workload.make(widemargin, warm_start=True).fit(X[:before], y[:before])
        cold = timed(lambda workload=workload, X=X, y=y: workload.make(widemargin).fit(X, y), seconds=2)[0]
        times = []
        for _ in range(5):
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
    shapes(options)
    warm_starts(options)
