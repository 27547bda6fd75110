"""Dual coordinate descent with shrinking, for an L2 penalty (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

Each step sets one row's beta to its best value and keeps ``w = sum(beta x)``, at the cost of the row's non-zeros.
Rows that sit firmly at a bound are left out until the next round, which starts by measuring the gap on all rows.
When a few rows hold most of the error, they get extra sweeps of their own.

The intercept is tied to its value at the start of each sweep, as in the method of multipliers. That lets it be
free or lightly penalised without a large constant column, which would shorten every step.
"""

import math
from typing import Any, Protocol

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.matrices import product
from widemargin._compute.threads import Team
from widemargin._solvers.linear.problem import Shard
from widemargin._solvers.linear.ridge import Ridge
from widemargin._solvers.linear.rows import LONGEST_CALL, Rows, interleaved, shuffle
from widemargin._solvers.monitor import Monitor, Status

_ROUND = 12  # the most passes' worth of work between two measurements


class Sweepable(Shard, Protocol):
    rows: Rows
    costs: Floats
    beta: Floats

    def sweep(
        self, order: Ints, unrest: Floats, table: Floats, norms: Floats, rate: float, slack: float, screen: bool
    ) -> tuple[Any, ...]:
        """Step on these rows in turn, moving the intercept by ``rate`` times each change in beta.

        ``table`` is theta, ``interleaved``. A row's step takes the dual's curvature from ``norms``.
        Rows that a change of ``slack`` in their residual could move are packed at the front of ``order``, and the
        squared changes in their residuals at the front of ``unrest``. Returns their count, and the gap of the rows
        as each was met. ``screen`` only packs, using the residuals that ``place`` left.
        """


class _Descent:
    """The sweeps of one solve, and the weights that they keep. ``work`` counts passes over the rows."""

    def __init__(self, shard: Sweepable, ridge: Ridge, theta: Floats, pull: Floats, seed: int, team: Team) -> None:
        rows, models = shard.rows, ridge.shape[0]
        self._shard, self._team, self._seed = shard, team, np.array([seed], np.uint64)
        self._weighted, self._piece = np.flatnonzero(shard.costs), max(1, int(LONGEST_CALL / (4 * models * rows.cost)))
        rate = 0.0
        if rows.intercept:
            # The intercept acts as a constant column of this square: small in one row, but large over them all.
            norm = float(np.median(rows.squared_norms[self._weighted[:: 1 + len(self._weighted) // 500]]))
            rate = min(max(0.015, 15 / len(self._weighted)), 0.5) * norm or 1.0
            rate = rate if ridge.free else min(rate, 1 / ridge.stiffness)
        # Where rows overlap, the others undo part of each step, so it pays to go a little too far.
        norms = (rows.squared_norms + rate + 1e-100) / (1 + 0.3 * min(1, 2 * rows.count / rows.width))
        table = interleaved(pull.reshape(ridge.shape))
        self._arguments, self.theta = (table, norms, rate), table[:, :models].T
        self._tether, self._loose = theta[ridge.intercepts].copy(), 1 - rate * ridge.stiffness
        self.theta[:, -1] = rate * self.theta[:, -1] + self._loose * self._tether
        self._slack, self.work = math.inf, 0.0

    def round(self, goal: float, monitor: Monitor) -> None:
        """Sweep until the rows' gap seems to be under the goal. The shard must hold the residuals of theta."""
        if self._slack == math.inf and self._shard.beta.any():  # a warm start, where most rows are already settled
            self._settle(*self._sweep(self._weighted.copy(), 0.0, screen=True)[:2], goal)
        active, enough = self._sweep(self._weighted.copy(), self._slack, screen=True)[0], self.work + _ROUND
        intercepts = self.theta[:, -1]
        while len(active) and self.work < enough and not monitor.expired:
            active, unrest, met = self._sweep(active, self._slack)
            self._settle(active, unrest, goal)
            intercepts[:], self._tether = intercepts + self._loose * (intercepts - self._tether), intercepts.copy()
            self.work += 0.01
            if met < goal:
                break
        self.work += 1

    def _settle(self, active: Ints, unrest: Floats, goal: float) -> None:
        """Take the slack from these rows' unrest, and if a few of them hold most of it, sweep those.

        They are new rows, or near duplicates, which pass their error back and forth long after the others settle.
        """
        usual = unrest.sum() / max(len(active), 1)
        self._slack = 2.5 * math.sqrt(usual)
        if 0 < np.count_nonzero(unrest > usual) < len(active) / 8:
            restless = active[unrest > usual]
            for _ in range(min(40, len(active) // len(restless))):
                restless, _, met = self._sweep(restless, math.inf)
                if met < goal / 10:
                    break

    def _sweep(self, active: Ints, slack: float, screen: bool = False) -> tuple[Ints, Floats, float]:
        unrest, count, met = np.empty(len(active)), 0, 0.0
        if not screen:
            shuffle(active, self._seed)
            self.work += len(active) / len(self._weighted)
        for start in range(0, len(active), self._piece):
            self._team.check()
            piece = active[start : start + self._piece]
            kept, gap = self._shard.sweep(piece, unrest[count:], *self._arguments, slack, screen)
            if count < start:
                active[count : count + kept] = piece[:kept]
            count, met = count + kept, met + gap
        return active[:count], unrest[:count], met


def descend(
    shard: Sweepable, ridge: Ridge, theta: Floats, tol: float, passes: float, seed: int, monitor: Monitor, team: Team
) -> tuple[Status | None, float, int]:
    """Improve the shard's beta and theta's intercepts; w follows. Returns the status, the gap and the rounds.

    The status is None if the solution would take more work than ``passes`` over the rows.
    """
    pull = shard.pull()
    descent = _Descent(shard, ridge, theta, pull, seed, team)
    history: list[tuple[float, float]] = []
    while True:
        theta.reshape(ridge.shape)[:] = descent.theta
        shard.place(theta)
        sums, rounds = shard.tally(), len(history)
        gap = ridge.relative_gap(shard, theta, sums, None if rounds else pull)
        status = Status.CONVERGED if gap <= tol else monitor.limit(rounds)
        history.append((descent.work, gap))
        if status is not None or descent.work > passes or _work_ahead(history, tol) > passes:
            return status, gap, rounds
        monitor.show(step=rounds, gap=gap)
        descent.round(max(gap / 100, tol / 2) * (sums.loss + product(theta, theta) / 2), monitor)


def _work_ahead(history: list[tuple[float, float]], tol: float) -> float:
    """The passes still needed, at the pace of the last three rounds. The history holds (passes, gap)."""
    if len(history) < 5:
        return 0.0
    (before, was), (work, gap) = history[-4], history[-1]
    if not gap < was < 1:
        return 0.0 if gap < was else math.inf
    # Over the dual objective, the gap falls at a steady pace. Over the primal, it lingers near 1 at first.
    was, gap = was / (1 - was), gap / (1 - gap)
    return (work - before) * math.log(gap / tol) / math.log(was / gap) if gap < was else math.inf
