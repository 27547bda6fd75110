"""The dual solver: solve a block of the worst violators exactly, update the other rows, and repeat.

It works on float32 kernel values while they serve, and ends only when the gap has been measured in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator
from widemargin._solvers.dual.block import Block, capacity
from widemargin._solvers.dual.optimality import FREE, LEVEL
from widemargin._solvers.dual.problem import Problem, Solutions, Start, Tolerance
from widemargin._solvers.dual.shard import Shard
from widemargin._solvers.dual.smo import room_for
from widemargin._solvers.dual.stored import EASY_WORK, solve_stored
from widemargin._solvers.monitor import Monitor, Status

P = dict(
    q=2048,
    qc=1024,
    shrink=0.3,
    shrinkc=0.3,
    inner=0.1,
    innerc=0.1,
    grow=30.0,
    growc=2.0,
    over=1.5,
    mix=10,
    mixc=0,
    trace=0,
)
U = (0, 0)
_SINGLE_GAP = 2e-5  # smaller gaps are left to float64
_AIM = 0.85  # of the target: what is left absorbs float32's error


class Settings(NamedTuple):
    cache_bytes: float = 200 * 2**20
    shrinking: bool = True
    single: bool = True  # start in float32, if the kernel and the tolerance allow it
    certify: bool = True  # measure the gap in float64; without it the result is only as good as float32
    whole_gradient: bool = False  # return every row's gradient up to date


def solve(
    operator: Operator, problem: Problem, settings: Settings, monitor: Monitor, team: Team, start: Start | None = None
) -> Solutions:
    return _Solver(operator, problem, settings, monitor, team, start).run()


class _Solver:
    def __init__(
        self,
        operator: Operator,
        problem: Problem,
        settings: Settings,
        monitor: Monitor,
        team: Team,
        start: Start | None,
    ) -> None:
        self.operator, self.problem, self.settings, self.monitor, self.team = operator, problem, settings, monitor, team
        dtype = operator.dtype if settings.single and problem.tolerance.tol > _SINGLE_GAP else DOUBLE
        self.shard = Shard(operator, problem, start, dtype, team)
        self.steps, self.work = 0 if start is None else start.steps, 0
        self.hard = False
        self.floor = 0.0  # no gap below this can be told from rounding
        self._use(dtype)

    def _use(self, dtype: np.dtype[Any]) -> None:
        self.shard.dtype = dtype
        # A hard block shares the cache with its Cholesky factor.
        budget = self.settings.cache_bytes / (2 if dtype == DOUBLE else 1)
        self.most = min(len(self.problem.p), max(capacity(budget, dtype), 1024))
        self.block = None
        self.block = Block(self.operator, self.most, dtype)

    def run(self) -> Solutions:
        shard, best, failures = self.shard, math.inf, 0
        while True:
            status = self._converge()
            if status is Status.UNBOUNDED:
                gap, target = math.inf, 0.0
                break
            gap, target = shard.assess()
            if shard.recall():
                gap, target = shard.assess()
            if status is None and gap >= max(target, self.floor):
                continue
            if self.settings.certify:
                while shard.verify(1e-7 * target) or shard.recall():
                    gap, target = shard.assess()
                self.floor = shard.resolution()
            if gap < target and self.floor < target:
                status = Status.CONVERGED
            elif status is None and (gap < self.floor or (failures := 0 if gap < best / 2 else failures + 1) > 3):
                status = Status.PRECISION
            if status is not None:
                break
            best = min(best, gap)
            if shard.dtype != DOUBLE:
                self._use(DOUBLE)
        if self.settings.whole_gradient:
            shard.recall(everything=True)
        if P["trace"]:
            print(
                "passes",
                shard.values / len(self.problem.p) / np.count_nonzero(shard.state.beta),
                "steps",
                self.steps,
                "sv",
                np.count_nonzero(shard.state.beta),
            )
        facts = shard.summary[:, LEVEL], max(gap, 0.0), target, self.steps, int(status)
        return Solutions(shard.state.beta, shard.state.g, *(np.array([fact]) for fact in facts))

    def _converge(self) -> Status | None:
        """Solve the active rows. Return what cut that short, if anything did."""
        shard, monitor = self.shard, self.monitor
        best, idle = math.inf, 0
        while True:
            gap, target = shard.assess()
            monitor.show(gap=gap, steps=self.steps, active=len(shard.active))
            aim = max(_AIM * target, self.floor)
            if not gap >= aim:
                return None
            if (status := monitor.limit(self.steps)) is not None:
                return status
            self.team.check()
            best, idle = (gap, 0) if gap < 0.9 * best else (best, idle + 1)
            if idle > 500 + len(shard.active) // 20:
                return Status.PRECISION

            whole = self._choose(gap)
            block = self.block
            state = shard.variables(block.rows)
            tol = 0.9 * aim if whole else max(0.6 * aim, gap * (P["innerc"] if block.keeps else P["inner"]))
            room = room_for(len(block.rows), len(shard.summary), state.epsilon, block.dtype)
            limit, patience = monitor.max_iter - self.steps, EASY_WORK * (1 if block.dtype == DOUBLE else 10)
            effort = solve_stored(block.K, state, Tolerance(tol), limit, room, monitor, self.team, patience)
            self.steps, self.work = self.steps + effort.steps, self.work + effort.work
            if not np.isfinite(state.beta).all():
                return Status.UNBOUNDED
            moved = shard.move(block.rows, state, trust=block.keeps)
            if P["trace"] > 1:
                print(
                    f"gap {gap:.4f} active {len(shard.active)} free {shard.summary[:, FREE].sum()} block {len(block.rows)} moved {moved} {effort} {block.dtype}"
                )

            if effort.hard or not effort.steps or gap < _SINGLE_GAP or block.dtype == DOUBLE:
                self.floor = shard.resolution()
                if self.floor > max(target, 1e-2) and np.isinf(state.hi - state.lo).any():
                    return Status.UNBOUNDED
                self.hard |= effort.hard
                if block.dtype != DOUBLE:
                    del block
                    self._use(DOUBLE)
                    shard.recompute(shard.active)
                elif not effort.steps:
                    return monitor.limit(self.steps) or Status.PRECISION

    def _size(self, free: int) -> int:
        """How many rows the next block may have."""
        keeps = self.block.keeps
        base = P["qc"] if keeps else P["q"]
        # A larger block is worth its values and its memory once the solve has cost several times as much.
        spent = self.shard.values * self.operator.cost + self.work * 0.2
        affordable = math.sqrt(spent / (P["growc"] if keeps else P["grow"]) / (1 + self.operator.cost / 2))
        size = affordable if keeps else min(affordable, 2 * free)
        return min(self.most, int(max(base, size, 3 * free if self.hard else 0)))

    def _choose(self, gap: float) -> bool:
        """Shrink the active set, and load the next block. Return whether the block has every active row."""
        shard, block = self.shard, self.block
        size = self._size(int(shard.summary[:, FREE].sum()))
        if len(shard.active) > 1.25 * size or len(shard.active) > self.most:
            scores = shard.violations(shard.active)
            if self.settings.shrinking and self.steps:
                scores = shard.shrink(scores, gap * (P["shrinkc"] if block.keeps else P["shrink"]))
        else:
            size = len(shard.active)
        active = shard.active
        places = np.minimum(np.searchsorted(active, block.rows), len(active) - 1)
        kept = np.flatnonzero(active[places] == block.rows)
        if len(active) <= size:
            block.load(kept, np.delete(active, places[kept]), self.team)
            return True

        beta, lo, hi = shard.variables(block.rows[kept])[1:4]
        free = ((beta > lo) & (beta < hi) & (beta != 0)).any(axis=1)
        if not block.keeps:
            kept, free = kept[free], free[free]
        held = scores[:, places[kept]].max(axis=0, initial=-math.inf)
        scores[:, places[kept]] = -math.inf
        room = max(size - np.count_nonzero(free), size // 2)
        wanted = (np.count_nonzero(scores > 0, axis=1) * P["over"]).astype(int) + P["q"] // 8
        mix = P["mixc"] if block.keeps else P["mix"]
        if mix:
            global U
            at = self.steps % 1000
            if U[0] != mix:
                U = (mix, np.random.default_rng(0).random(300000) ** mix)
            scores = np.where(scores > 0, scores * U[1][at : at + len(active)], scores)
        fresh = _best(scores, _share(wanted, room))
        if len(kept) > size - len(fresh):
            # Free variables stay first; among them, the latest arrivals and the worst violators.
            merit = np.where(free, np.abs(held) + gap * np.linspace(0, 0.5, len(kept)), np.minimum(held, 0))
            kept = np.sort(kept[np.argsort(-merit)[: size - len(fresh)]])
        block.load(kept, active[fresh], self.team)
        return False


def _share(wanted: Ints, room: int) -> list[int]:
    """Divide ``room`` evenly, but give none more than it wants."""
    shares = [0] * len(wanted)
    for done, side in enumerate(np.argsort(wanted)):
        shares[side] = min(int(wanted[side]), room // (len(wanted) - done))
        room -= shares[side]
    return shares


def _best(scores: Floats, counts: list[int]) -> Ints:
    """The places of the ``counts[k]`` highest finite scores in each row k."""
    chosen = []
    for side, count in zip(scores, counts, strict=True):
        # A sample gives a cut that spares the partition most of the rows.
        sample = side[:: max(1, count // 32)]
        cut = np.partition(sample, -64)[-64] if len(sample) > 256 else -math.inf
        places = np.flatnonzero(side > cut)
        if len(places) > count:
            places = places[np.argpartition(side[places], -count)[-count:]]
        chosen.append(places)
    places = np.sort(np.concatenate(chosen))
    return places[np.append(True, places[1:] != places[:-1])] if len(places) else places
