"""The seam between the solver and the data: all that the solver may ask about K."""

import abc
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix, Scratch, frozen
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.deferred import Deferred

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
COSTLY = 1.0  # nanoseconds: kernel values dearer than this are copied sooner than computed again
_strips = Scratch()


def epsilon(dtype: np.dtype[Any]) -> float:
    return 2.0**-23 if dtype == SINGLE else 2.0**-52


@jit(reorder=True)
def multiply_both_ways(K: Floats, right: Floats, left: Floats, down: Floats, across: Floats) -> None:
    """Add K @ right to ``down`` and left @ K to ``across``, in one pass over K's first ``len(right)`` columns."""
    for i in range(len(left)):
        row, total, weight = K[i], 0.0, left[i]
        for j in range(len(right)):
            total += row[j] * right[j]
            across[j] += row[j] * weight
        down[i] += total


class Product(NamedTuple):
    values: Floats
    error: Floats  # a bound on each value's rounding


class Operator(abc.ABC):
    """The kernel matrix of the training rows. Rows and columns are given as int64 indices."""

    cost: float  # nanoseconds of one core for a value in ``dtype``
    dtype: np.dtype[Any]  # the cheapest precision that suits the data
    definite: bool  # whether K is known to be positive semi-definite
    reach: Floats  # |K[i, j]| is at most about reach[i] reach[j]
    noise: Floats  # the rounding in K[i, j] is at most about epsilon noise[i] noise[j]
    concurrent = True  # whether several threads may use it at once

    def features(self, rows: Ints | None = None) -> Matrix | None:
        """These rows, or all, if the kernel is linear."""
        return None

    def twins(self) -> Ints | None:
        """For each row, the first that equals it; or None if few do, or if that is not known."""
        return None

    def defer(self, K: Floats, rows: Ints, team: Team) -> Deferred | None:
        """Begin K[rows, rows] with its diagonal alone, if SMO would do better to compute the rows that it needs."""
        return None

    def error(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any]) -> Floats:
        """A bound on the rounding in K[rows, columns] @ weights, from kernel values of this precision."""
        return epsilon(dtype) * (np.abs(weights) * self.noise[columns]).sum() * self.noise[rows]

    @abc.abstractmethod
    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        """Write K[rows, columns] to ``out[:, at:]``, in its precision. Up to 15 further entries may be overwritten."""

    @abc.abstractmethod
    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        """K[rows, columns] @ weights, from kernel values of at least this precision."""

    def square_times(self, rows: Ints, weights: Floats, team: Team) -> Floats:
        """K[rows, rows] @ weights in float64. Costly values are computed on one side of the diagonal only."""
        if not len(rows):
            return weights
        if self.cost < COSTLY or len(rows) < 512:
            return self.times(rows, rows, weights, DOUBLE, team).values
        side, alone = 256 if len(rows) < 2048 else 512, team.of(1)

        def strip(first: int) -> Floats:
            across = slice(first, min(first + side, len(rows)))
            out = np.zeros(across.stop)
            for top in range(0, across.stop, 2048):
                down = slice(top, min(top + 2048, across.stop))
                K = _strips.take((down.stop - top) * (side + 16), DOUBLE).reshape(-1, side + 16)
                self.fill(K, 0, rows[down], rows[across], alone)
                above = weights[down] * (np.arange(top, down.stop) < first)
                multiply_both_ways(frozen(K), weights[across], above, out[down], out[across])
            return out

        total, firsts = np.zeros(len(rows)), range(0, len(rows), side)[::-1]
        for at in range(0, len(firsts), 32):
            for part in (team if self.concurrent else alone).map(strip, firsts[at : at + 32]):
                total[: len(part)] += part
        return total


class Subset(Operator):
    """The kernel matrix of some of another's rows."""

    def __init__(self, whole: Operator, rows: Ints) -> None:
        self._whole, self._rows = whole, rows
        self.cost, self.dtype, self.definite, self.reach = whole.cost, whole.dtype, whole.definite, whole.reach[rows]
        self.noise, self.concurrent = whole.noise[rows], whole.concurrent

    def features(self, rows: Ints | None = None) -> Matrix | None:
        return self._whole.features(self._rows if rows is None else self._rows[rows])

    def twins(self) -> Ints | None:
        if (twins := self._whole.twins()) is None:
            return None
        own, first = twins[self._rows], np.full(len(twins), len(self._rows))
        np.minimum.at(first, own, np.arange(len(own)))
        return first[own]

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        self._whole.fill(out, at, self._rows[rows], self._rows[columns], team)

    def defer(self, K: Floats, rows: Ints, team: Team) -> Deferred | None:
        return self._whole.defer(K, self._rows[rows], team)

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        return self._whole.times(self._rows[rows], self._rows[columns], weights, dtype, team)

    def square_times(self, rows: Ints, weights: Floats, team: Team) -> Floats:
        return self._whole.square_times(self._rows[rows], weights, team)
