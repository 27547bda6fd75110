"""Products of dense rows: a matrix multiplication whose tiles stay in the registers.

One side, the "columns" of K, is packed into panels that hold feature k of several vectors' worth of rows side
by side. The other side streams from the caller's array, centred and scaled on the way, so X is never copied.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import REGISTERS, STACK, VECTOR_BYTES, Emitter, Vector, lanes
from widemargin._kernels.formula import Formula

# A register tile is STACK x PANEL_VECTORS sums; the remaining registers hold its operands.
PANEL_VECTORS = 4 if REGISTERS == 32 else 2
PACK_ROWS = min(8, PANEL_VECTORS * VECTOR_BYTES // 8)  # packed together, so that a cache line is written at once
_BAND = 800  # features taken at a time, so that their part of the lines stays in the cache


class DenseRows(NamedTuple):
    values: Floats
    centre: Floats


class DistantRows(NamedTuple):
    """Dense rows so many RBF bandwidths from their centre that |u|^2 + |v|^2 - 2 u.v would lose the distance."""

    values: Floats
    centre: Floats


class DenseColumns(NamedTuple):
    panels: Floats
    offsets: Floats


@inner(reorder=True, inline=True)
def _prepare(rows: DenseRows, row: int, formula: Formula, lines: Floats, at: int) -> float:
    """Write the row, centred and scaled, to ``lines``; return its offset."""
    values, line = rows.values[row], lines[at:]
    square = 0.0
    for k in range(len(values)):
        line[k] = _shifted(values[k], rows.centre[k], formula.scale)
        square += np.float64(line[k]) ** 2
    return formula.bias + formula.curl * square


@inner
def _shifted(value: float, centre: float, scale: float) -> float:
    return (value - centre) * scale  # apart, so that the subtraction is never reordered


@inner(inline=True)
def interleave(lines: Array, depth: int, panels: Array, slot: int, width: int) -> None:
    """Give ``PACK_ROWS`` lines the places from ``slot`` on, in panels of this width."""
    first = np.uint64(slot // width * width * depth + slot % width)
    for k in range(depth):
        for r in range(PACK_ROWS):
            panels[first + np.uint64(k * width + r)] = lines[np.uint64(r * depth + k)]


@jit
def pack(
    rows: DenseRows,
    index: Ints,
    start: int,
    stop: int,
    formula: Formula,
    columns: DenseColumns,
    width: int,
    lines: Floats,
) -> None:
    """Fill the slots from ``start`` to ``stop``, in panels of this width. Those past ``index`` repeat its last row."""
    depth = len(rows.centre)
    for slot in range(start, stop, PACK_ROWS):
        for r in range(PACK_ROWS):
            columns.offsets[slot + r] = _prepare(rows, index[min(slot + r, len(index) - 1)], formula, lines, r * depth)
        interleave(lines, depth, columns.panels, slot, width)


@jit(reorder=True)
def squared_distances(X: Floats, centre: Floats, out: Floats) -> None:
    for row in range(len(X)):
        total = 0.0
        for k in range(len(centre)):
            total += _shifted(X[row, k], centre[k], 1.0) ** 2
        out[row] = total


class RegisterTile:
    """Writes the loop that keeps ``STACK`` x ``PANEL_VECTORS`` sums in registers, for an intrinsic of these arrays."""

    def __init__(self, out: Emitter, signature: Any, args: Any, *names: str) -> None:
        self._out, self._arrays = out, dict(zip(names, zip(args, signature.args, strict=True), strict=False))

    def address(self, array: str, index: Any, factor: int, plus: Any) -> Any:
        """Of ``array[index * factor + plus]``."""
        builder, size = self._out.builder, cgutils.intp_t
        index, plus = (size(value) if isinstance(value, int) else value for value in (index, plus))
        return self._out.pointer(*self._arrays[array], builder.add(builder.mul(index, size(factor)), plus))

    def entry(self, array: str, index: Any, factor: int, plus: Any) -> Any:
        """That element, in every lane."""
        return self._out.splat(self._out.builder.load(self.address(array, index, factor, plus)))

    def run(self, depth: Any, line_stride: Any, first: Callable[..., Any], step: Callable[..., Any]) -> dict[Any, Any]:
        """Each cell's sum: ``first(row, vector)``, then ``step(u, v, sum)`` along "lines" and "panel"."""
        out, builder, n = self._out, self._out.builder, self._out.vector.lanes
        cells = [(r, c) for r in range(STACK) for c in range(PANEL_VECTORS)]
        sums = {cell: cgutils.alloca_once_value(out.plain, first(*cell)) for cell in cells}
        with cgutils.for_range(out.plain, depth) as loop:
            vs = [out.load(self.address("panel", loop.index, PANEL_VECTORS * n, c * n)) for c in range(PANEL_VECTORS)]
            for r in range(STACK):
                u = self.entry("lines", line_stride, r, loop.index)
                for c, v in enumerate(vs):
                    builder.store(step(u, v, builder.load(sums[r, c])), sums[r, c])
        return {cell: builder.load(sums[cell]) for cell in cells}


def _multiplier(differences: bool) -> Any:
    """An intrinsic that writes one register tile: ``base`` + ``offsets`` + u.v, or else ``offsets`` x |u - v|^2.

    ``sizes`` is the number of features, and the row strides of ``lines``, ``base`` and ``tile``.
    """

    @intrinsic
    def multiply(_: Any, tile: Any, lines: Any, offsets: Any, panel: Any, base: Any, sizes: Any) -> Any:
        vector = Vector(tile.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            out = Emitter(context, builder, vector)
            cells = RegisterTile(out, signature, args, "tile", "lines", "offsets", "panel", "base")
            depth, line_stride, base_stride, stride = cgutils.unpack_tuple(builder, args[5])

            def first(r: int, c: int) -> Any:
                if differences:
                    return out.constant(0.0)
                column = out.load(cells.address("base", base_stride, r, c * vector.lanes))
                return builder.fadd(cells.entry("offsets", 0, 0, r), column)

            def step(u: Any, v: Any, total: Any) -> Any:
                return out.fma(*((builder.fsub(u, v),) * 2 if differences else (u, v)), total)

            for (r, c), value in cells.run(depth, line_stride, first, step).items():
                value = builder.fmul(value, cells.entry("offsets", 0, 0, r)) if differences else value
                out.store(value, cells.address("tile", stride, r, c * vector.lanes))

        return types.void(tile, lines, offsets, panel, base, types.UniTuple(types.intp, 4)), emit

    return multiply


def products(differences: bool) -> Any:
    """The dense form of ``tiles.products``."""
    multiply = _multiplier(differences)
    band = 2**40 if differences else _BAND

    def implementation(rows, index, formula, columns, first, count, work):  # type: ignore[no-untyped-def]
        depth, width, stride = len(rows.centre), PANEL_VECTORS * lanes(work.lines), work.tile.shape[1]
        if first == 0:  # the lines serve all later strips too
            for r in range(-(-len(index) // STACK) * STACK):
                offset = _prepare(rows, index[min(r, len(index) - 1)], formula, work.lines, r * depth)
                work.offsets[r] = formula.curl if differences else offset
        for low in range(0, depth, band):
            for c in range(0, count, width):
                panel, features = columns.panels[(first + c) * depth + low * width :], min(band, depth - low)
                for r in range(0, len(index), STACK):
                    tile, lines = work.tile[r][c:], work.lines[r * depth + low :]
                    offsets, base = (work.zeros, tile) if low else (work.offsets[r:], columns.offsets[first + c :])
                    multiply(tile, lines, offsets, panel, base, (features, depth, stride if low else 0, stride))

    return implementation
