"""Each built-in kernel's formula, once.

All of them have the form K(x, z) = link(u.v + offset(u) + offset(v)), where u and v are x and z times a
common scale and offset(u) = bias + curl |u|^2. So one matrix product serves them all.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.jit import inner
from widemargin._compute.simd import exp2, lanes, load, splat, store, tanh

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


@inner
def apply_link(formula: Formula, source: Floats, read: int, count: int, target: Floats, write: int) -> None:
    """Turn ``count`` products, rounded up to whole vectors, into kernel values."""
    step = lanes(source)
    k = 0
    if formula.link == EXP2:
        while k < count:
            store(target, write + k, exp2(load(source, read + k)))
            k += step
    elif formula.link == TANH:
        while k < count:
            store(target, write + k, tanh(load(source, read + k)))
            k += step
    else:
        while k < count:
            base, exponent = load(source, read + k), formula.degree
            value = base if exponent & 1 else splat(source, 1.0)
            while exponent > 1:
                base, exponent = base * base, exponent >> 1
                if exponent & 1:
                    value = value * base
            store(target, write + k, value)
            k += step
