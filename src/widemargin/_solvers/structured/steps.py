"""The pairwise Frank-Wolfe step: pass alpha from some parts of an example to others."""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner
from widemargin._solvers.structured.examples import NO_PART, SPARE, Examples


class Point(NamedTuple):
    """What the learner needs to know of the alphas, however they are stored."""

    w: Floats
    lag: Floats  # the mean of w over the last steps[0] steps is w - lag / steps[0]
    steps: Ints
    direction: Floats  # zero between steps
    loss: Floats  # one cell: the sum of alpha times loss
    gaps: Floats  # how much each example, or block of one, had left to gain when it was last visited


def origin(count: int, n_weights: int) -> Point:
    """All of each example's alpha on its true output."""
    w, lag, direction = np.zeros((3, n_weights + SPARE))
    return Point(w, lag, np.zeros(1, np.int64), direction, np.zeros(1), np.zeros(count))


@inner
def _walk(
    examples: Examples, example: int, point: Point, gaining: Ints, losing: Ints, step: float
) -> tuple[float, float]:
    """Go over d, the features of ``losing`` less those of ``gaining``.

    With a negative ``step``, gather d and return w . d and d . d. Otherwise add step * d to w, and clear d.
    """
    w, lag, direction, indices, values = point.w, point.lag, point.direction, examples.indices, examples.values
    along, squared, clock = 0.0, 0.0, point.steps[0]
    for slot in range(len(gaining)):
        if gaining[slot] == losing[slot]:
            continue
        for part, sign in ((gaining[slot], -1.0), (losing[slot], 1.0)):
            if part == NO_PART:
                continue
            direct = part < examples.direct
            start, stop, column = 0, 1, 0
            if not direct:
                row, column = divmod(part - examples.direct, examples.width)
                row += examples.first_row[example]
                start, stop = examples.indptr[row], examples.indptr[row + 1]
            for entry in range(np.uintp(start), np.uintp(stop)):
                at = np.uintp(part if direct else examples.direct + indices[entry] * examples.width + column)
                value = sign * values[entry] if len(values) and not direct else sign
                if step < 0:
                    along += value * w[at]
                    squared += value * (2 * direction[at] + value)
                    direction[at] += value
                else:
                    w[at] += step * value
                    lag[at] += clock * step * value
                    direction[at] = 0.0
    return along, squared


@inner
def take_step(
    examples: Examples, example: int, point: Point, gaining: Ints, losing: Ints, loss: float, most: float
) -> tuple[float, float]:
    """Pass up to ``most`` alpha from ``losing`` to ``gaining``, whose loss is greater by ``loss``.

    Returns the amount that raises the dual objective most, and ``most`` times the slope that it began on.
    """
    along, curvature = _walk(examples, example, point, gaining, losing, np.float64(-1))
    slope = loss - along
    step = 0.0 if not slope > 0 else slope / curvature if curvature * most > slope else most
    _walk(examples, example, point, gaining, losing, step)
    point.loss[0] += step * loss
    point.steps[0] += step > 0
    return step, most * max(slope, 0.0)
