"""A fitted model taken apart: what prepares its rows, the SVM at its core, and the search that chose it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from widemargin._compute.arrays import Floats, Ints, sample_rows
from widemargin._estimators.kernel_base import KernelEstimator
from widemargin._estimators.linear_base import LinearModel
from widemargin._estimators.validation import check_labels, check_rows, check_targets, check_weights
from widemargin._files.tables.bare import for_arrays
from widemargin._files.tables.model import TableModel
from widemargin._files.tables.reading import as_table
from widemargin._files.tables.table import Table
from widemargin._files.tables.tallies import Surprises
from widemargin._files.tables.target import ONE_CLASS, REGRESSION, read_weights, task_of
from widemargin._kernels.formula import Kernel
from widemargin._kernels.supplied import count_objects, take_objects
from widemargin._learning.kernel_model import AnyKernel


class Examples(NamedTuple):
    """Labelled rows as the SVM sees them."""

    features: Any
    targets: Floats | Ints  # places in classes_, or quantities on the SVM's scale; zeros for one class
    weights: Floats
    places: Ints  # among the rows that the caller gave, of which a table model leaves some out
    source: Any  # the same rows as the caller's model takes them


@dataclass(frozen=True)
class Parts:
    estimator: Any
    steps: tuple[Any, ...] = ()  # the transformers, in order
    results: dict[str, Any] | None = None  # a search's cv_results_
    target_step: Any = None  # the transformer of a regression's target
    target_name: str | None = None

    @property
    def task(self) -> str:
        return task_of(self.estimator)

    @property
    def has_vectors(self) -> bool:
        return isinstance(self.estimator, KernelEstimator)

    @property
    def kernel(self) -> AnyKernel:
        return self.estimator._fitted.kernel if self.has_vectors else Kernel("linear")

    def core(self) -> Any:
        """A copy of the estimator that takes plain arrays. It shares the fitted state."""
        return for_arrays(self.estimator)

    def features(self, X: Any) -> Any:
        for step in self.steps:
            X = step.transform(X)
        return X if callable(self.kernel) else check_rows(self.estimator, X, fitting=False)

    def feature_names(self, X: Any) -> list[str]:
        names = list(X.columns) if hasattr(X, "columns") else None
        for step in self.steps:
            try:
                names = list(step.get_feature_names_out(names))
            except (AttributeError, ValueError):  # the step cannot name its outputs
                names = None
        if names is None or len(names) != self.estimator.n_features_in_:
            return [f"x{at}" for at in range(self.estimator.n_features_in_)]
        return [str(name) for name in names]

    def examples(self, X: Any, y: Any, sample_weight: Any = None) -> Examples:
        features = self.features(X)
        count = count_objects(features)
        return Examples(features, self._targets(y, count), check_weights(sample_weight, count), np.arange(count), X)

    def _targets(self, y: Any, count: int) -> Floats | Ints:
        if self.task == ONE_CLASS:
            return np.zeros(count)
        if y is None:
            raise ValueError("y is None. Give the true answers for the rows of X: only a TableModel finds them in X.")
        if self.task == REGRESSION:
            y = check_targets(y, count)
            return y if self.target_step is None else np.ravel(self.target_step.transform(y[:, None]))
        met, labels = check_labels(y, count)
        places = {name: at for at, name in enumerate(self.estimator.classes_.tolist())}
        if strangers := [name for name in met.tolist() if name not in places]:
            raise ValueError(
                f"y holds labels that the model does not know: {strangers[:5]}. Its classes are {list(places)[:20]}."
            )
        return np.array([places[name] for name in met.tolist()])[labels]

    def in_target_units(self, scores: Floats) -> Floats:
        return scores if self.target_step is None else np.ravel(self.target_step.inverse_transform(scores[:, None]))


@dataclass(frozen=True)
class TableParts(Parts):
    """A table model, whose rows come with their targets and weights."""

    model: Any = None

    def table(self, X: Any) -> Table:
        return as_table(X, self.model.names_in_)

    def features(self, X: Any) -> Any:
        return super().features(self.model.transform(X, Surprises()))

    def feature_names(self, X: Any) -> list[str]:
        return self.model.feature_names_

    def examples(self, X: Any, y: Any, sample_weight: Any = None) -> Examples:
        model, table = self.model, self.table(X)
        if y is not None and model.target_:
            if len(y) != len(table):
                raise ValueError(f"X and y have inconsistent numbers of samples: {len(table)} and {len(y)}.")
            name = table.find(model.target_) if table.has(model.target_) else model.target_
            column = pl.Series(name, np.asarray(y).tolist(), strict=False)
            table = replace(table, frame=table.frame.with_columns(column))
        weights = check_weights(sample_weight, len(table))
        if sample_weight is None and model.weight and table.has(model.weight):
            weights = read_weights(table, model.weight)
        features, y, kept = model.examples(table if weights.all() else table.take(np.flatnonzero(weights)))
        places = table.lines.searchsorted(kept.lines)
        return Examples(super().features(features), self._targets(y, len(kept)), weights[places], places, kept)

    def in_target_units(self, scores: Floats) -> Floats:
        return self.model.in_target_units(scores)


def take_apart(model: Any) -> Parts:
    """Open pipelines, searches and target transformers, in any nesting, down to one of our estimators."""
    if isinstance(model, TableModel):
        check_is_fitted(model)
        return TableParts(model.estimator_, results=model.cv_results_, target_name=model.target_, model=model)
    steps, results, target = [], None, None
    while not isinstance(model, KernelEstimator | LinearModel):
        if isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model[-1]
        elif isinstance(model, TransformedTargetRegressor):
            check_is_fitted(model)
            model, target = model.regressor_, model.transformer_
        elif hasattr(model, "best_estimator_"):
            model, results = model.best_estimator_, model.cv_results_
        else:
            if hasattr(model, "fit"):
                check_is_fitted(model)
            raise TypeError(
                "Expected one of widemargin's fitted classifiers or regressors, alone or in a pipeline or search. "
                f"Got {type(model).__module__}.{type(model).__name__}."
            )
    check_is_fitted(model)
    return Parts(model, tuple(steps), results, target)


def some_rows(X: Any, most: int) -> Any:
    count = count_objects(X)
    return X if count <= most else take_objects(X, sample_rows(count, most))


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
