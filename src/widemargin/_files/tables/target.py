"""The column to predict, and the rows' weights."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_regressor

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._files.tables import cells
from widemargin._files.tables.table import Table, listed

CLASSIFICATION, REGRESSION, ONE_CLASS = TASKS = ("classification", "regression", "one-class")
_FEW_ROWS = 3


def task_of(estimator: Any) -> str:
    return CLASSIFICATION if is_classifier(estimator) else REGRESSION if is_regressor(estimator) else ONE_CLASS


def choose_task(table: Table, name: str) -> str:
    """Numbers are quantities, unless they are few or look like the codes of even classes."""
    parsed = cells.numbers(table, name)
    values, counts = np.unique(parsed.values[~np.isnan(parsed.values)], return_counts=True)
    if len(values) <= 2 or parsed.bad.sum() > counts.sum():
        return CLASSIFICATION
    few = len(values) <= 10 and counts.mean() >= 3
    codes = values[0] in (0, 1) and values[-1] < len(values) + 1 <= 101 and counts.min() >= max(10, counts.mean() / 3)
    if parsed.bad.any():
        return CLASSIFICATION if few or codes else REGRESSION
    return CLASSIFICATION if (few or codes) and (values == values.round()).all() else REGRESSION


def read_quantities(table: Table, name: str) -> Floats:
    """Each row's target, or NaN."""
    cure = ". If the column holds classes, use --task classification"
    return cells.require(table, name, cells.numbers(table, name), "a finite number", cure)


def read_classes(table: Table, name: str) -> tuple[Array, Ints]:
    """The sorted classes, as integers or in their commonest spelling, and each row's place among them, or -1."""
    column = table.cells(name)
    keys = cells.category_keys(column, fold=not cells.case_matters(column))
    spelt = pl.DataFrame({"key": keys, "text": cells.plain(column, fold=False)}).filter(pl.col("key") != "")
    spelt = spelt.group_by("key", "text").len().sort("len", "text", descending=[True, False])
    spelt = spelt.unique("key", keep="first")
    whole = spelt["key"].cast(pl.Int64, strict=False)
    if column.dtype == pl.Boolean:
        classes = (spelt["key"] == "true").to_numpy()
    else:
        classes = np.array(spelt["text"].to_list()) if whole.has_nulls() else whole.to_numpy()
    classes = np.unique(classes)
    return classes, match_classes(column, classes)


def match_classes(column: pl.Series, classes: Array) -> Ints:
    """Each cell's place among the classes: -1 if it is missing, and ``len(classes)`` if it is none of them."""
    names = pl.Series(classes.tolist())
    fold = (folded := cells.category_keys(names)).n_unique() == len(classes)
    places = {key: at for at, key in enumerate(folded if fold else cells.category_keys(names, fold))} | {"": -1}
    keys = cells.category_keys(column, fold)
    return keys.replace_strict(places, default=len(classes), return_dtype=pl.Int64).to_numpy()


def check_classes(table: Table, name: str, classes: Array, codes: Ints) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"Every row of {table.source} has {name} = {listed(classes.tolist())}, so there is nothing to tell apart. "
            "To learn what such rows look like, use --task one-class."
        )
    counts = np.bincount(codes, minlength=len(classes))
    if len(classes) > len(codes) / 2:
        raise ValueError(
            f"The column {name!r} has {len(classes):,} different values in {len(codes):,} rows, such as "
            f"{listed(classes.tolist(), 3)}. That is too few rows for each class. Is it the right target?"
        )
    if counts.min() == 1 and (counts > 1).sum() < 2:
        problem = "is the only row of its class. Two classes must have at least two rows each."
        raise table.fault(int((codes == counts.argmin()).argmax()), name, problem)
    if (rare := counts < _FEW_ROWS).any():
        first = table.place(rare[codes].argmax())
        message = f"{name!r} has under {_FEW_ROWS} rows of {listed(classes[rare].tolist())} (first in {first})."
        warnings.warn(f"{message} Unless they are typing slips, give more rows.", stacklevel=4)


def weights_by_code(class_weight: Any, classes: Array) -> Any:
    """``class_weight`` for the classes' places rather than their names."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    places = match_classes(pl.Series([str(label) for label in class_weight], dtype=pl.String), classes).tolist()
    for label, place in zip(class_weight, places, strict=True):
        if not 0 <= place < len(classes):
            raise ValueError(f"There is no class {label!r} to weigh. The classes are {listed(classes.tolist())}.")
    return dict.fromkeys(range(len(classes)), 1.0) | dict(zip(places, class_weight.values(), strict=True))


def read_weights(table: Table, name: str) -> Floats:
    weights = cells.numbers(table, name).values
    if not (usable := weights >= 0).all():
        raise table.fault(usable.argmin(), name, "is not a weight. Give every row a number of at least 0.")
    return weights
