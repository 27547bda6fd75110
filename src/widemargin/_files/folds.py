"""Seeded folds for cross-validation."""

from collections.abc import Iterator

import numpy as np

from widemargin._compute.arrays import Array, Ints


def deal(y: Array, folds: int, stratified: bool, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """For each fold, the other rows and its own. Files are often sorted, so the rows are shuffled first.

    Unlike scikit-learn's splitters, it takes classes of any size: a class of two rows is never held out whole.
    """
    order = np.random.default_rng(seed).permutation(len(y))
    if stratified:
        order = order[y[order].argsort(kind="stable")]
    places = np.empty(len(y), np.int64)
    places[order] = np.arange(len(y)) % min(folds, len(y))
    for fold in range(min(folds, len(y))):
        yield np.flatnonzero(places != fold), np.flatnonzero(places == fold)
