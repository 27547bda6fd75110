"""OneClassSVM."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin._compute.arrays import Floats, Ints
from widemargin._estimators.convergence import warn_unless_converged
from widemargin._estimators.distributed import by_partition
from widemargin._estimators.kernel_base import SingleScore
from widemargin._estimators.parameters import keep_parameters
from widemargin._learning.formulations import Formulation, OneClass


class OneClassSVM(OutlierMixin, SingleScore):
    """Novelty detection: a boundary around most of the training rows. Rows on the boundary are inside it.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows lie outside, and at least this share are support vectors.
    {parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    {attributes}

    Examples
    --------
    >>> from widemargin import OneClassSVM
    >>> model = OneClassSVM(nu=0.2, gamma=0.5).fit([[0.0], [0.2], [0.4], [0.6], [0.8]])
    >>> model.predict([[0.5], [5.0]])
    array([ 1, -1])
    """

    nu: float

    def __init__(
        self,
        *,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        return OneClass(float(self.nu))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the boundary. ``y`` is ignored. An integer weight equals that many copies of the row."""
        with self._fitting(X) as X:
            self._fit(X, np.zeros(self.shape_fit_[0]), sample_weight)
        warn_unless_converged(self, self._status, self.kkt_gap_, "KKT gap")
        return self

    @property
    def offset_(self) -> Floats:
        return -self.intercept_

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """Each row's score: at least 0 inside the boundary, and negative outside."""
        return self._scores(X, np.ravel)

    def score_samples(self, X: Any) -> Floats:
        """Each row's score without the offset. Higher is more ordinary."""
        return self.decision_function(X) + self.offset_

    @by_partition
    def predict(self, X: Any) -> Ints:
        """+1 for each row inside the boundary, and -1 for each outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
