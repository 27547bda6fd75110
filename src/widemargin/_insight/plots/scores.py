"""How the scores fall, whether the probabilities can be believed, and what made up one score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin._compute.arrays import sample_rows
from widemargin._files.tables.target import REGRESSION
from widemargin._insight.diagnosis.anatomy import Anatomy
from widemargin._insight.explanation import Explanation
from widemargin._insight.palette import INK, MUTED, colour_of
from widemargin._insight.parts import Examples, Parts
from widemargin._insight.plots.style import MOST_IN_LEGEND, add_legend, label_axes, literal
from widemargin._insight.wording import clipped, figure

_CALIBRATION_ROWS, _BINS = 20_000, 10


def distribution(anatomy: Anatomy, ax: Axes) -> Axes:
    classes, labels, units = anatomy.machines.classes, anatomy.labels, anatomy.parts.in_target_units
    values, name, edges, edge = anatomy.scores.min(axis=1), "score", [], "margin"
    if anatomy.task == REGRESSION:
        values, name = units(anatomy.targets) - units(anatomy.predicted), "target less prediction"
        edges, edge = [-anatomy.widths[0] / 2, anatomy.widths[0] / 2], "tube"
    elif len(classes) == 2:
        values, edges = values * (2 * labels - 1), [-1, 1]
    elif classes:
        name, edges = "score against the closest rival class", [1]
    low, high = np.percentile(values, [0.1, 99.9])
    # Zero is an edge: a bin across the boundary would show overlap where there is none.
    step = (high - low) / np.clip(3 * len(values) ** (1 / 3), 10, 50) if high - low > 1e-9 * abs(high) else 1.0
    bins = step * np.arange(np.floor(low / step), np.floor(high / step) + 2)
    names = classes if 0 < len(classes) <= MOST_IN_LEGEND else ["rows"]
    entries: list[tuple[Any, Any]] = []
    below = np.zeros(len(bins) - 1)
    for label, each in enumerate(names):
        counts = np.histogram((values[labels == label] if len(names) > 1 else values).clip(low, high), bins)[0]
        entries.append(
            (ax.stairs(below + counts, bins, baseline=below, fill=True, color=colour_of(label), alpha=0.65), each)
        )
        below = below + counts * (len(names) > 2)
    if anatomy.task != REGRESSION:
        entries.append((ax.axvline(0, color=INK, linewidth=1.4), "boundary"))
    entries += [(ax.axvline(at, color=MUTED, linewidth=1, linestyle="--"), edge) for at in edges][:1]
    add_legend(ax, entries)
    label_axes(ax, name, "rows")
    return ax


def calibration(parts: Parts, examples: Examples, ax: Axes) -> Axes:
    if not hasattr(estimator := parts.core(), "predict_proba"):
        raise ValueError("This model gives no probabilities. Fit an SVC or NuSVC with probability=True.")
    rows = sample_rows(len(examples.targets), _CALIBRATION_ROWS)
    chances = estimator.predict_proba(
        examples.features if len(rows) == len(examples.targets) else examples.features[rows]
    )
    two = chances.shape[1] == 2
    answers = np.ones(len(rows), np.int64) if two else chances.argmax(axis=1)
    said, came = chances[np.arange(len(rows)), answers], answers == examples.targets[rows]
    bins = np.unique(np.minimum(said * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
    counts = np.bincount(bins)
    said, came = np.bincount(bins, said) / counts, np.bincount(bins, came) / counts
    # Wilson's interval, at two standard errors
    middle = (came * counts + 2) / (counts + 4)
    reach = 2 * np.sqrt(counts * came * (1 - came) + 1) / (counts + 4)
    (ideal,) = ax.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle="--")
    ranges = ax.vlines(said, middle - reach, middle + reach, color=colour_of(0), alpha=0.3, linewidth=4)
    (line,) = ax.plot(said, came, "o-", color=colour_of(0))
    add_legend(ax, [(line, "this model"), (ranges, "95% interval"), (ideal, "perfect")])
    what = f"'{clipped(estimator.classes_[1])}'" if two else "the predicted class"
    label_axes(ax, f"probability given to {what}", "share of rows for which it was true")
    return ax


def bars(ax: Axes, lines: Sequence[tuple[str, float]], colours: Sequence[str], across: str) -> Axes:
    names, values = zip(*lines, strict=True)
    drawn = ax.barh(range(len(names)), values, color=colours, height=0.7)
    ax.bar_label(drawn, [figure(value) for value in values], padding=3, fontsize="small", color=INK)
    ax.set_yticks(range(len(names)), names, **literal(names))
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.use_sticky_edges = min(values) >= 0
    ax.margins(x=0.2, y=0.02)
    ax.invert_yaxis()
    ax.tick_params(axis="y", length=0)
    label_axes(ax, across, "")
    ax.spines["left"].set_visible(False)
    return ax


def contributions(why: Explanation, ax: Axes) -> Axes:
    if not why.contributions:
        raise ValueError("A precomputed or callable kernel has no columns to draw contributions for.")
    lines, across = why.leading(), "change from the average row's prediction"
    if why.toward is not None:
        across = f"\u2190 {clipped(why.away, 22)}      push on the score      {clipped(why.toward, 22)} \u2192"
    return bars(ax, lines, [colour_of(int(share > 0)) for _, share in lines], across)
