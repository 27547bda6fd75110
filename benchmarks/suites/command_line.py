"""The commands, each in a fresh process as a user runs it; and the svmlight reader beside scikit-learn's."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks import datasets
from benchmarks.measure import Table, timed
from widemargin._files.libsvm.data import read_labelled

WIDEMARGIN = [sys.executable, "-m", "widemargin"]


def _run(*words, most=3):
    """The median seconds of a command, and what it printed."""
    words = [str(word) for word in words]
    return timed(lambda: subprocess.run(words, check=True, capture_output=True, text=True).stdout, 5, most)


def _customers(rows):
    """The shell problem's numbers, with an identifier, a category that shifts the boundary, a date and gaps."""
    X, _ = datasets.shell(rows)
    random = np.random.default_rng(1)
    plan = random.integers(4, size=rows)
    y = (X[:, :4] ** 2).sum(axis=1) + 0.5 * random.normal(size=rows) > 2.5 + 0.6 * plan
    X[random.random(rows) < 0.03, 5] = np.nan
    return pl.DataFrame(X.round(4), nan_to_null=True).with_columns(
        id=np.arange(rows),
        plan=np.array(["basic", "family", "premium", "trial"])[plan],
        joined=np.datetime64("2020-01-01") + random.integers(1500, size=rows),
        left=np.where(y, "yes", "no"),
    )


def _start_up(options, folder):
    penguins, table = options.data / "files" / "penguins.csv", Table("Start-up", "Command", "Seconds")
    _run(*WIDEMARGIN, "train", penguins, "-t", "species", "-o", folder / "small.wm", most=1)
    table.row("--help", _run(*WIDEMARGIN, "--help", most=5)[0])
    table.row("import sklearn.svm", _run(sys.executable, "-c", "import sklearn.svm", most=5)[0])
    table.row("predict, penguins", _run(*WIDEMARGIN, "predict", folder / "small.wm", penguins, most=5)[0])


def _train(table, path, target, folder, *flags, most=3):
    seconds, out = _run(
        *WIDEMARGIN, "train", path, "-t", target, "-o", folder / "model.wm", "--json", *flags, most=most
    )
    summary = json.loads(out)
    (name, score), *_ = summary["evaluation"]["scores"].items()
    table.row(path.stem, f"{summary['rows']:,}", seconds, name, score, summary["evaluation"]["baseline"][name])


_TRAINING = "Table", "Rows", "Seconds", "Measure", "Held-out", "Baseline"


def _small(options, folder):
    table = Table("train, with only --target", *_TRAINING)
    for name, target in [("penguins", "species"), ("titanic", "Survived"), ("winequality-red", "quality")]:
        _train(table, options.data / "files" / f"{name}.csv", target, folder)


def _large(options, folder):
    _customers(100_000).write_csv(path := folder / "customers.csv")
    _train(Table("train, with only --target", *_TRAINING), path, "left", folder, most=1)
    table = Table("predict, with that model", "Rows", "Seconds")
    table.row("100,000", _run(*WIDEMARGIN, "predict", folder / "model.wm", path, "-o", folder / "out", most=1)[0])


def _svmlight(options, folder):
    table = Table("Reading svmlight", "File", "MB", "Ours, s", "load_svmlight_file, s", "Ratio")
    for name, (X, y) in {
        "news20, counts": datasets.load(options.data, "news20"),
        "a9a, 0 and 1": datasets.load(options.data, "a9a"),
        "tall, 16 digits": datasets.tall(40_000),
    }.items():
        dump_svmlight_file(X, y, str(path := folder / "rows"), zero_based=False)
        read_labelled(path)
        ours, rows = timed(lambda path=path: read_labelled(path))
        theirs, (expected, _) = timed(lambda path=path: load_svmlight_file(path, zero_based=True))
        if (rows.features != expected).nnz:
            raise SystemExit(f"{name}: the two readers disagree")
        table.row(name, path.stat().st_size / 1e6, ours, theirs, theirs / ours)


def _tools(options, folder):
    table = Table("LIBSVM's tools on ijcnn1", "Command", "Ours, s", "LIBSVM, s", "Ratio")
    dump_svmlight_file(*datasets.load(options.data, "ijcnn1"), str(rows := folder / "rows"), zero_based=False)
    for tool, *words in [
        ["svm-scale", rows],
        ["svm-train", "-c", 32, "-g", 2, rows, folder / "model"],
        ["svm-predict", rows, folder / "model", folder / "out"],
    ]:
        ours = _run(*WIDEMARGIN, tool, *words)[0]
        theirs = _run(tool, *words, most=1)[0] if options.peers and shutil.which(tool) else None
        table.row(tool, ours, theirs, theirs and theirs / ours)


def run(options):
    parts = {"start-up": _start_up, "small": _small, "large": _large, "svmlight": _svmlight, "tools": _tools}
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if re.search(options.only, name):
                part(options, Path(folder))
