"""The rows in the form that the exact solvers work on, which all the problems of one fit share."""

import functools

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._solvers.linear.rows import Packed, Rows


class Design:
    """The intercept is the weight of a constant column of ``scaling``: 0 for none, infinite for a free one."""

    def __init__(self, X: Matrix, scaling: float, team: Team) -> None:
        self.rows, self.scaling = Rows(X, scaling > 0), scaling
        self.stiffness = (1 / scaling) * (1 / scaling) if scaling else 1.0
        if self.rows.dense and X.shape[1] >= 128 and X.size >= 500_000:
            sample = X[:: 1 + len(X) // 64]
            if np.count_nonzero(sample) < sample.size / 4:  # passes over wide rows wait on memory, zeros included
                self.rows = Rows(_compressed(self.rows, team), scaling > 0)

    @functools.cached_property
    def centred(self) -> tuple[Rows, Floats | None]:
        """The rows less a centre, if some column lies so far from zero that it nearly repeats the intercept.

        Only such columns move, by one of their own values, so the subtraction is exact even in float32.
        """
        rows, X = self.rows, self.rows.matrix
        first = X[0] if rows.dense else X[:1].toarray()[0]
        far = np.flatnonzero(np.abs(first) >= 1e3)
        for stride in (1 + rows.count // 64, 1):  # a sample rules most columns out
            if far.size and rows.intercept:
                columns = (X[::stride] if stride > 1 else X)[:, far]
                spread = np.ptp(columns if rows.dense else columns.toarray(), axis=0)
                far = far[spread < 1e-3 * np.abs(first[far])]
        if not (far.size and rows.intercept):
            return rows, None
        centre = np.zeros_like(first)
        centre[far] = first[far]
        moved = X - centre if rows.dense else type(X)((X.data - centre[X.indices], X.indices, X.indptr), X.shape)
        return Rows(moved, True), centre.astype(np.float64)


def shifted(theta: Floats, centre: Floats | None, sign: int) -> Floats:
    """The same models, for rows from which ``sign * centre`` is taken."""
    theta = theta.copy()
    if centre is not None:
        theta[:, -1] += sign * (theta[:, :-1] * centre).sum(axis=1)
    return theta


def _compressed(rows: Rows, team: Team) -> Matrix:
    """Dense rows as CSR. SciPy's conversion takes longer than the fit would."""
    starts = np.zeros(rows.count + 1, np.int64)
    team.split(functools.partial(_count, rows.packed, starts[1:]), rows.count, rows.cost)
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[-1], rows.matrix.dtype), np.empty(starts[-1], np.int32)
    team.split(functools.partial(_gather, rows.packed, starts, values, indices), rows.count, 4 * rows.cost)
    return sp.csr_matrix((values, indices, starts), (rows.count, rows.width))


@jit
def _count(rows: Packed, counts: Ints, start: int, stop: int) -> None:
    for i in range(start, stop):
        row, count = rows[0][i * rows[3] : (i + 1) * rows[3]], 0
        for j in range(len(row)):
            count += row[j] != 0
        counts[i] = count


@jit
def _gather(rows: Packed, starts: Ints, values: Floats, indices: Ints, start: int, stop: int) -> None:
    for i in range(start, stop):
        row, at, j = rows[0][i * rows[3] :], starts[i], 0
        while at < starts[i + 1]:  # zeros are written and then overwritten, which is cheaper than a branch
            values[at], indices[at] = row[j], j
            at, j = at + (row[j] != 0), j + 1
