"""The linear kernel, whose weighted sums go through w at a cost that does not grow with the support vectors."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.operator import DOUBLE, Product
from widemargin._kernels.origins import origin_of, shifted


class LinearKernel(ComputedKernel):
    """With ``shift``, the kernel of the rows less ``origin``.

    When the coefficients sum to zero, a shift changes only the intercept, and keeps the rounding small.
    """

    def __init__(self, X: Matrix, team: Team, shift: bool) -> None:
        self.origin = origin_of(X) * shift
        super().__init__(X, Kernel("linear"), team, self.origin)

    def features(self, rows: Ints | None = None) -> Matrix:
        return self.X if rows is None else self.X[rows]

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        if min(len(rows), len(columns)) < 256 or self.X.shape[1] > len(rows) * len(columns):
            return super().times(rows, columns, weights, dtype, team)
        X, origin = self.X, self.origin
        step = max(64, int((1 << 18) / (self.layout.terms + 1)))
        pieces = (slice(at, at + step) for at in range(0, len(columns), step))
        w = sum(_times(shifted(X[columns[some]], origin).T, weights[some]) for some in pieces)
        values = team.map(lambda at: _times(shifted(X[rows[at : at + step]], origin), w), range(0, len(rows), step))
        return Product(np.concatenate(values), self.error(rows, columns, weights, DOUBLE))

    def square_times(self, rows: Ints, weights: Floats, team: Team) -> Floats:
        return self.times(rows, rows, weights, DOUBLE, team).values


def _times(X: Matrix, v: Any) -> Floats:
    return X @ v if sp.issparse(X) else np.einsum("ij,j->i", X, v)  # the BLAS's threads would spin against ours
