"""The dual solver: solve a block of the worst violators, update the other rows, and repeat.

It works on float32 kernel values while they serve, and ends only when the gap has been measured in float64.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import SCRATCH_BYTES, sample_rows
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator, Subset
from widemargin._solvers.dual.block import Block, capacity
from widemargin._solvers.dual.merging import Merger
from widemargin._solvers.dual.optimality import LEVEL, free_rows, make_feasible
from widemargin._solvers.dual.problem import Problem, Solutions, Start, Tolerance, Variables
from widemargin._solvers.dual.selection import Selector
from widemargin._solvers.dual.shard import Shard
from widemargin._solvers.dual.starts import has_linear_form, linear_start, low_rank_start, suits_linear_solver
from widemargin._solvers.dual.stored import EASY_WORK, Means, solve_stored
from widemargin._solvers.monitor import Monitor, Status

_SINGLE_GAP = 2e-5  # smaller gaps are left to float64
_SAMPLE = 1200
AIM = 0.85  # of the target: what is left absorbs float32's error


class Settings(NamedTuple):
    cache_bytes: float = 200 * 2**20
    shrinking: bool = True
    single: bool = True  # start in float32, if the kernel and the tolerance allow it
    certify: bool = True  # measure the gap in float64; without it the result is only as good as float32
    whole_gradient: bool = False  # return every row's gradient up to date


def first_precision(operator: Operator, tol: float, settings: Settings) -> np.dtype[Any]:
    return operator.dtype if settings.single and tol > _SINGLE_GAP else DOUBLE


def solve(
    operator: Operator, problem: Problem, settings: Settings, monitor: Monitor, team: Team, start: Start | None = None
) -> Solutions:
    """The optimum of one problem, or the point at which a limit stopped the search for it."""
    if len(problem.p) > 3000 and (twins := operator.twins()) is not None:
        merger = Merger(problem, twins)
        if len(merger.rows) < 0.95 * len(twins):
            distinct, start = Subset(operator, merger.rows), start and merger.merge(start)
            return merger.split(_solve(distinct, merger.problem, settings, monitor, team, start))
    return _solve(operator, problem, settings, monitor, team, start)


def _solve(
    operator: Operator, problem: Problem, settings: Settings, monitor: Monitor, team: Team, start: Start | None
) -> Solutions:
    if start is None and problem.totals.any() and len(problem.p) > 4 * _SAMPLE:
        start = _start_from_sample(operator, problem, settings, monitor, team)
    if (X := operator.features()) is not None and suits_linear_solver(X) and has_linear_form(problem):
        start, settings = linear_start(X, problem, start, monitor, team), settings._replace(single=False)
    shard = Shard(operator, problem, start, first_precision(operator, problem.tolerance.tol, settings), team)

    def rescue(free: int) -> None:
        if better := low_rank_start(operator, problem, free, settings.cache_bytes, monitor, team):
            shard.restart(better)

    solver = Solver(shard, settings, monitor, team, 0 if start is None else start.steps, rescue if X is None else None)
    facts = solver.run()
    if settings.whole_gradient:
        shard.recall(everything=True)
    return Solutions(shard.state.beta, shard.state.g, shard.doubt, *(np.array([fact]) for fact in facts))


def _start_from_sample(operator: Operator, problem: Problem, settings: Settings, monitor: Monitor, team: Team) -> Start:
    """A nu model starts with many variables at their bounds. A sample's solution tells which those should be."""
    count = len(problem.p)
    rows = sample_rows(count, _SAMPLE)
    lo, hi = problem.lo[rows], problem.hi[rows]
    totals = problem.totals * (hi - lo).sum(axis=0) / (problem.hi - problem.lo).sum(axis=0)
    small = Problem(problem.p[rows], lo, hi, totals, problem.epsilon, Tolerance(1e-3 * np.abs(totals).max()))
    c = _solve(Subset(operator, rows), small, settings._replace(certify=False), monitor, team, None).beta.sum(axis=1)
    g = problem.p - operator.times(np.arange(count), rows[c != 0], c[c != 0], operator.dtype, team).values
    state = Variables(g, np.zeros(problem.lo.shape), problem.lo, problem.hi, problem.epsilon)
    make_feasible(state, problem.totals[0], np.argsort(-g))
    return Start(state.beta)


class Solver:
    """``rescue`` is called once, with the number of free variables, if hard blocks make slow progress."""

    def __init__(
        self,
        shard: Shard,
        settings: Settings,
        monitor: Monitor,
        team: Team,
        steps: int = 0,
        rescue: Callable[[int], None] | None = None,
    ) -> None:
        self._shard, self._settings, self._monitor, self._team = shard, settings, monitor, team
        self._selector = Selector(shard, settings.shrinking)
        self.steps, self._rescue = steps, rescue
        self._recalled = False
        self._floor = 0.0  # no gap below this can be told from rounding
        self._block = self._new_block()

    def _new_block(self) -> Block:
        shard = self._shard
        # A float64 block may be a hard one, which shares the cache with its Cholesky factor.
        budget = self._settings.cache_bytes / (2 if shard.dtype == DOUBLE else 1)
        return Block(shard.operator, min(shard.count, max(capacity(budget, shard.dtype), 1024)), shard.dtype)

    def _use_double(self) -> None:
        self._shard.dtype = DOUBLE
        self._block = self._new_block()

    def run(self) -> tuple[np.ndarray, float, float, int, int]:
        """Return the levels, the gap, its target, the steps and the status."""
        shard, best, failures = self._shard, math.inf, 0
        while True:
            status = self._converge()
            gap, target = shard.assess()
            if status is Status.UNBOUNDED or math.isnan(gap):
                status = Status.UNBOUNDED
                break
            self._recalled = True
            if shard.recall():
                gap, target = shard.assess()
            if status is None and gap > 0 and gap >= max(target, self._floor):
                continue
            if self._settings.certify:
                while shard.verify(1e-7 * target) or shard.recall():
                    gap, target = shard.assess()
                self._floor = shard.resolution()
            failures, best = 0 if gap < best / 2 else failures + 1, min(best, gap)
            if gap < target and self._floor < target:
                status = Status.CONVERGED
            elif status is None and (gap < self._floor or failures > 3):
                status = Status.PRECISION
            if status is not None:
                break
            if shard.dtype != DOUBLE:
                self._use_double()
        gap = max(gap, self._floor if status is Status.PRECISION else 0.0)
        return shard.summary[:, LEVEL], gap, target, self.steps, int(status)

    def _converge(self) -> Status | None:
        """Solve the active rows. Return what cut that short, if anything did."""
        shard, monitor = self._shard, self._monitor
        best, idle = math.inf, 0
        while True:
            gap, target = shard.assess()
            monitor.show(gap=max(gap, 0.0), steps=self.steps, active=shard.active_count)
            aim = max(AIM * target, self._floor)
            # Rows set aside early may turn out to matter, which is better learnt before the slow last digits.
            if not self._recalled and shard.active_count < shard.count and not self._block.keeps:
                aim = max(aim, 0.02 * min(self._selector.widest_gap, 4 * self._selector.first_gap))
            if not gap >= aim or gap <= 0:  # a nu model with no margin has a target of zero
                return None
            if (status := monitor.limit(self.steps)) is not None:
                return status
            self._team.check()
            # A kernel that is not quite symmetric could otherwise go round in circles.
            best, idle = (gap, 0) if gap < 0.9 * best else (best, idle + 1)
            if idle > 1000 + shard.count // 20:
                return Status.PRECISION
            if (status := self._round(gap, aim)) is not None:
                return status

    def _round(self, gap: float, aim: float) -> Status | None:
        shard, block, monitor, selector = self._shard, self._block, self._monitor, self._selector
        whole = selector.load_next(block, gap, self._team)
        tolerance = Tolerance(
            0.9 * aim if whole else max(0.6 * aim, min(gap / (20 if block.keeps else 7), 0.4 * selector.first_gap))
        )
        state = shard.variables(block.rows)
        patience = EASY_WORK * (1 if block.dtype == DOUBLE else 10)  # a change of precision has its own costs
        limit = monitor.max_iter - self.steps
        means = Means(monitor, self._team, patience, SCRATCH_BYTES)
        effort = solve_stored(block.K, state, tolerance, limit, means, block.deferred)
        self.steps += effort.steps
        selector.work += effort.work
        selector.hard |= effort.hard
        if not np.abs(state.beta).max() < 1e150:
            return Status.UNBOUNDED
        shard.move(block.rows, state, effort.steps, trust=block.keeps)

        if block.dtype != DOUBLE and effort.steps and not effort.hard and gap > _SINGLE_GAP:
            return None
        self._floor = shard.resolution()
        if self._floor > max(aim, 1e-2) and np.isinf(state.hi - state.lo).any():
            return Status.UNBOUNDED
        if block.dtype != DOUBLE:
            self._use_double()
            shard.recompute_active()
        elif not effort.steps:
            return monitor.limit(self.steps) or Status.PRECISION
        elif effort.hard and selector.work > 30_000 * shard.count:
            return self._struggle(state, gap, aim)
        return None

    def _struggle(self, block: Variables, gap: float, aim: float) -> Status | None:
        """Hard blocks have been making slow progress."""
        shard = self._shard
        if self._rescue and 3 * shard.active_count > shard.count:
            rescue, self._rescue = self._rescue, None
            rescue(int(free_rows(block).sum()))
        # A nu model whose margin sinks along with the gap has none, and would follow it down to the last digit.
        margin, pull = aim / shard.tolerance.tol, np.abs(block.beta).max() * np.median(self._block.K.diagonal())
        sinking = not shard.tolerance.least and margin < 10 * gap and max(gap, margin) < 1e-6 * pull
        # Unscaled columns can make a true margin as thin as that, so Newton's method gets a long turn first.
        return Status.PRECISION if sinking and self._selector.work > 1e6 * max(shard.count, 1000) else None
