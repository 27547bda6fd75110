"""Solve rows that repeat as one variable, whose bounds are the sum of theirs."""

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import jit
from widemargin._solvers.dual.problem import Problem, Solutions, Start


@jit
def _group(twins: Ints, p: Floats, lo: Floats, hi: Floats, homes: Ints, leaders: Ints, others: Ints) -> int:
    """Number the sets of equal rows that also share their target and the signs of their bounds.

    ``others`` links the sets that have the same row; only the first few are looked at.
    """
    count = 0
    for i in range(len(twins)):
        home, last = homes[twins[i]] if twins[i] < i else -1, -1
        for _ in range(8):
            if home < 0:
                break
            same = p[leaders[home]] == p[i]
            for group in range(lo.shape[1]):
                same &= (lo[leaders[home], group] < 0) == (lo[i, group] < 0)
                same &= (hi[leaders[home], group] > 0) == (hi[i, group] > 0)
            if same:
                break
            home, last = others[home], home
        else:
            home = -1
        if home < 0:
            home, leaders[count], others[count] = count, i, -1
            count += 1
            if last >= 0:
                others[last] = home
        homes[i] = home
    return count


@jit
def _share_out(merged: Floats, homes: Ints, lo: Floats, hi: Floats, out: Floats) -> None:
    """Fill the rows' bounds in turn, which keeps the support vectors few. ``merged`` is used up."""
    for i in range(len(homes)):
        for group in range(out.shape[1]):
            left = merged[homes[i], group]
            end = hi[i, group] if left > 0 else lo[i, group]
            out[i, group] = left if abs(left) < abs(end) else end
            merged[homes[i], group] = left - out[i, group]


class Merger:
    """``twins`` gives each row the first that equals it."""

    def __init__(self, problem: Problem, twins: Ints) -> None:
        self._whole = problem
        self._homes, leaders, others = np.empty((3, len(twins)), np.int64)
        self.rows = leaders[: _group(twins, problem.p, problem.lo, problem.hi, self._homes, leaders, others)]
        self.problem = problem._replace(p=problem.p[self.rows], lo=self._sum(problem.lo), hi=self._sum(problem.hi))

    def _sum(self, values: Floats) -> Floats:
        return np.column_stack([np.bincount(self._homes, column, len(self.rows)) for column in values.T])

    def merge(self, start: Start) -> Start:
        sums, doubt = (None if known is None else known[self.rows] for known in (start.sums, start.doubt))
        return Start(self._sum(start.beta), sums, doubt, start.steps)

    def split(self, solved: Solutions) -> Solutions:
        beta = np.empty(self._whole.lo.shape)
        # Subtracting the bounds one by one would leave the last row of a full set just short of its own.
        full = (solved.beta != 0) & ((solved.beta == self.problem.lo) | (solved.beta == self.problem.hi))
        _share_out(
            np.where(full, np.copysign(np.inf, solved.beta), solved.beta),
            self._homes,
            self._whole.lo,
            self._whole.hi,
            beta,
        )
        return solved._replace(beta=beta, g=solved.g[self._homes], doubt=solved.doubt[self._homes])
