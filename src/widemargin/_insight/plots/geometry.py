"""The boundary with its margins, and the regression tube."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from widemargin._compute.arrays import Floats, Ints, sample_rows
from widemargin._files.tables.target import REGRESSION
from widemargin._insight.diagnosis.anatomy import ROLES, Anatomy
from widemargin._insight.machines import Machines
from widemargin._insight.palette import ALARM, INK, MUTED, colour_of
from widemargin._insight.plots.plane import own_axes, principal_plane
from widemargin._insight.plots.style import MOST_IN_LEGEND, add_legend, label_axes
from widemargin._insight.wording import clipped

MOST_POINTS, MOST_CLASSES = 1500, 50
_MARKS = [("o", "white", 0.3, 1.0), ("o", INK, 1.4, 2.0), ("s", MUTED, 0.7, 1.1), ("X", ALARM, 1.0, 2.6)]


def _scatter(ax: Axes, anatomy: Anatomy, rows: Ints, points: Floats) -> list[tuple[Any, str]]:
    """The rows, coloured by class and marked by role, and the roles' entries for a legend."""
    entries, area = [], float(np.clip(8000 / len(rows), 11, 40))
    colours = np.array([colour_of(label) for label in anatomy.labels[rows]])
    for role, (name, (marker, edge, width, size)) in enumerate(zip(ROLES[anatomy.task], _MARKS, strict=False)):
        if (chosen := anatomy.roles[rows] == role).any():
            style: dict[str, Any] = {"marker": marker, "edgecolors": edge, "linewidths": width * math.sqrt(area / 40)}
            across, up = points[chosen].T
            ax.scatter(across, up, area * size, colours[chosen], label=name, zorder=3 + size / 2, **style)
            key = Line2D([], [], ls="", marker=marker, mfc="#cbd2d9", mec=edge, mew=width, ms=5.5 * math.sqrt(size))
            entries.append((key, name))
    return entries


def _span(values: Floats, count: int) -> Floats:
    pad = 0.08 * np.ptp(values) or 1.0
    return np.linspace(values.min() - pad, values.max() + pad, count)


def _leads(machines: Machines, scores: Floats) -> list[tuple[Floats, Floats]]:
    """For each class, a field that is positive where it wins, and its least functional margin."""
    margins = [(scores[:, of] * signs).min(axis=1) for of, signs in zip(machines.of, machines.signs, strict=True)]
    if machines.pairwise or len(machines.classes) <= 2:
        return list(zip(margins, margins, strict=True))
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return [(own - np.where(own == first, second, first), own) for own in scores.T]


def boundary(anatomy: Anatomy, ax: Axes) -> Axes:
    machines, rows = anatomy.machines, sample_rows(anatomy.count, MOST_POINTS)
    if anatomy.task == REGRESSION:
        raise ValueError("A regression has no boundary. Use plot.tube.")
    if len(machines.classes) > MOST_CLASSES:
        raise ValueError(f"A picture can hold {MOST_CLASSES} classes, and this model has more. Use plot.scores.")
    points, names, scores = own_axes(anatomy, rows, 2) or principal_plane(anatomy, rows)
    side, width = min(160, math.isqrt(4_000_000 // len(machines.names))), len(names)
    points = np.pad(points, ((0, 0), (0, 2 - width)))
    across, up = _span(points[:, 0], side), _span(points[:, 1], side)
    grid = np.stack(np.meshgrid(across, up), axis=2).reshape(-1, 2)
    for label, (lead, margin) in enumerate(_leads(machines, scores(grid[:, :width]))):
        lead, margin = lead.reshape(side, side), margin.reshape(side, side)
        if lead.max() > 0:
            ax.contourf(across, up, lead, [0, np.inf], colors=colour_of(label), alpha=0.13)
        if lead.min() < 0 < lead.max() and (label or len(machines.classes) != 2):
            ax.contour(across, up, lead, [0], colors=INK, linewidths=1.4)
        if machines.classes and margin.min() < 1 < margin.max():
            ax.contour(across, up, margin, [1], colors=colour_of(label), linewidths=1, linestyles="dashed")
    classes = [(Patch(color=colour_of(label)), name) for label, name in enumerate(machines.classes)]
    add_legend(ax, classes * (len(classes) <= MOST_IN_LEGEND) + _scatter(ax, anatomy, rows, points))
    label_axes(ax, names[0], names[1] if width == 2 else "")
    if width == 1:
        ax.set_yticks([])
    return ax


def tube(anatomy: Anatomy, ax: Axes) -> Axes:
    if anatomy.task != REGRESSION:
        raise ValueError("Only a regression has a tube. Use plot.boundary.")
    rows, units = sample_rows(anatomy.count, MOST_POINTS), anatomy.parts.in_target_units
    if plane := own_axes(anatomy, rows, 1):
        places, name = plane.points[:, 0], plane.names[0]
        across = np.linspace(places.min(), places.max(), 400)
        fitted = plane.scores(across[:, None])[:, 0]
    else:
        places, name = units(anatomy.predicted[rows]), "prediction"
        fitted = np.linspace(anatomy.predicted[rows].min(), anatomy.predicted[rows].max(), 100)
        across = units(fitted)
    edges = units(fitted - anatomy.epsilon), units(fitted + anatomy.epsilon)
    band = ax.fill_between(across, *edges, color=colour_of(1), alpha=0.3, linewidth=0)
    (line,) = ax.plot(across, units(fitted), color=INK, linewidth=1.4, zorder=5)
    roles = _scatter(ax, anatomy, rows, np.column_stack([places, units(anatomy.targets[rows])]))
    add_legend(ax, [(line, "prediction"), (band, "tube"), *roles])
    label_axes(ax, name, clipped(anatomy.parts.target_name or "target"))
    return ax
