"""Sequence labelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._learning.structures.feature_dicts import has_named_features, named_rows
from widemargin._learning.structures.inputs import (
    Numbered,
    as_matrix,
    describe,
    offsets,
    output_of,
    read_outputs,
    row_arrays,
    sorted_labels,
    stack_rows,
    weighted_examples,
)
from widemargin._learning.structures.layout import NO_PAIRS, NO_TRUTH, Layout, count_matches
from widemargin._solvers.structured.examples import CHAIN, Examples

_MOST_LABELS = 4096
_MOST_PARTS = 2**30  # positions x labels in one sequence; parts are numbered in int32


@dataclass(frozen=True)
class Chain:
    """Sequence labelling: a label for each position, decoded by Viterbi's algorithm, with Hamming loss.

    A labelling scores the sum of each position's features times its label's weights, a bias for each label,
    a weight for each pair of neighbouring labels, and weights for the first and the last label.

    Each example in ``X`` is an array of shape (length, features), dense or sparse, or a list with a dict of
    features for each position. In a dict, ``"word": "cat"`` is the feature ``word:cat`` with the value 1,
    and ``"length": 3`` is the feature ``length`` with the value 3. Features not seen in training are
    ignored. Each example in ``y`` is a list of labels, which are strings or integers.

    Examples
    --------
    >>> from widemargin import StructuredSVM
    >>> from widemargin.structured import Chain
    >>> X = [[{"word": word} for word in text.split()] for text in ("we can fish", "the can rusts")]
    >>> y = [["PRON", "AUX", "VERB"], ["DET", "NOUN", "VERB"]]
    >>> StructuredSVM(Chain()).fit(X, y).predict([[{"word": "the"}, {"word": "can"}, {"word": "leaks"}]])
    [['DET', 'NOUN', 'VERB']]
    """

    def _prepare(self, inputs: list[Any], y: Any, weights: Floats, team: Team) -> tuple[Layout, Examples]:
        X, y = weighted_examples(inputs, y, weights)
        first = next(iter(X))
        columns: dict[str, int] | None = {} if has_named_features(X[first]) else None
        if columns is None:
            rows, lengths = _numeric_rows(X, _sequence(X[first], first).shape[1])
        else:
            rows, lengths = named_rows(X, columns, learn=True)
        _check_not_empty(X, lengths)
        outputs = {number: output_of(y, number, length, "labels") for number, length in zip(X, lengths, strict=True)}
        classes = sorted_labels(outputs)
        if len(classes) > _MOST_LABELS:
            raise ValueError(f"y has {len(classes):,} distinct labels. Chain takes at most {_MOST_LABELS:,}.")
        layout = ChainLayout(classes, rows.shape[1], columns)
        truth = np.searchsorted(classes, [label for output in outputs.values() for label in output])
        return layout, layout.assemble(X, rows, lengths)._replace(truth=truth.astype(np.int32))


@dataclass(frozen=True)
class ChainLayout(Layout):
    classes: Array
    n_features: int
    columns: dict[str, int] | None  # of named features

    def __post_init__(self) -> None:
        if not len(self.classes) or (self.columns and set(self.columns.values()) != set(range(self.n_features))):
            raise ValueError("The model is damaged: its labels or its features' columns are missing.")

    @property
    def n_weights(self) -> int:
        return (len(self.classes) + self.n_features + 3) * len(self.classes)

    def name_weights(self, w: Floats) -> dict[str, Floats]:
        table, count = w.reshape(-1, len(self.classes)), len(self.classes)
        return {
            "features": table[2 + count : -1].T,
            "bias": table[-1],
            "start": table[0],
            "end": table[1],
            "transitions": table[2 : 2 + count],
        }

    def encode(self, X: Numbered, team: Team) -> Examples:
        if self.columns is None:
            rows, lengths = _numeric_rows(X, self.n_features)
        else:
            rows, lengths = named_rows(X, self.columns, learn=False)
        _check_not_empty(X, lengths)
        return self.assemble(X, rows, lengths)

    def assemble(self, X: Numbered, rows: Matrix, lengths: list[int]) -> Examples:
        width, starts = len(self.classes), offsets(lengths)
        if max(lengths) * width > _MOST_PARTS:
            raise ValueError(
                f"X[{list(X)[np.argmax(lengths)]}] has {max(lengths):,} positions. With {width} labels the "
                f"most is {_MOST_PARTS // width:,}. Cut it into shorter sequences."
            )
        arrays = row_arrays(rows, starts, X, bias=True)
        return Examples(CHAIN, width, (2 + width) * width, *arrays, starts, starts, NO_TRUTH, NO_PAIRS)

    def predict(self, X: list[Any], w: Floats, team: Team) -> list[list[Any]]:
        return self.best_sequences(X, w, team, self.classes)

    def count_right(self, predicted: list[list[Any]], y: Any) -> Ints:
        y = read_outputs(y, len(predicted))
        pairs = zip(y, predicted, strict=True)
        outputs = {number: output_of(y, number, len(labels), "labels") for number, labels in pairs}
        if (sorted_labels(outputs).dtype.kind == "U") != (self.classes.dtype.kind == "U"):
            raise ValueError(f"The labels in y are not of the type of those in training, such as {self.classes[0]}.")
        return count_matches(predicted, list(outputs.values()))


def _check_not_empty(X: Numbered, lengths: list[int]) -> None:
    if 0 in lengths:
        raise ValueError(f"X[{list(X)[lengths.index(0)]}] is an empty sequence. Leave it out.")


def _sequence(x: Any, number: int) -> Matrix:
    if type(x) is not np.ndarray and has_named_features(x):
        raise ValueError(f"X[{number}] has named features, but the first training example is an array.")
    if isinstance(x, str | Mapping):
        raise ValueError(f"X[{number}] must be a list of feature dicts, or an array. Got {describe(x)}.")
    x = as_matrix(x, number)
    _check_not_empty({number: x}, list(x.shape[:1]))
    if x.ndim != 2:
        raise ValueError(
            f"X[{number}] has shape {x.shape}. X must be a list of sequences, each of shape (length, features)."
        )
    return x


def _numeric_rows(X: Numbered, n_features: int) -> tuple[Matrix, list[int]]:
    blocks = {number: _sequence(x, number) for number, x in X.items()}
    return stack_rows(blocks, n_features), [block.shape[0] for block in blocks.values()]
