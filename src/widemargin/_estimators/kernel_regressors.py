"""SVR and NuSVR."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from widemargin._compute.arrays import Floats
from widemargin._estimators.convergence import warn_unless_converged
from widemargin._estimators.distributed import by_partition
from widemargin._estimators.kernel_base import SingleScore
from widemargin._estimators.parameters import POSITIVE, check_parameters, keep_parameters
from widemargin._estimators.validation import check_targets
from widemargin._learning.formulations import Formulation, NuRegression, Regression


class KernelRegressor(RegressorMixin, SingleScore):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight scales its C: an integer weight equals that many copies of the row."""
        with self._fitting(X) as X:
            self._fit(X, check_targets(y, self.shape_fit_[0]), sample_weight)
        warn_unless_converged(self, self._status, self.kkt_gap_, "KKT gap")
        return self

    @by_partition
    def predict(self, X: Any) -> Floats:
        """The predicted target of each row."""
        return self._scores(X, np.ravel)


class SVR(KernelRegressor):
    """Support vector regression: errors within ``epsilon`` are free, and larger ones cost ``C`` per unit.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error. ``numpy.inf`` keeps every row within the tube, or raises an error.
    epsilon : float, default=0.1
        The tube's half-width, in the target's units.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from widemargin import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[0], [2]]).round(2)
    array([0.5, 3.5])
    """

    C: float
    epsilon: float

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _formulation(self) -> Formulation:
        return Regression(float(self.C), float(self.epsilon))


class NuSVR(KernelRegressor):
    """Support vector regression that finds the tube's width itself.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support vectors.
    C : float, default=1.0
        The price of an error.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from widemargin import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    C: float
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        warm_start: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _formulation(self) -> Formulation:
        check_parameters(self, C=POSITIVE)  # the coefficients' sum is proportional to C
        return NuRegression(float(self.C), float(self.nu))
