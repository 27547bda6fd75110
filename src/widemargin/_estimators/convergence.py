"""How estimators start a solver's monitor, and tell the user how the solver ended."""

import itertools
import sys
import traceback
import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from widemargin._solvers.monitor import Monitor, Status


def monitor_for(estimator: Any) -> Monitor:
    """The monitor that the estimator's ``max_iter``, ``max_time`` and ``verbose`` ask for."""
    return Monitor(estimator.max_iter, estimator.max_time, bool(estimator.verbose), type(estimator).__name__)


def _users_level() -> int:
    """The ``stacklevel``, for this function's caller, of the first frame outside the package."""
    inside = (
        frame.f_globals.get("__name__", "").startswith("widemargin.")
        for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return 1 + sum(itertools.takewhile(bool, inside))


def warn_unless_converged(estimator: Any, status: Status, gap: float, measure: str) -> None:
    """Give the cause, the gap reached and the cure. ``measure`` names the gap, such as "KKT gap"."""
    if status is Status.CONVERGED:
        return
    if status is Status.PRECISION:
        cause = (
            "float64 rounding keeps the solver from confirming the optimum. Standardise the features "
            "(StandardScaler), lower C, or raise tol."
        )
    elif status is Status.NO_MARGIN:
        cause = (
            f"at nu={estimator.nu:g} the classes overlap so much that the optimum has no margin (w = 0), so nu was "
            "raised until it had one. Choose a nu above the share of rows that you expect to be misclassified."
        )
    else:
        limit = "max_iter" if status is Status.MAX_ITER else "max_time"
        cause = (
            f"Solver terminated early ({limit}={getattr(estimator, limit)}).  Consider pre-processing your data "
            f"with StandardScaler or MinMaxScaler. A larger {limit} lets it finish."
        )
    reached = f"{type(estimator).__name__} stopped at a {measure} of {gap:.3g} (tol={estimator.tol:g})"
    warnings.warn(f"{reached}: {cause}", ConvergenceWarning, stacklevel=_users_level())
