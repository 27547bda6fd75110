"""Where each row stands in a fitted model, and what the model's objectives come to."""

import copy
import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._estimators.linear import LinearSVC, LinearSVR
from widemargin._estimators.validation import weigh_classes
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._insight.machines import Machines
from widemargin._insight.parts import Examples, Parts, take_apart
from widemargin._kernels.formula import Kernel

ROLES = {
    CLASSIFICATION: ("outside the margin", "on the margin", "inside the margin", "misclassified"),
    REGRESSION: ("inside the tube", "on the tube", "outside the tube"),
    ONE_CLASS: ("inside the boundary", "on the boundary", "outside the boundary"),
}
_LINEAR_EDGE = 0.01  # the linear solvers bound the objective, which fixes each row's margin less tightly


@dataclass(frozen=True)
class Optimum:
    """``alpha`` is laid out as ``Anatomy.scores``, and the objectives have an entry for each problem solved."""

    training: bool  # whether the rows are those that the model was fitted to
    alpha: Floats
    primal: Floats
    dual: Floats


class Anatomy:
    """A row has a column in ``scores``, ``excess``, ``costs`` and ``alpha`` for each machine that it is in."""

    def __init__(self, parts: Parts, examples: Examples) -> None:
        self.parts, self.task, self.estimator = parts, parts.task, parts.core()
        self.options = self.estimator.get_params()
        self.machines, self.examples = Machines(self.estimator), examples
        self.features, self.targets, self.weights = examples[:3]
        self.count = len(self.targets)
        self.labels = self.targets if self.machines.classes else np.zeros(self.count, np.int64)
        self.scores = self.machines.own_scores(self.features, self.labels)

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any = None) -> "Anatomy":
        parts = take_apart(model)
        return cls(parts, parts.examples(X, y, sample_weight))

    @cached_property
    def class_weights(self) -> Floats:
        """What each row's class multiplies its weight by."""
        estimator = self.estimator
        if hasattr(estimator, "class_weight_"):
            return estimator.class_weight_[self.labels]
        if self.options.get("class_weight") is None:
            return np.ones(self.count)
        return weigh_classes(estimator.class_weight, estimator.classes_, self.labels, self.weights)[self.labels]

    @cached_property
    def predicted(self) -> Floats | Ints:
        """On the scale of ``targets``."""
        if self.task == CLASSIFICATION:
            return self.estimator.classes_.searchsorted(self.estimator.predict(self.features))
        return self.scores[:, 0] if self.task == REGRESSION else np.where(self.scores[:, 0] >= 0, 1, -1)

    @cached_property
    def epsilon(self) -> float:
        if "epsilon" in self.options or self.task != REGRESSION:
            return float(self.options.get("epsilon", 0))
        # NuSVR's tube leaves a share nu of the weight outside.
        errors = np.abs(self.targets - self.scores[:, 0])
        return float(np.quantile(errors, 1 - self.options["nu"], weights=self.weights, method="inverted_cdf"))

    @cached_property
    def excess(self) -> Floats:
        """How far each row is past the edge of the margin, tube or boundary. Its positive part is the slack."""
        if self.task == REGRESSION:
            return np.abs(self.targets[:, None] - self.scores) - self.epsilon
        return (self.task == CLASSIFICATION) - self.scores

    @cached_property
    def costs(self) -> Floats:
        """The price of a unit of slack: the bound on alpha, under a loss that is not squared."""
        machines, labels, options = self.machines, self.labels, self.options
        multipliers = self.class_weights[:, None]
        if not (self.parts.has_vectors or machines.pairwise) and len(machines.classes) > 2:
            multipliers = np.where(machines.signs[labels] > 0, multipliers, 1)
        weights = np.broadcast_to(self.weights[:, None] * multipliers, self.scores.shape)
        if "C" in options:
            halves = options.get("multi_class") == "crammer_singer" and not machines.joint  # two opposite models
            return np.where(weights > 0, options["C"] * (1 + halves), 0) * weights
        if self.task == ONE_CLASS:
            return weights
        totals = machines.total(weights, labels)
        if "nu" in options:  # the C at which SVC has the same solution
            C = machines.total(np.abs(machines.dual_coef), machines.vector_labels) / (options["nu"] * totals)
        else:
            C = 1 / (options["alpha"] * totals)
        return C[machines.of[labels]] * weights

    @cached_property
    def converged(self) -> bool:
        if self.parts.has_vectors:
            return not self.estimator.fit_status_
        if hasattr(self.estimator, "duality_gap_"):
            return self.estimator.duality_gap_ <= self.estimator.tol
        return self.estimator.tol is None or self.estimator.n_iter_ != self.estimator.max_iter

    @cached_property
    def _holds_rows(self) -> bool:
        machines = self.machines
        if not (self.parts.has_vectors and machines.holds_rows(self.features)):
            return False
        return np.array_equal(self.labels[self.estimator.support_], machines.vector_labels)

    @cached_property
    def squared_norms(self) -> Floats:
        machines, scores = self.machines, None
        if self._holds_rows:
            scores = self.scores[self.estimator.support_]
        elif self.parts.has_vectors and isinstance(self.parts.kernel, Kernel):
            vectors, labels = self.estimator.support_vectors_, machines.vector_labels
            scores = machines.own_scores(vectors, labels) if len(labels) else self.scores[:0]
        return machines.squared_norms(scores)

    @cached_property
    def widths(self) -> Floats:
        """Each machine's margin, 2 / |w|, or the tube's width in the target's units."""
        if self.task == REGRESSION:
            return np.diff(self.parts.in_target_units(np.median(self.targets) + np.array([-1, 1]) * self.epsilon))
        with np.errstate(divide="ignore"):
            return 2 / np.sqrt(self.squared_norms)

    @cached_property
    def optimum(self) -> Optimum:
        if self._holds_rows:
            return self._kernel_optimum()
        unknown = np.full(len(self.machines.names), np.nan)
        elsewhere = Optimum(False, np.full(self.scores.shape, np.nan), unknown, unknown)
        if self.parts.has_vectors or len(np.unique(self.labels[self.weights > 0])) < len(self.machines.classes):
            return elsewhere
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if "C" not in self.options:
                return Optimum(True, elsewhere.alpha, self._linear_primal(), self._stream_bounds())
            alpha, dual = self._linear_dual()
        primal = self._linear_primal()
        if not self.converged:
            return Optimum(True, elsewhere.alpha, primal, dual)
        return (
            Optimum(True, alpha, primal, dual) if (primal * (1 - 3 * self.estimator.tol) <= dual).all() else elsewhere
        )

    def _kernel_optimum(self) -> Optimum:
        machines, support = self.machines, self.estimator.support_
        alpha = np.zeros(self.scores.shape)
        alpha[support] = np.abs(machines.dual_coef)
        prices = np.where(np.isfinite(self.costs), self.costs, 0)  # a hard margin has constraints, not prices
        primal = self.squared_norms / 2 + machines.total(prices * np.maximum(self.excess, 0), self.labels)
        if machines.classes and self.options.get("C") == math.inf:  # stretch w until it meets them all
            primal = primal / self.scores.min() ** 2 if self.scores.min() > 0 else primal + math.inf
        gain = machines.total(alpha, self.labels)
        if self.task == REGRESSION:
            gain = self.targets[support] @ machines.dual_coef - self.epsilon * gain
        elif self.task == ONE_CLASS:
            primal, gain = primal + gain * machines.intercepts, 0 * gain
        return Optimum(True, alpha, primal, gain - self.squared_norms / 2)

    def _linear_primal(self) -> Floats:
        machines, options = self.machines, self.options
        bias = np.broadcast_to(self.estimator.intercept_, len(machines.coef)) / options.get("intercept_scaling", np.inf)
        theta, slack = np.column_stack([machines.coef, bias]), np.maximum(self.excess, 0)
        if machines.joint:
            return np.array([(theta**2).sum() / 2 + (self.costs * slack).max(axis=1).sum()])
        plain = options.get("multi_class") == "crammer_singer"
        penalty = np.abs(theta) if options.get("penalty") == "l1" and not plain else theta**2 / 2
        power = 2 if options.get("loss", "").startswith("squared") and not plain else 1
        return penalty.sum(axis=1) + machines.total(self.costs * slack**power, self.labels)

    def _linear_dual(self) -> tuple[Floats, Floats]:
        """A linear model keeps no multipliers, so its solver is run again from the solution, to give them up."""
        twin = copy.copy(self.estimator).set_params(warm_start=True, verbose=0, max_iter=200, max_time=None)
        y = self.estimator.classes_[self.labels] if self.machines.classes else self.targets
        twin.fit(self.features, y, self.weights)
        alpha = np.abs(twin._beta.T)
        if self.machines.joint:
            alpha = np.take_along_axis(alpha, self.machines.rivals[self.labels], 1)
        return alpha, self._bound_from(twin, y, self.weights)

    def _stream_bounds(self) -> Floats:
        """Pegasos has no dual of its own. The exact solver's, on the same problem, shows how far it has to go."""
        bounds, shared = [], {"intercept_scaling": math.inf, "fit_intercept": self.options["fit_intercept"]}
        for signs, costs in zip(self.machines.signs[self.labels].T, self.costs.T, strict=True):
            twin = LinearSVC(loss="hinge") if self.machines.classes else LinearSVR(epsilon=self.epsilon)
            y = signs if self.machines.classes else self.targets
            bounds.append(self._bound_from(twin.set_params(**shared).fit(self.features, y, costs), y, costs))
        return np.concatenate(bounds)

    def _bound_from(self, twin: Any, y: Array, weights: Floats) -> Floats:
        return Anatomy.of(twin, self.features, y, weights)._linear_primal() * (1 - twin.duality_gap_)

    @cached_property
    def closest(self) -> Ints:
        """For each row, the column of the machine in which it fares worst."""
        return self.excess.argmax(axis=1)

    def at_closest(self, values: Array) -> Array:
        return values[np.arange(self.count), self.closest]

    @cached_property
    def roles(self) -> Ints:
        """Each row's place in ``ROLES[task]``."""
        edge = 1.01 * max(self.estimator.tol, 1e-4) if self.parts.has_vectors else _LINEAR_EDGE
        if self.task == REGRESSION and not self.parts.has_vectors:
            edge *= np.median(np.abs(self.targets - self.predicted))
        excess = self.at_closest(self.excess)
        roles = (excess >= -edge).astype(np.int64) + (excess > edge)
        if self.parts.has_vectors and self.optimum.training and self.converged:
            # Within the tolerance a row's margin cannot say which side of the edge it is on, but its alpha can.
            roles[(roles == 1) & (excess < -1e-9) & (self.at_closest(self.optimum.alpha) == 0)] = 0
        return np.where(self.predicted != self.labels, 3, roles) if self.machines.classes else roles
