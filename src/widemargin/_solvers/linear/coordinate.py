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

from widemargin._compute.arrays import Floats, Ints, aligned, round_up
from widemargin._compute.matrices import product
from widemargin._compute.simd import VECTOR_BYTES
from widemargin._compute.threads import Team
from widemargin._solvers.linear.problem import Shard
from widemargin._solvers.linear.ridge import Ridge
from widemargin._solvers.linear.rows import LONGEST_CALL, Rows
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

        ``table`` is theta with a row for each feature, padded to whole vectors if there are several models.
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
    rows, (models, side) = shard.rows, ridge.shape
    random, weighted = np.random.default_rng(seed), np.flatnonzero(shard.costs)
    piece = max(1, int(LONGEST_CALL / (4 * models * rows.cost)))
    rate = 0.0
    if rows.intercept:
        rate = 0.015 * float(np.median(rows.squared_norms[weighted])) or 1.0
        rate = rate if ridge.free else min(rate, 1 / ridge.stiffness)
    # A feature's weights in all the models lie together, so that one visit to memory serves them all.
    columns = 1 if models == 1 else round_up(models, VECTOR_BYTES // 8)
    table = aligned(side * columns, np.float64).reshape(side, columns)
    table[:, :models], table[:, models:] = shard.pull().reshape(ridge.shape).T, 0
    intercepts, tether, loose = table[-1, :models], theta[ridge.intercepts].copy(), 1 - rate * ridge.stiffness
    intercepts[:] = rate * intercepts + loose * tether

    def sweep(active: Ints, slack: float, screen: bool) -> tuple[Ints, Floats, float]:
        unrest, count, met = np.empty(len(active)), 0, 0.0
        if not screen:
            random.shuffle(active)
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
        if rounds or theta.any():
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
            restless = active[unrest > usual]
            if 0 < len(restless) < len(active) / 8:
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
    return (work - before) * math.log(gap / tol) / math.log(was / gap) if gap < was else math.inf
