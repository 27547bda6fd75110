"""The seam between the solver and the data: all that the solver may ask about K."""

import abc
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Product(NamedTuple):
    values: Floats
    error: Floats | float  # a bound on what float32 added to each value's rounding


class Operator(abc.ABC):
    """The kernel matrix of the training rows. Rows and columns are given as int64 indices."""

    cost: float  # nanoseconds of one core for a value in ``dtype``
    dtype: np.dtype[Any]  # the cheapest precision that suits the data
    definite: bool  # whether K is known to be positive semi-definite
    reach: Floats  # |K[i, j]| is at most about reach[i] reach[j]
    concurrent = True  # whether several threads may use it at once

    def cost_in(self, dtype: np.dtype[Any]) -> float:
        return self.cost * dtype.itemsize / self.dtype.itemsize

    @abc.abstractmethod
    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        """Write K[rows, columns] to ``out[:, at:]``, in its precision. Up to 15 further entries may be overwritten."""

    @abc.abstractmethod
    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        """K[rows, columns] @ weights, from kernel values of at least this precision."""


class Subset(Operator):
    """The kernel matrix of some of another's rows."""

    def __init__(self, whole: Operator, rows: Ints) -> None:
        self._whole, self._rows = whole, rows
        self.cost, self.dtype, self.definite, self.reach = whole.cost, whole.dtype, whole.definite, whole.reach[rows]

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        self._whole.fill(out, at, self._rows[rows], self._rows[columns], team)

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        return self._whole.times(self._rows[rows], self._rows[columns], weights, dtype, team)
