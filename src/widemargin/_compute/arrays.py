"""Array type names, and the helpers that fix an array's type before compiled code sees it."""

import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[Any]  # float32 or float64
Ints: TypeAlias = NDArray[Any]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a C-ordered float array, or a canonical SciPy CSR matrix

_LINE = 64


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles apart for read-only arrays, so callers' data always goes in as one."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + _LINE, np.uint8)
    skip = -raw.__array_interface__["data"][0] % _LINE
    return raw[skip : skip + size].view(dtype)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


class Scratch(threading.local):
    """Working memory that each thread reuses: touching fresh pages costs far more than filling old ones.

    What ``take`` returns is valid until the same thread takes from the same ``Scratch`` again.
    """

    KEPT_BYTES = 24 << 20  # larger requests are ordinary arrays, so little memory outlives a fit

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)

    def take(self, count: int, dtype: np.dtype[Any]) -> Array:
        size = count * dtype.itemsize
        if size > self.KEPT_BYTES:
            return aligned(count, dtype)
        if size > len(self._bytes):
            self._bytes = aligned(min(2 * size, self.KEPT_BYTES), np.uint8)
        return self._bytes[:size].view(dtype)
