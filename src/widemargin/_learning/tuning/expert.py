"""The candidates that an expert would try.

The expert walks C upwards until the held-out results stop improving, then moves gamma while that helps, following
the ridge along which a smaller gamma needs a larger C. Large data is searched on growing samples.
"""

import math
from collections.abc import Callable

import numpy as np

from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import operator_for
from widemargin._learning.tuning.candidates import Ledger, Line, Point, Space
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.validation import Validation, Walk

SAMPLED_CLASSES = 24
_SMALLEST_SAMPLE = 500
_DEAREST_PASS = 1.2e8  # nanoseconds for rows x support vectors kernel values; larger samples are not searched
_LOWEST_C, _MODEST_C, _HIGHEST_C = 4.0**-5, 4.0**3, 4.0**10  # as multiples of the natural C

Start = tuple[Line, float]  # a line, and the C at which to join it
Move = Callable[[Point, float], Start]  # where to try next, from a point and a factor


def explore_some_classes(
    space: Space, data: Dataset, validate: Callable[[Dataset], Validation], ledger: Ledger, seed: int
) -> tuple[Validation, Start]:
    """Like ``explore``, where the pairs of classes are so many that a few of them must stand for the rest.

    Return a validation of all the classes, and the winner, which has yet to be scored on it.
    """
    some = data.with_fewer_classes(SAMPLED_CLASSES, seed)
    validation, start = explore(space, some, validate, ledger, seed)
    if ledger.points:
        start = (best := ledger.best()).line, best.C
    # Each class gets about the rows that it had, and the sample is the largest, so that its point is the best.
    growth = max(2, len(data.y) / len(some.y))
    return validate(data.sample(math.ceil(growth * len(validation.data.y)), seed)), start


def explore(
    space: Space, data: Dataset, validate: Callable[[Dataset], Validation], ledger: Ledger, seed: int
) -> tuple[Validation, Start]:
    """Search samples that grow fourfold, each around the last one's best.

    Return the validation of the last sample that anything was scored on, and the candidate that came first.
    """
    sizes = [len(data.y)]
    while sizes[0] // 4 >= max(_SMALLEST_SAMPLE, 30 * data.classes):
        sizes.insert(0, sizes[0] // 4)
    validation = validate(data.sample(sizes[0], seed))
    starts = natural = [_natural(validation, kernel) for kernel in space.kernels]
    natural_C = {line.kernel.name: C for line, C in natural}
    for size in sizes:
        coarse, earlier = size == sizes[0], validation.data
        if not coarse:
            validation = validate(data.sample(size, seed))
        stage = _Stage(space, validation, ledger, natural_C, coarse, whole=size == sizes[-1])
        bests = [best for start in starts if (best := stage.tune(*start))]
        if not bests:  # the time ran out
            return validate(earlier), natural[0]
        top = max(bests, key=lambda point: point.merit)
        bests = [point for point in bests if _may_catch_up(point, top)]
        starts = [(point.line, point.C / 4) for point in bests]
        supports = max(point.supports.mean() for point in bests)
        if validation.monitor.expired or 16 * size * supports * validation.cost > _DEAREST_PASS:
            break
    return validation, natural[0]


def _may_catch_up(point: Point, top: Point) -> bool:
    """A linear model that trails on a sample only falls further behind. Other kernels gain more from more rows."""
    return point.rivals(top) or (not point.line.is_linear and point.merit >= top.merit - 4 * top.error)


def _natural(validation: Validation, kernel: Kernel) -> Start:
    """Where to start: a kernel as wide as the data, and a C at which one row's pull is about one margin."""
    data, centred = validation.data, kernel.name in ("linear", "rbf")
    linear = validation.linear if centred else operator_for(data.X, Kernel("linear"), None, False, validation.team)
    spread = float(np.average(linear.reach**2, weights=data.weights)) or 1.0
    C = _round(data.scale / float(data.weights.mean()) / (spread if kernel.name == "linear" else 1), 4)
    line = Line(kernel, 0.0 if data.classes else _round(data.scale / 8, 2))
    return line if line.is_linear else line.with_gamma(_round(1 / spread, 2)), C


class _Stage:
    """The search of one sample. The ``coarse`` one comes first, and the ``whole`` one has all the rows."""

    def __init__(
        self,
        space: Space,
        validation: Validation,
        ledger: Ledger,
        natural_C: dict[str, float],
        coarse: bool,
        whole: bool,
    ) -> None:
        self._space, self._validation, self._ledger = space, validation, ledger
        self._natural_C, self._coarse, self._whole = natural_C, coarse, whole
        self._rows = len(validation.data.y)

    def tune(self, line: Line, C: float) -> Point | None:
        """The best point for this kind of kernel: over gamma first, then over epsilon. None if there is no time."""
        gammas, epsilons = self._space.gammas, self._space.epsilons
        if epsilons:
            line = line._replace(epsilon=min(epsilons, key=lambda epsilon: abs(epsilon - line.epsilon)))
        if line.is_linear or (gammas and not self._coarse):
            best = self._climb(line, C, downwards=True)
        elif gammas:
            best = _higher(*(self._climb(line.with_gamma(gamma), C, downwards=True) for gamma in gammas))
        else:
            best = self._survey(line, C) if self._coarse else self._climb(line, C)
            if self._whole or not self._coarse:
                best = self._slide(best, _scale_gamma, 2)
        if best is None or self._validation.data.classes:
            return best
        if epsilons:
            return _higher(best, *(self._climb(best.line._replace(epsilon=value), best.C / 4) for value in epsilons))
        return self._slide(best, _scale_epsilon, 4 if self._coarse else 2)

    def _survey(self, line: Line, C: float) -> Point | None:
        """Find gamma roughly, with C held down: a huge C can stand in for a narrower kernel, but slowly and badly."""
        best = self._climb(line, C, downwards=True, ceiling=_MODEST_C)
        # Data with fine detail leaves all wide kernels equally useless, so no step from one shows the way.
        if line.kernel.name == "rbf" and (fine := self._finest_gamma()) >= 16 * line.kernel.gamma:
            best = _higher(best, self._climb(line.with_gamma(fine), C, ceiling=_MODEST_C))
        best = self._slide(best, _scale_gamma, 4, _MODEST_C)
        return best and self._climb(best.line, best.C)

    def _slide(self, start: Point | None, move: Move, step: float, ceiling: float = _HIGHEST_C) -> Point | None:
        """Multiply a parameter by ``step`` for as long as that helps, or failing that divide it."""
        if start is None:
            return None
        best = start
        for factor in (step, 1 / step):
            for _ in range(8):
                point = self._climb(*move(best, factor), ceiling=ceiling)
                # A wider kernel needs a larger C and a slower fit, and more rows favour a narrower one.
                doubt = 0.0 if factor > 1 else best.tie * (1 if self._whole else 2.5)
                if point is None or not point.merit > best.merit + doubt:
                    break
                best = point
            if best is not start:
                break
        return best

    def _finest_gamma(self) -> float:
        """The gamma at which a typical row reaches about its ten nearest neighbours."""
        count, operator = self._rows, self._validation.operator(Kernel("linear"))
        rows, products = np.arange(0, count, count // 64 + 1), np.empty((64, count + 16))
        operator.fill(products, 0, rows, np.arange(count), self._validation.team)
        squares = operator.reach[rows, None] ** 2 + operator.reach**2 - 2 * products[: len(rows), :count]
        reach = float(np.median(np.sort(squares)[:, min(10, count - 1)]))
        return _round(1 / reach, 2) if reach > 1e-9 * squares.max() else 0.0

    def _climb(self, line: Line, C: float, downwards: bool = False, ceiling: float = _HIGHEST_C) -> Point | None:
        """The best point on a line, walking C up from here, and ``downwards`` too if this proves too high.

        On a line that has been walked before, it carries on from the ends.
        """
        points = sorted((point for point in self._ledger.on(self._rows) if point.line == line), key=lambda each: each.C)
        if self._space.Cs:
            return _higher(*(points or self._score(Walk(self._validation, line), self._space.Cs)))

        lowest, highest = (self._natural_C[line.kernel.name] * end for end in (_LOWEST_C, ceiling))
        walk = Walk(self._validation, line)
        while not points or self._rising(points):
            C = 4 * points[-1].C if points else max(lowest, _round(C, 4))
            if highest < C or not (new := self._score(walk, [C])):
                break
            points += new
        while len(points) > 1 and points[0].merit - points[0].tie > max(point.merit for point in points[1:]):
            if lowest >= points[0].C or not (downwards or points[0].merit >= self._leader()):
                break
            if not (new := self._score(Walk(self._validation, line), [points[0].C / 4])):
                break
            points = new + points
        return _higher(*points)

    def _score(self, walk: Walk, Cs: list[float]) -> list[Point]:
        points = [] if self._validation.monitor.expired else walk.advance(Cs, self._validation.team)
        self._ledger.record(points)
        return points

    def _leader(self) -> float:
        return max(point.merit for point in self._ledger.on(self._rows))

    def _rising(self, points: list[Point]) -> bool:
        """Whether a larger C than these points have is worth a try."""
        *earlier, last = points
        if not (earlier and last.bounded):
            return last.bounded
        gain = last.merit - max(point.merit for point in earlier)
        if gain <= last.tie and last.loss > 0.99 * min(point.loss for point in earlier):
            return False
        # Gains shrink as C grows, so a point that trails by several of its own is not going to catch up.
        return gain == 0 or self._leader() - last.merit <= 2 * max(gain, 0) + last.error / 4


def _scale_gamma(point: Point, factor: float) -> Start:
    """Along the ridge the best C falls as gamma rises. The climb starts a step below that."""
    return point.line.with_gamma(point.line.kernel.gamma * factor), point.C / (1 if factor < 1 else 4)


def _scale_epsilon(point: Point, factor: float) -> Start:
    return point.line._replace(epsilon=point.line.epsilon * factor), point.C / 4


def _higher(*points: Point | None) -> Point | None:
    """The first of the best."""
    return max((point for point in points if point is not None), key=lambda point: point.merit, default=None)


def _round(value: float, base: float) -> float:
    if not 1e-290 < value < 1e290:
        raise ValueError("The data's scale puts C or gamma beyond float64. Scale the features (StandardScaler).")
    return float(base) ** round(math.log(value, base))
