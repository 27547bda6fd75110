"""The benchmarks' data: public sets read from a folder, and synthetic problems."""

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale


def read(folder, name, part=""):
    """A set's training part, or with ``part="_test"`` its test part, as stored."""
    with np.load(folder / f"{name}.npz") as file:
        if f"X{part}" in file:
            return file[f"X{part}"], file[f"y{part}"]
        arrays = tuple(file[f"X{part}_{field}"] for field in ("data", "indices", "indptr"))
        return sp.csr_matrix(arrays, shape=tuple(file[f"X{part}_shape"])), file[f"y{part}"]


def load(folder, name, prepare=None, rows=None):
    """The training part, shuffled, cut to ``rows``, cast to float64 and passed through ``prepare(X, y)``."""
    X, y = read(folder, name)
    order = np.random.default_rng(0).permutation(len(y))[:rows]
    X, y = X[order].astype(np.float64), y[order]
    return prepare(X, y) if prepare else (X, y)


def standard(X, y):
    return scale(X), y


def standard_with_target(X, y):
    return scale(X), scale(y.astype(np.float64))


def pixels(X, y):
    return X / 255, y


def tfidf(X, y):
    return TfidfTransformer().fit_transform(X), y


def tall(rows):
    """Linear, with correlated features and noisy labels."""
    normal = np.random.default_rng(0).standard_normal
    X = normal((rows, 50)) @ (np.eye(50) + 0.2 * normal((50, 50)))
    return X, X @ normal(50) + 4 * normal(rows) + 1 > 0


def shell(rows):
    """Non-linear, for SVC(C=1, gamma=0.1) at scale."""
    normal = np.random.default_rng(0).standard_normal
    X = normal((rows, 12))
    return X, (X[:, :4] ** 2).sum(axis=1) + 0.5 * normal(rows) > 3.4
