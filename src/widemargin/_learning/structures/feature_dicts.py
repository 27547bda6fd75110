"""Rows of features from dicts and lists of strings, read as python-crfsuite reads them."""

from array import array
from collections.abc import Iterator, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Matrix
from widemargin._learning.structures.inputs import Numbered, as_list, describe

_NAME_LISTS = (list, tuple, Set)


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


def _features(item: Any) -> tuple[list[str], list[float]]:
    names, values = [], []
    if type(item) is dict:  # the usual case, spared the general one's type checks
        for key, value in item.items():
            if type(value) is str:
                names.append(f"{key}:{value}")
                values.append(1.0)
            elif type(value) in (bool, float, int):
                if value:
                    names.append(f"{key}")
                    values.append(value)
            else:
                break
        else:
            return names, values
    pairs = [pair for pair in _flatten(item, "") if pair[1]]
    return [name for name, _ in pairs], [value for _, value in pairs]


def named_rows(X: Numbered, columns: dict[str, int], learn: bool) -> tuple[Matrix, list[int]]:
    """A CSR row for each position, and each example's length.

    With ``learn``, new names are added to ``columns``. Otherwise they are ignored.
    """
    indices, values, indptr, lengths = array("q"), array("d"), [0], []
    for number, x in X.items():
        x = as_list(x, f"X[{number}]", "feature dicts, one for each position")
        for position, item in enumerate(x):
            try:
                names, amounts = _features(item)
            except TypeError as error:
                raise ValueError(f"At position {position} of X[{number}], {error}.") from None
            if learn:
                indices.extend([columns.setdefault(name, len(columns)) for name in names])
            else:
                indices.extend([columns.get(name, -1) for name in names])
            values.extend(amounts)
            indptr.append(len(indices))
        lengths.append(len(x))
    known = np.asarray(indices) >= 0
    kept = np.append(0, np.cumsum(known))[indptr]
    arrays = (np.asarray(values)[known], np.asarray(indices)[known], kept)
    return sp.csr_array(arrays, shape=(len(indptr) - 1, len(columns))), lengths
