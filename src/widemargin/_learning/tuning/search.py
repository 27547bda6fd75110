"""Run a search: score all of a grid, or what the expert asks for, then calibrate the winner."""

from collections.abc import Callable
from typing import NamedTuple

from widemargin._compute.arrays import Floats, release_scratch
from widemargin._learning.tuning.candidates import Ledger, Point, Space
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.expert import SAMPLED_CLASSES, explore, explore_some_classes
from widemargin._learning.tuning.validation import Validation, Walk
from widemargin._solvers.monitor import Monitor


class Outcome(NamedTuple):
    points: list[Point]
    best: Point
    sigmoids: Floats | None


def search(
    space: Space, data: Dataset, validate: Callable[[Dataset], Validation], monitor: Monitor, seed: int, judged: bool
) -> Outcome:
    """``validate`` sets up the cross-validation of ``data`` or of a sample, under the monitor's limits.

    ``judged`` says that the scorer is the user's own, which may expect to see every class.
    """
    ledger = Ledger(space, monitor)
    try:
        if space.is_grid:
            validation, lines, Cs = validate(data), space.lines(), space.Cs or []
            validation.grid(lines, Cs, ledger.record)
            line, C = lines[0], Cs[0]
        elif data.one_vs_one and data.classes > 2 * SAMPLED_CLASSES and not judged:
            validation, (line, C) = explore_some_classes(space, data, validate, ledger, seed)
        else:
            validation, (line, C) = explore(space, data, validate, ledger, seed)
        validation.monitor = Monitor(monitor.max_iter)  # there must be a model, even if the time has run out
        if not ledger.on(len(validation.data.y)):
            ledger.record(Walk(validation, line).advance([C], validation.team))
        best, sigmoids = ledger.best(), None
        if validation.calibrated:
            held_out = best.held_out or Walk(validation, best.line).advance([best.C], validation.team)[0].held_out
            sigmoids = validation.sigmoids(held_out or [])
        return Outcome(ledger.points, best, sigmoids)
    finally:
        release_scratch()
