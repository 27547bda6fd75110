"""What the linear estimators share: their inputs, and predictions from ``coef_`` and ``intercept_``."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.validation import check_fitted, check_rows
from widemargin._learning.linear import linear_scores

_MOST_CLASSES = 1000  # with hardly more rows than classes; any number is allowed otherwise
_MOST_BYTES = 64 << 30


class LinearModel(BaseEstimator):
    coef_: Matrix
    intercept_: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _scores(self, X: Any) -> Floats:
        check_fitted(self, "coef_")
        X, coef = check_rows(self, X, fitting=False), self.coef_
        scores = linear_scores(X, coef.reshape(1, -1) if coef.ndim == 1 else coef, self.intercept_, Team(self.n_jobs))
        return scores[:, 0] if scores.shape[1] == 1 else scores


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array

    def decision_function(self, X: Any) -> Floats:
        """``w.x + b`` for each row and class. Two classes have one score, positive for ``classes_[1]``."""
        return self._scores(X)

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        scores = self._scores(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Floats:
        """``w.x + b`` for each row."""
        return self._scores(X)


def check_size(classes: int, rows: float, numbers_per_class: int) -> None:
    """Refuse labels that are really a continuous target, and models that no ordinary machine could hold."""
    if classes > max(_MOST_CLASSES, rows / 2):
        raise ValueError(
            f"y has {classes:,} classes in {rows:,} rows, so it looks like a continuous target or an identifier. "
            "Use a regressor, or group the values into fewer classes."
        )
    if (size := 8 * classes * numbers_per_class) > _MOST_BYTES:
        raise ValueError(
            f"Fitting {classes:,} classes would take {math.ceil(size / 2**30):,} GB; the limit is "
            f"{_MOST_BYTES >> 30} GB. Use fewer classes or features."
        )
