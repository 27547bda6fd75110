"""Solve a problem whose matrix is in memory.

SMO starts. If it has not finished by the time that it has cost as much as they would, two things help it: going on
with a compact copy of the rows still in play, and Newton steps. Work is counted in matrix entries scanned, about
0.3 ns each, so results never depend on the clock.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, round_up
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.deferred import Deferred, need_all
from widemargin._kernels.operator import DOUBLE, SINGLE
from widemargin._solvers.dual.active_set import Members, ascend, no_members
from widemargin._solvers.dual.optimality import BOTTOM, FREE, LEVEL, TOP, assess, resolution, slopes
from widemargin._solvers.dual.problem import Tolerance, Variables
from widemargin._solvers.dual.smo import descend, gather, room_for, subtract_row
from widemargin._solvers.monitor import Monitor

EASY_WORK = 20_000_000
_SLICE = 150_000_000  # between looks at the clock and at Ctrl-C
_LARGE = 1100  # rows; a float64 matrix larger than this is slow to read, and to factorise
_parts = Scratch(48 << 20), Scratch(), Scratch()  # a part of a part of a part is the deepest


class Means(NamedTuple):
    monitor: Monitor
    team: Team
    patience: int  # the work that SMO gets before the problem may be called hard
    spare_bytes: float  # for a compact copy
    depth: int = 0  # how many times over the matrix is a compact copy


class Effort(NamedTuple):
    steps: int
    work: int
    hard: bool  # SMO was crawling; on a float32 matrix the solve ends there
    level: float


def _newton_work(size: int, free: int, rank: int) -> int:
    """What Newton steps are likely to cost, if most of the free variables are right, as far as the rank allows."""
    return (rank**3 // 6 + (rank // 4 + (free - rank) // 2 + 20) * (5 * rank * rank + (rank + 50) * size)) // 4


@jit
def _list_live(state: Variables, summary: Floats, live: Ints) -> int:
    """List the rows that are in some violating pair."""
    count = 0
    for i in range(len(state.g)):
        wanted = False
        for group in range(len(summary)):
            up, down = slopes(state.beta[i, group], state.lo[i, group], state.hi[i, group], state.epsilon)
            wanted |= (state.g[i] + up >= summary[group, BOTTOM]) | (state.g[i] + down <= summary[group, TOP])
        live[count] = i
        count += wanted
    return count


@jit
def _adopt(K: Floats, stride: int, state: Variables, rows: Ints, beta: Floats) -> int:
    """Give these rows new variables, and update every gradient. Return how many moved."""
    moved = 0
    for a, i in enumerate(rows):
        change = 0.0
        for group in range(beta.shape[1]):
            change += beta[a, group] - state.beta[i, group]
            state.beta[i, group] = beta[a, group]
        if change:
            subtract_row(K, i * stride, change, state.g)
            moved += 1
    return moved


def solve_stored(
    K: Floats, state: Variables, tolerance: Tolerance, limit: int, means: Means, deferred: Deferred | None = None
) -> Effort:
    """Improve ``state`` in place, until the tolerance, the limit of float64, ``limit`` steps or the time limit.

    K is square but for the padding of its rows. Only a float32 one may have rows ``deferred``.
    """
    solve = _Solve(K, state, tolerance, limit, means, deferred)
    solve.run()
    return Effort(solve.steps, solve.work, solve.hard, solve.room.summary[0, LEVEL])


class _Solve:
    def __init__(
        self, K: Floats, state: Variables, tolerance: Tolerance, limit: int, means: Means, deferred: Deferred | None
    ) -> None:
        self.K, self.state, self.tolerance, self.limit, self.means = K, state, tolerance, limit, means
        self.size, self.stride = K.shape
        self.room = room_for(self.size, state.beta.shape[1], K.dtype, deferred)
        self.steps = self.work = 0
        self.gap = self.target = 0.0
        self.hard = False
        self.coarse = K.dtype == DOUBLE  # whether a large part may be copied as float32
        self.rank = self.size  # as far as is known
        self.next_probe = 2 * EASY_WORK

    def run(self) -> None:
        size, direct, due = self.size, 0, 0  # direct: SMO's work on K itself
        allowance = max(size * size // 8, 1_000_000)
        while self._go(descend, allowance):
            direct += allowance
            allowance = max(allowance, direct // 2)
            free = int(self.room.summary[:, FREE].sum())
            if self.K.dtype == DOUBLE and free > 300 and self.work > self.next_probe:
                self._probe_rank(free)
            newton = max(self.means.patience, due, _newton_work(size, free, min(free, self.rank)))
            if self.K.dtype != DOUBLE and not self.means.depth:  # rounding may be the cause, and the rank is hidden
                newton = min(newton, max(self.means.patience, 200 * size * size))
            if self.work >= newton and self.steps > 2 * size:
                self.hard, self.coarse = True, False
                if self.K.dtype != DOUBLE or not self._newton(free):
                    return
                due = 2 * self.work
            elif rows := self._solve_part():
                if self.hard and self.K.dtype != DOUBLE:
                    return
                allowance = size * (rows // 8 + 20)

    def _go(self, method: Any, allowance: int, *members: Any) -> bool:
        """Run SMO or Newton for a while. Return whether there is more to do."""
        allowance, left = min(allowance, _SLICE), self.limit - self.steps
        taken, spent, self.gap, self.target = method(
            self.K.reshape(-1), self.stride, self.state, self.tolerance, left, allowance, self.room, *members
        )
        self.steps, self.work = self.steps + taken, self.work + spent
        if not self.gap >= self.target or taken >= left or spent < allowance or self.means.monitor.expired:
            return False
        self.means.team.check()
        self.means.monitor.show()
        if (self.hard or self.work > EASY_WORK) and self.gap < resolution(self.state, np.abs(self.K.diagonal()) ** 0.5):
            self.hard = True
            return False
        return True

    def _members(self, capacity: int) -> Members:
        return no_members(self.K.diagonal(), len(self.room.summary), min(self.state.beta.size, capacity))

    def _newton(self, free: int) -> bool:
        """Newton's turn. It is long, but ends, because K may be too indefinite for it."""
        members, end = self._members(max(2 * free, 1024)), 32 * self.work
        while self.work < end:
            if not self._go(ascend, self.work, members):
                return False
        return True

    def _probe_rank(self, free: int) -> None:
        """Factorise for a share of the work so far. Getting to a first step early shows a low rank."""
        budget = min(self.work // 2, _SLICE)
        members = self._members(free + 4)
        taken = ascend(self.K.reshape(-1), self.stride, self.state, self.tolerance, 1, budget, self.room, members)[0]
        self.rank = int(members.size[0]) if taken and members.size[0] < 0.8 * free else self.size
        self.next_probe = 4 * self.work if budget < _SLICE else 2**62

    def _solve_part(self) -> int:
        """Go on with a compact copy of the rows in play, if that pays. Return how many it had."""
        K, state, size = self.K, self.state, self.size
        if self.means.depth == len(_parts):
            return 0
        live = np.empty(size, np.int64)
        rows = live[: _list_live(state, self.room.summary, live)]
        count, width, scratch = len(rows), round_up(len(rows), 16), _parts[self.means.depth]
        dtype = SINGLE if self.coarse and count > _LARGE and self.rank == size else K.dtype
        fits = count * width * dtype.itemsize <= min(self.means.spare_bytes, scratch.largest)
        if not fits or count * dtype.itemsize > 0.55 * size * K.itemsize or count * (count + size // 2) > self.work:
            return 0
        part, matrix = state.of(rows), scratch.take(count * width, dtype)
        need_all(self.room.deferred, K.reshape(-1), self.stride, rows)
        gather(K.reshape(-1), self.stride, rows, matrix, width)
        aim, left = Tolerance(max(0.9 * self.target, self.gap / 30)), self.limit - self.steps
        # A float32 copy cannot show the rank, so it comes back from time to time.
        left = left if dtype == K.dtype else min(left, 40 * count + self.steps // 2)
        deeper = self.means._replace(depth=self.means.depth + 1)
        effort = solve_stored(matrix.reshape(count, width), part, aim, left, deeper)
        moved = _adopt(K.reshape(-1), self.stride, state, rows, part.beta)
        self.steps += effort.steps
        self.work += effort.work + count * count + moved * size // 2
        self.hard |= effort.hard
        if dtype != K.dtype:  # rounding must not have spoilt the part's solution
            self.coarse = not effort.hard and assess(state, rows, aim, self.room.summary)[0] < 2 * self.gap
        return count
