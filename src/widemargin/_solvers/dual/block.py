"""The stored part of K: the rows that the solver is working on, against each other."""

import math
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Scratch, aligned, round_up
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.deferred import Deferred
from widemargin._kernels.operator import COSTLY, Operator
from widemargin._solvers.dual.smo import gather

_STRIP = 640  # columns computed at a time: wider ones waste more beyond the diagonal, narrower ones more set-up
_blocks = Scratch()


@jit
def _spread(K: Floats, count: int, stride: int, new_stride: int) -> None:
    for a in range(count - 1, 0, -1):
        source, target = K[a * stride :], K[a * new_stride :]
        for b in range(count - 1, -1, -1):
            target[b] = source[b]


@jit
def _mirror(K: Floats, first: int, last: int) -> None:
    """Copy the columns from ``first`` to ``last``, above the diagonal, into the rows below it."""
    for top in range(0, last, 16):
        for a in range(max(first, top), last):
            for b in range(top, min(top + 16, a)):
                K[a, b] = K[np.uint64(b), np.uint64(a)]


def _stride(size: int) -> int:
    # The spare vector takes what ``fill`` writes past the end; an odd count of them spreads columns over the cache.
    return round_up(size, 16) + 16 | 16


def capacity(budget: float, dtype: np.dtype[Any]) -> int:
    """The most rows whose block fits in ``budget`` bytes."""
    return int(math.sqrt(budget / dtype.itemsize)) - 24


class Block:
    """K[rows, rows], for up to ``most`` rows.

    A thread can have only one Block at a time in the same ``scratch``. With none, the Block has memory of its own, or
    that of the equally large one that it is ``reusing``.
    """

    def __init__(
        self,
        operator: Operator,
        most: int,
        dtype: np.dtype[Any],
        scratch: Scratch | None = _blocks,
        reusing: "Block | None" = None,
    ) -> None:
        self._operator, self.most, self.dtype = operator, most, dtype
        self.keeps = operator.cost > COSTLY
        self._largest = most * _stride(most)
        self._memory: Floats
        if scratch is not None:
            self._memory = scratch.take(min(self._largest, scratch.largest // dtype.itemsize), dtype)
        else:
            self._memory = aligned(self._largest, dtype) if reusing is None else reusing._memory
        self.rows = np.empty(0, np.int64)
        self.K = self._memory[:0].reshape(0, 0)
        self.deferred: Deferred | None = None

    def load(self, kept: Ints, fresh: Ints, team: Team, may_defer: bool = False) -> None:
        """Hold the rows at the ascending places ``kept``, followed by the rows ``fresh``.

        With ``may_defer``, K's rows are to be read only through ``deferred``.
        """
        old = self.K
        self.rows = rows = np.concatenate([self.rows[kept], fresh])
        size, stride = len(rows), _stride(len(rows))
        if size * stride > len(self._memory):
            self._memory = aligned(self._largest, self.dtype)  # only the pages that get used cost anything
            if self.keeps:
                self._memory[: old.size] = old.reshape(-1)
        self.K = K = self._memory[: size * stride].reshape(size, stride)
        self.deferred = self._operator.defer(K, rows, team) if may_defer and not self.keeps else None
        if self.deferred:
            return
        if not self.keeps:
            self._operator.fill(K, 0, rows, rows, team)
        else:
            if 0 < len(kept) < len(old) or (len(kept) and stride < old.shape[1]):
                gather(self._memory, old.shape[1], kept, self._memory, min(stride, old.shape[1]))
            if len(kept) and stride > old.shape[1]:
                _spread(self._memory, len(kept), old.shape[1], stride)
            self._extend(len(kept), team)
        K[:, size : round_up(size, 16)] = 0

    def _extend(self, known: int, team: Team) -> None:
        """Compute the new columns down to the diagonal; symmetry gives the rest."""
        K, rows = self.K, self.rows
        widest = 512 if not self._operator.concurrent else _STRIP if self._operator.cost < 40 else _STRIP // 4
        side = round_up(-(-(len(rows) - known) // (1 + (len(rows) - known) // widest)), 128) or 1
        strips = [(first, min(first + side, len(rows))) for first in range(known, len(rows), side)]
        for first, last in strips:
            self._operator.fill(K, first, rows[:last], rows[first:last], team)
        team.map(lambda strip: _mirror(K, *strip), strips[::-1])
