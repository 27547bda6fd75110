"""Exact decoders. Each writes the labels that maximise a sum of scores, and allocates nothing.

Whatever the scores, NaN included, the labels are valid ones.
"""

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import inner
from widemargin._compute.simd import lanes, load, maximum, splat, store


@inner
def _best_sum(a: Floats, a_start: int, b: Floats, b_start: int, b_step: int, count: int) -> int:
    """The k below ``count`` that maximises ``a[a_start + k] + b[b_start + k * b_step]``."""
    best, top = 0, a[a_start] + b[b_start]
    for k in range(1, count):
        value = a[a_start + k] + b[b_start + k * b_step]
        if value > top:
            best, top = k, value
    return best


@inner
def best_sequence(scores: Floats, w: Floats, length: int, width: int, table: Floats, labels: Ints) -> None:
    """Viterbi's algorithm, on ``scores[position, label]`` and ``w`` = start, end, transition[from, to].

    Only maxima are kept on the way forward. Finding the one winner of each position again on the way back
    is cheaper than recording them all.
    """
    step, transitions = lanes(w), 2 * width
    for label in range(width):
        table[label] = w[label] + scores[label]
    for position in range(1, length):
        here = position * width
        for first in range(0, width, 4 * step):
            left = width - first
            a = b = c = d = splat(w, float("-inf"))
            for before in range(width):
                so_far, at = table[here - width + before], transitions + before * width + first
                a = maximum(load(w, at) + so_far, a)
                if left > step:
                    b = maximum(load(w, at + step) + so_far, b)
                if left > 2 * step:
                    c = maximum(load(w, at + 2 * step) + so_far, c)
                    d = maximum(load(w, at + 3 * step) + so_far, d)
            at = here + first
            store(table, at, a + load(scores, at))
            store(table, at + step, b + load(scores, at + step))
            store(table, at + 2 * step, c + load(scores, at + 2 * step))
            store(table, at + 3 * step, d + load(scores, at + 3 * step))
    toward, stride = width, 1  # the end weights, and then a column of the transitions
    for position in range(length - 1, -1, -1):
        label = _best_sum(table, position * width, w, toward, stride, width)
        labels[position] = label
        toward, stride = transitions + label, width


@inner
def best_tree(scores: Floats, length: int, table: Floats, links: Ints, heads: Ints) -> None:
    """The best tree with one root, on ``scores[word, head]``: Chu, Liu and Edmonds, in O(length**2).

    A path grows along best incoming arcs, and each cycle that it closes becomes a new node. The root's arcs
    are held back until a single node is left, so exactly one of them is used.
    """
    span = length + 1
    # For each node: `table` has its best arc from each head, and `chosen` the score of the one from `source`.
    chosen = table[2 * length * span :]
    source, parent = links[: 2 * length], links[2 * length : 4 * length]
    heir, path, outermost = links[4 * length : 6 * length], links[6 * length :], links[7 * length :]
    for at in range(length * span):
        table[at] = scores[at]
    for word in range(length):
        outermost[word], parent[word] = word, -1
    node, nodes, depth = 0, length, 0
    while True:
        head = 0
        for word in range(length):
            if outermost[word] != node and (head == 0 or table[node * span + word + 1] > chosen[node]):
                head, chosen[node] = word + 1, table[node * span + word + 1]
        source[node] = head
        if head == 0:
            break
        path[depth], parent[node] = node, node  # a node that is its own parent is on the path
        depth += 1
        node = outermost[head - 1]
        if parent[node] < 0:
            continue
        for at in range(nodes * span, nodes * span + span):
            table[at] = float("-inf")
        member = -1
        while member != node:
            depth -= 1
            member = path[depth]
            parent[member] = nodes
            for head in range(span):
                gain = table[member * span + head] - chosen[member]
                table[nodes * span + head] = max(table[nodes * span + head], gain)
        for word in range(length):
            if parent[outermost[word]] == nodes:
                outermost[word] = nodes
        node, parent[nodes] = nodes, -1
        nodes += 1
    # The arc into each cycle replaces the chosen arc of the member that gains most by it.
    for cycle in range(nodes - 1, length - 1, -1):
        heir[cycle], top = -1, 0.0
        for member in range(cycle):
            if parent[member] == cycle:
                gain = table[member * span + source[cycle]] - chosen[member]
                if heir[cycle] < 0 or gain > top:
                    heir[cycle], top = member, gain
        source[heir[cycle]] = source[cycle]
    for word in range(length):
        heads[word] = source[word]


@inner
def _pair(a: int, b: int) -> int:
    return max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@inner
def best_set(scores: Floats, w: Floats, width: int, table: Floats, links: Ints, labels: Ints) -> None:
    """The best label set when every pair of labels that are both on adds its weight: all sets are scored."""
    # A label that loses even in the best company is off, and halves the search.
    count = 0
    for label in range(width):
        labels[label] = 0
        most = scores[label]
        for other in range(width):
            if other != label:
                most += max(w[_pair(label, other)], 0.0)
        if most > 0:
            links[count] = label
            count += 1
    # Bit k of an index says that links[k] is on. Each label doubles the table: first its own worth beside
    # each set of the earlier labels, and then those sets' totals.
    table[0], best = 0.0, 0
    for k in range(count):
        added = table[1 << k :]
        added[0] = scores[links[k]]
        for earlier in range(k):
            weight, doubled = w[_pair(links[k], links[earlier])], added[1 << earlier :]
            for subset in range(1 << earlier):
                doubled[subset] = added[subset] + weight
        for subset in range(1 << k):
            added[subset] += table[subset]
    top = 0.0
    for subset in range(1 << count):
        if table[subset] > top:
            best, top = subset, table[subset]
    for k in range(count):
        labels[links[k]] = best >> k & 1


@inner
def best_set_in_forest(scores: Floats, w: Floats, pairs: Ints, width: int, table: Floats, labels: Ints) -> None:
    """The same when the (child, parent) pairs form a forest: max-product, from the leaves up and back."""
    for label in range(width):
        table[label] = scores[label]  # what the label's subtree gains when the label is on
    for pair in range(len(pairs)):
        gain = table[pairs[pair, 0]]
        table[pairs[pair, 1]] += max(gain + w[pair], 0.0) - max(gain, 0.0)
    for label in range(width):
        labels[label] = table[label] > 0
    for pair in range(len(pairs) - 1, -1, -1):
        labels[pairs[pair, 0]] = table[pairs[pair, 0]] + w[pair] * labels[pairs[pair, 1]] > 0
