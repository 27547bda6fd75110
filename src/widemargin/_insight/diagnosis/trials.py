"""Quick held-out trials of a model's settings and of rivals, so that each cure is tested before it is offered."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from widemargin._compute.arrays import Floats, Ints, sample_rows
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.machines import Machines
from widemargin._kernels.supplied import take_objects
from widemargin._learning.calibration import FOLDS, deal_folds

OVERFIT_GAP = 0.1  # of the score, between training and held-out rows
_ROWS = 1500
_WORK = 1e9  # rows squared, times the entries in a row
_KERNEL_STEPS, _LINEAR_STEPS = 200_000, 100


def _mean_and_error(differences: Floats) -> tuple[float, float]:
    """The standard error allows for one more disagreement than was seen."""
    return float(differences.mean()), math.sqrt((differences.var() + 1 / len(differences)) / len(differences))


@dataclass(frozen=True)
class Outcome:
    """Predictions for the trials' rows. A score is accuracy or R-squared: one less the mean loss."""

    predicted: Floats | Ints
    losses: Floats
    margins: Floats  # a classifier's least functional margin for each row; held out only in the model's own trials
    support: float = math.nan  # the share of training rows that were support vectors

    @property
    def score(self) -> float:
        return 1 - float(self.losses.mean())

    def lead_over(self, other: "Outcome") -> tuple[float, float]:
        """How much higher this one scores, and the standard error of that."""
        return _mean_and_error(other.losses - self.losses)

    def beats(self, other: "Outcome", by: float) -> bool:
        lead, error = self.lead_over(other)
        return lead >= max(by, 2.5 * error)


class Trials:
    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy, self.classes = anatomy, anatomy.machines.classes
        features, weights = anatomy.features, anatomy.weights * anatomy.class_weights
        entries = (
            features.nnz / anatomy.count if sp.issparse(features) else getattr(anatomy.estimator, "n_features_in_", 1)
        )
        self.weighted = np.flatnonzero(weights)
        most = max(500, min(_ROWS, math.isqrt(int(_WORK / max(entries, 1)))))
        self.rows = self.weighted[sample_rows(len(self.weighted), most)]
        self.whole = len(self.rows) == len(self.weighted)
        self.folds = deal_folds(anatomy.labels[self.rows], 0)
        self._shares = weights[self.rows] / weights[self.rows].mean()
        self._outcomes: dict[str, Outcome | None] = {}

    def _outcome(self, predicted: Floats, margins: Floats, support: float = math.nan) -> Outcome:
        targets = self.anatomy.targets[self.rows]
        if self.classes:
            return Outcome(predicted, self._shares * (predicted != targets), margins, support)
        spread = np.mean(self._shares * (targets - np.mean(self._shares * targets)) ** 2)
        return Outcome(predicted, self._shares * (predicted - targets) ** 2 / (spread or 1.0), margins, support)

    @cached_property
    def seen(self) -> Outcome:
        """The model itself on these rows."""
        return self._outcome(self.anatomy.predicted[self.rows], self.anatomy.scores[self.rows].min(axis=1))

    @cached_property
    def own(self) -> Outcome | None:
        """The held-out outcome of the model's own settings."""
        return self._run(self._estimator({}), self.rows, self.folds, margins=True)

    @cached_property
    def reference(self) -> Outcome:
        """What a rival must beat: the model's held-out score, or a score that can only flatter it."""
        own, size, count = self.own if self.anatomy.optimum.training else None, len(self.rows), len(self.weighted)
        if own and self.whole:
            return own
        # A sample overfits more than all the rows do, so a suspicion is followed up on more and more of them.
        while own and self.seen.score - own.score >= OVERFIT_GAP:
            if size == count:
                return own
            size = 8 * size if 16 * size < count else count
            groups = math.ceil(FOLDS * len(self.rows) / size)
            folds = np.where(self.folds < 0, -1, np.arange(len(self.rows)) % groups)
            own = self._run(
                self._estimator({"max_iter": -1}), self.weighted[sample_rows(count, size)], folds, margins=True
            )
        return self.seen

    def rival(self, changes: dict[str, Any], gain: float | None = None, scaled: bool = False) -> Outcome | None:
        """``of`` the model with these settings changed."""
        return self.of(self._estimator(changes), gain, scaled)

    def of(self, estimator: Any, gain: float | None = None, scaled: bool = False) -> Outcome | None:
        """The held-out outcome. None if it cannot be fitted, or does not beat ``reference`` by a ``gain`` given."""
        key = repr((type(estimator), estimator.get_params(), scaled))
        outcome = self._outcomes.get(key) or self._run(estimator, self.rows, self.folds, scaled, gain=gain)
        self._outcomes[key] = outcome
        return outcome if outcome and (gain is None or outcome.beats(self.reference, gain)) else None

    def _estimator(self, changes: dict[str, Any]) -> Any:
        options = self.anatomy.options
        quick: dict[str, Any] = dict.fromkeys(["probability", "verbose", "warm_start"], False)
        quick |= {"max_time": None, "random_state": 0}
        quick |= {"max_iter": _KERNEL_STEPS if self.anatomy.parts.has_vectors else _LINEAR_STEPS}
        quick |= {"tol": max(options["tol"] or 0, 1e-2)}
        return clone(self.anatomy.estimator).set_params(**{k: v for k, v in (quick | changes).items() if k in options})

    def _run(
        self,
        estimator: Any,
        pool: Ints,
        folds: Ints,
        scaled: bool = False,
        margins: bool = False,
        gain: float | None = None,
    ) -> Outcome | None:
        """Predict each fold of the trials' rows from the rest of ``pool``. Give up once ``gain`` is out of reach."""
        anatomy = self.anatomy
        y = anatomy.estimator.classes_[anatomy.labels] if self.classes else anatomy.targets
        predicted, least, shares = self.seen.predicted.copy(), self.seen.margins.copy(), []
        for fold in range(folds.max() + 1):
            held = folds == fold
            test, train = self.rows[held], np.setdiff1d(pool, self.rows[held], assume_unique=True)
            known, new = take_objects(anatomy.features, train), take_objects(anatomy.features, test)
            if anatomy.parts.kernel == "precomputed":
                known, new = known[:, train], new[:, train]
            try:
                if scaled:
                    scaler = StandardScaler(with_mean=not sp.issparse(known)).fit(known)
                    known, new = scaler.transform(known), scaler.transform(new)
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    estimator.fit(known, y[train], anatomy.weights[train])
                guesses = estimator.predict(new)
            except ValueError:  # an infeasible nu, say, or too few rows
                return None
            predicted[held] = anatomy.estimator.classes_.searchsorted(guesses) if self.classes else guesses
            if margins and self.classes and len(estimator.classes_) == len(self.classes):
                least[held] = Machines(estimator).own_scores(new, anatomy.labels[test]).min(axis=1)
            shares.append(len(getattr(estimator, "support_", ())) / len(train))
            if gain is not None and fold:
                differences = self.reference.losses - self._outcome(predicted, least).losses
                lead, error = _mean_and_error(differences[(folds >= 0) & (folds <= fold)])
                if lead + 3 * error < gain:
                    return None
        return self._outcome(predicted, least, float(np.mean(shares))) if shares else None
