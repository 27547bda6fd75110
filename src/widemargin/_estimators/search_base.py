"""What the two tuners share: the search, the scorer's view of each fold, and the refit."""

import abc
import time
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import fill_docstring, undone_on_failure
from widemargin._estimators.parameters import check_parameters
from widemargin._estimators.search_results import tabulate
from widemargin._estimators.search_scorer import FoldScorer, absent_class
from widemargin._estimators.search_space import SEARCH_RULES, Request, parameters_of
from widemargin._estimators.validation import check_fitted, check_rows, check_weights
from widemargin._learning.kernel_model import KernelModel
from widemargin._learning.tuning.candidates import Line, Space
from widemargin._learning.tuning.dataset import Dataset
from widemargin._learning.tuning.search import Outcome, search
from widemargin._learning.tuning.spreading import validation_class
from widemargin._learning.tuning.validation import Judge, Validation
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Monitor

# Scoring a candidate needs fewer digits than the final model does: the folds stop at these multiples of tol.
_GRID_SLACK, _EXPERT_SLACK = 10, 30


_PARAMETERS = """Cs, gammas : list, optional
        The values to try. One that is left out is searched for, over a range taken from the data. Given both, every
        combination is scored.
    kernels : list of {"linear", "rbf", "poly", "sigmoid"}, optional
        By default "linear" and "rbf", or "rbf" alone if ``gammas`` is given.
    cv : int, splitter or iterable of (train, test) indices, default=5
        As for ``GridSearchCV``.
    scoring : str or callable, optional
        One scikit-learn scorer. The default, and what ``score`` always gives, is the accuracy or R².
    max_time : float, optional
        The seconds after which the search ends with the best candidate so far. That one is then refitted.
    random_state : int or RandomState, default=0
        Seeds the samples on which a search of large data starts.
    degree, coef0, tol, shrinking, cache_size, max_iter, n_jobs, device, verbose
        As for the base model."""

_ATTRIBUTES = """best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_
        As in ``GridSearchCV``. Without a full grid, the best candidate may trail the top score by up to a standard
        error, if it is steadier or simpler.
    cv_results_ : dict
        As in ``GridSearchCV``, with ``mean_n_support`` and ``std_n_support``, and ``n_rows``: the size of the sample
        that each candidate was scored on."""


class Tuner(BaseEstimator, abc.ABC):
    Cs: Any
    gammas: Any
    kernels: Any
    cv: Any
    scoring: Any
    max_time: float | None
    degree: int
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    random_state: Any
    n_jobs: int | None
    device: str
    verbose: bool

    # Under metadata routing, groups are wanted without being asked for, as they are by a group splitter.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        fill_docstring(cls, parameters=_PARAMETERS, attributes=_ATTRIBUTES)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    @abc.abstractmethod
    def _base(self, **parameters: Any) -> Any:
        """The base model, with this estimator's options."""

    @abc.abstractmethod
    def _dataset(self, X: Matrix, y: Any, weights: Floats, groups: Any) -> tuple[Dataset, Array]:
        """The rows to search on, and the checked targets."""

    def _options(self) -> dict[str, Any]:
        names = "degree", "coef0", "tol", "shrinking", "cache_size", "max_iter", "n_jobs", "device"
        return {name: getattr(self, name) for name in names}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then fit the best candidate to all the rows. Weights count in scoring as well as in fitting."""
        with undone_on_failure(self):
            check_parameters(self, **SEARCH_RULES)
            X = check_rows(self, X, fitting=True)
            weights = check_weights(sample_weight, X.shape[0])
            data, y = self._dataset(X, y, weights, groups)
            team = Team(self.n_jobs)
            request = Request(self, data, team)
            fold_tol, tol = self._tolerances(data, request.space.is_grid)
            outcome = self._search(request.space, data, self._judge(y, sample_weight is not None), fold_tol, team)
            candidates = request.name(outcome.points)
            self.cv_results_ = tabulate(candidates, len(data.splits))
            self.best_index_ = [point for _, point in candidates].index(outcome.best)
            self.best_params_ = candidates[self.best_index_][0]
            self.best_score_, self.n_splits_ = outcome.best.score, len(data.splits)

            began = time.perf_counter()
            model = self._base(**parameters_of(outcome.best.line, outcome.best.C, data)).set_params(tol=tol)
            model.fit(X, y, weights)
            self.refit_time_ = time.perf_counter() - began
            if outcome.sigmoids is not None:
                model._adopt_sigmoids(outcome.sigmoids)
            if "feature_names_in_" in vars(self):
                model.feature_names_in_ = self.feature_names_in_
            self.best_estimator_, self.n_iter_ = model, model.n_iter_
        return self

    def _splits(self, X: Matrix, y: Array, groups: Any) -> Iterable[tuple[Floats, Ints]]:
        """For each split, how often each row is trained on, and the test rows."""
        every = np.arange(len(y))
        for train, test in check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups):
            yield np.bincount(every[train], minlength=len(y)), every[test]

    def _tolerances(self, data: Dataset, grid: bool) -> tuple[float, float]:
        """The folds' and the refit's. The expert's follow the target's scale, as its C and epsilon do."""
        if not grid:
            return self.tol * _EXPERT_SLACK * data.scale, self.tol * min(1, data.scale)
        slack = _GRID_SLACK if len(data.y) >= 1000 else 1  # among few rows, one close call moves a score
        return self.tol * max(1, slack * min(1, data.scale)), self.tol

    def _search(self, space: Space, data: Dataset, judge: Judge | None, tol: float, team: Team) -> Outcome:
        if not data.splits:
            raise ValueError("cv gave no split that has both training rows and test rows of any weight.")
        settings = Settings(float(self.cache_size) * 2**20, bool(self.shrinking))
        calibrated, kind = bool(getattr(self, "probability", False)), validation_class()
        with Monitor(self.max_iter, self.max_time, bool(self.verbose), type(self).__name__) as monitor:

            def validate(sample: Dataset) -> Validation:
                return kind(sample, judge, calibrated, tol, settings, monitor.silent(), team, self.device)

            seed = check_random_state(self.random_state).randint(2**31)
            outcome = search(space, data, validate, monitor, seed, judged=judge is not None)
        if not np.isfinite(outcome.best.score):
            cause = self._absent_class(data) or " Check that each test fold suits it."
            raise ValueError(f"The scorer gave no finite score to any candidate.{cause}")
        return outcome

    def _judge(self, y: Array, weighted: bool) -> Judge | None:
        """Any scorer but the default gets a real fitted estimator for each fold."""
        # Calibration under class weights moves the boundary, so the votes would not say what ``predict`` does.
        moved = getattr(self, "probability", False) and getattr(self, "class_weight", None) is not None
        if not moved and self.scoring in (None, "accuracy" if is_classifier(self) else "r2"):
            return None
        scorer = FoldScorer(check_scoring(self._base(), self.scoring), weighted)

        def judge(model: KernelModel, sigmoids: Floats, line: Line, C: float, data: Dataset, test: Ints) -> float:
            estimator = self._base(**parameters_of(line, C, data))
            estimator._adopt(model, data.X.shape)
            if data.classes:
                counts = np.bincount(data.y[model.support], minlength=data.classes)
                estimator._adopt_classes(self.classes_, counts, sigmoids)
            try:
                return scorer(estimator, data.X[test], y[data.origins[test]], data.weights[test])
            except AttributeError as error:
                if data.classes and not sigmoids.size and "predict_proba" in str(error):
                    raise ValueError(f"scoring={self.scoring!r} needs probabilities. Set probability=True.") from error
                raise
            except ValueError as error:
                if cause := self._absent_class(data):
                    raise ValueError(f"The scorer failed: {str(error).rstrip('.')}.{cause}") from error
                raise

        return judge

    def _absent_class(self, data: Dataset) -> str:
        return absent_class(data, self.classes_) if data.classes else ""

    @property
    def _best(self) -> Any:
        check_fitted(self, "best_estimator_")
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        """The best model's prediction for each row."""
        return self._best.predict(X)
