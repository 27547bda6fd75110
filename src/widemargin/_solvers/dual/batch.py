"""Solve many small problems on subsets of one float64 Gram matrix, with no Python between them.

The problems are stacked: problem k has the entries from ``starts[k]`` to ``starts[k + 1]`` of each per-row array,
and ``members`` gives those entries' rows in the Gram matrix.
"""

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.threads import Team
from widemargin._solvers.dual.optimality import LEVEL, assess, make_feasible
from widemargin._solvers.dual.problem import Problem, Solutions, Start, Variables
from widemargin._solvers.dual.smo import Room, descend, gather, padded, room_for, subtract_row
from widemargin._solvers.dual.stored import EASY_WORK
from widemargin._solvers.monitor import Monitor

_matrices = Scratch()


@inner
def _set_gradient(K: Floats, stride: int, p: Floats, state: Variables) -> None:
    for i in range(len(p)):
        state.g[i] = p[i]
    for i in range(len(p)):
        coefficient = 0.0
        for group in range(state.beta.shape[1]):
            coefficient += state.beta[i, group]
        if coefficient:
            subtract_row(K, i * stride, coefficient, state.g)


@jit
def _attempt(
    gram: Floats,
    stride: int,
    members: Ints,
    starts: Ints,
    stack: Problem,
    first: int,
    last: int,
    limit: int,
    K: Floats,
    room: Room,
    out: Solutions,
) -> None:
    for k in range(first, last):
        rows = slice(starts[k], starts[k + 1])
        state = Variables(out.g[rows], out.beta[rows], stack.lo[rows], stack.hi[rows], stack.epsilon)
        width, every = padded(len(state.g)), room.every[: len(state.g)]
        gather(gram, stride, members[rows], K, width)
        make_feasible(state, stack.totals[k], every)
        _set_gradient(K, width, stack.p[rows], state)
        out.steps[k] = descend(K, width, state, stack.tolerance, limit, np.int64(EASY_WORK), room)[0]
        _set_gradient(K, width, stack.p[rows], state)  # afresh, without the steps' rounding
        gap, out.targets[k] = assess(state, every, stack.tolerance, room.summary)
        out.gaps[k] = 0.0 if gap < 0 else gap
        for group in range(len(room.summary)):
            out.levels[k, group] = room.summary[group, LEVEL]


def attempt_batch(
    gram: Floats, members: Ints, starts: Ints, stack: Problem, start: Start | None, monitor: Monitor, team: Team
) -> Solutions:
    """A problem whose gap is not below its target is left for the general solver, whatever its status says."""
    count, groups = stack.totals.shape
    size = int((starts[1:] - starts[:-1]).max())
    out = Solutions(
        np.zeros(stack.lo.shape) if start is None else np.clip(start.beta, stack.lo, stack.hi),
        np.empty(len(members)),
        np.zeros(len(members)),
        np.empty((count, groups)),
        np.empty(count),
        np.empty(count),
        np.empty(count, np.int64),
        np.zeros(count, np.int64),
    )

    def some(first: int, last: int) -> None:
        K = _matrices.take(size * round_up(size, 16), gram.dtype)
        room = room_for(size, groups, stack.epsilon, gram.dtype)
        for at in range(first, last, 32):  # even the hardest 32 end within a fraction of a second
            team.check()
            limit = 0 if monitor.expired else monitor.max_iter
            _attempt(
                gram.reshape(-1), gram.shape[1], members, starts, stack, at, min(last, at + 32), limit, K, room, out
            )

    team.split(some, count, size * size + 100 * size)
    return out
