"""Starts from the linear solvers, for the problems on which blocks make slow progress.

When K has a low rank and C is large, every row's variable is tied to all the others, and no block of them can move
far. But then K = G G' for a narrow G, and the problem is a linear SVM on G's rows, which Newton's method solves for
all of them at once. The dual solver is left to polish the result and measure its gap.
"""

import numpy as np

from widemargin._compute.arrays import Floats, Matrix
from widemargin._compute.threads import Team, serial_blas
from widemargin._kernels.operator import Operator
from widemargin._solvers.dual.problem import Problem, Start
from widemargin._solvers.linear.choice import solve_linear_kernel
from widemargin._solvers.monitor import Monitor

_BATCH = 32  # columns of K computed at a time


def has_linear_form(problem: Problem) -> bool:
    """Whether this is the problem of SVC or SVR, with a finite C and something to solve."""
    lo, hi = problem.lo, problem.hi
    return lo.shape[1] == 1 and not problem.totals.any() and bool(lo.any() and hi.any() and np.isfinite(hi - lo).all())


def suits_linear_solver(X: Matrix) -> bool:
    """Wide rows have many free variables, which suits the dual solver for as long as their block is small."""
    count, width = X.shape
    return count > max(200, 2 * width) or (count > 15_000 and not isinstance(X, np.ndarray))


def low_rank_start(
    operator: Operator, problem: Problem, free: int, budget: float, monitor: Monitor, team: Team
) -> Start | None:
    """A nearly optimal point, if K has a factor that fits ``budget`` bytes. The rank is some times ``free``."""
    count = len(problem.p)
    most = int(min(1024, count // 4, budget / (16 * count)))
    if not (operator.definite and 2.5 * free < most and has_linear_form(problem)):
        return None
    G = _narrow_factor(operator, problem.tolerance.tol / (problem.hi - problem.lo).max(), most, team)
    return None if G is None else linear_start(G, problem, None, monitor, team)


def linear_start(G: Matrix, problem: Problem, start: Start | None, monitor: Monitor, team: Team) -> Start:
    """A nearly optimal point, if K = G G'."""
    lo, hi = problem.lo[:, 0], problem.hi[:, 0]
    epsilon = problem.epsilon if (lo == -hi).all() else None
    beta = None if start is None else np.clip(start.beta[:, 0], lo, hi)
    solution = solve_linear_kernel(G, problem.p, np.maximum(hi, -lo), epsilon, monitor, team, beta)
    return Start(solution.beta.T, steps=solution.steps + (0 if start is None else start.steps))


def _narrow_factor(operator: Operator, error: float, most: int, team: Team) -> Floats | None:
    """G with at most ``most`` columns and K - G G' within ``error``, by pivoted Cholesky; or None if there is none."""
    count = len(operator.reach)
    every, left = np.arange(count), operator.reach**2
    error = max(error, 1e-14 * left.max())
    G, rank, columns = np.empty((most, count)), 0, np.empty((count, _BATCH + 16))
    random = np.random.default_rng(0)
    with serial_blas:
        while left.max() > error:
            team.check()
            # Pivots drawn in proportion to what is left of the diagonal are good ones, and seldom alike.
            pivots = np.unique(np.append(random.choice(count, _BATCH - 1, p=left / left.sum()), left.argmax()))
            operator.fill(columns, 0, every, pivots, team)
            residuals, first = columns[:, : len(pivots)].T - G[:rank, pivots].T @ G[:rank], rank
            while left[pivots].max() > max(error, left.max() / 100):
                if rank == most:
                    return None
                at = left[pivots].argmax()
                column = residuals[at] - G[first:rank, pivots[at]] @ G[first:rank]
                G[rank] = column / np.sqrt(left[pivots[at]])
                left, rank = np.maximum(left - G[rank] ** 2, 0), rank + 1
                left[pivots[at]] = 0
    return np.ascontiguousarray(G[:rank].T)
