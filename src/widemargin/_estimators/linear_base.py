"""What the linear estimators share: their inputs, and predictions from ``coef_`` and ``intercept_``."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.distributed import by_partition
from widemargin._estimators.validation import check_class_count, check_fitted, check_rows
from widemargin._learning.linear import linear_scores, model_count

_MOST_BYTES = 16 << 30


class LinearModel(BaseEstimator):
    coef_: Matrix
    intercept_: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _scores(self, X: Any) -> Floats:
        check_fitted(self, "intercept_")
        scores = self._score_rows(check_rows(self, X, fitting=False), Team(self.n_jobs))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _score_rows(self, X: Matrix, team: Team) -> Floats:
        coef = self.coef_
        return linear_scores(X, coef.reshape(1, -1) if coef.ndim == 1 else coef, self.intercept_, team)


class LinearClassifier(ClassifierMixin, LinearModel):
    class_weight: Any
    classes_: Array

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """``w.x + b`` for each row and class. Two classes have one score, positive for ``classes_[1]``."""
        return self._scores(X)

    @by_partition
    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        scores = self._scores(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]


class LinearRegressor(RegressorMixin, LinearModel):
    epsilon: float

    @by_partition
    def predict(self, X: Any) -> Floats:
        """``w.x + b`` for each row."""
        return self._scores(X)


def check_size(classes: int, rows: int, numbers_per_class: int) -> None:
    """Refuse a classifier with too many classes, or one that an ordinary machine could not hold."""
    check_class_count(classes, rows)
    if (size := 8 * model_count(classes) * numbers_per_class) > _MOST_BYTES:
        raise ValueError(
            f"Fitting {classes:,} classes would take {math.ceil(size / 2**30):,} GB; the limit is "
            f"{_MOST_BYTES >> 30} GB. Use fewer classes or features."
        )
