"""Training any structure, built in or a user's own, with the one learner."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._compute.threads import Team
from widemargin._learning.structures.chain import Chain
from widemargin._learning.structures.inputs import weighted_examples
from widemargin._learning.structures.label_sets import MultiLabel
from widemargin._learning.structures.layout import Layout
from widemargin._learning.structures.protocol import Miss, OwnExamples, Structure
from widemargin._learning.structures.tree import DependencyTree
from widemargin._solvers.monitor import Monitor
from widemargin._solvers.structured.duals import PythonDual, compiled_dual
from widemargin._solvers.structured.examples import SPARE
from widemargin._solvers.structured.frank_wolfe import Solution, solve

BuiltIn: TypeAlias = Chain | DependencyTree | MultiLabel


@dataclass(frozen=True)
class Training:
    solution: Solution
    layout: Layout | None  # None for a user's structure
    miss: Miss | None = None


def train(
    structure: BuiltIn | Structure,
    X: Any,
    y: Any,
    weights: Floats,
    C: float,
    tol: float,
    monitor: Monitor,
    team: Team,
    random: np.random.Generator,
) -> Training:
    bounds = C * weights[weights > 0]
    if not isinstance(structure, BuiltIn):
        own = OwnExamples(structure, *weighted_examples(X, y, weights))
        dual = PythonDual(own.worst_violator, own.n_weights, bounds)
        miss, solution = own.find_miss(), solve(dual, tol, monitor, random)
        if miss is None and dual.inexact is not None:
            miss = Miss("loss_augmented_decode", own.numbers[dual.inexact])
        return Training(solution, None, miss)

    layout, examples = structure._prepare(X, y, weights, team)
    direct, width = examples.direct, examples.width
    used = np.zeros((layout.n_weights - direct) // width, bool)
    used[examples.indices] = True
    if 3 * used.sum() > len(used):
        solution = solve(compiled_dual(examples, layout.n_weights, bounds, team), tol, monitor, random)
        return Training(solution, layout)
    # Most columns are empty, as hashed features leave them: the learner need not carry their weights.
    examples = examples._replace(indices=(np.cumsum(used) - 1).astype(np.uint32)[examples.indices])
    solution = solve(compiled_dual(examples, direct + used.sum() * width, bounds, team), tol, monitor, random)
    w = np.zeros(layout.n_weights + SPARE)
    w[:direct] = solution.w[:direct]
    w[direct:-SPARE].reshape(-1, width)[used] = solution.w[direct:-SPARE].reshape(-1, width)
    return Training(replace(solution, w=w), layout)
