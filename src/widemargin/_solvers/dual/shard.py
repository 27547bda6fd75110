"""The rows' side of a solve: their variables, gradients and active set.

The solver's own loop sees only summaries and blocks; every full-length array is here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator, epsilon
from widemargin._solvers.dual import optimality, ranking
from widemargin._solvers.dual.problem import Problem, Start, Variables


class Shrink(NamedTuple):
    """A row leaves when it is ``far`` from violating, or ``near`` if many others are closer."""

    far: float
    near: float


class Survey(NamedTuple):
    """The first three fields describe the rows of the last block."""

    active: Array
    free: Array
    scores: Floats  # the worst violation
    violators: Ints  # outside the block, for each group and direction


class _Cohort(NamedTuple):
    """Rows that left the active set together, and the model at which their gradients were last right."""

    rows: Ints
    support: Ints
    coefficients: Floats
    travel: float


class Shard:
    def __init__(
        self, operator: Operator, problem: Problem, start: Start | None, dtype: np.dtype[Any], team: Team
    ) -> None:
        self.operator, self._problem, self._team = operator, problem, team
        self.dtype, self.tolerance = dtype, problem.tolerance
        self.count, groups = problem.lo.shape
        self.summary = np.empty((groups, 4))
        self.values = 0  # kernel values computed so far
        self._scores = np.empty((2 * groups + 1, 0))  # of the active rows, at the last survey
        self.restart(start)

    def restart(self, start: Start | None) -> None:
        problem = self._problem
        self.state = Variables(problem.p.copy(), np.zeros(problem.lo.shape), problem.lo, problem.hi, problem.epsilon)
        self.doubt = np.zeros(self.count)  # bounds the rounding in g
        self._active = np.arange(self.count)
        self._places = np.arange(self.count)  # of each row among the active ones, or -1
        self._cohorts: list[_Cohort] = []
        self._travel = 0.0  # the length of w's path, which bounds how stale a gradient can be
        if start is not None or problem.totals.any():
            self._begin(start or Start(self.state.beta))

    def _begin(self, start: Start) -> None:
        """Move to a feasible point near ``start``."""
        state, known = self.state, np.zeros(self.count)
        if start.sums is not None:
            known = start.beta.sum(axis=1)
            new = np.flatnonzero(np.isnan(start.sums))
            state.g[:] -= start.sums
            self.doubt[:] = math.inf if start.doubt is None else start.doubt
            state.g[new], self.doubt[new] = self._problem.p[new], 0
            self._update(new, *_non_zeros(known), self.dtype)
        np.clip(start.beta, state.lo, state.hi, out=state.beta)
        totals, order = self._problem.totals[0], self._active
        if (np.abs(state.beta.sum(axis=0) - totals) > 1e-9 * np.abs(state.beta).max()).any():  # more than rounding
            order = np.random.default_rng(0).permutation(self.count) if start.sums is None else np.argsort(-state.g)
        optimality.make_feasible(state, totals, order)
        self._update(self._active, *_non_zeros(self._coefficients() - known), self.dtype)

    @property
    def active_count(self) -> int:
        return len(self._active)

    def _coefficients(self) -> Floats:
        beta = self.state.beta
        return beta[:, 0] + beta[:, 1] if beta.shape[1] == 2 else beta[:, 0].copy()

    def _update(self, rows: Ints, moved: Ints, change: Floats, dtype: np.dtype[Any]) -> None:
        if len(rows) and len(moved):
            product = self.operator.times(rows, moved, change, dtype, self._team)
            ranking.subtract(self.state.g, self.doubt, rows, *map(np.ascontiguousarray, product))
            self.values += len(rows) * len(moved)

    def assess(self) -> tuple[float, float]:
        """The active rows' gap, and the gap that the tolerance asks for. This also renews ``summary``."""
        return optimality.assess(self.state, self._active, self.tolerance, self.summary)

    def resolution(self) -> float:
        return optimality.resolution(self.state, self.operator.noise)

    def _score(self, rows: Ints) -> tuple[Floats, Ints]:
        sides = 2 * len(self.summary)
        scores, violators = np.empty((sides + 1, len(rows))), np.empty(sides, np.int64)
        ranking.score(self.state, rows, self.summary, scores, violators)
        return scores, violators

    def _renumber(self) -> None:
        active = np.empty(self.count, np.int64)
        self._active = active[: ranking.renumber(self._places, active)]

    def _held(self, rows: Ints) -> Ints:
        """The places of those of the rows that are active."""
        places = self._places[rows]
        return places[places >= 0]

    def survey(self, block: Ints, shrink: Shrink | None) -> Survey:
        """Find the active rows' violations, and set aside those that are far from any, if they are many."""
        self._scores, violators = self._score(self._active)
        if shrink is not None:
            self._shrink(block, shrink)
        survey = Survey(np.empty(len(block), bool), np.empty(len(block), bool), np.empty(len(block)), violators)
        ranking.describe(self.state, block, self._places, self._scores, *survey)
        return survey

    def _shrink(self, block: Ints, shrink: Shrink) -> None:
        worst, margin = self._scores[-1], shrink.far
        if shrink.near < margin:
            outside = np.delete(worst, self._held(block))
            keep = int(2.5 * np.count_nonzero(outside > 0)) + 100
            if keep < len(outside):
                margin = min(margin, max(shrink.near, -np.partition(outside, -keep)[-keep]))
        leave = worst <= -margin
        if np.count_nonzero(leave) > 0.2 * len(leave):
            gone = leave.nonzero()[0]
            rows = self._active.take(gone)
            self._cohorts.append(_Cohort(rows, *_non_zeros(self._coefficients()), self._travel))
            self._places[rows] = -1
            self._renumber()
            self._scores = self._scores.take((~leave).nonzero()[0], axis=1)

    def others(self, rows: Ints) -> Ints:
        """The active rows apart from these."""
        return np.delete(self._active, self._held(rows))

    def nominate(self, held: Ints, counts: list[int], seed: int) -> Ints:
        """After a survey, the worst ``counts[k]`` rows for each group and direction, apart from those ``held``.

        A ``seed`` other than 0 picks among the violators at random, favouring the worse.
        """
        places, cuts = self._held(held), np.empty(len(counts))
        for side, (line, count) in enumerate(zip(self._scores, counts, strict=False)):
            line[places] = -math.inf
            if seed:
                ranking.scatter(line, seed, line.max())
            cuts[side] = _ranked(line, count)
        chosen = np.empty(self.active_count, np.int64)
        return chosen[: ranking.choose(self._scores, cuts, np.array(counts), self._active, chosen)]

    def variables(self, rows: Ints) -> Variables:
        return self.state.of(rows)

    def move(self, rows: Ints, solved: Variables, steps: int, trust: bool) -> None:
        """Take a block's variables after ``steps`` steps, and with ``trust`` its gradients too."""
        state = self.state
        moved, change = _non_zeros((solved.beta - state.beta.take(rows, 0)).sum(axis=1))
        fall, error = state.g[rows] - solved.g, self.operator.error(rows, rows[moved], change, self.dtype)
        error += math.sqrt(steps) * (epsilon(self.dtype) * np.abs(fall).max() + error / len(rows))  # the steps' own
        self._travel += math.sqrt(abs((change * fall[moved]).sum()) + (np.abs(change) * error[moved]).sum())
        state.beta[rows] = solved.beta
        if trust:
            state.g[rows] = solved.g
            self.doubt[rows] += error
        self._update(self.others(rows) if trust else self._active, rows[moved], change, self.dtype)

    def _deciding(self, rows: Ints, uncertainty: Floats) -> Array:
        """Which of the rows could bear on the gap or a level, if their gradients were off by this much."""
        deciding = np.zeros(len(rows), bool)
        ranking.mark_deciding(self.state, rows, self.summary, uncertainty, deciding)
        return deciding

    def recall(self, everything: bool = False) -> bool:
        """Bring back, up to date, the rows set aside that could matter by now. Return whether there were any."""
        if not self._cohorts:
            return False
        cohorts, coefficients = [], self._coefficients()
        for cohort in self._cohorts:
            rows, due = cohort.rows, np.ones(len(cohort.rows), bool)
            if self.operator.definite and not everything:
                # By Cauchy-Schwarz, a gradient changes by at most sqrt(K[i, i]) times the distance that w moves.
                due = self._deciding(
                    rows, self.operator.reach[rows] * (self._travel - cohort.travel) + self.doubt[rows]
                )
            if len(recalled := rows[due]):
                change = coefficients.copy()
                change[cohort.support] -= cohort.coefficients
                self._update(recalled, *_non_zeros(change), self.dtype)
                self._places[recalled] = 0
            if not due.all():
                cohorts.append(cohort._replace(rows=rows[~due]))
        self._cohorts, before = cohorts, self.active_count
        self._renumber()
        return self.active_count > before

    def _recompute(self, rows: Ints) -> None:
        """Work out these rows' gradients afresh, in float64."""
        coefficients = self._coefficients()
        self.state.g[rows] = self._problem.p[rows]
        supporting = coefficients[rows] != 0
        own = rows[supporting]
        self._update(rows[~supporting], *_non_zeros(coefficients), DOUBLE)
        self.state.g[own] -= self.operator.square_times(own, coefficients[own], self._team)
        coefficients[own] = 0
        self._update(own, *_non_zeros(coefficients), DOUBLE)
        self.doubt[rows] = 0

    def recompute_active(self) -> None:
        self._recompute(self._active)

    def verify(self, negligible: float) -> bool:
        """Recompute the active rows that rounding could have misjudged. Return whether there were any."""
        rows = self._active[self.doubt[self._active] > negligible]
        rows = rows[self._deciding(rows, self.doubt[rows])]
        if len(rows):
            self._recompute(rows)
        return len(rows) > 0


def _ranked(values: Floats, rank: int) -> float:
    """The value that is ``rank`` from the top, counting from 1."""
    if not 0 < rank <= len(values):
        return -math.inf if rank else math.inf
    return np.partition(values, -rank)[-rank]


def _non_zeros(values: Floats) -> tuple[Ints, Floats]:
    places = np.flatnonzero(values != 0)
    return places, values[places]
