"""The loop that evaluates a kernel a tile at a time: products, then the link, then a store or weighted sums.

A tile is small enough to stay in the processor's cache, so summed kernel values never reach main memory.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import INNER_OPTIONS, jit
from widemargin._kernels import dense, lattice, sparse
from widemargin._kernels.formula import Formula, apply_link
from widemargin._kernels.sums import weigh


class Work(NamedTuple):
    """One thread's scratch. The tile's height is a multiple of ``STACK``."""

    tile: Floats
    lines: Floats
    offsets: Floats
    zeros: Floats
    spare: Floats  # room for a stack
    slots: Ints


def products(rows: Any, index: Ints, formula: Formula, columns: Any, first: int, count: int, work: Work) -> None:
    """Fill ``work.tile`` with the link's argument, for the rows ``index`` and ``count`` columns from ``first``."""


@overload(products, jit_options=INNER_OPTIONS, strict=False)
def _products(rows: Any, *_: Any) -> Any:
    if rows.instance_class is sparse.SparseRows:
        return sparse.products
    if rows.instance_class in (lattice.BitRows, lattice.ByteRows):
        return lattice.products(bits=rows.instance_class is lattice.BitRows)
    return dense.products(differences=rows.instance_class is dense.DistantRows)


@jit
def fill(rows: Any, index: Ints, formula: Formula, columns: Any, count: int, work: Work, out: Floats, at: int) -> None:
    """Write K[index, columns] to ``out[:, at:]``, padded to whole vectors."""
    height, width = work.tile.shape
    for top in range(0, len(index), height):
        some = index[top : top + height]
        for first in range(0, count, width):
            strip = min(width, count - first)
            products(rows, some, formula, columns, first, strip, work)
            apply_link(formula, work.tile, len(some), np.intp(0), strip, out[top:], at + first)


@jit
def add(rows: Any, index: Ints, formula: Formula, columns: Any, count: int, work: Work, out: Floats, sums: Any) -> None:
    """Add the ``column_sums`` of K[index, columns] to ``out``."""
    height, width = work.tile.shape
    for top in range(0, len(index), height):
        some = index[top : top + height]
        for first in range(0, count, width):
            strip = min(width, count - first)
            products(rows, some, formula, columns, first, strip, work)
            weigh(formula, work.tile, work.spare, first, strip, sums, out[top : top + len(some)])
