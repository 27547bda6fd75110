"""The candidates of a search: which there may be, how each scored, and which one wins."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from widemargin._compute.arrays import Floats, Ints
from widemargin._kernels.formula import Kernel
from widemargin._solvers.monitor import Monitor

_ROUNDING = 1e-12
_CALIBRATED_LEADERS = 12  # any other winner's held-out scores are computed again


class Line(NamedTuple):
    """The candidates that differ only in C."""

    kernel: Kernel
    epsilon: float

    def with_gamma(self, gamma: float) -> "Line":
        return self._replace(kernel=replace(self.kernel, gamma=gamma))

    @property
    def is_linear(self) -> bool:
        return self.kernel.name == "linear"


class Space(NamedTuple):
    """What to search. None leaves a parameter to the expert. The kernels' own gammas are ignored."""

    kernels: list[Kernel]
    Cs: list[float] | None  # ascending
    gammas: list[float] | None
    epsilons: list[float] | None

    @property
    def is_grid(self) -> bool:
        linear = all(kernel.name == "linear" for kernel in self.kernels)
        return self.Cs is not None and self.epsilons is not None and (self.gammas is not None or linear)

    def lines(self) -> list[Line]:
        """A grid's distinct lines."""
        lines = (
            Line(kernel, epsilon).with_gamma(gamma)
            for kernel in self.kernels
            for gamma in ([kernel.gamma] if kernel.name == "linear" else self.gammas or [])
            for epsilon in self.epsilons or []
        )
        return list(dict.fromkeys(lines))


@dataclass(eq=False)
class Point:
    """A scored candidate. The arrays have an entry for each split."""

    line: Line
    C: float
    rows: int  # in the sample that it was scored on
    scores: Floats
    smoothed: float | None  # a steadier estimate of the mean score, where that is an accuracy
    supports: Ints
    loss: float  # the held-out hinge or absolute loss, which keeps moving where an accuracy is flat
    bounded: bool
    seconds: float
    held_out: list[Floats] | None  # each split's scores for calibration

    @functools.cached_property
    def score(self) -> float:
        mean = float(self.scores.mean())
        return -math.inf if math.isnan(mean) else mean

    @property
    def merit(self) -> float:
        """What the expert goes by."""
        return self.score if self.smoothed is None else self.smoothed

    @functools.cached_property
    def error(self) -> float:
        """The score's standard error."""
        return float(self.scores.std()) / math.sqrt(len(self.scores)) if math.isfinite(self.score) else 0.0

    @property
    def tie(self) -> float:
        """The difference in merit that is too small to act on. Most of the error is common to all the candidates."""
        return self.error / 10

    def rivals(self, top: "Point") -> bool:
        """Whether this trails by so little that it should win if it is simpler."""
        if self.merit >= top.merit - top.tie - _ROUNDING:
            return True
        # With as many rows right, it may trail by a row when smoothed, or by anything if every split agrees.
        return self.score >= top.score - _ROUNDING and (self.merit >= top.merit - 1 / self.rows or not top.error)


def _preference(point: Point) -> tuple[float, ...]:
    return round(point.merit, 12), -point.supports.sum(), -point.C


class Ledger:
    """The candidates so far, each as scored on the largest sample that it has met."""

    def __init__(self, space: Space, monitor: Monitor) -> None:
        self._space, self._monitor = space, monitor
        self._points: dict[tuple[Line, float], Point] = {}

    @property
    def points(self) -> list[Point]:
        return list(self._points.values())

    def on(self, rows: int) -> list[Point]:
        return [point for point in self.points if point.rows == rows]

    def record(self, points: list[Point]) -> None:
        """Any thread may call this."""
        if not points:
            return
        self._points.update({(point.line, point.C): point for point in points})
        every = self.points
        top = max(every, key=lambda point: (point.rows, point.score))
        self._monitor.show(candidates=len(every), rows=top.rows, best=top.score)
        if points[0].held_out is not None:
            every.sort(key=lambda point: (-point.rows, -point.merit, self._order(point)))
            for point in every[_CALIBRATED_LEADERS:]:
                point.held_out = None

    def _order(self, point: Point) -> tuple[float, ...]:
        """Among equal scores, the smallest parameters come first. Which thread finished first must not matter."""
        kernel = point.line.kernel
        return point.C, point.line.epsilon, [each.name for each in self._space.kernels].index(kernel.name), kernel.gamma

    def best(self) -> Point:
        """A grid's is the first of the top scores. The expert picks among those within a standard error of the top."""
        points = self.on(max(point.rows for point in self.points))
        top = max(points, key=lambda point: point.score)
        if self._space.is_grid:
            return min((point for point in points if point.score >= top.score - _ROUNDING), key=self._order)
        points = [point for point in points if point.score >= top.score - top.error - _ROUNDING]
        top = max(points, key=_preference)
        return max(
            (point for point in points if point.line.is_linear and point.rivals(top)), key=_preference, default=top
        )
