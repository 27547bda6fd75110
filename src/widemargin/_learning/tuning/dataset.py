"""The rows and splits that a search works on, and samples of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._learning.formulations import Classification, Formulation, Regression
from widemargin._learning.tasks import OnAllRows, Tasks, classification_tasks

_FEWEST_OF_A_CLASS = 100


class Split(NamedTuple):
    weights: Floats  # of each row in training: 0 for the rows held out
    test: Ints


@dataclass(frozen=True)
class Dataset:
    """``y`` holds class indices, or with ``classes`` = 0 regression targets."""

    X: Matrix
    y: Floats | Ints
    classes: int
    one_vs_one: bool
    weights: Floats  # for scoring
    calibration_weights: Floats
    splits: list[Split]
    origins: Ints  # each row's place in the caller's X
    break_ties: bool = False

    @property
    def scale(self) -> float:
        """The unit of the targets, which C, epsilon and the tolerances follow."""
        return 1.0 if self.classes else float(self.y.std()) or 1.0

    def tasks(self, rows: Ints | slice = slice(None)) -> Tasks:
        y = self.y[rows]
        return classification_tasks(y, self.classes, self.one_vs_one) if self.classes else OnAllRows(y)

    def formulation(self, C: float, epsilon: float) -> Formulation:
        return Classification(C) if self.classes else Regression(C, epsilon)

    def subset(self, rows: Ints | None, factors: Floats | float = 1.0) -> "Dataset":
        """These rows, or all, with their weights multiplied by ``factors``. Splits that are empty are dropped."""
        X, rows = (self.X, np.arange(len(self.y))) if rows is None else (self.X[rows], rows)
        places = np.full(len(self.y), -1)
        places[rows] = np.arange(len(rows))
        splits = [Split(weights[rows] * factors, places[test][places[test] >= 0]) for weights, test in self.splits]
        return replace(
            self,
            X=X,
            y=self.y[rows],
            weights=self.weights[rows] * factors,
            calibration_weights=self.calibration_weights[rows] * factors,
            splits=[split for split in splits if len(split.test) and split.weights.any()],
            origins=self.origins[rows],
        )

    def with_fewer_classes(self, count: int, seed: int) -> "Dataset":
        """All the rows of ``count`` classes, the common ones being the likelier."""
        sizes = np.bincount(self.y)
        kept = np.sort(np.random.default_rng(seed).choice(self.classes, count, replace=False, p=sizes / sizes.sum()))
        sample = self.subset(np.flatnonzero(np.isin(self.y, kept)))
        return replace(sample, y=kept.searchsorted(sample.y), classes=count) if sample.splits else self

    def sample(self, size: int, seed: int) -> "Dataset":
        """About ``size`` rows. Rare classes keep more than their share, at a lower weight."""
        if size >= len(self.y):
            return self
        labels = self.y if self.classes else np.zeros(len(self.y), int)
        counts, rate = np.bincount(labels), size / len(self.y)
        rates = np.clip(_FEWEST_OF_A_CLASS / np.maximum(counts, 1), rate, 1)[labels]
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(labels)) < rates)
        sample = self.subset(rows, rate / rates[rows])
        return sample if sample.splits else self
