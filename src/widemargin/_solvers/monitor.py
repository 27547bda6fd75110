"""What every solver shares: how a solve ended, its limits, and its progress line."""

import copy
import enum
import math
import time
from typing import Any, Self


class Status(enum.IntEnum):
    """How a solve ended. The status of several solves is the largest of theirs."""

    CONVERGED = 0
    NO_MARGIN = 1  # a nu model's optimum was w = 0, and a larger nu was solved instead
    PRECISION = 2  # float64 rounding is larger than the tolerance
    MAX_ITER = 3
    MAX_TIME = 4
    UNBOUNDED = 5  # a hard margin on classes that overlap


class Monitor:
    """The limits and progress line of one fit, shared by all its solves and threads. Use it in ``with``.

    ``max_iter`` applies to each solve, ``max_time`` (seconds) to them all. None or -1 means no limit.
    """

    def __init__(
        self,
        max_iter: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
        title: str = "",
    ) -> None:
        self.max_iter = 2**62 if max_iter is None or max_iter < 0 else int(max_iter)
        self._deadline = math.inf if max_time is None else time.monotonic() + max_time
        self._facts: dict[str, object] = {}
        self._line: Any = None
        if verbose:
            from tqdm import tqdm

            self._line = tqdm(desc=title, bar_format="{desc}: {elapsed}{postfix}", miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._line is not None:
            self._line.close()

    def silent(self) -> "Monitor":
        """The same limits without the progress line, for solves too many to show."""
        other = copy.copy(self)
        other._line = None
        return other

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._deadline

    def limit(self, iterations: int) -> Status | None:
        """The limit that a solve with this many iterations behind it has reached, if any."""
        if iterations >= self.max_iter:
            return Status.MAX_ITER
        return Status.MAX_TIME if self.expired else None

    def show(self, **facts: object) -> None:
        """Update these facts on the progress line, which is redrawn at most ten times a second."""
        if self._line is not None:
            self._facts = self._facts | facts
            self._line.set_postfix(self._facts, refresh=False)
            self._line.update(0)
