"""Users' own structures."""

import math
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, frozen
from widemargin._learning.structures.inputs import LARGEST_VALUE, Numbered, describe
from widemargin._solvers.structured.duals import Violator

_PROBES = 8


@runtime_checkable
class Structure(Protocol):
    """The four methods that a structure of your own needs. It need not inherit from this class.

    Inputs ``x`` and outputs ``y`` may be any objects. ``w`` is a read-only vector of weights, which changes
    between calls.

    Examples
    --------
    One of three classes, with a row of weights for each:

    >>> import numpy as np
    >>> from widemargin import StructuredSVM
    >>> class ThreeClasses:
    ...     def joint_features(self, x, y):
    ...         return np.outer(np.arange(3) == y, x).ravel()
    ...     def loss(self, y_true, y):
    ...         return float(y != y_true)
    ...     def decode(self, x, w):
    ...         return int(np.argmax(w.reshape(3, -1) @ x))
    ...     def loss_augmented_decode(self, x, y_true, w):
    ...         return int(np.argmax(w.reshape(3, -1) @ x + (np.arange(3) != y_true)))
    >>> StructuredSVM(ThreeClasses()).fit([[1, 0], [0, 1], [-1, -1]], [0, 1, 2]).predict([[0, 2]])
    [1]
    """

    def joint_features(self, x: Any, y: Any) -> Any:
        """A vector, dense or sparse, of the same length for every x and y. ``w @`` it is y's score."""

    def loss(self, y_true: Any, y: Any) -> float:
        """The cost of answering ``y``: at least 0, and 0 for ``y_true`` itself."""

    def decode(self, x: Any, w: Floats) -> Any:
        """The y with the highest score."""

    def loss_augmented_decode(self, x: Any, y_true: Any, w: Floats) -> Any:
        """The y with the highest score plus ``loss(y_true, y)``."""


class Miss(NamedTuple):
    """A decoder, and an example on which it did not return the best output."""

    method: str
    number: int


class OwnExamples:
    """Training examples of a user's structure, whose every answer is checked before the learner sees it."""

    def __init__(self, structure: Structure, X: Numbered, y: Numbered) -> None:
        self._structure, self._X, self._y = structure, X, y
        self.numbers = list(X)
        self.n_weights = 0
        self._true_features = [self._features(number, y[number]) for number in X]
        for number in X:
            if loss := self._loss(number, y[number]):
                raise ValueError(f"loss(y[{number}], y[{number}]) is {loss}. A true output's loss must be 0.")

    def worst_violator(self, example: int, w: Floats) -> Violator:
        number = self.numbers[example]
        output = self._call("loss_augmented_decode", number, self._X[number], self._y[number], w)
        indices, values = self._features(number, output)
        true_indices, true_values = self._true_features[example]
        # Features that the two outputs share cancel, and take no memory.
        indices, values = np.concatenate([indices, true_indices]), np.concatenate([values, -true_values])
        if self.n_weights > 16 * len(indices):
            distinct, places = np.unique(indices, return_inverse=True)
        else:
            distinct, places = np.arange(self.n_weights), indices
        sums = np.bincount(places, values, len(distinct))
        differing = sums.nonzero()
        return Violator(self._loss(number, output), distinct[differing], sums[differing])

    def find_miss(self) -> Miss | None:
        """Try both decoders on a few examples, against each other's answers for other weights.

        Training alone can converge with a decoder that leaves out the loss, to a model with no margin.
        """
        size = max(np.abs(values).sum() for _, values in self._true_features) or 1.0
        drawn = np.random.default_rng(0).standard_normal(self.n_weights) / size
        trials = [frozen(scale * drawn) for scale in (1e-2, -1e-2, 10)]  # the loss decides, and then the score
        for number in self.numbers[:: -(-len(self.numbers) // _PROBES)]:
            x, y = self._X[number], self._y[number]
            outputs = [self._call("decode", number, x, w) for w in trials]
            outputs += [self._call("loss_augmented_decode", number, x, y, w) for w in trials]
            features = [self._features(number, output) for output in outputs]
            losses = np.array([self._loss(number, output) for output in outputs])
            for trial, w in enumerate(trials):
                scores = np.array([w[indices] @ values for indices, values in features])
                for method, values, own in (
                    ("decode", scores, trial),
                    ("loss_augmented_decode", scores + losses, len(trials) + trial),
                ):
                    if values[own] < values.max() - 1e-4 * (1 + np.abs(values).max()):
                        return Miss(method, number)
        return None

    def _call(self, method: str, number: int, *arguments: Any) -> Any:
        try:
            return getattr(self._structure, method)(*arguments)
        except Exception as error:
            error.add_note(f"This came from the structure's {method}, on example {number}.")
            raise

    def _loss(self, number: int, output: Any) -> float:
        loss = self._call("loss", number, self._y[number], output)
        if not (isinstance(loss, float | int | np.number | np.bool_) and 0 <= loss < math.inf):
            raise ValueError(f"On example {number}, loss returned {describe(loss)}, not a finite number of at least 0.")
        return float(loss)

    def _features(self, number: int, output: Any) -> tuple[Ints, Floats]:
        vector = self._call("joint_features", number, self._X[number], output)
        if sp.issparse(vector):
            vector = vector.tocoo()
            shape = vector.shape[1:] if vector.shape[:-1] == (1,) else vector.shape
            indices, values = vector.coords[-1], vector.data.astype(np.float64)
        else:
            vector = np.asarray(vector, np.float64)
            shape, indices = vector.shape, np.flatnonzero(vector)
            values = vector.take(indices)
        if len(shape) != 1 or not shape[0] or self.n_weights not in (0, shape[0]):
            wanted = f"length {self.n_weights}, as before" if self.n_weights else "one fixed length"
            raise ValueError(
                f"On example {number}, joint_features returned shape {vector.shape}, not a vector of {wanted}."
            )
        self.n_weights = shape[0]
        if not np.abs(values).max(initial=0) < LARGEST_VALUE:
            raise ValueError(f"On example {number}, joint_features returned NaN, or a value beyond {LARGEST_VALUE:g}.")
        return indices, values
