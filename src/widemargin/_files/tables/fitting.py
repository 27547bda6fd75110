"""Scale, tune and calibrate on some rows, and score that whole procedure on the others."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import widemargin
from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._files.folds import deal
from widemargin._files.tables.columns import Column, centre_and_scale, encode_all
from widemargin._files.tables.tallies import ClassTally, ErrorTally
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION

FOLDS = 5
MOST_NESTED_ROWS = 2500  # with more, one held-out part gives a steady score
_MOST_HELD_OUT = 20_000


class Fitted(NamedTuple):
    columns: list[Column]
    estimator: Any
    target_mean: float
    target_scale: float
    parameters: dict[str, Any]
    cv_results: dict[str, Any] | None


class _InUnits(RegressorMixin, BaseEstimator):
    """A regressor of the scaled target, as a scorer should see it."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    def predict(self, X: Matrix) -> Floats:
        return self.fitted.estimator.predict(X) * self.fitted.target_scale + self.fitted.target_mean


@dataclass(frozen=True)
class Procedure:
    """Everything that is learnt from rows, so that none of it can see those that score it."""

    task: str
    columns: list[Column]  # blank
    values: list[Any]
    y: Array  # classes' codes, quantities, or zeros
    weights: Floats | None
    scaler: str
    pinned: dict[str, Any]  # of kernel, C, gamma and nu
    class_weight: Any
    scoring: str | None
    seed: int
    n_jobs: int | None
    device: str
    tell: Callable[[str], None]
    live: bool  # whether searches show their own progress

    def run(self, max_time: float | None) -> tuple[Fitted, dict[str, Any]]:
        """The model of all the rows, and the scores of held-out ones."""
        start, everything = time.monotonic(), np.arange(len(self.y))
        nested, evaluation = len(self.y) <= MOST_NESTED_ROWS, _Evaluation(self)
        parts = self._folds(self.y, max(FOLDS, -(-len(self.y) // _MOST_HELD_OUT)))[: None if nested else 1]

        def share(fits: float) -> float | None:
            return None if max_time is None else max(max_time - (time.monotonic() - start), 0.01) / fits

        for number, (rest, held) in enumerate(parts):
            fold = f" ({number + 1} of {len(parts)})" if nested else ""
            self.tell(f"Fitting {len(rest):,} rows, to score {len(held):,} others{fold}")
            fitted = self._fit(rest, self.pinned, share(len(parts) - number + (1 if nested else 0.5)), not nested)
            evaluation.add(fitted, rest, held)
        self.tell(f"Fitting all {len(self.y):,} rows")
        final = self._fit(everything, self.pinned, share(1), True) if nested else self._extend(fitted, everything)
        return final, evaluation.summary(f"{len(parts)}-fold nested cross-validation" if nested else "a held-out part")

    def _extend(self, fitted: Fitted, rows: Ints) -> Fitted:
        """Fit more rows with the same parameters. As in a search, the calibration from held-out scores carries over."""
        earlier = fitted.estimator
        inherits = self.task == CLASSIFICATION and len(earlier.classes_) == self.y.max() + 1
        final = self._fit(rows, fitted.parameters, None, True, calibrate=not inherits)
        if inherits:
            final.estimator._adopt_sigmoids(earlier._sigmoids)
        return final._replace(cv_results=fitted.cv_results)

    def _folds(self, y: Array, count: int) -> list[tuple[Ints, Ints]]:
        return list(deal(y, count, self.task == CLASSIFICATION, self.seed))

    def _fit(
        self, rows: Ints, pinned: dict[str, Any], seconds: float | None, live: bool, calibrate: bool = True
    ) -> Fitted:
        values = self.values if len(rows) == len(self.y) else [some[rows] for some in self.values]
        columns = [column.learn(some, self.scaler) for column, some in zip(self.columns, values, strict=True)]
        X, y = encode_all(columns, values), self.y[rows]
        if not X.shape[1]:
            raise ValueError("No word or category occurs often enough to learn from. Give more rows.")
        mean, scale = centre_and_scale(y, "standard") if self.task == REGRESSION else (0.0, 1.0)
        y = (y - mean) / scale if self.task == REGRESSION else y
        weights = None if self.weights is None else self.weights[rows]
        estimator = self._estimator(pinned, seconds, y, calibrate)
        estimator.set_params(n_jobs=self.n_jobs, device=self.device, verbose=live and self.live)
        estimator.fit(X, y, sample_weight=weights)
        best = getattr(estimator, "best_estimator_", estimator).set_params(verbose=False, max_time=None, device="cpu")
        names = ["kernel", "nu" if self.task == ONE_CLASS else "C", *["epsilon"] * (self.task == REGRESSION)]
        parameters = {name: np.asarray(getattr(best, name)).item() for name in names}
        parameters |= {} if best.kernel == "linear" else {"gamma": float(best.gamma_)}
        # Without its timings, the same table always gives the same model file.
        results = {name: values for name, values in getattr(estimator, "cv_results_", {}).items() if "time" not in name}
        return Fitted(columns, best, mean, scale, parameters, results or None)

    def _estimator(self, pinned: dict[str, Any], seconds: float | None, y: Array, calibrate: bool) -> Any:
        kernel = pinned.get("kernel", "rbf" if "gamma" in pinned else None)
        # Without a constant, the polynomial kernel has only terms of its full degree.
        options: dict[str, Any] = {"coef0": float(kernel == "poly")}
        if self.task == ONE_CLASS:
            return widemargin.OneClassSVM(**pinned, **options)
        if self.task == CLASSIFICATION:
            weighed = self.class_weight
            weighed = {code: weighed[code] for code in np.unique(y).tolist()} if isinstance(weighed, dict) else weighed
            options |= {"probability": calibrate, "class_weight": weighed, "random_state": self.seed}
        if "C" in pinned and (kernel == "linear" or "gamma" in pinned):
            return (widemargin.SVC if self.task == CLASSIFICATION else widemargin.SVR)(**pinned, **options)
        options |= {f"{name}s": [pinned[name]] for name in ("C", "gamma") if name in pinned}
        options |= {"kernels": kernel and [kernel], "scoring": self.scoring, "random_state": self.seed}
        search = widemargin.SVCCV if self.task == CLASSIFICATION else widemargin.SVRCV
        return search(cv=self._folds(y, FOLDS), max_time=seconds, **options)


class _Evaluation:
    """The held-out rows' scores, beside those of always answering the training rows' commonest class or mean."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure, y = procedure, procedure.y
        regression = procedure.task == REGRESSION
        self._tallies: list[Any] = [ErrorTally(y.mean()) if regression else ClassTally(y.max() + 1) for _ in range(2)]
        self._asked: list[list[float]] = []

    def add(self, fitted: Fitted, rest: Ints, held: Ints) -> None:
        procedure, task = self._procedure, self._procedure.task
        weights = np.ones(len(procedure.y)) if procedure.weights is None else procedure.weights
        X, y = encode_all(fitted.columns, [some[held] for some in procedure.values]), procedure.y[held]
        if task == ONE_CLASS:
            self._tallies[0].add(y, fitted.estimator.predict(X) < 0, weights[held])
            return
        from sklearn.dummy import DummyClassifier, DummyRegressor
        from sklearn.metrics import get_scorer

        from widemargin._estimators.search_scorer import FoldScorer

        trivial = (DummyRegressor if task == REGRESSION else DummyClassifier)()
        trivial.fit(rest[:, None], procedure.y[rest], sample_weight=weights[rest])
        models = [_InUnits(fitted) if task == REGRESSION else fitted.estimator, trivial]
        for tally, model in zip(self._tallies, models, strict=True):
            tally.add(y, model.predict(X), weights[held])
        if procedure.scoring is not None:
            scorer = FoldScorer(get_scorer(procedure.scoring), procedure.weights is not None)
            self._asked.append([scorer(model, X, y, weights[held]) for model in models])

    def summary(self, method: str) -> dict[str, Any]:
        if self._procedure.task == ONE_CLASS:
            scores = {"outlier_share": 1 - self._tallies[0].scores()["accuracy"]}
            baseline = {"outlier_share": self._procedure.pinned["nu"]}
        else:
            scores, baseline = (tally.scores() for tally in self._tallies)
        if (name := self._procedure.scoring) and name not in scores:
            scores[name], baseline[name] = np.mean(self._asked, axis=0).tolist()
        return {"method": method, "rows": self._tallies[0].rows, "scores": scores, "baseline": baseline}
