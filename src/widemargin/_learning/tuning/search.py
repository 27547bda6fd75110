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

_SMALLEST_SAMPLE = 500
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


Move = Callable[[Point, float], tuple[Line, float]]  # where to try next, from a point and a factor


class Outcome(NamedTuple):
    points: list[Point]
    best: Point
    sigmoids: Floats | None


def _standard_error(point: Point) -> float:
    return float(point.scores.std() / math.sqrt(len(point.scores)))


def _rivals(point: Point, top: Point) -> bool:
    """Whether the point trails by so little that the simpler model should win."""
    return point.score >= top.score - _standard_error(top) / 4 - 1e-12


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
            self._scored_on, every = self._validation, list(self._points.values())
            best = max(every, key=lambda point: (point.rows, point.score))
            self._monitor.show(candidates=len(every), rows=best.rows, best=best.score)
            if self._validation.calibrated:  # only the leaders' held-out scores are worth their memory
                for point in sorted(every, key=lambda point: (-point.rows, -point.score, self._order(point)))[12:]:
                    point.held_out = None

    def _order(self, point: Point) -> tuple[float, ...]:
        """Among equal scores, the smallest parameters come first. Which thread finished first must not matter."""
        kernel = point.line.kernel
        return point.C, point.line.epsilon, [each.name for each in self._space.kernels].index(kernel.name), kernel.gamma

    def _best(self) -> Point:
        points = list(self._points.values())
        rows = max(point.rows for point in points)
        points = [point for point in points if point.rows == rows]
        top = max(points, key=lambda point: point.score)
        tied = [point for point in points if point.score >= top.score - 1e-12]
        if self._space.is_grid:
            return min(tied, key=self._order)
        close = [point for point in points if point.line.kernel.name == "linear" and _rivals(point, top)]
        return max(close or tied, key=lambda point: (round(point.score, 12), -point.supports.sum(), -point.C))

    def _sigmoids(self, best: Point) -> Floats | None:
        validation = self._scored_on
        if not validation.calibrated:
            return None
        if best.held_out is None:
            validation.monitor = Monitor()
            (best,) = Walk(validation, best.line).advance([best.C], self._team)
        return validation.sigmoids(best.held_out or [])

    def _explore(self, data: Dataset, seed: int) -> tuple[Line, float]:
        """Search samples that grow fourfold, each around the last one's best. Return the candidate tried first."""
        self._rows = len(data.y)
        sizes = [self._rows]
        while sizes[0] // 4 >= max(_SMALLEST_SAMPLE, 30 * data.classes):
            sizes.insert(0, sizes[0] // 4)
        leaders: list[tuple[Line, float]] = []
        for size in sizes:
            sample, coarse = data.sample(size, seed), size == sizes[0]
            self._validation = self._validate(sample, self._monitor.silent())
            if coarse:
                leaders = [self._natural(sample, kernel) for kernel in self._space.kernels]
                self._natural_C = {line.kernel.name: C for line, C in leaders}
                first = leaders[0]
            bests = [best for line, C in leaders if (best := self._tune(line, C, coarse))]
            if not bests or self._monitor.expired:
                break
            top = max(bests, key=lambda point: point.score)
            # A linear model that trails on a sample only falls further behind.
            bests = [point for point in bests if point.line.kernel.name != "linear" or _rivals(point, top)]
            leaders = [(point.line, point.C / 4) for point in bests]
            if 16 * size * max(point.supports.mean() for point in bests) * self._validation.cost > _DEAREST_PASS:
                break
        return first

    def _natural(self, data: Dataset, kernel: Kernel) -> tuple[Line, float]:
        """Where to start: a kernel as wide as the data, and a C at which one row's pull is about one margin."""
        squares = operator_for(data.X, Kernel("linear"), None, kernel.name in ("linear", "rbf"), self._team).reach ** 2
        spread = float(np.average(squares, weights=data.weights)) or 1.0
        scale = 1.0 if data.classes else float(data.y.std()) or 1.0
        C = _round(scale / float(data.weights.mean()) / (spread if kernel.name == "linear" else 1), 4)
        gamma = kernel.gamma if kernel.name == "linear" else _round(1 / spread, 2)
        epsilon = 0.0 if data.classes else _round(scale / 8, 2)
        return Line(replace(kernel, gamma=gamma), epsilon), C

    def _tune(self, line: Line, C: float, coarse: bool) -> Point | None:
        """The best point for this kind of kernel: over gamma first, then over epsilon."""
        gammas, epsilons = self._space.gammas, self._space.epsilons
        if epsilons:
            line = line._replace(epsilon=min(epsilons, key=lambda epsilon: abs(epsilon - line.epsilon)))
        if line.kernel.name == "linear" or (gammas and not coarse):
            best = self._climb(line, C, downwards=True)
        elif gammas:
            best = _higher(*(self._climb(_with_gamma(line, gamma), C, downwards=True) for gamma in gammas))
        else:
            best = self._climb(line, C, downwards=coarse)
            # Data with fine detail leaves all wide kernels equally useless, so no step from one shows the way.
            if coarse and line.kernel.name == "rbf" and (fine := self._finest_gamma()) >= 16 * line.kernel.gamma:
                best = _higher(best, self._climb(_with_gamma(line, fine), C))
            best = self._slide(best, _scale_gamma, 4 if coarse else 2)
        if best is None or self._validation.data.classes:
            return best
        if epsilons:
            return _higher(best, *(self._climb(best.line._replace(epsilon=value), best.C / 4) for value in epsilons))
        return self._slide(best, _scale_epsilon, 4 if coarse else 2)

    def _slide(self, start: Point | None, move: Move, step: float) -> Point | None:
        """Multiply a parameter by ``step`` for as long as that helps, or failing that divide it."""
        if start is None:
            return None
        best = start
        for factor in (step, 1 / step):
            last, chances = best, int(factor == 2)  # the ridge is long and noisy, so one level step does not end it
            for _ in range(8):
                if (point := self._climb(*move(last, factor))) is None:
                    break
                # A wider kernel needs a larger C and a slower fit, and more rows favour a narrower one.
                doubt = _standard_error(best) / (2 if best.rows < self._rows else 4) if factor < 1 else 0.0
                if point.score > best.score + doubt:
                    best = point
                elif chances and best.score > point.score > best.score - _standard_error(best):
                    chances -= 1
                else:
                    break
                last = point
            if best is not start:
                break
        return best

    def _finest_gamma(self) -> float:
        """The gamma at which a typical row reaches about its ten nearest neighbours."""
        count = len(self._validation.data.y)
        operator = self._validation.operator(Kernel("linear"))
        rows, products = np.arange(0, count, count // 64 + 1), np.empty((64, count + 16))
        operator.fill(products, 0, rows, np.arange(count), self._team)
        squares = operator.reach[rows, None] ** 2 + operator.reach**2 - 2 * products[: len(rows), :count]
        reach = float(np.median(np.sort(squares)[:, min(10, count - 1)]))
        return _round(1 / reach, 2) if reach > 1e-9 * squares.max() else 0.0

    def _climb(self, line: Line, C: float, downwards: bool = False) -> Point | None:
        """The best point on a line, walking C up from here, and ``downwards`` too if this proves too high."""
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
            if not new[0].bounded or (len(points) > 1 and not self._improves(new[0], points[:-1])):
                break
            C *= 4
        while len(points) > 1 and points[0].score > max(point.score for point in points[1:]) and lowest < points[0].C:
            if not (downwards or points[0].score >= self._leader(rows)):
                break
            self._record(new := Walk(validation, line).advance([points[0].C / 4], self._team))
            if not new:
                break
            points = new + points
        return _higher(*points)

    def _leader(self, rows: int) -> float:
        return max(point.score for point in self._points.values() if point.rows == rows)

    def _improves(self, point: Point, earlier: list[Point]) -> bool:
        gain = point.score - max(other.score for other in earlier)
        if gain <= _standard_error(point) / 8 and point.loss > 0.99 * min(other.loss for other in earlier):
            return False
        # Gains shrink as C grows, so a point that trails by several of its own is not going to catch up.
        return gain == 0 or self._leader(point.rows) - point.score <= 2 * max(gain, 0) + _standard_error(point)


def _with_gamma(line: Line, gamma: float) -> Line:
    return line._replace(kernel=replace(line.kernel, gamma=gamma))


def _scale_gamma(point: Point, factor: float) -> tuple[Line, float]:
    """Along the ridge the best C falls as gamma rises. The climb starts a step below that."""
    return _with_gamma(point.line, point.line.kernel.gamma * factor), point.C / (1 if factor < 1 else factor**2)


def _scale_epsilon(point: Point, factor: float) -> tuple[Line, float]:
    return point.line._replace(epsilon=point.line.epsilon * factor), point.C / 4


def _higher(*points: Point | None) -> Point | None:
    """The first of the best."""
    return max((point for point in points if point is not None), key=lambda point: point.score, default=None)


def _round(value: float, base: float) -> float:
    if not 1e-290 < value < 1e290:
        raise ValueError("The data's scale puts C or gamma beyond float64. Scale the features (StandardScaler).")
    return float(base) ** round(math.log(value, base))
