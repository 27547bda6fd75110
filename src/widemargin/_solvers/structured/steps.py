"""The dual point, and pairwise Frank-Wolfe steps on one example's share of it."""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._solvers.structured.examples import EXTERNAL, NO_PART, SPARE, Examples, Workspace, count_slots
from widemargin._solvers.structured.inference import decode, row_score, write_parts

# Columns of Dual.shelves: where the example's outputs start in `records` and in `parts`, how many there are,
# how many would fit, and the slots in each.
RECORD, PART, COUNT, ROOM, SLOTS = range(5)
# Columns of Dual.records. An output's value is its loss plus its score less the true output's score.
ALPHA, LOSS, VALUE = range(3)
# Cells of Dual.tallies: the used lengths of `records` and `parts`, and the steps since `lag` was zero.
RECORDS_USED, PARTS_USED, STEPS = range(3)

_FIRST_ROOM = 4


class Dual(NamedTuple):
    """For each example a shelf of outputs with their alphas. The first on each shelf is the true output."""

    w: Floats
    lag: Floats  # the mean of w over the last STEPS steps is w - lag / STEPS
    direction: Floats  # zero between steps
    shelves: Ints
    records: Floats
    parts: Ints
    tallies: Ints
    gaps: Floats  # each example's share of the duality gap, when it was last visited


def start_dual(examples: Examples, n_weights: int, bounds: Floats) -> Dual:
    """All of each example's weight on its true output, so that w is zero."""
    count, slots = len(bounds), count_slots(examples)
    ends = np.cumsum(_FIRST_ROOM * slots)
    shelves = np.empty((count, 5), np.int64)
    shelves[:, RECORD], shelves[:, PART] = _FIRST_ROOM * np.arange(count), ends - _FIRST_ROOM * slots
    shelves[:, COUNT], shelves[:, ROOM], shelves[:, SLOTS] = 1, _FIRST_ROOM, slots
    records = np.zeros((_FIRST_ROOM * count, 3))
    records[::_FIRST_ROOM, ALPHA] = bounds
    parts = np.full(ends[-1], NO_PART, np.int32)
    if examples.kind != EXTERNAL:
        _shelve_truth(examples, shelves, parts)
    w, lag, direction = np.zeros((3, n_weights + SPARE))
    tallies = np.array([len(records), len(parts), 0], np.int64)
    return Dual(w, lag, direction, shelves, records, parts, tallies, np.zeros(count))


@jit
def _shelve_truth(examples: Examples, shelves: Ints, parts: Ints) -> None:
    for example in range(len(shelves)):
        truth = examples.truth[examples.first_label[example] :]
        write_parts(examples, example, truth, parts[shelves[example, PART] :])


def enlarged(dual: Dual) -> Dual:
    """The same point, with space for shelves to grow into."""
    records, parts = np.zeros((2 * len(dual.records), 3)), np.zeros(2 * len(dual.parts), np.int32)
    used_records, used_parts = dual.tallies[RECORDS_USED], dual.tallies[PARTS_USED]
    records[:used_records], parts[:used_parts] = dual.records[:used_records], dual.parts[:used_parts]
    return dual._replace(records=records, parts=parts)


@inner
def _make_room(dual: Dual, example: int) -> bool:
    """Move a full shelf to one twice as long, unless the arrays have no space for that."""
    shelf, tallies, records, parts = dual.shelves[example], dual.tallies, dual.records, dual.parts
    count, slots = shelf[COUNT], shelf[SLOTS]
    if count < shelf[ROOM]:
        return True
    record, part = tallies[RECORDS_USED], tallies[PARTS_USED]
    if record + 2 * count > len(records) or part + 2 * count * slots > len(parts):
        return False
    for output in range(count):
        for column in (ALPHA, LOSS):
            records[record + output, column] = records[shelf[RECORD] + output, column]
            records[shelf[RECORD] + output, column] = 0.0  # the dual objective sums over all records
    for at in range(count * slots):
        parts[part + at] = parts[shelf[PART] + at]
    shelf[RECORD], shelf[PART], shelf[ROOM] = record, part, 2 * count
    tallies[RECORDS_USED] += 2 * count
    tallies[PARTS_USED] += 2 * count * slots
    return True


@inner
def _rescore(examples: Examples, example: int, dual: Dual, count: int, scores: Floats) -> None:
    """Bring ``scores`` up to date for just the parts in which the shelf's outputs differ."""
    parts, slots = dual.parts[dual.shelves[example, PART] :], dual.shelves[example, SLOTS]
    for at in range(count * slots):
        if parts[at] >= examples.direct:
            scores[parts[at] - examples.direct] = np.nan
    for output in range(1, count):
        for slot in range(slots):
            if parts[output * slots + slot] != parts[slot]:
                for part in (parts[output * slots + slot], parts[slot]):
                    if part >= examples.direct and np.isnan(scores[part - examples.direct]):
                        row, column = divmod(part - examples.direct, examples.width)
                        row += examples.first_row[example]
                        scores[part - examples.direct] = row_score(examples, dual.w, row, column)


@inner
def _evaluate(direct: int, example: int, dual: Dual, count: int, scores: Floats) -> None:
    """Set the value of the shelf's first ``count`` outputs."""
    shelf, w = dual.shelves[example], dual.w
    records, parts, slots = dual.records[shelf[RECORD] :], dual.parts[shelf[PART] :], shelf[SLOTS]
    records[0, VALUE] = 0.0
    for output in range(1, count):
        value, own = records[output, LOSS], parts[output * slots :]
        for slot in range(slots):
            part, true = own[slot], parts[slot]
            if part != true:
                if part != NO_PART:
                    value += w[part] if part < direct else scores[part - direct]
                if true != NO_PART:
                    value -= w[true] if true < direct else scores[true - direct]
        records[output, VALUE] = value


@inner
def _spread(examples: Examples, example: int, dual: Dual, gaining: Ints, losing: Ints, step: float) -> float:
    """Walk the direction in which w moves when alpha passes from one output's parts to another's.

    With a negative ``step``, gather the direction and return its squared length. Otherwise move w and clear it.
    """
    w, lag, direction, indices, values = dual.w, dual.lag, dual.direction, examples.indices, examples.values
    squared, clock = 0.0, dual.tallies[STEPS]
    for slot in range(len(gaining)):
        if gaining[slot] == losing[slot]:
            continue
        for part, sign in ((gaining[slot], -1.0), (losing[slot], 1.0)):
            if part == NO_PART:
                continue
            direct = part < examples.direct
            start, stop, column = 0, 1, 0
            if not direct:
                row, column = divmod(part - examples.direct, examples.width)
                row += examples.first_row[example]
                start, stop = examples.indptr[row], examples.indptr[row + 1]
            for entry in range(np.uintp(start), np.uintp(stop)):
                at = np.uintp(part if direct else examples.direct + indices[entry] * examples.width + column)
                value = sign * values[entry] if len(values) and not direct else sign
                if step < 0:
                    squared += value * (2 * direction[at] + value)
                    direction[at] += value
                else:
                    w[at] += step * value
                    lag[at] += clock * step * value
                    direction[at] = 0.0
    return squared


@inner
def _step(examples: Examples, example: int, dual: Dual) -> None:
    """Pass alpha from the worst output that has any to the best, as far as the dual objective rises."""
    shelf = dual.shelves[example]
    records, parts, slots = dual.records[shelf[RECORD] :], dual.parts[shelf[PART] :], shelf[SLOTS]
    best, worst = 0, -1
    for output in range(shelf[COUNT]):
        if records[output, VALUE] > records[best, VALUE]:
            best = output
        if records[output, ALPHA] > 0 and (worst < 0 or records[output, VALUE] < records[worst, VALUE]):
            worst = output
    gap = 0.0
    for output in range(shelf[COUNT]):
        gap += records[output, ALPHA] * (records[best, VALUE] - records[output, VALUE])
    dual.gaps[example] = gap
    if not gap > 0:
        return
    gaining, losing = parts[best * slots :][:slots], parts[worst * slots :][:slots]
    slope, step = records[best, VALUE] - records[worst, VALUE], records[worst, ALPHA]
    curvature = _spread(examples, example, dual, gaining, losing, -1.0)
    if curvature * step > slope:
        step = slope / curvature
    _spread(examples, example, dual, gaining, losing, step)
    records[best, ALPHA] += step
    records[worst, ALPHA] -= step
    dual.tallies[STEPS] += 1


@inner
def _consider(examples: Examples, example: int, dual: Dual, loss: float, scores: Floats) -> float:
    """Keep the output just past the shelf's last if it beats them all, and step. Return its shortfall."""
    shelf = dual.shelves[example]
    records, parts = dual.records[shelf[RECORD] :], dual.parts[shelf[PART] :]
    new, slots = shelf[COUNT], shelf[SLOTS]
    records[new, LOSS] = loss
    _evaluate(examples.direct, example, dual, new + 1, scores)
    top, place = 0.0, new
    for output in range(1, new):
        top = max(top, records[output, VALUE])
        if records[output, ALPHA] == 0 and records[output, VALUE] < records[place, VALUE]:
            place = output  # the least promising of the outputs that are only cached
    shortfall = top - records[new, VALUE]
    if shortfall < 0:
        records[place, LOSS], records[place, VALUE] = loss, records[new, VALUE]
        for slot in range(slots):
            parts[place * slots + slot] = parts[new * slots + slot]
        shelf[COUNT] += place == new
    _step(examples, example, dual)
    return shortfall


@jit
def visit(examples: Examples, order: Ints, dual: Dual, work: Workspace) -> int:
    """Decode and step on each example in turn. Return how many were done before space ran out."""
    for done, example in enumerate(order):
        if not _make_room(dual, example):
            return done
        shelf = dual.shelves[example]
        loss = decode(examples, example, dual.w, work)
        write_parts(examples, example, work.labels, dual.parts[shelf[PART] + shelf[COUNT] * shelf[SLOTS] :])
        _consider(examples, example, dual, float(loss), work.scores)
    return len(order)


@jit
def offer(examples: Examples, example: int, row: int, loss: float, dual: Dual, scores: Floats) -> float:
    """Like ``visit``, with an output decoded elsewhere. Return its shortfall, or infinity for lack of space."""
    if not _make_room(dual, example):
        return np.inf
    shelf = dual.shelves[example]
    dual.parts[shelf[PART] + shelf[COUNT]] = row
    _rescore(examples, example, dual, shelf[COUNT] + 1, scores)
    return _consider(examples, example, dual, loss, scores)


@jit
def revisit(examples: Examples, order: Ints, dual: Dual, scores: Floats) -> None:
    """Step on each example in turn, among the outputs already on its shelf."""
    for example in order:
        _rescore(examples, example, dual, dual.shelves[example, COUNT], scores)
        _evaluate(examples.direct, example, dual, dual.shelves[example, COUNT], scores)
        _step(examples, example, dual)
