"""How the time and memory of LinearSVC grow with the rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from benchmarks.measure import Table, chosen, peak_megabytes, timed
from widemargin import LinearSVC


def dense(rows):
    """The tall problem in float32, made a piece at a time."""
    random = np.random.default_rng(0)
    mixing = (np.eye(50) + 0.2 * random.standard_normal((50, 50))).astype(np.float32)
    X = np.empty((rows, 50), np.float32)
    for piece in np.array_split(X, math.ceil(rows / 10_000)):
        np.matmul(random.standard_normal(piece.shape, np.float32), mixing, out=piece)
    return X, X @ random.standard_normal(50, np.float32) + 4 * random.standard_normal(rows) + 1 > 0


def text(rows, words=60, vocabulary=2**18):
    """Documents of words drawn by Zipf's law, as rows of unit length, with noisy labels."""
    random = np.random.default_rng(0)
    columns = np.empty(rows * words, np.int32)
    for piece in np.array_split(columns, math.ceil(rows / 10_000)):
        piece[:] = (vocabulary / 10) ** random.random(len(piece)) * 10 - 10
    X = sp.csr_matrix((np.ones(len(columns)), columns, np.arange(rows + 1) * words), (rows, vocabulary))
    X.sum_duplicates()
    scores = normalize(X, copy=False) @ random.standard_normal(vocabulary)
    return X, scores + 0.3 * random.standard_normal(rows) > np.median(scores)


class Workload(NamedTuple):
    name: str
    make: Callable
    rows: int


def run(options):
    columns = "Rows", "Fit, s", "Growth", "Input, MB", "Extra, MB"
    table = Table("LinearSVC at a tenth of the size and at full size", "Workload", *columns)
    for workload in chosen([Workload("dense", dense, 10_000_000), Workload("text", text, 1_000_000)], options):
        before = {}
        for rows in (workload.rows // 10, workload.rows):
            X, y = workload.make(rows)
            size = (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 2**20
            for loss in ("squared_hinge", "hinge"):
                model = LinearSVC(loss=loss)
                extra = peak_megabytes(lambda: model.fit(X, y))  # noqa: B023 (this also warms up)
                seconds, _ = timed(lambda: model.fit(X, y))  # noqa: B023
                growth, before[loss] = seconds / before[loss] if loss in before else None, seconds
                figures = seconds, growth, size, extra
                table.row(f"{workload.name}, {loss}", f"{rows:,}", *figures)
