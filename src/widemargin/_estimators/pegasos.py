"""PegasosClassifier and PegasosRegressor."""

import math
from collections.abc import Callable, Set
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import all_or_nothing
from widemargin._estimators.convergence import monitor_for, warn_unless_converged
from widemargin._estimators.linear_base import LinearClassifier, LinearModel, LinearRegressor, check_size
from widemargin._estimators.parameters import FLAG, NONE, POSITIVE, check_parameters, keep_parameters, number
from widemargin._estimators.validation import (
    check_fitted,
    check_labels,
    check_rows,
    check_targets,
    check_weights,
    weigh_classes,
)
from widemargin._learning.linear import against_rest, model_count
from widemargin._learning.linear_stream import StreamTraining, stream_scores
from widemargin._solvers.linear.pegasos import Pegasos, Stream, empty_stream
from widemargin._solvers.monitor import Monitor, Status

_RULES = {
    "alpha": POSITIVE,
    "fit_intercept": FLAG,
    "half_life": NONE | number(lambda value: value >= 1, "a number of rows of at least 1"),
    "shuffle": FLAG,
    "tol": NONE | POSITIVE,
}
_CHANGE = "relative change in the objective"
_Problem = Callable[[int], tuple[Floats, Floats]]


def _listed_classes(classes: Any) -> Array:
    if isinstance(classes, str) or not np.iterable(classes):
        raise ValueError(f"classes must list every label of the stream, such as [0, 1, 2]. Got {classes!r}.")
    labels: Any = list(classes) if isinstance(classes, Set) else classes
    return check_labels(labels, len(labels))[0]


class _Pegasos(LinearModel):
    alpha: float
    fit_intercept: bool
    half_life: float | None
    max_iter: int
    max_time: float | None
    random_state: Any
    shuffle: bool
    tol: float | None
    _stream: Stream

    @property
    def intercept_(self) -> Floats:
        check_fitted(self, "_stream")
        return self._stream.intercept

    def _score_rows(self, X: Matrix, team: Team) -> Floats:
        return stream_scores(self._stream, X, team)

    def _check_rows(self, X: Any, fitting: bool) -> Matrix:
        check_parameters(self, **_RULES)
        if self.tol is None and self.max_iter < 0 and self.max_time is None:
            raise ValueError("With tol=None and max_iter=-1 the fit would never end. Set one of them, or max_time.")
        return check_rows(self, X, fitting=fitting)

    def _training(self, X: Matrix, problem: _Problem, monitor: Monitor) -> StreamTraining:
        epsilon = float(self.epsilon) if isinstance(self, PegasosRegressor) else None
        method = Pegasos(float(self.alpha), epsilon, bool(self.fit_intercept), self.half_life or math.inf)
        return StreamTraining(method, X, problem, monitor, Team(self.n_jobs))

    def _fit(self, X: Matrix, models: int, problem: _Problem) -> tuple[Status, float]:
        stream = empty_stream(models, X.shape[1])
        # Rows can only fade in the order in which they came.
        shuffled = self.shuffle and self.half_life is None
        seed = check_random_state(self.random_state).randint(2**31 - 1) if shuffled else None
        with monitor_for(self) as monitor:
            status, change, self.n_iter_ = self._training(X, problem, monitor).passes(stream, self.tol, seed)
        self._stream = stream
        return status, change

    def _partial_fit(self, X: Matrix, models: int, problem: _Problem) -> None:
        stream = vars(self).get("_stream") or empty_stream(models, X.shape[1])
        # A model that was loaded from a memory map is read-only.
        stream = Stream(
            np.require(stream.vectors, np.float64, ["C", "A", "W"]),
            np.require(stream.numbers, np.float64, ["C", "A", "W"]),
        )
        if (
            stream.vectors.shape != (models, 2, X.shape[1])
            or stream.numbers.shape != empty_stream(models, 0).numbers.shape
        ):
            raise ValueError("The saved state does not match this model's classes and features. Call 'fit'.")
        self._training(X, problem, Monitor()).learn(stream, np.arange(X.shape[0]))
        self._stream, self.n_iter_ = stream, 1


class PegasosClassifier(LinearClassifier, _Pegasos):
    """A linear SVM learned one row at a time, in memory that does not grow with the stream.

    It minimises ``alpha * |w|**2 / 2`` plus the weighted mean hinge loss, with a free intercept, by averaged
    stochastic subgradient descent. There is no step size to tune, but the features should be on one scale. For
    data that fits in memory, :class:`LinearSVC` finds the exact optimum.

    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the penalty. It equals ``1 / (C * sum(weights))``.
    half_life : float, default=None
        The number of rows after which a row counts half as much. None never forgets.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", default=None
        Multiplies each class's weights. Against the rest, it multiplies only the class's own rows.
        ``partial_fit`` needs a dict, as a batch does not show the balance of the stream.
    tol : float or None, default=1e-2
        ``fit`` ends when doubling its passes changes the objective by less than this fraction. None runs them all.
    max_iter : int, default=100000
        The most passes of ``fit``.
    max_time : float, default=None
        Seconds after which ``fit`` returns the model so far, with a warning.
    shuffle : bool, default=True
        Whether ``fit`` shuffles each pass. With a ``half_life``, and in ``partial_fit``, rows keep their order.
    random_state : int or RandomState, default=None
    verbose : bool or int, default=0
        Show a progress line.
    n_jobs : int, default=None
        Threads, which take a class each. None uses all that the caller's limits allow.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, otherwise (n_classes, n_features)
    intercept_ : ndarray with a value for each row of ``coef_``
    classes_ : ndarray
    n_iter_ : int
        The passes of the last call.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Present when X has column names.

    Examples
    --------
    >>> from widemargin import PegasosClassifier
    >>> model = PegasosClassifier()
    >>> for _ in range(20):
    ...     model = model.partial_fit([[-1, 0], [1, 1]], ["no", "yes"], classes=["no", "yes"])
    >>> model.predict([[-2, 0], [2, 1]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        *,
        alpha: float = 1e-4,
        half_life: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = 1e-2,
        max_iter: int = 100_000,
        max_time: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    @property
    def coef_(self) -> Floats:
        check_fitted(self, "_stream")
        return self._stream.coef

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learned, then pass over these rows until ``tol`` is met."""
        X = self._check_rows(X, fitting=True)
        classes, labels = check_labels(y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        check_size(len(classes), X.shape[0], 2 * X.shape[1])
        class_weights = weigh_classes(self.class_weight, classes, labels, weights)
        ending = self._fit(X, model_count(len(classes)), partial(against_rest, labels, weights, class_weights))
        self.classes_ = classes
        warn_unless_converged(self, *ending, _CHANGE)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one step on each row, in order. The first call must list all the ``classes`` of the stream."""
        first = "_stream" not in vars(self)
        X = self._check_rows(X, fitting=first)
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' is not supported for partial_fit: one batch does not show the balance of "
                "the stream. Give a dict, such as compute_class_weight finds on a sample."
            )
        if classes is None and first:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else _listed_classes(classes)
        if not first and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={known.tolist()} is not the same as on the last call: {self.classes_.tolist()}.")
        met, labels = check_labels(y, X.shape[0])
        places = {name: at for at, name in enumerate(known.tolist())}
        if strangers := [name for name in met.tolist() if name not in places]:
            raise ValueError(f"y holds labels that are not in classes={known.tolist()}: {strangers}.")
        labels = np.array([places[name] for name in met.tolist()])[labels]
        check_size(len(known), X.shape[0], 2 * X.shape[1])
        class_weights = weigh_classes(self.class_weight, known, np.arange(len(known)), np.ones(len(known)))
        weights = check_weights(sample_weight, X.shape[0])
        self._partial_fit(X, model_count(len(known)), partial(against_rest, labels, weights, class_weights))
        self.classes_ = known
        return self


class PegasosRegressor(LinearRegressor, _Pegasos):
    """Linear support vector regression learned one row at a time, in memory that does not grow with the stream.

    It minimises ``alpha * |w|**2 / 2`` plus the weighted mean of the errors beyond ``epsilon``, with a free
    intercept. The features should be on one scale.

    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the penalty. It equals ``1 / (C * sum(weights))``.
    epsilon : float, default=0.0
        Errors up to this size, in the units of y, cost nothing.
    half_life, fit_intercept, tol, max_iter, max_time, shuffle, random_state, verbose, n_jobs
        As in :class:`PegasosClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_, n_features_in_, feature_names_in_
        As in :class:`PegasosClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from widemargin import PegasosRegressor
    >>> X = np.random.default_rng(0).normal(size=(5000, 2))
    >>> PegasosRegressor().partial_fit(X, X @ [2, -1] + 3).coef_.round(1).tolist()
    [2.0, -1.0]
    """

    def __init__(
        self,
        *,
        alpha: float = 1e-4,
        epsilon: float = 0.0,
        half_life: float | None = None,
        fit_intercept: bool = True,
        tol: float | None = 1e-2,
        max_iter: int = 100_000,
        max_time: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    @property
    def coef_(self) -> Floats:
        check_fitted(self, "_stream")
        return self._stream.coef[0]

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learned, then pass over these rows until ``tol`` is met."""
        X = self._check_rows(X, fitting=True)
        problem = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        warn_unless_converged(self, *self._fit(X, 1, lambda _: problem), _CHANGE)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one step on each row, in order."""
        X = self._check_rows(X, fitting="_stream" not in vars(self))
        problem = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        self._partial_fit(X, 1, lambda _: problem)
        return self
