"""The L2 penalty ``|w|**2 / 2 + stiffness * b**2 / 2``, and the duality gap of a model under it."""

import math

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.matrices import product
from widemargin._solvers.linear.problem import Shard, Sums


class Ridge:
    """The penalty as the quadratic form ``theta' A theta / 2`` on flat vectors. Zero stiffness frees b.

    If ``centre`` was taken from each row, theta ends in ``b + w.centre``, and the penalty is still on b.
    """

    def __init__(self, models: int, width: int, stiffness: float, centre: Floats | None = None) -> None:
        self.shape, self.stiffness, self.free = (models, width + 1), stiffness, stiffness == 0
        self.intercepts = slice(width, None, width + 1)
        self._centre = None if self.free else centre

    def times(self, theta: Floats) -> Floats:
        result = theta.copy()
        if self._centre is not None:
            table, given = result.reshape(self.shape), theta.reshape(self.shape)
            table[:, -1] = self.stiffness * (given[:, -1] - (given[:, :-1] * self._centre).sum(axis=1))
            table[:, :-1] -= table[:, -1:] * self._centre
        elif self.stiffness != 1:
            result[self.intercepts] *= self.stiffness
        return result

    def add_to(self, matrix: Floats) -> None:
        models, side = self.shape
        diagonal = matrix.reshape(-1)[: models * side * (len(matrix) + 1) : len(matrix) + 1]
        if self._centre is None:
            diagonal += 1 if self.stiffness == 1 else self.times(np.ones(len(diagonal)))
            return
        intercept = np.append(-self._centre, 1)
        block = self.stiffness * np.outer(intercept, intercept) + np.diag(np.arange(side) < side - 1)
        for first in range(0, models * side, side):
            matrix[first : first + side, first : first + side] += block

    def gap(self, gradient: Floats) -> float:
        """The penalty's part of the duality gap, given ``A theta - pull``. A free b's part is left out."""
        if self._centre is not None or self.stiffness != 1:
            table = gradient.reshape(self.shape).copy()
            if self._centre is not None:
                table[:, :-1] += table[:, -1:] * self._centre
            table[:, -1] *= 0 if self.free else 1 / math.sqrt(self.stiffness)
            gradient = table.reshape(-1)
        return product(gradient, gradient) / 2

    def relative_gap(self, shard: Shard, theta: Floats, sums: Sums, pull: Floats | None = None) -> float:
        """The duality gap of theta and the shard's beta, over the objective. Its pull may be given, if known."""
        if self.free:
            sums, pull = balanced(shard)
        elif pull is None:
            pull = shard.pull()
        pushed = self.times(theta)
        return relative(sums.gap() + self.gap(pushed - pull), sums.loss + product(theta, pushed) / 2)


def balanced(shard: Shard) -> tuple[Sums, Floats]:
    """The shard's sums and pull with beta shrunk, a group at a time, to sum to zero as a free intercept needs."""
    flows = shard.flows().T
    factors = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-13)[0]
    return shard.rescaled(np.maximum(factors, 0) / max(factors.max(), 1))


def relative(gap: float, objective: float) -> float:
    """``gap / objective``. It is at most 1, which is the gap of beta = 0."""
    if not math.isfinite(objective + gap):
        raise overflow()
    if objective <= 0:
        return 0.0
    return max(gap / objective, 0.0) if gap < objective else 1.0


def overflow() -> ValueError:
    return ValueError(
        "The values in X or y, times C and the weights, are too large: their squares overflow float64. "
        "Standardise the data (StandardScaler), or lower C."
    )
