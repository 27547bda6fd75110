"""Pictures of a fitted model. They need the ``plot`` extra.

Each function draws on the Matplotlib axes ``ax``, or on a new figure, and returns the axes. ``model``, ``X`` and ``y``
are as for :func:`widemargin.diagnose`. At most 1,500 rows are drawn as points, chosen at random.

Examples
--------
>>> from widemargin import SVC, plot
>>> X, y = [[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"]
>>> plot.boundary(SVC(kernel="linear").fit(X, y), X, y).get_xlabel()
'x0'
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.explanation import Explanation
from widemargin._insight.parts import take_apart
from widemargin._insight.plots import geometry as _geometry
from widemargin._insight.plots import scores as _scores
from widemargin._insight.plots import search as _search
from widemargin._insight.plots.style import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["boundary", "c_curve", "calibration", "contributions", "heatmap", "scores", "tube"]


def boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The boundary (solid), the margins (dashed) and the rows, coloured by class and marked by role.

    With more than two features it shows the plane of the first two principal components. The lines are then exact
    for that plane and the rows are projected onto it, so a row's mark is true even where its place misleads.
    """
    return _geometry.boundary(Anatomy.of(model, X, y), axes_or_new(ax))


def tube(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """A regression's tube and its rows: against the feature if there is one, otherwise against the prediction."""
    return _geometry.tube(Anatomy.of(model, X, y), axes_or_new(ax))


def heatmap(search: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated score at each C and gamma that a search tried, with the best of its other settings."""
    return _search.heatmap(_search.scored_points(take_apart(search)), axes_or_new(ax))


def c_curve(search: Any, *, ax: Axes | None = None) -> Axes:
    """A search's score against C at the chosen gamma, and the number of support vectors if it recorded that."""
    return _search.c_curve(_search.scored_points(take_apart(search)), axes_or_new(ax))


def scores(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The distribution of each class's scores, or of a regression's errors."""
    return _scores.distribution(Anatomy.of(model, X, y), axes_or_new(ax))


def calibration(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Predicted probabilities against how often they came true. Give it rows that the model was not fitted to."""
    parts = take_apart(model)
    return _scores.calibration(parts, parts.examples(X, y), axes_or_new(ax))


def contributions(explanation: Explanation, *, ax: Axes | None = None) -> Axes:
    """The largest contributions in a result of :func:`widemargin.explain`."""
    return _scores.contributions(explanation, axes_or_new(ax))
