"""Solve a problem whose matrix is in memory.

SMO starts. If it has not finished by the time that it has cost as much as they would, two things help it: going on
with a compact copy of the rows still in play, and Newton steps. Work is counted in matrix entries scanned, about
0.3 ns each, so results never depend on the clock.
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, round_up
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, SINGLE
from widemargin._solvers.dual.active_set import ascend, no_members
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


class Effort(NamedTuple):
    steps: int
    work: int
    hard: bool  # SMO was crawling; on a float32 matrix the solve ends there
    level: float


def _newton_work(size: int, free: int) -> int:
    """What Newton steps are likely to cost, from a point whose free variables are mostly the right ones."""
    return (free**3 // 6 + (free // 4 + 20) * (5 * free * free + (free + 50) * size)) // 4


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


def solve_stored(K: Floats, state: Variables, tolerance: Tolerance, limit: int, means: Means, depth: int = 0) -> Effort:
    """Improve ``state`` in place, until the tolerance, the limit of float64, ``limit`` steps or the time limit.

    K is square but for the padding of its rows.
    """
    (size, stride), flat = K.shape, K.reshape(-1)
    room, live = room_for(size, state.beta.shape[1], K.dtype), np.empty(size, np.int64)
    steps = work = direct = 0  # direct: the work on K itself
    members, turn, due, hard = None, 0, 0, False  # SMO and Newton take turns
    coarse = K.dtype == DOUBLE  # whether a large part may be copied as float32
    allowance = min(max(size * size // 8, 1_000_000), _SLICE)
    while True:
        if members is None:
            taken, spent, gap, target = descend(flat, stride, state, tolerance, limit - steps, allowance, room)
        else:
            taken, spent, gap, target = ascend(
                flat, stride, state, tolerance, limit - steps, allowance, members, room.every, room.summary
            )
        steps, work, direct = steps + taken, work + spent, direct + spent
        if not gap >= target or steps >= limit or spent < allowance or means.monitor.expired:
            break
        means.team.check()
        means.monitor.show()
        if (hard or work > EASY_WORK) and gap < resolution(state, np.sqrt(np.abs(K.diagonal()))):
            hard = True
            break

        free = int(room.summary[:, FREE].sum())
        if work >= (due if turn else max(means.patience, _newton_work(size, free))) and steps > 2 * size:
            hard = True
            if K.dtype != DOUBLE:
                break
            turn, coarse = turn + 1, False
            capacity = min(state.beta.size, max(2 * free, 1024))
            members = no_members(K.diagonal(), len(room.summary), capacity) if turn % 2 else None
            due = work * (32 if turn % 2 else 2)
        allowance = min(max(allowance, direct // 2), _SLICE)
        if members is not None or depth == len(_parts):
            continue

        rows = live[: _list_live(state, room.summary, live)]
        count, width = len(rows), round_up(len(rows), 16)
        dtype = SINGLE if coarse and count > _LARGE else K.dtype
        fits = count * width * dtype.itemsize <= min(means.spare_bytes, _parts[depth].largest)
        if fits and count * dtype.itemsize <= 0.55 * size * K.itemsize and count * (count + size // 2) <= work:
            part, matrix = state.of(rows), _parts[depth].take(count * width, dtype)
            gather(flat, stride, rows, matrix, width)
            aim = Tolerance(max(0.9 * target, gap / 30))
            effort = solve_stored(matrix.reshape(count, width), part, aim, limit - steps, means, depth + 1)
            steps, work = steps + effort.steps, work + effort.work + count * count
            work += _adopt(flat, stride, state, rows, part.beta) * size // 2
            hard |= effort.hard
            if effort.hard and K.dtype != DOUBLE:
                break
            # Rounding to float32 must not have spoilt the part's solution.
            coarse &= not effort.hard and assess(state, rows, aim, room.summary)[0] < max(gap / 2, 2 * aim.tol)
            allowance = min(size * (count // 8 + 20), _SLICE)
    return Effort(steps, work, hard, room.summary[0, LEVEL])
