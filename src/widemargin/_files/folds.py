"""Seeded folds for cross-validation."""

from collections.abc import Iterator

import numpy as np

from widemargin._compute.arrays import Array, Ints
from widemargin._learning.calibration import deal_rows


def deal(y: Array, folds: int, stratified: bool, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """For each fold, the other rows and its own. Files are often sorted, so the rows are shuffled first.

    Unlike scikit-learn's splitters, it takes classes of any size: a class of two rows is never held out whole.
    """
    places = deal_rows(y if stratified else np.zeros(len(y)), min(folds, len(y)), seed)
    for fold in range(min(folds, len(y))):
        yield np.flatnonzero(places != fold), np.flatnonzero(places == fold)
