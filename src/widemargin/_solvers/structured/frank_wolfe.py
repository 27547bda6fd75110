"""Block-coordinate pairwise Frank-Wolfe for the structured SVM with margin rescaling.

    primal   minimise   |w|^2 / 2 + sum_i bound_i * max_y (loss_i(y) + w . psi_i(y))
    dual     maximise   sum_iy alpha_iy loss_i(y) - |w|^2 / 2,   where   w = -sum_iy alpha_iy psi_i(y),
             subject to alpha >= 0 and sum_y alpha_iy = bound_i

Here psi_i(y) is the joint feature vector of output y less that of example i's true output. A step decodes
one example and passes alpha from its worst output to its best. Examples are drawn in proportion to their
shares of the gap. The primal point is an average of recent iterates, far nearer the optimum than the last.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Osokin, Alayrac, Lukasewitz, Dokania and
Lacoste-Julien (2016).
"""

import time
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.matrices import product
from widemargin._solvers.monitor import Monitor, Status
from widemargin._solvers.structured.duals import Dual, Sweep
from widemargin._solvers.structured.steps import Point

_CALL_SECONDS = 0.03  # Ctrl-C and the time limit are seen only between compiled calls
_ROUNDING = 1e-12  # of the objective: a smaller gap cannot be told from zero


@dataclass(frozen=True)
class Solution:
    w: Floats  # with SPARE zeros at its end
    objective: float
    gap: float  # (primal - dual) / primal
    passes: int
    status: Status


def _take_average(point: Point) -> Floats:
    """The mean of w over the steps since the last call."""
    average = point.lag / -max(point.steps[0], 1)
    average += point.w
    point.lag[:], point.steps[0] = 0.0, 0
    return average


def _draw(gaps: Floats, random: np.random.Generator) -> Ints:
    """As many examples as there are, each about in proportion to its gap, in random order."""
    count, reach = len(gaps), np.cumsum(gaps)
    if not 0 < reach[-1] < np.inf:
        return np.empty(0, np.int64)
    marks = np.minimum(reach / reach[-1] * count + random.random(), count).astype(np.int64)
    return random.permutation(np.repeat(np.arange(count), np.diff(marks, prepend=0)))


class _Pacer:
    """Runs sweeps in short calls. The clock decides where they are cut, which has no effect on the result."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._sizes: dict[Sweep, int] = {}

    def run(self, sweep: Sweep, order: Ints) -> None:
        while len(order) and not self._monitor.expired:
            size = self._sizes.get(sweep, 1)
            batch, order, start = order[:size], order[size:], time.perf_counter()
            sweep(batch)
            affordable = len(batch) * _CALL_SECONDS / max(time.perf_counter() - start, 1e-6)
            self._sizes[sweep] = max(1, int(min(affordable, 4 * size)))


def solve(dual: Dual, tol: float, monitor: Monitor, random: np.random.Generator) -> Solution:
    """Make passes until the relative duality gap, measured by decoding every example, is at most ``tol``."""
    point, pacer = dual.point, _Pacer(monitor)
    best, primal, passes = point.w, np.inf, 0
    while True:
        # Measuring costs about a pass, so it gets rarer; the average lengthens with it.
        for turn in range(2 + passes // 4):
            if monitor.limit(passes) is not None:
                break
            for number, sweep in enumerate(dual.sweeps):
                everyone = number == 0 and turn % 3 == 0  # or an example whose gap was once 0 is never drawn
                pacer.run(sweep, random.permutation(len(point.gaps)) if everyone else _draw(point.gaps, random))
            passes += 1
            monitor.show(passes=passes)
        stalled = point.steps[0] == 0
        w = _take_average(point)
        objective = product(w, w) / 2 + product(dual.bounds, dual.slacks(w))
        if not np.isfinite(objective):
            raise ValueError("The objective overflows float64. Scale the features down, or lower C.")
        if objective < primal:
            best, primal = w, objective
        lower_bound = float(point.loss[0]) - product(point.w, point.w) / 2
        gap = max(1 - lower_bound / primal, 0.0) if primal > 0 else 0.0
        monitor.show(objective=f"{primal:.6g}", gap=f"{gap:.3g}")
        status = Status.CONVERGED if max(gap, _ROUNDING) <= tol else monitor.limit(passes)
        if status is None and (stalled or gap < _ROUNDING):
            status = Status.PRECISION
        if status is not None:
            return Solution(best, primal, gap, passes, status)
