"""The work of ``svm-train``.

Features are renumbered to those in use, so that a huge index costs nothing. Classes are numbered in the order of the
model file, so that equal votes fall as they do in LIBSVM.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

import widemargin
from widemargin._compute.arrays import Array, Ints
from widemargin._files.folds import deal
from widemargin._files.libsvm import data
from widemargin._files.libsvm.conversion import ESTIMATORS, from_estimator
from widemargin._files.libsvm.model_text import (
    KERNELS,
    classifies,
    kernel_values,
    regresses,
    serial_numbers,
    write_model,
)
from widemargin._files.libsvm.predicting import regression_lines


class Training:
    """One file and one set of flags. ``parameters`` may hold some that this type of model does not take."""

    def __init__(
        self, path: str, svm_type: str, kernel_type: str, parameters: dict[str, Any], weights: dict[int, float]
    ) -> None:
        rows = data.read_labelled(path)
        self.labels, self.y, self.indices = np.empty(0, np.int64), rows.labels, data.used_features(rows.features)
        self._precomputed, largest = kernel_type == "precomputed", rows.features.shape[1] - 1
        if self._precomputed:
            self._serials = serial_numbers(rows, path, largest)
            self.X = kernel_values(rows, path, self._serials)
        else:
            self.indices = self.indices if len(self.indices) else np.ones(1, np.int64)
            self.X = data.select_features(rows.features, self.indices)
        if classifies(svm_type):
            self.labels, self.y = _number_classes(rows, path)
            for label in set(weights) - set(self.labels.tolist()):
                warnings.warn(f"class label {label} specified in weight is not found", stacklevel=2)
        self._estimator = getattr(widemargin, ESTIMATORS[svm_type])(kernel=KERNELS[kernel_type])
        parameters = parameters | {"gamma": parameters["gamma"] or 1 / max(largest, 1), "random_state": 0}
        if svm_type == "c_svc":
            parameters["class_weight"] = {at: weights.get(label, 1.0) for at, label in enumerate(self.labels.tolist())}
        self._regresses, self._probability = regresses(svm_type), parameters["probability"]
        if self._probability and svm_type == "one_class":
            raise ValueError("A one-class model has no probabilities. Leave out -b 1.")
        taken = self._estimator.get_params()
        self._estimator.set_params(**{name: value for name, value in parameters.items() if name in taken})

    def fit(self, output: str) -> list[str]:
        """Write the model, and return the lines to print."""
        estimator = clone(self._estimator).fit(self.X, self.y)
        model = from_estimator(estimator, self.indices, self.labels[getattr(estimator, "classes_", [])])
        if self._precomputed:
            model.vectors.data[:] = self._serials[estimator.support_]
        if self._regresses and self._probability:  # the scale of the errors' Laplace distribution
            errors = np.abs(self.y - self._held_out(5))
            model = replace(model, prob_a=errors[errors <= 5 * 2**0.5 * errors.mean()].mean(keepdims=True))
        write_model(model, output)
        return [f"optimization finished, KKT gap = {estimator.kkt_gap_:g}", f"Total nSV = {len(estimator.support_)}"]

    def cross_validate(self, folds: int) -> list[str]:
        """The lines to print, which scripts parse."""
        predicted = self._held_out(folds)
        if self._regresses:
            return [f"Cross Validation {line}" for line in regression_lines(self.y, predicted)]
        return [f"Cross Validation Accuracy = {100 * (predicted == self.y).mean():g}%"]

    def _held_out(self, folds: int) -> Array:
        """Each row's prediction, in the terms of ``y``, from a model of the other folds."""
        if len(self.y) < 2:
            raise ValueError("Cross-validation needs at least two rows.")
        predicted = np.empty_like(self.y)
        for rest, held in deal(self.y, folds, stratified=bool(len(self.labels)), seed=0):
            if len(self.labels) and np.ptp(self.y[rest]) == 0:
                predicted[held] = self.y[rest[0]]
                continue
            estimator = clone(self._estimator)
            if weights := getattr(estimator, "class_weight", None):
                estimator.class_weight = {code: weights[code] for code in np.unique(self.y[rest]).tolist()}
            X = self.X[:, rest] if self._precomputed else self.X
            predicted[held] = estimator.fit(X[rest], self.y[rest]).predict(X[held])
        return predicted


def _number_classes(rows: data.Rows, source: str) -> tuple[Ints, Ints]:
    """The labels in order of first appearance, except that +1 precedes -1; and each row's place among them."""
    if (bad := (rows.labels != rows.labels.round()) | (np.abs(rows.labels) >= 2**31)).any():
        raise ValueError(
            f"{source}, line {rows.lines[bad.argmax()]}: the label {rows.labels[bad.argmax()]:g} is not an integer of "
            "32 bits. For regression, use -s 3 or -s 4."
        )
    labels, firsts, codes = np.unique(rows.labels.astype(np.int64), return_index=True, return_inverse=True)
    if len(labels) < 2:
        raise ValueError(f"Every row of {source} has the label {labels[0]}. For a one-class model, use -s 2.")
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else firsts.argsort()
    return labels[order], order.argsort()[codes]
