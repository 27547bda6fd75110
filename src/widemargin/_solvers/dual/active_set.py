"""An active-set Newton method on a stored float64 matrix, for the ill-conditioned problems on which SMO crawls.

Each step goes towards the optimum over the "member" variables, with the others fixed, and stops at the first
bound; that variable leaves. At the optimum the worst violators join. The Cholesky factor of the members' block
is updated as they come and go, so a step costs the square of their number whatever C and the conditioning are
(after Scheinberg, "An efficient implementation of an active set method for SVMs", JMLR 2006).

The block is factored as K + stiffness E E' + ridge, with E the group indicators. The sums are fixed, so the
second term changes no step, but it makes the block definite wherever the constrained problem is. The tiny ridge
turns a flat direction into a long step, which ends at a bound. It grows if K proves to be indefinite.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.matrices import product
from widemargin._solvers.dual.optimality import LEVEL, assess, ends, slopes
from widemargin._solvers.dual.problem import Tolerance, Variables
from widemargin._solvers.dual.smo import Room, subtract_row

# The rows of ``Members.facts``. The first three move with the members; the rest are scratch.
_SLOPE, _FLOOR, _CEILING, _RESIDUAL, _STEP, _ONES = range(6)


class Members(NamedTuple):
    factor: Floats  # upper triangular
    rows: Ints
    groups: Ints
    facts: Floats
    joined: Ints  # (block rows, groups)
    unsent: Floats  # each row's movement that g does not show yet
    size: Ints  # one element
    ridge: Floats  # one element, relative to the diagonal
    stiffness: float


def no_members(diagonal: Floats, groups: int, capacity: int) -> Members:
    rows, of_group = np.empty((2, capacity), np.int64)
    return Members(
        np.empty((capacity, capacity)),
        rows,
        of_group,
        np.empty((_ONES + groups, capacity)),
        np.zeros((len(diagonal), groups), np.int64),
        np.zeros(len(diagonal)),
        np.zeros(1, np.int64),
        np.array([2.0**-47]),
        float(np.median(np.abs(diagonal))) or 1.0,
    )


@inner
def _solve_lower(factor: Floats, count: int, vectors: Floats) -> None:
    for a in range(count):
        for vector in range(len(vectors)):
            vectors[vector, a] /= factor[a, a]
            subtract_row(factor[a], a + 1, vectors[vector, a], vectors[vector][a + 1 : count])


@inner
def _join(K: Floats, stride: int, state: Variables, members: Members, row: int, group: int, rising: bool) -> bool:
    """Add a member if there is room. Return whether the others (nearly) span it, so that some must soon leave."""
    count, facts, column = members.size[0], members.facts, members.facts[_STEP]
    if count == len(members.rows):
        return True
    for a in range(count):
        column[a] = K[row * stride + members.rows[a]] + (members.stiffness if members.groups[a] == group else 0.0)
    _solve_lower(members.factor, count, facts[_STEP : _STEP + 1])
    own = K[row * stride + row]
    ridge = members.ridge[0] * (abs(own) + members.stiffness)
    pivot = own + members.stiffness + ridge - product(column[:count], column)
    if not pivot > ridge / 4:
        for a in range(count):
            members.joined[members.rows[a], members.groups[a]] = 0
        members.size[0] = 0
        members.ridge[0] *= 16
        return False
    column[count] = math.sqrt(pivot)
    for a in range(count + 1):
        members.factor[a, count] = column[a]
    beta, lo, hi = state.beta[row, group], state.lo[row, group], state.hi[row, group]
    facts[_SLOPE, count] = slopes(beta, lo, hi, state.epsilon)[0 if rising else 1]
    # A variable at zero takes the side of the kink that it is heading for.
    facts[_FLOOR, count], facts[_CEILING, count] = ends(
        beta if beta else 1.0 if rising else -1.0, lo, hi, state.epsilon
    )
    members.rows[count], members.groups[count], members.joined[row, group] = row, group, 1
    members.size[0] += 1
    return pivot < 100 * ridge


@inner
def _leave(members: Members, at: int) -> None:
    """Drop a column of the factor, and restore its shape by Givens rotations."""
    factor, count = members.factor, members.size[0] - 1
    members.joined[members.rows[at], members.groups[at]] = 0
    members.size[0] = count
    for a in range(at + 1):
        line = factor[a][at : count + 1]
        for k in range(count - at):
            line[k] = line[k + 1]
    for a in range(at, count):
        length = math.hypot(factor[a, a], factor[a + 1, a + 1])
        cosine, sine = factor[a, a] / length, factor[a + 1, a + 1] / length
        upper, lower = factor[a][a:count], factor[a + 1][a : count + 1]
        for k in range(count - a):
            x, y = upper[k], lower[k + 1]
            upper[k], lower[k] = cosine * x + sine * y, cosine * y - sine * x
        members.rows[a], members.groups[a] = members.rows[a + 1], members.groups[a + 1]
        for fact in range(_STEP):
            members.facts[fact, a] = members.facts[fact, a + 1]


@inner
def _newton_direction(members: Members, groups: int) -> None:
    """Solve for the step that levels the members' residuals and keeps each group's sum."""
    count, facts, step = members.size[0], members.facts, members.facts[_STEP]
    for a in range(count):
        step[a] = facts[_RESIDUAL, a]
        for group in range(groups):
            facts[_ONES + group, a] = 1.0 if members.groups[a] == group else 0.0
    _solve_lower(members.factor, count, facts[_STEP:])
    for group in range(groups):  # Gram-Schmidt: the step must be orthogonal to each constraint
        normal = facts[_ONES + group][:count]
        length = product(normal, normal)
        for other in range(_STEP, _ONES + groups):
            if length > 0 and (other == _STEP or other > _ONES + group):
                subtract_row(normal, 0, product(normal, facts[other]) / length, facts[other][:count])
    for a in range(count - 1, -1, -1):
        step[a] = (step[a] - product(members.factor[a][a + 1 : count], step[a + 1 :])) / members.factor[a, a]
    for group in range(groups):  # what rounding left of the sum
        drift = size = 0.0
        for a in range(count):
            if members.groups[a] == group:
                drift, size = drift + step[a], size + 1
        for a in range(count):
            if members.groups[a] == group:
                step[a] -= drift / size


@inner
def _advance(state: Variables, members: Members) -> int:
    """Follow the direction as far as the bounds allow. Return the member that blocked it, or -1."""
    facts, length, blocker = members.facts, 1.0, -1
    for a in range(members.size[0]):
        step = facts[_STEP, a]
        room = facts[_CEILING if step > 0 else _FLOOR, a] - state.beta[members.rows[a], members.groups[a]]
        if abs(room) < length * abs(step):
            length, blocker = room / step, a
    for a in range(members.size[0]):
        row, group, step = members.rows[a], members.groups[a], facts[_STEP, a]
        old = state.beta[row, group]
        end = facts[_CEILING if step > 0 else _FLOOR, a]
        arrived = a == blocker or abs(end - old) <= length * abs(step) * (1 + 1e-13)
        state.beta[row, group] = end if arrived else old + length * step
        members.unsent[row] += state.beta[row, group] - old
        facts[_RESIDUAL, a] *= 1 - length
    return blocker


@jit
def ascend(
    K: Floats,
    stride: int,
    state: Variables,
    tolerance: Tolerance,
    limit: int,
    budget: int,
    room: Room,
    members: Members,
) -> tuple[int, int, float, float]:
    """Like ``smo.descend``, with work in the same units. A later call carries on with the same ``members``."""
    (size, groups), every, summary = state.beta.shape, room.every, room.summary
    steps = work = 0
    while True:
        gap, target = assess(state, every, tolerance, summary)
        if not gap >= target or steps >= limit or work >= budget:
            return steps, work, gap, target

        # SMO can leave far more variables free than K's rank. They join a few at a time, as others leave.
        work, spanned = work + 50 * size, 0
        for group in range(groups):
            level = summary[group, LEVEL]
            top, bottom, riser, faller = level + target / 4, level - target / 4, -1, -1
            for i in range(size):
                up, down = slopes(state.beta[i, group], state.lo[i, group], state.hi[i, group], state.epsilon)
                if members.joined[i, group]:
                    continue
                if up == down and spanned < 8 + members.size[0] // 8:
                    spanned += _join(K, stride, state, members, i, group, True)
                    work += members.size[0] ** 2 // 2
                    if work >= budget:
                        return steps, work, gap, target
                elif state.g[i] + up > top:
                    top, riser = state.g[i] + up, i
                elif state.g[i] + down < bottom:
                    bottom, faller = state.g[i] + down, i
            if riser >= 0:
                _join(K, stride, state, members, riser, group, True)
            if faller >= 0:
                _join(K, stride, state, members, faller, group, False)

        for a in range(members.size[0]):
            level = summary[members.groups[a], LEVEL]
            members.facts[_RESIDUAL, a] = state.g[members.rows[a]] + members.facts[_SLOPE, a] - level
        blocker = 0
        while blocker >= 0:
            _newton_direction(members, groups)
            blocker = _advance(state, members)
            steps, work = steps + 1, work + 2 * members.size[0] ** 2 + 1000
            if blocker >= 0:
                _leave(members, blocker)
            if steps >= limit or work >= budget:
                break
        for i in range(size):
            if members.unsent[i]:
                subtract_row(K, i * stride, members.unsent[i], state.g)
                members.unsent[i] = 0
                work += size
