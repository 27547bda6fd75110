"""Alphas kept with whole outputs: each example has a shelf of those that have, or once had, any.

The first output on a shelf is the true one. Those without alpha are a cache, which spares decoding.
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._solvers.structured.examples import EXTERNAL, NO_PART, Examples, Workspace, count_slots
from widemargin._solvers.structured.inference import decode, row_score, score_rows, write_parts
from widemargin._solvers.structured.steps import Point, take_step

# Columns of Shelves.places: where the example's outputs start in `records` and in `parts`, how many there
# are, how many would fit, and the slots in each.
RECORD, PART, COUNT, ROOM, SLOTS = range(5)
# Columns of Shelves.records. An output's value is its loss plus its score less the true output's score.
ALPHA, LOSS, VALUE = range(3)

_FIRST_ROOM = 4


class Shelves(NamedTuple):
    places: Ints
    records: Floats
    parts: Ints
    used: Ints  # the lengths of `records` and `parts` that are taken, at RECORD and PART


def start_shelves(examples: Examples, bounds: Floats) -> Shelves:
    """All alpha on the true outputs."""
    count, slots = len(bounds), count_slots(examples)
    ends = np.cumsum(_FIRST_ROOM * slots)
    places = np.empty((count, 5), np.int64)
    places[:, RECORD], places[:, PART] = _FIRST_ROOM * np.arange(count), ends - _FIRST_ROOM * slots
    places[:, COUNT], places[:, ROOM], places[:, SLOTS] = 1, _FIRST_ROOM, slots
    records = np.zeros((_FIRST_ROOM * count, 3))
    records[::_FIRST_ROOM, ALPHA] = bounds
    parts = np.full(ends[-1], NO_PART, np.int32)
    if examples.kind != EXTERNAL:
        _shelve_truth(examples, places, parts)
    return Shelves(places, records, parts, np.array([len(records), len(parts)], np.int64))


@jit
def _shelve_truth(examples: Examples, places: Ints, parts: Ints) -> None:
    for example in range(len(places)):
        truth = examples.truth[examples.first_label[example] :]
        write_parts(examples, example, truth, parts[places[example, PART] :])


def enlarged(shelves: Shelves) -> Shelves:
    """The same shelves, with space to grow into."""
    records, parts = np.zeros((2 * len(shelves.records), 3)), np.zeros(2 * len(shelves.parts), np.int32)
    n_records, n_parts = shelves.used
    records[:n_records], parts[:n_parts] = shelves.records[:n_records], shelves.parts[:n_parts]
    return shelves._replace(records=records, parts=parts)


@inner
def _make_room(shelves: Shelves, example: int) -> bool:
    """Move a full shelf to one twice as long, unless the arrays have no space for that."""
    shelf, used, records, parts = shelves.places[example], shelves.used, shelves.records, shelves.parts
    count, slots = shelf[COUNT], shelf[SLOTS]
    if count < shelf[ROOM]:
        return True
    record, part = used[RECORD], used[PART]
    if record + 2 * count > len(records) or part + 2 * count * slots > len(parts):
        return False
    for output in range(count):
        for column in (ALPHA, LOSS):
            records[record + output, column] = records[shelf[RECORD] + output, column]
    for at in range(count * slots):
        parts[part + at] = parts[shelf[PART] + at]
    shelf[RECORD], shelf[PART], shelf[ROOM] = record, part, 2 * count
    used[RECORD] += 2 * count
    used[PART] += 2 * count * slots
    return True


@inner
def _rescore(examples: Examples, example: int, w: Floats, shelves: Shelves, count: int, scores: Floats) -> None:
    """Bring ``scores`` up to date for at least the parts in which the first ``count`` outputs differ."""
    if examples.width > 1:  # a row's scores are computed together, sooner than those that differ could be found
        score_rows(examples, example, w, scores)
        return
    parts, slots = shelves.parts[shelves.places[example, PART] :], shelves.places[example, SLOTS]
    for at in range(count * slots):
        if parts[at] >= examples.direct:
            scores[parts[at] - examples.direct] = np.nan
    for output in range(1, count):
        for slot in range(slots):
            if parts[output * slots + slot] != parts[slot]:
                for part in (parts[output * slots + slot], parts[slot]):
                    if part >= examples.direct and np.isnan(scores[part - examples.direct]):
                        row = examples.first_row[example] + part - examples.direct
                        scores[part - examples.direct] = row_score(examples, w, row, 0)


@inner(inline=True)
def _part_score(direct: int, part: int, w: Floats, scores: Floats) -> float:
    """Without a branch, since which parts an output has cannot be predicted."""
    weight, score = w[np.uint64(max(min(part, direct), 0))], scores[np.uint64(max(part - direct, 0))]
    return score if part >= direct else weight if part != NO_PART else 0.0


@inner(reorder=True)
def _evaluate(direct: int, example: int, w: Floats, shelves: Shelves, count: int, scores: Floats) -> None:
    """Set the value of the first ``count`` outputs."""
    shelf = shelves.places[example]
    records, parts, slots = shelves.records[shelf[RECORD] :], shelves.parts[shelf[PART] :], shelf[SLOTS]
    for output in range(1, count):
        value, own = records[output, LOSS], parts[output * slots :]
        for slot in range(slots):
            change = _part_score(direct, own[slot], w, scores) - _part_score(direct, parts[slot], w, scores)
            value += change if own[slot] != parts[slot] else 0.0
        records[output, VALUE] = value


@inner
def _step(examples: Examples, example: int, point: Point, shelves: Shelves) -> None:
    """Pass alpha from the worst output that has any to the best."""
    shelf = shelves.places[example]
    records, parts, slots = shelves.records[shelf[RECORD] :], shelves.parts[shelf[PART] :], shelf[SLOTS]
    best, worst = 0, -1
    for output in range(shelf[COUNT]):
        if records[output, VALUE] > records[best, VALUE]:
            best = output
        if records[output, ALPHA] > 0 and (worst < 0 or records[output, VALUE] < records[worst, VALUE]):
            worst = output
    gap = 0.0
    for output in range(shelf[COUNT]):
        gap += records[output, ALPHA] * (records[best, VALUE] - records[output, VALUE])
    point.gaps[example] = gap / slots  # a long sentence's larger gap takes as much longer to work on
    if gap > 0:
        gaining, losing = parts[best * slots :][:slots], parts[worst * slots :][:slots]
        loss = records[best, LOSS] - records[worst, LOSS]
        step, _ = take_step(examples, example, point, gaining, losing, loss, records[worst, ALPHA])
        records[best, ALPHA] += step
        records[worst, ALPHA] -= step


@inner
def _consider(examples: Examples, example: int, point: Point, shelves: Shelves, loss: float, scores: Floats) -> float:
    """Keep the output just past the shelf's last if it beats them all, and step. Return its shortfall."""
    shelf = shelves.places[example]
    records, parts = shelves.records[shelf[RECORD] :], shelves.parts[shelf[PART] :]
    new, slots = shelf[COUNT], shelf[SLOTS]
    records[new, LOSS] = loss
    _evaluate(examples.direct, example, point.w, shelves, new + 1, scores)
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
    _step(examples, example, point, shelves)
    return shortfall


@jit
def visit(examples: Examples, order: Ints, point: Point, shelves: Shelves, work: Workspace) -> int:
    """Decode and step on each example in turn. Return how many were done before space ran out."""
    for done, example in enumerate(order):
        if not _make_room(shelves, example):
            return done
        shelf = shelves.places[example]
        loss = decode(examples, example, point.w, work)
        write_parts(examples, example, work.labels, shelves.parts[shelf[PART] + shelf[COUNT] * shelf[SLOTS] :])
        _consider(examples, example, point, shelves, float(loss), work.scores)
    return len(order)


@jit
def offer(
    examples: Examples, example: int, row: int, loss: float, point: Point, shelves: Shelves, scores: Floats
) -> float:
    """Like ``visit``, for an output decoded elsewhere. Return its shortfall, or -1 if space ran out."""
    if not _make_room(shelves, example):
        return -1.0
    shelf = shelves.places[example]
    shelves.parts[shelf[PART] + shelf[COUNT]] = row
    _rescore(examples, example, point.w, shelves, shelf[COUNT] + 1, scores)
    return max(_consider(examples, example, point, shelves, loss, scores), 0.0)


@jit
def revisit(examples: Examples, order: Ints, point: Point, shelves: Shelves, scores: Floats) -> None:
    """Step on each example in turn, among the outputs already on its shelf."""
    for example in order:
        count = shelves.places[example, COUNT]
        _rescore(examples, example, point.w, shelves, count, scores)
        _evaluate(examples.direct, example, point.w, shelves, count, scores)
        _step(examples, example, point, shelves)
