"""A squared loss under an L1 penalty, by proximal Newton steps on a working set of features.

The working set holds the features in use and those that most want to be. A step minimises the penalty plus the
loss's quadratic model on that set, by coordinate descent. Where correlated or unscaled features make that slow,
the model is solved exactly for the signs that it has found.
"""

import math

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import jit
from widemargin._compute.matrices import product
from widemargin._compute.threads import Team
from widemargin._solvers.linear import gram
from widemargin._solvers.linear.problem import Sums
from widemargin._solvers.linear.ridge import balanced, overflow, relative
from widemargin._solvers.linear.rows import LONGEST_CALL, Packed, Rows, add_row, dot
from widemargin._solvers.linear.shard import RowShard
from widemargin._solvers.monitor import Monitor, Status

_FIRST_SET = 128
_LARGEST_GRAM = 3000
_STEPS_PER_SET = 4
_PATIENCE = 8  # steps that change neither the objective nor the gap, before rounding is blamed


def minimise_l1(
    shard: RowShard, theta: Floats, intercept_price: float, tol: float, monitor: Monitor, team: Team
) -> tuple[Status, float, int]:
    """Improve theta in place, under ``|w|_1 + intercept_price |b|``. Returns the status, gap and steps."""
    shard.place(theta)
    prices = np.append(np.ones(shard.rows.width), intercept_price)
    sums, steps, idle, least_gap, previous = shard.respond(math.inf), 0, 0, math.inf, math.inf
    inflation = math.inf if shard.rows.roomy else 1.0
    while True:
        pull = shard.pull()
        objective = sums.loss + product(prices, np.abs(theta))
        gap = _gap(theta, prices, *((sums, pull) if intercept_price else balanced(shard)))
        stuck = inflation == 1 and objective > previous * (1 - 1e-13) and gap > 0.7 * least_gap
        least_gap, previous, idle = min(gap, least_gap), objective, idle + 1 if stuck else 0
        stop = Status.PRECISION if idle > _PATIENCE else monitor.limit(steps)
        # The first features to enter gain very little, but a model without them is no use.
        if gap <= (tol if steps else min(tol, 1e-13)) or stop:
            return Status.CONVERGED if gap <= tol or stop is None else stop, gap, steps
        monitor.show(step=steps, gap=gap)

        # The penalty starts high and falls as the model catches up, so that features enter a few at a time.
        inflation = max(1.0, min(inflation, np.abs(pull[:-1]).max() / 10))
        chosen, rows = _working_set(shard.rows, theta, pull / inflation)
        part, pull, price = theta[chosen], pull[chosen], inflation * prices[chosen]
        for repeat in range(1 if rows is shard.rows else _STEPS_PER_SET):
            if repeat:
                pull = rows.combine(shard.beta[0], team)
                if monitor.limit(steps) or _gap(part, price, sums, pull) < max(gap / 30, tol / 2):
                    break
            direction = _minimise_model(rows, shard.curvatures, part, pull, price, monitor, team)
            sums, steps = _advance(shard, rows, sums, part, direction, pull, price), steps + 1
        theta[chosen] = part


def _gap(theta: Floats, prices: Floats, sums: Sums, pull: Floats) -> float:
    """The relative duality gap, with beta shrunk until no feature's pull is above its price."""
    priced = slice(None if prices[-1] else -1)
    largest = (np.abs(pull[priced]) / prices[priced]).max(initial=1)
    penalty = product(prices, np.abs(theta))
    return relative(sums.gap(1 / largest) + penalty - product(theta, pull) / largest, sums.loss + penalty)


def _working_set(rows: Rows, theta: Floats, pull: Floats) -> tuple[Ints, Rows]:
    """Positions in theta, the intercept's last, and the rows cut down to those columns."""
    used = theta[:-1] != 0
    size = max(_FIRST_SET, 2 * int(used.sum()))
    if rows.width <= min(2 * size, _LARGEST_GRAM):
        return np.arange(rows.width + 1), rows
    urges = np.where(used, np.inf, np.abs(pull[:-1]))
    columns = np.flatnonzero(urges > 0.8)
    if len(columns) > size:
        columns = np.sort(columns[np.argpartition(-urges[columns], size)[:size]])
    X = rows.matrix.take(columns, axis=1) if rows.dense else rows.matrix[:, columns]
    return np.append(columns, rows.width), Rows(X, rows.intercept)


def _advance(
    shard: RowShard, rows: Rows, sums: Sums, theta: Floats, direction: Floats, pull: Floats, prices: Floats
) -> Sums:
    """Move theta along the direction, halving the step until the objective falls enough."""
    shard.aim(direction, rows)
    before = sums.loss + product(prices, np.abs(theta))
    promised = product(prices, np.abs(theta + direction) - np.abs(theta)) - product(pull, direction)
    if not math.isfinite(promised):
        raise overflow()
    step, sums = 1.0, shard.respond(math.inf, 1.0)
    while step > 1e-12:
        after = sums.loss + product(prices, np.abs(theta + step * direction))
        if after <= before * (1 + 1e-14) + 0.01 * step * promised:
            break
        step /= 2
        sums = shard.respond(math.inf, -step)
    theta += step * direction
    return sums


def _minimise_model(
    rows: Rows, curvatures: Floats, theta: Floats, pull: Floats, prices: Floats, monitor: Monitor, team: Team
) -> Floats:
    """The p that minimises ``p'Hp / 2 - pull.p + prices.|theta + p|``.

    It is kept apart from theta: on large features, a step too small to change theta still changes the gap.
    """
    size, p, enough = len(theta), np.zeros(len(theta)), 0.0

    def descend(lines: Rows, diagonal: Floats, image: Floats, hessian: Floats | None) -> bool:
        nonlocal enough
        if not np.isfinite(diagonal).all():
            raise overflow()
        sweeps = max(1, min(30, int(LONGEST_CALL / (size * lines.cost))))
        arguments = lines.packed, hessian is None, diagonal, pull, prices, theta, p, image
        enough = enough or 1e-3 * _sweep(*arguments, 1, 0.0)
        for _ in range(120 // sweeps):
            team.check()
            if _sweep(*arguments, sweeps, enough) <= enough or monitor.expired:
                return True
            if hessian is not None:
                _solve_for_signs(hessian, pull, prices, theta, p, image, monitor, team)
        return False

    if size > _LARGEST_GRAM + 1 or size**2 > 4 * rows.count * rows.entries > 0:  # H is larger than the rows
        columns = _weighted_columns(rows, curvatures)
        if descend(columns, columns.squared_norms, np.zeros(columns.width), None) or size > _LARGEST_GRAM + 1:
            return p
    hessian = gram.gram(rows, curvatures, team)
    _mirror(hessian)
    lines = Rows(hessian, False)
    image = lines.combine(np.append(p, np.zeros(len(hessian) - size)), team)[:-1]
    descend(lines, hessian.diagonal()[:size].copy(), image, hessian)
    return p


def _weighted_columns(rows: Rows, curvatures: Floats) -> Rows:
    """The columns of A, the intercept's last, where H is A'A."""
    curved = np.flatnonzero(curvatures)
    roots = np.sqrt(curvatures[curved])
    if rows.dense:
        return Rows(np.ascontiguousarray(np.vstack([rows.matrix[curved].T * roots, roots * rows.intercept])), False)
    columns = sp.csr_array(rows.matrix[curved].T)
    values = np.append(columns.data * roots[columns.indices], roots * rows.intercept)
    indices = np.append(columns.indices, np.arange(len(curved), dtype=columns.indices.dtype))
    starts = np.append(columns.indptr, len(values))
    return Rows(sp.csr_matrix((values, indices, starts), (rows.width + 1, len(curved))), False)


def _solve_for_signs(
    hessian: Floats, pull: Floats, prices: Floats, theta: Floats, p: Floats, image: Floats, monitor: Monitor, team: Team
) -> None:
    """Move to the model's minimum among points with the signs of ``theta + p``, dropping features that reach zero."""
    used = np.flatnonzero(theta + p)
    size, lines = len(used), hessian[used]
    if not size:
        return
    factor = np.zeros(gram.padded(size))
    factor[:size, :size] = lines[:, used]
    # With more features in use than rows near the margin, the system is singular without the nudge.
    np.fill_diagonal(factor, factor.diagonal() * (1 + 1e-14))
    gram.factorise(factor, size, team)
    origin, point = theta[used], p[used]
    signs = np.sign(origin + point) * (prices[used] > 0)
    move = pull[used] - image[used] - prices[used] * signs
    gram.solve(factor, move)
    # Holding a feature at zero takes a term of rank one from the inverse, which is cheaper than a new factor.
    terms, held = np.zeros((size, size)), np.zeros(size, bool)
    for count in range(size):
        team.check()
        reach = np.divide(-(origin + point), move, out=np.full(size, np.inf), where=move * signs < 0)
        first = int(reach.argmin())
        point += min(reach[first], 1.0) * move
        if reach[first] >= 1 or monitor.expired:
            break
        column = np.zeros(size)
        column[first] = 1
        gram.solve(factor, column)
        column -= Rows(terms[:count], False).combine(terms[:count, first].copy(), team)[:-1]
        point[first] = -origin[first]
        if not column[first] > 0:
            break
        terms[count], held[first] = column / math.sqrt(column[first]), True
        move = (1 - reach[first]) * (move - move[first] / column[first] * column)
        move[held] = 0
    image += Rows(lines, False).combine(point - p[used], team)[:-1]
    p[used] = point


@jit
def _mirror(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i]


@jit
def _sweep(
    lines: Packed,
    factored: bool,
    diagonal: Floats,
    pull: Floats,
    prices: Floats,
    theta: Floats,
    p: Floats,
    image: Floats,
    sweeps: int,
    enough: float,
) -> float:
    """Coordinate descent on the model, until a sweep gains only ``enough``. Returns the last sweep's gain.

    ``image`` is H p, or A p if the lines are ``factored``.
    """
    gain = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(len(p)):
            now, force = theta[j] + p[j], pull[j] - (dot(lines, j, image) if factored else image[j])
            up, down = (force - prices[j]) / diagonal[j], (force + prices[j]) / diagonal[j]
            if diagonal[j] > 0 and (now + up > 0 or now + down < 0):
                change = up if now + up > 0 else down
                p[j] += change
            elif now != 0 and (diagonal[j] > 0 or prices[j] > 0):
                change, p[j] = -now, -theta[j]
            else:
                continue
            gain += diagonal[j] * change * change
            add_row(lines, j, change, image)
        if gain <= enough:
            break
    return gain
