"""Each built-in kernel's formula, once.

All of them have the form K(x, z) = link(u.v + offset(u) + offset(v)), where u and v are x and z times a
common scale and offset(u) = bias + curl |u|^2. So one matrix product serves them all.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.jit import inner
from widemargin._compute.simd import STACK, Vec, exp2, lanes, load_stack, store_stack, tanh, where_greater

POWER, EXP2, TANH = range(3)


class Formula(NamedTuple):
    """A kernel as compiled code takes it."""

    link: int
    degree: int
    scale: float
    bias: float
    curl: float


@dataclass(frozen=True)
class Kernel:
    """A built-in kernel, with scikit-learn's names for it and its parameters."""

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 3

    @property
    def formula(self) -> Formula:
        if self.name == "linear":
            return Formula(POWER, 1, 1.0, 0.0, 0.0)
        if self.name == "rbf":
            return Formula(EXP2, 1, math.sqrt(2 * self.gamma / math.log(2)), 0.0, -0.5)
        link, degree = (POWER, self.degree) if self.name == "poly" else (TANH, 1)
        return Formula(link, degree, math.sqrt(self.gamma), self.coef0 / 2, 0.0)

    @property
    def definite(self) -> bool:
        """Whether every Gram matrix is positive semi-definite."""
        return self.name in ("linear", "rbf") or (self.name == "poly" and self.coef0 >= 0)

    def reach(self, squares: Floats) -> Floats:
        """r with |K(x, z)| <= r(x) r(z), from the rows' |u|^2. For a definite kernel, r(x)^2 = K(x, x)."""
        link, degree, _, bias, _ = self.formula
        return (squares + 2 * abs(bias)) ** (degree / 2) if link == POWER else np.ones(len(squares))


@inner(inline=True)
def linked(formula: Formula, products: Vec) -> Vec:
    """The kernel values of these products, offsets included."""
    if formula.link == EXP2:
        return exp2(products)
    if formula.link == TANH:
        return tanh(products)
    base, exponent = products, formula.degree
    value = base if exponent & 1 else where_greater(base, base, base, 1.0)
    while exponent > 1:
        base, exponent = base * base, exponent >> 1
        if exponent & 1:
            value = value * base
    return value


@inner
def apply_link(formula: Formula, source: Floats, rows: int, first: Any, count: int, target: Floats, at: Any) -> None:
    """Write ``source[:rows, first:][:, :count]``, linked and rounded up to whole vectors, to ``target[:, at:]``.

    Pass no literal offsets: Numba would compile again for each.
    """
    read, write = source.shape[1], target.shape[1]
    for top in range(0, rows, STACK):
        k = 0
        while k < count:
            values = linked(formula, load_stack(source, top * read + first + k, read, rows - top))
            store_stack(target, top * write + at + k, write, rows - top, values)
            k += lanes(source)
