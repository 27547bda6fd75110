"""Where the learner gets new outputs from: a compiled decoder, or a function in Python."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from widemargin._compute.arrays import Floats, Ints, frozen
from widemargin._compute.threads import Team
from widemargin._solvers.structured.examples import EXTERNAL, NO_PART, SPARE, Examples, make_workspace
from widemargin._solvers.structured.inference import decode_all
from widemargin._solvers.structured.steps import COUNT, PART, Dual, offer, visit


class Oracle(Protocol):
    examples: Examples
    scores: Floats  # memory for the scores of one example's parts
    n_weights: int
    revisits: int  # cheap passes over the stored outputs that are worth making for each pass of decoding

    def visit(self, order: Ints, dual: Dual) -> int:
        """Decode and step on each example in turn. Return how many were done before space ran out."""

    def slacks(self, w: Floats) -> Floats:
        """Each example's slack at ``w``."""


class CompiledOracle:
    revisits = 3

    def __init__(self, examples: Examples, n_weights: int, team: Team) -> None:
        self.examples, self.n_weights, self._team = examples, n_weights, team
        self._work = make_workspace(examples)
        self.scores = self._work.scores

    def visit(self, order: Ints, dual: Dual) -> int:
        return visit(self.examples, order, dual, self._work)

    def slacks(self, w: Floats) -> Floats:
        return decode_all(self.examples, w, self._team)[1]


class Violator(NamedTuple):
    """An output: its loss, and its features less the true output's, as a sparse vector."""

    loss: float
    indices: Ints
    values: Floats


class PythonOracle:
    """Calls ``worst_violator(example, w)``, and keeps a row for each output that the learner still holds."""

    revisits = 30

    def __init__(self, worst_violator: Callable[[int, Floats], Violator], count: int, n_weights: int) -> None:
        self._worst_violator, self.n_weights = worst_violator, n_weights
        self.inexact: int | None = None  # an example for which the decoder missed an output that it knew
        offsets, none = np.zeros(count + 1, np.int64), np.empty(0, np.int32)
        self.examples = Examples(
            kind=EXTERNAL,
            width=1,
            direct=0,
            indptr=np.zeros(1, np.int64),
            indices=np.empty(0, np.uint32),
            values=np.empty(0),
            first_row=offsets,
            first_label=np.arange(count + 1),
            truth=none,
            pairs=np.empty((0, 2), np.int64),
        )
        self.scores, self._rows = np.empty(0), 0

    def visit(self, order: Ints, dual: Dual) -> int:
        w = frozen(dual.w[:-SPARE])
        for done, example in enumerate(order.tolist()):
            violator = self._worst_violator(example, w)
            row = self._add_row(violator, dual)
            shortfall = offer(self.examples, example, row, violator.loss, dual, self.scores)
            if shortfall == np.inf:
                return done
            if self.inexact is None and shortfall > 1e-4 * (1 + violator.loss):
                self.inexact = example
        return len(order)

    def slacks(self, w: Floats) -> Floats:
        w = frozen(w[:-SPARE])
        violators = (self._worst_violator(example, w) for example in range(len(self.examples.first_row) - 1))
        return np.array([max(loss + w[indices] @ values, 0.0) for loss, indices, values in violators])

    def _add_row(self, violator: Violator, dual: Dual) -> int:
        size, table = len(violator.indices), self.examples
        if self._rows + 1 == len(table.indptr) or table.indptr[self._rows] + size > len(table.indices):
            self._collect(dual, size)
            table = self.examples
        start = table.indptr[self._rows]
        table.indices[start : start + size], table.values[start : start + size] = violator[1:]
        self._rows += 1
        table.indptr[self._rows] = start + size
        return self._rows - 1

    def _collect(self, dual: Dual, wanted: int) -> None:
        """Move the rows still on a shelf to a new table, with as much space again."""
        old = self.examples
        held = _ranges(dual.shelves[:, PART], dual.shelves[:, COUNT])
        held = held[dual.parts[held] != NO_PART]
        rows = dual.parts[held]
        sizes = old.indptr[rows + 1] - old.indptr[rows]
        entries = _ranges(old.indptr[rows], sizes)
        indptr = np.zeros(2 * len(rows) + len(dual.shelves) + 256, np.int64)
        indptr[1 : len(rows) + 1] = np.cumsum(sizes)
        capacity = 2 * len(entries) + wanted + (1 << 16)
        indices, values = np.empty(capacity, np.uint32), np.empty(capacity)
        indices[: len(entries)], values[: len(entries)] = old.indices[entries], old.values[entries]
        dual.parts[held] = np.arange(len(rows))
        self.examples = old._replace(indptr=indptr, indices=indices, values=values)
        self.scores, self._rows = np.empty(len(indptr)), len(rows)


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    """``range(start, start + length)`` for each pair, end to end."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
