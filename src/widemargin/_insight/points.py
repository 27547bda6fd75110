"""A small file of labelled points, for the derivation and the explorer, which take numbers as they stand."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Array
from widemargin._files.libsvm.data import select_features, used_features
from widemargin._files.tables import cells
from widemargin._files.tables.table import LABEL, Table, listed
from widemargin._files.tables.target import read_classes

_MOST_CELLS = 10_000_000
_NUMBER = re.compile(r"[-+]?[\d.,/]+")
_COUNTER = re.compile(r"i|id|index|n|no\.?|#|point|row|unnamed 1", re.IGNORECASE)  # when it counts up by one
_FRACTION = r"^[-+]?\d+/\d+$"


class Points(NamedTuple):
    X: Array  # NaN where a value is missing; a fraction such as 1/3 is the float nearest to it
    names: list[str]
    target: str


def _numbers(table: Table, name: str) -> cells.Parsed:
    parsed, text = cells.numbers(table, name), cells.plain(table.column(name))
    values, bad = parsed.values.copy(), parsed.bad.copy()
    for at in np.flatnonzero(text.str.contains(_FRACTION).to_numpy()).tolist():
        above, below = map(float, text[at].split("/"))
        values[at], bad[at] = (above / below, False) if below else (np.nan, True)
    return cells.Parsed(values, bad)


def read_points(table: Table, target: str | None, columns: Sequence[str]) -> Points:
    """The named columns, or else those that mostly hold numbers. The target is the last column unless it is named."""
    if table.sparse is not None:
        used = used_features(table.sparse)
        if len(used) * len(table) > _MOST_CELLS:
            raise ValueError(f"{table.source} has {len(used):,} features in {len(table):,} rows, which is too many.")
        return Points(select_features(table.sparse, used).toarray(), [f"feature {at}" for at in used], LABEL)
    target = table.find(target) if target else table.frame.columns[-1]
    parsed = {name: _numbers(table, name) for name in table.find_all(columns) or table.frame.columns if name != target}
    names = [name for name, each in parsed.items() if columns or np.isfinite(each.values).sum() > each.bad.sum()]
    if not columns:
        if names and all(_NUMBER.fullmatch(name) for name in names):
            raise ValueError(
                f"{table.source} starts with the numbers {listed(names)}, so it seems to have no header. Add one, "
                "such as x1,x2,y. If those are the columns' names, give them with --columns."
            )
        counters = [name for name in names if _COUNTER.fullmatch(name) and (np.diff(parsed[name].values) == 1).all()]
        names = [name for name in names if name not in counters] or names
    if not names:
        raise ValueError(f"{table.source} has no column of numbers besides {target!r}: {listed(table.frame.columns)}.")
    X = np.column_stack([cells.require(table, name, parsed[name], "a finite number") for name in names])
    return Points(X, names, target)


def read_two_classes(
    table: Table, target: str | None, columns: Sequence[str], tell: Callable[[str], None]
) -> tuple[Array, Array]:
    """The points and labels of a table that has no gaps."""
    X, names, target = read_points(table, target, columns)
    classes, codes = read_classes(table, target)
    if len(classes) != 2:
        raise ValueError(
            f"A worked solution needs exactly two classes, but the column {target!r} of {table.source} has "
            f"{listed(classes.tolist(), 5) or 'none'}. Name the column of labels with --target."
        )
    if len(gaps := np.argwhere(np.column_stack([np.isnan(X), codes < 0]))):
        row, at = gaps[0]
        raise ValueError(f"{table.place(row)}: a value is missing from the column {[*names, target][at]!r}.")
    tell(f"The labels are in {target!r}, and the features in {listed(names)}.")
    return X, classes[codes]
