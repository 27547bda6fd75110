"""Why a model gave one row its score.

The contributions are integrated gradients along the straight line from the training mean to the row, in the SVM's
own features. Each built-in kernel depends on one number u: a product, or a squared distance. So its mean slope over
a piece of the line is the change in K over the change in u, and the pieces add up to the change in the score exactly.
"""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints
from widemargin._files.tables.table import Table, series_as_row
from widemargin._files.tables.target import CLASSIFICATION, REGRESSION
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.kernel_values import kernel_matrix
from widemargin._insight.machines import Machines
from widemargin._insight.parts import Parts, TableParts, dense, some_rows, take_apart
from widemargin._insight.wording import aligned, clipped, figure
from widemargin._kernels.formula import Kernel
from widemargin._kernels.supplied import count_objects, take_objects

_PIECES = 32
_ROWS_LISTED, _COLUMNS_SHOWN = 10, 10
_MOST_TRACED = 1000  # columns that are followed through steps which mix or expand them
_MIXTURE = "(columns in combination)"


class Influence(NamedTuple):
    """A training row's term in the score: its signed alpha times its kernel value with the row explained."""

    row: int | None  # None if X is not the training rows, so that it cannot be found
    label: Any
    weight: float


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """The result of :func:`explain`. ``str()`` gives a summary.

    Attributes
    ----------
    prediction
        What the model predicts for the row.
    score : float
        The regression's prediction, or the decision value.
    toward, away
        The classes that a positive and a negative score favour. With many, the prediction and its closest rival.
    base : float
        The score of the training mean.
    contributions : dict
        For each column, its share of ``score - base``, the largest in size first.
    values : dict
        The row's value in each column.
    rows : list of (row, label, weight)
        The training rows that weigh most in the score.
    """

    prediction: Any
    score: float
    toward: Any
    away: Any
    base: float
    contributions: dict[str, float]
    values: dict[str, Any]
    rows: list[Influence]

    def leading(self, most: int = _COLUMNS_SHOWN) -> list[tuple[str, float]]:
        """The largest contributions, each named with its value, and then the sum of the others."""
        shares, lines = list(self.contributions.items()), []
        for name, share in shares[: most if len(shares) <= most else most - 1]:
            value = self.values.get(name)
            shown = "(missing)" if value is None or value != value or value == "" else value
            shown = figure(shown, 4) if isinstance(shown, float) else clipped(shown, 24)
            lines.append((f"{clipped(name, 30)} = {shown}" if name in self.values else clipped(name), share))
        others = shares[len(lines) :]
        return lines + [(f"{len(others):,} others", sum(share for _, share in others))] * bool(others)

    def __repr__(self) -> str:
        if self.toward is None:
            blocks = [f"Predicted {figure(self.score, 6)}."]
        else:
            sides = f"Positive favours {clipped(self.toward)}, and negative {clipped(self.away)}."
            blocks = [f"Predicted {clipped(self.prediction)}, with a score of {figure(self.score, 4)}. {sides}"]
        if self.contributions:
            shares = [[name, "+" * (share >= 0) + figure(share, 4)] for name, share in self.leading()]
            blocks.append(
                aligned([["the average row", figure(self.base, 4)], *shares, ["total", figure(self.score, 4)]])
            )
        if self.rows:
            cells = [
                ["?" if row is None else str(row), "" if label is None else clipped(label), figure(weight)]
                for row, label, weight in self.rows[:5]
            ]
            blocks.append("The training rows that weigh most:\n" + aligned([["row", "label", "weight"], *cells]))
        return "\n\n".join(blocks)


class _Terms(NamedTuple):
    """A score without its intercept, taken apart. The last three fields have an entry for each training row in it."""

    ends: Floats  # at the training mean, and at the row
    gradient: Floats | None  # the mean between those, if the kernel has features
    rows: Ints | None
    labels: Ints
    weights: Floats


def _link(kernel: Kernel, u: Floats) -> Floats:
    """K as a function of u, found by giving the kernel one-feature rows."""
    if kernel.name == "linear":
        return u
    anchor, rows = (0.0, np.sqrt(np.maximum(u, 0))) if kernel.name == "rbf" else (1.0, u)
    return kernel_matrix(kernel, np.array([[anchor]]), rows.reshape(-1, 1)).reshape(u.shape)


def _along_line(kernel: Kernel, vectors: Any, beta: Floats, start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """The mean gradient of sum_j beta_j K(x, vector_j) on the line, and the kernel values at its two ends."""
    if kernel.name != "rbf":
        u, change = np.array([vectors @ start, vectors @ end]), end - start
    else:
        if not sp.issparse(vectors):  # a large offset would swamp the distances
            vectors, start, end = vectors - start, 0 * start, end - start
        t, change = np.linspace(0, 1, _PIECES + 1)[:, None], end - start
        squares = np.ravel((vectors.power(2) if sp.issparse(vectors) else vectors**2).sum(axis=1))
        u = squares - 2 * (vectors @ start) + start @ start
        u = np.maximum(u + 2 * t * (change @ start - vectors @ change) + t**2 * (change @ change), 0)
    low = np.minimum(u[:-1], u[1:])
    high = np.maximum(np.maximum(u[:-1], u[1:]), low + 1e-7 * (np.abs(low) + 1 / (kernel.gamma or 1)))
    pulls = beta * (_link(kernel, high) - _link(kernel, low)) / (high - low)
    gradient = vectors.T @ pulls.mean(axis=0)
    if kernel.name == "rbf":
        middles = (t[:-1, 0] + t[1:, 0]) / 2
        totals = pulls.sum(axis=1)
        gradient = 2 * (totals.mean() * start + (totals * middles).mean() * change - gradient)
    return gradient, _link(kernel, u[[0, -1]])


def _cells(row: Any) -> list[Any]:
    return (dense(row) if sp.issparse(row) else np.asarray(row, object))[0].tolist()


def _with_column(rows: Any, at: int, row: Any) -> Any:
    """``rows``, with one column's values replaced by that of ``row``."""
    repeated = take_objects(row, np.zeros(len(rows), np.int64))
    if hasattr(rows, "with_columns"):
        return rows.with_columns(repeated[:, at])
    changed = rows.copy()
    if hasattr(rows, "iloc"):
        changed.isetitem(at, repeated.iloc[:, at].set_axis(rows.index))
        return changed
    changed = changed.astype(np.result_type(rows, row), copy=False)
    changed[:, at] = repeated[:, at]
    return changed


class Explainer:
    """``anatomy`` is needed only for a linear estimator's training rows, whose alphas follow from their labels."""

    def __init__(self, parts: Parts, X: Any, features: Any, places: Ints, anatomy: Anatomy | None = None) -> None:
        self.parts, self.X, self.features, self.places, self.anatomy = parts, X, features, places, anatomy
        self.machines = Machines(parts.core())

    @cached_property
    def _names(self) -> list[str]:
        return self.parts.feature_names(self.X)

    @cached_property
    def _columns(self) -> list[str]:
        """X's own columns, if it has any."""
        if hasattr(self.X, "columns"):
            return [str(name) for name in self.X.columns]
        return [f"x{at}" for at in range(self.X.shape[1])] if len(getattr(self.X, "shape", ())) == 2 else []

    @cached_property
    def _background(self) -> Any:
        """Rows through which each column is traced, where the steps mix or expand the columns."""
        if self._columns == self._names or not 0 < len(self._columns) <= _MOST_TRACED or sp.issparse(self.X):
            return None
        return some_rows(self.X, min(5000, max(30, 20_000_000 // len(self._columns) ** 2)))

    @staticmethod
    def _mean_of(features: Any) -> Floats:
        return np.ravel(features.astype(np.float64, copy=False).mean(axis=0))

    @cached_property
    def _mean(self) -> Floats:
        return self._mean_of(self.features if self._background is None else self.parts.features(self._background))

    def _by_column(self, row: Any, gradient: Floats, end: Floats) -> tuple[dict[str, float], dict[str, Any]]:
        shares = gradient * (end - self._mean)
        if isinstance(self.parts, TableParts) and row.sparse is None:
            names, columns = np.unique(self.parts.model.feature_columns_, return_inverse=True)
            sums = dict(zip(names.tolist(), np.bincount(columns, shares).tolist(), strict=True))
            return sums, {name: row.column(name)[0] for name in sums}
        if self._background is None:
            values = dict(zip(self._names, _cells(row), strict=True)) if self._columns == self._names else {}
            return dict(zip(self._names, shares.tolist(), strict=True)), values
        changed = (self.parts.features(_with_column(self._background, at, row)) for at in range(len(self._columns)))
        sums = {
            name: float(gradient @ (self._mean_of(features) - self._mean))
            for name, features in zip(self._columns, changed, strict=True)
        }
        if abs(rest := float(shares.sum()) - sum(sums.values())) > 1e-9 * np.abs(shares).sum():
            sums[_MIXTURE] = rest
        return sums, dict(zip(self._columns, _cells(row), strict=True))

    def _contest(self, features: Any) -> tuple[Any, Any, Any, Floats]:
        """The prediction, the two sides of the score, and the score as a combination of the machines."""
        machines, classes = self.machines, self.machines.classes
        prediction, mix = machines.estimator.predict(features).tolist()[0], np.zeros(len(machines.names))
        if self.parts.task != CLASSIFICATION or len(classes) == 2:
            sides = [None, None] if self.parts.task == REGRESSION else classes or ["an outlier", "an ordinary row"]
            return prediction, sides[1], sides[0], mix + 1
        own, scores = classes.index(prediction), machines.scores(features)[0]
        if machines.pairwise:
            closest = (scores[machines.of[own]] * machines.signs[own]).argmin()
            rival, mix[machines.of[own, closest]] = machines.rivals[own, closest], machines.signs[own, closest]
        else:
            rival = np.where(np.arange(len(classes)) == own, -np.inf, scores).argmax()
            mix[own], mix[rival] = 1, -1
        return prediction, prediction, classes[rival], mix

    def _influences(self, rows: Ints | None, labels: Ints, weights: Floats) -> list[Influence]:
        classes, sizes = self.machines.classes, np.abs(weights)
        least = np.partition(sizes, -_ROWS_LISTED)[-_ROWS_LISTED] if len(sizes) > _ROWS_LISTED else 0
        largest = np.flatnonzero((sizes >= least) & (sizes > 0))
        return [
            Influence(
                None if rows is None else int(self.places[rows[at]]),
                classes[labels[at]] if classes else None,
                float(weights[at]),
            )
            for at in largest[np.argsort(-sizes[largest], kind="stable")[:_ROWS_LISTED]]
        ]

    def _linear_terms(self, features: Any, mix: Floats) -> _Terms:
        anatomy, machines, end = self.anatomy, self.machines, dense(features)[0]
        gradient = machines.weights(mix)
        ends = np.array([self._mean, end]) @ gradient
        # With an L1 penalty, w is no sum over rows; and a joint model's rows pull on pairs that they are not in.
        if anatomy is None or machines.joint or anatomy.options.get("penalty") == "l1":
            return _Terms(ends, gradient, None, self.places[:0], np.empty(0))
        labels = anatomy.labels
        signs = machines.signs[labels] if machines.classes else np.sign(anatomy.targets[:, None] - anatomy.scores)
        beta = np.nan_to_num(anatomy.optimum.alpha * signs * mix[machines.of[labels]]).sum(axis=1)
        return _Terms(ends, gradient, np.arange(len(beta)), labels, beta * (self.features @ end))

    @cached_property
    def _training(self) -> bool:
        return self.machines.holds_rows(self.features)

    def _kernel_terms(self, features: Any, mix: Floats) -> _Terms:
        machines, model = self.machines, self.machines.estimator._fitted
        beta = (machines.dual_coef * mix[machines.of[machines.vector_labels]]).sum(axis=1)
        used, kernel, gradient = np.flatnonzero(beta), model.kernel, None
        values = np.full((2, len(used)), np.nan)
        if isinstance(kernel, Kernel):
            gradient, values = _along_line(kernel, model.vectors[used], beta[used], self._mean, dense(features)[0])
        elif callable(kernel):
            values[1] = dense(kernel(features, take_objects(model.vectors, used)))
        else:
            values[1] = features[0, model.support[used]]
        rows = model.support[used] if self._training else None
        return _Terms(values @ beta[used], gradient, rows, machines.vector_labels[used], beta[used] * values[1])

    def explain(self, row: Any) -> Explanation:
        """``row`` is a collection of one row."""
        features = self.parts.features(row)
        prediction, toward, away, mix = self._contest(features)
        terms = (self._kernel_terms if self.parts.has_vectors else self._linear_terms)(features, mix)
        (base, score), unit = (terms.ends + self.machines.intercepts @ mix).tolist(), 1.0
        if self.parts.task == REGRESSION:
            rise = score - base if abs(score - base) > 1e-9 else 1.0
            base, score, below = self.parts.in_target_units(np.array([base, score, score - rise])).tolist()
            prediction, unit = score, (score - below) / rise
        shares, cells = (
            ({}, {}) if terms.gradient is None else self._by_column(row, unit * terms.gradient, dense(features)[0])
        )
        ordered = dict(sorted(shares.items(), key=lambda item: -abs(item[1])))
        rows = self._influences(terms.rows, terms.labels, unit * terms.weights)
        return Explanation(prediction, score, toward, away, base, ordered, cells, rows)


def row_of(X: Any, at: int) -> Any:
    count = len(X) if isinstance(X, Table) else count_objects(X)
    if not -count <= at < count:
        raise ValueError(f"There is no row {at}: X has {count:,} rows.")
    X = X.tocsr() if sp.issparse(X) else X
    return X.take(np.array([at])) if isinstance(X, Table) else take_objects(X, np.array([at % count]))


def _one_row(row: Any, X: Any) -> Any:
    """A position in X, or a row in any of its usual forms, as a collection of one row."""
    if isinstance(row, numbers.Integral):
        return row_of(X, int(row))
    if isinstance(row, str):
        return [row]
    if len(getattr(X, "shape", ())) == 2 and isinstance(row, list | tuple | np.ndarray):
        return np.atleast_2d(row)
    return series_as_row(row)


def explain(model: Any, X: Any, row: Any, y: Any = None) -> Explanation:
    """Split one prediction among the original columns, and list the training rows that weigh most in it.

    Parameters
    ----------
    model : estimator
        Any of our classifiers or regressors, or a OneClassSVM: alone, in a pipeline or search, or a TableModel.
    X
        The training rows. The contributions are measured from their mean.
    row : int or one row
        A position in X, or a new row.
    y : optional
        The training labels. Only LinearSVC and LinearSVR need them, to list training rows.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> from widemargin import SVC, explain
    >>> X, y = [[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"]
    >>> why = explain(SVC(kernel="linear").fit(X, y), X, [5, 1])
    >>> why.prediction, round(why.base + sum(why.contributions.values()), 6)
    ('yes', 1.0)
    """
    parts, anatomy = take_apart(model), None
    if isinstance(X, list | tuple) and np.ndim(X[0]) == 1 and not callable(parts.kernel):
        X = np.array(X, object if any(isinstance(cell, str) for cell in X[0]) else None)
    X = parts.table(X) if isinstance(parts, TableParts) else X
    row = _one_row(row, X)
    row = parts.table(row) if isinstance(parts, TableParts) else row
    if (count := len(row) if isinstance(row, Table) else count_objects(row)) != 1:
        raise ValueError(f"explain takes one row at a time. Got {count:,}.")
    if (y is not None and not parts.has_vectors) or (isinstance(X, Table) and X.has(model.target_ or "")):
        features, _, _, places, X = examples = parts.examples(X, y)
        anatomy = None if parts.has_vectors else Anatomy(parts, examples)
    else:
        features = parts.features(X)
        places = np.arange(count_objects(features))
    return Explainer(parts, X, features, places, anatomy).explain(row)
