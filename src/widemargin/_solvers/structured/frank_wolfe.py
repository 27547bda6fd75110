"""Block-coordinate pairwise Frank-Wolfe for the structured SVM with margin rescaling.

    primal   minimise   |w|^2 / 2 + sum_i bound_i * max_y (loss_i(y) + w . psi_i(y))
    dual     maximise   sum_iy alpha_iy loss_i(y) - |w|^2 / 2,   where   w = -sum_iy alpha_iy psi_i(y),
             subject to alpha >= 0 and sum_y alpha_iy = bound_i

Here psi_i(y) is the joint feature vector of output y less that of example i's true output. A step decodes
one example and passes alpha between two of its outputs. Examples are drawn in proportion to their shares of
the gap. The primal point is an average of recent iterates, which is much nearer the optimum than the last.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Osokin, Alayrac, Lukasewitz, Dokania and
Lacoste-Julien (2016).
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._solvers.monitor import Monitor, Status
from widemargin._solvers.structured.examples import SPARE
from widemargin._solvers.structured.oracles import Oracle
from widemargin._solvers.structured.steps import ALPHA, LOSS, STEPS, enlarged, revisit, start_dual

_CALL_SECONDS = 0.03  # Ctrl-C and the time limit are seen only between compiled calls
_ROUNDING = 1e-13  # of the objective: a smaller gap cannot be told from zero


@dataclass(frozen=True)
class Solution:
    w: Floats  # with SPARE zeros at its end
    objective: float
    gap: float  # (primal - dual) / primal
    passes: int
    status: Status


def _inner_product(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))  # not the BLAS, whose idle threads would spin against ours


class _Ascent:
    """The dual point, moved by passes over the examples."""

    def __init__(self, oracle: Oracle, bounds: Floats, monitor: Monitor, random: np.random.Generator) -> None:
        self.dual = start_dual(oracle.examples, oracle.n_weights, bounds)
        self._oracle, self._monitor, self._random = oracle, monitor, random
        self._batches: dict[object, int] = {}

    def objective(self) -> float:
        records, w = self.dual.records, self.dual.w
        return _inner_product(records[:, ALPHA], records[:, LOSS]) - _inner_product(w, w) / 2

    def take_average(self) -> Floats:
        """The mean of w over the steps since the last call."""
        average = self.dual.lag / -max(self.dual.tallies[STEPS], 1)
        average += self.dual.w
        self.dual.lag[:], self.dual.tallies[STEPS] = 0.0, 0
        return average

    def make_pass(self, everyone: bool) -> None:
        order = self._random.permutation(len(self.dual.gaps)) if everyone else self._draw()
        self._in_batches(self._visit, order)
        for _ in range(self._oracle.revisits):
            self._in_batches(self._revisit, self._draw())

    def _draw(self) -> Ints:
        """As many examples as there are, each about in proportion to its gap, in random order."""
        count, reach = len(self.dual.gaps), np.cumsum(self.dual.gaps)
        if not reach[-1] > 0:
            return np.empty(0, np.int64)
        marks = np.minimum(reach / reach[-1] * count + self._random.random(), count).astype(np.int64)
        return self._random.permutation(np.repeat(np.arange(count), np.diff(marks, prepend=0)))

    def _visit(self, batch: Ints) -> None:
        while len(batch := batch[self._oracle.visit(batch, self.dual) :]):
            self.dual = enlarged(self.dual)

    def _revisit(self, batch: Ints) -> None:
        revisit(self._oracle.examples, batch, self.dual, self._oracle.scores)

    def _in_batches(self, act: Callable[[Ints], None], order: Ints) -> None:
        """The clock decides where ``order`` is cut, which has no effect on the result."""
        size = self._batches.get(act.__name__, 1)
        while len(order) and not self._monitor.expired:
            batch, order, start = order[:size], order[size:], time.perf_counter()
            act(batch)
            affordable = len(batch) * _CALL_SECONDS / max(time.perf_counter() - start, 1e-6)
            size = max(1, int(min(affordable, 4 * size, len(self.dual.gaps))))
        self._batches[act.__name__] = size


def solve(oracle: Oracle, bounds: Floats, tol: float, monitor: Monitor, random: np.random.Generator) -> Solution:
    """Make passes until the relative duality gap, measured by decoding every example, is at most ``tol``."""
    ascent = _Ascent(oracle, bounds, monitor, random)
    best, primal = np.zeros(oracle.n_weights + SPARE), np.inf
    passes = 0
    while True:
        # Measuring costs about a pass, so it gets rarer; the average lengthens with it.
        for turn in range(2 + passes // 4):
            if monitor.limit(passes) is not None:
                break
            ascent.make_pass(everyone=turn % 3 == 0)  # or an example whose gap was once 0 is never drawn
            passes += 1
            monitor.show(passes=passes)
        stalled = ascent.dual.tallies[STEPS] == 0
        w = ascent.take_average()
        objective = _inner_product(w, w) / 2 + _inner_product(bounds, oracle.slacks(w))
        if not np.isfinite(objective):
            raise ValueError("The objective overflows float64. Scale the features down, or lower C.")
        if objective < primal:
            best, primal = w, objective
        gap = max(1 - ascent.objective() / primal, 0.0) if primal > 0 else 0.0
        monitor.show(objective=f"{primal:.6g}", gap=f"{gap:.2%}")
        status = Status.CONVERGED if gap <= tol else monitor.limit(passes)
        if status is None and (stalled or gap < _ROUNDING):
            status = Status.PRECISION
        if status is not None:
            return Solution(best, primal, gap, passes, status)
