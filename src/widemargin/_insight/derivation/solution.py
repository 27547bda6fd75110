"""A small problem read as fractions, and solved by the real solver with an exact finish."""

import itertools
import math
import numbers
import warnings
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from widemargin._compute.arrays import Floats
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._estimators.validation import check_labels
from widemargin._insight.derivation.exact import ONE, ZERO, Dual, Vector, dot
from widemargin._insight.kernel_values import kernel_matrix
from widemargin._kernels.formula import Kernel

MOST_POINTS, MOST_FEATURES, MOST_DEGREE = 30, 20, 5
_LARGEST = 1e15


def as_fraction(value: Any, what: str) -> Fraction:
    """The number that was meant: 0.1 is 1/10, and the float nearest to a third is 1/3."""
    try:
        # Through a float first, so that an exponent such as 1e999999 is never written out.
        size = abs(float(Fraction(value) if isinstance(value, str) and "/" in value else value))
        if size == 0:
            return Fraction(0)
        if 1 / _LARGEST**2 < size < _LARGEST:
            if isinstance(value, numbers.Rational | np.bool_):
                return Fraction(value.item() if isinstance(value, np.generic) else value)
            written = Fraction(str(value))
            simple = written.limit_denominator(1000)
            return simple if isinstance(value, float) and float(simple) == value else written
    except (TypeError, ValueError, ZeroDivisionError, OverflowError):
        pass
    raise ValueError(f"{what} must be a number such as 2, 0.5 or '1/3', and below {_LARGEST:g} in size. Got {value!r}.")


def _read_points(X: Any) -> list[Vector]:
    shape = np.shape(X)
    if len(shape) not in (1, 2) or not all(shape):
        raise ValueError("X must hold one row of numbers for each point.")
    if shape[0] > MOST_POINTS or math.prod(shape[1:]) > MOST_FEATURES:
        raise ValueError(
            f"A worked solution takes at most {MOST_POINTS} points with {MOST_FEATURES} features, and X has the shape "
            f"{shape}. For larger data, fit a model and use diagnose."
        )
    table = X.toarray() if sp.issparse(X) else np.asarray(X, getattr(X, "dtype", object))
    rows = table.reshape(shape[0], -1)
    return [[as_fraction(value, f"Each feature of point {i + 1}") for value in row] for i, row in enumerate(rows)]


@dataclass(frozen=True)
class Problem:
    points: list[Vector]
    classes: list[Any]
    y: list[int]
    C: Fraction | None
    kernel: str
    degree: int
    gamma: Fraction
    coef0: Fraction

    @classmethod
    def read(cls, X: Any, y: Any, C: Any, kernel: str, degree: int, gamma: Any, coef0: Any) -> "Problem":
        points = _read_points(X)
        classes, labels = check_labels(y, len(points))
        if len(classes) != 2:
            raise ValueError(f"A worked solution needs exactly two classes, and y has {len(classes)}.")
        if kernel not in ("linear", "poly", "rbf"):
            raise ValueError(f"kernel must be 'linear', 'poly' or 'rbf', whose duals are convex. Got {kernel!r}.")
        if degree not in range(1, MOST_DEGREE + 1):
            raise ValueError(f"degree must be a whole number from 1 to {MOST_DEGREE}. Got {degree!r}.")
        bound = None if str(C) == "inf" else as_fraction(C, "C")
        gamma, coef0 = as_fraction(gamma, "gamma"), as_fraction(coef0, "coef0")
        if gamma <= 0 or coef0 < 0 or (bound is not None and bound <= 0):
            raise ValueError(f"C and gamma must be above 0, and coef0 at least 0. Got {C}, {gamma} and {coef0}.")
        return cls(points, classes.tolist(), (2 * labels - 1).tolist(), bound, kernel, int(degree), gamma, coef0)

    @property
    def exact(self) -> bool:
        return self.kernel != "rbf"

    @cached_property
    def K(self) -> list[Vector]:
        if self.exact:
            products = [[dot(x, z) for z in self.points] for x in self.points]
            if self.kernel == "linear":
                return products
            return [[(self.gamma * product + self.coef0) ** self.degree for product in row] for row in products]
        X = np.array(self.points, float)
        K = kernel_matrix(Kernel("rbf", float(self.gamma)), X, X)
        K = (K + K.T) / 2
        # Rounding can leave K a hair short of positive definite, and the exact finish needs a convex problem.
        K += np.eye(len(K)) * max(0.0, 1e-15 * len(K) - 2 * np.linalg.eigvalsh(K)[0])
        return [[Fraction(value) for value in row] for row in K.tolist()]

    @cached_property
    def dual(self) -> Dual:
        y = self.y
        return Dual([[y[i] * y[j] * value for j, value in enumerate(row)] for i, row in enumerate(self.K)], y, self.C)

    @cached_property
    def monomials(self) -> list[tuple[int, ...]]:
        """The products of features that f is linear in, the highest degree first. (0, 0, 1) is x0 x0 x1."""
        features, degrees = range(len(self.points[0])), [1] if self.kernel == "linear" else range(self.degree, 0, -1)
        return [each for degree in degrees for each in itertools.combinations_with_replacement(features, degree)]

    def weights(self, alpha: Vector) -> Vector:
        """The coefficient in f of each of ``monomials``. The constant's is zero, since y.alpha is."""
        degree, gamma, coef0 = (1, ONE, ZERO) if self.kernel == "linear" else (self.degree, self.gamma, self.coef0)
        support = [(value * y, x) for value, y, x in zip(alpha, self.y, self.points, strict=True) if value]
        weights = []
        for monomial in self.monomials:
            size = len(monomial)
            ways = math.perm(degree, size) // math.prod(map(math.factorial, Counter(monomial).values()))
            total = sum(signed * math.prod(x[k] for k in monomial) for signed, x in support)
            weights.append(ways * gamma**size * coef0 ** (degree - size) * total)
        return weights

    def run_solver(self, steps: int = -1) -> tuple[Floats, int]:
        """The real solver's alphas after at most this many SMO steps, and the number of steps that it took."""
        model = SVC(C=math.inf if self.C is None else float(self.C), kernel=self.kernel, tol=1e-7, max_iter=steps)
        model.set_params(degree=self.degree, gamma=float(self.gamma), coef0=float(self.coef0), n_jobs=1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(np.array(self.points, float), self.y)
        alpha = np.zeros(len(self.y))
        alpha[model.support_] = np.abs(model.dual_coef_[0])
        return alpha, int(model.n_iter_[0])


@dataclass(frozen=True)
class Solution:
    alpha: Vector
    b_range: tuple[Fraction, Fraction]  # one value, unless no support vector is free
    margins: Vector  # y f(x) for each point
    squared_norm: Fraction  # of w
    steps: int

    @property
    def b(self) -> Fraction:
        return sum(self.b_range, Fraction(0)) / 2


def solve(problem: Problem) -> Solution:
    dual, C = problem.dual, problem.C
    rough, steps = problem.run_solver()
    start = [C if C is not None and value >= float(C) * (1 - 1e-9) else Fraction(value) for value in rough.tolist()]
    alpha = dual.settle(start)
    assert alpha is not None  # zero is always feasible
    least, most = dual.intercept_bounds(alpha)
    low, high = max(least.values()), min(most.values())
    pulls = [slope + 1 for slope in dual.gradient(alpha)]
    margins = [pull + y * (low + high) / 2 for pull, y in zip(pulls, dual.y, strict=True)]
    return Solution(alpha, (low, high), margins, dot(alpha, pulls), steps)
