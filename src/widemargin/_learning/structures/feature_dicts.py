"""Rows of features from dicts and lists of strings, read as python-crfsuite reads them."""

from array import array
from collections.abc import Iterator, Mapping, Set
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Matrix
from widemargin._learning.structures.inputs import Numbered, as_list, describe

_NAME_LISTS = (list, tuple, Set)
_NUMBERS = {bool, float, int}


def has_named_features(x: Any) -> bool:
    """Whether an example is a list of dicts or of lists of strings, rather than of numbers."""
    if sp.issparse(x) or hasattr(x, "columns") or not np.iterable(x):
        return False
    if isinstance(x, Iterator):  # looking would use up its first item
        return True
    for item in x:
        if isinstance(item, Mapping):
            return True
        if not isinstance(item, _NAME_LISTS):
            return False
        if item:
            return isinstance(next(iter(item)), str)
    return isinstance(x, list) and bool(x)  # no position has a feature


def _flatten(item: Any, prefix: str) -> Iterator[tuple[str, float]]:
    if isinstance(item, Mapping):
        for key, value in item.items():
            if isinstance(value, Real | np.bool_):
                yield f"{prefix}{key}", float(value)
            else:
                yield from _flatten([value] if isinstance(value, str) else value, f"{prefix}{key}:")
    elif isinstance(item, _NAME_LISTS) and all(isinstance(name, str) for name in item):
        # A set's order changes from one process to the next.
        yield from ((prefix + name, 1.0) for name in (sorted(item) if isinstance(item, Set) else item))
    elif prefix:
        raise TypeError(f"the feature {prefix[:-1]!r} is {describe(item)}. Give a string or a number")
    else:
        raise TypeError(f"got {describe(item)}. Give a dict of features, or a list of their names")


def _features(x: list[Any], number: int) -> tuple[list[str], list[float], list[int]]:
    """The names and values of an example's non-zero features, and where each position's end."""
    names: list[str] = []
    values: list[float] = []
    ends: list[int] = []
    for item in x:
        try:
            if type(item) is not dict:
                _add(_flatten(item, ""), names, values)
            else:
                for key, value in item.items():  # the usual cases are spared the general one's type checks
                    if type(value) is str:
                        names.append(f"{key}:{value}")
                        values.append(1.0)
                    elif type(value) not in _NUMBERS:
                        _add(_flatten({key: value}, ""), names, values)
                    elif value:
                        names.append(f"{key}")
                        values.append(value)
        except TypeError as error:
            raise ValueError(f"At position {len(ends)} of X[{number}], {error}.") from None
        ends.append(len(names))
    return names, values, ends


def _add(pairs: Iterator[tuple[str, float]], names: list[str], values: list[float]) -> None:
    for name, value in pairs:
        if value:
            names.append(name)
            values.append(value)


def named_rows(X: Numbered, columns: dict[str, int], learn: bool) -> tuple[Matrix, list[int]]:
    """A CSR row for each position, and each example's length.

    With ``learn``, new names are added to ``columns``. Otherwise they are ignored.
    """
    indices, values, ends, firsts, lengths = array("q"), array("d"), array("q"), [], []
    for number, x in X.items():
        if type(x) is not list:
            x = as_list(x, f"X[{number}]", "feature dicts, one for each position")
        names, amounts, own_ends = _features(x, number)
        firsts.append(len(indices))
        if learn:
            indices.fromlist([columns.setdefault(name, len(columns)) for name in names])
        else:
            indices.fromlist(list(map(columns.get, names, repeat(-1))))
        values.fromlist(amounts)
        ends.fromlist(own_ends)
        lengths.append(len(x))
    known, indptr = np.asarray(indices) >= 0, np.append(0, np.asarray(ends) + np.repeat(firsts, lengths))
    arrays = np.asarray(values)[known], np.asarray(indices)[known], np.append(0, np.cumsum(known))[indptr]
    return sp.csr_array(arrays, shape=(len(ends), len(columns))), lengths
