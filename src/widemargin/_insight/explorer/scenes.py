"""The points that the explorer starts from: its presets, or a user's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from widemargin._compute.arrays import Floats, Ints, sample_rows
from widemargin._files.tables import target as targets
from widemargin._files.tables.table import Table, listed
from widemargin._insight.points import read_points
from widemargin._insight.wording import clipped

MOST_POINTS = 2000


@dataclass(frozen=True)
class Scene:
    """A regression has no labels: it predicts each point's height."""

    points: Floats
    labels: Ints | None
    hint: str
    kernel: str = "rbf"
    C: float = 1.0
    gamma: float = 0.5
    axes: tuple[str, str] = ("x0", "x1")
    classes: tuple[str, str] = ("blue", "orange")


def presets() -> dict[str, Scene]:
    random, sides = np.random.default_rng(3), np.repeat([0, 1], 20)
    apart = random.normal(0, 0.5, (40, 2)) + np.outer(2 * sides - 1, [1.4, 1.0])
    turns, halves = random.uniform(0, 2 * np.pi, 80), np.repeat([0, 1], 40)
    rings = np.column_stack([np.cos(turns), np.sin(turns)]) * random.normal(2.3 - 1.5 * halves, 0.2)[:, None]
    corners = np.tile([[1, 1], [-1, -1], [1, -1], [-1, 1]], (15, 1))
    along = np.sort(random.uniform(-3, 3, 50))
    wave = np.column_stack([along, 1.5 * np.sin(1.5 * along) + random.normal(0, 0.3, 50)])
    return {
        "separable": Scene(
            apart, sides, "Only the ringed points hold the boundary. Drag any other, and nothing moves.", "linear", 100
        ),
        "outlier": Scene(
            np.vstack([apart, [0.15, 0.3]]),
            np.append(sides, 0),
            "Lower C until the stray blue point's alpha hits it. Then the margin gives that point up, and widens.",
            "linear",
            100,
        ),
        "circles": Scene(rings, halves, "No line separates these. Lifted by the kernel, a flat plane does.", C=10),
        "XOR": Scene(
            1.4 * corners + random.normal(0, 0.45, corners.shape),
            (corners[:, 0] != corners[:, 1]).astype(np.int64),
            "The polynomial kernel adds the product of the two features, which is all that this needs.",
            "poly",
            10,
        ),
        "regression": Scene(
            wave,
            None,
            "Points inside the tube cost nothing. Widen it, and support vectors drop out.",
            C=10,
            axes=("x", "y"),
        ),
    }


def _two_classes(
    table: Table, target: str, wanted: Sequence[str], tell: Callable[[str], None]
) -> tuple[Ints, list[str]]:
    """Each row's class as 0 or 1, or -1 for any other, and the two names."""
    classes, codes = targets.read_classes(table, target)
    names = [str(name) for name in classes.tolist()]
    if len(names) < 2 or len(set(wanted) & set(names)) != len(wanted):
        raise ValueError(f"The explorer needs two different classes of {target!r}, which has {listed(names)}.")
    pair = [names.index(name) for name in wanted] or sorted(np.argsort(-np.bincount(codes[codes >= 0]))[:2].tolist())
    if len(names) > 2 and not wanted:
        tell(f"Showing the two commonest classes, {names[pair[0]]!r} and {names[pair[1]]!r}. --classes picks others.")
    return np.select([codes == pair[0], codes == pair[1]], [0, 1], -1), [clipped(names[at], 16) for at in pair]


def from_table(
    table: Table, target: str | None, columns: Sequence[str], classes: Sequence[str], tell: Callable[[str], None]
) -> Scene:
    """The table's numeric columns, standardised, and on their principal components if there are too many to draw."""
    X, names, target = read_points(table, target, columns)
    regression = not classes and targets.choose_task(table, target) == targets.REGRESSION
    y, pair = (targets.read_quantities(table, target), []) if regression else _two_classes(table, target, classes, tell)
    rows = np.flatnonzero(np.isfinite(X).all(axis=1) & (np.isfinite(y) if regression else y >= 0))
    rows, width = rows[sample_rows(len(rows), MOST_POINTS // 2)], 1 if regression else 2
    if len(rows) < 2:
        raise ValueError(f"{table.source} has fewer than two rows with a {target!r} and all of {listed(names)}.")
    tell(f"Showing {target!r} for {len(rows):,} of {len(table):,} rows, from {listed(names)}.")
    X, axes = scale(X[rows]), [f"{clipped(name)} (standardised)" for name in names]
    if len(names) > width:
        X, axes = PCA(width, random_state=0).fit_transform(X), ["principal component 1", "principal component 2"]
    hint = "Your data. Changes here are not saved."
    if regression:
        return Scene(
            np.column_stack([X, scale(y[rows])]), None, hint, axes=(axes[0], f"{clipped(target)} (standardised)")
        )
    return Scene(
        np.pad(X, ((0, 0), (0, 2 - X.shape[1]))),
        y[rows],
        hint,
        axes=(axes[0], [*axes, ""][1]),
        classes=(pair[0], pair[1]),
    )
