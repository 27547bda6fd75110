"""SMO with leaps, on one stored matrix, against the identities that every step must keep."""

import numpy as np
import pytest

from tests.kernel.truth import gram
from widemargin._learning.formulations import Classification, NuRegression, Regression
from widemargin._solvers.dual.optimality import make_feasible
from widemargin._solvers.dual.problem import Variables
from widemargin._solvers.dual.smo import descend, room_for

SIZE = 400


def _solve(formulation, leaps):
    random = np.random.default_rng(0)
    X = random.standard_normal((SIZE, 4))
    y, K = np.sign(X[:, 0] * X[:, 1] + 0.3 * random.standard_normal(SIZE)), gram(X, X, gamma=0.2)
    problem = formulation.pose(y, np.ones(SIZE), np.array([0, SIZE]), 1e-6)
    state = Variables(y.copy(), np.zeros(problem.lo.shape), problem.lo, problem.hi, problem.epsilon)
    make_feasible(state, problem.totals[0], np.arange(SIZE))
    state.g[:] -= K @ state.beta.sum(axis=1)
    room = room_for(SIZE, problem.lo.shape[1], K.dtype)
    if not leaps:
        room.trail.pace[0], room.begun[0] = 2**40, True
    steps, _, gap, target = descend(K.ravel(), SIZE, state, problem.tolerance, 2**40, 2**60, room)
    assert gap < target
    assert ((problem.lo <= state.beta) & (state.beta <= problem.hi)).all()
    np.testing.assert_allclose(state.beta.sum(axis=0), problem.totals[0], atol=1e-9)
    np.testing.assert_allclose(state.g, y - K @ state.beta.sum(axis=1), atol=1e-8)
    return steps, state.g


@pytest.mark.parametrize("formulation", [Classification(100.0), Regression(30.0, 0.2), NuRegression(30.0, 0.5)])
def test_leaps_reach_the_same_optimum_in_fewer_steps(formulation):
    (steps, g), (plain_steps, plain_g) = _solve(formulation, True), _solve(formulation, False)
    np.testing.assert_allclose(g, plain_g, atol=1e-3)
    assert steps < 0.6 * plain_steps
