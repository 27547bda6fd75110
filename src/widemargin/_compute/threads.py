"""Our own threads, which run serial GIL-free functions side by side.

Numba's ``prange`` is not used: its back ends abort on concurrent calls or die after a fork.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is measured in nanoseconds of one core; estimates need only be right within a few times.
_WORTH_A_THREAD = 100_000
_LONGEST_CALL = 40_000_000  # Ctrl-C is seen only between compiled calls


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="widemargin")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


_cores = functools.cache(joblib.cpu_count)  # honours affinity, cgroup quotas and LOKY_MAX_CPU_COUNT


def allowed_threads() -> int:
    """The cores that the machine, the environment, threadpoolctl and joblib all leave to this call."""
    limits = [_cores()]
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):  # joblib sets both in its worker processes
        value = os.environ.get(name, "").partition(",")[0]
        if value.isdecimal() and int(value) > 0:
            limits.append(int(value))
    limits += [lib.num_threads for lib in _libraries().lib_controllers if lib.user_api == "openmp"]
    backend, n_jobs = joblib.parallel.get_active_backend()
    if backend.nesting_level and threading.current_thread() is not threading.main_thread():
        limits.append(1)  # one of joblib's worker threads: its siblings have the other cores
    elif n_jobs is not None and n_jobs > 0:
        limits.append(n_jobs)
    return min(limits)


def _join(helpers: list[Future[None]]) -> None:
    for helper in helpers:
        if not helper.cancel():
            helper.result()


class _SerialBlas:
    """A context that keeps the BLAS to one thread. The limit is process-wide, so the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


class Team:
    """The threads of one fit or prediction.

    ``n_jobs`` is a count, or None or -1 for all that ``allowed_threads`` gives, -2 for all but one, and so on.
    An exception on any thread, Ctrl-C included, stops the others at their next ``check``.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs = -1 if n_jobs is None else n_jobs
        self._failures: list[BaseException] = []

    @functools.cached_property
    def size(self) -> int:
        return self._n_jobs if self._n_jobs > 0 else max(1, allowed_threads() + 1 + self._n_jobs)

    def of(self, size: int) -> "Team":
        """A team of another size, which stops when this one does."""
        other = Team(size)
        other._failures = self._failures
        return other

    def share(self, parts: int) -> "Team":
        """The team for one of ``parts`` jobs that run side by side."""
        return self.of(max(1, self.size // parts))

    def side_by_side(self, lanes: int) -> tuple["Team", "Team"]:
        """A team to run this many jobs at a time, and the team for each job."""
        return self.of(lanes), self.share(lanes)

    def check(self) -> None:
        if self._failures:
            raise CancelledError

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """``[function(item) for item in items]``, each thread taking the next item as it comes free."""
        results: list[Any] = [None] * len(items)
        waiting = list(range(len(items)))[::-1]

        def work() -> None:
            try:
                while not self._failures:
                    try:
                        at = waiting.pop()
                    except IndexError:
                        return
                    results[at] = function(items[at])
            except BaseException as failure:
                self._failures.append(failure)

        helpers: list[Future[None]] = []
        try:
            for _ in range(min(self.size, len(items)) - 1 if len(items) > 1 else 0):
                helpers.append(_pool().submit(work))
            work()
            _join(helpers)
        except BaseException as failure:
            self._failures.append(failure)
            _join(helpers)  # they may be writing to memory that the caller is about to use again
        if self._failures:
            raise self._failures[0]
        return results

    def split(self, function: Callable[[int, int], Result], count: int, cost: float, step: int = 1) -> list[Result]:
        """Call ``function(start, stop)`` on pieces of ``range(count)``, cut at multiples of ``step``.

        ``cost`` is the nanoseconds that one element takes. The cuts depend only on the arguments and ``size``.
        """
        work = count * cost
        if work < 2 * _WORTH_A_THREAD:
            return [function(0, count)]
        # Long jobs get several pieces for each thread, to even out cores that are slow or busy.
        each = max(min(4, int(work / (self.size * 1e6))) if self.size > 1 else 1, 1)
        pieces = max(min(self.size * each, int(work / _WORTH_A_THREAD)), int(work / _LONGEST_CALL))
        length = -(-count // (pieces * step)) * step
        return self.map(lambda start: function(start, min(count, start + length)), range(0, count, length))
