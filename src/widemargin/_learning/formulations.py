"""Each kernel model as an instance of the one dual problem, and its solution as a model again.

Everything here works on stacks: problem k has the entries from ``starts[k]`` to ``starts[k + 1]``. For a
classifier y is +1 or -1. Weights only scale the bounds, so a row of weight zero is simply outside the problem.
"""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._solvers.dual.problem import Problem, Tolerance


class Formulation(abc.ABC):
    balanced: ClassVar[bool] = True  # whether the coefficients sum to zero
    hopeless: ClassVar[str] = ""  # what to tell the user when the problem has no usable optimum

    @property
    def price(self) -> float:
        """What the bounds are proportional to: C, for the models that have it."""
        return getattr(self, "C", 1.0)

    @abc.abstractmethod
    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem: ...

    def unit(self, levels: Floats) -> Floats:
        """What each problem's coefficients, intercept and gap are divided by."""
        return np.ones(len(levels))

    def eased(self, problems: Array) -> "Formulation | None":
        """Something to solve instead where ``problems`` is true, whose optimum had no margin."""
        return None

    def intercept(self, levels: Floats, targets: Floats) -> Floats:
        return (levels[:, 0] + levels[:, -1]) / 2


def _scaled(C: float, weights: Floats) -> Floats:
    return (C * weights if math.inf > C else np.where(weights > 0, C, 0.0))[:, None]


def _sums(values: Floats, starts: Ints) -> Floats:
    return np.add.reduceat(values, starts[:-1])


@dataclass(frozen=True)
class Classification(Formulation):
    C: float
    hopeless = (
        "The classes cannot be separated with this kernel (by any margin that float64 can resolve), so C=inf has no "
        "solution. Use a finite C, which allows margin errors."
    )

    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem:
        signed = _scaled(self.C, weights) * y[:, None]
        return Problem(
            y, np.minimum(signed, 0), np.maximum(signed, 0), np.zeros((len(starts) - 1, 1)), 0.0, Tolerance(tol)
        )


@dataclass(frozen=True)
class NuClassification(Formulation):
    """The classes are the two groups. Their levels lie the margin r either side of the intercept."""

    nu: float | Floats  # or one for each problem
    hopeless = (
        "The classes overlap so completely, with this kernel, that no nu gives them a margin. Check that the features "
        "tell the classes apart, or use SVC."
    )

    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem:
        lo, hi = np.zeros((2, len(y), 2))
        hi[:, 0], lo[:, 1] = weights * (y > 0), -weights * (y < 0)
        positive, negative = _sums(hi[:, 0], starts), -_sums(lo[:, 1], starts)
        # A calibration fold can fall just short of what nu needs.
        total = np.minimum(self.nu * (positive + negative) / 2, np.minimum(positive, negative))
        return Problem(np.zeros(len(y)), lo, hi, total[:, None] * [1.0, -1.0], 0.0, Tolerance(tol, -0.5, 0.5, 0.0))

    def unit(self, levels: Floats) -> Floats:
        margin = np.abs(levels[:, 1] - levels[:, 0]) / 2
        return np.where(margin > 0, margin, 1.0)

    def eased(self, problems: Array) -> Formulation:
        if (problems & (np.asarray(self.nu) >= 1)).any():
            raise ValueError(self.hopeless)
        return NuClassification(np.where(problems, 1.2 * self.nu + 0.04, self.nu))


@dataclass(frozen=True)
class Regression(Formulation):
    C: float
    epsilon: float
    hopeless = (
        "No function of this kernel comes within epsilon of every target, so C=inf has no solution. Use a finite C, "
        "or a larger epsilon."
    )

    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem:
        bound = _scaled(self.C, weights)
        return Problem(y, -bound, bound, np.zeros((len(starts) - 1, 1)), self.epsilon, Tolerance(tol))


@dataclass(frozen=True)
class NuRegression(Formulation):
    """The groups are the rows' pulls from above and from below. Their levels are the two edges of the tube."""

    C: float
    nu: float

    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem:
        bound = _scaled(self.C, weights)
        totals = self.nu / 2 * _sums(bound, starts) * [1.0, -1.0]
        # Where the tube has no width the two groups share one level, and their gaps can add up.
        return Problem(y, bound * [0.0, -1.0], bound * [1.0, 0.0], totals, 0.0, Tolerance(tol / 2))


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float
    balanced = False

    def pose(self, y: Floats, weights: Floats, starts: Ints, tol: float) -> Problem:
        totals = self.nu * _sums(weights, starts)[:, None]
        # Scores are on the scale of rho, which can be zero: hence a floor, on the scale of the coefficients.
        tolerance = Tolerance(tol, 1.0, 0.0, 1e-3 * min(1.0, float(totals.min())))
        return Problem(np.zeros(len(y)), np.zeros((len(y), 1)), weights[:, None].copy(), totals, 0.0, tolerance)

    def intercept(self, levels: Floats, targets: Floats) -> Floats:
        return levels[:, 0] + targets  # so that rows on the boundary score at least 0
