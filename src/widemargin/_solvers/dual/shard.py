"""The rows' side of a solve: their variables, gradients and active set.

The solver's own loop sees only summaries and blocks; every full-length array is here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator, epsilon
from widemargin._solvers.dual import optimality
from widemargin._solvers.dual.optimality import BOTTOM, LEVEL, TOP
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
        self._scores = np.empty((2 * groups, 0))  # the active rows' violations, at the last survey
        self.restart(start)

    def restart(self, start: Start | None) -> None:
        problem = self._problem
        self.state = Variables(problem.p.copy(), np.zeros(problem.lo.shape), problem.lo, problem.hi, problem.epsilon)
        self.doubt = np.zeros(self.count)  # bounds the rounding in g
        self._active = np.arange(self.count)
        self._cohorts: list[_Cohort] = []
        self._travel = 0.0  # the length of w's path, which bounds how stale a gradient can be
        if start is not None or problem.totals.any():
            self._begin(start or Start(self.state.beta))

    def _begin(self, start: Start) -> None:
        """Move to a feasible point near ``start``."""
        state, known = self.state, np.zeros(self.count)
        if start.sums is None:
            order = np.random.default_rng(0).permutation(self.count)
        else:
            known = start.beta.sum(axis=1)
            new = np.flatnonzero(np.isnan(start.sums))
            state.g[:] -= np.nan_to_num(start.sums)
            self.doubt[:] = math.inf if start.doubt is None else start.doubt
            self._update(new, *_non_zeros(known), self.dtype)
            order = np.argsort(-state.g)
        np.clip(start.beta, state.lo, state.hi, out=state.beta)
        optimality.make_feasible(state, self._problem.totals[0], order)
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
            where = slice(None) if len(rows) == self.count and rows is self._active else rows
            self.state.g[where] -= product.values
            self.doubt[where] += product.error
            self.values += len(rows) * len(moved)

    def assess(self) -> tuple[float, float]:
        """The active rows' gap, and the gap that the tolerance asks for. This also renews ``summary``."""
        return optimality.assess(self.state, self._active, self.tolerance, self.summary)

    def resolution(self) -> float:
        return optimality.resolution(self.state, self.operator.noise)

    def _violations(self, rows: Ints) -> Floats:
        out = np.empty((2 * len(self.summary), len(rows)))
        optimality.violations(self.state, rows, self.summary, out)
        return out

    def _places(self, rows: Ints) -> tuple[Array, Ints]:
        """Which of the rows are active, and those rows' places in the active set."""
        places = np.minimum(self._active.searchsorted(rows), len(self._active) - 1)
        active = self._active[places] == rows
        return active, places[active]

    def survey(self, block: Ints, shrink: Shrink | None) -> Survey:
        """Find the active rows' violations, and set aside those that are far from any, if they are many."""
        scores = self._violations(self._active)
        if shrink is not None:
            worst, margin = scores.max(axis=0), shrink.far
            if shrink.near < margin:
                outside = np.delete(worst, self._places(block)[1])
                keep = int(2.5 * np.count_nonzero(outside > 0)) + 100
                if keep < len(outside):
                    margin = min(margin, max(shrink.near, -np.partition(outside, -keep)[-keep]))
            stay = worst > -margin
            if np.count_nonzero(stay) < 0.8 * len(stay):
                self._cohorts.append(_Cohort(self._active[~stay], *_non_zeros(self._coefficients()), self._travel))
                self._active, scores = self._active[stay], scores.compress(stay, axis=1)
        self._scores = scores
        active, places = self._places(block)
        own = np.zeros(len(block))
        own[active] = scores[:, places].max(axis=0)
        violators = np.array([np.count_nonzero(side > 0) - np.count_nonzero(side[places] > 0) for side in scores])
        return Survey(active, optimality.free_rows(self.variables(block)), own, violators)

    def others(self, rows: Ints) -> Ints:
        """The active rows apart from these."""
        return np.delete(self._active, self._places(rows)[1])

    def nominate(self, held: Ints, counts: list[int], seed: int) -> Ints:
        """After a survey, the worst ``counts[k]`` rows for each group and direction, apart from those ``held``.

        A ``seed`` other than 0 picks among the violators at random, favouring the worse.
        """
        self._scores[:, self._places(held)[1]] = -math.inf
        chosen = []
        for side, count in zip(self._scores, counts, strict=True):
            if seed:
                optimality.scatter(side, seed, side.max())
            # A sample gives a cut that spares the partition most of the rows.
            sample = side[:: max(1, count // 32)]
            places = np.flatnonzero(
                side >= max(np.partition(sample, -64)[-64] if len(sample) > 256 else -1e300, -1e300)
            )
            chosen.append(places[np.argpartition(side[places], -count)[-count:]] if len(places) > count else places)
        places = np.sort(np.concatenate(chosen))
        return self._active[places[np.diff(places, prepend=-1) > 0]]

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
        level = self.summary[:, LEVEL]
        extremes = np.array([self.summary[:, TOP] - level, level - self.summary[:, BOTTOM]]).T.reshape(-1, 1)
        scores = self._violations(rows)
        with np.errstate(invalid="ignore"):
            return ((scores + uncertainty >= np.minimum(extremes, 0) * (1 + 1e-8)) & (scores > -math.inf)).any(axis=0)

    def recall(self, everything: bool = False) -> bool:
        """Bring back, up to date, the rows set aside that could matter by now. Return whether there were any."""
        recalled, cohorts = [], []
        for cohort in self._cohorts:
            due = np.ones(len(cohort.rows), bool)
            if self.operator.definite and not everything:
                # By Cauchy-Schwarz, a gradient changes by at most sqrt(K[i, i]) times the distance that w moves.
                drift = self.operator.reach[cohort.rows] * (self._travel - cohort.travel)
                due = self._deciding(cohort.rows, drift + self.doubt[cohort.rows])
            if due.any():
                change = self._coefficients()
                change[cohort.support] -= cohort.coefficients
                recalled.append(cohort.rows[due])
                self._update(recalled[-1], *_non_zeros(change), self.dtype)
            if not due.all():
                cohorts.append(cohort._replace(rows=cohort.rows[~due]))
        self._cohorts = cohorts
        if recalled:
            self._active = np.sort(np.concatenate([self._active, *recalled]), kind="stable")
        return bool(recalled)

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


def _non_zeros(values: Floats) -> tuple[Ints, Floats]:
    places = np.flatnonzero(values != 0)
    return places, values[places]
