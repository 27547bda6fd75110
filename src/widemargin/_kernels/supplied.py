"""Kernels whose values the user supplies: a precomputed matrix, or a function that is asked for blocks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, frozen
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator, Product, epsilon, multiply_both_ways

_ASYMMETRY = 1e-4  # relative; a matrix computed in float32 stays well within it
_RETURNED = "The matrix that the kernel function returns"
_BLOCK_SIDE = 512  # small enough for a function that broadcasts rows x rows x features


def _asymmetry(forward: Floats, backward: Floats, what: str) -> float:
    """The root mean square of the differences, which must be no more than rounding."""
    if np.abs(forward - backward).max() > _ASYMMETRY * np.abs(forward).max():
        raise ValueError(
            f"{what} is not symmetric, so it is not a kernel. If K[i, j] and K[j, i] should agree, use (K + K.T) / 2."
        )
    return float(np.sqrt(np.mean((forward - backward) ** 2)))


def _noise(reach: Floats, asymmetry: float) -> Floats:
    """Asymmetry is rounding in the user's values, and no gap below its effect can be vouched for."""
    return np.sqrt(reach**2 + asymmetry / epsilon(DOUBLE))


@jit
def _pick(K: Floats, rows: Ints, columns: Ints, out: Floats, at: int) -> None:
    for a in range(len(rows)):
        source, target = K[rows[a]], out[a][at:]
        for b in range(len(columns)):
            target[b] = source[np.uint64(columns[b])]


@jit
def _add_rows(K: Floats, rows: Ints, columns: Ints, weights: Floats, out: Floats) -> None:
    for b in range(len(columns)):
        source, weight = K[columns[b]], weights[b]
        for a in range(len(rows)):
            out[a] += weight * source[np.uint64(rows[a])]


class StoredKernel(Operator):
    """A matrix in memory, symmetric but for rounding."""

    cost, dtype, definite = 0.7, DOUBLE, False

    def __init__(self, K: Floats, team: Team, name: str = "The precomputed matrix") -> None:
        self.reach = np.sqrt(np.abs(K.diagonal(), dtype=np.float64))
        # K v and v K differ for a random v unless K is symmetric, and both come from one pass in memory order.
        v, forward, K = np.random.default_rng(0).standard_normal(len(K)), np.zeros(len(K)), frozen(K)

        def some(start: int, stop: int) -> Floats:
            multiply_both_ways(K[start:stop], v, v[start:stop], forward[start:stop], backward := np.zeros(len(v)))
            return backward

        backward = np.sum(team.split(some, len(v), 0.3 * len(v)), axis=0)
        asymmetry = _asymmetry(forward, backward, name) / len(v) ** 0.5
        if asymmetry > 1e-13 * self.reach.max() ** 2:  # more than this probe's own rounding
            K = K + K.T
            K /= 2
        else:
            asymmetry = 0.0
        self._K, self.noise = frozen(np.ascontiguousarray(K)), _noise(self.reach, asymmetry)

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        team.split(lambda a, b: _pick(self._K, rows[a:b], columns, out[a:b], at), len(rows), len(columns))

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        out = np.zeros(len(rows))
        team.split(lambda a, b: _add_rows(self._K, rows[a:b], columns, weights, out[a:b]), len(rows), len(columns))
        return Product(out, self.error(rows, columns, weights, DOUBLE))


def count_objects(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_objects(X: Any, index: Ints) -> Any:
    """Some rows of an array, sparse matrix or data frame, or some items of a sequence, in a new container."""
    if hasattr(X, "iloc"):
        return X.iloc[index]
    return X[index] if hasattr(X, "shape") else [X[at] for at in index.tolist()]


def blocks(
    function: Callable[..., Any], A: Any, rows: Ints, B: Any, columns: Ints
) -> Iterator[tuple[slice, slice, Floats]]:
    """The checked pieces of ``function(A[rows], B[columns])``, each with its place."""
    for left in range(0, len(columns), _BLOCK_SIDE):
        across = slice(left, min(left + _BLOCK_SIDE, len(columns)))
        others = take_objects(B, columns[across])
        for top in range(0, len(rows), _BLOCK_SIDE):
            down = slice(top, min(top + _BLOCK_SIDE, len(rows)))
            values = function(take_objects(A, rows[down]), others)
            values = np.asarray(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
            shape = (down.stop - top, across.stop - left)
            if values.shape != shape:
                raise ValueError(
                    f"kernel(A, B) must return a matrix of shape (len(A), len(B)) = {shape}, but gave {values.shape}."
                )
            if not np.isfinite(values).all():
                raise ValueError("kernel(A, B) returned NaN or infinity. Check the function, and X for missing values.")
            yield down, across, values


class CallableKernel(Operator):
    """``function(A, B)`` on any objects. It is called from one thread at a time: see ``Operator.concurrent``."""

    cost, dtype, definite, concurrent = 1000.0, DOUBLE, False, False

    def __init__(self, X: Any, function: Callable[..., Any]) -> None:
        self._X, self._function = X, function
        count = count_objects(X)
        self.reach, asymmetry = np.empty(count), 0.0
        groups = -(-count // 96)
        for first in range(groups):  # each group is spread over the data, to sample the symmetry widely
            rows = np.arange(first, count, groups)
            ((_, _, values),) = blocks(function, X, rows, X, rows)
            asymmetry = max(asymmetry, _asymmetry(values, values.T, _RETURNED))
            self.reach[rows] = np.sqrt(np.abs(values.diagonal()))
        self.noise = _noise(self.reach, asymmetry)

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        for down, across, values in blocks(self._function, self._X, rows, self._X, columns):
            out[:, at:][down, across] = values

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        out = np.zeros(len(rows))
        for down, across, values in blocks(self._function, self._X, rows, self._X, columns):
            out[down] += np.einsum("ij,j->i", values, weights[across])
        return Product(out, self.error(rows, columns, weights, DOUBLE))


def supplied_operator(X: Any, function: Callable[..., Any], team: Team) -> Operator:
    """A matrix that fits one block is asked for once."""
    if count_objects(X) > _BLOCK_SIDE:
        return CallableKernel(X, function)
    every = np.arange(count_objects(X))
    ((_, _, values),) = blocks(function, X, every, X, every)
    return StoredKernel(np.array(values, order="C"), team, _RETURNED)
