"""The rows' side of a solve: their variables, gradients and active set.

The solver's own loop sees only summaries and blocks; every full-length array is here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator
from widemargin._solvers.dual.optimality import BOTTOM, LEVEL, TOP, assess, resolution, restore_totals, violations
from widemargin._solvers.dual.problem import Problem, Start, Variables


class Cohort(NamedTuple):
    """Rows that left the active set together, and the model at which their gradients were last right."""

    rows: Ints
    support: Ints
    coefficients: Floats
    travel: float


class Shard:
    def __init__(
        self, operator: Operator, problem: Problem, start: Start | None, dtype: np.dtype[Any], team: Team
    ) -> None:
        self._operator, self._problem, self._team = operator, problem, team
        self.dtype = dtype
        count, groups = problem.lo.shape
        self.state = Variables(problem.p.copy(), np.zeros((count, groups)), problem.lo, problem.hi, problem.epsilon)
        self.active = np.arange(count)
        self.summary = np.empty((groups, 4))
        self.values = 0  # kernel values computed so far
        self._doubt = np.zeros(count)  # bounds the rounding in g
        self._cohorts: list[Cohort] = []
        self._travel = 0.0  # the length of w's path, which bounds how stale a gradient can be
        if start is not None or problem.totals.any():
            self._begin(start)

    def _begin(self, start: Start | None) -> None:
        state, known = self.state, np.zeros(len(self.active))
        if start is not None:
            np.clip(start.beta, state.lo, state.hi, out=state.beta)
            if start.g is not None:
                state.g[:], self._doubt[:], known = start.g, math.inf, start.beta.sum(axis=1)
        if start is not None and start.g is not None:
            order = np.argsort(-state.g)
        else:
            order = np.random.default_rng(0).permutation(len(known))
        if start is not None:  # the sums are mended with the support vectors, if they have the room
            held = state.beta != 0
            lo, hi = np.where(held & (state.beta < 0), state.lo, 0), np.where(held & (state.beta > 0), state.hi, 0)
            restore_totals(state._replace(lo=lo, hi=hi), self._problem.totals[0], order)
        restore_totals(state, self._problem.totals[0], order)
        self._update(self.active, *_non_zeros(self._coefficients() - known), self.dtype)

    def _coefficients(self) -> Floats:
        beta = self.state.beta
        return beta[:, 0] + beta[:, 1] if beta.shape[1] == 2 else beta[:, 0].copy()

    def _update(self, rows: Ints, moved: Ints, change: Floats, dtype: np.dtype[Any]) -> None:
        if len(rows) and len(moved):
            product = self._operator.times(rows, moved, change, dtype, self._team)
            self.state.g[rows] -= product.values
            self._doubt[rows] += product.error
            self.values += len(rows) * len(moved)

    def assess(self) -> tuple[float, float]:
        """The active rows' gap, and the gap that the tolerance asks for. This also renews ``summary``."""
        return assess(self.state, self.active, self._problem.tolerance, self.summary)

    def resolution(self) -> float:
        return resolution(self.state, self._operator.reach)

    def violations(self, rows: Ints) -> Floats:
        out = np.empty((2 * len(self.summary), len(rows)))
        violations(self.state, rows, self.summary, out)
        return out

    def shrink(self, scores: Floats, margin: float) -> Floats:
        """Set aside the active rows whose violations are all under ``-margin``, if they are many; return the rest's."""
        stay = scores.max(axis=0) > -margin
        if np.count_nonzero(stay) > 0.8 * len(stay):
            return scores
        self._cohorts.append(Cohort(self.active[~stay], *_non_zeros(self._coefficients()), self._travel))
        self.active = self.active[stay]
        return scores.compress(stay, axis=1)

    def variables(self, rows: Ints) -> Variables:
        g, beta, lo, hi, epsilon = self.state
        return Variables(g[rows], beta.take(rows, 0), lo.take(rows, 0), hi.take(rows, 0), epsilon)

    def move(self, rows: Ints, solved: Variables, trust: bool) -> int:
        """Take a block's new variables, and with ``trust`` its gradients too. Return how many rows moved."""
        state = self.state
        change = (solved.beta - state.beta.take(rows, 0)).sum(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            rounding = 2.0**-20 * (np.abs(change) * self._operator.reach[rows]).sum() ** 2
            self._travel += math.sqrt(abs((change * (state.g[rows] - solved.g)).sum()) + rounding)
        state.beta[rows] = solved.beta
        others = self.active
        if trust:
            state.g[rows], self._doubt[rows] = solved.g, math.inf
            others = np.delete(others, np.searchsorted(others, rows))
        moved = np.flatnonzero(change)
        self._update(others, rows[moved], change[moved], self.dtype)
        return len(moved)

    def _deciding(self, rows: Ints, uncertainty: Floats) -> Floats:
        """Which of the rows could bear on the gap or a level, if their gradients were off by this much."""
        level = self.summary[:, LEVEL]
        extremes = np.array([self.summary[:, TOP] - level, level - self.summary[:, BOTTOM]]).T.reshape(-1, 1)
        scores = self.violations(rows)
        with np.errstate(invalid="ignore"):
            return ((scores + uncertainty >= np.minimum(extremes, 0) * (1 + 1e-8)) & (scores > -math.inf)).any(axis=0)

    def recall(self, everything: bool = False) -> bool:
        """Bring back, up to date, the rows set aside that could matter by now. Return whether there were any."""
        recalled, cohorts = [], []
        for cohort in self._cohorts:
            due = np.ones(len(cohort.rows), bool)
            if self._operator.definite and not everything:
                # By Cauchy-Schwarz, a gradient changes by at most sqrt(K[i, i]) times the distance that w moves.
                drift = self._operator.reach[cohort.rows] * (self._travel - cohort.travel)
                due = self._deciding(cohort.rows, drift + self._doubt[cohort.rows])
            if due.any():
                change = self._coefficients()
                change[cohort.support] -= cohort.coefficients
                recalled.append(cohort.rows[due])
                self._update(recalled[-1], *_non_zeros(change), self.dtype)
            if not due.all():
                cohorts.append(cohort._replace(rows=cohort.rows[~due]))
        self._cohorts = cohorts
        if recalled:
            self.active = np.sort(np.concatenate([self.active, *recalled]), kind="stable")
        return bool(recalled)

    def recompute(self, rows: Ints) -> None:
        """Work out these rows' gradients afresh, in float64."""
        self.state.g[rows] = self._problem.p[rows]
        self._update(rows, *_non_zeros(self._coefficients()), DOUBLE)
        self._doubt[rows] = 0

    def verify(self, negligible: float) -> bool:
        """Recompute the active rows that rounding could have misjudged. Return whether there were any."""
        rows = self.active[self._doubt[self.active] > negligible]
        rows = rows[self._deciding(rows, self._doubt[rows])]
        if len(rows):
            self.recompute(rows)
        return len(rows) > 0


def _non_zeros(values: Floats) -> tuple[Ints, Floats]:
    places = np.flatnonzero(values != 0)
    return places, values[places]
