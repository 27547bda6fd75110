"""Any of our estimators as a list of single-score SVMs, and the part that each row takes in them."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor

from widemargin._compute.arrays import Floats, Ints
from widemargin._estimators.kernel_base import KernelEstimator
from widemargin._insight.parts import dense
from widemargin._kernels.supplied import count_objects, take_objects
from widemargin._learning.tasks import pair_numbers, pairs_of


class Machines:
    """A row of class c takes part in the machines ``of[c]``, with the signs ``signs[c]``, against ``rivals[c]``.

    A rival of -1 is "the rest". Regression and one-class models have one machine, and all their rows have class 0.
    ``of[c]`` is in the order of the rows of ``dual_coef_``.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator = copy.copy(estimator)
        self.classes = estimator.classes_.tolist() if is_classifier(estimator) else []
        count, scheme = len(self.classes), getattr(estimator, "multi_class", "ovr")
        self.joint = count > 2 and scheme == "crammer_singer"
        self.pairwise = count > 2 and scheme != "ovr"
        own = np.arange(max(count, 1))[:, None]
        if self.pairwise:
            estimator.decision_function_shape = "ovo"
            self.pairs, others = pairs_of(count), np.arange(count - 1)
            self.rivals = others + (others >= own)
            self.of, self.signs = pair_numbers(count)[own, self.rivals], np.where(own < self.rivals, 1.0, -1.0)
            self.names = [f"{self.classes[i]} against {self.classes[j]}" for i, j in self.pairs]
        elif count > 2:
            self.of = np.tile(own.T, (count, 1))
            self.signs, self.rivals = np.where(self.of == own, 1.0, -1.0), np.where(self.of == own, -1, self.of)
            self.names = [f"{name} against the rest" for name in self.classes]
        else:
            self.of, self.signs, self.rivals = 0 * own, (2.0 * own - 1 if count else 1.0 + own), 1 - own
            self.names = [f"{self.classes[1]} against {self.classes[0]}" if count else "all rows"]

    def scores(self, features: Any) -> Floats:
        """(rows, machines)."""
        estimator = self.estimator
        scores = estimator.predict(features) if is_regressor(estimator) else estimator.decision_function(features)
        return self._per_machine(scores.T).T if self.joint else scores.reshape(len(scores), -1)

    def _per_machine(self, values: Any) -> Any:
        """A joint model's pairs are the differences between its classes."""
        return values[self.pairs[:, 0]] - values[self.pairs[:, 1]] if self.joint else values

    def own_scores(self, features: Any, labels: Ints) -> Floats:
        """Each row's scores in its own machines, positive on its own side. Pairs are many, so it goes in batches."""
        count, step = count_objects(features), max(64, (1 << 22) // len(self.names))
        out = np.empty((count, self.of.shape[1]))
        for rows in np.array_split(np.arange(count), -(-count // step)):
            scores = self.scores(features if count <= step else take_objects(features, rows))
            out[rows] = np.take_along_axis(scores, self.of[labels[rows]], 1) * self.signs[labels[rows]]
        return out

    def total(self, values: Floats, labels: Ints) -> Floats:
        """For each machine, the sum of its rows' values, which are laid out as ``own_scores`` is."""
        return np.bincount(self.of[labels].ravel(), values.ravel(), len(self.names))

    @cached_property
    def coef(self) -> Floats:
        """A linear estimator's weights, a row for each class that has its own."""
        return np.atleast_2d(dense(self.estimator.coef_))

    def weights(self, mix: Floats) -> Floats:
        """A linear estimator's w, for this combination of its machines."""
        return mix @ self._per_machine(np.eye(len(self.coef))) @ self.coef

    @cached_property
    def dual_coef(self) -> Floats:
        """(support vectors, their own machines)."""
        return dense(self.estimator.dual_coef_).T

    @cached_property
    def vector_labels(self) -> Ints:
        return np.arange(len(self.estimator.n_support_)).repeat(self.estimator.n_support_)

    @cached_property
    def intercepts(self) -> Floats:
        count = len(self.classes) if self.joint else len(self.names)
        return self._per_machine(np.broadcast_to(self.estimator.intercept_, count))

    def squared_norms(self, vector_scores: Floats | None) -> Floats:
        """|w|^2 for each machine. A kernel model's is sum_i beta_i (f(x_i) - b), from its vectors' own scores."""
        if not isinstance(self.estimator, KernelEstimator):
            products = self.coef @ self.coef.T
            return self._per_machine(self._per_machine(products).T).diagonal()
        if vector_scores is None:
            return np.full(len(self.names), np.nan)
        labels = self.vector_labels
        pulls = vector_scores * self.signs[labels] - self.intercepts[self.of[labels]]
        return np.maximum(self.total(self.dual_coef * pulls, labels), 0)

    def holds_rows(self, features: Any) -> bool:
        """Whether these are a kernel model's training rows, in their order, as far as its vectors can tell."""
        estimator = self.estimator
        if count_objects(features) != estimator.shape_fit_[0]:
            return False
        vectors = estimator.support_vectors_
        if not vectors.shape[0]:
            return True
        rows = features[estimator.support_]
        if sp.issparse(rows) != sp.issparse(vectors):
            rows, vectors = sp.csr_array(rows), sp.csr_array(vectors)
        return bool(abs(rows - vectors).max() <= 1e-6 * abs(vectors).max())
