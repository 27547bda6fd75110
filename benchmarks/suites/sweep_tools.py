"""Model files, insight and the commands on synthetic data of many shapes, to find where they gain least.

``--only`` sees each figure as "JOB: CASE", as in "save: 100 x 20" or "start-up: predict". The commands run inside this
process, so that their work is timed apart from their start-up, which has a table of its own.
"""

import contextlib
import functools
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import polars as pl
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.datasets import make_classification, make_friedman1
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.preprocessing import scale

import widemargin
from benchmarks import plain_script
from benchmarks.measure import Table, summarise, timed
from widemargin import plot
from widemargin._cli.main import main
from widemargin._files.libsvm.data import format_rows


class Case(NamedTuple):
    name: str
    make: Callable
    model: str = "SVC"
    searched: bool = False  # whether it is small enough for the peer's nested grid search


def _classes(rows, features=20, classes=2, **options):
    options |= {"n_informative": min(features, 12), "n_redundant": 0, "n_clusters_per_class": 1 + (classes == 2)}
    X, y = make_classification(rows, features, n_classes=classes, class_sep=1.5, random_state=0, **options)
    return scale(X).round(4), y


def _sparse(rows, features):
    X = sp.random(rows, features, 40 / features, "csr", rng=0)
    X.data = X.data.round(4)
    return X, (X @ np.random.default_rng(0).standard_normal(features) > 0).astype(int)


def _quantities(rows):
    return tuple(scale(part).round(4) for part in make_friedman1(rows, noise=1, random_state=0))


SMALL = Case("100 x 20", lambda: _classes(100), searched=True)
FLAT = Case("10,000 x 2", lambda: _classes(10_000, 2))
CASES = [
    SMALL,
    Case("10,000 x 20", lambda: _classes(10_000)),
    Case("1,000,000 x 5, linear", lambda: _classes(1_000_000, 5), "LinearSVC"),
    FLAT,
    Case("300 x 2,000", lambda: _classes(300, 2000)),
    Case("1,000 x 20,000, sparse", lambda: _sparse(1000, 20_000)),
    Case("600 x 20, 10 classes", lambda: _classes(600, classes=10), searched=True),
    Case("1,200 x 20, 200 classes", lambda: _classes(1200, classes=200, flip_y=0)),
    Case("10,000 x 20, 1:1000", lambda: _classes(10_000, weights=[0.999], flip_y=0)),
    Case("4,000 x 10, regression", lambda: _quantities(4000), "SVR"),
]


class Sample:
    """One case's data, models and files, each made when a job first needs it."""

    def __init__(self, case, folder):
        self.case, self._folder = case, Path(tempfile.mkdtemp(dir=folder))
        self.X, self.y = case.make()
        self.regression, self.linear = case.model == "SVR", case.model == "LinearSVC"

    def path(self, name):
        return str(self._folder / name)

    @functools.cached_property
    def ours(self):
        return getattr(widemargin, self.case.model)().fit(self.X, self.y)

    @functools.cached_property
    def theirs(self):
        return getattr(svm, self.case.model)().fit(self.X, self.y)

    def svmlight(self, rows=None):
        if not os.path.exists(path := self.path(f"{rows or 'all'}.svm")):
            X = sp.hstack([sp.csr_array((len(self.y), 1)), sp.csr_array(self.X)], "csr")  # indices count from 1
            Path(path).write_bytes(b"".join(format_rows(self.y[:rows, None], X[:rows])))
        return path

    @functools.cached_property
    def table(self):
        if sp.issparse(self.X):
            return self.svmlight()
        pl.DataFrame(self.X).with_columns(label=self.y).write_csv(path := self.path("table.csv"))
        return path


# A job yields our work and then each peer's, as functions to time. It prepares each off the clock, and yields nothing
# for a case that it does not suit.


def _save(sample):
    yield functools.partial(widemargin.save, sample.ours, sample.path("wm"))
    yield functools.partial(joblib.dump, theirs := sample.theirs, sample.path("joblib"))
    yield lambda: Path(sample.path("pickle")).write_bytes(pickle.dumps(theirs))


def _load(sample):
    readers = {"wm": widemargin.load, "joblib": joblib.load, "pickle": lambda p: pickle.loads(Path(p).read_bytes())}
    for save, (name, read) in zip(_save(sample), readers.items(), strict=True):
        save()
        yield functools.partial(read, sample.path(name))


def _onnx(sample):
    yield functools.partial(widemargin.export, sample.ours, sample.path("onnx"), "onnx")


def _diagnose(sample):
    yield functools.partial(widemargin.diagnose, sample.ours, sample.X, sample.y)


def _explain(sample):
    yield functools.partial(widemargin.explain, sample.ours, sample.X, 0)


def _report(sample):
    yield functools.partial(widemargin.report, sample.ours, sample.X, sample.y)


def _drawn(draw, *arguments):
    def work():
        draw(*arguments, ax=(figure := Figure(layout="constrained")).subplots())
        figure.savefig(io.BytesIO(), format="png")

    return work


def _geometry(sample):
    if sample.regression or sample.y.max() < 50:
        yield _drawn(plot.tube if sample.regression else plot.boundary, sample.ours, sample.X, sample.y)


def _scores(sample):
    yield _drawn(plot.scores, sample.ours, sample.X, sample.y)


def _command(*words):
    def work():
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
            if main(list(map(str, words))):
                raise SystemExit(f"widemargin {' '.join(map(str, words))} failed")

    return work


def _program(*words):
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    return functools.partial(subprocess.run, list(map(str, words)), check=True, **quiet)


def _train(sample):
    gamma = 0.05 if sp.issparse(sample.X) else 1 / sample.X.shape[1]
    flags, pinned = (["--kernel", "linear"], {}) if sample.linear else (["--gamma", gamma], {"gamma": gamma})
    task = "regression" if sample.regression else "classification"
    yield _command("train", sample.table, "-t", "label", "--task", task, "-C", 1, *flags, "-o", sample.path("ours"))
    yield functools.partial(plain_script.train, sample.table, sample.path("theirs"), sample.case.model, C=1, **pinned)


def _search(sample):
    if sample.case.searched:
        yield _command("train", sample.table, "-t", "label", "-o", sample.path("searched"))
        yield functools.partial(plain_script.train, sample.table, sample.path("searched"))


def _predict(sample):
    files = sample.table, sample.path("out")
    ours = _command("predict", sample.path("ours"), files[0], "-o", files[1])
    theirs = functools.partial(plain_script.predict, sample.path("theirs"), *files)
    for train, (name, predict) in zip(_train(sample), {"ours": ours, "theirs": theirs}.items(), strict=True):
        if not os.path.exists(sample.path(name)):
            train()
        yield predict


def _tool(*words):
    yield _command(*words)
    if shutil.which(words[0]):
        yield _program(*words)


def _svm_train(sample, rows=None):
    if rows or not sample.linear:
        yield from _tool("svm-train", "-s", 3 * sample.regression, sample.svmlight(rows), sample.path("model"))


def _svm_predict(sample):
    next(_svm_train(sample, 1000 if sample.linear else None))()
    yield from _tool("svm-predict", sample.svmlight(), sample.path("model"), sample.path("out"))


def _svm_scale(sample):
    yield from _tool("svm-scale", "-l", 0 if sp.issparse(sample.X) else -1, sample.svmlight())


# For each table, its factor on seconds and its jobs. For each job, its function and its peers.
TABLES = {
    "Model files, in milliseconds": (
        1000,
        {"save": (_save, "joblib", "pickle"), "load": (_load, "joblib", "pickle"), "ONNX export": (_onnx,)},
    ),
    "train and predict, in seconds after start-up": (
        1,
        {"train": (_train, "Script"), "train with a search": (_search, "Script"), "predict": (_predict, "Script")},
    ),
    "LIBSVM's tools, in milliseconds after start-up": (
        1000,
        {
            "svm-train": (_svm_train, "LIBSVM"),
            "svm-predict": (_svm_predict, "LIBSVM"),
            "svm-scale": (_svm_scale, "LIBSVM"),
        },
    ),
    "Insight, in seconds": (
        1,
        {
            "diagnose": (_diagnose,),
            "explain": (_explain,),
            "report": (_report,),
            "boundary or tube": (_geometry,),
            "scores": (_scores,),
        },
    ),
}


def _plots(sample):
    """The plots and derivations that do not depend on the data's shape, or that scikit-learn has too."""

    def boundary():
        def display(model, X, y, ax):
            DecisionBoundaryDisplay.from_estimator(model, X, ax=ax).ax_.scatter(*X[:1500].T, c=y[:1500])

        flat = sample(FLAT)
        yield _drawn(plot.boundary, flat.ours, flat.X, flat.y)
        yield _drawn(display, flat.theirs, flat.X, flat.y)

    def calibration():
        rows = sample(FLAT).X, sample(FLAT).y
        yield _drawn(plot.calibration, widemargin.SVC(probability=True).fit(*rows), *rows)
        theirs = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(*rows)
        yield _drawn(CalibrationDisplay.from_estimator, theirs, *rows)

    def of_search(draw):
        yield _drawn(draw, widemargin.SVCCV().fit(sample(SMALL).X, sample(SMALL).y))

    def contributions():
        yield _drawn(plot.contributions, widemargin.explain(sample(SMALL).ours, sample(SMALL).X, 0))

    def derive(points, features, **kernel):
        X = np.random.default_rng(0).normal(size=(points, features)).round(2)
        yield lambda: str(widemargin.derive(X, np.arange(points) % 2, 1, **kernel))

    return {
        f"boundary, {FLAT.name}": boundary(),
        f"calibration, {FLAT.name}": calibration(),
        "heatmap": of_search(plot.heatmap),
        "c_curve": of_search(plot.c_curve),
        "contributions": contributions(),
        "derive, 4 x 2": derive(4, 2),
        "derive, 30 x 20": derive(30, 20),
        "derive, 30 x 20, degree 5": derive(30, 20, kernel="poly", degree=5),
        "derive, 30 x 20, RBF": derive(30, 20, kernel="rbf", gamma=0.05),
    }


def _start_ups(small):
    """Each command in a fresh process, on so few rows that nearly all of its time is start-up."""

    def fresh(*words, script=None):
        for make_model in (*_train(small), next(_svm_train(small))):
            make_model()
        yield _program(sys.executable, "-m", "widemargin", *words)
        if script:
            yield _program(sys.executable, "-c", f"from benchmarks.plain_script import *; {script}")
        elif shutil.which(words[0]) and words[0].startswith("svm-"):
            yield _program(*words)

    table, rows = small.table, small.svmlight()
    ours, theirs, model, out = map(small.path, ["ours", "theirs", "model", "out"])
    Path(points := small.path("points.csv")).write_text("x1,x2,y\n3,3,1\n4,3,1\n1,1,-1\n")
    train = f"train({table!r}, {out!r}, C=1, gamma=0.05)"
    return {
        "import sklearn.svm, for scale": [_program(sys.executable, "-c", "import sklearn.svm")],
        "--help": fresh("--help"),
        "train": fresh("train", table, "-t", "label", "-C", 1, "--gamma", 0.05, "-o", out, script=train),
        "predict": fresh("predict", ours, table, script=f"predict({theirs!r}, {table!r}, {out!r})"),
        "report": fresh("report", ours, table, "-o", out),
        "export": fresh("export", ours, "--to", "onnx", "-o", out),
        "derive": fresh("derive", points),
        "svm-train": fresh("svm-train", rows, out),
        "svm-predict": fresh("svm-predict", rows, model, out),
        "svm-scale": fresh("svm-scale", rows),
    }


def _seconds(works, options):
    """Our time, and then the peers'. A first run is a warm-up, unless it is a peer's and too long to need one."""
    times = []
    for work in works:
        start = time.perf_counter()
        work()
        first = time.perf_counter() - start
        times.append(first if times and first > 1.5 else timed(work, seconds=0.2)[0])
        if not options.peers:
            break
    return times


def _by_case(title, factor, jobs, sample, options):
    wanted = [(case, [job for job in jobs if re.search(options.only, f"{job}: {case.name}")]) for case in CASES]
    if not any(names for _, names in wanted):
        return
    table = Table(title, "Case", *(name for job, (_, *peers) in jobs.items() for name in [job, *peers]))
    ratios = defaultdict(list)
    for case, names in wanted:
        cells = []
        for name, (job, *peers) in jobs.items():
            times = _seconds(job(sample(case)), options) if name in names else []
            cells += [factor * seconds for seconds in times] + [None] * (1 + len(peers) - len(times))
            for peer, seconds in zip(peers, times[1:], strict=False):
                ratios[f"{name}, over {peer}"].append(seconds / times[0])
        if any(cells):
            table.row(case.name, *cells)
    for name, found in ratios.items():
        summarise(name, found)


def _by_job(title, prefix, jobs, options):
    if jobs := {name: works for name, works in jobs.items() if re.search(options.only, f"{prefix}: {name}")}:
        table = Table(title, "Job", "Ours, s", "Peer, s", "Ratio")
        for name, works in jobs.items():
            ours, theirs, *_ = *_seconds(works, options), None
            table.row(name, ours, theirs, theirs and theirs / ours)


def run(options):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        sample = functools.cache(lambda case: Sample(case, folder))
        for title, (factor, jobs) in TABLES.items():
            _by_case(title, factor, jobs, sample, options)
        _by_job("Other plots, and derive", "insight", _plots(sample), options)
        _by_job(f"Start-up: whole commands on {SMALL.name}", "start-up", _start_ups(sample(SMALL)), options)
