"""Calling the user's scorer on a test fold, and saying why when that fails."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._learning.tuning.dataset import Dataset


class FoldScorer:
    """A scorer that is given weights if it takes them. ``weighted`` says that they are the user's, not a sample's."""

    def __init__(self, scorer: Callable[..., float], weighted: bool) -> None:
        self._scorer, self._weighted, self._takes_weights = scorer, weighted, True

    def __call__(self, estimator: Any, X: Matrix, y: Array, weights: Floats) -> float:
        if self._takes_weights and (self._weighted or (weights != 1).any()):
            try:
                return float(self._scorer(estimator, X, y, sample_weight=weights))
            except TypeError as error:  # make_scorer hides its metric's signature, so only a call can tell
                if "sample_weight" not in str(error):
                    raise
            self._takes_weights = False
            if self._weighted:
                warnings.warn("The scorer takes no sample_weight, so the weights count only in fitting.", stacklevel=1)
        return float(self._scorer(estimator, X, y))


def absent_class(data: Dataset, classes: Array) -> str:
    """A sentence on the rarest class that some test fold lacks, or "" if there is none."""
    counts = np.array([np.bincount(data.y[split.test], minlength=data.classes) for split in data.splits])
    lacking = (counts == 0).sum(axis=0)
    if not lacking.any():
        return ""
    rarest = lacking.argmax()
    return (
        f" Class {classes.tolist()[rarest]!r} is absent from {lacking[rarest]} of the {len(counts)} test folds. If the "
        "scorer needs every class, use fewer folds or another scorer, or merge the rare classes."
    )
