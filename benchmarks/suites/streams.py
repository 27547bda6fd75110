"""PegasosClassifier beside SGDClassifier(loss="hinge"), both at alpha=1e-4, and beside the exact optimum."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import SGDClassifier

from benchmarks import datasets
from benchmarks.measure import Table, chosen, summarise, timed
from benchmarks.suites.linear import objective
from widemargin import LinearSVC, PegasosClassifier

ALPHA = 1e-4


class Workload(NamedTuple):
    name: str
    load: Callable


WORKLOADS = [
    Workload("tall, 200,000 rows", lambda _: datasets.tall(200_000)),
    Workload("a9a", lambda folder: datasets.load(folder, "a9a")),
    Workload("ijcnn1", lambda folder: datasets.load(folder, "ijcnn1")),
    Workload("news20", lambda folder: datasets.load(folder, "news20", datasets.tfidf)),
    Workload(
        "mnist, odd or even", lambda folder: datasets.load(folder, "mnist", lambda X, y: (X / 255, y % 2), 10_000)
    ),
    Workload("letter", lambda folder: datasets.load(folder, "letter", datasets.standard)),
]


def _first_to_reach(goal, X, y):
    """The model with about the fewest passes whose objective is at most the goal."""
    passes = 1
    while objective(model := PegasosClassifier(max_iter=passes, tol=None, random_state=0).fit(X, y), X, y) > goal:
        passes += 1 + passes // 16
    return model


def _streamed(model, X, y):
    """Millions of rows a second through ``partial_fit``, in batches of 1,000."""
    batches, classes = [(X[at : at + 1000], y[at : at + 1000]) for at in range(0, len(y), 1000)], np.unique(y)
    seconds, _ = timed(lambda: [model.partial_fit(*batch, classes=classes) for batch in batches], seconds=0.5)
    return len(y) / seconds / 1e6


def run(options):
    races, defaults = [], []
    for workload in chosen(WORKLOADS, options):
        X, y = workload.load(options.data)
        exact = LinearSVC(loss="hinge", C=1 / (ALPHA * len(y)), intercept_scaling=np.inf, tol=1e-6).fit(X, y)
        least = objective(exact, X, y)
        patient = PegasosClassifier(tol=3e-3, random_state=0).fit(X, y)
        seconds, default = timed(functools.partial(PegasosClassifier(random_state=0).fit, X, y))
        excesses = (f"{objective(model, X, y) / least - 1:.2%}" for model in (default, patient))
        rates = _streamed(PegasosClassifier(), X, y), _streamed(SGDClassifier(), X, y) if options.peers else None
        defaults.append((workload.name, seconds, *excesses, *rates))
        if options.peers:
            theirs, peer = timed(functools.partial(SGDClassifier(n_jobs=-1, random_state=0).fit, X, y))
            ours, _ = timed(functools.partial(_first_to_reach(objective(peer, X, y), X, y).fit, X, y))
            races.append((workload.name, theirs, f"{objective(peer, X, y) / least - 1:.2%}", ours, theirs / ours))
    table = Table("To one objective", "Workload", "SGDClassifier, s", "Its excess", "Pegasos, s", "Ratio")
    for row in races:
        table.row(*row)
    summarise("Sooner than SGDClassifier", [row[-1] for row in races])
    columns = "Fit, s", "Its excess", "At tol=3e-3", "Streaming", "SGDClassifier streaming"
    table = Table("Default fits, and streams", "Workload", *columns)
    for row in defaults:
        table.row(*row)
