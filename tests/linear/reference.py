"""Small problems, their objectives in plain NumPy, and their optima from a generic QP solver."""

import clarabel
import numpy as np
import scipy.sparse as sp


def blobs(rows=60, classes=2, gap=1.5, width=2, seed=0):
    y = np.arange(rows) % classes
    return np.random.RandomState(seed).randn(rows, width) + gap * y[:, None], y


def line(rows=60, width=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(size=width) + 2 + random.normal(size=rows)


def words(rows=240, width=5000, classes=2, seed=0):
    """Sparse counts with a few frequent columns, and labels from a noisy linear rule."""
    random = np.random.default_rng(seed)
    columns = (width * random.random(rows * 15) ** 4).astype(int)
    X = sp.csr_matrix((np.ones(len(columns)), (np.arange(len(columns)) // 15, columns)), (rows, width))
    return X, (X @ random.normal(size=(width, classes)) + random.normal(size=(rows, classes))).argmax(axis=1)


def _margins(model, X, y):
    """(A, c, owner): a row's loss is the largest of 0 and its entries of ``c - A @ theta``.

    Theta holds each model's weights and intercept in turn. Against the rest, a row counts once for each model.
    """
    rows, count = sp.hstack([sp.csr_matrix(X, dtype=float), np.ones((X.shape[0], 1))]).tocsr(), X.shape[0]
    if hasattr(model, "epsilon"):
        return sp.vstack([rows, -rows]), np.r_[y, -y] - model.epsilon, np.tile(np.arange(count), 2)
    own = np.asarray(y)[:, None] == np.unique(y)
    if model.multi_class == "crammer_singer" and own.shape[1] > 2:
        signs = np.vstack([own - 1.0 * target for target in np.eye(own.shape[1])])
        stacked = sp.vstack([rows] * own.shape[1])
        A = sp.hstack([sp.diags(sign) @ stacked for sign in signs.T])
        return A, 1.0 - own.T.ravel(), np.tile(np.arange(count), own.shape[1])
    A = sp.block_diag([sp.diags(2.0 * mask - 1) @ rows for mask in (own.T[1:] if own.shape[1] == 2 else own.T)])
    return A, np.ones(A.shape[0]), np.arange(A.shape[0])


def _terms(model, X, y, weights):
    A, c, owner = _margins(model, X, y)
    joint = getattr(model, "multi_class", "") == "crammer_singer"
    costs = model.C * np.resize(1.0 if weights is None else weights, owner.max() + 1)
    scaling = model.intercept_scaling if model.fit_intercept else 1
    prices = np.resize(np.append(np.ones(X.shape[1]), 1 / scaling), A.shape[1])
    if not model.fit_intercept:
        A = A @ sp.diags(1.0 * (np.arange(1, A.shape[1] + 1) % (X.shape[1] + 1) > 0))
    squared, l1 = model.loss.startswith("squared") and not joint, getattr(model, "penalty", "") == "l1"
    return A, c, owner, costs, prices, squared, l1


def objective(model, X, y, weights=None):
    A, c, owner, costs, prices, squared, l1 = _terms(model, X, y, weights)
    coef = np.atleast_2d(model.coef_)
    theta = np.column_stack([coef, np.broadcast_to(model.intercept_, len(coef))]).ravel()
    losses = np.zeros(len(costs))
    np.maximum.at(losses, owner, c - A @ theta)
    penalty = np.abs(prices * theta).sum() if l1 else ((prices * theta) ** 2).sum() / 2
    return penalty + costs @ losses ** (1 + squared)


def optimum(model, X, y, weights=None):
    """The least value of ``objective``. The QP's variables are theta, the losses, and bounds on ``|theta|``."""
    A, c, owner, costs, prices, squared, l1 = _terms(model, X, y, weights)
    counted = costs[owner] > 0
    A, c, owner, costs = A.tocsr()[counted], c[counted], owner[counted], np.where(costs > 0, costs, 1)
    used = np.flatnonzero(abs(A).sum(axis=0))
    A, prices = A.tocsc()[:, used], prices[used]
    one, losses = sp.identity(len(used)), sp.identity(len(costs), format="csr")
    blocks = [[-A, -losses[owner], None], [None, -losses, None], [one, None, -one], [-one, None, -one]]
    constraints = sp.bmat(blocks if l1 else [row[:2] for row in blocks[:2]], format="csc")
    size, zeros = constraints.shape[1], np.zeros(len(used))
    quadratic = np.r_[zeros if l1 else prices**2, 2 * costs * squared, zeros][:size]
    linear = np.r_[zeros, costs * (not squared), prices][:size]
    limits = np.r_[-c, np.zeros(constraints.shape[0] - len(c))]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = False, 1e-13, 1e-11, 1e-11
    settings.max_step_fraction = 0.9  # with longer steps it stalls on some of these problems
    cones = [clarabel.NonnegativeConeT(len(limits))]
    problem = sp.diags(quadratic, format="csc"), linear, constraints, limits, cones, settings
    solution = clarabel.DefaultSolver(*problem).solve()
    assert str(solution.status).endswith("Solved")
    return solution.obj_val
