"""Cross-validate lines of candidates: one kernel and epsilon, with rising C.

A task's kernel matrix is computed once for all the folds and all of a line.
"""

import functools
import time
from collections.abc import Callable, Sequence

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.operator import COSTLY, DOUBLE, Operator
from widemargin._kernels.products import FromProducts
from widemargin._learning.calibration import fit_sigmoids
from widemargin._learning.kernel_model import KernelModel, assemble, operator_for
from widemargin._learning.training import Job, train
from widemargin._learning.tuning.candidates import Line, Point
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.paths import Path, Solved, Stop
from widemargin._learning.tuning.scoring import HeldOut, Marks, smoothed_accuracy
from widemargin._learning.tuning.shelf import Shelf
from widemargin._solvers.dual.block import Block, capacity
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Monitor

_MOST_STORED = 4500  # rows; beyond this, cheap kernel values are computed sooner than they are read
_MOST_TERMS = 2_000_000  # coefficients held at once
_MANY_TASKS, _SMALL_TASK = 6, 150  # from this many tasks, of under this many rows, Python is most of a path's cost


# Scores a fold's model, given its sigmoids, its C and line, and its test rows.
Judge = Callable[[KernelModel, Floats, Line, float, Dataset, Ints], float]


class Validation:
    """Without a ``judge`` the score is the accuracy or R^2. ``calibrated`` keeps the held-out scores."""

    def __init__(
        self,
        data: Dataset,
        judge: Judge | None,
        calibrated: bool,
        tol: float,
        settings: Settings,
        monitor: Monitor,
        team: Team,
        device: str,
    ) -> None:
        self.data, self.judge, self.calibrated, self.tol = data, judge, calibrated, tol
        self.monitor, self.team, self._device = monitor, team, device
        self.tasks = data.tasks()
        self.tests = [HeldOut(data, split.test) for split in data.splits]

        probe = ComputedKernel(data.X, Kernel("rbf", 0.0), team)
        self.cost = probe.cost
        budget, count = settings.cache_bytes, len(data.y)
        self._shares_products = device == "cpu" and self.cost > COSTLY and count <= capacity(budget / 2, DOUBLE)
        budget -= 8 * count**2 * self._shares_products
        self._path_bytes = self.tasks.sizes.cumsum() * (Path.ROW_BYTES * len(data.splits))
        keepable = int(self._path_bytes[self._path_bytes <= budget / 2].max(initial=0))
        self._path_budget = min(budget / 2, keepable * team.size)
        budget -= self._path_budget
        self.most_stored = max(256, min(capacity(budget, DOUBLE), count if self.cost > COSTLY else _MOST_STORED))
        stored = self.tasks.sizes[self.tasks.sizes <= self.most_stored].max(initial=256)
        self.lanes = int(np.clip(budget // (8 * stored**2), 1, team.size))
        budget -= self.lanes * 8 * stored**2
        self.settings = settings._replace(cache_bytes=max(budget / team.size, 8e6), certify=False, whole_gradient=True)
        self.shelf = Shelf(self.lanes, int(stored))
        self._products: Floats | None = None

    def operator(self, kernel: Kernel) -> Operator:
        if kernel.name in ("linear", "rbf") and self._shares_products:
            if self._products is None:
                block = Block(self.linear, len(self.data.y), DOUBLE, None)
                block.load(block.rows, np.arange(len(self.data.y)), self.team)
                self._products = block.K
            # Beyond this, the products no longer hold the distances.
            if kernel.name == "linear" or kernel.gamma * self._products.diagonal().max() < 1e6:
                return FromProducts(self._products, kernel)
        if kernel.name == "linear":
            return self.linear
        return operator_for(self.data.X, kernel, None, True, self.team, self._device)

    @functools.cached_property
    def linear(self) -> Operator:
        """The linear kernel of the centred rows."""
        return operator_for(self.data.X, Kernel("linear"), None, True, self.team, self._device)

    def kept_tasks(self, walks: int) -> int:
        """For how many tasks each of these walks may keep its paths. The other tasks start afresh at each step."""
        return int(self._path_bytes.searchsorted(self._path_budget / walks, "right"))

    def side_by_side(self, count: int, team: Team) -> tuple[Team, Team]:
        return team.side_by_side(min(self.lanes, count, team.size))

    def grid(self, lines: list[Line], Cs: list[float], report: Callable[[list[Point]], None]) -> None:
        """Score every C on every line, or as many as the time allows."""
        outer, inner = self.side_by_side(len(lines) if len(self.tasks.sizes) < self.lanes * 4 else 1, self.team)
        step = max(1, _MOST_TERMS // (int(self.tasks.sizes.sum()) * len(self.data.splits)))
        self.operator(lines[0].kernel)  # the shared products get the whole team

        def follow(line: Line) -> None:
            walk = None
            for at in range(0, len(Cs), step):
                if not self.monitor.expired:
                    walk = walk or Walk(self, line, outer.size)
                    report(walk.advance(Cs[at : at + step], inner))

        outer.map(follow, lines)

    def solve(self, walk: "Walk", Cs: list[float], team: Team) -> list[list[Solved]]:
        """Take a walk's next steps here. A cluster's validation takes them elsewhere."""
        return walk.solve(Cs, team)

    def sigmoids(self, held_out: list[Floats], without: int | None = None) -> Floats:
        """Each task's sigmoid from the held-out scores, leaving out one split's if there are others."""
        pieces = []
        for at in [at for at in range(len(held_out)) if at != without] or [0]:
            test = self.tests[at]
            pieces.append((test.tasks, held_out[at], test.targets, self.data.calibration_weights[test.rows]))
        tasks, scores, y, weights = (np.concatenate(column) for column in zip(*pieces, strict=True))
        order = tasks.argsort(axis=None, kind="stable")
        starts = tasks.take(order).searchsorted(np.arange(len(self.tasks.sizes) + 1))
        return fit_sigmoids(scores.take(order), y.take(order), weights[order // tasks.shape[1]], starts)


class Walk:
    """A line's candidates, each solved from the last where that pays. ``paths`` is keyed by task and split."""

    def __init__(self, validation: Validation, line: Line, walks: int = 1) -> None:
        """``walks`` is how many run at once, and so share the memory for paths."""
        self._validation, self.line, self.kept_tasks = validation, line, validation.kept_tasks(walks)
        self._operator = validation.operator(line.kernel)
        self.paths: dict[tuple[int, int], Path] = {}

    def advance(self, Cs: list[float], team: Team) -> list[Point]:
        """Score these values of C. If the time runs out first, none is returned."""
        validation, began = self._validation, time.perf_counter()
        solved, tests = validation.solve(self, Cs, team), validation.tests
        if validation.monitor.expired:
            return []
        outer = team if validation.tasks.sizes.sum() > 1000 else team.of(1)
        alone = team.share(min(outer.size, len(tests)))
        marks = outer.map(lambda at: tests[at].mark(solved[at], self._operator, alone), range(len(tests)))
        seconds = (time.perf_counter() - began) / len(Cs) / len(tests)
        by_C = zip(Cs, zip(*solved, strict=True), zip(*marks, strict=True), strict=True)
        return [self._point(*each, seconds) for each in by_C]

    def _point(self, C: float, models: Sequence[Solved], marks: Sequence[Marks], seconds: float) -> Point:
        validation, data = self._validation, self._validation.data
        held_out = [each.own_scores for each in marks] if validation.calibrated else None
        if validation.judge is None:
            scores = [each.score for each in marks]
        else:
            scores = [self._judge(at, model, C, held_out) for at, model in enumerate(models)]
        smoothed = None
        if data.classes and validation.judge is None:
            weights = np.concatenate([test.weights for test in validation.tests])
            smoothed = smoothed_accuracy(np.concatenate([each.margins for each in marks]), weights)
        return Point(
            self.line,
            C,
            rows=len(data.y),
            scores=np.array(scores),
            smoothed=smoothed,
            supports=np.array([np.count_nonzero(np.bincount(model.terms.rows)) for model in models]),
            loss=sum(each.loss for each in marks) / len(marks),
            bounded=any(model.bounded for model in models),
            seconds=seconds,
            held_out=held_out,
        )

    def solve(self, Cs: list[float], team: Team) -> list[list[Solved]]:
        """The solutions by split and C."""
        validation, sizes = self._validation, self._validation.tasks.sizes
        if len(sizes) >= _MANY_TASKS and sizes.mean() < _SMALL_TASK:
            outer, inner = validation.side_by_side(len(validation.data.splits), team)
            return outer.map(lambda split: self._solve_together(split.weights, Cs, inner), validation.data.splits)
        outer, inner = validation.side_by_side(len(sizes), team)
        order = np.argsort(-sizes, kind="stable").tolist()
        stops = dict(zip(order, outer.map(lambda task: self._follow(task, Cs, inner), order), strict=True))
        if validation.monitor.expired:
            return []
        by_split = zip(*(stops[task] for task in range(len(sizes))), strict=True)
        return [[Solved.of(at_C) for at_C in zip(*split, strict=True)] for split in by_split]

    def _solve_together(self, weights: Floats, Cs: list[float], team: Team) -> list[Solved]:
        """Train as a plain fit does. For many small tasks, its compiled batches save more than warm starts would."""
        validation, solved = self._validation, list[Solved]()
        for C in Cs:
            if validation.monitor.expired:
                break
            if solved and not solved[-1].bounded:
                solved.append(solved[-1])
                continue
            formulation = validation.data.formulation(C, self.line.epsilon)
            job = Job(self._operator, formulation, validation.tasks, weights, validation.tol, validation.settings)
            trained = train(job, validation.monitor, team)
            bounded = bool((np.abs(trained.coefficients) >= C * weights[trained.term_rows]).any())
            solved.append(Solved(trained.terms, trained.intercepts, bounded))
        return solved

    def _follow(self, task: int, Cs: list[float], team: Team) -> list[list[Stop]]:
        """One task's solutions, by split and C."""
        validation, monitor = self._validation, self._validation.monitor
        if monitor.expired:
            return []
        splits, stack = validation.data.splits, validation.tasks.stack(np.array([task]))
        unit = validation.data.formulation(1.0, self.line.epsilon)
        alone = team.share(min(team.size, len(splits)))
        outer = team if len(stack.rows) > 200 else team.of(1)  # tiny solves would only contend for the GIL

        def follow(at: int, kernel: Floats | Operator) -> list[Stop]:
            path = self.paths.get((task, at))
            if path is None:
                path = Path(
                    unit.pose(stack.y, splits[at].weights[stack.rows], stack.starts, validation.tol), stack.rows
                )
                if task < self.kept_tasks:
                    self.paths[task, at] = path
            return [path.advance(C, kernel, validation.settings, monitor, alone) for C in Cs]

        if len(stack.rows) > validation.most_stored:
            return outer.map(lambda at: follow(at, self._operator), range(len(splits)))
        with validation.shelf.borrow((self.line.kernel, task), self._operator, stack.rows, team) as K:
            return outer.map(lambda at: follow(at, K), range(len(splits)))

    def _judge(self, at: int, solved: Solved, C: float, held_out: list[Floats] | None) -> float:
        validation, data = self._validation, self._validation.data
        assert validation.judge is not None
        arranged = validation.tasks.arrange(solved.terms)
        operator = validation.linear if self.line.is_linear else self._operator  # it knows the rows' centre
        model = assemble(data.X, self.line.kernel, operator, *arranged, solved.intercepts, True, validation.tol)
        sigmoids = np.empty((0, 0)) if held_out is None else validation.sigmoids(held_out, without=at)
        return validation.judge(model, sigmoids, self.line, C, data, data.splits[at].test)
