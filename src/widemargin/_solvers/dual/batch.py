"""Solve many small problems on subsets of one stored Gram matrix, with no Python between them.

The problems are stacked: problem k has the entries from ``starts[k]`` to ``starts[k + 1]`` of each per-row array.
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.threads import Team
from widemargin._kernels.deferred import Deferred, need
from widemargin._kernels.operator import DOUBLE, SINGLE, Operator, Subset
from widemargin._solvers.dual.decomposition import AIM, Settings, solve
from widemargin._solvers.dual.optimality import LEVEL, ROUNDING, assess, make_feasible
from widemargin._solvers.dual.problem import Problem, Solutions, Start, Variables
from widemargin._solvers.dual.ranking import mark_deciding
from widemargin._solvers.dual.smo import Room, descend, gather, padded, room_for, subtract_row
from widemargin._solvers.dual.stored import EASY_WORK
from widemargin._solvers.monitor import Monitor

_matrices = Scratch()


class Gram(NamedTuple):
    """A float32 matrix must hold exactly one problem's rows, in order."""

    K: Floats
    places: Ints  # of the stacked entries' rows in K; empty if K holds just one problem's
    deferred: Deferred | None = None


@inner
def _set_gradient(K: Floats, stride: int, p: Floats, state: Variables, room: Room) -> None:
    for i in range(len(p)):
        state.g[i] = p[i]
    for i in range(len(p)):
        coefficient = 0.0
        for group in range(state.beta.shape[1]):
            coefficient += state.beta[i, group]
        if coefficient:
            need(room.deferred, K, stride, i)
            subtract_row(K, i * stride, coefficient, state.g)


@jit
def _attempt(
    gram: Floats,
    stride: int,
    places: Ints,
    starts: Ints,
    stack: Problem,
    first: int,
    last: int,
    limit: int,
    budget: int,
    spare: Floats,
    room: Room,
    out: Solutions,
) -> None:
    for k in range(first, last):
        a, b = starts[k], starts[k + 1]
        state = Variables(out.g[a:b], out.beta[a:b], stack.lo[a:b], stack.hi[a:b], stack.epsilon)
        K, width, every = gram, stride, room.every[: b - a]
        if len(places):
            K, width = spare, padded(b - a)
            gather(gram, stride, places[a:b], K, width)
        make_feasible(state, stack.totals[k], every)
        _set_gradient(K, width, stack.p[a:b], state, room)
        room.begun[0] = False
        out.steps[k] = descend(K, width, state, stack.tolerance, limit, budget, room)[0]
        _set_gradient(K, width, stack.p[a:b], state, room)  # afresh, without the steps' rounding
        gap, out.targets[k] = assess(state, every, stack.tolerance, room.summary)
        out.gaps[k] = 0.0 if gap < 0 else gap
        for group in range(len(room.summary)):
            out.levels[k, group] = room.summary[group, LEVEL]


def solve_batch(
    operator: Operator,
    rows: Ints,
    gram: Gram,
    starts: Ints,
    stack: Problem,
    settings: Settings,
    monitor: Monitor,
    team: Team,
    start: Start | None,
) -> Solutions:
    """``rows`` gives the stacked entries' rows of the operator. Hard problems go on to the general solver."""
    (count, groups), K = stack.totals.shape, gram.K
    size = int((starts[1:] - starts[:-1]).max())
    beta = np.zeros(stack.lo.shape) if start is None else np.clip(start.beta, stack.lo, stack.hi)
    steps, statuses = np.zeros((2, count), np.int64)
    gaps, targets = np.empty((2, count))
    out = Solutions(
        beta, np.empty(len(rows)), np.zeros(len(rows)), np.empty((count, groups)), gaps, targets, steps, statuses
    )
    rough = K.dtype != DOUBLE and settings.certify
    aimed = stack._replace(tolerance=stack.tolerance._replace(tol=AIM * stack.tolerance.tol)) if rough else stack

    def some(first: int, last: int) -> None:
        spare = _matrices.take(size * round_up(size, 16) if len(gram.places) else 0, K.dtype)
        room = room_for(size, groups, K.dtype, gram.deferred)
        for at in range(first, last, 32):  # even the hardest 32 end within a fraction of a second
            team.check()
            limit = 0 if monitor.expired else monitor.max_iter
            _attempt(
                K.reshape(-1),
                K.shape[1],
                gram.places,
                starts,
                aimed,
                at,
                min(last, at + 32),
                limit,
                EASY_WORK,
                spare,
                room,
                out,
            )

    team.split(some, count, size * size + 100 * size)
    if rough and gaps[0] < targets[0]:
        _measure(operator, rows, stack, out, team)

    # Where rounding could come near the target, the general solver judges whether it has been met.
    noise = np.maximum.reduceat(operator.noise[rows], starts[:-1])
    largest = np.maximum.reduceat(np.abs(beta).ravel(), starts[:-1] * groups)
    blurred = ~(largest < targets / (ROUNDING * size**0.5) / (noise * noise + 1e-200)) & settings.certify
    for k in (~(gaps < targets) | blurred).nonzero()[0]:
        own = slice(starts[k], starts[k + 1])
        problem = stack._replace(p=stack.p[own], lo=stack.lo[own], hi=stack.hi[own], totals=stack.totals[k : k + 1])
        usable = np.abs(beta[own]).max() < 1e100  # a hard margin that does not exist sends them far
        begin = Start(beta[own] if usable else np.zeros(problem.lo.shape), steps=int(steps[k]))
        solved = solve(
            Subset(operator, rows[own]), problem, settings._replace(single=K.dtype != DOUBLE), monitor, team, begin
        )
        for at, (field, value) in enumerate(zip(out, solved, strict=True)):
            field[own if at < 3 else slice(k, k + 1)] = value
    return out


def _measure(operator: Operator, rows: Ints, problem: Problem, out: Solutions, team: Team) -> None:
    """Give a single problem its gap and levels in float64, by recomputing the gradients that could bear on them."""
    coefficients, every = out.beta.sum(axis=1), np.arange(len(rows))
    support = coefficients.nonzero()[0]
    terms, summary = (rows[support], coefficients[support]), np.empty((out.beta.shape[1], 4))
    state = Variables(out.g, out.beta, problem.lo, problem.hi, problem.epsilon)
    out.doubt[:] = operator.error(rows, *terms, SINGLE)
    while True:
        gap, out.targets[0] = assess(state, every, problem.tolerance, summary)
        deciding = np.zeros(len(rows), bool)
        mark_deciding(state, every, summary, out.doubt, deciding)
        if not len(due := (deciding & (out.doubt > 0)).nonzero()[0]):
            break
        out.g[due], out.doubt[due] = problem.p[due] - operator.times(rows[due], *terms, DOUBLE, team).values, 0
    out.gaps[0], out.levels[0] = max(gap, 0.0), summary[:, LEVEL]
