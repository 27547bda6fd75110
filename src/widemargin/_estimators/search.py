"""SVCCV and SVRCV."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._estimators.kernel_base import present_rows
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._estimators.kernel_regressors import SVR
from widemargin._estimators.parameters import keep_parameters
from widemargin._estimators.search_base import Tuner
from widemargin._estimators.validation import check_class_count, check_labels, check_targets, weigh_classes
from widemargin._learning.tuning.dataset import Dataset, Split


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
            bool(self.break_ties),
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
