"""One score for each class from the scores of the pairs."""

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.jit import jit


@jit(reorder=True)
def _tally(scores: Floats, confidence: float, sums: Floats, out: Floats) -> None:
    classes = len(sums)
    for row in range(len(scores)):
        votes, pair = out[row], 0
        for i in range(classes):
            votes[i] = sums[i] = 0.0
        for i in range(classes):
            own, later_votes, later_sums = scores[row][pair:], votes[i + 1 :], sums[i + 1 :]
            wins = total = 0.0
            for j in range(len(later_votes)):
                won = (own[j] > 0) | ((confidence != 0) & (own[j] == 0))  # as scikit-learn counts a zero
                wins, total = wins + won, total + own[j]
                later_votes[j] += 1.0 - won
                later_sums[j] -= own[j]
            votes[i], sums[i], pair = votes[i] + wins, sums[i] + total, pair + len(later_votes)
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
