"""Pegasos: stochastic subgradient descent on ``alpha |w|**2 / 2 + mean(loss)``, with a free intercept.

The step after rows of total weight T is ``1 / max(alpha T, damping)``. The first term is that of Shalev-Shwartz,
Singer and Srebro (2007). Alone, it is far too long until T is well past ``1 / alpha``. The damping is the root of
the summed squared subgradients over the furthest that w has been from zero (Ivgi, Hinder and Carmon, 2023), which
has no parameter, follows the scale of the data and matters less as T grows.

The model is an average of the iterates that favours the recent ones. Both are kept in a form that a step changes
only at the row's non-zeros: ``w = scale * u``, and its average is ``past * z + present * u``.
"""

import math
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._solvers.linear.rows import LONGEST_CALL, Packed, Rows, add_row, dot, fetch, prefetch, squared_norm
from widemargin._solvers.monitor import Monitor

_RECENCY = 8.0  # an iterate counts in the average as T to the power of one less than this
_SCALE, _PAST, _PRESENT, _MEAN_INTERCEPT = 0, 1, 2, 5  # places among the numbers that _steps keeps


@dataclass(frozen=True)
class Stream:
    """All that is remembered of the rows so far, for each model."""

    vectors: Floats  # (models, 2, features): u and z
    numbers: Floats  # (models, 12)

    @property
    def shares(self) -> Floats:
        """What each of the vectors is multiplied by in the average."""
        return self.numbers[:, [_PRESENT, _PAST]]

    @property
    def coef(self) -> Floats:
        return np.einsum("mv,mvf->mf", self.shares, self.vectors)

    @property
    def intercept(self) -> Floats:
        return self.numbers[:, _MEAN_INTERCEPT].copy()


def empty_stream(models: int, width: int) -> Stream:
    numbers = np.zeros((models, 12))
    numbers[:, [_SCALE, _PAST]] = 1
    return Stream(np.zeros((models, 2, width)), numbers)


@dataclass(frozen=True)
class Pegasos:
    """The hinge loss on targets of -1 and +1 if ``epsilon`` is None, otherwise the epsilon-insensitive loss."""

    alpha: float
    epsilon: float | None
    fit_intercept: bool
    half_life: float  # in rows; infinite if nothing fades

    def learn(
        self,
        stream: Stream,
        model: int,
        rows: Rows,
        order: Ints,
        targets: Floats,
        weights: Floats,
        monitor: Monitor,
        team: Team,
    ) -> None:
        """Step on the rows in this order. They must have no intercept column."""
        fade = 0.5 ** (1 / self.half_life)
        settings = self.alpha, self.epsilon or 0.0, self.epsilon is not None, self.fit_intercept, fade
        piece = max(1, int(LONGEST_CALL / (50 + 4 * rows.cost)))
        for start in range(0, len(order), piece):
            team.check()
            state = stream.vectors[model], stream.numbers[model]
            _steps(rows.packed, order[start : start + piece], targets, weights, settings, *state)
            if monitor.expired:
                break


@jit
def _steps(
    rows: Packed,
    order: Ints,
    targets: Floats,
    weights: Floats,
    settings: tuple[float, float, bool, bool, float],
    vectors: Floats,
    numbers: Floats,
) -> None:
    alpha, epsilon, two_sided, fit_intercept, fade = settings
    u, z = vectors[0], vectors[1]
    # length is |w|**2 and reach its largest value. Over the rows with a loss: push sums the squared subgradients
    # of w and hits those of b; mass sums the weights, and miss is the recent mean size of a residual.
    scale, past, present, length, b, mean_b, seen, reach, push, hits, mass, miss = numbers
    for at in range(len(order)):
        i, soon = order[at], prefetch(rows, order, at)
        fetch(targets, soon)
        fetch(weights, soon)
        weight = weights[i]
        if weight == 0:
            continue
        seen, reach, push, hits, mass = seen * fade + weight, reach * fade, push * fade, hits * fade, mass * fade
        score = scale * dot(rows, i, u)
        r = targets[i] - score - b
        sign = norm = 0.0
        if abs(r) > epsilon and (two_sided or r * targets[i] > 0):
            sign, norm = math.copysign(1.0, r), squared_norm(rows, i)
            push, hits, mass = push + weight * weight * norm, hits + weight * weight, mass + weight
            miss += min(1.0, 2 * weight / mass) * (abs(r) - miss)
            if reach == 0 and norm > 0:
                reach = miss * miss / norm
        step = weight / max(alpha * (seen + weight), math.sqrt(push / reach) if reach > 0 else 0.0)
        if fit_intercept and sign != 0:
            # The first term finds the level of the targets; the second keeps pace with w when the rows are off centre.
            b += sign * (weight * miss / math.sqrt(hits) + 0.05 * step * push / hits)
        shrink, move = 1 - step * alpha, step * sign
        scale, length = scale * shrink, shrink * (shrink * length + 2 * move * score) + move * move * norm
        if norm > 0:
            add_row(rows, i, move / scale, u)
            add_row(rows, i, -move / scale * present / past, z)
            reach = max(reach, length)
        share = _RECENCY * weight / (seen + _RECENCY * weight)
        past, present, mean_b = (1 - share) * past, (1 - share) * present + share * scale, mean_b + share * (b - mean_b)
        if min(scale, past) < 1e-6:  # beyond this, the two parts of the average would cancel
            for j in range(len(u)):
                u[j], z[j] = scale * u[j], past * z[j] + present * u[j]
            scale, past, present = 1.0, 1.0, 0.0
    for at, value in enumerate((scale, past, present, length, b, mean_b, seen, reach, push, hits, mass, miss)):
        numbers[at] = value
