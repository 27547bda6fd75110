"""SVC and NuSVC."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._estimators.convergence import warn_unless_converged
from widemargin._estimators.distributed import by_partition
from widemargin._estimators.kernel_base import KernelEstimator, present_rows
from widemargin._estimators.parameters import keep_parameters
from widemargin._estimators.validation import check_class_count, check_labels, check_weights, weigh_classes
from widemargin._learning.calibration import deal_folds, probabilities
from widemargin._learning.formulations import Classification, Formulation, NuClassification
from widemargin._learning.tasks import Tasks, classification_tasks
from widemargin._learning.voting import tally, winners

_PARAMETERS = """probability : bool, default=False
        Also fit probabilities, from five held-out folds. ``predict`` then gives the most probable class.
    class_weight : dict or "balanced", optional
        A multiplier on the weight of each class's rows. "balanced" gives all classes the same total.
    multi_class : {"ovo", "ovr"}, default="ovo"
        Fit a binary model for each pair of classes, or for each class against the rest.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether ``decision_function`` has a column for each class or for each pair.
    break_ties : bool, default=False
        Settle equal votes by the summed scores. Otherwise the lowest class wins.
    random_state : int or RandomState, optional
        Seeds the folds for ``probability``. Nothing else is random."""


class KernelClassifier(ClassifierMixin, KernelEstimator):
    probability: Any
    class_weight: Any
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. An integer weight equals that many copies of the row, and a weight of 0 leaves it out."""
        with self._fitting(X) as X:
            classes, labels = check_labels(y, self.shape_fit_[0])
            sample_weights = check_weights(sample_weight, len(labels))
            multipliers = self._weigh(classes, labels, sample_weights)
            weights = sample_weights * multipliers[labels]
            if (rows := present_rows(weights)) is not None:
                present, labels = np.unique(labels[rows], return_inverse=True)
                classes, multipliers, weights = classes[present], multipliers[present], weights[rows]
            if self.warm_start and not np.array_equal(classes, getattr(self, "classes_", classes)):
                del self._model  # its coefficients belong to other problems
            self._keep_classes(classes, multipliers)
            tasks = self._tasks(labels, weights)
            folds = None
            if self._wants_probability():
                folds = deal_folds(labels, check_random_state(self.random_state).randint(2**31))
            trained = self._train(X, rows, tasks, sample_weights, weights, folds)
            self._sigmoids = trained.sigmoids
            self.n_iter_ = trained.steps.clip(max=2**31 - 1).astype(np.int32)
            support = self.support_ if rows is None else rows.searchsorted(self.support_)
            self.n_support_ = np.bincount(labels[support], minlength=len(classes)).astype(np.int32)
        warn_unless_converged(self, self._status, self.kkt_gap_, "KKT gap")
        return self

    def _keep_classes(self, classes: Array, multipliers: Floats) -> None:
        self.classes_, self.class_weight_ = classes, multipliers
        self._pairwise = len(classes) > 2 and self.multi_class == "ovo"

    def _adopt_classes(self, classes: Array, counts: Ints, sigmoids: Floats) -> None:
        """Complete ``_adopt`` with the model's classes, their numbers of support vectors, and its calibration."""
        self._keep_classes(classes, np.ones(len(classes)))
        self.n_support_, self.n_iter_ = counts.astype(np.int32), np.zeros(len(self.intercept_), np.int32)
        self._adopt_sigmoids(sigmoids)

    def _adopt_sigmoids(self, sigmoids: Floats) -> None:
        """Give probabilities by a calibration that was fitted elsewhere: a slope and offset for each score, or none."""
        self.probability, self._sigmoids = bool(sigmoids.size), sigmoids

    def _weigh(self, classes: Array, labels: Ints, weights: Floats) -> Floats:
        return weigh_classes(self.class_weight, classes, labels, weights)

    def _tasks(self, labels: Ints, weights: Floats) -> Tasks:
        count = len(self.classes_)
        check_class_count(count, len(labels))
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError("multi_class='ovr' has no scores for pairs of classes. Use decision_function_shape='ovr'.")
        return classification_tasks(labels, count, self._pairwise)

    def _wants_probability(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """The scores. With two classes there is one for each row, and positive means ``classes_[1]``."""
        return self._scores(X, self._shaped)

    def _shaped(self, scores: Floats) -> Floats:
        if self._pairwise and self.decision_function_shape == "ovr":
            return tally(scores, len(self.classes_), break_ties=True)
        return scores.ravel() if len(self.classes_) == 2 else scores

    @by_partition
    def predict(self, X: Any) -> Array:
        """The class of each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        indices = self._scores(X, self._chosen)
        return self.classes_.take(indices)

    def _chosen(self, scores: Floats) -> Ints:
        if self._sigmoids.size:
            return self._probabilities(scores).argmax(axis=1)
        return winners(scores, len(self.classes_), self._pairwise, self.break_ties)

    def _probabilities(self, scores: Floats) -> Floats:
        return probabilities(scores, self._sigmoids, len(self.classes_), self._pairwise)

    def _offers_probability(self) -> bool:
        if not self._wants_probability():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probability)
    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of ``classes_``. It needs ``probability=True``."""
        if self.__sklearn_is_fitted__() and not self._sigmoids.size:
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit again.")
        return self._scores(X, self._probabilities)

    @available_if(_offers_probability)
    @by_partition
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    # LIBSVM's sigmoid is 1 / (1 + exp(A f + B)), for the first class of a pair and its score f.
    @property
    def probA_(self) -> Floats:
        return -self._sigmoids[:, :1].ravel()

    @property
    def probB_(self) -> Floats:
        return self._sigmoids[:, 1:].ravel() * (1 if len(self.classes_) == 2 else -1)


class SVC(KernelClassifier):
    """Support vector classification.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. ``numpy.inf`` gives the hard margin, or an error if there is none.
    {classifier parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_
        The sorted classes that have any weight, and their multipliers.
    {attributes}

    Examples
    --------
    >>> from widemargin import SVC
    >>> model = SVC(kernel="linear").fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([[0.5, 0.5]]), array([-2.]))
    """

    __doc__ = (__doc__ or "").replace("{classifier parameters}", _PARAMETERS)
    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _formulation(self) -> Formulation:
        return Classification(float(self.C))


class NuSVC(KernelClassifier):
    """Support vector classification, with the share of margin errors as its parameter.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows are margin errors, and at least this share are support vectors.
    {classifier parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_
        The sorted classes that have any weight, and their multipliers.
    {attributes}

    Examples
    --------
    >>> from widemargin import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[4.5]]).tolist()
    ['high']
    """

    __doc__ = (__doc__ or "").replace("{classifier parameters}", _PARAMETERS)
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _formulation(self) -> Formulation:
        return NuClassification(float(self.nu))

    def _weigh(self, classes: Array, labels: Ints, weights: Floats) -> Floats:
        if len(classes) > 1 and np.ptp(labels[weights > 0]) == 0:
            raise ValueError("specified nu is infeasible: only one class has any weight. Give weight to two or more.")
        return super()._weigh(classes, labels, weights)

    def _tasks(self, labels: Ints, weights: Floats) -> Tasks:
        totals = np.bincount(labels, weights)
        lightest = totals.argmin()
        rest = totals.max() if self.multi_class == "ovo" else totals.sum() - totals[lightest]
        most = 2 * totals[lightest] / (totals[lightest] + rest)
        if self.nu > most * (1 + 1e-12):
            digits = 3 - int(np.log10(most))
            raise ValueError(
                f"specified nu is infeasible: class {self.classes_.tolist()[lightest]!r} has too little of the weight "
                f"for nu={self.nu}. The largest feasible nu is {np.floor(most * 10**digits + 1e-9) / 10**digits:g}. "
                "Lower nu, or use class_weight='balanced'."
            )
        return super()._tasks(labels, weights)
