"""Sequential minimal optimisation on a stored matrix, with explicit SIMD.

Each step moves the pair of variables in one group that promises the most (Fan, Chen and Lin, "Working set
selection using second order information", JMLR 2005). The matrix's rows are padded to whole vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints, Scratch, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, iota, lanes, largest, load, maximum, splat, store, where_greater
from widemargin._kernels.deferred import Deferred, need, nothing_deferred
from widemargin._solvers.dual.leaps import Trail, follow, start_trail, steps_before_leap, trail_for
from widemargin._solvers.dual.optimality import LEVEL, assess, ends, slopes
from widemargin._solvers.dual.problem import Tolerance, Variables

STEP_OVERHEAD = 400  # work is counted in matrix entries scanned; a step's scalar part is worth this many
_vectors = Scratch()


class Room(NamedTuple):
    """Scratch for ``descend``."""

    vectors: Floats
    every: Ints
    summary: Floats
    deferred: Deferred | None
    trail: Trail | None
    begun: Array  # one element: whether ``descend`` has worked on this problem before


def room_for(size: int, groups: int, dtype: np.dtype[Any], deferred: Deferred | None = None) -> Room:
    vectors = _vectors.take(6 * round_up(size, 16), dtype)
    return Room(
        vectors,
        np.arange(size),
        np.empty((groups, 4)),
        deferred or nothing_deferred(dtype),
        trail_for(size, groups),
        np.zeros(1, np.bool_),
    )


@inner
def padded(size: int) -> int:
    return (size + 15) // 16 * 16


@jit
def gather(K: Floats, stride: int, rows: Ints, out: Floats, out_stride: int) -> None:
    """Copy K[rows, rows] between flat arrays. In place too, if the rows ascend and the stride does not grow."""
    for a in range(len(rows)):
        source, target = K[rows[a] * stride :], out[a * out_stride :]
        for b in range(len(rows)):
            target[b] = source[np.uint64(rows[b])]
        for b in range(len(rows), padded(len(rows))):
            target[b] = 0


@inner
def subtract_row(K: Floats, at: int, amount: float, g: Floats) -> None:
    row = K[at:]
    for k in range(len(g)):
        g[k] -= amount * row[k]


@inner(inline=True)
def _starting_slopes(state: Variables, k: int, group: int, summary: Floats, nudge: float) -> tuple[float, float]:
    """Every step leaves its pair tied. The nudge settles ties by position, so that rounding does not steer the path
    and the same problem in another form gets the same solution."""
    up, down = slopes(state.beta[k, group], state.lo[k, group], state.hi[k, group], state.epsilon)
    base, handicap = state.g[k] - summary[group, LEVEL], (len(state.g) - k) * nudge
    return base + up - handicap, base + down + handicap


@inner
def _steps(K: Floats, stride: int, size: int, state: Variables, room: Room, tol: float, limit: int) -> int:
    """Take up to ``limit`` steps and return their number.

    The scans run in K's precision on the change in g, which is left in the first of ``room.vectors``. Two more
    vectors for each group, after K's diagonal, hold each variable's starting slopes, measured from the level.
    """
    v, width, groups = room.vectors, padded(size), len(room.summary)
    beta, lo, hi, epsilon = state.beta, state.lo, state.hi, state.epsilon
    nudge = 1e-5 * tol / size
    for k in range(width):
        v[k] = 0
    for group in range(groups):
        rising, falling = v[(2 + 2 * group) * width :], v[(3 + 2 * group) * width :]
        for k in range(size):
            rising[k], falling[k] = _starting_slopes(state, k, group, room.summary, nudge)
        for k in range(size, width):
            rising[k], falling[k] = -math.inf, math.inf

    n, zero = lanes(v), splat(v, 0.0)
    rounding = 1e-7 if v.itemsize == 4 else 1e-16
    i = j = group = count = settled = 0
    step = 0.0
    while True:
        ups, downs = (2 + 2 * group) * width, (3 + 2 * group) * width
        best, where, index, k = splat(v, -math.inf), zero, iota(v), 0
        while k < width:
            change = fma(load(K, j * stride + k) - load(K, i * stride + k), step, load(v, k))
            store(v, k, change)
            value = change + load(v, ups + k)
            where, best = where_greater(value, best, index, where), maximum(value, best)
            index, k = index + n, k + n
        if count >= limit:
            return count
        top = largest(best)
        i, step = int(largest(where_greater(top, best, zero, where))), 0.0

        need(room.deferred, K, stride, i)
        own = v[width + i]
        flat = abs(own) * rounding + rounding**4  # stands in for a curvature that is zero or negative
        best, where, gap, index, k = zero, zero, zero, iota(v), 0
        while k < width:
            rise = maximum(top - load(v, k) - load(v, downs + k), zero)
            curvature = fma(load(K, i * stride + k), -2.0, load(v, width + k) + own)
            value = rise * rise / maximum(curvature, flat)
            where, best, gap = where_greater(value, best, index, where), maximum(value, best), maximum(rise, gap)
            index, k = index + n, k + n
        if largest(gap) < max(tol, 4 * rounding * (abs(top) + abs(v[i]))) or not largest(best) > 0:
            settled += 1
            if settled == groups:
                return count
        else:
            j = int(largest(where_greater(largest(best), best, zero, where)))
            need(room.deferred, K, stride, j)
            ceiling = ends(beta[i, group], lo[i, group], hi[i, group], epsilon)[1]
            floor = ends(beta[j, group], lo[j, group], hi[j, group], epsilon)[0]
            room_i, room_j = ceiling - beta[i, group], beta[j, group] - floor
            bend = np.float64(own) + v[width + j] - 2.0 * K[i * stride + j]
            up = slopes(beta[i, group], lo[i, group], hi[i, group], epsilon)[0]
            down = slopes(beta[j, group], lo[j, group], hi[j, group], epsilon)[1]
            step = (state.g[i] - state.g[j] + (np.float64(v[i]) - v[j]) + (up - down)) / (bend if bend > flat else flat)
            step = step if step > 0 else 0.0
            step = room_i if room_i < step else step
            step = room_j if room_j < step else step
            # Within rounding of a bound is on it: a sliver would count as a free support vector.
            sliver = 1e-12 * (abs(beta[i, group]) + abs(beta[j, group]) + step)
            beta[i, group] = ceiling if room_i <= step + sliver else beta[i, group] + step
            beta[j, group] = floor if room_j <= step + sliver else beta[j, group] - step
            for k in (i, j):
                v[ups + k], v[downs + k] = _starting_slopes(state, k, group, room.summary, nudge)
            count, settled = count + 1, 0
        group = groups - 1 - group


@jit
def descend(
    K: Floats, stride: int, state: Variables, tolerance: Tolerance, limit: int, budget: int, room: Room
) -> tuple[int, int, float, float]:
    """Step until the tolerance, ``limit`` steps or about ``budget`` work. Return (steps, work, gap, target)."""
    size, width, steps, work, taken = len(state.g), padded(len(state.g)), 0, 0, 1
    for k in range(width):
        room.vectors[width + k] = K[k * stride + k] if k < size else 0
    if not room.begun[0]:
        start_trail(state, room.trail)
        room.begun[0] = True
    while True:
        gap, target = assess(state, room.every[:size], tolerance, room.summary)
        if not gap >= target or steps >= limit or work >= budget or not taken:
            return steps, work, gap, target
        # A nu model's target moves with its levels, so it is looked at again each time the gap has fallen far.
        allowed = steps_before_leap(room.trail, min(limit - steps, (budget - work) // (size + STEP_OVERHEAD) + 1))
        taken = _steps(K, stride, size, state, room, max(0.98 * target, 1e-4 * gap), allowed)
        steps, work = steps + taken, work + taken * (size + STEP_OVERHEAD) + 20 * size
        for i in range(size):
            state.g[i] += room.vectors[i]
        work += follow(K, stride, room.deferred, state, room.summary, room.trail, taken, room.vectors[: 2 * width])
