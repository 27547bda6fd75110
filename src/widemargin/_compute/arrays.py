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


def sample_rows(count: int, size: int) -> Ints:
    """``size`` of ``count`` rows, or all of them, in order. The same arguments give the same rows."""
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))


def distinct(rows: Ints, order: Ints) -> tuple[Ints, Ints]:
    """The distinct ``rows`` in the given order of all rows, and the place of each of ``rows`` among them."""
    places = np.zeros(len(order), np.int64)
    places[rows] = 1
    found = order[places[order] > 0]
    places[found] = np.arange(len(found))
    return found, places[rows]


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


SCRATCH_BYTES = 27 << 20
_held: dict[tuple[int, "Scratch"], Array] = {}  # by thread


class Scratch:
    """Working memory that each thread reuses: touching fresh pages costs far more than filling old ones.

    What ``take`` returns is valid until the same thread takes from the same ``Scratch`` again.
    """

    def __init__(self, largest: int = SCRATCH_BYTES) -> None:
        self.largest = largest  # bytes; larger requests are ordinary arrays

    def take(self, count: int, dtype: np.dtype[Any]) -> Array:
        size, key = count * dtype.itemsize, (threading.get_ident(), self)
        if size > self.largest:
            return aligned(count, dtype)
        memory = _held.get(key)
        if memory is None or size > len(memory):
            memory = _held[key] = aligned(min(size + size // 2, self.largest), np.uint8)
        return memory[:size].view(dtype)


def release_scratch(keep: int = 80 << 20) -> None:
    """Let go of all but ``keep`` bytes of scratch. Arrays in use stay valid."""
    for key, memory in _held.copy().items():
        if len(memory) > min(keep, SCRATCH_BYTES):
            _held.pop(key, None)
        else:
            keep -= len(memory)
