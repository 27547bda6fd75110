"""The loop that evaluates a kernel a tile at a time: products, then the link, then a store or weighted sums.

A tile is small enough to stay in the processor's cache, so summed kernel values never reach main memory.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import OPTIONS, inner, jit
from widemargin._compute.simd import (
    STACK,
    Vec,
    fma,
    iota,
    lanes,
    load,
    load_stack,
    splat,
    stacked,
    totals,
    where_greater,
)
from widemargin._kernels import dense, lattice, sparse
from widemargin._kernels.formula import Formula, apply_link, linked


class Work(NamedTuple):
    """One thread's scratch. The tile's height is a multiple of ``STACK``."""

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
    if rows.instance_class in (lattice.BitRows, lattice.ByteRows):
        return lattice.products(bits=rows.instance_class is lattice.BitRows)
    return dense.products(differences=rows.instance_class is dense.DistantRows)


@inner
def _add_sums(tile: Floats, first: int, count: int, sums: Sums, out: Floats) -> None:
    step, stride = lanes(tile), tile.shape[1]
    for run in range(len(sums.outputs)):
        begin, end = max(sums.edges[run] - first, 0), min(sums.edges[run + 1] - first, count)
        if begin >= end:
            continue
        for top in range(0, len(out), STACK):
            for m in range(len(sums.weights)):
                running, c = stacked(splat(tile, 0.0)), begin - begin % step
                while c < end:
                    w = load(sums.weights, m * sums.weights.shape[1] + first + c)
                    if c < begin or c + step > end:
                        w = where_greater(begin - c, iota(tile), 0.0, where_greater(end - c, iota(tile), w, 0.0))
                    running = fma(w, load_stack(tile, top * stride + c, stride, STACK), running)
                    c += step
                _add_totals(running, out, top, sums.outputs[run, m])


@inner(inline=True)
def _add_totals(stack: Vec, out: Floats, top: int, output: int) -> None:
    sums = totals(stack)
    for r in range(STACK):
        if top + r < len(out):
            out[np.uint64(top + r), np.uint64(output)] += sums[r]


@inner
def _link_and_add(formula: Formula, tile: Floats, first: int, count: int, weights: Floats, out: Floats) -> None:
    """``apply_link`` and ``_add_sums`` in one loop, for the usual case of one run and one or two outputs."""
    stride, other = tile.shape[1], (len(weights) - 1) * weights.shape[1]
    for top in range(0, len(out), STACK):
        one = two = stacked(splat(tile, 0.0))
        c = 0
        while c < count:
            values = linked(formula, load_stack(tile, top * stride + c, stride, len(out) - top))
            one = fma(load(weights, first + c), values, one)
            two = fma(load(weights, other + first + c), values, two)
            c += lanes(tile)
        _add_totals(one, out, top, 0)
        if other:
            _add_totals(two, out, top, 1)


@jit
def fill(rows: Any, index: Ints, formula: Formula, columns: Any, count: int, work: Work, out: Floats, at: int) -> None:
    """Write K[index, columns] to ``out[:, at:]``, padded to whole vectors."""
    height, width = work.tile.shape
    for top in range(0, len(index), height):
        some = index[top : top + height]
        for first in range(0, count, width):
            strip = min(width, count - first)
            products(rows, some, formula, columns, first, strip, work)
            apply_link(formula, work.tile, len(some), 0, strip, out[top:], at + first)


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
            if len(sums.outputs) == 1 and len(sums.weights) <= 2:
                _link_and_add(formula, work.tile, first, strip, sums.weights, out[top : top + len(some)])
            else:
                apply_link(formula, work.tile, len(some), 0, strip, work.tile, 0)
                _add_sums(work.tile, first, strip, sums, out[top : top + len(some)])


def column_sums(weights: Floats, dtype: np.dtype[Any], edges: Ints | None = None, outputs: Ints | None = None) -> Sums:
    """``Sums`` from unpadded weights. By default there is one run, and row m gives output m."""
    height, count = weights.shape
    padded = np.zeros((height, -(-count // 16) * 16), dtype)
    padded[:, :count] = weights
    if edges is None or outputs is None:
        return Sums(padded, np.array([0, count]), np.arange(height)[None])
    return Sums(padded, edges, outputs)
