"""Kernel values from the solver's own operators, so that no formula is stated twice."""

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.threads import Team
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import operator_for


def kernel_matrix(kernel: Kernel, A: Floats, B: Floats) -> Floats:
    """K(a, b) in float64, for each dense row a of A and b of B."""
    team, places = Team(1), np.arange(len(A) + len(B))
    out = np.empty((len(A), len(B) + 16))  # an operator writes whole vectors
    operator = operator_for(np.concatenate([A, B], dtype=np.float64), kernel, None, False, team)
    operator.fill(out, 0, places[: len(A)], places[len(A) :], team)
    return out[:, : len(B)]
