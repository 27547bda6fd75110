"""Rows in memory under Crammer and Singer's multiclass loss (2001).

A row has a residual and a beta for each class. Its target is 1 for its own class and 0 for the others; its betas
sum to zero, and each is at most the cost times the target. A class is *free* while its beta is under that bound.
At the optimum the free classes are those with the row's least residual.
"""

import functools
import math
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, lanes, largest, load, splat, store
from widemargin._compute.threads import Team
from widemargin._solvers.linear.problem import INSIDE, MulticlassLoss, Sums
from widemargin._solvers.linear.rows import Packed, Rows, add_row, column, dot_all, prefetch, span
from widemargin._solvers.linear.shard import added
from widemargin._solvers.linear.ties import Ties

# The layers of a shard's state, each (rows, classes). A shift is the score of the direction.
_RESIDUAL, _BETA, _ANCHOR, _SHIFT = range(4)


class MulticlassShard:
    """A ``Shard`` with a model for each class, which coordinate descent can also sweep."""

    smooth = False

    def __init__(self, rows: Rows, loss: MulticlassLoss, team: Team) -> None:
        self.rows, self.models, self._team = rows, loss.classes, team
        self.costs, self._labels = loss.costs.copy(), loss.labels.astype(np.int64)
        self._own = np.arange(rows.count), self._labels
        self._state = np.zeros((4, rows.count, self.models))
        self._state[_RESIDUAL][self._own] = 1
        self._beta, self.beta = self._state[_BETA], self._state[_BETA].T
        self._strengths = np.zeros(rows.count)  # of each row's tie, at the last response

    def adopt(self, beta: Floats) -> None:
        """Take feasible values near these as the first rows' beta."""
        count = min(beta.shape[1], self.rows.count)
        self.beta[:, :count] = np.minimum(beta[:, :count], 0)
        self._beta[self._own] = 0
        totals = -self.beta.sum(axis=0)
        self.beta *= np.divide(self.costs, totals, out=np.ones_like(totals), where=totals > self.costs)
        self._beta[self._own] = np.minimum(totals, self.costs)

    def place(self, theta: Floats) -> None:
        self.rows.score(-theta.reshape(self.models, -1), self._state[_RESIDUAL], self._team)
        self._state[_RESIDUAL][self._own] += 1

    def tally(self) -> Sums:
        return self._sums(self._beta)

    def _sums(self, beta: Floats, moved: float = 0.0) -> Sums:
        arguments = self._state[_RESIDUAL], beta, self._labels, self.costs
        return Sums(*added(self._team, _tally, self.rows.count, 2 + self.models, *arguments))._replace(moved=moved)

    def _responses(self, sigma: float, step: float, commit: bool) -> Any:
        def piece(start: int, stop: int) -> Any:
            data = self._state, self._labels, self.costs, self._strengths
            return _respond(
                *data, np.empty(self.models), np.empty(self.models, np.uint64), sigma, step, commit, start, stop
            )

        return added(self._team, piece, self.rows.count, 10 + 2 * self.models)

    def respond(self, sigma: float, step: float = 0.0, anchor: bool = False) -> Sums:
        if anchor:
            self._state[_ANCHOR] = self._beta
        vars(self).pop("_ties", None)
        return self._sums(self._beta, self._responses(sigma, step, True)[2])

    def slope(self, sigma: float, step: float) -> tuple[float, float]:
        return self._responses(sigma, step, False)[:2]

    def aim(self, direction: Floats) -> None:
        self.rows.score(direction.reshape(self.models, -1), self._state[_SHIFT], self._team)

    def pull(self) -> Floats:
        return self._combined(self._beta)

    def _combined(self, beta: Floats) -> Floats:
        add, shape = functools.partial(_combine, self.rows.packed, beta), (self.models, self.rows.width + 1)
        return self.rows.sum(add, shape, self.models + 2 * self.rows.cost, self._team).reshape(-1)

    def flows(self) -> Floats:
        return np.column_stack([np.bincount(self._labels, beta, self.models) for beta in self.beta])

    def rescaled(self, factors: Floats) -> tuple[Sums, Floats]:
        beta = self._beta * factors[self._labels, None]
        return self._sums(beta), self._combined(beta)

    @functools.cached_property
    def _ties(self) -> Ties:
        tied = np.flatnonzero(self._strengths)
        beta, own = self._beta[tied], (np.arange(len(tied)), self._labels[tied])
        free = beta < 0
        free[own] = beta[own] < self.costs[tied]
        return Ties(Rows(self.rows.matrix[tied], self.rows.intercept), free, self._strengths[tied], self._team)

    def curvature(self) -> Floats:
        return self._ties.matrix()

    def curvature_diagonal(self) -> Floats:
        return self._ties.diagonal()

    def curvature_times(self, vector: Floats) -> Floats:
        return self._ties.times(vector)

    def sweep(
        self, order: Ints, unrest: Floats, table: Floats, norms: Floats, rate: float, slack: float, screen: bool
    ) -> tuple[Any, ...]:
        """See ``coordinate.Sweepable``."""
        data = self.rows.packed, norms, self._labels, self.costs, self._state
        room = np.empty((3, table.shape[1])), np.empty((2, self.models + 1), np.uint64)
        return _sweep(*data, *room, order, unrest, table, rate, slack, screen)


@inner(inline=True)
def _project(values: Floats, models: int, own: int, cost: float, free: Ints) -> tuple[int, float]:
    """The nearest feasible beta to the values is ``value - level`` in the free classes, and the bound in the rest.

    Lists the free classes at the front of ``free``. Returns their count, and the level.
    """
    lowest, least = 0, math.inf
    for model in range(models):
        under = values[model] - cost if model == own else values[model]
        lowest, least = model if under < least else lowest, min(under, least)
    # Most rows have one free class. For the others, the level only falls from here, which binds more classes.
    level, count = values[lowest] + (0.0 if lowest == own else cost), 0
    for model in range(models):
        free[count] = model
        count += (values[model] - level < (cost if model == own else 0.0)) | (model == lowest)
    before = 1
    while count != before:
        total, bound = 0.0, cost
        for at in range(count):
            total, bound = total + values[free[at]], 0.0 if np.int64(free[at]) == own else bound
        level, before, count = (total + bound) / count, count, 0
        for at in range(before):
            listed = np.int64(free[at])
            free[count] = listed
            count += (values[listed] - level < (cost if listed == own else 0.0)) | (listed == lowest)
    return count, level


@inner(inline=True)
def _write(values: Floats, own: int, cost: float, free: Ints, count: int, level: float, beta: Floats) -> None:
    """Set a row's beta to the result of ``_project``."""
    for model in range(len(beta)):
        beta[model] = cost if model == own else 0.0
    for at in range(count):
        beta[free[at]] = min(values[free[at]] - level, beta[free[at]]) if count > 1 else beta[free[at]] - cost


@jit
def _combine(rows: Packed, beta: Floats, total: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        for model in range(len(total)):
            if beta[i, model] != 0:
                add_row(rows, i, beta[i, model], total[model])
                total[model, rows[3]] += beta[i, model] * rows[4]


@jit
def _tally(residuals: Floats, beta: Floats, labels: Ints, costs: Floats, start: int, stop: int) -> tuple[float, float]:
    loss = linear = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        own = residuals[i, labels[i]]
        least, term = own, 0.0
        for model in range(beta.shape[1]):
            least = min(least, residuals[i, model])
            term += (residuals[i, model] - own) * beta[i, model]
        loss, linear = loss + costs[i] * (own - least), linear + term
    return loss, linear


@jit
def _respond(
    state: Floats,
    labels: Ints,
    costs: Floats,
    strengths: Floats,
    values: Floats,
    free: Ints,
    sigma: float,
    step: float,
    commit: bool,
    start: int,
    stop: int,
) -> tuple[float, float, float]:
    """The two figures of ``slope``; or with ``commit``, which takes the step, ``Sums.moved`` as the third."""
    rise = rate = moved = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        own, cost, gain = labels[i], costs[i], sigma * costs[i]
        if cost == 0:
            continue
        residuals, beta, anchors, shifts = state[_RESIDUAL, i], state[_BETA, i], state[_ANCHOR, i], state[_SHIFT, i]
        # Only differences between a row's residuals matter, and those near zero keep their precision.
        origin, own_shift, term = residuals[own] - step * shifts[own], shifts[own], 0.0
        for model in range(len(values)):
            r = residuals[model] - step * shifts[model] - origin
            values[model] = anchors[model] + gain * r
            term += beta[model] * (shifts[model] - own_shift)
            if commit:
                residuals[model] = r
        values[own] += gain * INSIDE
        count, level = _project(values, len(values), own, cost, free)
        if commit:
            _write(values, own, cost, free, count, level, beta)
            strengths[i], term = gain * (count > 1), 0.0
            for model in range(len(values)):
                term += (beta[model] - anchors[model]) ** 2
            moved += term / gain
        elif count == 1:
            rise += term + cost * (shifts[free[0]] - own_shift)
        else:
            first = second = 0.0
            for at in range(count):
                shift = shifts[free[at]] - own_shift
                term, first, second = term - (values[free[at]] - level) * shift, first + shift, second + shift * shift
            rise, rate = rise + term, rate + gain * (second - first * first / count)
    return rise, rate, moved


@inner
def _add_to_all(rows: Packed, i: int, factors: Floats, rate: float, table: Floats) -> None:
    start, stop = span(rows, i)
    for first in range(0, len(factors), lanes(table)):
        part = load(factors, first)
        if largest(part * part) > 0:
            for at in range(start, stop):
                place = column(rows, at, start) * len(factors) + first
                store(table, place, fma(part, rows[0][at], load(table, place)))
            place = rows[3] * len(factors) + first
            store(table, place, fma(part, rate, load(table, place)))


@jit
def _sweep(
    rows: Packed,
    norms: Floats,
    labels: Ints,
    costs: Floats,
    state: Floats,
    room: Floats,
    lists: Ints,
    order: Ints,
    unrest: Floats,
    table: Floats,
    rate: float,
    slack: float,
    screen: bool,
) -> tuple[int, float]:
    scores, values, best, moving, free = room[0], room[1], room[2], lists[0], lists[1]
    kept, gap, models = 0, 0.0, np.uint64(state.shape[2])
    for place in range(len(order)):
        i = order[place]
        own, cost, beta = labels[i], costs[i], state[_BETA, i]
        if screen:
            for model in range(models):
                scores[model] = -state[_RESIDUAL, i, model]
        else:
            prefetch(rows, order, place)
            dot_all(rows, i, table, scores)
            scores[own] -= 1  # a score is now minus a residual
        # Only the row's own class, the free ones and those that score above a free one can move.
        own_score, own_beta, moving[0], count = scores[own], beta[own], own, 1
        scores[own], beta[own] = -math.inf, 0
        for model in range(models):
            moving[np.uint64(count)] = model
            count += beta[model] != 0
        low = own_score if own_beta < cost else math.inf
        for at in range(1, count):
            low = min(low, scores[moving[at]])
        near, high = np.int64(own_score >= low - slack), own_score
        for model in range(models):
            moving[np.uint64(count)] = model
            count += (scores[model] > low) & (beta[model] == 0)
            near += scores[model] >= low - slack
        scores[own], beta[own] = own_score, own_beta
        if near < 2:
            continue
        for at in range(1, count):
            high = max(high, scores[moving[at]])
        order[kept], unrest[kept] = i, (high - low) * (high - low) / 4
        kept += 1
        if high <= low or screen:
            continue
        ease, gap = 1 / norms[i], gap + cost * (high - own_score)
        for at in range(count):
            gap -= beta[moving[at]] * (high - scores[moving[at]])
            values[at] = beta[moving[at]] + (high - scores[moving[at]]) * ease
        _write(values, 0, cost, free, *_project(values, count, 0, cost, free), best[:count])
        for first in range(0, len(scores), lanes(scores)):
            store(scores, first, splat(scores, 0.0))
        for at in range(count):
            scores[moving[at]], beta[moving[at]] = best[at] - beta[moving[at]], best[at]
        _add_to_all(rows, i, scores, rate, table)
    return kept, gap
