"""Starting a fit from an earlier solution: after a change of C or of weights, or with rows appended."""

import functools
from dataclasses import dataclass

import numpy as np

from widemargin._compute.arrays import Floats, Ints, frozen
from widemargin._compute.jit import jit
from widemargin._kernels.expansions import weight_matrix
from widemargin._kernels.operator import Operator
from widemargin._learning.kernel_model import KernelModel
from widemargin._learning.tasks import Stack, Tasks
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


@dataclass(frozen=True)
class ByTask:
    """Values for some rows of each task. Task t has the entries from ``spans[t, 0]`` to ``spans[t, 1]``."""

    spans: Ints
    rows: Ints
    values: Floats  # (fields, entries)

    @classmethod
    def blank(cls, sizes: Ints, fields: int) -> "ByTask":
        """With room for every row of tasks of these sizes."""
        ends = sizes.cumsum()
        return cls(np.column_stack([ends - sizes, ends]), np.empty(ends[-1], np.int64), np.empty((fields, ends[-1])))

    def record(self, stack: Stack, *fields: Floats) -> None:
        for (first, last), start in zip(self.spans[stack.tasks], stack.starts, strict=False):
            for target, source in zip((self.rows, *self.values), (stack.rows, *fields), strict=True):
                target[first:last] = source[start : start + last - first]

    @functools.cached_property
    def _last_row(self) -> int:
        return int(self.rows.max(initial=0))

    def look_up(self, tasks: Ints, starts: Ints, rows: Ints, absent: float) -> Floats:
        """The (fields, rows) values of these stacked tasks' rows."""
        places = np.full(max(rows.max(), self._last_row) + 1, -1, np.int32)
        out = np.full((len(self.values), len(rows)), absent)
        _look_up(self.spans[tasks], frozen(self.rows), frozen(self.values), starts, rows, places, out)
        return out


@jit
def _look_up(spans: Ints, known: Ints, values: Floats, starts: Ints, rows: Ints, places: Ints, out: Floats) -> None:
    for task in range(len(spans)):
        first, last = spans[task, 0], spans[task, 1]
        for entry in range(first, last):
            places[known[entry]] = entry
        for k in range(starts[task], starts[task + 1]):
            if first <= places[rows[k]] < last:
                for field in range(len(out)):
                    out[field, k] = values[field, places[rows[k]]]


@dataclass(frozen=True)
class Gradients:
    """K c for each row of each task, and a bound on its rounding. They spare a later fit one pass over the data."""

    table: ByTask
    fingerprint: Ints

    def hold_for(self, fingerprint: Ints) -> bool:
        """Whether the rows that they were computed on are still the first rows."""
        return np.array_equal(self.fingerprint, fingerprint[: len(self.fingerprint)])


def worth_remembering(operator: Operator, tasks: Tasks) -> bool:
    """The gradients of small tasks, and of rows that mostly repeat, are computed again sooner than they are kept."""
    if tasks.sizes.mean() <= 2500:
        return False
    twins = operator.twins()
    return twins is None or bool(2 * np.count_nonzero(twins == np.arange(len(twins))) > len(twins))


class WarmStart:
    """``units`` undoes each task's rescaling, ``ratio`` is C's change, and ``rows`` maps the fit's rows to X's."""

    def __init__(
        self, model: KernelModel, units: Floats, ratio: float, gradients: Gradients | None, rows: Ints | None
    ) -> None:
        entries = weight_matrix(model.sums).tocsc()
        self._counts = np.diff(entries.indptr)
        spans = np.column_stack([entries.indptr[:-1], entries.indptr[1:]]).astype(np.int64)
        coefficients = entries.data * units.repeat(self._counts)
        self._coefficients = ByTask(spans, model.support[entries.indices].astype(np.int64), coefficients[None])
        self._ratio, self._gradients, self._rows = ratio, gradients, rows

    def start(self, stack: Stack, problem: Problem) -> Start:
        wanted = stack.tasks, stack.starts, stack.rows if self._rows is None else self._rows[stack.rows]
        (c,) = self._coefficients.look_up(*wanted, 0.0)
        beta = c[:, None] if problem.lo.shape[1] == 1 else np.column_stack([np.maximum(c, 0), np.minimum(c, 0)])
        old = self._gradients
        if old is None or np.count_nonzero(c) < self._counts[stack.tasks].sum():  # a support vector has gone
            return Start(beta * stretch(problem, beta, None, self._ratio))
        sums, doubt = old.table.look_up(*wanted, np.nan)
        factor = stretch(problem, beta, sums, self._ratio)
        return Start(beta, sums, doubt) if factor == 1 else Start(beta * factor, sums * factor, doubt * factor)
