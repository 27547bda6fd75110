"""One score for each class from the scores of the pairs."""

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import jit


@jit
def _tally(scores: Floats, confidence: float, sums: Floats, out: Floats) -> None:
    classes = len(sums)
    for row in range(len(scores)):
        votes, pair = out[row], 0
        for i in range(classes):
            votes[i] = sums[i] = 0.0
        for i in range(classes):
            for j in range(i + 1, classes):
                score = scores[row, pair]
                votes[i if score > 0 or (confidence and score == 0) else j] += 1  # as scikit-learn counts a zero
                sums[i] += score
                sums[j] -= score
                pair += 1
            votes[i] += confidence * sums[i] / (3 * (abs(sums[i]) + 1))


def tally(scores: Floats, classes: int, break_ties: bool) -> Floats:
    """Each class's votes. ``break_ties`` adds its summed scores, squashed so that they never outweigh a vote."""
    out = np.empty((len(scores), classes))
    _tally(scores, float(break_ties), np.empty(classes), out)
    return out


def winners(scores: Floats, classes: int, pairwise: bool, break_ties: bool = False) -> Ints:
    """The index of each row's class. Equal votes go to the lowest."""
    if classes == 2:
        return (scores.ravel() >= 0).view(np.int8)
    return (tally(scores, classes, break_ties) if pairwise else scores).argmax(axis=1)
