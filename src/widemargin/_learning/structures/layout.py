"""What a built-in structure learns from the training data besides its weights."""

from abc import ABC, abstractmethod
from itertools import islice, pairwise
from typing import Any

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.threads import Team
from widemargin._solvers.structured.examples import SPARE, Examples
from widemargin._solvers.structured.inference import decode_all

NO_TRUTH = np.empty(0, np.int32)
NO_PAIRS = np.empty((0, 2), np.int64)

_BATCH = 256  # examples encoded at once in prediction, which bounds its memory


class Layout(ABC):
    """The meaning of each weight: labels, features and pairs. Subclasses are frozen dataclasses of data."""

    @property
    @abstractmethod
    def n_weights(self) -> int: ...

    @abstractmethod
    def name_weights(self, w: Floats) -> dict[str, Floats]:
        """The weights, by what they stand for."""

    @abstractmethod
    def encode(self, X: Any, team: Team) -> Examples:
        """Inputs in the learner's form, without true labels."""

    @abstractmethod
    def predict(self, X: Any, w: Floats, team: Team) -> Any: ...

    @abstractmethod
    def count_right(self, predicted: Any, y: Any) -> Ints:
        """For each example, how many of the things that ``score`` counts are right, and how many there are."""

    def best_labels(self, X: Any, w: Floats, team: Team) -> tuple[Ints, Ints]:
        """All the examples' labels, end to end, and where each example's start."""
        if w.shape != (self.n_weights + SPARE,) or w.dtype != np.float64:
            raise ValueError("The model is damaged: its weights do not match its features and labels.")
        examples = self.encode(X, team)
        return decode_all(examples, w, team)[0], examples.first_label

    def best_sequences(self, X: list[Any], w: Floats, team: Team, names: Array | None = None) -> list[list[Any]]:
        """Each example's labels, or their ``names``."""
        sequences, items = [], enumerate(X)
        while batch := dict(islice(items, _BATCH)):
            labels, starts = self.best_labels(batch, w, team)
            listed = (labels if names is None else names.astype(object)[labels]).tolist()
            sequences += [listed[start:stop] for start, stop in pairwise(starts.tolist())]
        return sequences


def count_matches(predicted: list[Any], outputs: list[Any]) -> Ints:
    pairs = zip(predicted, outputs, strict=True)
    return np.array([(sum(a == b for a, b in zip(*pair, strict=True)), len(pair[0])) for pair in pairs])
