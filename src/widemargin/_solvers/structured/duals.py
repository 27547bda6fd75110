"""The dual problem as the learner drives it: a store of alphas, joined to a decoder."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from widemargin._compute.arrays import Floats, Ints, frozen
from widemargin._compute.threads import Team
from widemargin._solvers.structured import flows, shelves
from widemargin._solvers.structured.examples import CHAIN, EXTERNAL, NO_PART, SPARE, Examples, make_workspace
from widemargin._solvers.structured.inference import decode_all
from widemargin._solvers.structured.steps import Point, origin

Sweep: TypeAlias = Callable[[Ints], None]


class Dual(Protocol):
    point: Point
    bounds: Floats

    @property
    def sweeps(self) -> Sequence[Sweep]:
        """What a pass is made of. Each steps on the examples given; the first decodes them too."""

    def slacks(self, w: Floats) -> Floats:
        """Each example's slack at ``w``."""


class _CompiledDual:
    def __init__(self, examples: Examples, bounds: Floats, team: Team) -> None:
        self.bounds, self._examples, self._team, self._work = bounds, examples, team, make_workspace(examples)

    def slacks(self, w: Floats) -> Floats:
        return decode_all(self._examples, w, self._team)[1]


class _FlowDual(_CompiledDual):
    def __init__(self, examples: Examples, n_weights: int, bounds: Floats, team: Team) -> None:
        super().__init__(examples, bounds, team)
        self._blocks, self._flows = flows.start_flows(examples, bounds)
        self.point = origin(len(self._flows.blocks), n_weights)

    @property
    def sweeps(self) -> Sequence[Sweep]:
        return [self._visit]

    def _visit(self, order: Ints) -> None:
        while len(order := order[flows.visit(self._blocks, order, self.point, self._flows, self._work) :]):
            self._flows = flows.enlarged(self._flows)


class _ShelfDual(_CompiledDual):
    def __init__(self, examples: Examples, n_weights: int, bounds: Floats, team: Team) -> None:
        super().__init__(examples, bounds, team)
        self.point, self._shelves = origin(len(bounds), n_weights), shelves.start_shelves(examples, bounds)

    @property
    def sweeps(self) -> Sequence[Sweep]:
        return [self._visit] + 3 * [self._revisit]

    def _visit(self, order: Ints) -> None:
        while len(order := order[shelves.visit(self._examples, order, self.point, self._shelves, self._work) :]):
            self._shelves = shelves.enlarged(self._shelves)

    def _revisit(self, order: Ints) -> None:
        shelves.revisit(self._examples, order, self.point, self._shelves, self._work.scores)


def compiled_dual(examples: Examples, n_weights: int, bounds: Floats, team: Team) -> Dual:
    return (_FlowDual if examples.kind == CHAIN else _ShelfDual)(examples, n_weights, bounds, team)


class Violator(NamedTuple):
    """An output: its loss, and its features less the true output's, as a sparse vector."""

    loss: float
    indices: Ints
    values: Floats


class PythonDual:
    """Calls ``worst_violator(example, w)``, and keeps a row for each output that is still on a shelf."""

    def __init__(self, worst_violator: Callable[[int, Floats], Violator], n_weights: int, bounds: Floats) -> None:
        self.point, self.bounds = origin(len(bounds), n_weights), bounds
        self.inexact: int | None = None  # an example for which the decoder missed an output that it once gave
        self._worst_violator = worst_violator
        self._examples = Examples(
            kind=EXTERNAL,
            width=1,
            direct=0,
            indptr=np.zeros(1, np.int64),
            indices=np.empty(0, np.uint32),
            values=np.empty(0),
            first_row=np.zeros(len(bounds) + 1, np.int64),
            first_label=np.arange(len(bounds) + 1),
            truth=np.empty(0, np.int32),
            pairs=np.empty((0, 2), np.int64),
        )
        self._shelves = shelves.start_shelves(self._examples, bounds)
        self._scores, self._rows = np.empty(0), 0

    @property
    def sweeps(self) -> Sequence[Sweep]:
        return [self._visit] + 30 * [self._revisit]  # a call to Python costs about as much as 30 steps

    def _visit(self, order: Ints) -> None:
        point, w = self.point, frozen(self.point.w[:-SPARE])
        for example in order.tolist():
            violator = self._worst_violator(example, w)
            offered = (example, self._add_row(violator), violator.loss, point)
            while (shortfall := shelves.offer(self._examples, *offered, self._shelves, self._scores)) < 0:
                self._shelves = shelves.enlarged(self._shelves)
            if self.inexact is None and shortfall > 1e-4 * (1 + violator.loss):
                self.inexact = example

    def _revisit(self, order: Ints) -> None:
        shelves.revisit(self._examples, order, self.point, self._shelves, self._scores)

    def slacks(self, w: Floats) -> Floats:
        w = frozen(w[:-SPARE])
        violators = (self._worst_violator(example, w) for example in range(len(self.bounds)))
        return np.array([max(loss + w[indices] @ values, 0.0) for loss, indices, values in violators])

    def _add_row(self, violator: Violator) -> int:
        size, table = len(violator.indices), self._examples
        if self._rows + 1 == len(table.indptr) or table.indptr[self._rows] + size > len(table.indices):
            self._collect(size)
            table = self._examples
        start = table.indptr[self._rows]
        table.indices[start : start + size], table.values[start : start + size] = violator[1:]
        self._rows += 1
        table.indptr[self._rows] = start + size
        return self._rows - 1

    def _collect(self, wanted: int) -> None:
        """Move the rows still on a shelf to a new table, with as much space again."""
        old, places, parts = self._examples, self._shelves.places, self._shelves.parts
        held = _ranges(places[:, shelves.PART], places[:, shelves.COUNT])
        held = held[parts[held] != NO_PART]
        rows = parts[held]
        sizes = old.indptr[rows + 1] - old.indptr[rows]
        entries = _ranges(old.indptr[rows], sizes)
        indptr = np.zeros(2 * len(rows) + len(places) + 256, np.int64)
        indptr[1 : len(rows) + 1] = np.cumsum(sizes)
        capacity = 2 * len(entries) + wanted + (1 << 16)
        indices, values = np.empty(capacity, np.uint32), np.empty(capacity)
        indices[: len(entries)], values[: len(entries)] = old.indices[entries], old.values[entries]
        parts[held] = np.arange(len(rows))
        self._examples = old._replace(indptr=indptr, indices=indices, values=values)
        self._scores, self._rows = np.empty(len(indptr)), len(rows)


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    """``range(start, start + length)`` for each pair, end to end."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
