"""Rows that are fewer than their features, in an orthonormal basis of the space that they span.

The optimum of an L2 penalty lies in that space, and the change of basis keeps every length and score. So Newton's
method can factorise a matrix with a side for each row. The basis comes from Householder's QR: the rows' inner products
would give it sooner, but would lose the small features beside large ones.
"""

import numpy as np
from scipy.linalg import lapack

from widemargin._compute.arrays import Floats
from widemargin._compute.threads import Team, serial_blas
from widemargin._solvers.linear.rows import LONGEST_CALL, Rows

_PANEL = 64  # reflections that are applied together
_REFLECTION_COST = 0.1  # for each entry of a vector


def rotation_cost(rows: Rows) -> float:
    return rows.count * rows.width * (5 + _REFLECTION_COST * rows.count / 2)


class Rotation:
    """``rows`` and ``centre`` are those given, in the new basis."""

    def __init__(self, rows: Rows, centre: Floats | None, team: Team) -> None:
        X = rows.matrix if rows.dense else rows.matrix.toarray()
        # With the largest features first, each is disturbed only by rounding of its own size.
        self._order = np.argsort(-np.maximum(X.max(axis=0), -X.min(axis=0)), kind="stable")
        vectors = np.empty((rows.count + (centre is not None), rows.width))
        vectors[: rows.count] = X[:, self._order]
        if centre is not None:
            vectors[-1] = centre[self._order]
        self._panels: list[tuple[int, Floats, Floats]] = []
        piece = max(1, int(LONGEST_CALL / (_REFLECTION_COST * _PANEL * rows.width)))
        with serial_blas:
            for first in range(0, len(vectors), _PANEL):
                panel = vectors[first : first + _PANEL, first:]
                reflections, factors, _ = lapack.dgeqrt(len(panel), panel.T)
                self._panels.append((first, reflections, factors))
                panel[:] = np.tril(reflections.T)
                for start in range(first + _PANEL, len(vectors), piece):
                    team.check()
                    _reflect(vectors[start : start + piece], *self._panels[-1], "T")
        vectors = vectors[:, : len(vectors)].copy()
        self.rows, self.centre = Rows(vectors[: rows.count], rows.intercept), None if centre is None else vectors[-1]

    def inward(self, theta: Floats) -> Floats:
        """Models in the new basis, without the part of w that no row sees."""
        w = theta[:, self._order]
        with serial_blas:
            for panel in self._panels:
                _reflect(w, *panel, "T")
        return np.ascontiguousarray(np.column_stack([w[:, : self.rows.width], theta[:, -1]]))

    def outward(self, theta: Floats) -> Floats:
        w = np.zeros((len(theta), len(self._order)))
        w[:, : self.rows.width] = theta[:, :-1]
        with serial_blas:
            for panel in reversed(self._panels):
                _reflect(w, *panel, "N")
        return np.column_stack([w[:, np.argsort(self._order)], theta[:, -1]])


def _reflect(vectors: Floats, first: int, reflections: Floats, factors: Floats, transpose: str) -> None:
    vectors[:, first:] = lapack.dgemqrt(reflections, factors, vectors[:, first:].T, trans=transpose)[0].T
