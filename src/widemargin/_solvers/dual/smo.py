"""Sequential minimal optimisation on a stored matrix, with explicit SIMD.

Each step moves the pair of variables in one group that promises the most (Fan, Chen and Lin, "Working set
selection using second order information", JMLR 2005). The matrix's rows are padded to whole vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, iota, lanes, largest, load, maximum, splat, store, where_greater
from widemargin._solvers.dual.optimality import BOTTOM, LEVEL, TOP, assess, ends, slopes
from widemargin._solvers.dual.problem import Tolerance, Variables

STEP_OVERHEAD = 400  # work is counted in matrix entries scanned; a step's scalar part is worth this many
_LARGEST_PART = 1024
_rooms = Scratch()


class Room(NamedTuple):
    """Scratch for ``descend``: the scan's vectors, and a compact copy of the rows still in play."""

    vectors: Floats
    matrix: Floats
    part: Variables
    live: Ints
    every: Ints
    summary: Floats


def room_for(size: int, groups: int, epsilon: float, dtype: np.dtype[Any]) -> Room:
    width, part = round_up(size, 16), round_up(min(size // 2, _LARGEST_PART), 16)
    memory = _rooms.take(6 * width + part * part, dtype)
    variables = Variables(np.empty(part), *np.empty((3, part, groups)), epsilon)  # type: ignore[call-arg]
    live = np.empty(size, np.int64)
    return Room(memory[: 6 * width], memory[6 * width :], variables, live, np.arange(size), np.empty((groups, 4)))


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


@inner
def _steps(K: Floats, stride: int, size: int, state: Variables, room: Room, tol: float, limit: int) -> int:
    """Take up to ``limit`` steps and return their number.

    The scans run in K's precision on the change in g, which is left in the first of ``room.vectors``. Two more
    vectors for each group hold each variable's starting slopes, measured from the level.
    """
    v, width, groups = room.vectors, padded(size), len(room.summary)
    beta, lo, hi, epsilon = state.beta, state.lo, state.hi, state.epsilon
    for k in range(width):
        v[k] = 0
        v[width + k] = K[k * stride + k] if k < size else 0
        for group in range(groups):
            up, down = -math.inf, math.inf
            if k < size:
                up, down = slopes(beta[k, group], lo[k, group], hi[k, group], epsilon)
                up, down = (
                    up + (state.g[k] - room.summary[group, LEVEL]),
                    down + (state.g[k] - room.summary[group, LEVEL]),
                )
            v[(2 + 2 * group) * width + k], v[(3 + 2 * group) * width + k] = up, down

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

        own = v[width + i]
        flat = abs(own) * rounding + rounding**4  # stands in for a curvature that is zero or negative
        best, where, gap, index, k = zero, zero, zero, iota(v), 0
        while k < width:
            rise = maximum(top - load(v, k) - load(v, downs + k), zero)
            curvature = fma(load(K, i * stride + k), -2.0, load(v, width + k) + own)
            value = rise * rise / maximum(curvature, flat)
            where, best, gap = where_greater(value, best, index, where), maximum(value, best), maximum(rise, gap)
            index, k = index + n, k + n
        if largest(gap) < tol or not largest(best) > 0:
            settled += 1
            if settled == groups:
                return count
        else:
            j = int(largest(where_greater(largest(best), best, zero, where)))
            ceiling = ends(beta[i, group], lo[i, group], hi[i, group], epsilon)[1]
            floor = ends(beta[j, group], lo[j, group], hi[j, group], epsilon)[0]
            room_i, room_j = ceiling - beta[i, group], beta[j, group] - floor
            bend = np.float64(own) + v[width + j] - 2.0 * K[i * stride + j]
            step = (np.float64(top) - v[j] - v[downs + j]) / (bend if bend > flat else flat)
            step = room_i if room_i < step else step
            step = room_j if room_j < step else step
            # Within rounding of a bound is on it: a sliver would count as a free support vector.
            sliver = 1e-14 * (abs(beta[i, group]) + abs(beta[j, group]) + step)
            beta[i, group] = ceiling if room_i <= step + sliver else beta[i, group] + step
            beta[j, group] = floor if room_j <= step + sliver else beta[j, group] - step
            for k in (i, j):
                up, down = slopes(beta[k, group], lo[k, group], hi[k, group], epsilon)
                base = state.g[k] - room.summary[group, LEVEL]
                v[ups + k], v[downs + k] = base + up, base + down
            count, settled = count + 1, 0
        group = groups - 1 - group


@inner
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
def descend(
    K: Floats, stride: int, state: Variables, tolerance: Tolerance, limit: int, budget: int, room: Room
) -> tuple[int, int, float, float]:
    """Step until the tolerance, ``limit`` steps or about ``budget`` work. Return (steps, work, gap, target).

    Once few rows are still in play, the steps run on a compact copy of them, and the rest catch up afterwards.
    """
    size, part = len(state.g), room.part
    steps = work = 0
    while True:
        gap, target = assess(state, room.every[:size], tolerance, room.summary)
        if not gap >= target or steps >= limit or work >= budget:
            return steps, work, gap, target
        count = _list_live(state, room.summary, room.live)
        compact = 2 * count <= size and count <= len(part.g) and count * count <= work
        width = count if compact else size
        allowed = (budget - work) // (width + STEP_OVERHEAD) + 1
        allowed = min(min(allowed, limit - steps), 20 * count + 200 if compact else size // 4 + 100)
        if compact:
            gather(K, stride, room.live[:count], room.matrix, padded(count))
            for a in range(count):
                i = room.live[a]
                part.g[a] = state.g[i]
                for group in range(len(room.summary)):
                    part.beta[a, group] = state.beta[i, group]
                    part.lo[a, group], part.hi[a, group] = state.lo[i, group], state.hi[i, group]
            taken = _steps(room.matrix, padded(count), count, part, room, max(0.9 * target, 0.05 * gap), allowed)
            for a in range(count):
                i, moved = room.live[a], 0.0
                for group in range(len(room.summary)):
                    moved += part.beta[a, group] - state.beta[i, group]
                    state.beta[i, group] = part.beta[a, group]
                if moved:
                    subtract_row(K, i * stride, moved, state.g)
        else:
            taken = _steps(K, stride, size, state, room, 0.98 * target, allowed)
            for i in range(size):
                state.g[i] += room.vectors[i]
        steps, work = steps + taken, work + taken * (width + STEP_OVERHEAD)
        if taken == 0:
            return steps, work, gap, target
