"""The dual solver's shard, merged from one on each worker.

Gradients and active sets stay on the workers. A round takes three round trips, none of which grows with the rows:
a survey of the last block, the nomination of new rows, and the move. A row that moves is sent to every worker once,
and stays there as a column of K. The client keeps beta, from which the workers' state can be built again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Subset
from widemargin._solvers.cluster.crew import Seat, WorkerLost, in_order, surviving
from widemargin._solvers.cluster.kernel import ClusterKernel, OnRows, Recipe, band_of
from widemargin._solvers.dual import optimality
from widemargin._solvers.dual.decomposition import Settings, Solver, first_precision
from widemargin._solvers.dual.optimality import BOTTOM, FREE, LEVEL, TOP
from widemargin._solvers.dual.problem import Problem, Solutions, Start, Tolerance, Variables
from widemargin._solvers.dual.shard import Shard, Shrink, Survey
from widemargin._solvers.dual.starts import has_linear_form, linear_start, suits_linear_solver
from widemargin._solvers.monitor import Monitor


class Standing(NamedTuple):
    """How a worker's active rows stand."""

    summary: Floats
    overflowed: bool
    active: int
    values: int


class Change(NamedTuple):
    """What every worker learns of a move. ``X`` and ``noise`` describe the rows that have not moved before."""

    X: Floats
    noise: Floats
    columns: Ints
    amounts: Floats
    travel: float


class WorkerShard(Shard):
    """An ordinary shard, whose coefficients belong to its operator's guests and not to its own rows."""

    operator: OnRows

    def __init__(self, seat: Seat, recipe: Recipe, rows: Ints, problem: Problem) -> None:
        super().__init__(OnRows(band_of(seat, recipe), rows), problem, None, DOUBLE, seat.team)
        self._X, self._rows, self._guests = seat.X, rows, np.empty(0)

    def _coefficients(self) -> Floats:
        return self._guests.copy()

    def _recompute(self, rows: Ints) -> None:
        support = np.flatnonzero(self._guests)
        self.state.g[rows] = self._problem.p[rows]
        self._update(rows, support, self._guests[support], DOUBLE)
        self.doubt[rows] = 0

    def standing(self) -> Standing:
        overflowed = math.isnan(self.assess()[0])
        return Standing(self.summary, overflowed, self.active_count, self.values)

    def follow(self, rows: Ints, beta: Floats, change: Change) -> None:
        self.state.beta[rows], self._travel = beta, change.travel
        self.operator.band = self.operator.band.admitting(change.X, change.noise)
        self._guests = np.concatenate([self._guests, np.zeros(len(change.X))])
        self._guests[change.columns] += change.amounts
        self._update(self._active, change.columns, change.amounts, self.dtype)

    def report(self, block: Ints, shrink: Shrink | None) -> tuple[Survey, Floats, int]:
        return self.survey(block, shrink), self.state.g[block], self.active_count

    def offer(self, held: Ints, counts: list[int] | None, seed: int) -> tuple[Ints, Floats, Floats]:
        """Nominees, or without ``counts`` all the other active rows; and their gradients and features."""
        rows = self.others(held) if counts is None or not self.active_count else self.nominate(held, counts, seed)
        return rows, self.state.g[rows], self._X[self._rows[rows]]

    def gradients(self) -> Floats:
        return np.column_stack([self.state.g, self.doubt])


def _open(seat: Seat, recipe: Recipe, rows: Ints, problem: Problem) -> Standing:
    seat.work = WorkerShard(seat, recipe, rows, problem)
    return seat.work.standing()


def _call(seat: Seat, summary: Floats, dtype: np.dtype[Any], method: str, alters: bool, *arguments: Any) -> Any:
    shard = seat.work
    shard.summary, shard.dtype = summary, dtype
    result = getattr(shard, method)(*arguments)
    return (result, shard.standing()) if alters else result


class _Task(Subset):
    def error(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any]) -> Floats:
        return self._whole.error(self._rows[rows], self._rows[columns], weights, dtype)


class ClusterShard(Shard):
    """The shard of these ``rows`` of the kernel's. ``state`` has all of beta, but g only for the latest block."""

    def __init__(
        self, kernel: ClusterKernel, rows: Ints, problem: Problem, start: Start | None, dtype: Any, team: Team
    ) -> None:
        self._kernel, self._rows, self._crew = kernel, rows, kernel.crew
        super().__init__(_Task(kernel, rows), problem, start, dtype, team)

    def restart(self, start: Start | None) -> None:
        crew, problem, places = self._crew, self._problem, self._kernel.places[self._rows]
        self._members = crew.owners(places)  # each worker's rows, in the order of its own shard
        self._owner, self._index = np.empty((2, self.count), np.int64)
        requests = []
        for worker, own in enumerate(self._members):
            self._owner[own], self._index[own] = worker, np.arange(len(own))
            part = problem._replace(p=problem.p[own], lo=problem.lo[own], hi=problem.hi[own], totals=0 * problem.totals)
            requests.append((self._kernel.recipe, places[own] - crew.edges[worker], part))
        self._note(crew.ask(_open, requests))
        self._columns, self._guests = np.full(self.count, -1), 0
        self._block: Ints | None = None
        super().restart(start and Start(start.beta))

    def _note(self, standings: Any) -> None:
        self._standings: list[Standing] = list(standings)
        self._actives = np.array([each.active for each in standings])
        self.values = sum(each.values for each in standings)

    def _divide(self, rows: Ints) -> list[Ints]:
        return self._crew.owners(self._crew.edges[self._owner[rows]])

    def _ask(self, method: str, arguments: list[tuple[Any, ...]], alters: bool = False) -> Any:
        return self._crew.ask(_call, [(self.summary, self.dtype, method, alters, *own) for own in arguments])

    def _alter(self, method: str, arguments: list[tuple[Any, ...]]) -> bool:
        results, standings = zip(*self._ask(method, arguments, alters=True), strict=True)
        self._note(standings)
        return any(results)

    @property
    def active_count(self) -> int:
        return int(self._actives.sum())

    def assess(self) -> tuple[float, float]:
        gap, target = _merge(np.array([each.summary for each in self._standings]), self.tolerance, self.summary)
        return math.nan if any(each.overflowed for each in self._standings) else gap, target

    def survey(self, block: Ints, shrink: Shrink | None) -> Survey:
        places = self._divide(block)
        replies = self._ask("report", [(self._index[block[own]], shrink) for own in places])
        surveys, gradients, actives = zip(*replies, strict=True)
        active, free, scores, violators = zip(*surveys, strict=True)
        self.state.g[block] = in_order(gradients, places)
        self._actives, self._violators = np.array(actives), np.array(violators)
        merged = in_order(active, places), in_order(free, places), in_order(scores, places)
        return Survey(*merged, self._violators.sum(axis=0))

    def others(self, rows: Ints) -> Ints:
        return self._fetch(rows, [None] * len(self._members), 0)

    def nominate(self, held: Ints, counts: list[int], seed: int) -> Ints:
        """Each worker names a share in proportion to its violators. The one with the worst always names that."""
        summaries = np.array([each.summary for each in self._standings])
        worst = np.stack([summaries[..., TOP], -summaries[..., BOTTOM]], axis=2).argmax(axis=0).ravel()
        claims = (self._violators + 20 * (self._actives / max(self.active_count, 1))[:, None] + 1e-9).cumsum(axis=0)
        shares = np.diff(np.round(claims / claims[-1] * (np.array(counts) - 1)).astype(int), axis=0, prepend=0)
        shares[worst, np.arange(len(counts))] += 1
        return self._fetch(held, shares.tolist(), seed)

    def _fetch(self, held: Ints, counts: list[Any], seed: int) -> Ints:
        requests = [
            (self._index[held[own]], count, seed) for own, count in zip(self._divide(held), counts, strict=True)
        ]
        named, gradients, features = zip(*self._ask("offer", requests), strict=True)
        rows = np.concatenate([members[own] for members, own in zip(self._members, named, strict=True)])
        self.state.g[rows] = np.concatenate(gradients)
        self._kernel.hold(self._rows[held], self._rows[rows], np.concatenate(features))
        return rows

    def move(self, rows: Ints, solved: Variables, steps: int, trust: bool) -> None:
        """The workers work out every gradient themselves, and so know its rounding."""
        self._block = rows[(solved.beta != self.state.beta.take(rows, 0)).any(axis=1)]
        super().move(rows, solved, steps, trust=False)

    def _update(self, rows: Ints, moved: Ints, change: Floats, dtype: np.dtype[Any]) -> None:
        new = moved[self._columns[moved] < 0]
        self._columns[new] = self._guests + np.arange(len(new))
        self._guests += len(new)
        X, noise = self._kernel.take(self._rows[new]), self.operator.noise[new]
        news = Change(X, noise, self._columns[moved], change, self._travel)
        touched = np.flatnonzero(self.state.beta.any(axis=1)) if self._block is None else self._block
        owned = (touched[own] for own in self._divide(touched))
        self._alter("follow", [(self._index[own], self.state.beta[own], news) for own in owned])

    def recall(self, everything: bool = False) -> bool:
        return self._alter("recall", [(everything,)] * len(self._members))

    def recompute_active(self) -> None:
        self._alter("recompute_active", [()] * len(self._members))

    def verify(self, negligible: float) -> bool:
        return self._alter("verify", [(negligible,)] * len(self._members))

    def gradients(self) -> Floats:
        """g and its doubt, for every row."""
        return in_order(self._ask("gradients", [()] * len(self._members)), self._members).T.copy()


def _merge(summaries: Floats, tolerance: Tolerance, merged: Floats) -> tuple[float, float]:
    """Assess all the workers' rows through three stand-ins for each group: its two extremes and its free mean."""
    groups, free = len(merged), summaries[..., FREE].sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = (summaries[..., LEVEL] * summaries[..., FREE]).sum(axis=0) / free
    g = np.concatenate([summaries[..., TOP].max(axis=0), summaries[..., BOTTOM].min(axis=0), mean])
    lo, hi = np.kron([[0], [-1], [-1]], np.eye(groups)), np.kron([[1], [0], [1]], np.eye(groups))
    stand_ins = Variables(g, np.zeros(lo.shape), lo, hi, 0.0)
    result = optimality.assess(stand_ins, np.flatnonzero(np.isfinite(g)), tolerance, merged)
    merged[:, FREE] = free
    return result


def solve_on_cluster(
    kernel: ClusterKernel,
    rows: Ints,
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    team: Team,
    start: Start | None,
) -> Solutions:
    """``decomposition.solve`` on these rows of the kernel's. After the loss of a worker it goes on from its beta."""
    if kernel.origin is not None and suits_linear_solver(kernel.crew) and has_linear_form(problem):
        start, settings = _linear_start(kernel, rows, problem, monitor, team), settings._replace(single=False)
    dtype = first_precision(kernel, problem.tolerance.tol, settings)
    while True:
        shard = surviving(lambda: ClusterShard(kernel, rows, problem, start, dtype, team))  # noqa: B023
        solver = Solver(shard, settings, monitor, team, 0 if start is None else start.steps)
        try:
            facts = solver.run()
            if settings.whole_gradient:
                shard.recall(everything=True)
            return Solutions(shard.state.beta, *shard.gradients(), *(np.array([fact]) for fact in facts))
        except WorkerLost:
            start = Start(shard.state.beta, steps=solver.steps)


def _linear_start(kernel: ClusterKernel, rows: Ints, problem: Problem, monitor: Monitor, team: Team) -> Start:
    """Newton's method runs on all the crew's rows, of which those outside the problem get bounds of zero."""
    places, count = kernel.places[rows], kernel.crew.shape[0]
    p, lo, hi = np.ones(count), np.zeros((count, 1)), np.zeros((count, 1))
    p[places], lo[places], hi[places] = problem.p, problem.lo, problem.hi
    start = linear_start(kernel.crew, problem._replace(p=p, lo=lo, hi=hi), None, monitor, team)
    return start._replace(beta=start.beta[places])
