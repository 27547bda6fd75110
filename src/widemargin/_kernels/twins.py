"""Find rows that are exactly equal, in one pass and with one hash table."""

import numpy as np

from widemargin._compute.arrays import Ints, Matrix, sample_rows
from widemargin._compute.jit import inner, jit
from widemargin._compute.matrices import entries
from widemargin._compute.threads import Team


@inner
def _equal(values: Ints, features: Ints, a: int, b: int, length: int) -> bool:
    for k in range(length):
        if values[a + k] != values[b + k] or (len(features) and features[a + k] != features[b + k]):
            return False
    return True


@inner(inline=True)
def _mix(value: int, feature: int) -> np.uint64:
    code = np.uint64(value) + np.uint64(feature + 1) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ code >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    code = (code ^ code >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return code ^ code >> np.uint64(32)


@jit
def _hash(values: Ints, features: Ints, starts: Ints, first: int, last: int, out: Ints) -> None:
    """A sum over the row's entries, so that it vectorises."""
    for row in range(first, last):
        code, start = np.uint64(0), np.uint64(starts[row])
        for k in range(starts[row + 1] - starts[row]):
            at = start + np.uint64(k)
            code += _mix(values[at], features[at] if len(features) else k)
        out[row] = code


@jit
def _first_of_code(codes: Ints, table: Ints, out: Ints) -> None:
    """``table`` is -1 throughout, and its size is a power of two."""
    for row in range(len(out)):
        slot = codes[row] & (len(table) - 1)
        while table[slot] >= 0 and codes[table[slot]] != codes[row]:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = out[row] = row if table[slot] < 0 else table[slot]


@jit
def _confirm(values: Ints, features: Ints, starts: Ints, first: int, last: int, twins: Ints) -> None:
    """A row that merely shares another's code is left as its own."""
    for row in range(first, last):
        own, other, length = starts[row], starts[twins[row]], starts[row + 1] - starts[row]
        if starts[twins[row] + 1] - other != length or not _equal(values, features, own, other, length):
            twins[row] = row


def _bits(X: Matrix) -> tuple[Ints, Ints, Ints]:
    """``entries``, with the values as their bit patterns."""
    values, features, starts = entries(X)
    return values.view(f"u{values.itemsize}"), features, starts


def fingerprint(X: Matrix, team: Team) -> Ints:
    """A number for each row, which changes if the row does."""
    out, bits = np.empty(X.shape[0], np.int64), _bits(X)
    team.split(lambda first, last: _hash(*bits, first, last, out), len(out), 3 + X.size / len(out) / 3)
    return out


def first_equal(X: Matrix, team: Team) -> Ints:
    """For each row, the first row that equals it."""
    count, bits = X.shape[0], _bits(X)
    out, table = np.empty(count, np.int64), np.full(2 << count.bit_length(), -1, np.int32)
    _first_of_code(fingerprint(X, team), table, out)
    team.split(lambda first, last: _confirm(*bits, first, last, out), count, 5 + X.size / count / 2)
    return out


def has_many_twins(X: Matrix, team: Team) -> bool:
    """Whether a sample suggests that a tenth or more of the rows repeat others."""
    count = X.shape[0]
    size = min(count, int(16 * count**0.5))
    repeats = np.count_nonzero(first_equal(X[sample_rows(count, size)], team) != np.arange(size))
    return repeats > 0.1 * size * size / count  # both rows of a pair must be drawn
