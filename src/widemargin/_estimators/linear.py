"""LinearSVC and LinearSVR."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import all_or_nothing
from widemargin._estimators.convergence import monitor_for, warn_unless_converged
from widemargin._estimators.distributed import is_dask, training_rows
from widemargin._estimators.linear_base import LinearClassifier, LinearModel, LinearRegressor, check_size
from widemargin._estimators.parameters import FLAG, POSITIVE, check_parameters, keep_parameters, number, one_of
from widemargin._estimators.validation import (
    check_fitted,
    check_labels,
    check_rows,
    check_targets,
    check_weights,
    weigh_classes,
)
from widemargin._learning.linear import LinearFit, LinearTraining, Previous
from widemargin._solvers.linear.choice import design_for
from widemargin._solvers.monitor import Monitor

_RULES = {
    "C": POSITIVE,
    "dual": FLAG | one_of("auto"),
    "fit_intercept": FLAG,
    "intercept_scaling": number(lambda value: value >= 1e-100, "a number above 0 (inf frees the intercept)"),
}
_CLASSIFIER_RULES = _RULES | {
    "loss": one_of("hinge", "squared_hinge"),
    "multi_class": one_of("ovr", "crammer_singer"),
    "penalty": one_of("l1", "l2"),
}
_REGRESSOR_RULES = _RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}
_GAP = "relative duality gap"


class _ExactLinearModel(LinearModel):
    C: float
    dual: bool | str
    fit_intercept: bool
    intercept_scaling: float
    loss: str
    random_state: Any
    tol: float
    warm_start: bool

    def _check_combination(self, penalty: str) -> None:
        squared = self.loss.startswith("squared")
        if penalty == "l1" and not squared:
            cure = "penalty='l1' needs loss='squared_hinge'"
        elif self.dual != "auto" and (penalty == "l1" if self.dual else not squared):
            cure = f"this model has no dual={self.dual} form in scikit-learn, so leave dual='auto'"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: {cure}. "
            f"Parameters: penalty={penalty!r}, loss={self.loss!r}, dual={self.dual!r}"
        )

    def _training(self, X: Matrix, monitor: Monitor, resume: bool) -> LinearTraining:
        team = Team(self.n_jobs)
        design = design_for(X, float(self.intercept_scaling) if self.fit_intercept else 0.0, team)
        # The seed only orders the work, so there is no reason for two fits to differ unless they are asked to.
        seed = self.random_state or 0
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        previous = None
        if self.warm_start and resume and hasattr(self, "coef_"):
            coef = np.atleast_2d(self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_)
            intercept = np.broadcast_to(self.intercept_ * self.fit_intercept, len(coef))
            previous = Previous(coef, intercept, vars(self).get("_beta", np.empty((len(coef), 0))))
        return LinearTraining(design, float(self.tol), int(seed), monitor, team, previous, bool(self.warm_start))

    def _keep(self, fit: LinearFit, coef: Floats) -> None:
        self.coef_, self.intercept_ = coef, fit.intercept if self.fit_intercept else 0.0
        self.n_iter_, self.duality_gap_, self._beta = fit.steps, float(fit.gap), fit.beta


class LinearSVC(LinearClassifier, _ExactLinearModel):
    """Linear support vector classifier, solved to a checked optimum.

    It minimises ``penalty(w, b / intercept_scaling) + C * sum(weight * loss)``, as scikit-learn's does. The
    solver is chosen from the shape of the data, and does not need scaled features.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        Half the squared length of w, or the sum of its absolute values, which sets many of them to zero.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        ``"hinge"`` needs the L2 penalty.
    dual : "auto" or bool, default="auto"
        Checked as in scikit-learn, and otherwise unused: both forms have the same optimum.
    tol : float, default=1e-4
        The fit ends when the objective is proved to be within this fraction of the optimum.
    C : float, default=1.0
        The price of the loss. A smaller value regularises more.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        One model for each class against the rest, or one joint problem, which ignores ``penalty`` and ``loss``.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The intercept is penalised as the weight of a constant column of this value. ``inf`` leaves it free.
    class_weight : dict or "balanced", default=None
        Multiplies C for each class. Against the rest, it multiplies only the class's own rows.
    verbose : bool or int, default=0
        Show a progress line.
    random_state : int or RandomState, default=None
        Orders the steps of coordinate descent. None is a fixed order.
    max_iter : int, default=1000
        The most Newton steps and rounds of coordinate descent for each model; -1 for no limit.
    max_time : float, default=None
        Seconds after which the model so far is returned, with a warning.
    warm_start : bool, default=False
        Start from the last fit. It helps after a change of C or of weights, or with rows appended.
    n_jobs : int, default=None
        Threads. None uses all that the caller's limits allow.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, otherwise (n_classes, n_features)
    intercept_ : ndarray with a value for each row of ``coef_``, or 0.0 without ``fit_intercept``
    classes_ : ndarray
        The labels of the rows that have weight, sorted.
    duality_gap_ : float
        The objective is at most this fraction above the optimum. It is the largest among the models.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray
        Present when X has column names.

    Examples
    --------
    >>> from widemargin import LinearSVC
    >>> model = LinearSVC().fit([[0, 0], [1, 0], [2, 3], [3, 3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0, 1], [3, 2]]).tolist()
    ['no', 'yes']
    >>> model.duality_gap_ <= model.tol
    True
    """

    multi_class: str
    penalty: str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 2 equals two copies of a row, and 0 equals none."""
        check_parameters(self, **_CLASSIFIER_RULES)
        joint = self.multi_class == "crammer_singer"
        if not joint:
            self._check_combination(self.penalty)
        if not is_dask(X):
            return self._fit_rows(check_rows(self, X, fitting=True), y, sample_weight, joint)
        if self.penalty == "l1" and not joint:
            raise ValueError("penalty='l1' cannot be fitted on Dask rows. Use penalty='l2', or pass X.compute().")
        with training_rows(self, X) as rows:
            return self._fit_rows(rows, y, sample_weight, joint)

    def _fit_rows(self, X: Matrix, y: Any, sample_weight: Any, joint: bool) -> Self:
        count, width = X.shape
        classes, labels = check_labels(y, count)
        weights = check_weights(sample_weight, count)
        check_size(len(classes), count, 8 * (width + count) if joint else width)
        class_weights = weigh_classes(self.class_weight, classes, labels, weights)
        if sample_weight is not None:  # a class whose rows have no weight is absent
            present = np.bincount(labels, weights) > 0
            labels = np.maximum(np.cumsum(present) - 1, 0)[labels]
            classes, class_weights = classes[present], class_weights[present]
        weights *= float(self.C)
        with monitor_for(self) as monitor:
            resume = self.warm_start and np.array_equal(classes, vars(self).get("classes_", ()))
            training = self._training(X, monitor, resume)
            if joint:
                fit = training.crammer_singer(labels, weights, class_weights)
            else:
                squared, l1 = self.loss == "squared_hinge", self.penalty == "l1"
                fit = training.one_vs_rest(labels, weights, class_weights, squared, l1)
        self.classes_ = classes
        self._keep(fit, fit.coef)
        warn_unless_converged(self, fit.status, fit.gap, _GAP)
        return self

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which is smaller after an L1 fit."""
        check_fitted(self, "coef_")
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again."""
        check_fitted(self, "coef_")
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self


class LinearSVR(LinearRegressor, _ExactLinearModel):
    """Linear support vector regression, solved to a checked optimum.

    It minimises ``(|w|**2 + (b / intercept_scaling)**2) / 2 + C * sum(weight * loss)``, as scikit-learn's does.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of y, cost nothing.
    tol : float, default=1e-4
        The fit ends when the objective is proved to be within this fraction of the optimum.
    C : float, default=1.0
        The price of the loss. A smaller value regularises more.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The part of an error beyond ``epsilon``, or its square.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        The intercept is penalised as the weight of a constant column of this value. ``inf`` leaves it free,
        which suits targets far from zero.
    dual, verbose, random_state, max_iter, max_time, warm_start, n_jobs
        As in :class:`LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without ``fit_intercept``
    duality_gap_, n_iter_, n_features_in_, feature_names_in_
        As in :class:`LinearSVC`.

    Examples
    --------
    >>> from widemargin import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9])
    >>> model.predict([[5]]).round(1).tolist()
    [11.0]
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse rows. A weight of 2 equals two copies of a row, and 0 equals none."""
        check_parameters(self, **_REGRESSOR_RULES)
        self._check_combination("l2")
        if not is_dask(X):
            return self._fit_rows(check_rows(self, X, fitting=True), y, sample_weight)
        with training_rows(self, X) as rows:
            return self._fit_rows(rows, y, sample_weight)

    def _fit_rows(self, X: Matrix, y: Any, sample_weight: Any) -> Self:
        targets, costs = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        costs *= float(self.C)
        with monitor_for(self) as monitor:
            squared = self.loss == "squared_epsilon_insensitive"
            fit = self._training(X, monitor, True).regress(targets, costs, float(self.epsilon), squared)
        self._keep(fit, fit.coef[0])
        warn_unless_converged(self, fit.status, fit.gap, _GAP)
        return self
