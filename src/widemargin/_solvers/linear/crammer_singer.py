"""Rows in memory under Crammer and Singer's multiclass loss (2001).

A row has a residual and a beta for each class. Its target is 1 for its own class and 0 for the others; its betas
sum to zero, and each is at most the cost times the target. A class is *free* while its beta is under that bound.
At the optimum the free classes are those with the row's least residual.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, lanes, largest, load, store
from widemargin._compute.threads import Team
from widemargin._solvers.linear.gram import gram, padded
from widemargin._solvers.linear.problem import MulticlassLoss, Sums
from widemargin._solvers.linear.rows import Packed, Rows, column, prefetch, span
from widemargin._solvers.linear.shard import added

# The layers of a shard's state, each (classes, rows). A shift is the score of the direction.
_RESIDUAL, _BETA, _ANCHOR, _SHIFT = range(4)


class MulticlassShard:
    """A ``Shard`` with a model for each class, which coordinate descent can also sweep."""

    smooth = False

    def __init__(self, rows: Rows, loss: MulticlassLoss, team: Team) -> None:
        self.rows, self.models, self._team = rows, loss.classes, team
        self.costs, self._labels = loss.costs.copy(), loss.labels.astype(np.int64)
        self._own = self._labels, np.arange(rows.count)
        self._state = np.zeros((4, self.models, rows.count))
        self._state[_RESIDUAL][self._own] = 1
        self.beta = self._state[_BETA]
        self._sigma = 0.0

    def adopt(self, beta: Floats) -> None:
        """Take feasible values near these as the first rows' beta."""
        count = min(beta.shape[1], self.rows.count)
        self.beta[:, :count] = np.minimum(beta[:, :count], 0)
        self.beta[self._own] = 0
        totals = -self.beta.sum(axis=0)
        self.beta *= np.divide(self.costs, totals, out=np.ones_like(totals), where=totals > self.costs)
        self.beta[self._own] = np.minimum(totals, self.costs)

    def place(self, theta: Floats) -> None:
        self.rows.score(-theta.reshape(self.models, -1), self._state[_RESIDUAL], self._team)
        self._state[_RESIDUAL][self._own] += 1

    def tally(self) -> Sums:
        return self._sums(self.beta)

    def _sums(self, beta: Floats, moved: float = 0.0) -> Sums:
        arguments = self._state[_RESIDUAL], beta, self._labels, self.costs
        return Sums(*added(self._team, _tally, self.rows.count, 2 * self.models, *arguments))._replace(moved=moved)

    def _responses(self, sigma: float, step: float, commit: bool) -> Any:
        def piece(start: int, stop: int) -> Any:
            room = np.empty((2, self.models))
            return _respond(self._state, self._labels, self.costs, room, sigma, step, commit, start, stop)

        return added(self._team, piece, self.rows.count, 10 * self.models)

    def respond(self, sigma: float, step: float = 0.0, anchor: bool = False) -> Sums:
        if anchor:
            self._state[_ANCHOR] = self.beta
        self._sigma = sigma
        vars(self).pop("_free", None)
        return self._sums(self.beta, self._responses(sigma, step, True)[2])

    def slope(self, sigma: float, step: float) -> tuple[float, float]:
        return self._responses(sigma, step, False)[:2]

    def aim(self, direction: Floats) -> None:
        self.rows.score(direction.reshape(self.models, -1), self._state[_SHIFT], self._team)

    def pull(self) -> Floats:
        return _combined(self.rows, self.beta, self._team)

    def flows(self) -> Floats:
        return np.column_stack([np.bincount(self._labels, beta, self.models) for beta in self.beta])

    def rescaled(self, factors: Floats) -> tuple[Sums, Floats]:
        beta = self.beta * factors[self._labels]
        return self._sums(beta), _combined(self.rows, beta, self._team)

    @functools.cached_property
    def _free(self) -> tuple[Rows, Array, Floats]:
        """The rows with several free classes; which those are; and the curvature that ties each pair of them."""
        free = self.beta < 0
        free[self._own] = self.beta[self._own] < self.costs
        counts = free.sum(axis=0)
        curved = np.flatnonzero(counts > 1)
        ties = self._sigma * self.costs[curved] / counts[curved]
        return Rows(self.rows.matrix[curved], self.rows.intercept), np.ascontiguousarray(free[:, curved]), ties

    def curvature(self) -> Floats:
        rows, free, ties = self._free
        side = rows.width + 1
        total = np.zeros(padded(self.models * side))
        blocks = [slice(model * side, (model + 1) * side) for model in range(self.models)]
        for a, b in itertools.combinations(range(self.models), 2):
            if (both := free[a] & free[b]).any():
                self._team.check()
                upper = np.triu(gram(rows, ties * both, self._team)[:side, :side])
                total[blocks[a], blocks[a]] += upper
                total[blocks[b], blocks[b]] += upper
                total[blocks[a], blocks[b]] -= upper + np.triu(upper, 1).T
        return total

    def curvature_diagonal(self) -> Floats:
        rows, free, ties = self._free
        weights = ties * (free.sum(axis=0) - 1)
        return np.concatenate([rows.gram_diagonal(weights * mask, self._team) for mask in free])

    def curvature_times(self, vector: Floats) -> Floats:
        rows, free, ties = self._free
        scores = np.empty(free.shape)
        rows.score(vector.reshape(self.models, -1), scores, self._team)
        scores *= free
        return _combined(rows, ties * free * (free.sum(axis=0) * scores - scores.sum(axis=0)), self._team)

    def sweep(
        self, order: Ints, unrest: Floats, table: Floats, rate: float, slack: float, screen: bool
    ) -> tuple[Any, ...]:
        """See ``coordinate.Sweepable``."""
        data = self.rows.packed, self.rows.squared_norms, self._labels, self.costs, self._state
        return _sweep(*data, np.zeros((2, table.shape[1])), order, unrest, table, rate, slack, screen)


def _combined(rows: Rows, factors: Floats, team: Team) -> Floats:
    return np.concatenate([rows.combine(line, team) for line in factors])


@inner
def _project(values: Floats, bounds: Floats, count: int) -> None:
    """Replace the first ``count`` values by the nearest that sum to zero and keep under their bounds."""
    level, free = math.inf, count + 1
    while True:  # the level only falls, and each fall takes more values to their bounds
        below, excess = 0, 0.0
        for at in range(count):
            under = values[at] - level < bounds[at]
            below += under
            excess += values[at] if under else bounds[at]
        if below >= free or below == 0:
            break
        level, free = excess / below, below
    for at in range(count):
        values[at] = min(values[at] - level, bounds[at])


@jit
def _tally(residuals: Floats, beta: Floats, labels: Ints, costs: Floats, start: int, stop: int) -> tuple[float, float]:
    loss = linear = 0.0
    for i in range(start, stop):
        own = residuals[labels[i], i]
        least = own
        for model in range(len(beta)):
            least = min(least, residuals[model, i])
            linear += (residuals[model, i] - own) * beta[model, i]
        loss += costs[i] * (own - least)
    return loss, linear


@jit
def _respond(
    state: Floats,
    labels: Ints,
    costs: Floats,
    room: Floats,
    sigma: float,
    step: float,
    commit: bool,
    start: int,
    stop: int,
) -> tuple[float, float, float]:
    """The two figures of ``slope``, and ``Sums.moved``. With ``commit`` the step is also taken."""
    values, bounds, models = room[0], room[1], state.shape[1]
    rise = rate = moved = 0.0
    for i in range(start, stop):
        if costs[i] == 0:
            continue
        # Only differences between a row's residuals matter, and those near zero keep their precision.
        own = state[_RESIDUAL, labels[i], i] - step * state[_SHIFT, labels[i], i]
        for model in range(models):
            r = state[_RESIDUAL, model, i] - step * state[_SHIFT, model, i] - own
            values[model], bounds[model] = state[_ANCHOR, model, i] + sigma * costs[i] * r, 0.0
            if commit:
                state[_RESIDUAL, model, i] = r
        bounds[labels[i]] = costs[i]
        _project(values, bounds, models)
        free, first, second = 0, 0.0, 0.0
        for model in range(models):
            shift = state[_SHIFT, model, i] - state[_SHIFT, labels[i], i]
            rise += (state[_BETA, model, i] - values[model]) * shift
            if values[model] < bounds[model]:
                free, first, second = free + 1, first + shift, second + shift * shift
            if commit:
                change = values[model] - state[_ANCHOR, model, i]
                moved += change * change / (sigma * costs[i])
                state[_BETA, model, i] = values[model]
        rate += sigma * costs[i] * (second - first * first / max(free, 1))
    return rise, rate, moved


@inner
def _score_all(rows: Packed, i: int, table: Floats, out: Floats) -> None:
    """Row i's score in every model."""
    start, stop = span(rows, i)
    for first in range(0, len(out), lanes(table)):
        scores = load(table, rows[3] * len(out) + first)
        for at in range(start, stop):
            scores = fma(load(table, column(rows, at, start) * len(out) + first), rows[0][at], scores)
        store(out, first, scores)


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
    order: Ints,
    unrest: Floats,
    table: Floats,
    rate: float,
    slack: float,
    screen: bool,
) -> tuple[int, float]:
    values, bounds, beta = room[0], room[1], state[_BETA]
    kept, gap = 0, 0.0
    for place in range(len(order)):
        i = order[place]
        if not screen:
            prefetch(rows, order, place)
            _score_all(rows, i, table, values)
        least, top = math.inf, -math.inf
        for model in range(len(beta)):
            own = model == labels[i]
            values[model] = r = state[_RESIDUAL, model, i] if screen else own - values[model]
            bounds[model] = costs[i] * own
            least, top = min(least, r), max(top, r) if beta[model, i] < bounds[model] else top
        norm, near = norms[i] + rate + 1e-100, 0
        for model in range(len(beta)):
            gap += (bounds[model] - beta[model, i]) * (values[model] - least)
            near += values[model] <= top + slack
            values[model] = beta[model, i] + (values[model] - least) / norm
        if near < 2:
            continue
        order[kept], unrest[kept] = i, (top - least) * (top - least) / 4
        kept += 1
        if top > least and not screen:
            _project(values, bounds, len(beta))
            for model in range(len(beta)):
                values[model], beta[model, i] = values[model] - beta[model, i], values[model]
            _add_to_all(rows, i, values, rate, table)
    return kept, gap
