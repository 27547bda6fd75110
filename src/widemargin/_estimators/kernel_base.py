"""What the five kernel estimators share: fitting, scoring and the fitted attributes."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import fill_docstring, undone_on_failure
from widemargin._estimators.convergence import monitor_for
from widemargin._estimators.distributed import is_dask, training_rows
from widemargin._estimators.parameters import check_parameters
from widemargin._estimators.validation import check_fitted, check_rows, check_weights
from widemargin._kernels.formula import Kernel
from widemargin._kernels.supplied import count_objects
from widemargin._kernels.twins import fingerprint
from widemargin._learning.formulations import Formulation
from widemargin._learning.kernel_model import AnyKernel, KernelModel, assemble, operator_for, scale_gamma
from widemargin._learning.tasks import OnAllRows, Tasks
from widemargin._learning.training import Job, Trained, train
from widemargin._learning.warm_start import ByTask, Gradients, WarmStart, worth_remembering
from widemargin._solvers.cluster.crew import Crew
from widemargin._solvers.dual.decomposition import Settings
from widemargin._solvers.monitor import Status

_PARAMETERS = """kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of rows, which may be any objects, and returns their matrix of kernel
        values. It is asked for blocks of at most 512 x 512.
    degree : int, default=3
        The polynomial kernel's degree.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or products. "scale" is 1 / (features x the weighted variance of X's entries), and
        "auto" is 1 / features.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The KKT gap to reach. A fit that ends without a warning has met it, in float64.
    shrinking : bool, default=True
        Set aside the rows that look settled. It changes only the speed.
    cache_size : float, default=200
        The megabytes that stored kernel values may take. It changes only the speed.
    verbose : bool, default=False
        Show a live progress line on standard error.
    max_iter : int, default=-1
        The most solver steps for each binary problem, or -1 for no limit.
    max_time : float, optional
        The seconds after which the solver stops, measures its gap and returns the model so far.
    n_jobs : int, optional
        The number of threads. By default, all that joblib's and the environment's limits allow.
    device : str, default="cpu"
        "cuda" or "cuda:N" computes a fit's kernel values on that GPU. Predictions always use the CPU.
    warm_start : bool, default=False
        Start from the last fit's solution, matching rows by position. The optimum is the same."""

_ATTRIBUTES = """kkt_gap_ : float
        How far the model is from optimal, on the scale of its scores; the largest over the binary problems.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_, shape_fit_
        As in ``sklearn.svm``.
    gamma_ : float
        The value of gamma that was used."""


class KernelEstimator(BaseEstimator, abc.ABC):
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    n_jobs: int | None
    device: str
    warm_start: bool
    n_iter_: Any
    shape_fit_: tuple[int, ...]
    _model: KernelModel
    _units: Floats
    _price: float

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        fill_docstring(cls, parameters=_PARAMETERS, attributes=_ATTRIBUTES)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @abc.abstractmethod
    def _formulation(self) -> Formulation: ...

    @contextlib.contextmanager
    def _fitting(self, X: Any) -> Iterator[Any]:
        with undone_on_failure(self):
            check_parameters(self)
            if is_dask(X):
                if callable(self.kernel) or self.kernel == "precomputed":
                    raise ValueError("Dask rows need a built-in kernel. Choose one, or pass X.compute().")
                with training_rows(self, X) as X:
                    self.shape_fit_ = X.shape
                    yield X
                return
            X = self._check_rows(X, self.kernel, fitting=True)
            self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
            yield X

    def _check_rows(self, X: Any, kernel: Any, fitting: bool) -> Any:
        if callable(kernel):
            if not (hasattr(X, "shape") or hasattr(X, "__len__")) or isinstance(X, str) or not count_objects(X):
                raise ValueError(
                    "X must be a non-empty array, data frame or list of the objects that the kernel takes."
                )
            return X.tocsr() if sp.issparse(X) else X
        if kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = check_rows(self, X, fitting=fitting)
        if fitting and kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix. "
                "Pass the kernel values between all pairs of training rows."
            )
        return X

    def _resolve_kernel(self, X: Any, rows: Ints | None, weights: Floats, team: Team) -> AnyKernel:
        if callable(self.kernel) or self.kernel == "precomputed":
            return self.kernel
        if self.kernel == "linear":
            return Kernel("linear")
        if self.gamma == "scale":
            whole = rows is None or isinstance(X, Crew)
            gamma = scale_gamma(X, weights, team) if whole else scale_gamma(X[rows], weights[rows], team)
        else:
            gamma = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        return Kernel(self.kernel, gamma, float(self.coef0), int(self.degree))

    def _train(
        self,
        X: Any,
        rows: Ints | None,
        tasks: Tasks,
        sample_weights: Floats,
        weights: Floats,
        folds: Ints | None = None,
    ) -> Trained:
        """Fit ``rows`` of X, or all. ``sample_weights`` covers all of X; the other arguments cover ``rows``."""
        team, formulation = Team(self.n_jobs), self._formulation()
        kernel = self._resolve_kernel(X, rows, sample_weights, team)
        operator = operator_for(X, kernel, rows, formulation.balanced, team, self.device)
        settings = Settings(float(self.cache_size) * 2**20, bool(self.shrinking))
        computed = isinstance(kernel, Kernel) and kernel.name != "linear" and not isinstance(X, Crew)
        remember = computed and bool(self.warm_start) and worth_remembering(operator, tasks)
        prints = fingerprint(X, team) if remember else None
        table = ByTask.blank(tasks.sizes, 2) if remember else None
        warm = self._warm_start(kernel, formulation, tasks, rows, prints) if self.warm_start else None
        job = Job(operator, formulation, tasks, weights, float(self.tol), settings, folds, warm, table)
        with monitor_for(self) as monitor:
            trained = train(job, monitor, team)

        support, sums = tasks.arrange(trained.terms)
        support = support if rows is None else rows[support]
        model = assemble(X, kernel, operator, support, sums, trained.intercepts, formulation.balanced, job.tol)
        self._keep(model, Status(trained.statuses.max()), float(trained.gaps.max()))
        self._units, self._price = trained.units, formulation.price
        self._gradients = None
        if table is not None and prints is not None:
            self._gradients = Gradients(table if rows is None else replace(table, rows=rows[table.rows]), prints)
        return trained

    def _keep(self, model: KernelModel, status: Status, gap: float) -> None:
        self._model, self._status, self.kkt_gap_ = model, status, gap
        self.fit_status_ = int(status is not Status.CONVERGED)

    def _adopt(self, model: KernelModel, shape: tuple[int, int]) -> None:
        """Become fitted with a model that was solved elsewhere, on rows of this shape, to an unknown gap.

        A classifier then needs ``_adopt_classes``.
        """
        self._keep(model, Status.CONVERGED, np.nan)
        self.shape_fit_, self.n_features_in_, self.n_iter_ = shape, shape[1], 0

    def _warm_start(
        self, kernel: AnyKernel, formulation: Formulation, tasks: Tasks, rows: Ints | None, prints: Floats | None
    ) -> WarmStart | None:
        if "_units" not in vars(self) or "_model" not in vars(self) or len(self._units) != len(tasks.sizes):
            return None
        gradients = getattr(self, "_gradients", None)
        if gradients is not None and (prints is None or kernel != self._model.kernel or not gradients.hold_for(prints)):
            gradients = None
        return WarmStart(self._model, self._units, formulation.price / self._price, gradients, rows)

    def _scores(self, X: Any, then: Callable[[Floats], Array]) -> Array:
        model = self._fitted
        return model.scores(self._check_rows(X, model.kernel, fitting=False), Team(self.n_jobs), then)

    @property
    def _fitted(self) -> KernelModel:
        check_fitted(self, "_model")
        return self._model

    @property
    def gamma_(self) -> float:
        kernel = self._fitted.kernel
        if not isinstance(kernel, Kernel) or kernel.name == "linear":
            raise AttributeError("gamma_ is only available with the rbf, poly and sigmoid kernels")
        return kernel.gamma

    @property
    def support_(self) -> Ints:
        return self._fitted.support

    @property
    def support_vectors_(self) -> Matrix:
        return self._fitted.vectors if isinstance(self._fitted.kernel, Kernel) else np.empty((0, 0))

    @property
    def dual_coef_(self) -> Matrix:
        coefficients = self._fitted.coefficients
        return sp.csr_matrix(coefficients) if sp.issparse(self.support_vectors_) else coefficients

    @property
    def intercept_(self) -> Floats:
        return self._fitted.intercepts

    @property
    def coef_(self) -> Matrix:
        if self._fitted.kernel != Kernel("linear"):
            raise AttributeError("coef_ is only available when using a linear kernel")
        w = self._fitted.expansion(Team(self.n_jobs)).w.copy()
        w = sp.csr_matrix(w) if sp.issparse(w) else w
        (w.data if sp.issparse(w) else w).flags.writeable = False
        return w


class SingleScore(KernelEstimator):
    """An estimator that is one problem on all its rows."""

    def _fit(self, X: Any, targets: Floats, sample_weight: Any) -> None:
        weights = check_weights(sample_weight, len(targets))
        rows = present_rows(weights)
        kept = slice(None) if rows is None else rows
        self.n_iter_ = int(self._train(X, rows, OnAllRows(targets[kept]), weights, weights[kept]).steps[0])

    @property
    def n_support_(self) -> Ints:
        return np.array([len(self.support_)], np.int32)


def present_rows(weights: Floats) -> Ints | None:
    """The rows that have weight, or None if they all do."""
    return None if weights.all() else weights.nonzero()[0]
