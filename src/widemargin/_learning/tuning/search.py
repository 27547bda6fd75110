"""Which candidates to score: all of a grid, or those that an expert would try.

The expert walks C upwards until the held-out results stop improving, then moves gamma while that helps, following
the ridge along which a smaller gamma needs a larger C. Large data is searched on growing samples.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, release_scratch
from widemargin._compute.threads import Team
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import operator_for
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.validation import Line, Point, Validation, Walk
from widemargin._solvers.monitor import Monitor

_FIRST_SAMPLE = 2000
_DEAREST_PASS = 1.2e8  # nanoseconds for rows x support vectors kernel values; larger samples are not searched
_C_RANGE = 4.0**-5, 4.0**10  # as multiples of the natural C


class Space(NamedTuple):
    """What to search. None leaves a parameter to the expert. The kernels' own gammas are ignored."""

    kernels: list[Kernel]
    Cs: list[float] | None
    gammas: list[float] | None
    epsilons: list[float] | None

    @property
    def is_grid(self) -> bool:
        linear = all(kernel.name == "linear" for kernel in self.kernels)
        return self.Cs is not None and self.epsilons is not None and (self.gammas is not None or linear)


class Outcome(NamedTuple):
    points: list[Point]
    best: Point
    sigmoids: Floats | None


def _standard_error(point: Point) -> float:
    return float(point.scores.std() / math.sqrt(len(point.scores)))


class Search:
    """``validate`` sets up the cross-validation of a data set under a time limit."""

    def __init__(
        self, space: Space, validate: Callable[[Dataset, Monitor], Validation], monitor: Monitor, team: Team
    ) -> None:
        self._space, self._validate, self._monitor, self._team = space, validate, monitor, team
        self._points: dict[tuple[Line, float], Point] = {}

    def run(self, data: Dataset, seed: int) -> Outcome:
        try:
            if self._space.is_grid:
                self._validation = self._validate(data, self._monitor.silent())
                lines = [line for kernel in self._space.kernels for line in self._lines(kernel)]
                self._validation.grid(lines, sorted(set(self._space.Cs or [])), self._record)
                first = lines[0], min(self._space.Cs or [])
            else:
                first = self._explore(data, seed)
            if not self._points:  # the time ran out at once, but there must be a model
                self._validation.monitor = Monitor()
                self._record(Walk(self._validation, first[0]).advance([first[1]], self._team))
            best = self._best()
            return Outcome(list(self._points.values()), best, self._sigmoids(best))
        finally:
            release_scratch()

    def _lines(self, kernel: Kernel) -> list[Line]:
        gammas = [kernel.gamma] if kernel.name == "linear" else self._space.gammas or []
        lines = (
            Line(replace(kernel, gamma=gamma), epsilon) for gamma in gammas for epsilon in self._space.epsilons or []
        )
        return list(dict.fromkeys(lines))

    def _record(self, points: list[Point]) -> None:
        self._points.update(((point.line, point.C), point) for point in points)
        if points:
            every = list(self._points.values())
            best = max(every, key=lambda point: (point.rows, point.score))
            self._monitor.show(candidates=len(every), rows=best.rows, best=best.score)
            if self._validation.calibrated:  # only the leaders' held-out scores are worth their memory
                for point in sorted(every, key=lambda point: (point.rows, point.score))[:-12]:
                    point.held_out = None

    def _best(self) -> Point:
        points = list(self._points.values())
        rows = max(point.rows for point in points)
        points = [point for point in points if point.rows == rows]
        top = max(points, key=lambda point: point.score)
        tied = [point for point in points if point.score >= top.score - 1e-12]
        if self._space.is_grid:
            return min(tied, key=lambda point: (point.C, point.line.epsilon, point.line.kernel.gamma))
        linear = [point for point in points if point.line.kernel.name == "linear"]
        close = [point for point in linear if point.score >= top.score - _standard_error(top) / 4 - 1e-12]
        return max(close or tied, key=lambda point: (round(point.score, 12), -point.supports.sum(), -point.C))

    def _sigmoids(self, best: Point) -> Floats | None:
        validation = self._stages.get(best.rows, self._validation) if not self._space.is_grid else self._validation
        if not validation.calibrated:
            return None
        if best.held_out is None:
            validation.monitor = Monitor()
            (best,) = Walk(validation, best.line).advance([best.C], self._team)
        return validation.sigmoids(best.held_out or [])

    def _explore(self, data: Dataset, seed: int) -> tuple[Line, float]:
        """Search ever larger samples, each around the last one's best. Return the candidate tried first."""
        size, total = max(_FIRST_SAMPLE, 150 * data.classes), len(data.y)
        leaders: list[tuple[Line, float]] = []
        self._stages: dict[int, Validation] = {}
        while True:
            sample = data.sample(total if total < 2 * size else size, seed)
            self._validation = self._stages[len(sample.y)] = self._validate(sample, self._monitor.silent())
            coarse = not leaders
            if coarse:
                leaders = [self._natural(sample, kernel) for kernel in self._space.kernels]
                self._natural_C = {line.kernel.name: C for line, C in leaders}
                first = leaders[0]
            bests = [best for line, C in leaders if (best := self._tune(line, C, coarse))]
            if not bests or sample is data or self._monitor.expired:
                return first
            top = max(bests, key=lambda point: point.score)
            # A linear model that trails on a sample only falls further behind.
            hopeful = [
                point
                for point in bests
                if point.line.kernel.name != "linear" or point.score >= top.score - _standard_error(top)
            ]
            leaders = [(point.line, point.C / 4) for point in hopeful]
            size *= 4
            growth = (total if total < 2 * size else size) / len(sample.y)
            supports = max(point.supports.mean() for point in hopeful)
            if growth**2 * len(sample.y) * supports * self._validation.cost > _DEAREST_PASS:
                return first

    def _natural(self, data: Dataset, kernel: Kernel) -> tuple[Line, float]:
        """Where to start: a kernel as wide as the data, and a C at which one row's pull is about one margin."""
        squares = operator_for(data.X, Kernel("linear"), None, kernel.name in ("linear", "rbf"), self._team).reach ** 2
        spread = float(np.average(squares, weights=data.weights)) or 1.0
        scale = 1.0 if data.classes else float(data.y.std()) or 1.0
        C = _round(scale / data.weights.mean() / (spread if kernel.name == "linear" else 1), 4)
        gamma = kernel.gamma if kernel.name == "linear" else _round(1 / spread, 2)
        epsilon = 0.0 if data.classes else _round(scale / 8, 2)
        return Line(replace(kernel, gamma=gamma), epsilon), C

    def _tune(self, line: Line, C: float, coarse: bool) -> Point | None:
        """The best point for this kind of kernel: over gamma first, then over epsilon."""
        space = self._space
        if space.epsilons and line.epsilon not in space.epsilons:
            line = line._replace(epsilon=min(space.epsilons, key=lambda epsilon: abs(epsilon - line.epsilon)))

        def with_gamma(line: Line, gamma: float) -> Line:
            return line._replace(kernel=replace(line.kernel, gamma=gamma))

        if line.kernel.name == "linear" or (space.gammas and not coarse):
            best = self._climb(line, C)
        elif space.gammas:
            best = _higher(*(self._climb(with_gamma(line, gamma), C) for gamma in space.gammas))
        else:
            best = self._climb(line, C)
            for step in (4, 2) if coarse else (2,):
                best = self._slide(
                    best,
                    lambda point, factor: (
                        with_gamma(point.line, point.line.kernel.gamma * factor),
                        point.C / max(4 * factor, 2),
                    ),
                    step,
                    once=coarse and step == 2,
                )
        if best is None or self._validation.data.classes:
            return best
        if space.epsilons:
            return _higher(
                best, *(self._climb(best.line._replace(epsilon=epsilon), best.C / 4) for epsilon in space.epsilons)
            )
        return self._slide(
            best,
            lambda point, factor: (point.line._replace(epsilon=point.line.epsilon * factor), point.C / 4),
            4,
            once=not coarse,
        )

    def _slide(
        self, best: Point | None, move: Callable[[Point, float], tuple[Line, float]], step: float, once: bool
    ) -> Point | None:
        """Multiply a parameter by ``step`` for as long as that helps, or failing that divide it."""
        start = best
        for factor in (step, 1 / step):
            last, idle = start, 0
            for _ in range(1 if once else 8):
                if best is None or last is None or (point := self._climb(*move(last, factor))) is None:
                    return best
                idle = 0 if point.score > best.score else idle + 1
                best = _higher(best, point)
                # Where no kernel so far can follow the data, scores are flat: only a rising loss means "too far".
                flat = factor > 1 and step > 2 and idle < 4 and 0.5 * self._worst_loss < point.loss < 1.01 * last.loss
                if idle and not flat:
                    break
                last = point
            if best is not start:
                break
        return best

    def _climb(self, line: Line, C: float) -> Point | None:
        """The best point on a line, walking C up from here, and down if this proves too high."""
        validation, rows = self._validation, len(self._validation.data.y)
        points = [point for point in self._points.values() if point.line == line and point.rows == rows]
        if points or self._monitor.expired:
            return _higher(*points)
        walk = Walk(validation, line)
        if self._space.Cs:
            self._record(points := walk.advance(sorted(set(self._space.Cs)), self._team))
            return _higher(*points)

        lowest, highest = (self._natural_C[line.kernel.name] * end for end in _C_RANGE)
        C = max(lowest, _round(C, 4))
        while highest >= C and (new := walk.advance([C], self._team)):
            self._record(new)
            points += new
            point, earlier = new[0], points[:-1]
            if not point.bounded or (earlier and not self._improves(point, earlier)):
                break
            C *= 4
        while len(points) > 1 and points[0].score > max(point.score for point in points[1:]) and lowest < points[0].C:
            self._record(new := Walk(validation, line).advance([points[0].C / 4], self._team))
            if not new:
                break
            points = new + points
        return _higher(*points)

    def _improves(self, point: Point, earlier: list[Point]) -> bool:
        gain = point.score - max(other.score for other in earlier)
        if gain <= 0 and point.loss > 0.99 * min(other.loss for other in earlier):
            return False
        # Gains shrink as C grows, so a point that trails by several of its own is not going to catch up.
        leader = max(other.score for other in self._points.values() if other.rows == point.rows)
        return len(earlier) < 2 or leader - point.score <= 3 * max(gain, 0) + _standard_error(point)

    @property
    def _worst_loss(self) -> float:
        return max(point.loss for point in self._points.values())


def _higher(*points: Point | None) -> Point | None:
    """The first of the best."""
    return max((point for point in points if point is not None), key=lambda point: point.score, default=None)


def _round(value: float, base: float) -> float:
    return float(base) ** round(math.log(value, base))
