"""The KKT gap of a fitted kernel model, from its public attributes and plain float64 NumPy alone."""

import itertools

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels


def _dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def _kernel_times(model, A, B, coefficients):
    if not B.shape[0]:
        return np.zeros(A.shape[0])
    options = {"gamma": getattr(model, "gamma_", model.gamma), "degree": model.degree, "coef0": model.coef0}
    step = max(1, 2_000_000 // B.shape[0])
    pieces = (A[at : at + step] for at in range(0, A.shape[0], step))
    return np.concatenate(
        [pairwise_kernels(piece, B, model.kernel, filter_params=True, **options) @ coefficients for piece in pieces]
    )


def _gap(g, beta, lo, hi, epsilon=0.0):
    """The highest slope among variables that may rise, less the lowest among those that may fall."""
    slack = 1e-9 * np.abs(beta).max(initial=0)
    assert (lo - slack <= beta).all(), "a coefficient is under its bound"
    assert (beta <= hi + slack).all(), "a coefficient is over its bound"
    rising = (g + np.where(beta < 0, epsilon, -epsilon))[beta < hi - slack]
    falling = (g + np.where(beta > 0, -epsilon, epsilon))[beta > lo + slack]
    return max(0.0, rising.max(initial=-np.inf) - falling.min(initial=np.inf))


def _problems(model, y):
    """Each binary problem's rows, targets and coefficients (over all rows)."""
    dual, support, classes = _dense(model.dual_coef_), model.support_, getattr(model, "classes_", ())

    def spread(values):
        beta = np.zeros(len(y))
        beta[support] = values
        return beta

    if not len(classes):
        yield np.arange(len(y)), y, spread(dual[0])
    elif len(classes) == 2 or getattr(model, "multi_class", "ovo") == "ovr":
        for label, values in zip(classes[-len(dual) :], dual, strict=True):
            yield np.arange(len(y)), np.where(y == label, 1.0, -1.0), spread(values)
    else:
        for (i, first), (j, second) in itertools.combinations(enumerate(classes), 2):
            rows = np.flatnonzero((y == first) | (y == second))
            values = dual[j - 1] * (y[support] == first) + dual[i] * (y[support] == second)
            yield rows, np.where(y[rows] == first, 1.0, -1.0), spread(values)


def kkt_gap(model, X, y, weights=None):
    """The largest gap over the model's binary problems. It asserts that the coefficients are feasible."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    kind, gaps = type(model).__name__, []
    for rows, targets, beta in _problems(model, np.zeros(X.shape[0]) if y is None else np.asarray(y)):
        used = np.flatnonzero(beta)
        f = _kernel_times(model, X[rows], X[used], beta[used])
        beta, w = beta[rows], weights[rows]
        total = model.nu * w.sum() if kind == "OneClassSVM" else 0.0
        assert abs(beta.sum() - total) <= 1e-9 * np.abs(beta).sum(), "the coefficients have the wrong sum"
        if kind == "OneClassSVM":
            gaps.append(_gap(-f, beta, 0, w))
        elif kind == "SVR":
            gaps.append(_gap(targets - f, beta, -model.C * w, model.C * w, model.epsilon))
        elif kind == "NuSVR":
            above, below = np.maximum(beta, 0), np.minimum(beta, 0)
            spare = model.C * model.nu * w.sum() / 2 - above.sum()
            if spare > 1e-9 * above.sum():  # the sums' inequality is slack, so the tube has no width
                gaps.append(_gap(targets - f, beta, -model.C * w, model.C * w))
            else:
                gaps += [_gap(targets - f, above, 0, model.C * w), _gap(targets - f, below, -model.C * w, 0)]
        else:
            C = model.C if kind == "SVC" else np.abs(beta).sum() / (model.nu * w.sum())
            lo, hi = np.minimum(C * w * targets, 0), np.maximum(C * w * targets, 0)
            groups = [slice(None)] if kind == "SVC" else [targets > 0, targets < 0]
            gaps += [_gap((targets - f)[group], beta[group], lo[group], hi[group]) for group in groups]
    return max(gaps)
