"""The compiled passes over a shard's rows: how badly each violates, and which are the worst."""

import math

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._solvers.dual.optimality import BOTTOM, LEVEL, TOP, is_free, slopes
from widemargin._solvers.dual.problem import Variables


@inner(inline=True)
def _violations(state: Variables, row: int, group: int, level: float) -> tuple[float, float]:
    """How far the row is on the wrong side of the level, as one that may rise and as one that may fall."""
    i = np.uint64(row)  # spares Numba's test for a negative index
    up, down = slopes(state.beta[i, group], state.lo[i, group], state.hi[i, group], state.epsilon)
    return state.g[i] + up - level, level - state.g[i] - down


@jit
def score(state: Variables, rows: Ints, summary: Floats, out: Floats, counts: Ints) -> None:
    """``out`` has a line of violations for each group and direction, and a last for the worst of those."""
    worst = out[-1]
    for group in range(len(summary)):
        level, rising, falling = summary[group, LEVEL], out[2 * group], out[2 * group + 1]
        risers = fallers = 0
        for k in range(len(rows)):
            up, down = _violations(state, rows[k], group, level)
            # Scattered tie-breaks make the first block a fair sample even of sorted data.
            jitter = 1 + (rows[k] * 2654435761 & 0xFFFFF) * 1e-15
            rising[k], falling[k] = up * jitter, down * jitter
            own = (up if up > down else down) * jitter
            worst[k] = worst[k] if group and worst[k] > own else own
            risers, fallers = risers + (up > 0), fallers + (down > 0)
        counts[2 * group], counts[2 * group + 1] = risers, fallers


@jit
def describe(
    state: Variables, rows: Ints, places: Ints, scores: Floats, active: Array, free: Array, own: Floats, counts: Ints
) -> None:
    """Fill in the fields of a ``Survey`` for a block's rows, and take its violators out of ``counts``."""
    for k, i in enumerate(rows):
        place, inside = places[i], False
        for group in range(state.beta.shape[1]):
            inside |= is_free(state.beta[i, group], state.lo[i, group], state.hi[i, group])
        active[k], free[k], own[k] = place >= 0, inside, scores[-1, place] if place >= 0 else 0.0
        for side in range(len(counts) if place >= 0 else 0):
            counts[side] -= scores[side, place] > 0


@jit
def renumber(places: Ints, active: Ints) -> int:
    """Number the rows whose place is not negative, list them in ``active``, and return how many they are."""
    count = 0
    for i in range(len(places)):
        stays = places[i] >= 0
        active[np.uint64(count)], places[i] = i, count if stays else -1
        count += stays
    return count


@jit
def scatter(scores: Floats, seed: int, worst: float) -> None:
    """Multiply each positive score below ``worst`` by a factor that is random, and usually tiny."""
    for k in range(len(scores)):
        mixed = (k + seed * 40503) * 2654435761 & 0xFFFFFFFF
        factor = (((mixed ^ mixed >> 15) * 1540483477 & 0xFFFFFFFF) + 1) / 2**32
        square = factor * factor
        fourth = square * square
        scores[k] *= fourth * fourth * square if (scores[k] > 0) & (scores[k] < worst) else 1.0


@jit
def choose(scores: Floats, cuts: Floats, counts: Ints, rows: Ints, out: Ints) -> int:
    """List the rows that reach some line's cut, up to ``counts`` for each line. Those above a cut must be fewer."""
    for k in range(len(rows)):
        out[k] = 0
    for side in range(len(cuts)):
        line, cut, ties = scores[side], cuts[side], counts[side]
        for k in range(len(rows)):
            out[k] |= line[k] > cut
            ties -= line[k] > cut
        for k in range(len(rows) if cut > -math.inf else 0):
            if line[k] == cut and ties > 0:
                out[k], ties = 1, ties - 1
    count = 0
    for k in range(len(rows)):
        chosen = out[k]
        out[np.uint64(count)] = rows[k]
        count += chosen
    return count


@jit
def mark_deciding(state: Variables, rows: Ints, summary: Floats, uncertainty: Floats, out: Array) -> None:
    """Which rows could bear on the gap or a level, if their gradients were off by this much. ``out`` starts false."""
    for group in range(len(summary)):
        level = summary[group, LEVEL]
        top, bottom = summary[group, TOP] - level, level - summary[group, BOTTOM]
        top, bottom = top * (1 + 1e-8) if top < 0 else 0.0, bottom * (1 + 1e-8) if bottom < 0 else 0.0
        for k in range(len(rows)):
            up, down = _violations(state, rows[k], group, level)
            rises = (up > -math.inf) & (up + uncertainty[k] >= top)
            out[k] |= rises | (down > -math.inf) & (down + uncertainty[k] >= bottom)


@jit
def subtract(g: Floats, doubt: Floats, rows: Ints, values: Floats, errors: Floats) -> None:
    for k in range(len(rows)):
        g[np.uint64(rows[k])] -= values[k]
        doubt[np.uint64(rows[k])] += errors[k]
