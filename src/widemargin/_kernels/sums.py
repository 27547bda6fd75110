"""Weighted sums over a tile's columns, in three forms: for one run of columns, for a few outputs, and for many."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from widemargin._compute.arrays import Floats, Ints, round_up
from widemargin._compute.jit import INNER_OPTIONS, inner
from widemargin._compute.simd import (
    STACK,
    Vec,
    fma,
    iota,
    lanes,
    load,
    load_stack,
    splat,
    splat_stack,
    stacked,
    store_stack,
    totals,
    where_greater,
)
from widemargin._kernels.formula import Formula, apply_link, linked


class Sums(NamedTuple):
    """Weighted sums over runs of K's columns.

    Row m of ``weights`` weighs the columns from ``edges[s]`` to ``edges[s + 1]``, and adds them to the output
    ``outputs[s, m]``.
    """

    weights: Floats
    edges: Ints
    outputs: Ints


class _OneRun(NamedTuple):
    """Row m, of one or two, weighs all the columns for output m."""

    weights: Floats


class _Transposed(NamedTuple):
    weights: Floats
    edges: Ints
    outputs: Ints


def column_sums(weights: Floats, dtype: np.dtype[Any], edges: Ints | None = None, outputs: Ints | None = None) -> Any:
    """``Sums`` in the form that ``weigh`` takes. Without ``edges``, row m of one or two gives output m."""
    many = len(weights) >= 12
    weights = weights.T if many else weights
    padded = np.zeros((len(weights), round_up(weights.shape[1], 16)), dtype)
    padded[:, : weights.shape[1]] = weights
    if edges is None or outputs is None or outputs.size == 1:
        return _OneRun(padded)
    return (_Transposed if many else Sums)(padded, edges, outputs)


def weigh(formula: Formula, tile: Floats, spare: Floats, first: int, count: int, sums: Any, out: Floats) -> None:
    """Link a tile of products, whose ``count`` columns start at K's column ``first``, and add its sums to ``out``."""


@overload(weigh, jit_options=INNER_OPTIONS, strict=False)
def _weigh(formula: Any, tile: Any, spare: Any, first: Any, count: Any, sums: Any, out: Any) -> Any:
    return {_OneRun: _weigh_one_run, Sums: _weigh_runs, _Transposed: _weigh_many}[sums.instance_class]


@inner(inline=True)
def _add_totals(stack: Vec, out: Floats, top: int, output: int) -> None:
    sums = totals(stack)
    for r in range(STACK):
        if top + r < len(out):
            out[np.uint64(top + r), np.uint64(output)] += sums[r]


def _weigh_one_run(formula, tile, spare, first, count, sums, out):  # type: ignore[no-untyped-def]
    """The link and the sums share one loop, so that the kernel values stay in the registers."""
    stride, other = tile.shape[1], (len(sums.weights) - 1) * sums.weights.shape[1]
    for top in range(0, len(out), STACK):
        one = two = stacked(splat(tile, 0.0))
        c = 0
        while c < count:
            values = linked(formula, load_stack(tile, top * stride + c, stride, len(out) - top))
            one = fma(load(sums.weights, first + c), values, one)
            two = fma(load(sums.weights, other + first + c), values, two)
            c += lanes(tile)
        _add_totals(one, out, top, 0)
        if other:
            _add_totals(two, out, top, 1)


def _weigh_runs(formula, tile, spare, first, count, sums, out):  # type: ignore[no-untyped-def]
    step, stride = lanes(tile), tile.shape[1]
    apply_link(formula, tile, len(out), np.intp(0), count, tile, np.intp(0))
    for run in range(len(sums.outputs)):
        begin, end = max(sums.edges[run] - first, 0), min(sums.edges[run + 1] - first, count)
        for top in range(0, len(out) if begin < end else 0, STACK):
            for m in range(len(sums.weights)):
                running, c = stacked(splat(tile, 0.0)), begin - begin % step
                while c < end:
                    w = load(sums.weights, m * sums.weights.shape[1] + first + c)
                    if c < begin or c + step > end:
                        w = where_greater(begin - c, iota(tile), 0.0, where_greater(end - c, iota(tile), w, 0.0))
                    running = fma(w, load_stack(tile, top * stride + c, stride, STACK), running)
                    c += step
                _add_totals(running, out, top, sums.outputs[run, m])


def _weigh_many(formula, tile, spare, first, count, sums, out):  # type: ignore[no-untyped-def]
    """With a vector across the outputs, a short run needs no masks and no sums across lanes."""
    step, stride = lanes(tile), tile.shape[1]
    apply_link(formula, tile, len(out), np.intp(0), count, tile, np.intp(0))
    for top in range(0, len(out), STACK):
        for run in range(len(sums.outputs)):
            begin, end = max(sums.edges[run] - first, 0), min(sums.edges[run + 1] - first, count)
            for low in range(0, sums.outputs.shape[1] if begin < end else 0, step):
                running, targets = stacked(splat(tile, 0.0)), sums.outputs[run][low : low + step]
                for c in range(begin, end):
                    weights = load(sums.weights, (first + c) * sums.weights.shape[1] + low)
                    running = fma(splat_stack(tile, top * stride + c, stride), weights, running)
                store_stack(spare, 0, step, STACK, running)
                for r in range(min(STACK, len(out) - top)):
                    for m in range(len(targets)):
                        out[np.uint64(top + r), np.uint64(targets[m])] += spare[np.uint64(r * step + m)]
