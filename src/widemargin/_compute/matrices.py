"""Matrix operations for which NumPy's or SciPy's own would be too slow here."""

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix, frozen
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team


@jit
def _count_non_zeros(X: Floats, start: int, stop: int, counts: Ints) -> None:
    for row in range(start, stop):
        values, count = X[row], 0
        for k in range(len(values)):
            count += values[k] != 0
        counts[row] = count


@jit
def _list_non_zeros(X: Floats, start: int, stop: int, starts: Ints, features: Ints, values: Floats) -> None:
    for row in range(start, stop):
        line, at, end, k = X[row], np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(0)
        while at < end:  # without a branch on the value, which could not be predicted
            features[at], values[at] = k, line[k]
            at += np.uint64(line[k] != 0)
            k += np.uint64(1)


def compress(X: Floats, team: Team) -> Matrix:
    """A dense array as CSR."""
    X = frozen(X)
    count, width = X.shape
    starts = np.zeros(count + 1, np.int64)
    team.split(lambda start, stop: _count_non_zeros(X, start, stop, starts[1:]), count, width / 4)
    np.cumsum(starts, out=starts)
    features, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], X.dtype)
    team.split(lambda start, stop: _list_non_zeros(X, start, stop, starts, features, values), count, width)
    return sp.csr_array((values, features, starts.astype(np.int32) if starts[-1] < 2**31 else starts), shape=X.shape)


def entries(X: Matrix) -> tuple[Floats, Ints, Ints]:
    """X's stored values, their features (none if X is dense), and where each row starts."""
    if isinstance(X, np.ndarray):
        values, features, starts = X.reshape(-1), np.empty(0, np.int32), np.arange(len(X) + 1) * X.shape[1]
    else:
        values, features, starts = X.data, X.indices, X.indptr.astype(np.int64)
    return frozen(np.ascontiguousarray(values)), frozen(np.ascontiguousarray(features)), starts


@jit(reorder=True)
def product(a: Floats, b: Floats) -> float:
    """a.b, over a's length, without the BLAS, whose threads would spin against ours."""
    total = 0.0
    for at in range(len(a)):
        total += a[at] * b[at]
    return total


@jit
def _in_order(indices: Ints, starts: Ints, width: int) -> bool:
    for row in range(len(starts) - 1):
        if not 0 <= starts[row] <= starts[row + 1] <= len(indices):
            return False
        line, faults = indices[starts[row] : starts[row + 1]], 0
        for at in range(1, len(line)):
            faults += line[at] <= line[at - 1]
        if faults or (len(line) and (line[0] < 0 or line[-1] >= width)):
            return False
    return True


def is_clean_csr(X: Matrix) -> bool:
    """Whether X is a non-empty float CSR matrix whose indices are sorted, distinct and in range."""
    if type(X) not in (sp.csr_array, sp.csr_matrix) or X.ndim != 2 or X.dtype not in (np.float32, np.float64):
        return False
    if not (min(X.shape) and len(X.indptr) == X.shape[0] + 1 and X.indptr[0] == 0):
        return False
    whole = len(X.data) == len(X.indices) == X.indptr[-1] and X.indices.dtype == X.indptr.dtype
    return bool(whole) and _in_order(frozen(X.indices), frozen(X.indptr), X.shape[1])
