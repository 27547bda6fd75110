"""Which rows go into the next block, and which leave the active set.

Cheap kernel values are computed afresh for each of many modest blocks. Costly ones are kept, in a block that soon
grows to hold every likely support vector, while the other rows wait to be checked once.
"""

import math

import numpy as np

from widemargin._compute.arrays import Ints
from widemargin._compute.threads import Team
from widemargin._solvers.dual.block import Block
from widemargin._solvers.dual.optimality import FREE
from widemargin._solvers.dual.shard import Shard, Shrink


class Selector:
    def __init__(self, shard: Shard, shrinking: bool) -> None:
        self._shard, self._shrinking = shard, shrinking
        self._rounds = 0
        self.first_gap = self.widest_gap = 0.0
        self.work = 0  # spent on blocks
        self.hard = False  # whether a block was ill-conditioned

    def _size(self, block: Block) -> int:
        """How many rows the next block may have."""
        shard, cost = self._shard, self._shard.operator.cost
        free = shard.summary[:, FREE].sum()
        # A larger block is worth its values and its memory once the solve has cost enough in comparison.
        spent = (shard.values * cost + self.work * 0.2) / (1 + cost / 2)
        if block.keeps:
            size = max(math.sqrt(2 * spent), 1.3 * free + 256, min(2048, max(512, shard.active_count / 8)))
        else:
            size = max(min(math.sqrt(spent / 40), 2 * free), min(2048, max(1024, 2 * free, shard.active_count / 12)))
        return min(block.most, int(max(size, 3 * free if self.hard else 0)))

    def load_next(self, block: Block, gap: float, team: Team) -> bool:
        """Shrink the active set, and load the next block. Return whether the block has every active row."""
        shard, size = self._shard, self._size(block)
        shrink = None
        if self._shrinking and shard.values:
            formed = shard.summary[:, FREE].sum() > 20  # the levels mean something
            shrink = Shrink(gap / 4, gap / 50 if block.keeps and formed else gap / 4)
        self._rounds += 1
        self.first_gap, self.widest_gap = self.first_gap or gap, max(self.widest_gap, gap)
        survey = shard.survey(block.rows, shrink)
        kept = np.flatnonzero(survey.active)
        wanted = (1.15 * survey.violators).astype(int) + 128
        outside = shard.active_count - len(kept)
        if shard.active_count <= min(block.most, 1.25 * size) and (not block.keeps or outside < 1.5 * wanted.sum()):
            block.load(kept, shard.others(block.rows[kept]), team, may_defer=True)
            return True

        if not block.keeps:
            kept, wanted = np.flatnonzero(survey.active & survey.free), wanted + size // 8
        free, scores = survey.free[kept], survey.scores[kept]
        # Early on, the worst violators crowd together and few of them move. A spread of violators teaches more.
        seed = self._rounds if not block.keeps and gap >= min(0.25 * self.widest_gap, self.first_gap) else 0
        fresh = shard.nominate(block.rows[kept], _share(wanted, max(size - int(free.sum()), size // 2)), seed)
        if len(kept) > size - len(fresh):
            # Free variables stay first; among them, the worst violators and the latest arrivals.
            merit = np.where(free, np.abs(scores) + gap * np.linspace(0, 0.1, len(kept)), np.minimum(scores, 0))
            kept = np.sort(kept[np.argsort(-merit)[: size - len(fresh)]])
        block.load(kept, fresh, team, may_defer=True)
        return False


def _share(wanted: Ints, room: int) -> list[int]:
    """Divide ``room`` evenly, but give none more than it wants."""
    shares = [0] * len(wanted)
    for done, side in enumerate(np.argsort(wanted)):
        shares[side] = min(int(wanted[side]), room // (len(wanted) - done))
        room -= shares[side]
    return shares
