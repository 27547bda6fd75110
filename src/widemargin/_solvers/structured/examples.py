"""The one form in which the learner sees every structure.

An output fills a fixed number of *slots*, each with one *part*, and its joint feature vector is the sum of
its parts' vectors. So an output is stored as a few integers, and two outputs differ only where their slots
do. A part is an integer ``p``:

- ``NO_PART`` adds nothing.
- ``p < direct`` adds 1 at weight ``p``. Transitions and interactions are of this sort.
- Otherwise ``row, column = divmod(p - direct, width)`` picks one of the example's rows of features, and
  its feature ``j`` is added at weight ``direct + j * width + column``.
"""

from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints

NO_PART = -1

# Vector loads run past the last column and discard what they find, so weights and scores end in spare cells.
SPARE = 32

# A row for each position and a column for each label. Direct weights: start, end, transition[from, to].
CHAIN = 0
# A row for each word and candidate head (0 is the root, then the words), and one column.
TREE = 1
# One row, and a column for each label. Direct weights: one for each of `pairs`.
ALL_PAIRS = 2  # `pairs` are those of np.tril_indices, in that order
FOREST = 3  # `pairs` are (child, parent), each child before its parent
# Decoded outside compiled code. One slot, whose row is an output's features less the true output's.
EXTERNAL = 4


class Examples(NamedTuple):
    """Examples of one kind of structure. Compiled code trusts every index here."""

    kind: int
    width: int
    direct: int
    indptr: Ints  # all rows of features, as CSR: int64
    indices: Ints  # uint32
    values: Floats  # float64, or empty if all are 1
    first_row: Ints  # where each example's rows start, and where the last one's end: int64
    first_label: Ints  # the same for its labels
    truth: Ints  # the true labels, or empty for prediction: int32
    pairs: Ints  # int64, two columns


class Workspace(NamedTuple):
    """One thread's memory for decoding any one of the examples."""

    scores: Floats  # of the parts that are not direct
    table: Floats
    links: Ints
    labels: Ints  # of two outputs
    parts: Ints  # of two outputs


def count_slots(examples: Examples) -> Ints:
    lengths = np.diff(examples.first_label)
    return 2 * lengths + 1 if examples.kind == CHAIN else lengths + len(examples.pairs)


def make_workspace(examples: Examples) -> Workspace:
    longest = int(np.diff(examples.first_label).max())
    scores = int(np.diff(examples.first_row).max()) * examples.width + SPARE
    table = scores
    if examples.kind == TREE:
        table = 2 * longest * (longest + 2)
    elif examples.kind == ALL_PAIRS:
        table = 2 << longest
    return Workspace(
        scores=np.zeros(scores),
        table=np.zeros(table),
        links=np.empty(8 * longest, np.int64),
        labels=np.empty(2 * longest, np.int32),
        parts=np.empty(2 * int(count_slots(examples).max()), np.int32),
    )
