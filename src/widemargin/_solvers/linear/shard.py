"""Rows in memory, and the hinge and epsilon-insensitive losses on them."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.threads import Team
from widemargin._solvers.linear.gram import RunningGram
from widemargin._solvers.linear.problem import INSIDE, Loss, Sums
from widemargin._solvers.linear.rows import WORTH_THREADS, Packed, Rows, add_row, dot, fetch, prefetch

# The lines of a shard's state. An anchor is a beta over its cost; a shift is the score of the direction.
_TARGET, _COST, _RESIDUAL, _BETA, _ANCHOR, _SHIFT, _CURVATURE = range(7)
# (epsilon, whether beta may take either sign, whether the loss is squared)
Form: TypeAlias = tuple[float, bool, bool]


def added(team: Team, function: Any, count: int, cost: float, *arguments: Any) -> Any:
    """The total of the tuples that ``function(*arguments, start, stop)`` gives for pieces of the rows."""
    if count * cost < WORTH_THREADS:
        return function(*arguments, 0, count)
    return tuple(map(sum, zip(*team.split(functools.partial(function, *arguments), count, cost), strict=True)))


def total_loss(rows: Rows, loss: Loss, theta: Floats, team: Team) -> float:
    """The loss of one model, without the memory of a shard."""
    return added(team, _loss, rows.count, rows.cost, rows.packed, _form(loss), loss.targets, loss.costs, theta)[0]


def _form(loss: Loss) -> Form:
    return float(loss.epsilon or 0), loss.epsilon is not None, bool(loss.squared)


class RowShard:
    """A ``Shard`` for one model, which coordinate descent can also sweep."""

    models = 1

    def __init__(self, rows: Rows, loss: Loss, team: Team) -> None:
        self.rows, self.smooth, self._team = rows, loss.squared, team
        self._form = _form(loss)
        self._state = state = np.zeros((7, rows.count))
        state[_TARGET], state[_COST], state[_RESIDUAL] = loss.targets, loss.costs, loss.targets
        self.costs, self.beta, self.curvatures = state[_COST], state[_BETA : _BETA + 1], state[_CURVATURE]
        self._gram = RunningGram(rows, team)

    def adopt(self, beta: Floats) -> None:
        """Take the nearest feasible values to these as the first rows' beta."""
        count = min(beta.shape[1], self.rows.count)
        targets, costs = self._state[_TARGET, :count], self.costs[:count]
        given = beta[0, :count] * ((costs > 0) & (self._form[1] | (beta[0, :count] * targets > 0)))
        self.beta[0, :count] = given if self.smooth else np.clip(given, -costs, costs)

    def place(self, theta: Floats) -> None:
        scores = theta[-1] * self.rows.intercept
        if theta[:-1].any():  # a cold start needs no pass over the rows
            self.aim(theta)
            scores = self._state[_SHIFT]
        np.subtract(self._state[_TARGET], scores, out=self._state[_RESIDUAL])

    def tally(self) -> Sums:
        return self._sums(self.beta[0])

    def _sums(self, beta: Floats) -> Sums:
        return Sums(*added(self._team, _tally, len(beta), 1, self._state, self._form, beta))

    def respond(self, sigma: float, step: float = 0.0, anchor: bool = False) -> Sums:
        arguments = self._state, self._form, sigma, step, anchor
        return Sums(*added(self._team, _respond, self.rows.count, 2, *arguments))

    def pull(self) -> Floats:
        return self.rows.combine(self.beta[0], self._team)

    def flows(self) -> Floats:
        return np.array([[np.maximum(self.beta, 0).sum()], [np.minimum(self.beta, 0).sum()]])

    def rescaled(self, factors: Floats) -> tuple[Sums, Floats]:
        beta = np.where(self.beta[0] > 0, factors[0], factors[1])
        beta *= self.beta[0]
        return self._sums(beta), self.rows.combine(beta, self._team)

    def curvature(self) -> Floats:
        return self._gram.at(self.curvatures)

    def curvature_diagonal(self) -> Floats:
        return self.rows.gram_diagonal(self.curvatures, self._team)

    def curvature_times(self, vector: Floats) -> Floats:
        return self.rows.gram_times(self.curvatures, vector, self._team)

    def aim(self, direction: Floats, rows: Rows | None = None) -> None:
        """``rows`` may hold just the columns that the direction covers."""
        (rows or self.rows).score(direction[None], self._state[_SHIFT].reshape(-1, 1), self._team)

    def slope(self, sigma: float, step: float) -> tuple[float, float]:
        return added(self._team, _slope, self.rows.count, 1, self._state, self._form, sigma, step)

    def sweep(
        self, order: Ints, unrest: Floats, table: Floats, norms: Floats, rate: float, slack: float, screen: bool
    ) -> tuple[Any, ...]:
        """See ``coordinate.Sweepable``."""
        return _sweep(self.rows.packed, norms, self._state, self._form, order, unrest, table[:, 0], rate, slack, screen)


@inner
def _bounds(form: Form, target: float) -> tuple[float, float]:
    """The range of beta over its cost."""
    cap = math.inf if form[2] else 1.0
    return -cap if form[1] | (target < 0) else 0.0, cap if form[1] | (target > 0) else 0.0


@inner
def _clip(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@inner
def _excess(form: Form, value: float) -> float:
    """What lies outside the tube."""
    return value - _clip(value, -form[0], form[0])


@inner
def _terms(form: Form, target: float, cost: float, r: float, beta: float) -> tuple[float, float, float]:
    """One row's loss, linear and quadratic terms, as in ``Sums``."""
    excess = abs(_excess(form, r)) if form[1] | (r * target > 0) else 0.0
    loss = cost * excess * (excess if form[2] else 1.0)
    quadratic = beta * (beta / (4 * cost)) if form[2] & (cost > 0) else 0.0
    return loss, r * beta - form[0] * abs(beta), quadratic


@inner
def _response(form: Form, target: float, anchor: float, r: float, sigma: float) -> tuple[float, float]:
    """Beta over its cost, and the derivative of that in r."""
    form, r = (form[0] * (1 - INSIDE), form[1], form[2]), r if form[1] else r + INSIDE * target
    low, high = _bounds(form, target)
    gain = 1 / (1 / sigma + form[2] / 2)
    reach = r + anchor * (1 / sigma)
    wanted = gain * _excess(form, reach)
    return _clip(wanted, low, high), gain if (low < wanted) & (wanted < high) & (abs(reach) >= form[0]) else 0.0


@jit
def _loss(
    rows: Packed, form: Form, targets: Floats, costs: Floats, theta: Floats, start: int, stop: int
) -> tuple[float]:
    total = 0.0
    for i in range(start, stop):
        total += _terms(form, targets[i], costs[i], targets[i] - dot(rows, i, theta), 0.0)[0]
    return (total,)


@jit(reorder=True)
def _tally(state: Floats, form: Form, beta: Floats, start: int, stop: int) -> tuple[float, float, float]:
    loss = linear = quadratic = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        terms = _terms(form, state[_TARGET, i], state[_COST, i], state[_RESIDUAL, i], beta[i])
        loss, linear, quadratic = loss + terms[0], linear + terms[1], quadratic + terms[2]
    return loss, linear, quadratic


@jit(reorder=True)
def _respond(
    state: Floats, form: Form, sigma: float, step: float, anchor: bool, start: int, stop: int
) -> tuple[float, float, float, float]:
    if anchor:
        for i in range(np.uint64(start), np.uint64(stop)):
            state[_ANCHOR, i] = state[_BETA, i] / state[_COST, i] if state[_COST, i] > 0 else 0.0
    loss = linear = quadratic = moved = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        target, cost = state[_TARGET, i], state[_COST, i]
        # Updating r, rather than the score, keeps the relative precision of rows close to the margin.
        r = state[_RESIDUAL, i] - step * state[_SHIFT, i]
        share, gain = _response(form, target, state[_ANCHOR, i], r, sigma)
        moved += cost * (share - state[_ANCHOR, i]) * (share - state[_ANCHOR, i])
        state[_RESIDUAL, i], state[_BETA, i], state[_CURVATURE, i] = r, cost * share, cost * gain
        terms = _terms(form, target, cost, r, cost * share)
        loss, linear, quadratic = loss + terms[0], linear + terms[1], quadratic + terms[2]
    return loss, linear, quadratic, moved / sigma


@jit(reorder=True)
def _slope(state: Floats, form: Form, sigma: float, step: float, start: int, stop: int) -> tuple[float, float]:
    rise = rate = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        cost, shift = state[_COST, i], state[_SHIFT, i]
        r = state[_RESIDUAL, i] - step * shift
        share, gain = _response(form, state[_TARGET, i], state[_ANCHOR, i], r, sigma)
        rise += (state[_BETA, i] - cost * share) * shift
        rate += cost * gain * shift * shift
    return rise, rate


@inner
def _best(form: Form, target: float, cost: float, r: float, beta: float, norm: float) -> float:
    """The beta that maximises the dual when the other rows keep theirs."""
    low, high = _bounds(form, target)
    return _clip(_excess(form, r + norm * beta) / (norm + form[2] / (2 * cost)), low * cost, high * cost)


@jit
def _sweep(
    rows: Packed,
    norms: Floats,
    state: Floats,
    form: Form,
    order: Ints,
    unrest: Floats,
    theta: Floats,
    rate: float,
    slack: float,
    screen: bool,
) -> tuple[int, float]:
    kept, gap = 0, 0.0
    for at in range(len(order)):
        i = order[at]
        target, cost, beta, norm = state[_TARGET, i], state[_COST, i], state[_BETA, i], norms[i]
        if screen:
            r = state[_RESIDUAL, i]
        else:
            soon = prefetch(rows, order, at)
            fetch(norms, soon)
            for line in (_TARGET, _COST, _BETA):
                fetch(state[line], soon)
            r = target - dot(rows, i, theta)
        if _best(form, target, cost, r - slack, beta, norm) == _best(form, target, cost, r + slack, beta, norm) == beta:
            continue
        best = _best(form, target, cost, r, beta, norm)
        order[kept], unrest[kept] = i, ((best - beta) * norm) ** 2
        kept += 1
        if best != beta and not screen:
            loss, linear, quadratic = _terms(form, target, cost, r, beta)
            gap += loss - linear + quadratic
            state[_BETA, i] = best
            add_row(rows, i, best - beta, theta)
            theta[rows[3]] += rate * (best - beta)
    return kept, gap
