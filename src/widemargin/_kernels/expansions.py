"""Kernel expansions, sum_j weight_j K(x, vector_j), on new rows. Each K is evaluated once for all outputs."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Matrix
from widemargin._compute.threads import Team
from widemargin._kernels import tiles
from widemargin._kernels.computed import ComputedKernel, Pack
from widemargin._kernels.formula import Kernel
from widemargin._kernels.layouts import LatticeLayout, SparseLayout
from widemargin._kernels.operator import DOUBLE, SINGLE
from widemargin._kernels.origins import origin_of, shifted
from widemargin._kernels.sums import Sums, column_sums
from widemargin._kernels.supplied import blocks, count_objects


class Expansion(Protocol):
    def __call__(self, X: Any, team: Team) -> Floats:
        """The sums for each row of X, as (rows, outputs) in float64."""


def weight_matrix(sums: Sums) -> Matrix:
    """The weights as a sparse (vectors, outputs) matrix."""
    lines, vectors = np.nonzero(sums.weights)
    outputs = sums.outputs[np.searchsorted(sums.edges, vectors, "right") - 1, lines]
    shape = (sums.weights.shape[1], sums.outputs.max() + 1)
    return sp.csr_array((sums.weights[lines, vectors], (vectors, outputs)), shape=shape)


def _multiplier(sums: Sums) -> Matrix:
    """``weight_matrix``, dense unless most of it is zero."""
    weights = weight_matrix(sums)
    return weights.toarray() if weights.shape[1] <= 8 * len(sums.weights) else weights


class ComputedExpansion:
    """A built-in kernel. A large RBF model runs in float32 if that changes its scores by under ``slack``.

    One whose vectors lie on a lattice runs in float64, so that a batch with a row off the lattice scores the same.
    """

    def __init__(
        self, kernel: Kernel, vectors: Matrix, sums: Sums, slack: float, team: Team, lattice: bool = True
    ) -> None:
        self._outputs = int(sums.outputs.max()) + 1
        self._kernel = ComputedKernel(vectors, kernel, team, lattice=lattice)
        self._off_lattice = None
        if isinstance(self._kernel.layout, LatticeLayout):
            self._off_lattice = functools.cache(lambda: ComputedExpansion(kernel, vectors, sums, 0, Team(1), False))
        self.densifies = not isinstance(self._kernel.layout, SparseLayout)
        count = vectors.shape[0]
        large = kernel.name == "rbf" and self._kernel.dtype == SINGLE and count * self._kernel.cost > 200
        if large and slack and not self._off_lattice:
            self._parts = self._pack(sums, SINGLE, team, keep=True)
            # The support vectors are where scores have the most terms, and so the most rounding.
            rows, sample = self._kernel.rows, np.arange(0, count, max(count // 192 + 1, 8 * (self._kernel.cost > 40)))
            exact = self._sum(self._pack(sums, DOUBLE, team, keep=False), rows, sample, team)
            if np.abs(self._sum(self._parts, rows, sample, team) - exact).max() < slack:
                return
        self._parts = self._pack(sums, DOUBLE, team, keep=True)

    def _pack(self, sums: Sums, dtype: np.dtype[Any], team: Team, keep: bool) -> Any:
        count, limit = sums.weights.shape[1], self._kernel.layout.pack_limit(dtype)

        def part(first: int) -> tuple[Pack, Any]:
            columns = np.arange(first, min(count, first + limit))
            weights = sums.weights[:, first : first + limit]
            return self._kernel.pack(columns, dtype, team, keep), column_sums(
                weights, dtype, sums.edges - first, sums.outputs
            )

        parts = map(part, range(0, count, limit))
        return list(parts) if keep else parts  # packs that are not kept must be used one at a time

    def _sum(self, parts: Any, rows: Any, index: Floats, team: Team) -> Floats:
        out = np.zeros((len(index), self._outputs))
        for pack, sums in parts:
            self._kernel.sweep(tiles.add, rows, index, pack, out, sums, team)
        return out

    def __call__(self, X: Matrix, team: Team) -> Floats:
        rows = self._kernel.layout.rows(X, team)
        if rows is None and self._off_lattice:
            return self._off_lattice()(X, team)
        return self._sum(self._parts, rows, np.arange(X.shape[0]), team)


class LinearExpansion:
    """The linear kernel, through w. ``shift`` says that each output's weights sum to zero."""

    def __init__(self, vectors: Matrix, sums: Sums, shift: bool) -> None:
        weights, origin = weight_matrix(sums).T, origin_of(vectors) * shift  # an offset would swamp w with rounding
        if sp.issparse(vectors):
            self.w = weights @ shifted(vectors, origin)
        else:
            step = max(16, (1 << 16) // max(1, len(vectors)))  # features whose shifted copy stays in the cache
            bands = (slice(at, at + step) for at in range(0, vectors.shape[1], step))
            self.w = np.hstack([weights @ (vectors[:, band] - origin[:, band]) for band in bands])
        self._columns = sp.csr_array(self.w.T) if sp.issparse(self.w) else np.ascontiguousarray(self.w.T)

    def __call__(self, X: Matrix, team: Team) -> Floats:
        product = X @ self._columns
        return product.toarray() if sp.issparse(product) else np.asarray(product)


class PrecomputedExpansion:
    """X holds each row's kernel values against all the training rows."""

    def __init__(self, support: Floats, sums: Sums) -> None:
        self._support, self._weights = support, _multiplier(sums)

    def __call__(self, X: Floats, team: Team) -> Floats:
        return X.take(self._support, axis=1) @ self._weights


class CallableExpansion:
    def __init__(self, function: Callable[..., Any], vectors: Any, sums: Sums) -> None:
        self._function, self._vectors, self._weights = function, vectors, _multiplier(sums)

    def __call__(self, X: Any, team: Team) -> Floats:
        out = np.zeros((count_objects(X), self._weights.shape[1]))
        columns = np.arange(self._weights.shape[0])
        for down, across, values in blocks(self._function, X, np.arange(len(out)), self._vectors, columns):
            out[down] += values @ self._weights[across]
        return out
