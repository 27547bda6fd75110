"""Solve all the tasks of one model: small ones in batches on a shared Gram matrix, large ones side by side."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import SCRATCH_BYTES, Floats, Ints, Scratch, release_scratch
from widemargin._compute.threads import Team
from widemargin._kernels.computed import TOO_LARGE
from widemargin._kernels.operator import COSTLY, DOUBLE, Operator, Subset
from widemargin._learning.calibration import FOLDS, fit_sigmoids
from widemargin._learning.formulations import Formulation
from widemargin._learning.tasks import Stack, Tasks, Terms
from widemargin._learning.warm_start import ByTask, WarmStart
from widemargin._solvers.cluster.dual import solve_on_cluster
from widemargin._solvers.cluster.kernel import ClusterKernel
from widemargin._solvers.dual.batch import Gram, solve_batch
from widemargin._solvers.dual.block import Block
from widemargin._solvers.dual.decomposition import Settings, first_precision, solve
from widemargin._solvers.dual.problem import Problem, Solutions, Start
from widemargin._solvers.monitor import Monitor, Status

_PART = 700  # rows; the Gram matrix of two parts fits a thread's scratch
_ONE_BLOCK = 2200  # rows up to which a cheap kernel's whole matrix costs less than choosing blocks does
_STACK = 1 << 18  # the most rows stacked at once
_grams = Scratch()
_FOLD_TOL = 0.05  # held-out scores need far fewer digits than the model


class Job(NamedTuple):
    """``folds`` asks for calibration, and gives the fold in which each row is held out, or -1 for none."""

    operator: Operator
    formulation: Formulation
    tasks: Tasks
    weights: Floats
    tol: float
    settings: Settings
    folds: Ints | None = None
    warm: WarmStart | None = None
    gradients: ByTask | None = None  # is filled in with each row's K c and its doubt


class Trained(NamedTuple):
    """Apart from the fields of ``Terms``, each has an entry for each of ``tasks``."""

    term_tasks: Ints
    term_rows: Ints
    coefficients: Floats
    tasks: Ints
    intercepts: Floats
    units: Floats
    gaps: Floats
    steps: Ints
    statuses: Ints
    sigmoids: Floats  # (tasks, 2), or (tasks, 0) without calibration

    @property
    def terms(self) -> Terms:
        return Terms(*self[:3])


def train(job: Job, monitor: Monitor, team: Team) -> Trained:
    sizes = job.tasks.sizes
    small = sizes <= (2 * _PART if job.operator.cost > COSTLY else _PART)
    runner = _Runner(job, monitor)
    try:
        parts = runner.batches(small.nonzero()[0], team) if small.any() else []
        if not small.all():
            large = np.flatnonzero(~small)
            parts += runner.singles(large[np.argsort(-sizes[large], kind="stable")], team)
    finally:
        release_scratch()
    if len(parts) == 1:
        return parts[0]
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    order = fields[3].argsort()
    return Trained(*fields[:3], *(field[order] for field in fields[3:]))


class _Runner:
    def __init__(self, job: Job, monitor: Monitor) -> None:
        self.job, self.monitor, self.settings = job, monitor, job.settings
        self.done = itertools.count(1)

    def _lanes(self, count: int, team: Team) -> tuple[Team, Team]:
        """A team to run ``count`` jobs side by side, and the team for each. The lanes divide the cache."""
        lanes = 1
        if count > 2 and self.job.operator.concurrent:
            lanes = max(1, min(team.size, count // 2, int(self.job.settings.cache_bytes // SCRATCH_BYTES) + 2))
        self.settings = self.job.settings._replace(cache_bytes=self.job.settings.cache_bytes / lanes)
        return team.side_by_side(lanes)

    def singles(self, tasks: Ints, team: Team) -> list[Trained]:
        outer, inner = self._lanes(len(tasks), team)
        return outer.map(lambda at: self._single(tasks[at : at + 1], inner), range(len(tasks)))

    def _single(self, task: Ints, team: Team) -> Trained:
        stack, operator, gram = self.job.tasks.stack(task), self.job.operator, None
        if len(stack.rows) <= _ONE_BLOCK and operator.cost < COSTLY:
            block = Block(operator, len(stack.rows), first_precision(operator, self.job.tol, self.settings), _grams)
            block.load(block.rows, stack.rows, team, may_defer=True)
            gram = Gram(block.K, stack.rows[:0], block.deferred)
        return self._learn(stack, gram, team)

    def batches(self, tasks: Ints, team: Team) -> list[Trained]:
        parts, homes = self.job.tasks.partition(_PART)
        if len(parts) == 1 and len(parts[0]) <= 2 * _PART:
            return self._batches_from(parts, 0, {0: tasks}, team)
        meetings: dict[int, dict[int, list[int]]] = {}
        for task, (first, second) in zip(tasks.tolist(), homes[tasks].tolist(), strict=True):
            meetings.setdefault(first, {}).setdefault(second, []).append(task)
        outer, inner = self._lanes(len(meetings), team)
        results = outer.map(lambda first: self._batches_from(parts, first, meetings[first], inner), list(meetings))
        return list(itertools.chain(*results))

    def _batches_from(self, parts: list[Ints], first: int, meetings: dict, team: Team) -> list[Trained]:
        """The tasks between one part and each of several others. The first part's own block is computed once."""
        own = parts[first]
        most = len(own) + max(len(parts[second]) * (second != first) for second in meetings)
        block = Block(self.job.operator, most, DOUBLE, _grams)
        places, results = np.empty(len(self.job.weights), np.int64), []
        for second, tasks in meetings.items():
            other = own[:0] if second == first else parts[second]
            if len(block.rows):
                block.load(np.arange(len(own)), other, team)
            else:
                block.load(own[:0], np.concatenate([own, other]), team)
            places[block.rows] = np.arange(len(block.rows))
            step = max(1, _STACK // len(block.rows))
            for at in range(0, len(tasks), step):
                stack = self.job.tasks.stack(np.asarray(tasks[at : at + step]))
                results.append(self._learn(stack, Gram(block.K, places[stack.rows]), team))
        return results

    def _solve(
        self, stack: Stack, problem: Problem, gram: Gram | None, settings: Settings, team: Team, start: Start | None
    ) -> Solutions:
        """Solve a stack on its Gram matrix if it has one, and otherwise its one task by the general solver."""
        operator = self.job.operator
        if gram is not None:
            return solve_batch(operator, stack.rows, gram, stack.starts, problem, settings, self.monitor, team, start)
        return self._solve_rows(stack.rows, problem, settings, team, start)

    def _solve_rows(self, rows: Ints, problem: Problem, settings: Settings, team: Team, start: Any) -> Solutions:
        operator = self.job.operator
        if isinstance(operator, ClusterKernel):
            return solve_on_cluster(operator, rows, problem, settings, self.monitor, team, start)
        whole = len(rows) == len(operator.reach)
        return solve(operator if whole else Subset(operator, rows), problem, settings, self.monitor, team, start)

    def _learn(self, stack: Stack, gram: Gram | None, team: Team) -> Trained:
        job, formulation = self.job, self.job.formulation
        weights = job.weights[stack.rows]
        settings = self.settings._replace(whole_gradient=job.folds is not None or job.gradients is not None)
        while True:
            problem = formulation.pose(stack.y, weights, stack.starts, job.tol)
            start = None if job.warm is None else job.warm.start(stack, problem)
            solved = self._solve(stack, problem, gram, settings, team, start)
            units = formulation.unit(solved.levels)
            if not solved.statuses.any() and solved.targets.all():
                break
            if (solved.statuses == Status.UNBOUNDED).any():
                raise ValueError(formulation.hopeless if formulation.price == np.inf else TOO_LARGE)
            lost = (solved.statuses == Status.PRECISION) & ~(solved.gaps < 0.1 * units)
            lost |= (solved.statuses <= Status.PRECISION) & (solved.targets == 0)
            if not lost.any() or (eased := formulation.eased(lost)) is None:
                break
            formulation = eased
        if formulation is not job.formulation:
            np.maximum(solved.statuses, Status.NO_MARGIN, out=solved.statuses)

        sigmoids = np.empty((len(units), 0))
        if job.folds is not None:
            scores = self._held_out_scores(stack, formulation, problem, solved, gram, job.folds[stack.rows], team)
            sigmoids = fit_sigmoids(scores, stack.y, weights, stack.starts)

        coefficients = solved.beta.sum(axis=1) / stack.each(units)
        used = coefficients.nonzero()[0]
        intercepts = formulation.intercept(solved.levels, solved.targets) / units
        if len(job.tasks.sizes) > 1:
            self.monitor.show(solved=f"{max(next(self.done) for _ in units)}/{len(job.tasks.sizes)}")
        terms = Terms(stack.each(stack.tasks)[used], stack.rows[used], coefficients[used])
        if job.gradients is not None:
            job.gradients.record(stack, problem.p - solved.g, solved.doubt)
        facts = intercepts, units, solved.gaps / units, solved.steps, solved.statuses, sigmoids
        return Trained(*terms, stack.tasks, *facts)

    def _held_out_scores(
        self,
        stack: Stack,
        formulation: Formulation,
        problem: Problem,
        solved: Solutions,
        gram: Gram | None,
        folds: Ints,
        team: Team,
    ) -> Floats:
        """Each row's score from a model that left its fold out, and that started from the full model."""
        job, weights = self.job, self.job.weights[stack.rows]
        settings, sums = self.settings._replace(certify=False), problem.p - solved.g

        def scores_of(solved: Solutions, sums: Floats, rows: Any) -> Floats:
            intercepts, units = formulation.intercept(solved.levels, solved.targets), formulation.unit(solved.levels)
            return (sums + stack.each(intercepts)[rows]) / stack.each(units)[rows]

        scores = scores_of(solved, sums, slice(None))
        if gram is None:
            # Leaving a fold out moves the margin too little to reach the rows that are far outside it.
            count = min(len(scores), 2 * int(np.count_nonzero(solved.beta)) + 2000)
            near = np.sort(np.argpartition(stack.y * scores, count - 1)[:count])
            near = np.union1d(near, solved.beta.nonzero()[0])
            start = Start(solved.beta[near], sums[near], solved.doubt[near])
        for fold in range(FOLDS):
            if not len(held := np.flatnonzero(folds == fold)):
                continue
            rest = formulation.pose(stack.y, weights * (folds != fold), stack.starts, max(job.tol, _FOLD_TOL))
            if gram is None:
                rest = rest._replace(p=rest.p[near], lo=rest.lo[near], hi=rest.hi[near])
                refit = self._solve_rows(stack.rows[near], rest, settings, team, start)
                change = (refit.beta - start.beta).sum(axis=1)
                moved = change.nonzero()[0]
                shift = job.operator.times(
                    stack.rows[held], stack.rows[near[moved]], change[moved], job.operator.dtype, team
                )
                scores[held] = scores_of(refit, sums[held] + shift.values, held)
            else:
                refit = self._solve(stack, rest, gram, settings._replace(whole_gradient=True), team, Start(solved.beta))
                scores[held] = scores_of(refit, (rest.p - refit.g)[held], held)
        return scores
