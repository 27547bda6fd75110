"""From a tuner's lists of values to the space that is searched, and from its candidates back to parameters."""

from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from widemargin._compute.threads import Team
from widemargin._estimators.kernel_regressors import SVR
from widemargin._estimators.parameters import NON_NEGATIVE, NONE, POSITIVE, RULES, Rule, one_of
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import scale_gamma
from widemargin._learning.tuning.candidates import Line, Point, Space
from widemargin._learning.tuning.dataset import Dataset


def _list_of(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        listed = isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.ndim == 1)
        return listed and len(values) > 0 and all(map(rule.accepts, values))

    return NONE | Rule(accepts, f"a non-empty list in which each is {rule.wanted}")


SEARCH_RULES = {
    "Cs": _list_of(POSITIVE),
    "gammas": _list_of(RULES["gamma"]),
    "epsilons": _list_of(NON_NEGATIVE),
    "kernels": _list_of(one_of("linear", "rbf", "poly", "sigmoid")),
    "scoring": NONE | Rule(lambda value: isinstance(value, str) or callable(value), "one scorer, or its name"),
}


class Request:
    """What a tuner's ``Cs``, ``gammas``, ``kernels`` and ``epsilons`` ask for on this data."""

    def __init__(self, tuner: Any, data: Dataset, team: Team) -> None:
        lists = {name: getattr(tuner, f"{name}s", None) for name in ("C", "gamma", "kernel", "epsilon")}
        self._given = given = {name: list(values) for name, values in lists.items() if values is not None}
        self._data = data
        self._kernels = {
            name: Kernel(name) if name == "linear" else Kernel(name, 1.0, float(tuner.coef0), int(tuner.degree))
            for name in given.get("kernel", ["rbf"] if "gamma" in given else ["linear", "rbf"])
        }
        named = {"auto": lambda: 1 / data.X.shape[1], "scale": lambda: scale_gamma(data.X, data.weights, team)}
        self._gammas = {g: named[g]() if isinstance(g, str) else float(g) for g in given.get("gamma", [])}
        Cs, epsilons = sorted({*map(float, given.get("C", []))}), [*map(float, given.get("epsilon", []))]
        self._epsilon = 0.0 if data.classes else SVR().epsilon
        self.space = Space(
            [*self._kernels.values()], Cs or None, [*self._gammas.values()] or None, epsilons or [self._epsilon]
        )
        if not (data.classes or epsilons or self.space.is_grid):
            self.space = self.space._replace(epsilons=None)

    def name(self, points: list[Point]) -> list[tuple[dict[str, Any], Point]]:
        """Each scored candidate with its parameters: a grid's as the user gave them, in ``GridSearchCV``'s order."""
        if not self.space.is_grid:
            return [(parameters_of(point.line, point.C, self._data), point) for point in points]
        scored, candidates = {(point.line, point.C): point for point in points}, []
        for params in ParameterGrid(self._given):
            line = Line(self._kernels[params.get("kernel", "rbf")], params.get("epsilon", self._epsilon))
            line = line if line.is_linear else line.with_gamma(self._gammas[params["gamma"]])
            if point := scored.get((line, params["C"])):
                candidates.append((params, point))
        return candidates


def parameters_of(line: Line, C: float, data: Dataset) -> dict[str, Any]:
    """The base model's parameters for a candidate."""
    gamma = {} if line.is_linear else {"gamma": line.kernel.gamma}
    return {"C": C, **({} if data.classes else {"epsilon": line.epsilon}), **gamma, "kernel": line.kernel.name}
