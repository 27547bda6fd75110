"""LinearSVC and LinearSVR beside scikit-learn and, if it is installed, multi-core LIBLINEAR."""

import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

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


def objective(workload, X, y, theta):
    """The primal objective in plain NumPy, summed over the models. Each row of theta ends in its intercept."""
    settings = getattr(svm, workload.model)(**workload.parameters).get_params()
    scores = X @ theta[:, :-1].T + theta[:, -1]
    if workload.model == "SVC":  # its intercept is free
        settings, theta = settings | HINGE | {"multi_class": "ovr"}, theta[:, :-1]
    penalty = np.abs(theta).sum() if settings.get("penalty") == "l1" else (theta**2).sum() / 2
    if workload.model == "LinearSVR":
        return penalty + settings["C"] * np.abs(y - scores[:, 0]).sum()
    own = y[:, None] == np.unique(y)[-len(theta) :]
    if settings["multi_class"] == "crammer_singer":
        return penalty + settings["C"] * ((scores + ~own).max(axis=1) - scores[own]).sum()
    losses = np.maximum(0, 1 - np.where(own, scores, -scores))
    return penalty + settings["C"] * (losses ** (1 if settings["loss"] == "hinge" else 2)).sum()


def _estimator(module, workload, X, y, warm_up):
    model = getattr(module, workload.model)(**workload.parameters, random_state=0)
    if warm_up:
        model.fit(X, y)
    seconds, _ = timed(lambda: model.fit(X, y), most=5 if X.size > 200_000 else 51)
    return seconds, objective(workload, X, y, np.column_stack([np.atleast_2d(model.coef_), model.intercept_]))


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
    return seconds, objective(workload, X, y, theta)


def run(options):
    multicore = options.peers and importlib.util.find_spec("liblinear") is not None
    for title, workloads in (("Linear fits", WORKLOADS), ("Small linear fits", SMALL)):
        if not (workloads := chosen(workloads, options)):
            continue
        columns = "scikit-learn", "speed-up", "its excess", "LIBLINEAR", "speed-up", "its excess"
        table = Table(f"{title} (seconds; excess is a peer's objective over ours, less 1)", "", "widemargin", *columns)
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
