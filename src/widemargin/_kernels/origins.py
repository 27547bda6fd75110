"""Measuring rows from a point among them, which keeps a large common offset out of the products."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Matrix, frozen
from widemargin._compute.threads import Team
from widemargin._kernels import dense


def origin_of(X: Matrix) -> Matrix:
    """One row near the others, to measure them from: the mean of the features that are nearly always present.

    Those are the features that can have a large offset, as timestamps do, and shifting them costs no sparsity.
    """
    sample = X[:: X.shape[0] // (512 if X.shape[1] < 2000 or sp.issparse(X) else 32) + 1]
    count = max(1, sample.shape[0])
    if isinstance(X, np.ndarray):
        uses = (sample != 0).view(np.uint8).sum(axis=0, dtype=np.uint16)
        return (sample.sum(axis=0, dtype=np.float64) / count * (uses > 0.7 * count))[None]
    features, places, uses = np.unique(sample.indices, return_inverse=True, return_counts=True)
    means, full = np.bincount(places, sample.data, len(uses)) / count, uses > 0.7 * count
    return sp.csr_array((means[full], features[full], [0, full.sum()]), shape=(1, X.shape[1]))


def shifted(X: Matrix, origin: Matrix) -> Matrix:
    if sp.issparse(origin) and not origin.count_nonzero():
        return X
    return X - (origin[np.zeros(X.shape[0], int)] if sp.issparse(origin) else origin)


def squared_distances(X: Floats, centre: Any, team: Team) -> Floats:
    """|x - centre|^2 for each dense row, in float64, without a copy of X."""
    X, centre, out = frozen(X), np.full(X.shape[1], centre, np.float64), np.empty(len(X))
    team.split(lambda a, b: dense.squared_distances(X[a:b], centre, out[a:b]), len(X), 2 + X.shape[1] / 4)
    return out
