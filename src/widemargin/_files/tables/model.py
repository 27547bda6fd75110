"""A model of one column of a table, with everything that turns the other columns into features."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._estimators.parameters import NONE, POSITIVE, Rule, check_parameters, integer, one_of
from widemargin._estimators.validation import check_fitted
from widemargin._files.tables import target as targets
from widemargin._files.tables.columns import SCALERS, Column, Indexed, encode_all
from widemargin._files.tables.fitting import FOLDS, Procedure
from widemargin._files.tables.reading import as_table
from widemargin._files.tables.recognition import KINDS, Unusable, recognise
from widemargin._files.tables.table import LABEL, Table
from widemargin._files.tables.tallies import Surprises
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION, TASKS

_NAME = Rule(lambda value: isinstance(value, str), "a string")
_RULES = {
    "target": NONE | _NAME,
    "weight": NONE | _NAME,
    "scoring": NONE | _NAME,
    "task": one_of("auto", *TASKS),
    "kernel": NONE | one_of("linear", "rbf", "poly", "sigmoid"),
    "C": NONE | POSITIVE,
    "gamma": NONE | POSITIVE,
    "scaler": one_of(*SCALERS),
    "random_state": integer(lambda value: 0 <= value < 2**32, "an integer from 0 to 2**32 - 1"),
    "kinds": NONE
    | Rule(lambda value: isinstance(value, Mapping) and set(value.values()) <= set(KINDS), f"a dict of {KINDS}"),
}


def _estimator_has(method: str) -> Callable[["TableModel"], bool]:
    return lambda model: "estimator_" not in vars(model) or hasattr(model.estimator_, method)


class TableModel(BaseEstimator):
    """A tuned and calibrated SVM for one column of a table, from the others as they are.

    This is what ``widemargin train`` makes. Wherever it takes a table, it takes a pandas or Polars data frame, a
    file's path, the result of ``read_table``, or rows as dicts. Columns are matched by name.

    Parameters
    ----------
    target : str, optional
        The column to predict. A one-class model and an svmlight file need none.
    task : {"auto", "classification", "regression", "one-class"}, default="auto"
    columns, drop : list of str, optional
        The only columns to use, and columns to leave out.
    kinds : dict, optional
        "number", "category", "date" or "text" for any column that should not be left to recognition.
    weight : str, optional
        The column of the rows' weights.
    kernel : {"linear", "rbf", "poly", "sigmoid"}, optional
    C, gamma : float, optional
        Each of these three is searched for unless it is given. They apply to the scaled features and target.
    nu : float, default=0.05
        The share of the training rows that a one-class model leaves outside.
    scaler : {"standard", "minmax", "robust", "none"}, default="standard"
    scoring : str, optional
        The name of the scikit-learn scorer that the search maximises. By default, accuracy or R squared.
    class_weight : dict or "balanced", optional
    max_time : float, optional
        The seconds to share among the searches.
    random_state : int, default=0
    n_jobs : int, optional
    device : str, default="cpu"
        As for ``SVC``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    task_ : str
    target_ : str or None
        The target's name as the table spelt it.
    estimator_ : SVC, SVR or OneClassSVM
        The model of the rows that ``transform`` gives. A regressor's target is ``(y - target_mean_) / target_scale_``.
    target_mean_, target_scale_ : float
    classes_ : ndarray
    columns_ : list
        The columns in use, each with a ``name``, a ``kind``, a ``treatment`` in words and its ``features``' names.
    dropped_ : dict
        Why each other column was left out.
    feature_names_, feature_columns_ : list of str
        Each feature's name, and the name of the column that it came from.
    best_params_ : dict
    cv_results_ : dict or None
        The search's results, if there was a search.
    evaluation_ : dict
        ``scores`` and a trivial ``baseline``'s, on ``rows`` that neither scaling nor search saw, and the ``method``.
    n_rows_ : int
        The training rows that had a target and a weight above 0.

    Examples
    --------
    >>> import polars as pl
    >>> from widemargin import TableModel
    >>> fruit = pl.DataFrame({"grams": [5, 7, 150, 170] * 5, "skin": ["red"] * 10 + ["green"] * 10})
    >>> fruit = fruit.with_columns(name=pl.Series(["grape", "grape", "apple", "apple"] * 5))
    >>> model = TableModel("name").fit(fruit)
    >>> model.predict({"Skin": "Red", "Grams": 160}).tolist()
    ['apple']
    >>> model.evaluation_["scores"]["accuracy"]
    1.0
    """

    def __init__(
        self,
        target: str | None = None,
        *,
        task: str = "auto",
        columns: Sequence[str] | None = None,
        drop: Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        weight: str | None = None,
        kernel: str | None = None,
        C: float | None = None,
        gamma: float | None = None,
        nu: float = 0.05,
        scaler: str = "standard",
        scoring: str | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        max_time: float | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.target, self.task, self.weight = target, task, weight
        self.columns, self.drop, self.kinds = columns, drop, kinds
        self.kernel, self.C, self.gamma, self.nu = kernel, C, gamma, nu
        self.scaler, self.scoring, self.class_weight = scaler, scoring, class_weight
        self.max_time, self.random_state, self.n_jobs, self.verbose = max_time, random_state, n_jobs, verbose
        self.device = device

    def fit(self, table: Any) -> Self:
        """Recognise the columns, score the whole procedure on held-out rows, and then fit all the rows."""
        check_parameters(self, **_RULES)
        table = as_table(table, [self.target] if self.target else [])
        target = self._find_target(table)
        task = targets.choose_task(table, target) if self.task == "auto" and target else self.task
        self._check_options(task)
        table, classes, y, weights = self._training_rows(table, target, task)
        columns, values, dropped = self._recognise(table, target)
        names = ("kernel", "gamma", "nu" if task == ONE_CLASS else "C")
        pinned = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        class_weight = targets.weights_by_code(self.class_weight, classes)
        search = self.scaler, pinned, class_weight, self.scoring, self.random_state, self.n_jobs, self.device
        live = bool(self.verbose) and sys.stderr.isatty()
        fitted, evaluation = Procedure(task, columns, values, y, weights, *search, self._tell, live).run(self.max_time)

        self.columns_, self.estimator_, self.target_mean_, self.target_scale_ = fitted[:4]
        self.best_params_, self.cv_results_, self.evaluation_ = fitted.parameters, fitted.cv_results, evaluation
        self.task_, self.target_, self.dropped_, self.n_rows_ = task, target, dropped, len(y)
        if task == CLASSIFICATION:  # fitted on codes, which scorers such as f1 need
            self.estimator_.classes_ = classes[self.estimator_.classes_]
            if isinstance(class_weight, dict):
                self.estimator_.class_weight = dict(zip(classes.tolist(), class_weight.values(), strict=True))
        return self

    def _tell(self, message: str) -> None:
        if self.verbose:
            print(message, file=sys.stderr, flush=True)

    def _find_target(self, table: Table) -> str | None:
        if self.target is not None:
            return table.find(self.target)
        if table.sparse is None and self.task != ONE_CLASS:
            names = ", ".join(table.frame.columns[:30])
            raise ValueError(f"Name the column to predict, with --target. The columns of {table.source} are: {names}")
        return None if table.sparse is None else LABEL

    def _check_options(self, task: str) -> None:
        unused = {ONE_CLASS: ("C", "scoring", "class_weight"), REGRESSION: ("class_weight",)}.get(task, ())
        for name in unused:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} does not apply to a {task} model. Leave it out, or choose another task.")
        if self.kernel == "linear" and self.gamma is not None:
            raise ValueError("The linear kernel has no gamma. Leave out one or the other.")
        if self.scoring is not None:
            from sklearn.metrics import get_scorer_names

            if self.scoring not in (known := get_scorer_names()):
                raise ValueError(f"There is no scorer called {self.scoring!r}. Choose from: {', '.join(known)}")

    def _training_rows(self, table: Table, target: str | None, task: str) -> tuple[Table, Array, Array, Floats | None]:
        """The rows that have a target and some weight, with the classes, their targets and their weights."""
        weights = None if self.weight is None else targets.read_weights(table, self.weight)
        if weights is not None:
            table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        classes, y = np.empty(0), np.zeros(len(table), np.int64)
        if target is not None and task != ONE_CLASS and len(table):
            if task == CLASSIFICATION:
                classes, y = targets.read_classes(table, target)
            else:
                y = targets.read_quantities(table, target)
            if (absent := y < 0 if task == CLASSIFICATION else np.isnan(y)).any():
                message = f"{absent.sum():,} row(s) have no {target!r}, and are left out"
                warnings.warn(f"{message} (first in {table.place(absent.argmax())}).", stacklevel=3)
                rows = np.flatnonzero(~absent)
                table, y, weights = table.take(rows), y[rows], None if weights is None else weights[rows]
        if len(y) < 2 * FOLDS:
            raise ValueError(f"There are {len(y)} usable row(s) in {table.source}; tuning needs at least {2 * FOLDS}.")
        if target is not None and task == CLASSIFICATION:
            targets.check_classes(table, target, classes, y)
        if task == REGRESSION and y.min() == y.max():
            raise ValueError(f"Every row of {table.source} has {target} = {y[0]:g}, so there is nothing to learn.")
        return table, classes, y, weights

    def _recognise(self, table: Table, target: str | None) -> tuple[list[Column], list[Any], dict[str, str]]:
        kinds = {name: kind for names, kind in (self.kinds or {}).items() for name in table.find_all(names)}
        wanted, unwanted = set(table.find_all(self.columns)), set(table.find_all(self.drop))
        if table.sparse is not None:
            return [Indexed("features")], [table.sparse], {}
        dropped = dict.fromkeys(table.find_all(self.weight), "the weights")
        names = [name for name in table.frame.columns if name != target and name not in dropped]
        dropped |= {name: "as asked" for name in names if name in unwanted or (wanted and name not in wanted)}
        names, columns, values = [name for name in names if name not in dropped], [], []
        for name in names:
            try:
                column, some = recognise(table, name, kinds.get(name), keep=len(names) == 1 or name in wanted)
            except Unusable as reason:
                dropped[name] = str(reason)
            else:
                columns.append(column)
                values.append(some)
        if not columns:
            reasons = "".join(f" {name!r} is left out ({reason})." for name, reason in list(dropped.items())[:12])
            raise ValueError(f"There is no column in {table.source} to learn from.{reasons}")
        return columns, values, dropped

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    @property
    def feature_names_(self) -> list[str]:
        return [feature for column in self.columns_ for feature in column.features]

    @property
    def feature_columns_(self) -> list[str]:
        return [column.name for column in self.columns_ for _ in column.features]

    @property
    def names_in_(self) -> list[str]:
        """The names by which to know a file's header: the columns in use, and the target."""
        check_fitted(self, "estimator_")
        return [column.name for column in self.columns_] + ([self.target_] if self.target_ else [])

    def transform(self, table: Any, surprises: Surprises | None = None) -> Matrix:
        """The rows as ``estimator_`` takes them. Values unlike the training rows' go to ``surprises``, or warn."""
        table, found = as_table(table, self.names_in_), surprises or Surprises()
        if not len(table):
            raise ValueError(f"There are no rows in {table.source}.")
        values = [column.read(table) for column in self.columns_]
        for column, some in zip(self.columns_, values, strict=True):
            found.add(table, column, some)
        for message in found.messages() if surprises is None else []:
            warnings.warn(message, stacklevel=3)
        return encode_all(self.columns_, values)

    def truth(self, table: Table) -> tuple[Ints, Array]:
        """The rows that have a target, and their quantities or ``match_classes`` codes."""
        if self.task_ == ONE_CLASS:
            raise ValueError("A one-class model has no target.")
        if self.target_ is None:
            raise ValueError("The model does not know the name of its target. Give it with --target.")
        if self.task_ == CLASSIFICATION:
            y = targets.match_classes(table.cells(self.target_), self.classes_)
        else:
            y = targets.read_quantities(table, self.target_)
        rows = np.flatnonzero(y >= 0 if self.task_ == CLASSIFICATION else ~np.isnan(y))
        return rows, y[rows]

    def examples(self, table: Any) -> tuple[Matrix, Array | None, Table]:
        """``X`` and ``y`` as ``estimator_`` takes them, and the rows of the table that they stand for.

        Rows without a target, or of a class that the model does not know, are left out. One class has no ``y``.
        """
        table = as_table(table, self.names_in_)
        if self.task_ == ONE_CLASS:
            return self.transform(table, Surprises()), None, table
        rows, y = self.truth(table)
        if self.task_ == CLASSIFICATION:
            known = y < len(self.classes_)
            rows, y = rows[known], self.classes_[y[known]]
        else:
            y = (y - self.target_mean_) / self.target_scale_
        table = table if len(rows) == len(table) else table.take(rows)
        return self.transform(table, Surprises()), y, table

    def predict(self, table: Any) -> Array:
        """Each row's class, its quantity in the target's own units, or +1 for ordinary and -1 for an outlier."""
        X = self.transform(table)
        predicted = self.estimator_.predict(X)
        return self.in_target_units(predicted) if self.task_ == REGRESSION else predicted

    def in_target_units(self, scores: Floats) -> Floats:
        """The quantities that a regression's ``estimator_`` means by these scores."""
        return scores * self.target_scale_ + self.target_mean_

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, table: Any) -> Floats:
        """Each row's probability of each of ``classes_``."""
        X = self.transform(table)
        return self.estimator_.predict_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, table: Any) -> Floats:
        """The scores of a classifier or a one-class model."""
        X = self.transform(table)
        return self.estimator_.decision_function(X)

    def score(self, table: Any) -> float:
        """The accuracy, or R squared, on the rows that have a target."""
        from sklearn.metrics import r2_score

        table = as_table(table, self.names_in_)
        rows, y = self.truth(table)
        predicted = self.predict(table.take(rows))
        if self.task_ == REGRESSION:
            return float(r2_score(y, predicted))
        return float((self.classes_.searchsorted(predicted) == y).mean())
