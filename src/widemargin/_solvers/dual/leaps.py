"""Carry on in the direction that SMO has been taking: the method of parallel tangents (Shah, Buehler and Kempthorne).

Near the optimum, SMO zigzags along a narrow valley. A line search along the sum of the last leap and the steps since
acts much as conjugate gradients do, and saves half to two thirds of the steps. It needs no product with K, because
the gradient's change over the same stretch is that product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner
from widemargin._compute.simd import fma, iota, lanes, largest, load, maximum, splat, where_greater
from widemargin._kernels.deferred import need
from widemargin._solvers.dual.optimality import FREE, LEVEL, ends, is_free
from widemargin._solvers.dual.problem import Variables

_LEAST_PACE = 32
_BENDS = 8  # the most bounds that one leap turns at
_FARTHEST = 30.0  # times the direction, whose rounding a leap multiplies


class Trail(NamedTuple):
    """Where the last leap began, and the direction of the next. Variables are numbered as in a flat beta."""

    beta: Floats
    g: Floats
    direction: Floats
    fall: Floats  # K times the direction
    pace: Ints  # the steps from leap to leap, and those taken since the last


def trail_for(size: int, groups: int) -> Trail | None:
    """None for a problem so small that it takes few steps. That also keeps this file out of a first compilation."""
    if size < 4 * _LEAST_PACE:
        return None
    variables, rows = np.empty((2, size * groups)), np.empty((2, size))
    return Trail(variables[0], rows[0], variables[1], rows[1], np.zeros(2, np.int64))


@inner
def _mark(state: Variables, trail: Trail) -> int:
    """Take the direction from the last mark to here. Return how many of its variables are no longer free."""
    beta, lo, hi, stuck = state.beta.reshape(-1), state.lo.reshape(-1), state.hi.reshape(-1), 0
    for k in range(len(beta)):
        trail.direction[k], trail.beta[k] = beta[k] - trail.beta[k], beta[k]
        stuck += (trail.direction[k] != 0) & ~is_free(beta[k], lo[k], hi[k])
    for i in range(len(state.g)):
        trail.fall[i], trail.g[i] = trail.g[i] - state.g[i], state.g[i]
    return stuck


@inner
def _hand_over(
    K: Floats, stride: int, deferred: Any, state: Variables, trail: Trail, merit: Floats, i: int, group: int
) -> bool:
    """Give a variable's part in the direction to the nearest free one of its group, if there is any."""
    size, groups = state.beta.shape
    best, where, index, k = splat(merit, -math.inf), splat(merit, -1.0), iota(merit), 0
    while k < size:
        value = fma(load(K, i * stride + k), 2.0, load(merit, k))
        where, best = where_greater(value, best, index, where), maximum(value, best)
        index, k = index + lanes(K), k + lanes(K)
    own, j = K[i * stride :], int(largest(where_greater(largest(best), best, -1.0, where)))
    if j < 0:
        return False
    need(deferred, K, stride, j)
    amount, other = trail.direction[i * groups + group], K[j * stride :]
    trail.direction[i * groups + group] = 0
    trail.direction[j * groups + group] += amount
    for k in range(size):
        trail.fall[k] += amount * (np.float64(other[k]) - own[k])
    return True


@inner(reorder=True)
def _best_length(state: Variables, summary: Floats, trail: Trail) -> float:
    """How far the objective rises along the direction. This also takes the rounding out of the direction's sums."""
    beta, direction, groups = state.beta.reshape(-1), trail.direction, len(summary)
    slope = curvature = 0.0
    for group in range(groups):
        level, drift, size = summary[group, LEVEL], 0.0, 1e-300
        for i in range(len(state.g)):
            k = np.uint64(i * groups + group)
            slope += direction[k] * (state.g[i] - level - (state.epsilon if beta[k] > 0 else -state.epsilon))
            curvature += direction[k] * trail.fall[i]
            drift, size = drift + direction[k], size + abs(direction[k])
        for i in range(len(state.g)):
            direction[np.uint64(i * groups + group)] -= drift / size * abs(direction[np.uint64(i * groups + group)])
    return min(slope / curvature, _FARTHEST) if slope > 0 and curvature > 0 else 0.0


@inner
def _advance(state: Variables, trail: Trail, length: float) -> bool:
    """Go this far along the direction, or to the first bound. Return whether there was a bound."""
    beta, lo, hi, direction = state.beta.reshape(-1), state.lo.reshape(-1), state.hi.reshape(-1), trail.direction
    shortest = np.float64(length).view(np.int64)  # positive floats sort as their bits do, which vectorises
    for k in range(len(beta)):
        floor, ceiling = ends(beta[k], lo[k], hi[k], state.epsilon)
        reach = np.float64(abs(((ceiling if direction[k] > 0 else floor) - beta[k]) / direction[k]))
        shortest = min(shortest, reach.view(np.int64))  # 0 / 0 comes out above infinity
    taken = np.int64(shortest).view(np.float64)
    for k in range(len(beta)):
        floor, ceiling = ends(beta[k], lo[k], hi[k], state.epsilon)
        end, step = ceiling if direction[k] > 0 else floor, taken * direction[k]
        beta[k] = end if abs(end - beta[k]) < abs(step) * (1 + 1e-12) else beta[k] + step
    for i in range(len(state.g)):
        state.g[i] -= taken * trail.fall[i]
    return bool(taken < length)


@inner(inline=True)
def _leap(
    K: Floats,
    stride: int,
    deferred: Any,
    state: Variables,
    summary: Floats,
    trail: Trail,
    diagonal: Floats,
    spare: Floats,
) -> int:
    """After a ``_mark``, search along its direction, turning at the bounds. Return how many passes that took."""
    size, groups = state.beta.shape
    beta, lo, hi, passes = state.beta.reshape(-1), state.lo.reshape(-1), state.hi.reshape(-1), 0
    for i in range(size, len(spare)):
        spare[i] = -math.inf
    for _ in range(_BENDS):
        for group in range(groups):
            stuck = 0
            for i in range(size):
                k = np.uint64(i * groups + group)
                free = is_free(beta[k], lo[k], hi[k])
                spare[i] = -diagonal[i] if free else -math.inf
                stuck += (trail.direction[k] != 0) & ~free
            passes += stuck + 2
            for i in range(size if stuck else 0):
                if (
                    trail.direction[i * groups + group] != 0
                    and not is_free(state.beta[i, group], state.lo[i, group], state.hi[i, group])
                    and not _hand_over(K, stride, deferred, state, trail, spare, i, group)
                ):
                    return passes
        length = _best_length(state, summary, trail)
        if not (length > 0 and _advance(state, trail, length)):
            break
    return passes


@inner
def start_trail(state: Variables, trail: Trail | None) -> None:
    if trail is not None:
        _mark(state, trail)
        trail.pace[0], trail.pace[1] = len(state.g) // 4 + _LEAST_PACE, 0


@inner(inline=True)
def steps_before_leap(trail: Trail | None, most: int) -> int:
    return most if trail is None else min(most, trail.pace[0] - trail.pace[1])


@inner
def follow(
    K: Floats, stride: int, deferred: Any, state: Variables, summary: Floats, trail: Trail | None, steps: int, v: Floats
) -> int:
    """Leap, if that is due after these steps, and return the work. ``v`` is a spare vector and then K's diagonal."""
    if trail is None:
        return 0
    size, work = len(state.g), 0
    trail.pace[1] += steps
    if trail.pace[1] >= trail.pace[0]:
        trail.pace[1] = 0
        # While many variables are still arriving at their bounds, there is no valley to follow.
        if 5 * _mark(state, trail) > trail.pace[0]:
            trail.pace[0] = size // 4 + _LEAST_PACE
        else:
            work = 4 * size * _leap(K, stride, deferred, state, summary, trail, v[len(v) // 2 :], v[: len(v) // 2])
            free = summary[0, FREE] + summary[-1, FREE] * (len(summary) - 1)
            trail.pace[0] = max(int(free) // 6, size // 16) + _LEAST_PACE
    return work
