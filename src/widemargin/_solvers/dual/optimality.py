"""The optimality conditions: which variables may move, how far from optimal they are, and a feasible start."""

import math

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._solvers.dual.problem import Tolerance, Variables

# A summary has a row for each group, with these columns.
TOP, BOTTOM, LEVEL, FREE = range(4)
ROUNDING = 2.0**-51  # of a sum of many terms, as a share of their root sum of squares


@inner
def slopes(beta: float, lo: float, hi: float, epsilon: float) -> tuple[float, float]:
    """What to add to g for the objective's slope as beta rises and as it falls. Infinite where it may not."""
    up = epsilon if beta < 0 else -epsilon
    down = -epsilon if beta > 0 else epsilon
    return up if beta < hi else -math.inf, down if beta > lo else math.inf


@inner(inline=True)
def is_free(beta: float, lo: float, hi: float) -> bool:
    return (beta > lo) & (beta < hi) & (beta != 0)


@inner
def ends(beta: float, lo: float, hi: float, epsilon: float) -> tuple[float, float]:
    """How far beta may fall and rise before its slope changes: to a bound, or to the kink of epsilon |beta|."""
    return 0.0 if epsilon > 0 and beta > 0 else lo, 0.0 if epsilon > 0 and beta < 0 else hi


@jit
def assess(state: Variables, rows: Ints, tolerance: Tolerance, summary: Floats) -> tuple[float, float]:
    """Summarise these rows; return their gap (NaN after an overflow), and the gap that the tolerance asks for."""
    gap, poison = -math.inf, 0.0
    for group in range(len(summary)):
        top, bottom, total, free = -math.inf, math.inf, 0.0, 0.0
        for row in rows:
            i = np.uint64(row)
            up, down = slopes(state.beta[i, group], state.lo[i, group], state.hi[i, group], state.epsilon)
            rising, falling = state.g[i] + up, state.g[i] + down
            top = rising if rising > top else top
            bottom = falling if falling < bottom else bottom
            total += rising if up == down else 0.0
            free += 1.0 if up == down else 0.0
            poison += 0.0 * state.g[i]
        if free:
            level = total / free
        elif bottom == math.inf:
            level = 0.0 if top == -math.inf else top
        else:
            level = bottom if top == -math.inf else (top + bottom) / 2
        summary[group, TOP], summary[group, BOTTOM] = top, bottom
        summary[group, LEVEL], summary[group, FREE] = level, free
        gap = top - bottom if top - bottom > gap else gap
    scale = abs(tolerance.first * summary[0, LEVEL] + tolerance.last * summary[-1, LEVEL])
    return gap + poison, tolerance.tol * (1.0 if scale > 1 else scale if scale > tolerance.least else tolerance.least)


@jit
def make_feasible(state: Variables, totals: Floats, order: Ints) -> None:
    """Give each group its sum: raise variables from the front of ``order``, or lower them from the back."""
    for group in range(len(totals)):
        missing, size = totals[group], abs(totals[group])
        for i in order:
            # A start that was rescaled can miss its bound by rounding.
            for end in (state.lo[i, group], state.hi[i, group]):
                if abs(state.beta[i, group] - end) < 1e-14 * abs(end):
                    state.beta[i, group] = end
            missing -= state.beta[i, group]
            size += abs(state.beta[i, group])
        # The free variables take up what they can before any other is disturbed.
        for k in range(2 * len(order)):
            if abs(missing) <= 1e-13 * size:  # a remainder of rounding alone would leave a spurious free variable
                break
            i = order[k % len(order) if missing > 0 else len(order) - 1 - k % len(order)]
            beta, lo, hi = state.beta[i, group], state.lo[i, group], state.hi[i, group]
            if k >= len(order) or is_free(beta, lo, hi):
                end = hi if missing > 0 else lo
                state.beta[i, group] = end if abs(end - beta) <= abs(missing) + 1e-13 * size else beta + missing
                missing -= state.beta[i, group] - beta


def free_rows(state: Variables) -> Array:
    return is_free.py_func(state.beta, state.lo, state.hi).any(axis=1)  # type: ignore[attr-defined]


def resolution(state: Variables, noise: Floats) -> float:
    """The smallest gap that float64 can tell from rounding at this point. See ``Operator.noise``."""
    free = free_rows(state)
    with np.errstate(over="ignore", invalid="ignore"):
        terms = np.square(state.beta.sum(axis=1) * noise).sum()
        size = noise.max(initial=0, where=free) * math.sqrt(terms) + np.abs(state.g).max(initial=0, where=free)
    return ROUNDING * size if math.isfinite(size) else math.inf
