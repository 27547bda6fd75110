"""What goes into a linear solver, what comes out, and how a solver reaches the rows.

The problem is to minimise ``penalty(theta) + sum(cost * loss(r))``. Each loss is the largest value of
``r beta - epsilon |beta|`` over a set of beta, less ``beta**2 / (4 cost)`` if it is squared. So a model and any
such beta have a duality gap, which is a sum of one term for each row and one for the penalty, none negative.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from widemargin._compute.arrays import Floats, Ints
from widemargin._solvers.monitor import Status

# Newton's method aims this far inside a corner of the loss, relative to the corner's place. Rows that are fitted
# exactly would otherwise be left a rounding error outside, and C times that can outweigh a tiny optimum.
INSIDE = 1e-14


@dataclass(frozen=True)
class Loss:
    """The hinge loss on targets of -1 and +1 if ``epsilon`` is None, otherwise the epsilon-insensitive loss."""

    targets: Floats
    costs: Floats  # C times each row's weight
    epsilon: float | None = None
    squared: bool = False


@dataclass(frozen=True)
class MulticlassLoss:
    """Crammer and Singer's loss: by how much the best wrong class comes within 1 of the right one."""

    labels: Ints
    costs: Floats
    classes: int


@dataclass(frozen=True)
class Start:
    """An earlier solution. ``beta`` may cover the first rows only, or none, and need not be feasible."""

    theta: Floats
    beta: Floats


@dataclass(frozen=True)
class Solution:
    theta: Floats  # (models, features + 1)
    beta: Floats  # (models, rows)
    status: Status
    gap: float  # the duality gap over the objective
    steps: int


class Sums(NamedTuple):
    """Sums over the rows, at the present theta and beta."""

    loss: float
    linear: float  # r beta - epsilon |beta|
    quadratic: float = 0.0  # beta**2 / (4 cost), for a squared loss
    moved: float = 0.0  # (beta - its anchor)**2 / (sigma cost)

    def gap(self, scale: float = 1.0) -> float:
        """The rows' part of the duality gap, with beta multiplied by ``scale``."""
        return self.loss - scale * self.linear + scale**2 * self.quadratic


class Shard(Protocol):
    """Some rows, with their residuals and dual variables: all that Newton's method knows of the data.

    Every argument has the size of the model at most, and every result is a sum over rows, so several shards act
    as one by adding their results. Vectors are flat: each model's weights and intercept, then the next model's.
    """

    smooth: bool  # whether the loss is squared, so that beta follows from r alone

    def place(self, theta: Floats) -> None:
        """Compute the residuals of this model."""

    def tally(self) -> Sums:
        """The sums, with beta as it is."""

    def respond(self, sigma: float, step: float = 0.0, anchor: bool = False) -> Sums:
        """Move ``step`` along the direction; make beta the anchor if asked; then set beta to the feasible point
        nearest ``anchor + sigma cost r``."""

    def pull(self) -> Floats:
        """``sum(beta x)``."""

    def flows(self) -> Floats:
        """``sum(beta)`` for each group of rows (a row of the result) and each model (a column)."""

    def rescaled(self, factors: Floats) -> tuple[Sums, Floats]:
        """What ``tally`` and ``pull`` would give if each group's beta were multiplied by its factor."""

    def curvature(self) -> Floats:
        """Minus the derivative of ``pull`` in theta, at the last response, laid out as ``gram`` does."""

    def curvature_diagonal(self) -> Floats: ...

    def curvature_times(self, vector: Floats) -> Floats: ...

    def aim(self, direction: Floats) -> None:
        """Set the direction in which theta moves next."""

    def slope(self, sigma: float, step: float) -> tuple[float, float]:
        """How much the smoothed loss's derivative along the direction rises over ``step``, and its rate there."""
