"""SVCCV and SVRCV."""

import abc
import inspect
import time
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import fill_docstring, undone_on_failure
from widemargin._estimators.kernel_base import present_rows
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._estimators.kernel_regressors import SVR
from widemargin._estimators.parameters import (
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RULES,
    Rule,
    check_parameters,
    keep_parameters,
    one_of,
)
from widemargin._estimators.search_results import tabulate
from widemargin._estimators.validation import (
    check_class_count,
    check_fitted,
    check_labels,
    check_rows,
    check_targets,
    check_weights,
    weigh_classes,
)
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import KernelModel, scale_gamma
from widemargin._learning.tuning.dataset import Dataset, Split
from widemargin._learning.tuning.search import Outcome, Search, Space
from widemargin._learning.tuning.spreading import validation_class
from widemargin._learning.tuning.validation import Judge, Line, Point
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Monitor

# Scoring a candidate needs fewer digits than the final model does: the folds stop at these multiples of tol.
_GRID_SLACK, _EXPERT_SLACK = 10, 30


def _list_of(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        listed = isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.ndim == 1)
        return listed and len(values) > 0 and all(map(rule.accepts, values))

    return NONE | Rule(accepts, f"a non-empty list in which each is {rule.wanted}")


_RULES = {
    "Cs": _list_of(POSITIVE),
    "gammas": _list_of(RULES["gamma"]),
    "epsilons": _list_of(NON_NEGATIVE),
    "kernels": _list_of(one_of("linear", "rbf", "poly", "sigmoid")),
    "scoring": NONE | Rule(lambda value: isinstance(value, str) or callable(value), "one scorer, or its name"),
}

_PARAMETERS = """Cs, gammas : list, optional
        The values to try. One that is left out is searched for, over a range taken from the data. Given both, every
        combination is scored.
    kernels : list of {"linear", "rbf", "poly", "sigmoid"}, optional
        By default "linear" and "rbf", or "rbf" alone if ``gammas`` is given.
    cv : int, splitter or iterable of (train, test) indices, default=5
        As for ``GridSearchCV``.
    scoring : str or callable, optional
        One scikit-learn scorer. By default, the estimator's own ``score``.
    max_time : float, optional
        The seconds after which the search ends with the best candidate so far. That one is then refitted.
    random_state : int or RandomState, default=0
        Seeds the samples on which a search of large data starts.
    degree, coef0, tol, shrinking, cache_size, max_iter, n_jobs, device, verbose
        As for the base model."""

_ATTRIBUTES = """best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_
        As in ``GridSearchCV``.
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
            check_parameters(self, **_RULES)
            X = check_rows(self, X, fitting=True)
            weights = check_weights(sample_weight, X.shape[0])
            data, y = self._dataset(X, y, weights, groups)
            outcome, candidates, tol = self._search(data, y, weighted=sample_weight is not None)
            self.cv_results_ = tabulate(candidates, len(data.splits))
            self.best_index_ = [point for _, point in candidates].index(outcome.best)
            self.best_params_ = candidates[self.best_index_][0]
            self.best_score_, self.n_splits_ = outcome.best.score, len(data.splits)

            began = time.perf_counter()
            model = self._base(**_parameters(outcome.best.line, outcome.best.C, data)).set_params(tol=tol)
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

    def _search(
        self, data: Dataset, y: Array, weighted: bool
    ) -> tuple[Outcome, list[tuple[dict[str, Any], Point]], float]:
        """The outcome, each scored candidate under the names that the user gave it, and the refit's tolerance."""
        if not data.splits:
            raise ValueError("cv gave no split that has both training rows and test rows of any weight.")
        team, epsilons = Team(self.n_jobs), getattr(self, "epsilons", None)
        names = self.kernels if self.kernels is not None else ["linear", "rbf"] if self.gammas is None else ["rbf"]
        kernels = {
            name: Kernel(name) if name == "linear" else Kernel(name, 1.0, float(self.coef0), int(self.degree))
            for name in names
        }
        named = {"auto": lambda: 1 / data.X.shape[1], "scale": lambda: scale_gamma(data.X, data.weights, team)}
        gammas = (
            None if self.gammas is None else {g: named[g]() if isinstance(g, str) else float(g) for g in self.gammas}
        )
        space = Space(list(kernels.values()), _floats(self.Cs), _floats(gammas and gammas.values()), _floats(epsilons))
        if data.classes or (epsilons is None and space._replace(epsilons=[]).is_grid):
            space = space._replace(epsilons=[0.0 if data.classes else SVR().epsilon])

        # The expert's tolerances follow the target's scale, as its C and epsilon do.
        scale = 1.0 if data.classes else float(data.y.std()) or 1.0
        slack = _GRID_SLACK if len(data.y) >= 1000 else 1  # among few rows, one close call moves a score
        tol = self.tol * (max(1, slack * min(1, scale)) if space.is_grid else _EXPERT_SLACK * scale)
        refit_tol = self.tol * (1 if space.is_grid else min(1, scale))
        settings, judge = Settings(float(self.cache_size) * 2**20, bool(self.shrinking)), self._judge(y, weighted)
        calibrated, validation = bool(getattr(self, "probability", False)), validation_class()
        with Monitor(self.max_iter, self.max_time, bool(self.verbose), type(self).__name__) as monitor:
            search = Search(
                space,
                lambda sample, limits: validation(sample, judge, calibrated, tol, settings, limits, team, self.device),
                monitor,
                team,
            )
            outcome = search.run(data, check_random_state(self.random_state).randint(2**31))
        if not np.isfinite(outcome.best.score):
            raise ValueError("The scorer gave no finite score to any candidate. Check that each test fold suits it.")
        if not space.is_grid:
            return outcome, [(_parameters(point.line, point.C, data), point) for point in outcome.points], refit_tol

        given = {"C": self.Cs, "gamma": self.gammas, "kernel": self.kernels, "epsilon": epsilons}
        scored = {(p.line.kernel.name, p.line.kernel.gamma, p.line.epsilon, p.C): p for p in outcome.points}
        candidates = []
        for params in ParameterGrid({name: list(values) for name, values in given.items() if values is not None}):
            name = params.get("kernel", "rbf")
            gamma = 1.0 if name == "linear" else (gammas or {})[params["gamma"]]
            if point := scored.get((name, gamma, params.get("epsilon", (space.epsilons or [])[0]), params["C"])):
                candidates.append((params, point))
        return outcome, candidates, refit_tol

    def _judge(self, y: Array, weighted: bool) -> Judge | None:
        """Any scorer but the default gets a real fitted estimator for each fold."""
        if self.scoring is None or self.scoring == ("accuracy" if is_classifier(self) else "r2"):
            return None
        scorer = check_scoring(self._base(), self.scoring)

        def judge(model: KernelModel, sigmoids: Floats, line: Line, C: float, data: Dataset, test: Ints) -> float:
            estimator = self._base(**_parameters(line, C, data))
            estimator._adopt(model, data.X.shape)
            if data.classes:
                counts = np.bincount(data.y[model.support], minlength=data.classes)
                estimator._adopt_classes(self.classes_, counts, sigmoids)
            uneven = weighted or np.ptp(data.weights) > 0
            weights = {"sample_weight": data.weights[test]} if uneven and _takes_weights(scorer) else {}
            return float(scorer(estimator, data.X[test], y[data.origins[test]], **weights))

        return judge

    @property
    def _best(self) -> Any:
        check_fitted(self, "best_estimator_")
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        """The best model's prediction for each row."""
        return self._best.predict(X)


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def _floats(values: Any) -> list[float] | None:
    return None if values is None else [float(value) for value in values]


def _parameters(line: Line, C: float, data: Dataset) -> dict[str, Any]:
    gamma = {} if line.kernel.name == "linear" else {"gamma": line.kernel.gamma}
    return {"C": C, **({} if data.classes else {"epsilon": line.epsilon}), **gamma, "kernel": line.kernel.name}


class SVCCV(ClassifierMixin, Tuner):
    """A support vector classifier that chooses its own kernel, C and gamma by cross-validation.

    Parameters
    ----------
    {parameters}
    probability : bool, default=False
        Calibrate probabilities from the best candidate's held-out scores.
    class_weight, multi_class, decision_function_shape, break_ties
        As for ``SVC``.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from widemargin import SVCCV
    >>> model = SVCCV().fit(*make_circles(200, noise=0.05, factor=0.5, random_state=0))
    >>> model.best_params_["kernel"], model.best_score_
    ('rbf', 1.0)
    """

    probability: bool
    class_weight: Any
    multi_class: str

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        kernels: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        max_time: float | None = None,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _base(self, **parameters: Any) -> SVC:
        names = "class_weight", "multi_class", "decision_function_shape", "break_ties"
        return SVC(**self._options(), **{name: getattr(self, name) for name in names}, **parameters)

    def _dataset(self, X: Matrix, y: Any, weights: Floats, groups: Any) -> tuple[Dataset, Array]:
        classes, labels = check_labels(y, X.shape[0])
        check_class_count(len(classes), len(labels))
        y, overall = classes[labels], weights * weigh_classes(self.class_weight, classes, labels, weights)[labels]
        counts = np.bincount(labels)
        if isinstance(self.cv, int) and counts.max() < self.cv:
            raise ValueError(
                f"cv={self.cv} needs a class of that many rows; the largest, {classes.tolist()[counts.argmax()]!r}, "
                f"has {counts.max()}. Lower cv, or if y is a quantity use SVRCV."
            )
        splits = []
        for uses, test in self._splits(X, y, groups):
            trained = weights * uses
            # "balanced" looks at the training fold alone. A fold of one class just predicts that class.
            if np.count_nonzero(np.bincount(labels, trained * (overall > 0))) > 1:
                trained *= weigh_classes(self.class_weight, classes, labels, trained)[labels]
            splits.append(Split(trained, test))
        present = np.bincount(labels, overall) > 0
        self.classes_ = classes[present]
        count, every = len(self.classes_), np.arange(len(y))
        data = Dataset(
            X,
            (present.cumsum() - 1)[labels],
            count,
            count > 2 and self.multi_class == "ovo",
            weights,
            overall,
            splits,
            every,
        )
        return data.subset(present_rows(overall)), y

    def decision_function(self, X: Any) -> Floats:
        """The best model's scores."""
        return self._best.decision_function(X)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of ``classes_``. It needs ``probability=True``."""
        return self._best.predict_proba(X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        return self._best.predict_log_proba(X)


class SVRCV(RegressorMixin, Tuner):
    """A support vector regressor that chooses its own kernel, C, gamma and epsilon by cross-validation.

    Parameters
    ----------
    {parameters}
    epsilons : list, optional
        The tube widths to try. Left out, epsilon is searched for, or is 0.1 if ``Cs`` and ``gammas`` are given.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from widemargin import SVRCV
    >>> X = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    >>> SVRCV().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(1)
    array([1.])
    """

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        kernels: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        max_time: float | None = None,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _base(self, **parameters: Any) -> SVR:
        return SVR(**self._options(), **parameters)

    def _dataset(self, X: Matrix, y: Any, weights: Floats, groups: Any) -> tuple[Dataset, Array]:
        y = check_targets(y, X.shape[0])
        splits = [Split(weights * uses, test) for uses, test in self._splits(X, y, groups)]
        return Dataset(X, y, 0, False, weights, weights, splits, np.arange(len(y))).subset(present_rows(weights)), y
