"""The one problem that every kernel model reduces to, and the record of its solution.

    maximise    p.c - epsilon |c|_1 - c.K.c / 2,     where c = the row sums of beta,
    subject to  lo <= beta <= hi,  and each column of beta has a fixed sum.

beta has a row for each row of data and a column for each "group": two for the nu models, otherwise one. Its
entries are signed (y alpha, for a classifier). The gradient is g = p - K c. At the optimum, each group has a
"level" which no variable that may rise is above and none that may fall is below; the levels give the intercept.
"""

from typing import NamedTuple

from widemargin._compute.arrays import Floats, Ints


class Tolerance(NamedTuple):
    """The gap to reach is ``tol`` times |first x the first level + last x the last|, clipped to [least, 1].

    That lets the nu models, whose scores are on the scale of their levels, meet ``tol`` on that scale too.
    """

    tol: float
    first: float = 0.0
    last: float = 0.0
    least: float = 1.0


class Problem(NamedTuple):
    """``epsilon`` must be 0 when there are two groups. Several problems may be stacked: see ``batch``."""

    p: Floats  # (rows,)
    lo: Floats  # (rows, groups)
    hi: Floats  # (rows, groups)
    totals: Floats  # (problems, groups)
    epsilon: float
    tolerance: Tolerance


class Variables(NamedTuple):
    """Some rows' part of a solve in progress."""

    g: Floats
    beta: Floats
    lo: Floats
    hi: Floats
    epsilon: float

    def of(self, rows: Ints) -> "Variables":
        """A copy of these rows' part."""
        return Variables(
            self.g[rows], self.beta.take(rows, 0), self.lo.take(rows, 0), self.hi.take(rows, 0), self.epsilon
        )


class Start(NamedTuple):
    """A point to start from, which need not be feasible, with K c where that is known (NaN elsewhere)."""

    beta: Floats
    sums: Floats | None = None
    doubt: Floats | None = None  # bounds the rounding in ``sums``
    steps: int = 0  # already spent, towards ``max_iter``


class Solutions(NamedTuple):
    """The first three fields have an entry for each row, and the other fields for each stacked problem."""

    beta: Floats
    g: Floats  # exact where it decides the gap; see ``Settings.whole_gradient`` for the other rows
    doubt: Floats  # bounds the rounding in g
    levels: Floats
    gaps: Floats  # measured in float64
    targets: Floats  # the gaps that the tolerance asked for
    steps: Ints
    statuses: Ints  # of ``monitor.Status``
