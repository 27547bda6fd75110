"""What a search found: the map of C and gamma, and the path along C."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Rectangle

from widemargin._insight.palette import ALARM, INK, colour_of
from widemargin._insight.parts import Parts
from widemargin._insight.plots.style import add_legend, label_axes
from widemargin._insight.wording import figure


class Point(NamedTuple):
    C: float
    line: float | str  # gamma, or "linear"
    score: float
    support: float


def scored_points(parts: Parts) -> list[Point]:
    """The chosen point, and then the best at each other C and gamma. Names may have a pipeline's prefix."""
    if (results := parts.results) is None:
        raise ValueError("This picture needs a fitted search: SVCCV, SVRCV, GridSearchCV or a tuned TableModel.")
    scores = results.get("mean_test_score", ())
    best: dict[tuple[float, float | str], Point] = {}
    tried = [{name.rpartition("__")[2]: value for name, value in each.items()} for each in results["params"]]
    # A search may prefer a simpler model to the one that scored highest.
    own = parts.estimator.get_params()
    others = [any(own.get(name, value) != value for name, value in settings.items()) for settings in tried]
    for at in np.lexsort([np.negative(scores), others[: len(scores)]]):
        settings = tried[at]
        if "C" in settings and math.isfinite(scores[at]):
            line = "linear" if settings.get("kernel") == "linear" else settings.get("gamma", "")
            support = results["mean_n_support"][at] if "mean_n_support" in results else math.nan
            best.setdefault((settings["C"], line), Point(settings["C"], line, scores[at], support))
    if not best:
        raise ValueError("The search has no single score for any value of C, so there is nothing to draw.")
    return list(best.values())


def _name(value: float | str) -> str:
    return value if isinstance(value, str) else figure(value, 2)


def _mark(axis: Axis, places: Sequence[float], values: Sequence[float | str]) -> None:
    """Ticks at the values that were tried, thinned to a dozen."""
    step = -(-len(values) // 12)
    axis.set_ticks(list(places[::step]), [_name(value) for value in values[::step]], fontsize="small")


def heatmap(points: list[Point], ax: Axes) -> Axes:
    Cs = sorted({point.C for point in points})
    lines = sorted({point.line for point in points}, key=lambda line: (not isinstance(line, str), line))
    cells = np.full((len(lines), len(Cs)), np.nan)
    for point in points:
        cells[lines.index(point.line), Cs.index(point.C)] = point.score
    # A few hopeless corners would otherwise take up all the colours.
    low, high = np.nanpercentile(cells, [15, 100])
    mesh = ax.pcolormesh(range(len(Cs)), range(len(lines)), cells, vmin=low, vmax=high, edgecolors="white", lw=0.5)
    extend = "min" if np.nanmin(cells) < low else "neither"
    ax.figure.colorbar(mesh, ax=ax, label="cross-validated score", extend=extend).outline.set_visible(False)
    for point in points if len(Cs) <= 11 and len(lines) <= 14 else []:
        ink = INK if point.score > (low + high) / 2 else "white"
        place = Cs.index(point.C), lines.index(point.line)
        ax.text(*place, figure(point.score), color=ink, fontsize=6.5, ha="center", va="center")
    corner = Cs.index(points[0].C) - 0.5, lines.index(points[0].line) - 0.5
    chosen = ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=ALARM, linewidth=2, clip_on=False, zorder=5))
    _mark(ax.xaxis, range(len(Cs)), Cs)
    _mark(ax.yaxis, range(len(lines)), lines)
    add_legend(ax, [(chosen, "chosen")])
    label_axes(ax, "C", "gamma")
    return ax


def c_curve(points: list[Point], ax: Axes) -> Axes:
    best = points[0]
    Cs, _, scores, supports = zip(*sorted(point for point in points if point.line == best.line), strict=True)
    entries: list[tuple[Any, str]] = [(ax.semilogx(Cs, scores, "o-", color=colour_of(0))[0], "score")]
    at = ", with the linear kernel" if best.line == "linear" else f", at gamma = {_name(best.line)}" * bool(best.line)
    label_axes(ax, f"C{at}", "cross-validated score")
    _mark(ax.xaxis, Cs, Cs)
    ax.minorticks_off()
    if np.isfinite(supports).any():
        twin = ax.twinx()
        entries.append((twin.plot(Cs, supports, "s--", color=colour_of(1))[0], "support vectors"))
        twin.set(ylabel="support vectors", ylim=(0, 1.05 * np.nanmax(supports) or 1))
        twin.spines["top"].set_visible(False)
    add_legend(ax, [*entries, (ax.axvline(best.C, color=ALARM, linewidth=1, linestyle=":"), "chosen")])
    return ax
