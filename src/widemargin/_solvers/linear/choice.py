"""Which exact solver a problem gets, where it starts, and when one hands over to another."""

import math

import numpy as np

from widemargin._compute.arrays import Floats, Matrix
from widemargin._compute.matrices import product
from widemargin._compute.threads import Team
from widemargin._solvers.cluster.crew import Crew
from widemargin._solvers.cluster.linear import ClusterDesign
from widemargin._solvers.linear.coordinate import descend
from widemargin._solvers.linear.design import Design, shard_for, shifted
from widemargin._solvers.linear.gram import gram_cost, solve_cost
from widemargin._solvers.linear.lasso import minimise_l1
from widemargin._solvers.linear.newton import Newton
from widemargin._solvers.linear.problem import Loss, MulticlassLoss, Shard, Solution, Start
from widemargin._solvers.linear.ridge import Ridge, overflow
from widemargin._solvers.linear.rotation import rotation_cost
from widemargin._solvers.linear.rows import Rows
from widemargin._solvers.linear.shard import RowShard
from widemargin._solvers.monitor import Monitor

_LARGEST_SYSTEM = 4096  # unknowns in a matrix that is factorised: 128 MB
_LARGEST_ROTATION = 2**25  # entries in the rows: 256 MB
# The work of Newton's method on one model, in passes of coordinate descent over the rows.
_CHEAP, _UNFACTORISED = 60, 600


def design_for(X: Matrix | Crew, scaling: float, team: Team) -> Design:
    return ClusterDesign(X, scaling, team) if isinstance(X, Crew) else Design(X, scaling, team)


def _pass_cost(rows: Rows, models: int) -> float:
    """Of one pass of coordinate descent."""
    return rows.count * (20 + 2 * rows.cost) * (1 if models == 1 else 3 + models / 12) + 50_000


def _newton_passes(rows: Rows, models: int, smooth: bool) -> float:
    """About how many passes of coordinate descent cost as much as Newton's method with factorisations."""
    size = models * (rows.width + 1)
    if size > _LARGEST_SYSTEM:
        return math.inf
    steps, grams = (8, 4) if smooth else (30 * models**0.25, 5 * models)
    return (steps * solve_cost(size) + grams * rows.count * gram_cost(rows)) / _pass_cost(rows, models)


def _worth_rotating(rows: Rows, models: int) -> bool:
    """Whether Newton's method should work in the space of the rows. Very sparse rows would lose too much by it."""
    fits = rows.count < min(rows.width, _LARGEST_SYSTEM) and rows.count * rows.width <= _LARGEST_ROTATION
    return fits and rotation_cost(rows) < max(3e8, 2 * _UNFACTORISED * _pass_cost(rows, models))


def _flat_fit(loss: Loss) -> float:
    """A start for a free intercept: a constant with no loss at all if there is one, else the mean target."""
    targets = loss.targets[loss.costs > 0]
    low, high = targets.min(), targets.max()
    return (low + high) / 2 if high - low <= 2 * (loss.epsilon or 0) else np.average(loss.targets, weights=loss.costs)


def _cold_start(ridge: Ridge, loss: Loss | MulticlassLoss) -> Floats:
    theta = np.zeros(ridge.shape)
    if ridge.free and isinstance(loss, Loss):
        theta[0, -1] = _flat_fit(loss)
    return theta


def _newton_sigma(rows: Rows, loss: Loss | MulticlassLoss, smooth: bool, sharpness: float) -> float:
    """Corners are first rounded over about the spread of the targets, divided by ``sharpness``."""
    sigma = 0.5
    if isinstance(loss, Loss) and loss.epsilon is not None:
        mean = np.average(loss.targets, weights=loss.costs)
        spread = np.average(np.abs(loss.targets - mean), weights=loss.costs)
        sigma = 1 / float(max(spread, 1e-6 * abs(mean)) or 1.0)
    sigma *= sharpness
    if rows.roomy:
        stiffness = product(loss.costs, rows.squared_norms) / np.count_nonzero(loss.costs)
        if not math.isfinite(stiffness):
            raise overflow()
        if stiffness > 100 or (not smooth and sigma * stiffness > 100):
            return min(sigma, 100 / stiffness)
    return math.inf if smooth else sigma


def solve_l2(
    design: Design,
    loss: Loss | MulticlassLoss,
    tol: float,
    monitor: Monitor,
    team: Team,
    start: Start | None = None,
    seed: int = 0,
) -> Solution:
    """Minimise the loss under an L2 penalty, to a relative duality gap of ``tol``.

    Newton's method goes first when it is cheap. Otherwise coordinate descent may spend about what Newton's
    method would, and hands over if that is not enough.
    """
    rows, centre = design.centred
    shard = design.shard(loss, team)
    models, ridge = shard.models, Ridge(shard.models, rows.width, design.stiffness, centre)
    theta = _cold_start(ridge, loss) if start is None else shifted(start.theta, centre, +1)
    if start is not None:
        shard.adopt(start.beta)
    passes, steps = _newton_passes(rows, models, shard.smooth), 0
    factorise = passes < _CHEAP or (passes < math.inf and 2 * rows.count > rows.width)
    rotate = design.local and _worth_rotating(rows, models)
    if passes > _CHEAP and design.local and (centre is None or ridge.free):
        budget = passes if factorise and not rotate else min(passes, _UNFACTORISED * math.sqrt(models))
        if start is None and rows.intercept and isinstance(loss, Loss) and loss.epsilon is None:
            # The intercept moves once a sweep, and one class against many others takes it far.
            theta[0, -1] = product(loss.targets, loss.costs) / (loss.costs.sum() + ridge.stiffness)
        status, gap, steps = descend(shard, ridge, theta.reshape(-1), tol, budget, seed, monitor, team)
        if status is not None:
            return Solution(shifted(theta, centre, -1), shard.beta, status, gap, steps)
    if rotate:
        rotation, beta = design.rotation, shard.beta
        shard, theta = shard_for(rotation.rows, loss, team), rotation.inward(theta)
        shard.adopt(beta)
        ridge = Ridge(models, rotation.rows.width, design.stiffness, rotation.centre)
        factorise = theta.size <= _LARGEST_SYSTEM
    warm = _place_better(shard, ridge, theta, _cold_start(ridge, loss))
    sharpness = 1 if not warm else 9 if steps else 50  # an earlier optimum is nearer than where descent gave up
    newton, sigma = Newton(shard, ridge, monitor, team, factorise), _newton_sigma(rows, loss, shard.smooth, sharpness)
    status, gap, steps = newton.minimise(theta.reshape(-1), sigma, tol, steps)
    if rotate:
        theta = rotation.outward(theta)
    return Solution(shifted(theta, centre, -1), shard.beta, status, gap, steps)


def _place_better(shard: Shard, ridge: Ridge, theta: Floats, cold: Floats) -> bool:
    """Place theta in the shard, after making it the cold start unless it is better. Returns whether it was."""

    def objective(candidate: Floats) -> float:
        shard.place(flat := candidate.reshape(-1))
        return shard.tally().loss + product(flat, ridge.times(flat)) / 2

    if (theta != cold).any() and objective(cold) > objective(theta):
        return True
    theta[:] = cold
    shard.place(cold.reshape(-1))
    return False


def solve_l1(
    design: Design, loss: Loss, tol: float, monitor: Monitor, team: Team, start: Start | None = None
) -> Solution:
    """Minimise a squared loss under an L1 penalty, to a relative duality gap of ``tol``."""
    free = math.isinf(design.scaling)
    rows, centre = design.centred if free else (design.rows, None)
    shard, theta = RowShard(rows, loss, team), np.zeros((1, rows.width + 1))
    if start is not None:
        theta = shifted(start.theta, centre, +1)
    elif free:
        theta[0, -1] = _flat_fit(loss)
    status, gap, steps = minimise_l1(shard, theta[0], 1 / (design.scaling or 1), tol, monitor, team)
    return Solution(shifted(theta, centre, -1), shard.beta, status, gap, steps)


def solve_linear_kernel(
    X: Matrix,
    targets: Floats,
    upper: Floats,
    epsilon: float | None,
    monitor: Monitor,
    team: Team,
    beta: Floats | None = None,
    tol: float = 1e-8,
) -> Solution:
    """The problem of SVC (``epsilon=None``, targets of -1 and +1) or SVR with a linear kernel.

    ``upper`` bounds each ``|beta|`` and is finite; ``beta`` is an optional start. In the result, ``theta[0]`` is w
    and then b. ``beta[0]`` sums to zero, and is exactly zero or at its bound for rows off the margin.
    """
    design, start = design_for(X, math.inf, team), None
    if beta is not None and beta.any():
        beta = np.ascontiguousarray(beta, np.float64).copy()
        theta, scores = design.rows.combine(beta, team)[None], np.empty((len(beta), 1))
        theta[0, -1] = 0
        design.rows.score(theta, scores, team)
        theta[0, -1] = np.median((targets - scores[:, 0])[beta != 0])
        start = Start(theta, beta[None])
    solution = solve_l2(design, Loss(targets, upper, epsilon), tol, monitor, team, start)
    found = solution.beta[0].copy()
    # What the sum is out by goes to the rows on the margin, or if they have no room, to all on the heavier side.
    excess = found.sum()
    room = np.minimum(np.abs(found), upper - np.abs(found))
    if room.sum() <= abs(excess):
        room = np.abs(found) * (found * excess > 0)
    if excess:
        found -= excess * room / room.sum()
    theta = np.column_stack([design.widened(solution.theta[:, :-1]), solution.theta[:, -1]])
    return Solution(theta, found[None], solution.status, solution.gap, solution.steps)
