"""Products of sparse rows, at a cost that follows their non-zeros.

The columns of K keep their common features in dense panels, so each non-zero of a streaming row is one vector
multiply-add per 16 or so columns. Rare features go into an inverted index, which visits only the pairs of rows
that share one.
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, lanes, load, store
from widemargin._kernels.formula import Formula

PANEL_VECTORS = 8  # enough independent sums to hide a multiply-add's latency


class SparseRows(NamedTuple):
    """Rows whose entries name slots: first the centred features, then the other ``common`` ones, then the ``rare``.

    Features that no column has get the slot after those. Each row's rare entries come last, from its ``split``.
    """

    starts: Ints
    splits: Ints
    slots: Ints
    values: Floats
    squares: Floats  # of the centred rows' lengths
    centre: Floats
    common: int
    rare: int
    band: int  # how many common features to take at a time


class SparseColumns(NamedTuple):
    panels: Floats
    offsets: Floats
    posting_starts: Ints  # by rare slot
    posting_columns: Ints
    posting_values: Floats


@jit
def arrange(features: Ints, values: Floats, slots: Ints, first: int, last: int, rows: SparseRows, line: Floats) -> None:
    """Fill in these rows from CSR entries and each feature's slot. ``line`` has room for the centred features."""
    for row in range(first, last):
        front, back, square = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1]), 0.0
        for k in range(len(line)):
            line[k] = -rows.centre[k]
        for entry in range(front, back):
            slot, value = slots[features[entry]], np.float64(values[entry])
            common = slot < rows.common  # which no branch could predict
            at = front if common else back - np.uint64(1)
            front, back = front + np.uint64(common), back - np.uint64(not common)
            rows.slots[at], rows.values[at] = slot, value
            if slot < len(line):
                line[slot] += value
            else:
                square += value * value
        for k in range(len(line)):
            square += line[k] ** 2
        rows.splits[row], rows.squares[row] = front, square


@inner(inline=True)
def _prepare(rows: SparseRows, row: int, formula: Formula, slots: Ints, line: Floats) -> tuple[int, float]:
    """List the row's common entries, centred and scaled; return their number and the row's offset."""
    count, first, end = len(rows.centre), np.uint64(rows.starts[row]), np.uint64(rows.splits[row])
    for k in range(count):
        slots[k], line[k] = k, -rows.centre[k] * formula.scale
    for entry in range(first, end):
        slot, value = rows.slots[entry], rows.values[entry]
        if slot < len(rows.centre):
            line[slot] = (value - rows.centre[slot]) * formula.scale
        else:
            slots[np.uint64(count)], line[np.uint64(count)] = slot, value * formula.scale
            count += 1
    return count, formula.bias + formula.curl * formula.scale**2 * rows.squares[row]


@jit
def pack(
    rows: SparseRows,
    index: Ints,
    start: int,
    stop: int,
    formula: Formula,
    columns: SparseColumns,
    line: Floats,
    slots: Ints,
) -> None:
    """Fill the panels' slots from ``start`` to ``stop``. Slots past the end of ``index`` repeat its last row."""
    width = PANEL_VECTORS * lanes(line)
    for column in range(start, stop):
        panel = columns.panels[column // width * width * rows.common + column % width :]
        if column % width == 0:
            for k in range(width * rows.common):
                panel[k] = 0
        count, columns.offsets[column] = _prepare(rows, index[min(column, len(index) - 1)], formula, slots, line)
        for k in range(count):
            panel[slots[k] * width] = line[k]


@jit
def index_rare(rows: SparseRows, index: Ints, formula: Formula, columns: SparseColumns) -> None:
    """Build the inverted index by a counting sort. ``posting_starts`` comes zeroed, with three spare entries."""
    starts = columns.posting_starts
    for row in index:
        for k in range(np.uint64(rows.splits[row]), np.uint64(rows.starts[row + 1])):
            starts[np.uint64(rows.slots[k] - rows.common + 2)] += 1
    total = 0
    for slot in range(len(starts)):
        starts[slot] = total = total + starts[slot]
    for column, row in enumerate(index):
        for k in range(np.uint64(rows.splits[row]), np.uint64(rows.starts[row + 1])):
            cursor = np.uint64(rows.slots[k] - rows.common + 1)
            at = np.uint64(starts[cursor])
            columns.posting_columns[at], columns.posting_values[at] = column, rows.values[k] * formula.scale
            starts[cursor] += 1


@inner(inline=True)
def _add_common(
    slots: Ints, line: Floats, k: int, end: int, panel: Floats, sums: Floats, plus: float, out: Floats
) -> int:
    """Write ``sums`` + ``plus`` + the products of the entries from k up to the slot ``end``; return the next k."""
    n = lanes(line)
    s0, s1, s2, s3 = load(sums, 0) + plus, load(sums, n) + plus, load(sums, 2 * n) + plus, load(sums, 3 * n) + plus
    s4, s5, s6, s7 = (
        load(sums, 4 * n) + plus,
        load(sums, 5 * n) + plus,
        load(sums, 6 * n) + plus,
        load(sums, 7 * n) + plus,
    )
    while slots[np.uint64(k)] < end:
        at, u = slots[np.uint64(k)] * PANEL_VECTORS * n, line[np.uint64(k)]
        s0, s1 = fma(u, load(panel, at), s0), fma(u, load(panel, at + n), s1)
        s2, s3 = fma(u, load(panel, at + 2 * n), s2), fma(u, load(panel, at + 3 * n), s3)
        s4, s5 = fma(u, load(panel, at + 4 * n), s4), fma(u, load(panel, at + 5 * n), s5)
        s6, s7 = fma(u, load(panel, at + 6 * n), s6), fma(u, load(panel, at + 7 * n), s7)
        k += 1
    for c, value in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(out, c * n, value)
    return k


@inner
def _add_rare(rows: SparseRows, row: int, formula: Formula, columns: SparseColumns, out: Floats) -> None:
    # Unsigned indices spare Numba's test for negative ones.
    for k in range(np.uint64(rows.splits[row]), np.uint64(rows.starts[row + 1])):
        u, slot = out.dtype.type(rows.values[k] * formula.scale), np.uint64(rows.slots[k] - rows.common)
        for at in range(
            np.uint64(columns.posting_starts[slot]), np.uint64(columns.posting_starts[slot + np.uint64(1)])
        ):
            out[columns.posting_columns[at]] += u * columns.posting_values[at]


def products(rows, index, formula, columns, first, count, work):  # type: ignore[no-untyped-def]
    """The sparse form of ``tiles.products``. One strip spans all the columns."""
    width, room = PANEL_VECTORS * lanes(work.lines), rows.common + 1
    cursors, slots = work.slots, work.slots[len(work.tile) :]
    for r in range(len(index)):
        used, work.offsets[r] = _prepare(rows, index[r], formula, slots[r * room :], work.lines[r * room :])
        slots[r * room + used] = rows.common
    for c in range(0, count, width):
        panel = columns.panels[c * rows.common :]
        # All the rows visit one band of the panel's features while it is in the first-level cache.
        for low in range(0, max(rows.common, 1), rows.band):
            end = min(low + rows.band, rows.common)
            for r in range(len(index)):
                out = work.tile[r][c:]
                k, sums, plus = (cursors[r], out, 0.0) if low else (r * room, columns.offsets[c:], work.offsets[r])
                cursors[r] = _add_common(slots, work.lines, k, end, panel, sums, plus, out)
    if rows.rare:
        for r in range(len(index)):
            _add_rare(rows, index[r], formula, columns, work.tile[r])
