"""One frame of the explorer: a fit by the real solver, as columns of numbers to draw."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from sklearn.exceptions import ConvergenceWarning

from widemargin._compute.arrays import Floats, Ints
from widemargin._estimators.kernel_classifiers import SVC
from widemargin._estimators.kernel_regressors import SVR
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.wording import figure

SIDE = 141  # of the grid of scores
_WIRES = 10  # grid lines between two wires of the lifted sheet
_SECONDS = 1.0
_TILT = math.radians(18)

Columns = dict[str, Any]


class Frame(NamedTuple):
    status: str
    alpha: Floats
    scores: Floats
    field: Floats  # the scores on the grid; zeros for a regression
    boundary: Columns
    margins: Columns


def polylines(lines: Any) -> Columns:
    """Several lines of (x, y) points as one, with gaps between them."""
    joined = np.concatenate([np.empty((0, 2)), *(part for line in lines for part in (line, [[np.nan, np.nan]]))])
    return dict(zip("xy", np.ascontiguousarray(joined.T, np.float32), strict=True))


def fit_frame(points: Floats, labels: Ints | None, reach: float, epsilon: float, **settings: Any) -> Frame:
    """The view is the square from -``reach`` to ``reach``."""
    count, ticks, flat = len(points), np.linspace(-reach, reach, SIDE), np.zeros((SIDE, SIDE))
    if count < 2 or (labels is not None and np.ptp(labels) == 0):
        status = "Add two points." if labels is None else "Add a point of each class."
        return Frame(status, np.zeros(count), np.zeros(count), flat, polylines([]), polylines([]))
    settings |= {"degree": 2, "coef0": 1, "max_time": _SECONDS, "n_jobs": 1}  # the browser needs the other cores
    X, y = (points[:, :1], points[:, 1]) if labels is None else (points, labels)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = (SVR(epsilon=epsilon, **settings) if labels is None else SVC(**settings)).fit(X, y)
    anatomy = Anatomy.of(model, X, y)
    alpha = anatomy.optimum.alpha[:, 0]
    status = (
        f"{len(model.support_)} of {count} points are support vectors, {(alpha >= model.C * (1 - 1e-9)).sum()} at C"
    )
    if labels is None:
        along = np.linspace(-reach, reach, 4 * SIDE)
        curve = np.column_stack([along, model.predict(along[:, None])])
        lines = [curve], [curve + np.array([0, side * epsilon]) for side in (-1, 1)]
        field, scores = flat, anatomy.predicted
    else:
        field = model.decision_function(np.stack(np.meshgrid(ticks, ticks), axis=2).reshape(-1, 2)).reshape(SIDE, SIDE)
        contours: Any = contour_generator(ticks, ticks, field)
        lines = list(contours.lines(0)), [*contours.lines(-1), *contours.lines(1)]
        scores = anatomy.scores[:, 0] * (2 * labels - 1)
        status += f". {(anatomy.roles == 3).sum()} wrong. Margin width {figure(anatomy.widths[0])}"
    status += "." if anatomy.converged else ". Stopped early."
    return Frame(status, alpha, scores, field, *map(polylines, lines))


class Lift(NamedTuple):
    """The plane of the data, bent by the kernel so that each point's height is its score, and seen from the side."""

    tops: Floats
    feet: Floats  # on the plane of score 0
    sheet: Columns
    plane: Columns


def lift(points: Floats, frame: Frame, reach: float, turn: float) -> Lift:
    """Everything comes out within about 1.5 of the origin."""
    highest = 1.15 * max(np.abs(frame.scores).max(initial=0), 1)
    cosine, sine = math.cos(turn), math.sin(turn)
    view = np.array([[cosine, sine * math.sin(_TILT)], [-sine, cosine * math.sin(_TILT)]]) / reach

    def seen(places: Floats, scores: Any) -> Floats:
        return places @ view + np.multiply.outer(scores / highest, [0, 0.85 * math.cos(_TILT)])

    ticks = np.linspace(-reach, reach, SIDE)
    heights = np.where(np.abs(frame.field) <= highest, frame.field, np.nan)
    sheet = seen(np.stack(np.meshgrid(ticks, ticks), axis=2), heights)
    wires = [*sheet[::_WIRES, ::2], *sheet[::2, ::_WIRES].swapaxes(0, 1)]
    corners = seen(reach * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), 0)
    return Lift(seen(points, frame.scores), seen(points, 0), polylines(wires), {"x": corners[:, 0], "y": corners[:, 1]})
