"""The dual problems that one model needs: a single one, one for each class, or one for each pair of classes."""

import abc
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, distinct
from widemargin._kernels.sums import Sums


class Stack(NamedTuple):
    """Some tasks' rows and targets, end to end."""

    tasks: Ints
    rows: Ints
    y: Floats
    starts: Ints

    def each(self, values: Floats) -> Floats:
        """A value for each task, repeated for each of its rows."""
        return values.repeat(self.starts[1:] - self.starts[:-1], axis=0)


class Terms(NamedTuple):
    """The non-zero coefficients of some tasks."""

    tasks: Ints
    rows: Ints
    coefficients: Floats


class Tasks(abc.ABC):
    sizes: Ints  # the rows in each task

    @abc.abstractmethod
    def stack(self, tasks: Ints) -> Stack: ...

    @abc.abstractmethod
    def partition(self, size: int) -> tuple[list[Ints], Ints]:
        """Parts of the rows, of about ``size`` where they can be, and for each task the two that hold its rows."""

    @abc.abstractmethod
    def arrange(self, terms: Terms) -> tuple[Ints, Sums]:
        """The support vectors, and their coefficients in LIBSVM's layout."""


class OnAllRows(Tasks):
    """Regression or one class (``targets``), or each of the ``positive`` classes against the rest of ``labels``."""

    def __init__(self, targets: Floats | Ints, positive: Ints | None = None) -> None:
        self._targets, self._positive = targets, positive
        self.sizes = np.full(1 if positive is None else len(positive), len(targets))

    def stack(self, tasks: Ints) -> Stack:
        count = len(self._targets)
        y = self._targets
        if self._positive is not None:
            y = np.where(y == self._positive[tasks, None], 1.0, -1.0).ravel()
        rows = np.arange(count) if len(tasks) == 1 else np.tile(np.arange(count), len(tasks))
        return Stack(tasks, rows, y, np.arange(len(tasks) + 1) * count)

    def partition(self, size: int) -> tuple[list[Ints], Ints]:
        return [np.arange(len(self._targets))], np.zeros((len(self.sizes), 2), np.int64)

    def arrange(self, terms: Terms) -> tuple[Ints, Sums]:
        order = np.arange(len(self._targets)) if self._positive is None else self._targets.argsort(kind="stable")
        support, places = distinct(terms.rows, order)
        weights = np.zeros((len(self.sizes), len(support)))
        weights[terms.tasks, places] = terms.coefficients
        return support, Sums(weights, np.array([0, len(support)]), np.arange(len(weights))[None])


def pairs_of(count: int) -> Ints:
    """(0, 1), (0, 2), ..., (1, 2), ..."""
    classes = np.arange(count)
    return np.array((classes[:, None] < classes).nonzero()).T


def pair_numbers(count: int) -> Ints:
    """The symmetric table of each pair's place in ``pairs_of``."""
    table, (first, second) = np.zeros((count, count), np.int64), pairs_of(count).T
    table[first, second] = table[second, first] = np.arange(len(first))
    return table


class OneVsOne(Tasks):
    """A task for each pair of classes, with +1 for the first of the two."""

    def __init__(self, labels: Ints, count: int) -> None:
        self._labels, self._order = labels, labels.argsort(kind="stable")
        self._counts = np.bincount(labels, minlength=count)
        self._ends = self._counts.cumsum()
        self._pairs = pairs_of(count)
        self.sizes = self._counts[self._pairs].sum(axis=1)

    def stack(self, tasks: Ints) -> Stack:
        classes = self._pairs[tasks].ravel()
        lengths = self._counts[classes]
        ends = lengths.cumsum()
        rows = self._order[np.arange(ends[-1]) + (self._ends[classes] - ends).repeat(lengths)]
        y = (1.0 - 2.0 * (np.arange(len(classes)) & 1)).repeat(lengths)
        return Stack(tasks, rows, y, np.concatenate([[0], ends[1::2]]))

    def partition(self, size: int) -> tuple[list[Ints], Ints]:
        if len(self._order) <= 2 * size:
            return [self._order], np.zeros_like(self._pairs)
        part_of, cuts = np.empty_like(self._counts), [0]
        for label, end in enumerate(self._ends):
            if end - cuts[-1] > size and label:
                cuts.append(self._ends[label - 1])
            part_of[label] = len(cuts) - 1
        return np.split(self._order, cuts[1:]), part_of[self._pairs]

    def arrange(self, terms: Terms) -> tuple[Ints, Sums]:
        count = len(self._counts)
        support, places = distinct(terms.rows, self._order)
        first, second = self._pairs.T
        weights = np.zeros((count - 1, len(support)))
        weights[np.where(terms.coefficients > 0, second[terms.tasks] - 1, first[terms.tasks]), places] = (
            terms.coefficients
        )
        outputs = np.empty((count, count - 1), np.int64)
        outputs[first, second - 1] = outputs[second, first] = np.arange(len(first))
        return support, Sums(weights, self._labels[support].searchsorted(np.arange(count + 1)), outputs)


def classification_tasks(labels: Ints, classes: int, pairwise: bool) -> Tasks:
    """With two classes there is one task, in which the second class is +1."""
    if pairwise:
        return OneVsOne(labels, classes)
    return OnAllRows(labels, np.arange(classes) if classes > 2 else np.array([1]))
