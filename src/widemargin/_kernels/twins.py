"""Find rows that are exactly equal, in one pass and with one hash table."""

import numpy as np

from widemargin._compute.arrays import Ints, Matrix, frozen, sample_rows
from widemargin._compute.jit import inner, jit

_NO_FEATURES = np.empty(0, np.int32)


@inner
def _equal(values: Ints, features: Ints, a: int, b: int, length: int) -> bool:
    for k in range(length):
        if values[a + k] != values[b + k] or (len(features) and features[a + k] != features[b + k]):
            return False
    return True


@jit
def _hash(values: Ints, features: Ints, starts: Ints, out: Ints) -> None:
    for row in range(len(out)):
        code = np.uint64(starts[row + 1] - starts[row])
        for k in range(starts[row], starts[row + 1]):
            code ^= np.uint64(values[k]) + np.uint64(features[k] if len(features) else 0)
            code *= np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        out[row] = code


@jit
def _first_equal(values: Ints, features: Ints, starts: Ints, codes: Ints, table: Ints, out: Ints) -> None:
    """``table`` is -1 throughout, and its size is a power of two."""
    for row in range(len(out)):
        start, length, slot = starts[row], starts[row + 1] - starts[row], codes[row] & (len(table) - 1)
        while table[slot] >= 0:
            begin, end = starts[table[slot]], starts[table[slot] + 1]
            if end - begin == length and _equal(values, features, start, begin, length):
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = row
        out[row] = table[slot]


def _bits(X: Matrix) -> tuple[Ints, Ints, Ints]:
    """The entries' bit patterns, their features if X is sparse, and where each row starts."""
    if isinstance(X, np.ndarray):
        values, features, starts = X.reshape(-1), _NO_FEATURES, np.arange(len(X) + 1) * X.shape[1]
    else:
        values, features, starts = (
            np.ascontiguousarray(X.data),
            np.ascontiguousarray(X.indices),
            X.indptr.astype(np.int64),
        )
    return frozen(values.view(f"u{values.itemsize}")), frozen(features), starts


def fingerprint(X: Matrix) -> Ints:
    """A number for each row, which changes if the row does."""
    out = np.empty(X.shape[0], np.int64)
    _hash(*_bits(X), out)
    return out


def first_equal(X: Matrix) -> Ints:
    """For each row, the first row that equals it."""
    count = X.shape[0]
    out, table = np.empty(count, np.int64), np.full(2 << count.bit_length(), -1, np.int32)
    _first_equal(*_bits(X), fingerprint(X), table, out)
    return out


def has_many_twins(X: Matrix) -> bool:
    """Whether a sample suggests that a tenth or more of the rows repeat others."""
    count = X.shape[0]
    size = min(count, int(16 * count**0.5))
    repeats = np.count_nonzero(first_equal(X[sample_rows(count, size)]) != np.arange(size))
    return repeats > 0.1 * size * size / count  # both rows of a pair must be drawn
