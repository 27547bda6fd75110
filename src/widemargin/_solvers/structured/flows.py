"""Alphas of sequences, kept as flows through the trellis of positions and labels.

Only the flow on each edge matters to the dual objective, not how it is split into whole labellings. So
wherever the best path and the worst path with any flow part and meet again, that stretch takes a step of its
own. One step for a whole labelling would shrink with the sequence's length, and so would the progress.

A *block* is what one visit decodes: a whole sequence, or one of the overlapping windows of a long one. The
windows keep the decoded path fresh, for w moves a long way in the steps along a long sequence.

The worst path is the away vertex of Garber and Meshi (2016).
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner, jit
from widemargin._solvers.structured.decoders import best_sequence
from widemargin._solvers.structured.examples import Examples, Workspace
from widemargin._solvers.structured.inference import add_loss, score_rows, write_parts
from widemargin._solvers.structured.steps import Point, take_step

# Columns of Flows.edges. SOURCE is 0 before the first position, and TARGET is 0 after the last.
SOURCE, TARGET, NEXT = range(3)
# Cells of Flows.unused: the first of a list of edges, and the list's length.
FIRST, LENGTH = range(2)
# Columns of Flows.blocks: its first joint, and whether its sequence goes on before it and after it.
JOINT, CUT_BEFORE, CUT_AFTER = range(3)
_END = -1
_WINDOW = 16
_DUST = 1e-12  # a flow that falls to this share of what it was is rounding error


class Flows(NamedTuple):
    """A linked list of the edges with flow, for each joint: before each position, and after the last."""

    joints: Ints
    edges: Ints
    amounts: Floats
    unused: Ints
    blocks: Ints


def start_flows(examples: Examples, bounds: Floats) -> tuple[Examples, Flows]:
    """The blocks, of which the k-th is example 2k, and all flow along the true labels."""
    starts, truth = examples.first_label, examples.truth
    lengths, everyone = np.diff(starts), np.arange(len(bounds))
    edges = np.full((len(truth) + len(bounds), 3), _END, np.int64)
    edges[:, SOURCE], edges[:, TARGET] = np.insert(truth, starts[:-1], 0), np.insert(truth, starts[1:], 0)

    windows = np.where(lengths > 2 * _WINDOW, (lengths - 1) // (_WINDOW // 2), 0)
    owners = np.repeat(everyone, windows)
    begin = (np.arange(len(owners)) - (np.cumsum(windows) - windows)[owners]) * (_WINDOW // 2)
    end = np.concatenate([lengths, np.minimum(begin + _WINDOW, lengths[owners])])
    begin, owners = np.concatenate([0 * everyone, begin]), np.concatenate([everyone, owners])
    blocks = np.column_stack([starts[owners] + begin + owners, begin > 0, end < lengths[owners]])
    limits = (np.column_stack([begin, end]) + starts[owners, None]).ravel()

    flows = Flows(np.arange(len(edges)), edges, np.repeat(bounds, lengths + 1), np.array([_END, 0]), blocks)
    return examples._replace(first_row=limits, first_label=limits), enlarged(flows)


def enlarged(flows: Flows) -> Flows:
    """The same flows, with as many more unused edges as there were edges."""
    count = len(flows.edges)
    edges, amounts = np.concatenate([flows.edges] * 2), np.concatenate([flows.amounts] * 2)
    edges[count:, NEXT] = np.append(np.arange(count + 1, 2 * count), flows.unused[FIRST])
    unused = np.array([count, flows.unused[LENGTH] + count], np.int64)
    return flows._replace(edges=edges, amounts=amounts, unused=unused)


@inner
def _worst_path(flows: Flows, block: int, length: int, w: Floats, width: int, work: Workspace) -> bool:
    """Find the path with flow that scores least: its edges go in links, and its labels after the best path's.

    Returns whether there is one, as there is unless the scores have overflowed.
    """
    joints, edges, table = flows.joints[flows.blocks[block, JOINT] :], flows.edges, work.table
    for joint in range(length):
        here = joint * width
        for at in range(here, here + width):
            table[at] = np.inf
        edge = joints[joint]
        while edge != _END:
            source, target = edges[edge, SOURCE], edges[edge, TARGET]
            if joint:
                value = table[here - width + source] + w[(2 + source) * width + target]
            else:
                value = 0.0 if flows.blocks[block, CUT_BEFORE] else w[target]
            table[here + target] = min(table[here + target], value + work.scores[here + target])
            edge = edges[edge, NEXT]
    target = 0
    for joint in range(length, -1, -1):
        edge, least = joints[joint], np.inf
        while edge != _END:
            source = edges[edge, SOURCE]
            if joint == length or edges[edge, TARGET] == target:
                value = table[(joint - 1) * width + source] if joint else 0.0
                if joint < length:
                    value += w[(2 + source) * width + target]
                elif not flows.blocks[block, CUT_AFTER]:
                    value += w[width + source]
                if value < least:
                    work.links[joint], least = edge, value
            edge = edges[edge, NEXT]
        if least == np.inf:
            return False
        target = edges[work.links[joint], SOURCE]
        if joint:
            work.labels[length + joint - 1] = target
    return True


@inner
def _pin(scores: Floats, position: int, width: int, label: int) -> None:
    for other in range(width):
        if other != label:
            scores[position * width + other] = -np.inf


@inner
def _reroute(flows: Flows, joints: Ints, joint: int, old: int, source: int, target: int, amount: float) -> None:
    """Move ``amount`` from the edge ``old`` to the one from ``source`` to ``target``."""
    edges, amounts, unused = flows.edges, flows.amounts, flows.unused
    edge = joints[joint]
    while edge != _END and (edges[edge, SOURCE] != source or edges[edge, TARGET] != target):
        edge = edges[edge, NEXT]
    if edge == _END:
        edge = unused[FIRST]
        unused[FIRST], unused[LENGTH] = edges[edge, NEXT], unused[LENGTH] - 1
        edges[edge, SOURCE], edges[edge, TARGET], edges[edge, NEXT] = source, target, joints[joint]
        joints[joint], amounts[edge] = edge, 0.0
    amounts[edge] += amount
    amounts[old] -= amount
    if amounts[old] > _DUST * amount:
        return
    edge = joints[joint]
    if edge == old:
        joints[joint] = edges[old, NEXT]
    else:
        while edges[edge, NEXT] != old:
            edge = edges[edge, NEXT]
        edges[edge, NEXT] = edges[old, NEXT]
    edges[old, NEXT] = unused[FIRST]
    unused[FIRST], unused[LENGTH] = old, unused[LENGTH] + 1


@jit
def visit(examples: Examples, order: Ints, point: Point, flows: Flows, work: Workspace) -> int:
    """Decode and step on each block in turn. Return how many were done before edges ran out."""
    width, w, scores = examples.width, point.w, work.scores
    for done, block in enumerate(order):
        example, first = 2 * block, examples.first_label[2 * block]
        length = examples.first_label[example + 1] - first
        if flows.unused[LENGTH] <= length:
            return done
        truth, best, worst = examples.truth[first:][:length], work.labels, work.labels[length:]
        score_rows(examples, example, w, scores)
        add_loss(examples, truth, 1.0, scores)
        point.gaps[block] = 0.0
        if not _worst_path(flows, block, length, w, width, work):
            continue
        # A window's best path must rejoin the flow on both sides.
        before, after = flows.blocks[block, CUT_BEFORE], flows.blocks[block, CUT_AFTER]
        if before:
            _pin(scores, 0, width, worst[0])
        if after:
            _pin(scores, length - 1, width, worst[length - 1])
        best_sequence(scores, w, length, width, work.table, best)
        gaining, losing = work.parts, work.parts[write_parts(examples, example, best, work.parts) :]
        write_parts(examples, example, worst, losing)
        start, joints = 0, flows.joints[flows.blocks[block, JOINT] :]
        while start < length:
            stop, loss, most = start, 0.0, flows.amounts[work.links[start]]
            while stop < length and best[stop] != worst[stop]:
                loss += (worst[stop] == truth[stop]) - (best[stop] == truth[stop])
                stop += 1
                most = min(most, flows.amounts[work.links[stop]])
            if stop > start:
                stretch = slice(2 * start, 2 * stop + 1)
                step, gap = take_step(examples, example, point, gaining[stretch], losing[stretch], loss, most)
                if length <= 2 * _WINDOW:  # a longer block is left to its windows
                    point.gaps[block] += gap
                if step > 0:
                    for joint in range(start, stop + 1):
                        source, target = best[joint - 1] if joint else 0, best[joint] if joint < length else 0
                        _reroute(flows, joints, joint, work.links[joint], source, target, step)
            start = stop + 1
    return len(order)
