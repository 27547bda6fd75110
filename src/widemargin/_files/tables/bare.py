"""An estimator that was saved without a table's preprocessing, as the commands use it."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._files.tables.columns import Column, Indexed, Number
from widemargin._files.tables.model import TableModel
from widemargin._files.tables.table import LABEL, Table
from widemargin._files.tables.target import task_of

_MOST_NUMBERED = 1 << 24


@dataclass(frozen=True, eq=False)
class _Given(Number):
    """A column of a bare estimator, which has nothing to fill a gap with."""

    def read(self, table: Table) -> Floats:
        if np.isnan(values := super().read(table)).any():
            raise table.fault(int(np.isnan(values).argmax()), self.name, "is missing, and the model needs a number.")
        return values


def for_arrays(estimator: Any) -> Any:
    """A copy of a fitted estimator that takes plain arrays, even if it was fitted to named columns."""
    estimator = copy.copy(estimator)
    vars(estimator).pop("feature_names_in_", None)
    return estimator


def as_table_model(model: Any, target: str | None = None) -> TableModel:
    """The model of a table that has its true answers, if any, in ``target`` or where the model expects them."""
    model = copy.copy(model) if isinstance(model, TableModel) else _wrapped(model)
    model.target_ = target or model.target_
    return model


def _wrapped(model: Any) -> TableModel:
    """A table model that passes a table's numbers to the estimator unchanged."""
    estimator = for_arrays(getattr(model, "best_estimator_", model))
    if hasattr(estimator, "structure") or getattr(estimator, "kernel", None) == "precomputed":
        raise ValueError(f"This {type(estimator).__name__} does not take rows of features. Use it from Python.")
    columns: list[Column]
    if named := hasattr(model, "feature_names_in_"):
        columns = [_Given(name) for name in model.feature_names_in_]
    elif (width := estimator.n_features_in_) <= _MOST_NUMBERED:
        columns = [Indexed("features", np.arange(1, width + 1), np.ones(width), np.full(width, np.inf), closed=True)]
    else:
        raise ValueError(f"The model has {width:,} features; the limit is {_MOST_NUMBERED:,}. Use svm-predict.")
    if hasattr(estimator, "decision_function_shape"):
        estimator.decision_function_shape = "ovr"
    wrapped = TableModel()
    wrapped.task_, wrapped.target_ = task_of(estimator), None if named else LABEL
    wrapped.estimator_, wrapped.columns_, wrapped.dropped_ = estimator, columns, {}
    wrapped.target_mean_, wrapped.target_scale_ = 0.0, 1.0
    wrapped.cv_results_, wrapped.evaluation_ = getattr(model, "cv_results_", None), {}
    return wrapped
