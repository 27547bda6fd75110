"""The structured SVM."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from widemargin._compute.arrays import Array, Floats, frozen
from widemargin._compute.threads import Team
from widemargin._estimators.conventions import all_or_nothing
from widemargin._estimators.convergence import monitor_for, warn_unless_converged
from widemargin._estimators.parameters import POSITIVE, Rule, check_parameters, keep_parameters
from widemargin._estimators.validation import check_fitted, check_rows, check_weights
from widemargin._learning.structures.inputs import as_list, read_outputs
from widemargin._learning.structures.label_sets import LabelSetLayout, MultiLabel
from widemargin._learning.structures.protocol import Structure
from widemargin._learning.structures.training import BuiltIn, train
from widemargin._solvers.structured.examples import SPARE

_STRUCTURE = Rule(
    lambda value: isinstance(value, BuiltIn | Structure) and not isinstance(value, type),
    "Chain(), DependencyTree(), MultiLabel(), or an object with the methods joint_features, loss, decode "
    "and loss_augmented_decode",
)


class StructuredSVM(BaseEstimator):
    """A support vector machine whose outputs are sequences, trees, label sets or structures of your own.

    It minimises ``|w|**2 / 2 + C * sum(slack)``. An example's slack is the most by which any output's score
    plus its loss exceeds the true output's score (margin rescaling).

    Parameters
    ----------
    structure : Chain, DependencyTree, MultiLabel or Structure
        The kind of output, from ``widemargin.structured``. It says what ``X`` and ``y`` hold.
    C : float, default=1.0
        The price of slack. Smaller values regularise more, and train faster.
    tol : float, default=0.01
        Stop when the duality gap is at most this share of the objective.
    max_iter : int, default=10000
        The most passes, or -1 for no limit. A pass decodes about as much as there is data.
    max_time : float, default=None
        The most seconds to train for. The gap is measured once more after that.
    random_state : int, RandomState or None, default=0
        Sets the order in which examples are visited. An integer repeats the fit exactly.
    n_jobs : int, default=None
        Threads for arc features, measuring the gap and prediction. None is all that are allowed. The
        result does not depend on it.
    verbose : bool, default=False
        Show the passes, objective and gap while training.

    Attributes
    ----------
    coef_ : ndarray of shape (n_weights,)
        The weights ``w``, read-only.
    weights_ : dict of ndarray
        A built-in structure's weights, by what they stand for.
    classes_ : ndarray
        The labels of a Chain or MultiLabel, in the order of their weights.
    feature_names_ : list of str
        The names of a Chain's features, if they came from dicts, in the order of their weights.
    objective_ : float
        The objective at ``coef_``.
    duality_gap_ : float
        The optimum is at least ``objective_ * (1 - duality_gap_)``.
    n_iter_ : int
        The passes made.

    Examples
    --------
    >>> from widemargin import StructuredSVM
    >>> from widemargin.structured import Chain
    >>> X = [[[1, 0], [0, 1]], [[0, 1], [0, 1], [1, 0]]]
    >>> model = StructuredSVM(Chain()).fit(X, [["a", "b"], ["b", "b", "a"]])
    >>> model.predict([[[1, 0], [0, 1], [0, 1]]])
    [['a', 'b', 'b']]
    >>> model.duality_gap_ <= 0.01
    True
    """

    structure: BuiltIn | Structure
    C: float
    tol: float
    random_state: Any
    n_jobs: int | None

    def __init__(
        self,
        structure: BuiltIn | Structure,
        C: float = 1.0,
        *,
        tol: float = 0.01,
        max_iter: int = 10_000,
        max_time: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A built-in structure's own have names such as ``structure__pairs``."""
        structure = params.get("structure", self.structure)
        if isinstance(structure, BuiltIn):  # it is frozen, so that models can share it
            nested = {name: f"structure__{name}" for name in vars(structure)}
            if changes := {name: params.pop(key) for name, key in nested.items() if key in params}:
                params["structure"] = replace(structure, **changes)
            if unknown := [key for key in params if key.startswith("structure__")]:
                raise ValueError(f"Invalid parameter {unknown[0]!r}. The structure's are {list(nested.values())}.")
        return super().set_params(**params)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from inputs ``X`` and their true outputs ``y``. A weight multiplies an example's slack."""
        check_parameters(self, structure=_STRUCTURE, C=POSITIVE)
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if isinstance(self.structure, MultiLabel):
            X = check_rows(self, X, fitting=True)
            count = X.shape[0]
        elif not (count := len(X := as_list(X, "X", "examples"))):
            raise ValueError("X has no examples. Give at least one.")
        weights = check_weights(sample_weight, count)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with monitor_for(self) as monitor:
            team = Team(self.n_jobs)
            training = train(self.structure, X, y, weights, float(self.C), self.tol, monitor, team, random)
        solution = training.solution
        self._layout, self._w = training.layout, solution.w
        self.objective_, self.duality_gap_, self.n_iter_ = solution.objective, solution.gap, solution.passes
        if training.miss is not None:
            warnings.warn(
                f"The structure's {training.miss.method} missed the best output of example {training.miss.number}. "
                "Check that decode maximises w @ joint_features, and loss_augmented_decode that plus the loss. "
                "Unless both are exact, predictions may be poor, and objective_ and duality_gap_ too low.",
                stacklevel=3,
            )
        warn_unless_converged(self, solution.status, solution.gap, "relative duality gap")
        return self

    def predict(self, X: Any) -> Any:
        """The output with the highest score for each input, in the form that ``y`` had."""
        check_fitted(self, "_w")
        if isinstance(self._layout, LabelSetLayout):
            X = check_rows(self, X, fitting=False)
        else:
            X = as_list(X, "X", "examples")
        if self._layout is None:
            decode, w = self._own_structure().decode, self.coef_
            return [decode(x, w) for x in X]
        return self._layout.predict(X, self._w, Team(self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """How well ``X`` is predicted; higher is better.

        For Chain it is the share of positions with the right label, for DependencyTree of words with the
        right head, and for MultiLabel of examples whose whole set is right. For a structure of your own it
        is minus the mean loss.
        """
        predicted = self.predict(X)
        if not len(predicted):
            raise ValueError("X has no examples. Give at least one.")
        weights = check_weights(sample_weight, len(predicted))
        if self._layout is None:
            losses = map(self._own_structure().loss, read_outputs(y, len(predicted)).values(), predicted)
            return 0.0 - float(np.average(list(losses), weights=weights))
        right, total = weights @ self._layout.count_right(predicted, y)
        return float(right / total)

    def _own_structure(self) -> Structure:
        if not isinstance(self.structure, Structure):
            raise ValueError(f"This model was trained with a structure of your own, not {self.structure!r}.")
        return self.structure

    @property
    def coef_(self) -> Floats:
        check_fitted(self, "_w")
        return frozen(self._w[:-SPARE])

    @property
    def weights_(self) -> dict[str, Floats]:
        return self._from_layout("name_weights", "weights_")(self.coef_)

    @property
    def classes_(self) -> Array:
        return self._from_layout("classes", "classes_")

    @property
    def feature_names_(self) -> list[str]:
        columns = self._from_layout("columns", "feature_names_")
        return sorted(columns, key=columns.get)

    def _from_layout(self, field: str, attribute: str) -> Any:
        check_fitted(self, "_w")
        if (value := getattr(self._layout, field, None)) is None:
            raise AttributeError(f"This model of {self.structure!r} has no {attribute}.")
        return value

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_w")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags
