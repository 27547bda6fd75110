"""Slow, obvious twins of the built-in structures, which list every output, and small problems for them."""

import itertools

import clarabel
import numpy as np
import scipy.sparse as sp


class Listed:
    """A structure, by the public protocol, that decodes by trying every output."""

    def loss(self, y_true, y):
        return sum(a != b for a, b in zip(y_true, y, strict=True))

    def decode(self, x, w):
        return max(self.outputs(x), key=lambda y: w @ self.joint_features(x, y))

    def loss_augmented_decode(self, x, y_true, w):
        return max(self.outputs(x), key=lambda y: w @ self.joint_features(x, y) + self.loss(y_true, y))


class ListedChain(Listed):
    def __init__(self, labels):
        self.labels = labels

    def outputs(self, x):
        return itertools.product(range(self.labels), repeat=len(x))

    def joint_features(self, x, y):
        on = np.eye(self.labels)[list(y)]
        return np.concatenate([on.T @ x, on.sum(axis=0), on[0], on[-1], on[:-1].T @ on[1:]], axis=None)

    def weights(self, model):
        names = ("features", "bias", "start", "end", "transitions")
        return np.concatenate([model.weights_[name] for name in names], axis=None)


def is_tree(heads):
    ancestors = list(heads)
    for _ in heads:
        ancestors = [heads[word - 1] if word else 0 for word in ancestors]
    return list(heads).count(0) == 1 and not any(ancestors)


class ListedTree(Listed):
    def outputs(self, x):
        return filter(is_tree, itertools.product(range(len(x) + 1), repeat=len(x)))

    def joint_features(self, x, y):
        return x[range(len(y)), list(y)].sum(axis=0)

    def weights(self, model):
        return model.weights_["features"]


class ListedSets(Listed):
    def __init__(self, interacting):
        self.interacting = np.triu(interacting, 1)

    def outputs(self, x):
        return itertools.product((0, 1), repeat=len(self.interacting))

    def joint_features(self, x, y):
        return np.concatenate([np.outer(y, x), y, np.outer(y, y)[self.interacting]], axis=None)

    def weights(self, model):
        named = model.weights_
        return np.concatenate([named["features"], named["bias"], named["pairs"][self.interacting]], axis=None)


class Multiclass:
    def __init__(self, classes):
        self.classes = np.arange(classes)

    def joint_features(self, x, y):
        return np.outer(self.classes == y, x).ravel()

    def loss(self, y_true, y):
        return y != y_true

    def decode(self, x, w):
        return np.argmax(w.reshape(len(self.classes), -1) @ x)

    def loss_augmented_decode(self, x, y_true, w):
        return np.argmax(w.reshape(len(self.classes), -1) @ x + (self.classes != y_true))


def sequences(seed=0, lengths=(1, 2, 3, 4, 4, 3, 2, 4), labels=3):
    random = np.random.default_rng(seed)
    y = np.split(random.permutation(np.arange(sum(lengths)) % labels), np.cumsum(lengths)[:-1])
    return [np.eye(labels)[part] + random.normal(size=(len(part), labels)) for part in y], [p.tolist() for p in y]


def trees(seed=0, lengths=(1, 2, 3, 4, 4, 3)):
    random = np.random.default_rng(seed)
    X = [random.normal(size=(length, length + 1, 4)) for length in lengths]
    return X, [list(ListedTree().decode(x, random.normal(1, 0.5, size=4))) for x in X]


def label_sets(seed=0, count=20, labels=4):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 3))
    return X, (X @ random.normal(size=(3, labels)) + random.normal(size=(count, labels)) > 0).astype(int)


def solve_written_out(twin, X, y, bounds):
    """The optimal w and objective, from a generic QP solver that is given every output's constraint."""
    rows, losses = [], []
    for slack, x, truth in zip(np.eye(len(X)), X, y, strict=True):
        for output in twin.outputs(x):
            rows.append(np.append(twin.joint_features(x, output) - twin.joint_features(x, truth), -slack))
            losses.append(twin.loss(truth, output))
    size = len(rows[0]) - len(X)
    result = solve_qp(size, np.append(np.zeros(size), bounds), sp.csc_matrix(np.array(rows)), -np.array(losses, float))
    return np.array(result.x[:size]), result.obj_val


def solve_qp(size, costs, A, b):
    """Minimise |z[:size]|^2 / 2 + costs . z subject to A z <= b."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    P = sp.diags(1.0 * (np.arange(len(costs)) < size), format="csc")
    result = clarabel.DefaultSolver(P, costs, A, b, [clarabel.NonnegativeConeT(len(b))], settings).solve()
    assert result.status == clarabel.SolverStatus.Solved
    return result
