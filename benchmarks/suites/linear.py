"""LinearSVC and LinearSVR beside scikit-learn and, if it is installed, multi-core LIBLINEAR."""

import copy
import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_sample_weight

import widemargin
from benchmarks import datasets
from benchmarks.measure import Table, chosen, summarise, timed


class Workload(NamedTuple):
    name: str
    load: Callable
    parameters: dict
    solver: int | None  # LIBLINEAR's number for the same problem
    model: str = "LinearSVC"


def _stored(name, prepare=None, rows=None):
    return lambda folder: datasets.load(folder, name, prepare, rows)


def _bundled(loader):
    return lambda _: loader(return_X_y=True)


HINGE = {"loss": "hinge"}
NEWS = _stored("news20", datasets.tfidf)
WORKLOADS = [
    Workload("tall, hinge", lambda _: datasets.tall(1_000_000), HINGE, 3),
    Workload("tall", lambda _: datasets.tall(1_000_000), {}, 2),
    Workload("news20", NEWS, {}, 1),
    Workload("news20, hinge", NEWS, HINGE, 3),
    Workload("news20, L1", NEWS, {"penalty": "l1"}, 5),
    Workload("news20, Crammer-Singer", NEWS, {"multi_class": "crammer_singer"}, 4),
    Workload("mnist", _stored("mnist", datasets.pixels, 10_000), {"C": 0.1}, 2),
    Workload("letter", _stored("letter", datasets.standard), {}, 2),
    Workload("a9a", _stored("a9a"), {}, 2),
    Workload("cadata", _stored("cadata", datasets.standard_with_target), {}, 13, "LinearSVR"),
    Workload("magic, SVC", _stored("magic", datasets.standard), {"kernel": "linear"}, None, "SVC"),
]
SMALL = [
    Workload("small: iris", _bundled(load_iris), {}, None),
    Workload("small: iris, hinge", _bundled(load_iris), HINGE, None),
    Workload("small: iris, L1", _bundled(load_iris), {"penalty": "l1"}, None),
    Workload("small: iris, Crammer-Singer", _bundled(load_iris), {"multi_class": "crammer_singer"}, None),
    Workload("small: breast cancer", _bundled(load_breast_cancer), {}, None),
    Workload("small: digits", _bundled(load_digits), {}, None),
]


def objective(model, X, y, weights=None, theta=None):
    """Any linear model's primal objective in plain NumPy, summed over its classes.

    ``theta`` replaces the model's own weights; each of its rows ends in an intercept.
    """
    settings, weights = model.get_params(), np.ones(len(y)) if weights is None else weights
    if theta is None:
        theta = np.column_stack([np.atleast_2d(model.coef_), model.intercept_])
    scores = np.asarray(X @ theta[:, :-1].T) + theta[:, -1]
    penalised = theta if settings.get("intercept_scaling") == 1 else theta[:, :-1]
    penalty = np.abs(penalised).sum() if settings.get("penalty") == "l1" else (penalised**2).sum() / 2
    costs = weights[:, None] * (settings.get("C") or 1 / (settings["alpha"] * weights.sum()))
    power = 2 if settings.get("loss", "").startswith("squared") else 1
    if is_regressor(model):
        return penalty + (costs * np.maximum(0, np.abs(y[:, None] - scores) - settings["epsilon"]) ** power).sum()
    own = y[:, None] == np.unique(y)[-len(theta) :]
    joint = settings.get("multi_class") == "crammer_singer"
    if settings["class_weight"] == "balanced":
        costs = costs * np.where(own | joint | (len(theta) == 1), compute_sample_weight("balanced", y)[:, None], 1)
    if joint:
        return penalty + costs[:, 0] @ ((scores + ~own).max(axis=1) - scores[own])
    return penalty + (costs * np.maximum(0, 1 - np.where(own, scores, -scores)) ** power).sum()


def _estimator(module, workload, X, y, warm_up):
    model = getattr(module, workload.model)(**workload.parameters, random_state=0)
    if warm_up:
        model.fit(X, y)
    seconds, _ = timed(lambda: model.fit(X, y), most=5 if X.size > 200_000 else 51)
    return seconds, objective(model, X, y)


def _liblinear(workload, X, y, tolerance=""):
    """Without the time that it takes to convert the data."""
    from liblinear import liblinearutil

    targets = y if workload.model == "LinearSVR" else np.unique(y, return_inverse=True)[1]
    problem = liblinearutil.problem(targets.astype(np.float64), sp.csr_matrix(X))
    threads = "" if workload.solver in (4, 13) else f"-m {os.cpu_count()}"  # those two have no parallel form
    flags = f"-q -s {workload.solver} -c {workload.parameters.get('C', 1)} -B 1 -p 0 {threads} {tolerance}"
    seconds, model = timed(lambda: liblinearutil.train(problem, flags))
    models = model.nr_class if model.nr_class > 2 else 1
    theta = np.zeros((models, X.shape[1] + 1))
    weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1, models)).T
    theta[:, : model.nr_feature], theta[:, -1] = weights[:, :-1], weights[:, -1]
    if workload.model == "LinearSVC":  # its classes are in order of appearance, and the first of two is positive
        labels = model.get_labels()
        theta = theta[np.argsort(labels)] if models > 1 else theta * (labels[0] - labels[1])
    return seconds, objective(getattr(svm, workload.model)(**workload.parameters), X, y, theta=theta)


def against_peers(options):
    multicore = options.peers and importlib.util.find_spec("liblinear") is not None
    for title, workloads in (("Linear fits", WORKLOADS), ("Small linear fits", SMALL)):
        if not (workloads := chosen(workloads, options)):
            continue
        columns = "scikit-learn, s", "Ratio", "Its excess", "LIBLINEAR, s", "Ratio", "Its excess"
        with_liblinear = multicore and workloads[0].solver is not None
        table = Table(title, "Workload", "Fit, s", *columns[: 6 if with_liblinear else 3])
        ratios = {"scikit-learn": [], "LIBLINEAR": []}
        for workload in workloads:
            X, y = workload.load(options.data)
            seconds, ours = _estimator(widemargin, workload, X, y, warm_up=True)
            peers = {}
            if options.peers:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    peers["scikit-learn"] = _estimator(svm, workload, X, y, warm_up=False)
            if multicore and workload.solver is not None:
                # Its default tolerance is loose. That is only put right where it would otherwise win.
                for tolerance in ("", "-e 3e-2", "-e 1e-2", "-e 3e-3", "-e 1e-3", "-e 3e-4", "-e 1e-4"):
                    peers["LIBLINEAR"] = their_seconds, theirs = _liblinear(workload, X, y, tolerance)
                    if their_seconds > seconds or theirs <= ours * (1 + 1e-4):
                        break
            cells = []
            for name, (their_seconds, theirs) in peers.items():
                counts = ours <= theirs * (1 + 1e-4)
                ratios[name].append(their_seconds / seconds if counts else 1e-9)
                cells += [their_seconds, their_seconds / seconds if counts else "worse", theirs / ours - 1]
            table.row(workload.name, seconds, *cells)
        for name, values in ratios.items():
            summarise(f"Against {name}", values)


def warm_starts(options):
    workloads = [workload._replace(name=f"warm: {workload.name}") for workload in WORKLOADS if workload.model != "SVC"]
    if not (workloads := chosen(workloads, options)):
        return
    table, ratios = Table("Refitting after 1% more rows", "Workload", "Cold, s", "Warm, s", "Ratio", "Excess"), []
    for workload in workloads:
        cold, warm, excess = _refit(workload, *workload.load(options.data))
        ratios.append(cold / warm)
        table.row(workload.name, cold, warm, ratios[-1], excess)
    summarise("Warm over cold", ratios)


def _refit(workload, X, y):
    """The seconds of a cold and a warm fit, and the warm one's objective over the cold one's, less 1."""
    before, model = int(len(y) / 1.01), getattr(widemargin, workload.model)(**workload.parameters)
    earlier = clone(model).set_params(warm_start=True).fit(X[:before], y[:before])
    copy.copy(earlier).fit(X, y)
    cold, _ = timed(lambda: model.fit(X, y), seconds=0.5, most=25)
    warm, refitted = timed(lambda: copy.copy(earlier).fit(X, y), seconds=0.5, most=25)
    excess = objective(refitted, X, y) / objective(model, X, y) - 1
    assert abs(excess) <= model.tol
    return cold, warm, excess


def run(options):
    against_peers(options)
    warm_starts(options)
