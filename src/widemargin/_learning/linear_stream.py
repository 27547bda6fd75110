"""Pegasos over several models, and over the passes of a fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.matrices import product
from widemargin._compute.threads import Team
from widemargin._learning.linear import linear_scores
from widemargin._solvers.linear.pegasos import Pegasos, Stream
from widemargin._solvers.linear.problem import Loss
from widemargin._solvers.linear.ridge import overflow
from widemargin._solvers.linear.rows import WORTH_THREADS, Rows, shuffle
from widemargin._solvers.linear.shard import total_loss
from widemargin._solvers.monitor import Monitor, Status

_BUNCH = 50_000  # steps that are worth a call


def stream_scores(stream: Stream, X: Matrix, team: Team) -> Floats:
    """Each row's score in each model. A few sparse rows do not pay for adding up all the weights."""
    models, parts, width = stream.vectors.shape
    if X.size > width:  # a sparse matrix's size is its non-zeros
        return linear_scores(X, stream.coef, stream.intercept, team)
    scores = linear_scores(X, stream.vectors.reshape(-1, width), 0.0, team).reshape(-1, models, parts)
    return (scores * stream.shares).sum(axis=2) + stream.intercept


@dataclass(frozen=True)
class StreamTraining:
    """One batch of rows. ``problem`` gives a model's targets and weights."""

    method: Pegasos
    X: Matrix
    problem: Callable[[int], tuple[Floats, Floats]]
    monitor: Monitor
    team: Team

    def __post_init__(self) -> None:
        # Checked first, because a step that overflowed would spoil all that the stream has taught.
        values = Rows(self.X, False).packed[0]
        if max(float(values.max(initial=0)), -float(values.min(initial=0))) > 1e100:
            raise overflow()

    def learn(self, stream: Stream, order: Ints) -> None:
        rows = Rows(self.X, False)

        def teach(model: int) -> None:
            self.method.learn(stream, model, rows, order, *self.problem(model), self.monitor, self.team)

        models = range(len(stream.numbers))
        side_by_side = len(models) * len(order) * (10 + rows.cost) > WORTH_THREADS
        (self.team if side_by_side else Team(1)).map(teach, models)
        if not np.isfinite(stream.numbers).all():
            raise overflow()

    def objective(self, stream: Stream) -> float:
        """The sum of the models' objectives on these rows."""
        rows, total = Rows(self.X, True), 0.0
        for model, theta in enumerate(np.column_stack([stream.coef, stream.intercept])):
            targets, weights = self.problem(model)
            loss = total_loss(rows, Loss(targets, weights, self.method.epsilon), theta, self.team)
            total += self.method.alpha * product(theta[:-1], theta[:-1]) / 2 + loss / weights.sum()
        return total

    def passes(self, stream: Stream, tol: float | None, seed: int | None) -> tuple[Status, float, int]:
        """Pass over the rows until doubling the passes changes the objective by a fraction under ``tol``.

        The error falls about as a power of the passes, so that change is of its size, whereas the change over one
        pass soon understates it. Without a seed the rows keep their order. Returns the status, the last change
        and the passes.
        """
        size = self.X.shape[0]
        # Before the penalty has had time to act, the objective can stand still far from its minimum.
        earliest = min(10 / self.method.alpha, 1e6) / size
        rows, count, change, last = np.arange(size), 0, math.inf, math.inf
        random = np.array([seed or 0], np.uint64)
        while (status := self.monitor.limit(count)) is None:
            # Small sets take several passes a call, in powers of two so as to land on each doubling.
            bunch = min(1 << (_BUNCH // size).bit_length(), count or 1, self.monitor.max_iter - count)
            order = np.tile(rows, (bunch, 1))
            for one in order if seed is not None else ():
                shuffle(one, random)
            self.learn(stream, order.reshape(-1))
            count += bunch
            self.monitor.show(passes=count)
            if tol is not None and count & (count - 1) == 0:
                objective = self.objective(stream)
                change, last = abs(last - objective) / objective if objective else 0.0, objective
                self.monitor.show(objective=objective)
                if change <= tol and count >= earliest:
                    return Status.CONVERGED, change, count
        return Status.CONVERGED if tol is None or change <= tol else status, change, count
