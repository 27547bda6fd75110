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
        self, order: Ints, unrest: Floats, table: Floats, rate: float, slack: float, screen: bool
    ) -> tuple[Any, ...]:
        """Step on these rows in turn, moving the intercept by ``rate`` times each change in beta.

        ``table`` is theta, ``interleaved``.
        Rows that a change of ``slack`` in their residual could move are packed at the front of ``order``, and the
        squared changes in their residuals at the front of ``unrest``. Returns their count, and the gap of the rows
        as each was met. ``screen`` only packs, using the residuals that ``place`` left.
        """


def descend(
    shard: Sweepable, ridge: Ridge, theta: Floats, tol: float, passes: float, seed: int, monitor: Monitor, team: Team
) -> tuple[Status | None, float, int]:
    """Improve the shard's beta and theta's intercepts; w follows. Returns the status, the gap and the rounds.

    The status is None if the solution would take more work than ``passes`` over the rows.
    """
    rows, models = shard.rows, ridge.shape[0]
    random, weighted = np.array([seed], np.uint64), np.flatnonzero(shard.costs)
    piece = max(1, int(LONGEST_CALL / (4 * models * rows.cost)))
    rate = 0.0
    if rows.intercept:
        rate = 0.015 * float(np.median(rows.squared_norms[weighted])) or 1.0
        rate = rate if ridge.free else min(rate, 1 / ridge.stiffness)
    table = interleaved(shard.pull().reshape(ridge.shape))
    intercepts, tether, loose = table[-1, :models], theta[ridge.intercepts].copy(), 1 - rate * ridge.stiffness
    intercepts[:] = rate * intercepts + loose * tether

    def sweep(active: Ints, slack: float, screen: bool) -> tuple[Ints, Floats, float]:
        unrest, count, met = np.empty(len(active)), 0, 0.0
        if not screen:
            shuffle(active, random)
        for start in range(0, len(active), piece):
            team.check()
            kept, gap = shard.sweep(active[start : start + piece], unrest[count:], table, rate, slack, screen)
            active[count : count + kept] = active[start : start + kept]
            count, met = count + kept, met + gap
        return active[:count], unrest[:count], met

    slack, work, rounds = math.inf, 0.0, 0
    history: list[tuple[float, float]] = []
    while True:
        theta.reshape(ridge.shape)[:] = table[:, :models].T
        shard.place(theta)
        sums = shard.tally()
        gap = ridge.relative_gap(shard, theta, sums)
        status = Status.CONVERGED if gap <= tol else monitor.limit(rounds)
        history.append((work, gap))
        if status is not None or work > passes or _work_ahead(history, tol) > passes:
            return status, gap, rounds
        monitor.show(step=rounds, gap=gap)
        active = sweep(weighted.copy(), slack, True)[0]
        objective, enough = sums.loss + product(theta, theta) / 2, work + _ROUND
        goal = max(gap / 100, tol / 2) * objective
        while len(active) and work < enough and not monitor.expired:
            work += len(active) / len(weighted) + 0.01
            active, unrest, met = sweep(active, slack, False)
            usual = unrest.sum() / max(len(active), 1)
            # Near duplicates pass their error back and forth long after the other rows have settled.
            if 0 < np.count_nonzero(unrest > usual) < len(active) / 8:
                restless = active[unrest > usual]
                for _ in range(min(40, len(active) // len(restless))):
                    work += len(restless) / len(weighted)
                    restless = sweep(restless, math.inf, False)[0]
            intercepts[:], tether = intercepts + loose * (intercepts - tether), intercepts.copy()
            slack = 2.5 * math.sqrt(usual)
            if met < goal:
                break
        work, rounds = work + 1, rounds + 1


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
