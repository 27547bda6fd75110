"""RBF and linear kernels from stored products, so that a search over gamma multiplies wide rows only once."""

from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats, Ints, round_up
from widemargin._compute.jit import jit
from widemargin._compute.simd import STACK
from widemargin._compute.threads import Team
from widemargin._kernels.formula import Formula, Kernel, apply_link
from widemargin._kernels.operator import DOUBLE, Operator, Product


@jit
def _fill(products: Floats, rows: Ints, columns: Ints, offsets: Floats, formula: Formula, out: Floats, at: int) -> None:
    factor = formula.scale**2
    for a in range(len(rows)):
        source, target, own = products[rows[a]], out[a][at:], offsets[rows[a]]
        for b in range(len(columns)):
            column = np.uint64(columns[b])
            target[b] = factor * source[column] + own + offsets[column]
        if a % STACK == STACK - 1 or a == len(rows) - 1:
            apply_link(formula, out[a - a % STACK :], a % STACK + 1, at, len(columns), out[a - a % STACK :], at)


class FromProducts(Operator):
    """``products`` is the float64 linear Gram matrix of the centred rows."""

    cost, dtype, definite = 0.9, DOUBLE, True

    def __init__(self, products: Floats, kernel: Kernel) -> None:
        self._products, self._formula = products, kernel.formula
        squares = products.diagonal() * self._formula.scale**2
        self._offsets = self._formula.bias + self._formula.curl * squares
        self.reach, self.noise = kernel.reach(squares), np.sqrt(squares + (kernel.name == "rbf"))

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        def some(start: int, stop: int) -> None:
            _fill(self._products, rows[start:stop], columns, self._offsets, self._formula, out[start:stop], at)

        team.split(some, len(rows), len(columns) * self.cost)

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        out, K = np.empty(len(rows)), np.zeros((128, round_up(len(columns), 16)))
        for top in range(0, len(rows), len(K)):
            some = rows[top : top + len(K)]
            self.fill(K, 0, some, columns, team)
            np.einsum("ij,j->i", K[: len(some), : len(columns)], weights, out=out[top : top + len(some)])
        return Product(out, self.error(rows, columns, weights, DOUBLE))
