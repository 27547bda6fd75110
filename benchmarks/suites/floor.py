"""How far each kernel fit is from the floor: one kernel value for each row and support vector."""

import numpy as np
import scipy.sparse as sp

import widemargin
from benchmarks.kernel_workloads import TABLE
from benchmarks.measure import Table, chosen, timed
from widemargin._compute.threads import Team
from widemargin._learning.kernel_model import operator_for

LINK = 7  # multiply-adds for a value's exponential and its place in the sum


def _peak():
    """The BLAS's float32 multiply-adds a second."""
    A = np.ones((3072, 3072), np.float32)
    return len(A) ** 3 / min(timed(lambda: A @ A, most=1)[0] for _ in range(5))


def _one_pass(model, X):
    team, rows, columns = Team(), np.arange(X.shape[0]), model.support_.astype(np.int64)
    operator = operator_for(X, model._model.kernel, None, True, team)
    arguments = rows, columns, np.ones(len(columns)), operator.dtype, team
    operator.times(*arguments)
    return timed(lambda: operator.times(*arguments), seconds=0.5)[0]


def run(options):
    peak = _peak()
    title = f"The floor, at a peak of {2 * peak / 1e9:.0f} GFLOP/s"
    table = Table(
        title, "Workload", "Values, millions", "At peak, s", "Our pass, s", "Fit, s", "Fit / peak", "Fit / pass"
    )
    for workload in chosen(TABLE, options):
        X, y = workload.load(options.data)
        model = workload.make(widemargin).fit(X, y)
        fit = timed(lambda model=model, X=X, y=y: model.fit(X, y), seconds=1)[0]
        values, terms = len(y) * len(model.support_), (X.nnz if sp.issparse(X) else np.count_nonzero(X)) / len(y)
        floor, one_pass = float(values * (terms + LINK) / peak), _one_pass(model, X)
        table.row(workload.name, values / 1e6, floor, one_pass, fit, fit / floor, fit / one_pass)
