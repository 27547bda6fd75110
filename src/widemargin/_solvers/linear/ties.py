"""The curvature of Crammer and Singer's loss, which comes from the rows where several classes are free.

Such a row ties its free classes' scores together: it adds ``strength * (I - 1 1' / count)`` over those classes,
times ``x x'``, to the matrix.
"""

import functools

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._solvers.linear.gram import add_gram, gram_cost, padded, panel_for
from widemargin._solvers.linear.rows import Packed, Rows, add_row, add_squares, dot


class Ties:
    """``free`` is (rows, classes). The methods are a ``Shard``'s for its curvature."""

    def __init__(self, rows: Rows, free: Array, strengths: Floats, team: Team) -> None:
        self._rows, self._free, self._strengths, self._team = rows, free, strengths, team
        self._counts, self._shape = free.sum(axis=1), (free.shape[1], rows.width + 1)
        self._mean_count = self._counts.sum() / max(rows.count, 1)

    @functools.cached_property
    def _lists(self) -> tuple[Ints, Ints, Floats]:
        """Where each row's free classes start, the classes, and the rows' strengths."""
        classes = np.flatnonzero(self._free) % self._shape[0]
        return np.append(0, np.cumsum(self._counts)), classes, self._strengths

    def matrix(self) -> Floats:
        rows, (models, side) = self._rows, self._shape
        free, links = np.ascontiguousarray(self._free.T), self._strengths / np.maximum(self._counts, 1)

        def add(total: Floats, start: int, stop: int) -> None:
            room = np.empty(rows.count), panel_for(rows), np.empty(padded(side))
            _add_pairs(rows.packed, free, links, *room, total, start, stop)

        cost = gram_cost(rows) * self._mean_count**2 / 2 + models**2 / 8
        return rows.sum(add, padded(models * side), cost, self._team)

    def diagonal(self) -> Floats:
        add = functools.partial(_diagonal, self._rows.packed, *self._lists)
        return self._rows.sum(add, self._shape, self._mean_count * self._rows.cost, self._team).reshape(-1)

    def times(self, vector: Floats) -> Floats:
        def add(total: Floats, start: int, stop: int) -> None:
            _times(
                self._rows.packed, *self._lists, vector.reshape(self._shape), np.empty(len(total)), total, start, stop
            )

        return self._rows.sum(add, self._shape, self._mean_count * self._rows.cost, self._team).reshape(-1)


@jit
def _add_pairs(
    rows: Packed,
    free: Array,
    links: Floats,
    weights: Floats,
    panel: Floats,
    block: Floats,
    total: Floats,
    start: int,
    stop: int,
) -> None:
    """A tie is a sum of links, one for each pair of its classes. Each pair's rows have one Gram matrix."""
    side = rows[3] + 1
    for a in range(len(free)):
        for b in range(a + 1, len(free)):
            shared = 0
            for i in range(np.uint64(start), np.uint64(stop)):
                weights[i] = links[i] if free[a, i] & free[b, i] else 0.0
                shared += free[a, i] & free[b, i]
            if not shared:
                continue
            for j in range(len(block)):
                for k in range(len(block)):
                    block[j, k] = 0
            add_gram(rows, weights, panel, block, start, stop)
            for j in range(side):
                first, second, line = total[a * side + j, a * side :], total[b * side + j, b * side :], block[j]
                across = total[a * side + j, b * side :]
                for k in range(np.uint64(j), np.uint64(side)):
                    first[k] += line[k]
                    second[k] += line[k]
                    across[k] -= line[k]
                for k in range(j):
                    across[k] -= block[k, j]


@jit
def _diagonal(
    rows: Packed, starts: Ints, classes: Ints, strengths: Floats, total: Floats, start: int, stop: int
) -> None:
    for i in range(start, stop):
        free = classes[starts[i] : starts[i + 1]]
        for model in free:
            add_squares(rows, i, strengths[i] * (1 - 1 / len(free)), total[model])


@jit
def _times(
    rows: Packed,
    starts: Ints,
    classes: Ints,
    strengths: Floats,
    vector: Floats,
    scores: Floats,
    total: Floats,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        free, mean = classes[starts[i] : starts[i + 1]], 0.0
        for at in range(len(free)):
            scores[at] = dot(rows, i, vector[free[at]])
            mean += scores[at] / len(free)
        for at in range(len(free)):
            factor = strengths[i] * (scores[at] - mean)
            add_row(rows, i, factor, total[free[at]])
            total[free[at], rows[3]] += factor * rows[4]
