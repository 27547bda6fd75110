"""Running totals, so that a file of any length is scored and checked in constant memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._files.tables.columns import Column
from widemargin._files.tables.table import Table, listed


class ClassTally:
    """Accuracy. The code ``classes`` stands for any class that the model does not know."""

    def __init__(self, classes: int) -> None:
        self.rows, self._right, self._all = 0, np.zeros(classes + 1), np.zeros(classes + 1)

    def add(self, truth: Ints, predicted: Ints, weights: Floats) -> None:
        self.rows += len(truth)
        self._all += np.bincount(truth, weights, len(self._all))
        self._right += np.bincount(truth, weights * (truth == predicted), len(self._all))

    def scores(self) -> dict[str, float]:
        recalls = self._right[self._all > 0] / self._all[self._all > 0]
        return {"accuracy": float(self._right.sum() / self._all.sum()), "balanced_accuracy": float(recalls.mean())}


class ErrorTally:
    """The errors of a regression. ``centre`` is near the targets, and keeps their variance from cancelling."""

    def __init__(self, centre: float) -> None:
        self.rows, self._centre, self._sums = 0, centre, np.zeros(5)

    def add(self, truth: Floats, predicted: Floats, weights: Floats) -> None:
        self.rows += len(truth)
        error, offset = predicted - truth, truth - self._centre
        self._sums += np.array([np.ones(len(truth)), error**2, np.abs(error), offset, offset**2]) @ weights

    def scores(self) -> dict[str, float]:
        _, squared, absolute, mean, square = (self._sums / self._sums[0]).tolist()
        variance = square - mean**2
        r2 = {"r2": 1 - squared / variance} if variance > 1e-12 * square else {}
        return r2 | {"rmse": squared**0.5, "mae": absolute}


@dataclass
class _Surprise:
    first: str
    rows: int = 0
    examples: dict[Any, None] = field(default_factory=dict)


class Surprises:
    """The values that are unlike the training rows'."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], _Surprise] = {}

    def add(self, table: Table, column: Column, values: Any) -> None:
        for kind, mask in column.surprises(values):
            self.note(table, column.name, kind, mask)

    def note(self, table: Table, name: str, kind: str, mask: Array) -> None:
        if len(rows := np.flatnonzero(mask)):
            surprise = self._found.setdefault((name, kind), _Surprise(table.place(rows[0])))
            surprise.rows += len(rows)
            if table.has(name) and len(surprise.examples) < 3:
                surprise.examples |= dict.fromkeys(table.column(name)[rows[:100]].to_list())

    def messages(self) -> list[str]:
        return [
            f"{name!r} has {found.rows:,} row(s) {kind}"
            + (f": {listed(list(found.examples)[:3])}" if found.examples else "")
            + f" (first in {found.first})."
            for (name, kind), found in self._found.items()
        ]
