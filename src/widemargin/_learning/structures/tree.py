"""Dependency parsing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.threads import Team
from widemargin._learning.structures.arcs import UNSEEN, Sentences, arc_rows, build_table, parse_templates
from widemargin._learning.structures.feature_dicts import has_named_features
from widemargin._learning.structures.inputs import (
    Numbered,
    as_list,
    as_matrix,
    describe,
    offsets,
    output_of,
    read_outputs,
    row_arrays,
    stack_rows,
    weighted_examples,
)
from widemargin._learning.structures.layout import NO_PAIRS, NO_TRUTH, Layout, count_matches
from widemargin._solvers.structured.examples import TREE, Examples

_MOST_WORDS = 1000  # a sentence's arcs, and so its memory, grow with the square of its length

# After McDonald, Crammer and Pereira (2005): each end alone, both ends, and the tags between and around them.
ARC_TEMPLATES = (
    "head.word head.tag",
    "head.word",
    "head.tag",
    "dep.word dep.tag",
    "dep.word",
    "dep.tag",
    "head.word head.tag dep.word dep.tag",
    "head.tag dep.word dep.tag",
    "head.word head.tag dep.tag",
    "head.word dep.word",
    "head.tag dep.tag",
    "head.tag between.tag dep.tag",
    "head.tag head+1.tag dep-1.tag dep.tag",
    "head-1.tag head.tag dep-1.tag dep.tag",
    "head.tag head+1.tag dep.tag dep+1.tag",
    "head-1.tag head.tag dep.tag dep+1.tag",
    "head-1.tag head.tag dep.tag",
    "head.tag head+1.tag dep.tag",
    "head.tag dep-1.tag dep.tag",
    "head.tag dep.tag dep+1.tag",
)


@dataclass(frozen=True)
class DependencyTree:
    """Dependency parsing: a head for each word, such that the arcs form a tree with one root.

    A tree scores the sum of its arcs' scores. Decoding is exact, and arcs may cross. The loss counts the
    words with a wrong head.

    Each example in ``X`` is a list with a dict of attributes for each word, from which ``templates`` make the
    arcs' features. Or give those features yourself, as an array of shape (words, words + 1, features) whose
    ``[word, head]`` describes that arc, or as a sparse matrix of the same rows in the same order.
    Each example in ``y`` lists the words' heads as CoNLL-U does: words count from 1, and 0 is the root.

    Parameters
    ----------
    templates : sequence of str, default=ARC_TEMPLATES
        Each is a conjunction of terms: ``head.NAME`` and ``dep.NAME`` are attributes of the arc's two words,
        ``head-1.NAME`` or ``dep+2.NAME`` those of their neighbours, and ``between.NAME`` each distinct value
        between the two. Every template is joined once with the arc's direction, and once with its direction
        and length. The defaults use the attributes ``word`` and ``tag``.

    Examples
    --------
    >>> from widemargin import StructuredSVM
    >>> from widemargin.structured import DependencyTree
    >>> def words(text):
    ...     return [dict(zip(("word", "tag"), token.split("/"))) for token in text.split()]
    >>> X = [words("the/DET dog/NOUN barks/VERB"), words("cats/NOUN chase/VERB a/DET mouse/NOUN")]
    >>> parser = StructuredSVM(DependencyTree()).fit(X, [[2, 3, 0], [2, 0, 4, 2]])
    >>> parser.predict([words("a/DET bird/NOUN sings/VERB")])
    [[2, 3, 0]]
    """

    templates: Sequence[str] = ARC_TEMPLATES

    def __repr__(self) -> str:
        own = "" if self.templates == ARC_TEMPLATES else f"templates={self.templates!r}"
        return f"DependencyTree({own})"

    def _prepare(self, inputs: list[Any], y: Any, weights: Floats, team: Team) -> tuple[Layout, Examples]:
        X, y = weighted_examples(inputs, y, weights)
        first = next(iter(X))
        layout: _TreeLayout
        if has_named_features(X[first]):
            attributes, templates = parse_templates(self.templates)
            values: dict[str, dict[str, int]] = {attribute: {} for attribute in attributes}
            sentences = _read_sentences(X, values, learn=True)
            truth = _true_heads(y, np.diff(sentences.starts))
            layout = TemplateTreeLayout(list(self.templates), values, build_table(templates, sentences, truth))
            examples = layout.encode_sentences(sentences, team)
        else:
            layout = ArrayTreeLayout(_arc_matrix(X[first], first)[0].shape[1])
            examples = layout.encode(X, team)
            truth = _true_heads(y, np.diff(examples.first_label))
        return layout, examples._replace(truth=truth)


class _TreeLayout(Layout):
    def name_weights(self, w: Floats) -> dict[str, Floats]:
        return {"features": w}

    def predict(self, X: list[Any], w: Floats, team: Team) -> list[list[int]]:
        return self.best_sequences(X, w, team)

    def count_right(self, predicted: list[list[int]], y: Any) -> Ints:
        y = read_outputs(y, len(predicted))
        pairs = zip(y, predicted, strict=True)
        return count_matches(predicted, [_checked_tree(y, number, len(heads)) for number, heads in pairs])


@dataclass(frozen=True)
class TemplateTreeLayout(_TreeLayout):
    templates: list[str]
    values: dict[str, dict[str, int]]  # for each attribute, the number of each of its values
    table: Array  # of the features' hashes

    def __post_init__(self) -> None:
        whole = self.table.dtype == np.uint64 and self.table.ndim == 1 and len(self.table)
        if not whole or parse_templates(self.templates)[0] != list(self.values):
            raise ValueError("The model is damaged: its templates, attributes and features do not match.")

    @property
    def n_weights(self) -> int:
        return len(self.table)

    def encode(self, X: Numbered, team: Team) -> Examples:
        return self.encode_sentences(_read_sentences(X, self.values, learn=False), team)

    def encode_sentences(self, sentences: Sentences, team: Team) -> Examples:
        indptr, indices = arc_rows(parse_templates(self.templates)[1], self.table, sentences, team)
        lengths, ones = np.diff(sentences.starts), np.empty(0)
        first_row = offsets(lengths * (lengths + 1))
        return Examples(TREE, 1, 0, indptr, indices, ones, first_row, sentences.starts, NO_TRUTH, NO_PAIRS)


@dataclass(frozen=True)
class ArrayTreeLayout(_TreeLayout):
    n_features: int

    @property
    def n_weights(self) -> int:
        return self.n_features

    def encode(self, X: Numbered, team: Team) -> Examples:
        blocks, lengths = zip(*(_arc_matrix(x, number) for number, x in X.items()), strict=True)
        first_row = offsets(block.shape[0] for block in blocks)
        arrays = row_arrays(stack_rows(dict(zip(X, blocks, strict=True)), self.n_features), first_row, X, bias=False)
        return Examples(TREE, 1, 0, *arrays, first_row, offsets(lengths), NO_TRUTH, NO_PAIRS)


def _check_length(length: int, number: int) -> None:
    if length == 0:
        raise ValueError(f"X[{number}] is an empty sentence. Leave it out.")
    if length > _MOST_WORDS:
        raise ValueError(f"X[{number}] has {length:,} words, and the most is {_MOST_WORDS:,}. Split it up.")


def _arc_matrix(x: Any, number: int) -> tuple[Any, int]:
    """A sentence's arc features with a row for each arc, and its number of words."""
    x = as_matrix(x, number)
    if x.ndim == 3 and x.shape[1] == x.shape[0] + 1:
        x = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
    length = math.isqrt(x.shape[0]) if x.ndim else -1
    _check_length(length, number)
    if x.ndim != 2 or x.shape[0] != length * (length + 1):
        raise ValueError(
            f"X[{number}] has shape {x.shape}. Arc features have shape (words, words + 1, features), or "
            "(words * (words + 1), features)."
        )
    return x, length


def _read_sentences(X: Numbered, values: dict[str, dict[str, int]], learn: bool) -> Sentences:
    """Number the words' attributes. With ``learn``, new values are added to ``values``."""
    codes, lengths = [], []
    for number, x in X.items():
        words = as_list(x, f"X[{number}]", "dicts, one for each word")
        _check_length(len(words), number)
        lengths.append(len(words))
        for position, word in enumerate(words, 1):
            for attribute, known in values.items():
                value = word.get(attribute) if isinstance(word, dict | Mapping) else None
                if value is None:
                    raise ValueError(
                        f"Word {position} of X[{number}] is {describe(word)}. The templates need a dict with "
                        f"{', '.join(map(repr, values))}."
                    )
                codes.append(known.setdefault(str(value), len(known)) if learn else known.get(str(value), UNSEEN))
    return Sentences(np.array(codes, np.int64).reshape(-1, len(values)), offsets(lengths))


def _checked_tree(y: Numbered, number: int, length: int) -> list[int]:
    heads, places = output_of(y, number, length, "heads"), range(length + 1)
    for word, head in enumerate(heads, 1):
        if not isinstance(head, int | float | np.number) or head not in places:
            raise ValueError(
                f"Word {word} of y[{number}] has the head {describe(head)}. A head is an integer: 0 for the "
                f"root, or a word from 1 to {length}."
            )
    heads = list(map(int, heads))
    if (roots := heads.count(0)) > 1:
        raise ValueError(f"y[{number}] has {roots} words whose head is 0. A tree has one root.")
    reached_from = [0] * (length + 1)
    for start in places[1:]:
        word = start
        while word and not reached_from[word]:
            reached_from[word], word = start, heads[word - 1]
        if word and reached_from[word] == start:
            raise ValueError(
                f"y[{number}] is not a tree: word {word} is on a cycle. Words count from 1, and 0 is the root."
            )
    return heads


def _true_heads(y: Numbered, lengths: Ints) -> Ints:
    trees = (_checked_tree(y, number, length) for number, length in zip(y, lengths.tolist(), strict=True))
    return np.array([head for heads in trees for head in heads], np.int32)
