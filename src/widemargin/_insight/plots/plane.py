"""A plane through the data, on which a model's rows and scores can be drawn."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA

from widemargin._compute.arrays import Floats, Ints
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.machines import Machines
from widemargin._insight.parts import TableParts, dense
from widemargin._insight.wording import clipped
from widemargin._kernels.formula import Kernel
from widemargin._kernels.supplied import take_objects


class Plane(NamedTuple):
    points: Floats  # of the rows that were asked for
    names: list[str]
    scores: Callable[[Floats], Floats]  # (points, machines)


def own_axes(anatomy: Anatomy, rows: Ints, most: int) -> Plane | None:
    """The caller's columns, or failing that the SVM's features, if there are at most this many."""
    parts, machines, X = anatomy.parts, anatomy.machines, anatomy.examples.source
    if parts.kernel == "precomputed" or (callable(parts.kernel) and not isinstance(X, np.ndarray)):
        return None
    shape: Any = getattr(X, "shape", ())
    narrow = len(shape) == 2 and shape[1] <= most and not sp.issparse(X)
    if narrow and (values := np.asarray(take_objects(X, rows))).dtype.kind == "f" and np.isfinite(values).all():
        columns = list(X.columns) if hasattr(X, "columns") else None

        def scores(grid: Floats) -> Floats:
            like_X = grid if columns is None else type(X)(dict(zip(columns, grid.T, strict=True)))
            return machines.scores(parts.features(like_X))

        return Plane(values, [clipped(name) for name in columns or [f"x{at}" for at in range(shape[1])]], scores)
    if not isinstance(parts.kernel, Kernel) or anatomy.features.shape[1] > most:
        return None
    prepared = " (as the SVM sees it)" * bool(parts.steps or isinstance(parts, TableParts))
    names = [clipped(name) + prepared for name in parts.feature_names(X)]
    return Plane(dense(anatomy.features[rows]), names, machines.scores)


def _in_basis(vectors: Any, basis: Floats) -> Floats:
    """Each vector's coordinates in the basis, and then its distance from the space that the basis spans."""
    inside = vectors @ basis
    if sp.issparse(vectors):
        squares = np.maximum(np.ravel(vectors.power(2).sum(axis=1)) - (inside**2).sum(axis=1), 0)
    else:
        squares = ((vectors - inside @ basis.T) ** 2).sum(axis=1)
    return np.column_stack([inside, np.sqrt(squares)])


def principal_plane(anatomy: Anatomy, rows: Ints) -> Plane:
    """The plane of the first two principal components, through the mean.

    Its points lie in a space of three dimensions. A kernel sees a vector only through its part in that space and its
    distance from it, so the model is evaluated on four features, however many it has.
    """
    if not isinstance(anatomy.parts.kernel, Kernel):
        raise ValueError("A precomputed or callable kernel has no features to draw. Use plot.scores instead.")
    features = anatomy.features[rows]
    features = features.astype(np.float64) if min(features.shape) > 50 and sp.issparse(features) else dense(features)
    with np.errstate(invalid="ignore"):  # identical rows have no variance to share out
        pca = PCA(2, random_state=0).fit(features)
    basis = np.linalg.qr(np.vstack([pca.components_, pca.mean_]).T)[0]
    origin, directions, machines = pca.mean_ @ basis, pca.components_ @ basis, anatomy.machines
    if anatomy.parts.has_vectors:
        small = copy.copy(machines.estimator)
        vectors = _in_basis(small.support_vectors_, basis)
        small._adopt(replace(small._fitted, vectors=vectors), vectors.shape)

    def scores(grid: Floats) -> Floats:
        points = origin + grid @ directions
        if anatomy.parts.has_vectors:
            return Machines(small).scores(np.pad(points, ((0, 0), (0, 1))))
        return points @ (machines.weights(np.eye(len(machines.names))) @ basis).T + machines.intercepts

    shares = np.nan_to_num(pca.explained_variance_ratio_)
    names = [f"principal component {at} ({share:.0%} of the variance)" for at, share in enumerate(shares, 1)]
    return Plane(pca.transform(features), names, scores)
