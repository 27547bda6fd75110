"""A stored matrix whose rows are computed when they are first needed.

SMO touches under half of a typical block's rows. With few features, one row takes no longer to compute than to read
back from memory, so the rest are better never written.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints, aligned
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import STACK, fma, lanes, load, load_stack, store, store_stack
from widemargin._kernels.dense import PACK_ROWS, DenseColumns, DenseRows, pack
from widemargin._kernels.formula import Formula, linked


class Deferred(NamedTuple):
    """``features`` has a line for the rows' offsets, and then one for each feature; each is as long as K's stride."""

    formula: Formula
    features: Floats
    waiting: Array  # for each row, whether it is still to be computed; empty if none is


_NOTHING = Deferred(Formula(0, 1, 1.0, 0.0, 0.0), np.empty(0, np.float32), np.empty(0, np.bool_))


def nothing_deferred(dtype: np.dtype[Any]) -> Deferred | None:
    """An empty one spares float32 a second compilation; None spares float64 the code that it never needs."""
    return _NOTHING if dtype == np.float32 else None


@inner(inline=True)
def need(deferred: Deferred | None, K: Floats, stride: int, i: int) -> None:
    """Call this before reading row i of the flat K, apart from its diagonal."""
    if deferred is not None and len(deferred.waiting) and deferred.waiting[i]:
        _compute_row(deferred, K, stride, i)


@jit
def need_all(deferred: Deferred | None, K: Floats, stride: int, rows: Ints) -> None:
    for i in rows:
        need(deferred, K, stride, i)


@inner
def _compute_row(deferred: Deferred, K: Floats, stride: int, i: int) -> None:
    features, n, size = deferred.features, lanes(K), len(deferred.waiting)
    vectors, own = -(-size // n), K[i * stride + i]
    for first in range(0, vectors, STACK):
        products, at = load_stack(features, first * n, n, vectors - first) + features[i], stride
        while at < len(features):
            column = load_stack(features, at + first * n, n, vectors - first)
            products, at = fma(column, features[np.uint64(at + i)], products), at + stride
        store_stack(K, i * stride + first * n, n, vectors - first, linked(deferred.formula, products))
    for k in range(size, -(-size // 16) * 16):
        K[i * stride + k] = 0
    K[i * stride + i], deferred.waiting[i] = own, False


@jit
def _write_diagonal(deferred: Deferred, K: Floats, stride: int, spare: Floats) -> None:
    features = deferred.features
    for first in range(0, len(deferred.waiting), lanes(K)):
        products = load(features, first) * 2.0
        for at in range(stride, len(features), stride):
            products = fma(load(features, at + first), load(features, at + first), products)
        store(spare, first, linked(deferred.formula, products))
    for i in range(len(deferred.waiting)):
        K[i * stride + i] = spare[i]


def begin(rows: DenseRows, index: Ints, formula: Formula, K: Floats) -> Deferred:
    """Write the diagonal and the first row of the kernel matrix of the rows ``index``, and prepare for the rest."""
    depth, stride = len(rows.centre), K.shape[1]
    features, spare = aligned((depth + 1) * stride, K.dtype), np.empty(max(stride, PACK_ROWS * depth), K.dtype)
    pack(rows, index, 0, stride, formula, DenseColumns(features[stride:], features[:stride]), stride, spare)
    deferred = Deferred(formula, features, np.ones(len(index), np.bool_))
    _write_diagonal(deferred, K.reshape(-1), stride, spare)
    need_all(deferred, K.reshape(-1), stride, np.zeros(1, np.int64))
    return deferred
