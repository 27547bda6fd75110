"""Weighted Gram matrices of the rows, and linear systems in them.

These matrices are symmetric: only the upper triangle is kept, in an array padded to whole tiles. The BLAS is not
used, because many of these run side by side, and its thread limit is one setting for the whole process.
"""

import math
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, lanes, load, splat, store
from widemargin._compute.threads import Team
from widemargin._solvers.linear.rows import LONGEST_CALL, Packed, Rows, add_row, span

_TILE = 8
_PANEL = 48  # rows whose products are summed in registers before they reach memory
_TILED_COST, _SCATTERED_COST = 0.025, 0.7  # of one multiplication


def padded(size: int) -> tuple[int, int]:
    """The shape of the array that holds a symmetric matrix of this size."""
    return round_up(size, _TILE), round_up(size, _TILE)


def _tiled_cost(rows: Rows) -> float:
    return 10 + rows.cost + _TILED_COST * (rows.width + _TILE) ** 2 / 2


def gram_cost(rows: Rows) -> float:
    """The nanoseconds that one row adds to ``gram``."""
    return min(_tiled_cost(rows), math.inf if rows.dense else 10 + _SCATTERED_COST * rows.entries**2 / 2)


def solve_cost(size: int) -> float:
    return size**2 * (2 + _TILED_COST * size / 4)


def panel_for(rows: Rows) -> Floats:
    """The working memory of ``add_gram``. It is empty if the rows are too sparse for tiles."""
    return np.empty((_PANEL if gram_cost(rows) == _tiled_cost(rows) else 0, padded(rows.width + 1)[1]))


def gram(rows: Rows, weights: Floats, team: Team) -> Floats:
    """``sum(weight x x')``, for weights of at least zero."""

    def add(total: Floats, start: int, stop: int) -> None:
        add_gram(rows.packed, weights, panel_for(rows), total, start, stop)

    return rows.sum(add, padded(rows.width + 1), gram_cost(rows), team)


class RunningGram:
    """``gram`` for weights that change in few rows from one call to the next: only those rows are summed again."""

    def __init__(self, rows: Rows, team: Team) -> None:
        self._rows, self._team = rows, team
        self._last: tuple[Floats, Floats] | None = None

    def at(self, weights: Floats) -> Floats:
        if gram_cost(self._rows) < 150:  # finding the changes would cost about as much
            return gram(self._rows, weights, self._team)
        total = self._updated(weights)
        if total is None:
            total = gram(self._rows, weights, self._team)
        self._last = weights.copy(), total
        return total.copy()

    def _updated(self, weights: Floats) -> Floats | None:
        if self._last is None:
            return None
        change, total = weights - self._last[0], self._last[1]
        if 2 * np.count_nonzero(change) > np.count_nonzero(weights):
            return None
        taken = gram(self._rows, np.maximum(-change, 0), self._team)
        total -= taken
        total += gram(self._rows, np.maximum(change, 0), self._team)
        # Taking away rows far larger than the rest would leave only their rounding. The penalty adds about 1.
        return total if (taken.diagonal() < 1e3 * (total.diagonal() + 1)).all() else None


def factorise(matrix: Floats, size: int, team: Team) -> None:
    """Overwrite a positive definite matrix with its Cholesky factor."""
    # A pivot below this is rounding. Raising it keeps a solution a direction of descent.
    floors = matrix.diagonal() * 2e-15
    length = _PANEL * max(1, int(LONGEST_CALL / (_TILED_COST * _PANEL * size**2)))
    for start in range(0, size, length):
        team.check()
        _factorise(matrix, floors, size, start, min(size, start + length))


@inner
def _add_products(total: Floats, panel: Floats, first: Any, sign: float) -> None:
    """``total += sign * panel' panel``, from row and column ``first`` on."""
    side = total.shape[1]
    for i in range(first, side, _TILE):
        for j in range(i, side, lanes(total)):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(total, 0.0)
            for row in range(len(panel)):
                x, left = load(panel, row * side + j), panel[row, i:]
                s0, s1 = fma(x, left[0], s0), fma(x, left[1], s1)
                s2, s3 = fma(x, left[2], s2), fma(x, left[3], s3)
                s4, s5 = fma(x, left[4], s4), fma(x, left[5], s5)
                s6, s7 = fma(x, left[6], s6), fma(x, left[7], s7)
            at = i * side + j
            for sums in (s0, s1, s2, s3, s4, s5, s6, s7):
                store(total, at, fma(sums, sign, load(total, at)))
                at += side


@inner
def _add_tiled(rows: Packed, weights: Floats, panel: Floats, total: Floats, start: int, stop: int) -> None:
    filled = 0
    for i in range(start, stop):
        if weights[i] > 0:
            root, line = math.sqrt(weights[i]), panel[filled]
            for at in range(0, len(line), lanes(line)):
                store(line, at, splat(line, 0.0))
            add_row(rows, i, root, line)
            line[rows[3]] = root * rows[4]
            filled += 1
        if filled == len(panel) or (filled and i == stop - 1):
            _add_products(total, panel[:filled], np.int64(0), 1.0)
            filled = 0


@inner
def _add_scattered(rows: Packed, weights: Floats, total: Floats, start: int, stop: int) -> None:
    values, indices, _, width, intercept = rows
    for i in range(start, stop):
        if weights[i] > 0:
            first, last = span(rows, i)
            for left in range(first, last):
                factor, line = weights[i] * values[left], total[indices[left]]
                for right in range(left, last):
                    line[indices[right]] += factor * values[right]
                line[width] += factor * intercept
            total[width, width] += weights[i] * intercept


@jit
def add_gram(rows: Packed, weights: Floats, panel: Floats, total: Floats, start: int, stop: int) -> None:
    """Add these rows' part of ``gram`` to the total."""
    if len(panel):
        _add_tiled(rows, weights, panel, total, start, stop)
    else:
        _add_scattered(rows, weights, total, start, stop)


@jit(reorder=True)
def _factorise(matrix: Floats, floors: Floats, size: int, start: int, stop: int) -> None:
    """Turn rows ``start`` to ``stop`` into those of U, where U'U is the matrix."""
    side = matrix.shape[1]
    for first in range(start, stop, _PANEL):
        last = min(stop, first + _PANEL)
        for j in range(first, last):
            line = matrix[j, j:]
            lost = line[0] <= floors[j]
            root = math.sqrt(max(abs(line[0]), floors[j], 1e-300))
            # What is left of a lost pivot's row is rounding too, which dividing by the pivot would magnify.
            scale = 0.0 if lost else 1 / root
            for at in range(len(line)):
                line[at] *= scale
            line[0] = root
            for i in range(j + 1, last):
                factor = splat(matrix, -matrix[j, i])
                for at in range(i - i % _TILE, side, lanes(matrix)):
                    store(matrix, i * side + at, fma(load(matrix, j * side + at), factor, load(matrix, i * side + at)))
        if last < size:
            _add_products(matrix, matrix[first:last], last, -1.0)


@jit(reorder=True)
def solve(factor: Floats, vector: Floats) -> None:
    """Overwrite the vector with the solution of a factorised system."""
    size = len(vector)
    for j in range(size):
        value = vector[j] = vector[j] / factor[j, j]
        line, rest = factor[j, j + 1 :], vector[j + 1 :]
        for at in range(len(rest)):
            rest[at] -= value * line[at]
    for j in range(size - 1, -1, -1):
        value, line, rest = vector[j], factor[j, j + 1 :], vector[j + 1 :]
        for at in range(len(rest)):
            value -= line[at] * rest[at]
        vector[j] = value / factor[j, j]
