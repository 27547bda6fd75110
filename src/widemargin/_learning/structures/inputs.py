"""What the built-in structures share: reading lists of examples, and rows of features."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.matrices import compress
from widemargin._compute.threads import Team

# Examples by their places in the caller's list, so that messages can name them after some are set aside.
Numbered: TypeAlias = dict[int, Any]

_BATCH_CELLS = 1 << 17  # dense rows are made sparse a few at a time, within the cache
LARGEST_VALUE = 1e100


def as_list(items: Any, name: str, wanted: str) -> list[Any]:
    """The items of a list, array, series, table or iterator. A table's items are its rows."""
    if type(items) is list:
        return items
    if sp.issparse(items):
        rows = items.tocsr()
        return [rows[at : at + 1] for at in range(rows.shape[0])]
    if hasattr(items, "columns"):
        items = np.asarray(items)
    if isinstance(items, str | bytes | Mapping | Set) or not np.iterable(items):
        raise ValueError(f"{name} must be a list of {wanted}. Got {describe(items)}.")
    return list(items)


def check_count(n_inputs: int, n_outputs: int) -> None:
    if n_inputs != n_outputs:
        raise ValueError(f"X has {n_inputs} examples but y has {n_outputs}. Give one output for each example.")


def read_outputs(y: Any, count: int) -> Numbered:
    y = as_list(y, "y", "outputs, one for each example")
    check_count(count, len(y))
    return dict(enumerate(y))


def weighted_examples(X: list[Any], y: Any, weights: Floats) -> tuple[Numbered, Numbered]:
    """The inputs and outputs whose weight is not zero."""
    y, kept = read_outputs(y, len(X)), np.flatnonzero(weights).tolist()
    return {number: X[number] for number in kept}, {number: y[number] for number in kept}


def describe(value: Any) -> str:
    return f"{value!r:.60} ({type(value).__name__})"


def offsets(lengths: Iterable[int]) -> Ints:
    return np.cumsum([0, *lengths], dtype=np.int64)


def output_of(y: Numbered, number: int, length: int, wanted: str) -> list[Any]:
    """One example's true output, which must have an item for each of its ``length`` positions."""
    output = y[number].tolist() if type(y[number]) is np.ndarray else y[number]
    output = as_list(output, f"y[{number}]", wanted)
    if len(output) != length:
        raise ValueError(
            f"X[{number}] has {length} position(s) but y[{number}] has {len(output)} {wanted}. "
            "Give one for each position."
        )
    return output


def sorted_labels(outputs: Numbered) -> Array:
    """The distinct labels in ``outputs``, which must be all strings or all whole numbers."""
    seen: set[Any] = set()
    for number, output in outputs.items():
        try:
            fresh = set(output) - seen
        except TypeError:
            fresh = output
        for label in fresh:
            whole = isinstance(label, int | float | np.number | np.bool_) and float(label).is_integer()
            if not (whole or isinstance(label, str)):
                raise ValueError(f"y[{number}] has the label {describe(label)}. Use strings or whole numbers.")
            if seen and isinstance(label, str) != isinstance(other := next(iter(seen)), str):
                raise ValueError(f"y[{number}] has the label {label!r} beside {other!r}. Use labels of one type.")
            seen.add(label)
    return np.array(sorted(seen))


def as_matrix(x: Any, number: int) -> Matrix:
    """One example's features as an array of numbers, or as the sparse matrix that they are."""
    if not sp.issparse(x):
        try:
            x = np.asarray(x)
            if x.dtype.kind == "O":
                x = x.astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"X[{number}] is ragged, or holds something other than numbers.") from None
    if x.dtype.kind not in "biuf":
        raise ValueError(
            f"X[{number}] holds {x.dtype.type.__name__.strip('_')} values. Give numbers, or a dict for each position, "
            "such as {'word': 'cat'}."
        )
    return x


def stack_rows(blocks: Numbered, n_features: int) -> Matrix:
    """Dense and sparse blocks of rows, one above another, as CSR."""
    batch: list[Array] = []
    pieces, cells = [], 0
    for number, block in blocks.items():
        if block.shape[1] != n_features:
            raise ValueError(f"X[{number}] has {block.shape[1]} features, but {n_features} are expected.")
        dense = isinstance(block, np.ndarray)
        if batch and (not dense or cells > _BATCH_CELLS):
            pieces.append(_compressed(batch))
            batch, cells = [], 0
        if dense:
            batch.append(block)
            cells += block.size
        else:
            pieces.append(block.tocsr())
    if batch:
        pieces.append(_compressed(batch))
    rows = sp.vstack(pieces, format="csr")
    rows.check_format(full_check=True)
    return rows


def _compressed(blocks: list[Array]) -> Matrix:
    return compress(np.ascontiguousarray(np.concatenate(blocks, dtype=np.float64)), Team(1))


def row_arrays(rows: Matrix, first_row: Ints, numbers: Iterable[int], bias: bool) -> tuple[Ints, Ints, Floats]:
    """CSR rows as ``Examples`` holds them. With ``bias``, each gains a last feature that is always 1."""
    indptr, indices, values = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data
    low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
    if not -LARGEST_VALUE < low <= high < LARGEST_VALUE:
        at = np.argmin(np.abs(values.astype(np.float64)) < LARGEST_VALUE)
        example = np.searchsorted(indptr[first_row], at, "right") - 1
        raise ValueError(
            f"X[{list(numbers)[example]}] has a feature that is {values[at]}. Features must be finite, and "
            f"smaller than {LARGEST_VALUE:g}."
        )
    values = np.empty(0) if low == high == 1 else values.astype(np.float64)
    if bias:
        indices = np.insert(indices, indptr[1:], rows.shape[1])
        values = np.insert(values, indptr[1:], 1.0) if len(values) else values
        indptr += np.arange(len(indptr))
    return indptr, indices, values
