"""Independent truth for the kernel models: naive kernels, and each dual written out for a generic QP solver."""

import clarabel
import numpy as np
import scipy.sparse as sp


def blobs(rows=60, classes=2, gap=1.5, features=2, seed=0):
    y = np.arange(rows) % classes
    return np.random.RandomState(seed).randn(rows, features) + gap * y[:, None], y


def wave(rows=60, features=2, seed=0):
    random = np.random.RandomState(seed)
    X = random.randn(rows, features)
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, -1] + 0.1 * random.randn(rows)


def data_for(estimator, rows=60, features=2, seed=0):
    if estimator.__name__.endswith("SVR"):
        return wave(rows, features, seed)
    return blobs(rows, gap=2.1 / np.sqrt(features), features=features, seed=seed)


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def gram(A, B, kernel="rbf", gamma=0.5, coef0=0.0, degree=3):
    A, B = dense(A).astype(float), dense(B).astype(float)
    if kernel == "rbf":
        return np.exp(-gamma * np.array([((B - a) ** 2).sum(axis=1) for a in A]))
    products = A @ B.T
    if kernel == "linear":
        return products
    return (gamma * products + coef0) ** degree if kernel == "poly" else np.tanh(gamma * products + coef0)


def scores(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def coefficients(model, rows):
    beta = np.zeros(rows)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


def minimise(Q, linear, equalities, totals, upper):
    """The a in [0, upper] with equalities @ a = totals that minimises a.Q.a / 2 + linear.a."""
    count, equalities = len(linear), np.atleast_2d(equalities)
    finite = np.isfinite(upper)
    A = sp.vstack([sp.csr_matrix(equalities), -sp.eye(count), sp.eye(count).tocsr()[finite]]).tocsc()
    b = np.concatenate([totals, np.zeros(count), upper[finite]])
    cones = [clarabel.ZeroConeT(len(equalities)), clarabel.NonnegativeConeT(count + int(finite.sum()))]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = False, 1e-11, 1e-11, 1e-11
    solution = clarabel.DefaultSolver(sp.csc_matrix(np.triu(Q)), linear, A, b, cones, settings).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x)


def optimal_coefficients(model, K, y, weights):
    """The textbook dual's solution as signed coefficients. NuSVC's are before division by the margin."""
    kind, count = type(model).__name__, len(K)
    if kind == "OneClassSVM":
        return minimise(K, np.zeros(count), np.ones(count), [model.nu * weights.sum()], weights)
    if kind.endswith("SVC"):
        s = np.where(y == y.max(), 1.0, -1.0)
        Q = K * np.outer(s, s)
        if kind == "SVC":
            return s * minimise(Q, -np.ones(count), s, [0], model.C * weights)
        return s * minimise(Q, np.zeros(count), [s, np.ones(count)], [0, model.nu * weights.sum()], weights)
    s, upper = np.repeat([1.0, -1.0], count), model.C * np.tile(weights, 2)
    Q, linear = np.tile(K, (2, 2)) * np.outer(s, s), -s * np.tile(y, 2)
    if kind == "SVR":
        a = minimise(Q, linear + model.epsilon, s, [0], upper)
    else:
        a = minimise(Q, linear, [s, np.ones(2 * count)], [0, model.C * model.nu * weights.sum()], upper)
    return a[:count] - a[count:]
