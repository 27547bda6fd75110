"""The kernel models at their extremes: tiny inputs, start-up, a million rows, large C and probabilities."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from typing import NamedTuple

import sklearn.svm
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.metrics import log_loss

import widemargin
from benchmarks.datasets import load, standard
from benchmarks.kernel_workloads import TABLE
from benchmarks.measure import Table, chosen, timed
from benchmarks.optimality import kkt_gap

SCRIPT = "from sklearn.datasets import load_iris; from {} import SVC; SVC().fit(*load_iris(return_X_y=True))"
SHELL = """
import threading, time, psutil
from benchmarks.datasets import shell
from widemargin import SVC
X, y = shell({rows})
SVC(gamma=0.1).fit(X[:5000], y[:5000])
process, sizes = psutil.Process(), []
def watch():
    while True:
        sizes.append(process.memory_info().rss)
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
began = time.perf_counter()
model = SVC(C=1, gamma=0.1).fit(X, y)
seconds, own = time.perf_counter() - began, model.support_vectors_.nbytes + model.dual_coef_.nbytes
print(seconds, len(model.support_), model.kkt_gap_, (max(sizes) - sizes[0] - own) / 2**20, X.nbytes / 2**20)
"""


def _microseconds(job):
    job()
    number = max(1, int(0.02 / timeit.timeit(job, number=1)))
    return statistics.median(timeit.repeat(job, number=number, repeat=9)) / number * 1e6


def small(options):
    table = Table("Small inputs, SVC()", "Job", "widemargin, us", "scikit-learn, us", "Ratio")
    for name, loader in (("iris", load_iris), ("breast cancer", load_breast_cancer), ("digits", load_digits)):
        X, y = loader(return_X_y=True)
        models = [library.SVC().fit(X, y) for library in (widemargin, sklearn.svm)]
        fits = [_microseconds(lambda model=model, X=X, y=y: type(model)().fit(X, y)) for model in models]
        rows = [_microseconds(lambda model=model, X=X: model.predict(X[:1])) for model in models]
        table.row(f"{name}, fit", *fits, fits[1] / fits[0])
        table.row(f"{name}, one row", *rows, rows[1] / rows[0])


def start_up(options):
    def seconds(module, cache):
        command, environment = [sys.executable, "-c", SCRIPT.format(module)], os.environ | {"NUMBA_CACHE_DIR": cache}
        return timed(lambda: subprocess.run(command, env=environment, check=True), most=1)[0]

    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([seconds(module, cache) for module in ("widemargin", "widemargin", "sklearn.svm")])
    first, later, theirs = map(statistics.median, zip(*runs, strict=True))
    table = Table("A script that imports the package and fits iris", "Run", "Seconds", "scikit-learn, s", "Multiple")
    table.row("the first, which compiles", first, theirs, first / theirs)
    table.row("later ones", later, theirs, later / theirs)


def memory(options):
    columns = "Seconds", "Support vectors", "KKT gap", "Extra resident MB", "Bound, MB"
    table = Table("The shell problem, with the default cache", "Rows", *columns)
    for rows in (100_000, 1_000_000):
        output = subprocess.check_output([sys.executable, "-c", SHELL.format(rows=rows)])
        *facts, size = map(float, output.split())
        table.row(f"{rows:,}", *facts, 200 + 3 * size + 100)


def large_c(options):
    X, y = load(options.data, "magic", standard, 4000)
    table = Table("Large C: magic, 4,000 rows, gamma=0.1", "Model", "Seconds", "KKT gap")
    widemargin.SVC(C=1e6, gamma=0.1).fit(X, y)
    for library, C in [(widemargin, 1e4), (widemargin, 1e6)] + [(sklearn.svm, 1e4)] * options.peers:
        seconds, model = timed(lambda library=library, C=C: library.SVC(C=C, gamma=0.1, cache_size=4000).fit(X, y))
        table.row(f"{library.__name__}, C={C:g}", seconds, kkt_gap(model, X, y))


def probabilities(options):
    columns = "Plain, s", "Calibrated, s", "Plain fits", "Log loss", "scikit-learn, s", "Its log loss"
    table = Table("probability=True, with a quarter of the rows held out", "Workload", *columns)
    for workload in (each for each in TABLE if each.name in ("magic", "magic, nu", "letter, 26 classes")):
        X, y = workload.load(options.data)
        cut, cells = len(y) * 3 // 4, []

        def fit(library, workload=workload, X=X[:cut], y=y[:cut], **changes):
            return workload.make(library, random_state=0, **changes).fit(X, y)

        fit(widemargin, probability=True)
        plain = timed(lambda fit=fit: fit(widemargin))[0]
        for library in [widemargin] + [sklearn.svm] * options.peers:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                seconds, model = timed(lambda fit=fit, library=library: fit(library, probability=True))
            cells += [seconds, f"{log_loss(y[cut:], model.predict_proba(X[cut:])):.4f}"]
        table.row(workload.name, plain, cells[0], cells[0] / plain, *cells[1:])


class Part(NamedTuple):
    name: str
    run: object


def run(options):
    for part in chosen([Part(job.__name__, job) for job in (small, start_up, memory, large_c, probabilities)], options):
        part.run(options)
