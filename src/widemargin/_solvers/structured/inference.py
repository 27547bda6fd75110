"""From weights to the best output of an example: score its parts, decode, and name the parts chosen."""

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import fma, lanes, load, splat, store
from widemargin._compute.threads import Team
from widemargin._solvers.structured.decoders import best_sequence, best_set, best_set_in_forest, best_tree
from widemargin._solvers.structured.examples import (
    ALL_PAIRS,
    CHAIN,
    NO_PART,
    TREE,
    Examples,
    Workspace,
    make_workspace,
)


@inner(reorder=True)
def row_score(examples: Examples, w: Floats, row: int, column: int) -> float:
    indices, values, score = examples.indices, examples.values, 0.0
    for at in range(np.uintp(examples.indptr[row]), np.uintp(examples.indptr[row + 1])):
        weight = w[np.uintp(examples.direct + indices[at] * examples.width + column)]
        score += weight * values[at] if len(values) else weight
    return score


@inner
def score_rows(examples: Examples, example: int, w: Floats, scores: Floats) -> None:
    width, indices, values, step = examples.width, examples.indices, examples.values, lanes(w)
    first_row = examples.first_row[example]
    for row in range(first_row, examples.first_row[example + 1]):
        if width == 1:
            scores[row - first_row] = row_score(examples, w, row, 0)
            continue
        for first in range(0, width, 4 * step):
            left = width - first
            a = b = c = d = splat(w, 0.0)
            for entry in range(np.uintp(examples.indptr[row]), np.uintp(examples.indptr[row + 1])):
                value = values[entry] if len(values) else 1.0
                at = examples.direct + indices[entry] * width + first
                a = fma(load(w, at), value, a)
                if left > step:
                    b = fma(load(w, at + step), value, b)
                if left > 2 * step:
                    c = fma(load(w, at + 2 * step), value, c)
                if left > 3 * step:
                    d = fma(load(w, at + 3 * step), value, d)
            at = (row - first_row) * width + first
            store(scores, at, a)
            store(scores, at + step, b)
            store(scores, at + 2 * step, c)
            store(scores, at + 3 * step, d)


@inner
def add_loss(examples: Examples, truth: Ints, amount: float, scores: Floats) -> None:
    """Favour every wrong label over the true one by ``amount``."""
    choices = len(truth) + 1 if examples.kind == TREE else examples.width
    for position in range(len(truth)):
        if examples.kind == CHAIN or examples.kind == TREE:
            scores[position * choices + truth[position]] -= amount
        else:
            scores[position] += -amount if truth[position] else amount


@inner
def decode(examples: Examples, example: int, w: Floats, work: Workspace) -> int:
    """Fill ``work.scores`` and ``work.labels``, and return the labels' Hamming loss.

    Where the examples have true labels, that loss is part of what is maximised.
    """
    length = examples.first_label[example + 1] - examples.first_label[example]
    truth = examples.truth[examples.first_label[example] :][:length]
    score_rows(examples, example, w, work.scores)
    add_loss(examples, truth, 1.0, work.scores)
    if examples.kind == CHAIN:
        best_sequence(work.scores, w, length, examples.width, work.table, work.labels)
    elif examples.kind == TREE:
        best_tree(work.scores, length, work.table, work.links, work.labels)
    elif examples.kind == ALL_PAIRS:
        best_set(work.scores, w, length, work.table, work.links, work.labels)
    else:
        best_set_in_forest(work.scores, w, examples.pairs, length, work.table, work.labels)
    add_loss(examples, truth, -1.0, work.scores)
    loss = 0
    for position in range(len(truth)):
        loss += work.labels[position] != truth[position]
    return loss


@inner
def write_parts(examples: Examples, example: int, labels: Ints, parts: Ints) -> int:
    """Fill ``parts`` with those of ``labels``, and return their number."""
    length = examples.first_label[example + 1] - examples.first_label[example]
    width, direct, pairs = examples.width, examples.direct, examples.pairs
    if examples.kind == TREE:
        for word in range(length):
            parts[word] = word * (length + 1) + labels[word]
        return length
    if examples.kind == CHAIN:
        entering = 0
        for position in range(length):
            parts[2 * position] = entering + labels[position]
            parts[2 * position + 1] = direct + position * width + labels[position]
            entering = (2 + labels[position]) * width
        parts[2 * length] = width + labels[length - 1]
        return 2 * length + 1
    for label in range(length):
        parts[label] = direct + label if labels[label] else NO_PART
    for pair in range(len(pairs)):
        parts[length + pair] = pair if labels[pairs[pair, 0]] and labels[pairs[pair, 1]] else NO_PART
    return length + len(pairs)


@jit
def _decode_range(
    examples: Examples, start: int, stop: int, w: Floats, work: Workspace, labels: Ints, slacks: Floats
) -> None:
    for example in range(start, stop):
        slack = float(decode(examples, example, w, work))
        first = examples.first_label[example]
        for position in range(examples.first_label[example + 1] - first):
            labels[first + position] = work.labels[position]
        if slack:
            slots = write_parts(examples, example, work.labels, work.parts)
            write_parts(examples, example, examples.truth[first:], work.parts[slots:])
            for slot in range(2 * slots):
                part = work.parts[slot]
                if part != NO_PART:
                    score = w[part] if part < examples.direct else work.scores[part - examples.direct]
                    slack += score if slot < slots else -score
        slacks[example] = max(slack, 0.0)


def decoding_cost(examples: Examples) -> float:
    """Roughly the nanoseconds that decoding one example takes."""
    width, rows, count = examples.width, len(examples.indptr), len(examples.first_row) - 1
    search = rows * (10 + width * width / 16 if examples.kind == CHAIN else 10 * width)
    if examples.kind == ALL_PAIRS:
        search += count * 2**width / 2
    return (len(examples.indices) * (1 + width / 16) + search) / count


def decode_all(examples: Examples, w: Floats, team: Team) -> tuple[Ints, Floats]:
    """Every example's best labels, end to end, and its slack (zero unless the examples have true labels)."""
    count = len(examples.first_row) - 1
    labels, slacks = np.empty(examples.first_label[-1], np.int32), np.empty(count)

    def decode_range(start: int, stop: int) -> None:
        _decode_range(examples, start, stop, w, make_workspace(examples), labels, slacks)

    team.split(decode_range, count, decoding_cost(examples))
    return labels, slacks
