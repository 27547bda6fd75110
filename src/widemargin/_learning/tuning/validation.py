"""Cross-validate lines of candidates: one kernel and epsilon, with rising C.

A task's kernel matrix is computed once for all the folds and all of a line. One sweep over a fold's test rows then
scores every C and task together.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, distinct
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.operator import COSTLY, DOUBLE, Operator
from widemargin._kernels.products import FromProducts
from widemargin._learning.calibration import fit_sigmoids
from widemargin._learning.kernel_model import KernelModel, assemble, operator_for
from widemargin._learning.tasks import Terms
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.paths import Path, Stop
from widemargin._learning.tuning.shelf import Shelf
from widemargin._learning.voting import winners
from widemargin._solvers.dual.block import Block, capacity
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Monitor

_MOST_STORED = 4500  # rows; beyond this, cheap kernel values are computed sooner than they are read
_MOST_TERMS = 2_000_000  # coefficients held at once
_strips = Scratch()


class Line(NamedTuple):
    kernel: Kernel
    epsilon: float


@dataclass(eq=False)
class Point:
    """A scored candidate. The arrays have an entry for each split."""

    line: Line
    C: float
    rows: int  # in the sample that it was scored on
    scores: Floats
    supports: Ints
    loss: float  # the held-out hinge or absolute loss, which keeps moving where an accuracy is flat
    bounded: bool
    seconds: float
    held_out: list[Floats] | None  # each split's scores for calibration

    @functools.cached_property
    def score(self) -> float:
        return float(np.nan_to_num(self.scores.mean(), nan=-np.inf, neginf=-np.inf))


# Scores a fold's model, given its sigmoids, its C and line, and its test rows.
Judge = Callable[[KernelModel, Floats, Line, float, Dataset, Ints], float]


@jit
def _add_terms(K: Floats, places: Ints, outputs: Ints, coefficients: Floats, out: Floats) -> None:
    for term in range(len(places)):
        source, target, coefficient = K[places[term]], out[outputs[term]], coefficients[term]
        for k in range(len(target)):
            target[k] += coefficient * source[k]


def _expand(operator: Operator, rows: Ints, terms: Terms, outputs: int, team: Team) -> Floats:
    """(rows, outputs) sums of the terms, whose ``tasks`` here name outputs."""
    support, places = distinct(terms.rows, np.arange(len(operator.reach)))
    out, step = np.empty((len(rows), outputs)), 128 if len(support) < 16_000 else 32
    for top in range(0, len(rows), step):
        some = rows[top : top + step]
        K, sums = _strips.take(len(support) * step, DOUBLE).reshape(-1, step), np.zeros((outputs, len(some)))
        operator.fill(K, 0, support, some, team)
        _add_terms(K, places, terms.tasks, terms.coefficients, sums)
        out[top : top + step] = sums.T
    return out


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
        every = np.arange(len(self.tasks.sizes))
        self.test_stacks = [data.tasks(split.test).stack(every) for split in data.splits]

        probe = ComputedKernel(data.X, Kernel("rbf", 0.0), team)
        self.cost = probe.cost
        budget, count = settings.cache_bytes, len(data.y)
        self._shares_products = device == "cpu" and self.cost > COSTLY and count <= capacity(budget / 2, DOUBLE)
        budget -= 8 * count**2 * self._shares_products
        self.most_stored = max(256, min(capacity(budget, DOUBLE), count if self.cost > COSTLY else _MOST_STORED))
        stored = self.tasks.sizes[self.tasks.sizes <= self.most_stored].max(initial=256)
        self.lanes = int(np.clip(budget // (8 * stored**2), 1, team.size))
        budget -= self.lanes * 8 * stored**2
        self.settings = settings._replace(cache_bytes=max(budget / team.size, 8e6), certify=False, whole_gradient=True)
        self.shelf = Shelf(self.lanes, int(stored))
        self._products: Floats | None = None

    def operator(self, kernel: Kernel) -> Operator:
        if kernel.name == "rbf" and self._shares_products:
            if self._products is None:
                linear = operator_for(self.data.X, Kernel("linear"), None, True, self.team)
                block = Block(linear, len(self.data.y), DOUBLE, None)
                block.load(block.rows, np.arange(len(self.data.y)), self.team)
                self._products = block.K
            if kernel.gamma * self._products.diagonal().max() < 1e6:  # products still hold the distances
                return FromProducts(self._products, kernel)
        return operator_for(self.data.X, kernel, None, True, self.team, self._device)

    def side_by_side(self, count: int, team: Team) -> tuple[Team, Team]:
        lanes = min(self.lanes, count, team.size)
        return team.of(lanes), team.share(lanes)

    def grid(self, lines: list[Line], Cs: list[float], report: Callable[[list[Point]], None]) -> None:
        """Score every C on every line, or as many as the time allows."""
        outer, inner = self.side_by_side(len(lines) if len(self.tasks.sizes) < self.lanes * 4 else 1, self.team)
        step = max(1, _MOST_TERMS // (int(self.tasks.sizes.sum()) * len(self.data.splits)))
        self.operator(lines[0].kernel)  # the shared products get the whole team

        def follow(line: Line) -> None:
            walk = None
            for at in range(0, len(Cs), step):
                if not self.monitor.expired:
                    walk = walk or Walk(self, line)
                    report(walk.advance(Cs[at : at + step], inner))

        outer.map(follow, lines)

    def solve(self, walk: "Walk", Cs: list[float], team: Team) -> list[list[list[Stop]]]:
        """Take a walk's next steps here. A cluster's validation takes them elsewhere."""
        return walk.solve(Cs, team)

    def sigmoids(self, held_out: list[Floats], without: int | None = None) -> Floats:
        """Each task's sigmoid from the held-out scores, leaving out one split's if there are others."""
        chosen = [at for at in range(len(held_out)) if at != without] or [0]
        stacks, tests = [self.test_stacks[at] for at in chosen], [self.data.splits[at].test for at in chosen]
        tasks = np.concatenate([stack.each(stack.tasks) for stack in stacks])
        order = tasks.argsort(kind="stable")
        weights = [self.data.calibration_weights[test[stack.rows]] for stack, test in zip(stacks, tests, strict=True)]
        columns = [held_out[at] for at in chosen], [stack.y for stack in stacks], weights
        scores, y, weight = (np.concatenate(column)[order] for column in columns)
        return fit_sigmoids(scores, y, weight, tasks[order].searchsorted(np.arange(len(self.tasks.sizes) + 1)))


class _Fold(NamedTuple):
    """One split's outcome at one C."""

    terms: Terms
    intercepts: Floats
    own_scores: Floats  # each task's, on its own held-out rows
    score: float
    loss: float
    support: int


class Walk:
    """A line's paths, one for each task and split."""

    def __init__(self, validation: Validation, line: Line) -> None:
        self._validation, self.line = validation, line
        self._operator = validation.operator(line.kernel)
        self.paths: dict[int, list[Path]] = {}

    def advance(self, Cs: list[float], team: Team) -> list[Point]:
        """Score these values of C. If the time runs out first, none is returned."""
        validation, began = self._validation, time.perf_counter()
        data, stops = validation.data, validation.solve(self, Cs, team)
        if validation.monitor.expired:
            return []

        alone = team.share(min(team.size, len(data.splits)))
        folds = team.map(lambda at: self._score(at, [task[at] for task in stops], alone), range(len(data.splits)))
        seconds, points = (time.perf_counter() - began) / len(Cs) / len(folds), []
        for k, C in enumerate(Cs):
            own = [fold[k] for fold in folds]
            held_out = [fold.own_scores for fold in own] if validation.calibrated else None
            scores = [
                fold.score if validation.judge is None else self._judge(at, fold, C, held_out)
                for at, fold in enumerate(own)
            ]
            bounded = any(split[k].bounded for task in stops for split in task)
            supports, loss = np.array([fold.support for fold in own]), sum(fold.loss for fold in own) / len(own)
            points.append(
                Point(self.line, C, len(data.y), np.array(scores), supports, loss, bounded, seconds, held_out)
            )
        return points

    def solve(self, Cs: list[float], team: Team) -> list[list[list[Stop]]]:
        """The solutions by task, split and C."""
        sizes = self._validation.tasks.sizes
        outer, inner = self._validation.side_by_side(len(sizes), team)
        order = np.argsort(-sizes, kind="stable").tolist()
        solved = dict(zip(order, outer.map(lambda task: self._solve(task, Cs, inner), order), strict=True))
        return [solved[task] for task in range(len(sizes))]

    def _solve(self, task: int, Cs: list[float], team: Team) -> list[list[Stop]]:
        validation, monitor = self._validation, self._validation.monitor
        if monitor.expired:
            return []
        if task not in self.paths:
            stack, unit = validation.tasks.stack(np.array([task])), validation.data.formulation(1.0, self.line.epsilon)
            problems = (
                unit.pose(stack.y, split.weights[stack.rows], stack.starts, validation.tol)
                for split in validation.data.splits
            )
            self.paths[task] = [Path(problem, stack.rows) for problem in problems]
        paths = self.paths[task]
        rows = paths[0].rows
        alone = team.share(min(team.size, len(paths)))
        outer = team if len(rows) > 200 else team.of(1)  # tiny solves would only contend for the GIL

        def follow(kernel: Floats | Operator) -> list[list[Stop]]:
            return outer.map(
                lambda path: [path.advance(C, kernel, validation.settings, monitor, alone) for C in Cs], paths
            )

        if len(rows) > validation.most_stored:
            return follow(self._operator)
        with validation.shelf.borrow((self.line.kernel, task), self._operator, rows, team) as K:
            return follow(K)

    def _score(self, at: int, stops: list[list[Stop]], team: Team) -> list[_Fold]:
        """Score one split's test rows, at each C. ``stops`` is by task and then C."""
        data, stack = self._validation.data, self._validation.test_stacks[at]
        test, count = data.splits[at].test, len(stops)
        by_C = []
        for row in zip(*stops, strict=True):
            rows = np.concatenate([stop.support for stop in row])
            tasks = np.arange(count).repeat([len(stop.support) for stop in row])
            by_C.append(
                (
                    Terms(tasks, rows, np.concatenate([stop.coefficients for stop in row])),
                    np.array([stop.intercept for stop in row]),
                )
            )
        shifted = [terms._replace(tasks=terms.tasks + k * count) for k, (terms, _) in enumerate(by_C)]
        sums = _expand(
            self._operator, test, Terms(*map(np.concatenate, zip(*shifted, strict=True))), count * len(by_C), team
        )

        y, weights, folds = data.y[test], data.weights[test], []
        for k, (terms, intercepts) in enumerate(by_C):
            scores = sums[:, k * count : (k + 1) * count] + intercepts
            own = scores[stack.rows, stack.each(stack.tasks)]
            if data.classes:
                score = _mean(winners(scores, data.classes, data.one_vs_one) == y, weights)
                loss = _mean(np.maximum(0, 1 - stack.y * own), data.calibration_weights[test[stack.rows]])
            else:
                error, spread = _mean((y - own) ** 2, weights), _mean((y - _mean(y, weights)) ** 2, weights)
                # R^2 is undefined on one row. Against the variance of all the rows, the folds' mean is the pooled R^2.
                spread = spread if len(y) > 1 else float(data.y.var())
                score, loss = 1 - error / spread if spread else float(not error), _mean(np.abs(y - own), weights)
            support = int(np.count_nonzero(np.bincount(terms.rows)))
            folds.append(_Fold(terms, intercepts, own, score, loss, support))
        return folds

    def _judge(self, at: int, fold: _Fold, C: float, held_out: list[Floats] | None) -> float:
        validation, data = self._validation, self._validation.data
        assert validation.judge is not None
        arranged = validation.tasks.arrange(fold.terms)
        model = assemble(data.X, self.line.kernel, self._operator, *arranged, fold.intercepts, True, validation.tol)
        sigmoids = np.empty((0, 0)) if held_out is None else validation.sigmoids(held_out, without=at)
        return validation.judge(model, sigmoids, self.line, C, data, data.splits[at].test)


def _mean(values: Floats, weights: Floats) -> float:
    return float((values * weights).sum() / weights.sum())
