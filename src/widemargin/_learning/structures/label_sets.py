"""Multi-label classification with pairwise interactions."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import rel_entr

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._learning.structures.inputs import as_list, check_count, describe, row_arrays, sorted_labels, stack_rows
from widemargin._learning.structures.layout import NO_PAIRS, NO_TRUTH, Layout
from widemargin._solvers.structured.examples import ALL_PAIRS, FOREST, Examples

# Decoding with all pairs may score every one of the 2**labels sets.
_USUAL_ALL_PAIRS, _MOST_ALL_PAIRS = 16, 22
_MOST_IN_TREE = 4096  # choosing the tree takes memory for every pair


@dataclass(frozen=True)
class MultiLabel:
    """Label sets, with a weight for each pair of labels that are on together. Decoding is exact.

    The loss counts the labels that are wrongly on or off. ``X`` is a matrix with a row for each example,
    dense or sparse. ``y`` is a matrix of 0 and 1 with a column for each label, or a list of sets of labels;
    ``predict`` answers in the same form.

    Parameters
    ----------
    pairs : {"auto", "all", "tree", "none"}, default="auto"
        Which labels interact. "all" takes at most 22 labels. "tree" is the spanning tree of the labels with
        the most mutual information in training. "auto" is "all" for up to 16 labels, and "tree" beyond.

    Examples
    --------
    >>> from widemargin import StructuredSVM
    >>> from widemargin.structured import MultiLabel
    >>> X = [[2, 0], [0, 2], [2, 2], [0, 0]]
    >>> StructuredSVM(MultiLabel(), C=10).fit(X, [[1, 0], [0, 1], [1, 1], [0, 0]]).predict([[3, 0], [3, 3]])
    array([[1, 0],
           [1, 1]])
    """

    pairs: str = "auto"

    def _prepare(self, X: Matrix, y: Any, weights: Floats, team: Team) -> tuple[Layout, Examples]:
        if self.pairs not in ("auto", "all", "tree", "none"):
            raise ValueError(f"pairs must be 'auto', 'all', 'tree' or 'none'. Got {self.pairs!r}.")
        y, kept = _read_label_sets(y, X.shape[0]), np.flatnonzero(weights)
        as_sets = isinstance(y, list)
        if as_sets:
            classes = sorted_labels({number: y[number] for number in kept.tolist()})
            y = _indicators(y, classes)
        else:
            classes = np.arange(y.shape[1])
        if not len(classes):
            raise ValueError("y has no labels. At least one example must have one.")
        y, count = y[kept], len(classes)
        exhaustive = self.pairs == "all" or (self.pairs == "auto" and count <= _USUAL_ALL_PAIRS)
        if exhaustive and count > _MOST_ALL_PAIRS:
            raise ValueError(f"y has {count} labels, and pairs='all' takes at most {_MOST_ALL_PAIRS}. Use 'tree'.")
        tree = None if exhaustive else NO_PAIRS if self.pairs == "none" else _chow_liu_tree(y, weights[kept])
        layout = LabelSetLayout(classes, as_sets, X.shape[1], tree)
        return layout, layout.encode_rows(X if len(kept) == len(weights) else X[kept], kept)._replace(truth=y.ravel())


@dataclass(frozen=True)
class LabelSetLayout(Layout):
    classes: Array
    as_sets: bool  # whether outputs are sets of labels, or rows of 0 and 1
    n_features: int
    tree: Ints | None  # (child, parent) pairs, or None for all pairs

    def __post_init__(self) -> None:
        count, tree = len(self.classes), self.tree
        if tree is None:
            whole: Any = count <= _MOST_ALL_PAIRS
        else:
            whole = tree.dtype == np.int64 and tree.shape[1:] == (2,) and np.isin(tree, range(count)).all()
        if not (count and whole):
            raise ValueError("The model is damaged: its pairs do not match its labels.")

    @property
    def pairs(self) -> Ints:
        return np.argwhere(np.tri(len(self.classes), k=-1)).copy() if self.tree is None else self.tree.copy()

    @property
    def n_weights(self) -> int:
        return len(self.pairs) + (self.n_features + 1) * len(self.classes)

    def name_weights(self, w: Floats) -> dict[str, Floats]:
        pairs, count = self.pairs, len(self.classes)
        table, interactions = w[len(pairs) :].reshape(-1, count), np.zeros((count, count))
        interactions[pairs[:, 0], pairs[:, 1]] = w[: len(pairs)]
        return {"features": table[:-1].T, "bias": table[-1], "pairs": interactions + interactions.T}

    def encode(self, X: Matrix, team: Team) -> Examples:
        return self.encode_rows(X, np.arange(X.shape[0]))

    def encode_rows(self, X: Matrix, numbers: Ints) -> Examples:
        step = X.shape[0] if sp.issparse(X) else 256
        rows = stack_rows({at: X[at : at + step] for at in range(0, X.shape[0], step)}, self.n_features)
        first_row, width, pairs = np.arange(X.shape[0] + 1), len(self.classes), self.pairs
        arrays = row_arrays(rows, first_row, numbers, bias=True)
        kind = ALL_PAIRS if self.tree is None else FOREST
        return Examples(kind, width, len(pairs), *arrays, first_row, first_row * width, NO_TRUTH, pairs)

    def predict(self, X: Matrix, w: Floats, team: Team) -> Ints | list[set[Any]]:
        on = self.best_labels(X, w, team)[0].reshape(X.shape[0], -1)
        return [set(self.classes[row].tolist()) for row in on > 0] if self.as_sets else on.astype(np.int64)

    def count_right(self, predicted: Any, y: Any) -> Ints:
        y = _read_label_sets(y, len(predicted))
        if self.as_sets != isinstance(y, list) or not (self.as_sets or y.shape == predicted.shape):
            form = "a list of sets" if self.as_sets else f"a matrix with {len(self.classes)} columns"
            raise ValueError(f"y must be {form}, as it was in training.")
        right = list(map(set.__eq__, predicted, y)) if self.as_sets else (predicted == y).all(axis=1)
        return np.column_stack([right, np.ones(len(y), np.int64)])


def _read_label_sets(y: Any, count: int) -> Any:
    """y as a list of sets, or as an int32 matrix of 0 and 1."""
    wanted = "y must be a matrix of 0 and 1 with a column for each label, or a list of sets of labels"
    if sp.issparse(y):
        y = y.toarray()
    elif getattr(y, "ndim", 1) == 1 and not hasattr(y, "columns"):
        y = as_list(y, "y", "label sets")
        for number, row in enumerate(y):
            if isinstance(row, str) or not np.iterable(row):
                raise ValueError(f"y[{number}] is {describe(row)}, but {wanted}.")
        if any(isinstance(row, Set) or isinstance(next(iter(row), None), str) for row in y):
            check_count(count, len(y))
            return list(map(set, y))
        for number, row in enumerate(y):
            if len(row) != len(y[0]):
                raise ValueError(f"y[{number}] has {len(row)} values and y[0] has {len(y[0])}, but {wanted}.")
    y = np.asarray(y)
    if y.ndim != 2:
        raise ValueError(f"y has shape {y.shape}, but {wanted}.")
    check_count(count, len(y))
    # Objects are looked up one by one, because comparing pandas' NA gives neither True nor False.
    valid = np.vectorize({0, 1}.__contains__, [bool])(y) if y.dtype == object else (y == 0) | (y == 1)
    if (wrong := np.argwhere(~valid)).size:
        raise ValueError(f"y[{wrong[0, 0]}] has the value {y[tuple(wrong[0])]}, but {wanted}.")
    return np.ascontiguousarray(y, np.int32)


def _indicators(sets: list[set[Any]], classes: Array) -> Ints:
    columns = {label: column for column, label in enumerate(classes.tolist())}
    on = np.zeros((len(sets), len(classes)), np.int32)
    for row, labels in zip(on, sets, strict=True):
        row[[columns[label] for label in labels if label in columns]] = 1
    return on


def _chow_liu_tree(y: Ints, weights: Floats) -> Ints:
    """The spanning tree with the most mutual information, as (child, parent) pairs from the leaves up."""
    if y.shape[1] > _MOST_IN_TREE:
        raise ValueError(f"y has {y.shape[1]:,} labels, and a tree takes at most {_MOST_IN_TREE:,}. Use pairs='none'.")
    on = sp.csr_array(y)
    both = (on.T @ on.multiply(weights[:, None])).toarray() / weights.sum()
    a, b = both.diagonal()[:, None], both.diagonal()
    cells = ((both, a, b), (a - both, a, 1 - b), (b - both, 1 - a, b), (1 - a - b + both, 1 - a, 1 - b))
    # Rounding can leave an empty cell just off zero, where rel_entr would be infinite.
    information = sum(rel_entr(np.maximum(joint, 0), np.maximum(p * q, 1e-30)) for joint, p, q in cells)
    # Mutual information is below 1 nat, so every edge has a positive cost. Rounded, so that ties stay ties.
    edges = minimum_spanning_tree(np.triu(1 - np.round(information, 12), 1))
    order, parents = breadth_first_order(edges, 0, directed=False)
    return np.column_stack([order[:0:-1], parents[order[:0:-1]]]).astype(np.int64)
