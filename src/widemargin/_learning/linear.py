"""Linear classifiers and regressors as problems for the exact solvers, and the scores of a linear model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._solvers.linear.choice import solve_l1, solve_l2
from widemargin._solvers.linear.design import Design
from widemargin._solvers.linear.problem import Loss, MulticlassLoss, Solution, Start
from widemargin._solvers.linear.rows import WORTH_THREADS, Rows
from widemargin._solvers.monitor import Monitor, Status


@dataclass(frozen=True)
class LinearFit:
    coef: Floats  # (models, features)
    intercept: Floats
    beta: Floats  # (models, rows), or (models, 0) if it was not kept
    status: Status
    gap: float  # the largest relative duality gap among the models
    steps: int


class Previous(NamedTuple):
    """The parts of an earlier ``LinearFit`` that a warm start needs."""

    coef: Floats
    intercept: Floats
    beta: Floats


@dataclass(frozen=True)
class LinearTraining:
    """One fit. ``previous`` is where it starts, if that has the same numbers of models and features."""

    design: Design
    tol: float
    seed: int
    monitor: Monitor
    team: Team
    previous: Previous | None = None
    keep_beta: bool = False

    def regress(self, targets: Floats, costs: Floats, epsilon: float, squared: bool) -> LinearFit:
        return self._separately(1, lambda _: Loss(targets, costs, epsilon, squared), l1=False)

    def one_vs_rest(self, labels: Ints, costs: Floats, class_weights: Floats, squared: bool, l1: bool) -> LinearFit:
        """One model for two classes, otherwise one for each."""

        def loss(model: int) -> Loss:
            return Loss(*against_rest(labels, costs, class_weights, model), None, squared)

        return self._separately(model_count(len(class_weights)), loss, l1)

    def crammer_singer(self, labels: Ints, costs: Floats, class_weights: Floats) -> LinearFit:
        classes = len(class_weights)
        if classes == 2:  # the two models are opposite, and their difference solves the hinge problem at 2 C
            return self.one_vs_rest(labels, 2 * costs, class_weights, squared=False, l1=False)
        loss = MulticlassLoss(labels, costs * class_weights[labels], classes)
        start = self._start(classes, slice(None))
        found = solve_l2(self.design, loss, self.tol, self.monitor, self.team, start, self.seed)
        coef, intercept = self.design.widened(found.theta[:, :-1].copy()), found.theta[:, -1]
        # Only the differences between free intercepts are determined; penalised ones already sum to zero.
        return LinearFit(coef, intercept - intercept.mean(), self._kept(found), found.status, found.gap, found.steps)

    def _kept(self, solution: Solution) -> Floats:
        return solution.beta[:, : None if self.keep_beta else 0].copy()

    def _start(self, models: int, which: slice) -> Start | None:
        last = self.previous
        if last is None or last.coef.shape != (models, self.design.width) or len(last.beta) != models:
            return None
        return Start(np.column_stack([self.design.narrowed(last.coef[which]), last.intercept[which]]), last.beta[which])

    def _separately(self, models: int, loss: Callable[[int], Loss], l1: bool) -> LinearFit:
        rows = self.design.rows
        coef, intercept = np.empty((models, rows.width)), np.empty(models)
        # Short solves are mostly Python, which threads can only slow down.
        side_by_side = models > 1 and self.design.local and rows.count * rows.cost > WORTH_THREADS / 10
        team = self.team.share(models) if side_by_side else self.team

        def solve(model: int) -> tuple[Floats, Status, float, int]:
            problem = self.design, loss(model), self.tol, self.monitor, team
            start = self._start(models, slice(model, model + 1))
            found = solve_l1(*problem, start) if l1 else solve_l2(*problem, start, self.seed)
            coef[model], intercept[model] = found.theta[0, :-1], found.theta[0, -1]
            return self._kept(found), found.status, found.gap, found.steps

        results = self.team.map(solve, range(models)) if side_by_side else map(solve, range(models))
        betas, statuses, gaps, steps = zip(*results, strict=True)
        coef = self.design.widened(coef)
        return LinearFit(coef, intercept, np.concatenate(betas), max(statuses), max(gaps), max(steps))


def model_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def against_rest(labels: Ints, weights: Floats, class_weights: Floats, model: int) -> tuple[Floats, Floats]:
    """Each row's target and weight in one model. Among many classes only the model's own is weighted."""
    if len(class_weights) == 2:
        return 2.0 * labels - 1, weights * class_weights[labels]
    own = labels == model
    return 2.0 * own - 1, weights * np.where(own, class_weights[model], 1.0)


def linear_scores(X: Matrix, coef: Matrix, intercept: Floats | float, team: Team) -> Floats:
    """``X @ coef.T + intercept`` in float64, without a float64 copy of X. ``coef`` may be sparse."""
    if not isinstance(coef, np.ndarray):
        scores = X @ coef.T
        return (scores if isinstance(scores, np.ndarray) else scores.toarray()) + intercept
    if coef.shape[1] != X.shape[1]:
        raise ValueError(f"coef_ has {coef.shape[1]} features, but X has {X.shape[1]}.")
    scores = np.empty((X.shape[0], len(coef)))
    Rows(X, False).score(np.require(coef, np.float64, ["C", "A", "W"]), scores, team)
    scores += intercept
    return scores
