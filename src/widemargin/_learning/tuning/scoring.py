"""Score the models of one split on its held-out rows. One sweep over those rows serves every C and task."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from widemargin._compute.arrays import Floats, Ints, Scratch, distinct
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels.operator import DOUBLE, Operator
from widemargin._learning.tasks import Terms
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.paths import Solved
from widemargin._learning.voting import winners

_MOST_SCORES = 1_000_000  # held at once
_strips = Scratch()


class Marks(NamedTuple):
    """How one model did on one split."""

    score: float  # the accuracy or R^2
    loss: float  # the hinge or absolute loss
    margins: Floats  # for a classifier, by how much each row's class beats its closest rival
    own_scores: Floats  # (rows, tasks of a row)


@jit
def _add_terms(K: Floats, places: Ints, outputs: Ints, coefficients: Floats, out: Floats) -> None:
    for term in range(len(places)):
        source, target, coefficient = K[places[term]], out[outputs[term]], coefficients[term]
        for k in range(len(target)):
            target[k] += coefficient * source[k]


class HeldOut:
    """A split's test rows. ``tasks`` and ``targets`` say, for each row, which tasks it belongs to and as what."""

    def __init__(self, data: Dataset, rows: Ints) -> None:
        self._data, self.rows, self.weights = data, rows, data.weights[rows]
        tasks = data.tasks(rows)
        stack = tasks.stack(np.arange(len(tasks.sizes)))
        by_row = stack.rows.argsort(kind="stable").reshape(len(rows), -1)
        self.tasks, self.targets = stack.each(stack.tasks)[by_row], stack.y[by_row]

    def mark(self, models: list[Solved], operator: Operator, team: Team) -> list[Marks]:
        own, guesses = self._predict(models, operator, team)
        data, y, weights = self._data, self._data.y[self.rows], self.weights
        if data.classes:
            margins = self.targets * own
            scores = _mean(guesses == y, weights)
            losses = _mean(np.maximum(0, 1 - margins).mean(axis=2), data.calibration_weights[self.rows])
            if data.classes > 2 and not data.one_vs_one:  # the scores compete with each other, not with zero
                margins = np.where(self.targets < 0, margins + margins[:, self.targets > 0, None], np.inf)
            closest = margins.min(axis=2)
        else:
            errors, closest = y - own[:, :, 0], own[:, :0, 0]
            # R^2 is undefined on one row. Against the variance of all the rows, the folds' mean is the pooled R^2.
            spread = _mean((y - _mean(y, weights)) ** 2, weights) if len(y) > 1 else data.y.var()
            squares, losses = _mean(errors**2, weights), _mean(np.abs(errors), weights)
            scores = 1 - squares / spread if spread else (squares == 0) * 1.0
        return [Marks(*each) for each in zip(scores.tolist(), losses.tolist(), closest, own, strict=True)]

    def _predict(self, models: list[Solved], operator: Operator, team: Team) -> tuple[Floats, Ints]:
        """By model and row: the scores of the row's own tasks, and the predicted class."""
        data, count = self._data, len(models[0].intercepts)
        shifted = [model.terms._replace(tasks=model.terms.tasks + k * count) for k, model in enumerate(models)]
        terms = Terms(*map(np.concatenate, zip(*shifted, strict=True)))
        support, places = distinct(terms.rows, np.arange(len(data.y)))
        intercepts = np.concatenate([model.intercepts for model in models])
        own, guesses = np.empty((len(models), *self.tasks.shape)), np.empty((len(models), len(self.rows)), np.int64)
        step = 128 if max(len(support), len(intercepts)) < 16_000 else 32
        batch = max(1, _MOST_SCORES // (len(intercepts) * step)) * step
        for first in range(0, len(self.rows), batch):
            part = slice(first, first + batch)
            rows = self.rows[part]
            scores = np.empty((len(rows), len(intercepts)))
            for top in range(0, len(rows), step):
                some = rows[top : top + step]
                K = _strips.take(len(support) * step, DOUBLE).reshape(-1, step)
                sums = np.zeros((len(intercepts), len(some)))
                operator.fill(K, 0, support, some, team)
                _add_terms(K, places, terms.tasks, terms.coefficients, sums)
                np.add(sums.T, intercepts, out=scores[top : top + step])
            by_model = scores.reshape(len(rows), len(models), count).swapaxes(0, 1)
            own[:, part] = by_model[:, np.arange(len(rows))[:, None], self.tasks[part]]
            if data.classes:
                chosen = winners(scores.reshape(-1, count), data.classes, data.one_vs_one, data.break_ties)
                guesses[:, part] = chosen.reshape(len(rows), -1).T
        return own, guesses


def smoothed_accuracy(margins: Floats, weights: Floats) -> float:
    """The accuracy, with part marks for the rows near the boundary.

    A count of errors jumps as single rows cross the boundary, so the best of many counts is mostly the luckiest. This
    is a kernel estimate of the same share, whose bandwidth shrinks as the cube root of the rows.
    """
    bandwidth = 1.2 * len(margins) ** (-1 / 3) * _mean(np.abs(margins), weights)
    return float(_mean(expit(margins / (bandwidth or 1.0)), weights))


def _mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=-1) / weights.sum()
