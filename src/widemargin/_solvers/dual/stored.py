"""Solve a problem whose matrix is in memory: by SMO, helped by Newton steps once SMO has cost as much as they would."""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.threads import Team
from widemargin._solvers.dual.active_set import ascend, no_members
from widemargin._solvers.dual.optimality import FREE, resolution
from widemargin._solvers.dual.problem import Tolerance, Variables
from widemargin._solvers.dual.smo import Room, descend
from widemargin._solvers.monitor import Monitor

# Work is counted in matrix entries scanned, about 0.2 ns each, so that results never depend on the clock.
EASY_WORK = 20_000_000  # no problem is called hard before this much
_SLICE = 200_000_000  # between looks at the clock and at Ctrl-C


class Effort(NamedTuple):
    steps: int
    work: int
    hard: bool  # SMO was crawling; on a float32 matrix the solve ends there


def _newton_work(size: int, free: int) -> int:
    """What Newton steps are likely to cost, from a point whose free variables are mostly the right ones."""
    return free**3 // 6 + (free // 4 + 20) * (5 * free * free + (free + 50) * size)


def solve_stored(
    K: Floats,
    state: Variables,
    tolerance: Tolerance,
    limit: int,
    room: Room,
    monitor: Monitor,
    team: Team,
    patience: int = EASY_WORK,
) -> Effort:
    """Improve ``state`` in place, until the tolerance, the limit of float64, ``limit`` steps or the time limit.

    K is square but for the padding of its rows. ``patience`` is the work that SMO gets before any other method.
    """
    size, stride = K.shape
    flat = K.reshape(-1)
    steps = work = 0
    members, newton_due, turn = None, 0, 0  # the two methods take turns, each twice as long as the last
    allowance = min(patience, _SLICE)
    while True:
        if members is None:
            taken, spent, gap, target = descend(flat, stride, state, tolerance, limit - steps, allowance, room)
        else:
            taken, spent, gap, target = ascend(
                flat, stride, state, tolerance, limit - steps, allowance, members, room.every[:size], room.summary
            )
        steps, work = steps + taken, work + spent
        if not gap >= target or steps >= limit or spent < allowance or monitor.expired:
            return Effort(steps, work, turn > 0)
        team.check()
        monitor.show()
        diagonal = K.diagonal()
        if gap < resolution(state, np.sqrt(np.abs(diagonal))):
            return Effort(steps, work, True)

        free = int(room.summary[:, FREE].sum())
        if turn == 0:
            newton_due = max(patience, _newton_work(size, free))
        if work >= newton_due:
            if K.dtype != np.float64:
                return Effort(steps, work, True)
            turn += 1
            capacity = min(state.beta.size, max(2 * free, 1024))
            members = no_members(diagonal, len(room.summary), capacity) if turn % 2 else None
            newton_due = work * (16 if turn % 2 else 2)
        allowance = min(max(min(newton_due - work, work), patience), _SLICE)
