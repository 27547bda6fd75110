"""Rows that live on a cluster's workers, and calls to the code beside them."""

import contextlib
import itertools
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, Self, TypeVar

import numpy as np

from widemargin._compute.arrays import Floats, Ints, release_scratch
from widemargin._compute.threads import Team

Result = TypeVar("Result")

_PATIENCE = 1.0  # seconds of waiting between checks that the workers are alive
_MOST_LOSSES = 20
_SAMPLE = 512


class WorkerLost(Exception):
    """A worker stopped answering. The rows have been dealt out again, and all other state on the workers is gone."""


class Seat:
    """A worker's run of the rows, as a Dask actor. ``work`` is whatever a solver keeps beside them."""

    def __init__(self, pieces: list[Floats], cuts: list[tuple[int, int]], threads: int) -> None:
        self.X = np.concatenate([piece[slice(*cut)] for piece, cut in zip(pieces, cuts, strict=True)])
        self.team = Team(threads)
        self.kernel: Any = None
        self.work: Any = None

    def answer(self, request: bytes) -> bytes:
        """Errors travel as results, so that any error from Dask means a lost worker."""
        function, arguments = pickle.loads(request)
        try:
            return pickle.dumps(function(self, *arguments))
        except Exception as error:
            return pickle.dumps(error)

    async def stop(self) -> None:
        """End the call in progress. Dask runs a coroutine at once, where a function would wait its turn."""

        def fail(_: None) -> None:
            raise CancelledError

        with contextlib.suppress(CancelledError):
            self.team.map(fail, [None])
        release_scratch(0)


def _take(seat: Seat, rows: Ints) -> Floats:
    return seat.X[rows]


class Crew:
    """A dense matrix whose rows are dealt evenly to the workers. Use it in ``with``, which frees them afterwards.

    ``partitions`` are delayed float arrays, of the given ``lengths``. Indexing fetches rows to the client.
    """

    def __init__(self, client: Any, partitions: list[Any], lengths: Ints, width: int, threads: int | None) -> None:
        self._client, self._partitions, self._threads = client, partitions, threads
        self._ends = np.cumsum(lengths)
        self.shape = (int(self._ends[-1]), width)
        self._actors: list[Any] = []
        self._futures: list[Any] = []
        self.losses = 0
        self.calls = self.sent = self.received = 0  # round trips and their bytes

    def __enter__(self) -> Self:
        try:
            self._regroup()
        except BaseException:
            self._dismiss()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._dismiss()

    def _dismiss(self) -> None:
        actors, self._actors = self._actors, []
        with contextlib.suppress(Exception):  # a worker that is gone has nothing to stop
            for reply in [actor.stop() for actor in actors]:
                reply.result(_PATIENCE)
        futures, self._futures = self._futures, []
        self._client.cancel(futures)

    def _regroup(self) -> None:
        while True:
            self._dismiss()
            try:
                return self._deal()
            except WorkerLost as loss:
                self._count(loss)

    def _count(self, loss: Exception) -> None:
        self.losses += 1
        if self.losses > _MOST_LOSSES:
            raise RuntimeError(
                f"Workers were lost {self.losses} times in one fit. They may be running out of memory: see their logs."
            ) from loss

    def _deal(self) -> None:
        client, ends = self._client, self._ends
        client.wait_for_workers(1)
        self._workers = dict(sorted(client.nthreads().items())[: self.shape[0]])
        if not self._workers:
            raise WorkerLost
        self.edges = np.arange(len(self._workers) + 1) * self.shape[0] // len(self._workers)
        pieces, starts = client.compute(self._partitions), np.append(0, ends[:-1])
        self._futures, seats = list(pieces), []
        for (worker, threads), run in zip(self._workers.items(), self.runs, strict=True):
            own = np.flatnonzero((starts < run.stop) & (ends > run.start))
            cuts = [(int(max(run.start - starts[at], 0)), int(run.stop - starts[at])) for at in own]
            arguments = [pieces[at] for at in own], cuts, self._threads or threads
            seats.append(client.submit(Seat, *arguments, actor=True, workers=[worker], pure=False))
            self._futures.append(seats[-1])
        self._actors = [self._await(seat) for seat in seats]
        self._futures = seats  # they have their own copies of the rows

    def _await(self, future: Any) -> Any:
        while True:
            try:
                return future.result(_PATIENCE)
            except TimeoutError:
                if not self._workers.keys() <= self._client.nthreads().keys():
                    raise WorkerLost from None

    @property
    def runs(self) -> list[slice]:
        """Each worker's rows."""
        return [slice(*ends) for ends in itertools.pairwise(self.edges.tolist())]

    def owners(self, rows: Ints) -> list[Ints]:
        """For each worker, the places in ``rows`` of those that it holds."""
        owner = self.edges.searchsorted(rows, "right") - 1
        return np.split(owner.argsort(kind="stable"), np.bincount(owner, minlength=len(self._actors)).cumsum()[:-1])

    def ask(self, function: Callable[..., Result], arguments: Sequence[tuple[Any, ...]]) -> list[Result]:
        """``function(seat, *arguments[k])`` on each worker k, all at once. It may raise ``WorkerLost``."""
        requests = [pickle.dumps((function, own)) for own in arguments]
        try:
            pending = [actor.answer(request) for actor, request in zip(self._actors, requests, strict=True)]
            replies = [self._await(reply) for reply in pending]
        except (WorkerLost, OSError, RuntimeError, KeyError, CancelledError) as loss:
            self._count(loss)
            self._regroup()
            raise WorkerLost from loss
        self.calls += 1
        self.sent, self.received = self.sent + sum(map(len, requests)), self.received + sum(map(len, replies))
        results = [pickle.loads(reply) for reply in replies]
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def ask_all(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        return self.ask(function, [arguments] * len(self._actors))

    def by_row(self, function: Callable[..., Floats], rows: Ints, *arguments: Any) -> Floats:
        """``function(seat, its rows, *arguments)``, which gives an entry for each row, in the order of ``rows``."""
        places = self.owners(rows)
        requests = [(rows[own] - first, *arguments) for own, first in zip(places, self.edges, strict=False)]
        return in_order(self.ask(function, requests), places)

    def __getitem__(self, rows: Ints) -> Floats:
        return surviving(lambda: self.by_row(_take, rows))

    def sample(self) -> Floats:
        """A few hundred rows, evenly spaced."""
        return self[np.arange(0, self.shape[0], self.shape[0] // _SAMPLE + 1)]


def in_order(parts: Sequence[Floats], places: list[Ints]) -> Floats:
    """The workers' entries for the rows that ``Crew.owners`` divided, put back together."""
    joined = np.concatenate(parts)
    out = np.empty_like(joined)
    out[np.concatenate(places)] = joined
    return out


def surviving(job: Callable[[], Result]) -> Result:
    """Run a job that needs no earlier state on the workers, again if one is lost."""
    while True:
        with contextlib.suppress(WorkerLost):
            return job()
