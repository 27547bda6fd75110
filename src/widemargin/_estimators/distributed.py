"""Dask arrays and data frames as the estimators' rows. Dask is imported only when one is given."""

import contextlib
import copy
import functools
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from widemargin._compute.arrays import Floats
from widemargin._estimators.validation import check_rows
from widemargin._solvers.cluster.crew import Crew

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def _partitions(X: Any) -> list[tuple[Any, int]]:
    """Each delayed run of whole rows that is not empty, with its length."""
    import dask

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features. This Dask collection has {X.ndim}.")
    if hasattr(X, "columns"):
        parts, lengths = X.to_delayed(), X.map_partitions(len).compute()
    else:
        parts, lengths = X.rechunk({1: -1}).to_delayed()[:, 0], X.chunks[0]
        if np.isnan(lengths).any():
            lengths = dask.compute(*(part.shape[0] for part in parts))
    if not sum(lengths):
        raise ValueError("X has no rows.")
    return [(part, int(length)) for part, length in zip(parts, lengths, strict=True) if length]


def _specimen(X: Any) -> Any:
    """A row of zeros with X's features."""
    if not hasattr(X, "columns"):
        return np.zeros((1, X.shape[1]))
    import pandas as pd

    return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def _checked(part: Any, first: int, length: int) -> Floats:
    if sp.issparse(part):
        raise ValueError("A fit on a cluster needs dense partitions. Make them dense, or pass X.compute().")
    try:
        rows = check_rows(BaseEstimator(), part, fitting=True)
    except ValueError as error:
        raise ValueError(f"In the partition of X that starts at row {first}: {error}") from None
    if len(rows) != length:
        raise ValueError(f"A partition of X had {length} rows, and now has {len(rows)}. Pass X.persist().")
    return rows


@contextlib.contextmanager
def training_rows(estimator: Any, X: Any) -> Iterator[Any]:
    """A Dask collection's checked rows: on the current client's workers, or here if there is no client."""
    import dask

    if (client := _current_client()) is None:
        yield check_rows(estimator, X.compute(), fitting=True)
        return
    parts, lengths = zip(*_partitions(X), strict=True)
    check_rows(estimator, _specimen(X), fitting=True)
    firsts = np.cumsum([0, *lengths[:-1]]).tolist()
    checked = [dask.delayed(_checked)(*each) for each in zip(parts, firsts, lengths, strict=True)]
    threads = estimator.n_jobs if (estimator.n_jobs or 0) > 0 else None
    with Crew(client, checked, np.array(lengths), estimator.n_features_in_, threads) as crew:
        yield crew


def _current_client() -> Any:
    try:
        from distributed import Client

        return Client.current()
    except (ImportError, ValueError):
        return None


def by_partition(method: Method) -> Method:
    """Let a method that gives a result for each row take a Dask collection, and return a lazy Dask array."""

    @functools.wraps(method)
    def wrapper(self: Any, X: Any) -> Any:
        return _lazily(self, method.__name__, X) if is_dask(X) else method(self, X)

    return cast(Method, wrapper)


def _lazily(estimator: Any, method: str, X: Any) -> Any:
    import dask
    import dask.array as da

    parts = _partitions(X)
    example = getattr(estimator, method)(_specimen(X))
    # A copy, so that a later fit does not change results that have yet to be computed.
    frozen = copy.copy(estimator).set_params(n_jobs=estimator.n_jobs or 1)
    model = dask.delayed(frozen, name=f"{type(estimator).__name__}-{uuid.uuid4().hex}", traverse=False)
    results = ((dask.delayed(_apply)(model, method, part), (length, *example.shape[1:])) for part, length in parts)
    return da.concatenate([da.from_delayed(result, shape, meta=example[:0]) for result, shape in results])


def _apply(model: Any, method: str, X: Any) -> Any:
    return getattr(model, method)(X)
