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


def _train(path, target, model, most):
    seconds, out = _run(*WIDEMARGIN, "train", path, "-t", target, "-o", model, "--json", most=most)
    summary = json.loads(out)
    accuracies = (summary["evaluation"][whose]["accuracy"] for whose in ("scores", "baseline"))
    return f"{summary['rows']:,}", seconds, *accuracies, _run(*WIDEMARGIN, "predict", model, path, most=most)[0]


def _training(options, folder):
    columns = "Table", "Rows", "train, s", "Held-out accuracy", "Baseline", "predict, s"
    table = Table("train with only --target, then predict", *columns)
    files = {"penguins": "species", "titanic": "Survived", "winequality-red": "quality"}
    for name, target in files.items():
        table.row(name, *_train(options.data / "files" / f"{name}.csv", target, folder / "model.wm", most=3))
    _customers(100_000).write_csv(path := folder / "customers.csv")
    table.row("customers", *_train(path, "left", folder / "model.wm", most=1))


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
    parts = {"train": _training, "svmlight": _svmlight, "tools": _tools}
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if re.search(options.only, name):
                part(options, Path(folder))
