"""Starting a fit from an earlier solution: after a change of C or of weights, or with rows appended."""

from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._kernels.expansions import weight_matrix
from widemargin._learning.kernel_model import KernelModel
from widemargin._learning.tasks import Stack
from widemargin._solvers.dual.problem import Problem, Start


def stretch(problem: Problem, beta: Floats, sums: Floats | None, ratio: float) -> float:
    """What to multiply a solution by when its bounds have been multiplied by ``ratio``. ``sums`` is K c.

    Scaling keeps bounded variables at their bounds. But where nearly all are free, the old solution is closer.
    """
    if not 0 < ratio < np.inf:
        return 1.0
    if ratio <= 1 or sums is None or problem.totals.any():
        return ratio
    c = beta[:, 0]
    gain = (problem.p * c).sum() - problem.epsilon * np.abs(c).sum()
    return ratio if gain > 1.2 * np.nansum(sums * c) else 1.0


def task_keys(tasks: Ints, rows: Ints) -> Ints:
    return tasks.astype(np.int64) << 32 | rows


@dataclass(frozen=True)
class Gradients:
    """K c for each row of each task, and a bound on its rounding. They spare a later fit one pass over the data."""

    keys: Ints  # sorted
    sums: Floats
    doubt: Floats
    fingerprint: Ints

    @classmethod
    def of(cls, table: Floats, rows: Ints | None, fingerprint: Ints) -> "Gradients":
        """From ``Trained.gradients``. ``rows`` maps that fit's rows to X's."""
        places = table[:, 1].astype(np.int64)
        keys = task_keys(table[:, 0], places if rows is None else rows[places])
        order = keys.argsort(kind="stable")
        return cls(keys[order], table[order, 2], table[order, 3], fingerprint)

    def hold_for(self, fingerprint: Ints) -> bool:
        """Whether the rows that they were computed on are still the first rows."""
        return np.array_equal(self.fingerprint, fingerprint[: len(self.fingerprint)])


def _look_up(keys: Ints, values: Floats, wanted: Ints, absent: float) -> Floats:
    if not len(keys):
        return np.full(len(wanted), absent)
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], absent)


class WarmStart:
    """``units`` undoes each task's rescaling, ``ratio`` is C's change, and ``rows`` maps the fit's rows to X's."""

    def __init__(
        self, model: KernelModel, units: Floats, ratio: float, gradients: Gradients | None, rows: Ints | None
    ) -> None:
        entries, support = weight_matrix(model.sums).tocoo(), model.support
        keys = task_keys(entries.col, support[entries.row])
        order = keys.argsort()
        self._keys, self._coefficients = keys[order], (entries.data * units[entries.col])[order]
        self._counts = np.bincount(entries.col, minlength=len(units))
        self._ratio, self._gradients, self._rows = ratio, gradients, rows

    def start(self, stack: Stack, problem: Problem) -> Start:
        keys = task_keys(stack.each(stack.tasks), stack.rows if self._rows is None else self._rows[stack.rows])
        c = _look_up(self._keys, self._coefficients, keys, 0.0)
        beta = c[:, None] if problem.lo.shape[1] == 1 else np.column_stack([np.maximum(c, 0), np.minimum(c, 0)])
        old = self._gradients
        if old is None or np.count_nonzero(c) < self._counts[stack.tasks].sum():  # a support vector has gone
            return Start(beta * stretch(problem, beta, None, self._ratio))
        sums, doubt = _look_up(old.keys, old.sums, keys, np.nan), _look_up(old.keys, old.doubt, keys, 0.0)
        factor = stretch(problem, beta, sums, self._ratio)
        return Start(beta * factor, sums * factor, doubt * factor)
