"""One task's solutions along rising values of C, each started from the last."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import Operator, Subset
from widemargin._learning.tasks import Terms
from widemargin._learning.warm_start import stretch
from widemargin._solvers.dual.decomposition import Settings, solve
from widemargin._solvers.dual.problem import Problem, Start, Variables
from widemargin._solvers.dual.stored import EASY_WORK, Means, solve_stored
from widemargin._solvers.monitor import Monitor


class Stop(NamedTuple):
    """One solution on a path."""

    support: Ints
    coefficients: Floats
    intercept: float
    bounded: bool  # whether any variable is at C; if none is, a larger C changes nothing


class Solved(NamedTuple):
    """All the tasks' solutions, for one split and C."""

    terms: Terms
    intercepts: Floats
    bounded: bool

    @classmethod
    def of(cls, stops: Sequence[Stop]) -> "Solved":
        support, coefficients, intercepts, bounded = zip(*stops, strict=True)
        tasks = np.arange(len(stops)).repeat([len(rows) for rows in support])
        terms = Terms(tasks, np.concatenate(support), np.concatenate(coefficients))
        return cls(terms, np.array(intercepts), any(bounded))


class Path:
    """``problem`` is posed with C = 1. Held-out rows stay in it, with bounds of zero."""

    ROW_BYTES = 56  # the problem, the solution, its gradient and its support

    def __init__(self, problem: Problem, rows: Ints) -> None:
        self._problem, self.rows = problem, rows
        self._beta, self._g = np.zeros(problem.lo.shape), problem.p.copy()
        self._C = 0.0
        self._last: Stop | None = None

    def advance(self, C: float, kernel: Floats | Operator, settings: Settings, monitor: Monitor, team: Team) -> Stop:
        """Solve at C, on the task's stored float64 matrix or on the operator of all the rows."""
        if self._last is not None and not self._last.bounded and C >= self._C:
            return self._last
        problem, beta, g = self._problem, self._beta, self._g
        if self._C and (factor := stretch(problem, beta, problem.p - g, C / self._C)) != 1:
            beta, g = beta / self._C * C, problem.p - factor * (problem.p - g)
        lo, hi = problem.lo * C, problem.hi * C
        # Scaling by the ratio must leave a variable that was at its bound exactly there.
        beta = np.where(beta >= hi * (1 - 1e-14), hi, np.where(beta <= lo * (1 - 1e-14), lo, beta))

        if isinstance(kernel, Operator):
            start = Start(beta, problem.p - g, np.zeros(len(g))) if self._C else None
            problem = problem._replace(lo=lo, hi=hi)
            solved = solve(Subset(kernel, self.rows), problem, settings, monitor, team, start)
            beta, g, level = solved.beta, solved.g, solved.levels[0, 0]
        else:
            means = Means(monitor, team, EASY_WORK // 20, settings.cache_bytes)
            level = solve_stored(
                kernel, Variables(g, beta, lo, hi, problem.epsilon), problem.tolerance, monitor.max_iter, means
            ).level
        self._beta, self._g, self._C = beta, g, C
        places = (beta[:, 0] != 0).nonzero()[0]
        coefficients = beta[places, 0]
        bounded = bool(((coefficients == hi[places, 0]) | (coefficients == lo[places, 0])).any())
        self._last = Stop(self.rows[places], coefficients, float(level), bounded)
        return self._last
