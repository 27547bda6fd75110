"""The loop that evaluates a kernel a tile at a time: products, then the link, then a store or weighted sums.

A tile is small enough to stay in the processor's cache, so summed kernel values never reach main memory.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import OPTIONS, inner, jit
from widemargin._compute.simd import fma, iota, lanes, load, splat, total, where_greater
from widemargin._kernels import dense, sparse
from widemargin._kernels.formula import Formula, apply_link


class Work(NamedTuple):
    """One thread's scratch. The tile's height is a multiple of ``dense.TILE_ROWS``."""

    tile: Floats
    lines: Floats
    offsets: Floats
    zeros: Floats
    slots: Ints


class Sums(NamedTuple):
    """Weighted sums over runs of K's columns.

    Row m of ``weights`` weighs the columns from ``edges[s]`` to ``edges[s + 1]``, and adds them to the output
    ``outputs[s, m]``. Its width is a multiple of the vector length.
    """

    weights: Floats
    edges: Ints
    outputs: Ints


def products(rows: Any, index: Ints, formula: Formula, columns: Any, first: int, count: int, work: Work) -> None:
    """Fill ``work.tile`` with the link's argument, for the rows ``index`` and ``count`` columns from ``first``."""


@overload(products, jit_options=OPTIONS, strict=False)
def _products(rows: Any, *_: Any) -> Any:
    if rows.instance_class is sparse.SparseRows:
        return sparse.products
    return dense.products(differences=rows.instance_class is dense.DistantRows)


@inner
def _add_sums(tile: Floats, first: int, count: int, sums: Sums, out: Floats) -> None:
    step, stride = lanes(tile), tile.shape[1]
    for run in range(len(sums.outputs)):
        begin, end = max(sums.edges[run] - first, 0), min(sums.edges[run + 1] - first, count)
        if begin >= end:
            continue
        for top in range(0, len(out), dense.TILE_ROWS):
            for m in range(len(sums.weights)):
                s0 = s1 = s2 = s3 = s4 = s5 = splat(tile, 0.0)
                c = begin - begin % step
                while c < end:
                    w, at = load(sums.weights, m * sums.weights.shape[1] + first + c), top * stride + c
                    if c < begin or c + step > end:
                        w = where_greater(begin - c, iota(tile), 0.0, where_greater(end - c, iota(tile), w, 0.0))
                    s0, s1 = fma(w, load(tile, at), s0), fma(w, load(tile, at + stride), s1)
                    s2, s3 = fma(w, load(tile, at + 2 * stride), s2), fma(w, load(tile, at + 3 * stride), s3)
                    s4, s5 = fma(w, load(tile, at + 4 * stride), s4), fma(w, load(tile, at + 5 * stride), s5)
                    c += step
                totals = total(s0), total(s1), total(s2), total(s3), total(s4), total(s5)
                for r in range(min(dense.TILE_ROWS, len(out) - top)):
                    out[top + r, sums.outputs[run, m]] += totals[r]


@jit
def fill(rows: Any, index: Ints, formula: Formula, columns: Any, count: int, work: Work, out: Floats, at: int) -> None:
    """Write K[index, columns] to ``out[:, at:]``, padded to whole vectors."""
    height, width = work.tile.shape
    for top in range(0, len(index), height):
        some = index[top : top + height]
        for first in range(0, count, width):
            strip = min(width, count - first)
            products(rows, some, formula, columns, first, strip, work)
            for r in range(len(some)):
                apply_link(formula, work.tile, r * width, strip, out, (top + r) * out.shape[1] + at + first)


@jit
def add(
    rows: Any, index: Ints, formula: Formula, columns: Any, count: int, work: Work, out: Floats, sums: Sums
) -> None:
    """Add the weighted sums of K[index, columns] to ``out``."""
    height, width = work.tile.shape
    for top in range(0, len(index), height):
        some = index[top : top + height]
        for first in range(0, count, width):
            strip = min(width, count - first)
            products(rows, some, formula, columns, first, strip, work)
            for r in range(len(some)):
                apply_link(formula, work.tile, r * width, strip, work.tile, r * width)
            _add_sums(work.tile, first, strip, sums, out[top : top + len(some)])


def column_sums(weights: Floats, dtype: np.dtype[Any], edges: Ints | None = None, outputs: Ints | None = None) -> Sums:
    """``Sums`` from unpadded weights. By default there is one run, and row m gives output m."""
    height, count = weights.shape
    padded = np.zeros((height, -(-count // 16) * 16), dtype)
    padded[:, :count] = weights
    if edges is None or outputs is None:
        return Sums(padded, np.array([0, count]), np.arange(height)[None])
    return Sums(padded, edges, outputs)
