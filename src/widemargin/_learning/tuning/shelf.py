"""The few stored kernel matrices that a search may hold at once."""

import contextlib
import threading
from collections.abc import Hashable, Iterator

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator
from widemargin._solvers.dual.block import Block


class Shelf:
    """Up to ``count`` matrices of up to ``most`` rows. Each stays until its memory is needed for another."""

    def __init__(self, count: int, most: int) -> None:
        self._most, self._vacancies, self._lock = most, threading.Semaphore(count), threading.Lock()
        self._idle: list[tuple[Hashable, Block]] = []

    @contextlib.contextmanager
    def borrow(self, key: Hashable, operator: Operator, rows: Ints, team: Team) -> Iterator[Floats]:
        """K[rows, rows], computed unless the matrix of this ``key`` is still here."""
        with self._vacancies:
            with self._lock:
                self._idle.sort(key=lambda entry: entry[0] == key)
                held, block = self._idle.pop() if self._idle else (None, None)
            if block is None or held != key:
                block = Block(operator, self._most, DOUBLE, None, reusing=block)
                block.load(block.rows, rows, team)
            yield block.K
            with self._lock:
                self._idle.append((key, block))
