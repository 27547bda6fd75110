"""The rows in the form that the exact solvers work on, which all the problems of one fit share."""

import functools

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.matrices import compress
from widemargin._compute.threads import Team
from widemargin._solvers.linear.crammer_singer import MulticlassShard
from widemargin._solvers.linear.problem import Loss, MulticlassLoss
from widemargin._solvers.linear.rotation import Rotation
from widemargin._solvers.linear.rows import Rows
from widemargin._solvers.linear.shard import RowShard


def shard_for(rows: Rows, loss: Loss | MulticlassLoss, team: Team) -> RowShard | MulticlassShard:
    return RowShard(rows, loss, team) if isinstance(loss, Loss) else MulticlassShard(rows, loss, team)


class Design:
    """The intercept is the weight of a constant column of ``scaling``: 0 for none, infinite for a free one."""

    local = True  # whether the rows are here, for coordinate descent and for several solves at once

    def __init__(self, X: Matrix, scaling: float, team: Team) -> None:
        self.width, self.scaling, self._team = X.shape[1], scaling, team
        self.stiffness = (1 / scaling) * (1 / scaling) if scaling else 1.0
        self._columns: Ints | None = None  # the caller's columns that ``rows`` has, if not all
        self.rows = Rows(X, scaling > 0)
        if self.rows.dense and X.shape[1] >= 128 and X.size >= 500_000:
            sample = X[:: 1 + len(X) // 64]
            if np.count_nonzero(sample) < sample.size / 4:  # passes over wide rows wait on memory, zeros included
                self.rows = Rows(compress(X, team), scaling > 0)
        elif not self.rows.dense and 0 < 2 * X.nnz < self.width:  # most columns are empty, as hashing leaves them
            self._columns, places = np.unique(X.indices, return_inverse=True)
            self.rows = Rows(type(X)((X.data, places, X.indptr), (X.shape[0], len(self._columns))), scaling > 0)

    def narrowed(self, coef: Floats) -> Floats:
        """Of the weights for the caller's columns, those for the columns of ``rows``."""
        return coef if self._columns is None else coef[:, self._columns]

    def widened(self, coef: Floats) -> Floats:
        """The reverse of ``narrowed``."""
        if self._columns is None:
            return coef
        whole = np.zeros((len(coef), self.width))
        whole[:, self._columns] = coef
        return whole

    @functools.cached_property
    def rotation(self) -> Rotation:
        return Rotation(*self.centred, self._team)

    def shard(self, loss: Loss | MulticlassLoss, team: Team) -> RowShard | MulticlassShard:
        return shard_for(self.centred[0], loss, team)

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
