"""A model's preprocessing, scores and answers as one graph.

It is made of the standard operators in float64, because ONNX's own SVM operators compute in float32.
"""

import itertools
import json
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import helper
from sklearn.base import is_classifier, is_regressor

from widemargin._compute.arrays import Floats, Matrix
from widemargin._estimators.linear_base import LinearModel
from widemargin._files.onnx.graph import DOUBLE, STRING, Graph
from widemargin._files.tables.cells import MISSING
from widemargin._files.tables.columns import Category, Column, Indexed, Number
from widemargin._files.tables.model import TableModel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.origins import origin_of, shifted
from widemargin._learning.kernel_model import KernelModel
from widemargin._learning.tasks import pair_numbers

_INTEGER = helper.np_dtype_to_tensor_dtype(np.dtype(np.int64))


def to_onnx(model: Any) -> Any:
    node, tabular = Graph(), isinstance(model, TableModel)
    estimator = model.estimator_ if tabular else model
    if not (
        isinstance(estimator, LinearModel) or isinstance(getattr(vars(estimator).get("_model"), "kernel", None), Kernel)
    ):
        raise ValueError("ONNX can hold linear models and the built-in kernels, but no other kernel or structure.")
    if tabular:
        X = node("Concat", *(part for column in model.columns_ for part in _features(node, column)), axis=1)
    else:
        X = node.input("X", DOUBLE, estimator.n_features_in_)
    scores = _scores(node, estimator, X)
    if is_classifier(estimator):
        _classify(node, estimator, scores)
        return node.finish(classes=json.dumps(estimator.classes_.tolist(), default=str))
    score = node("Squeeze", scores, [1])
    if is_regressor(estimator):
        score = node("Add", node("Mul", score, model.target_scale_), model.target_mean_) if tabular else score
        node.output("prediction", score, DOUBLE)
    else:
        node.output("prediction", node("Where", node("GreaterOrEqual", score, 0.0), 1, -1), _INTEGER)
        node.output("score", score, DOUBLE)
    return node.finish()


def _features(node: Graph, column: Column) -> list[str]:
    if type(column) is Number:
        values = node("Unsqueeze", node.input(column.name, DOUBLE), [1])
        absent = node("IsNaN", values)
        filled = node("Where", absent, float(column.median), values)
        scaled = node("Div", node("Sub", filled, float(column.centre)), float(column.scale))
        return [scaled, node("Cast", absent, to=DOUBLE)] if column.missing else [scaled]
    if isinstance(column, Category):
        values, codes = node.input(column.name, STRING), _spellings(column)
        if not codes:
            return []
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": -1}
        code = node("Unsqueeze", node("LabelEncoder", values, domain="ai.onnx.ml", **table), [1])
        return [node("Cast", node("Equal", code, np.arange(len(column.levels))), to=DOUBLE)]
    if isinstance(column, Indexed):
        places = column.indices - column.indices.all()
        return [
            node("Div", node("Gather", node.input("X", DOUBLE, int(places[-1]) + 1), places, axis=1), column.scales)
        ]
    raise ValueError(
        f"ONNX cannot hold the {column.kind} features of the column {column.name!r}. "
        "Train again with that column in --drop, or ship the widemargin model."
    )


def _spellings(column: Category) -> dict[str, int]:
    """ONNX compares strings exactly, so each level is listed as it was seen, and in the usual letter cases."""
    seen = {text: code for code, texts in enumerate(column.spellings) for text in texts}
    usual = {text: code for code, level in enumerate(column.levels) for text in ([level] if level else MISSING)} | seen
    cases = (str.lower, str.upper, str.title, str.capitalize) if column.fold else ()
    return {case(text): code for text, code in usual.items() for case in cases} | usual


def _scores(node: Graph, estimator: Any, X: str) -> str:
    """The (rows, outputs) scores."""
    if isinstance(estimator, LinearModel):
        return node(
            "Add", node("MatMul", X, estimator.coef_.reshape(-1, estimator.n_features_in_).T), estimator.intercept_
        )
    model = estimator._fitted
    if not len(model.support):
        sums = node("MatMul", X, sp.coo_array((estimator.n_features_in_, len(model.intercepts))))
    elif model.kernel.name == "linear":
        sums = node("MatMul", X, estimator.coef_.T)
    else:
        sums = _weighed(node, model, _kernel_values(node, model.kernel, model.vectors, X))
    return node("Add", sums, model.intercepts)


def _kernel_values(node: Graph, kernel: Kernel, vectors: Matrix, X: str) -> str:
    gamma = float(kernel.gamma)
    if kernel.name != "rbf":
        values = node("Add", node("MatMul", X, gamma * vectors.T), float(kernel.coef0))
        return node("Pow", values, float(kernel.degree)) if kernel.name == "poly" else node("Tanh", values)
    origin = origin_of(vectors)  # an offset would swamp the distances with rounding
    X, vectors = node("Sub", X, origin), shifted(vectors, origin)
    lengths = np.ravel((vectors.power(2) if sp.issparse(vectors) else vectors**2).sum(axis=1))
    squares = node("Add", node("ReduceSumSquare", X, axes=[1]), lengths)
    return node("Exp", node("Sub", node("MatMul", X, 2 * gamma * vectors.T), node("Mul", squares, gamma)))


def _weighed(node: Graph, model: KernelModel, values: str) -> str:
    """Each run of vectors meets only its own outputs' weights. Then each output adds up its runs' parts."""
    parts = [
        node("MatMul", node("Slice", values, [start], [stop], [1]), model.coefficients[:, start:stop].T)
        for start, stop in itertools.pairwise(model.edges.tolist())
    ]
    places = model.outputs.ravel().argsort(kind="stable").reshape(len(model.intercepts), -1)
    return node("ReduceSum", node("Gather", node("Concat", *parts, axis=1), places, axis=1), [2], keepdims=0)


def _sides(count: int) -> Floats:
    """+1 where a class comes first in its pair with another, and -1 where it comes second."""
    return np.tri(count).T - np.tri(count)


def _classify(node: Graph, estimator: Any, scores: str) -> None:
    classes, pairwise = estimator.classes_, getattr(estimator, "_pairwise", False)
    count, merits, shown = len(classes), scores, scores
    if count == 2:
        # A kernel classifier gives a score of exactly 0 to the second class, and a linear one to the first.
        second = node("Greater" if isinstance(estimator, LinearModel) else "GreaterOrEqual", scores, 0.0)
        merits, shown = node("Mul", node("Cast", second, to=DOUBLE), [-1.0, 1.0]), node("Squeeze", scores, [1])
    elif pairwise:
        pairs, signs = node("Gather", scores, pair_numbers(count), axis=1), _sides(count)

        def total(values: str) -> str:
            return node("ReduceSum", node("Mul", values, signs), [2], keepdims=0)

        # A class has the vote of each pair that it comes second in, unless that pair's score is positive.
        votes = node("Add", total(node("Cast", node("Greater", pairs, 0.0), to=DOUBLE)), np.arange(count, dtype=float))
        sums = total(pairs)
        shown = node("Add", votes, node("Div", sums, node("Mul", node("Add", node("Abs", sums), 1.0), 3.0)))
        merits = shown if estimator.break_ties else votes
    calibrated = getattr(estimator, "_sigmoids", np.empty(0)).size
    if calibrated:
        merits = _probabilities(node, scores, estimator._sigmoids, count, pairwise)
    labels = classes.astype(np.int64) if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
    prediction = node("Gather", labels, node("ArgMax", merits, axis=1, keepdims=0))
    node.output("prediction", prediction, STRING if labels.dtype == object else _INTEGER)
    node.output("score", shown, DOUBLE, *([count] if count > 2 else []))
    if calibrated:
        node.output("probabilities", merits, DOUBLE, count)


def _probabilities(node: Graph, scores: str, sigmoids: Floats, count: int, pairwise: bool) -> str:
    """The graph of ``calibration.probabilities``."""

    def expit(logits: str) -> str:
        return node("Div", 1.0, node("Add", node("Exp", node("Min", node("Neg", logits), 700.0)), 1.0))

    logits = node("Add", node("Mul", scores, sigmoids[:, 0]), sigmoids[:, 1])
    if count == 2:
        return expit(node("Mul", logits, [-1.0, 1.0]))
    p = node("Clip", expit(logits), 1e-7, 1 - 1e-7)
    if pairwise:
        signs, eye = _sides(count), np.eye(count)
        r = node("Add", node("Mul", node("Gather", p, pair_numbers(count), axis=1), signs), np.maximum(-signs, 0))
        diagonal = node("Mul", node("ReduceSumSquare", r, axes=[1]), eye)
        Q = node("Sub", diagonal, node("Mul", r, node("Transpose", r, perm=[0, 2, 1])))
        # ONNX has no solver: Gauss-Jordan elimination on [Q + 1 | 1], which is definite and needs no pivoting.
        system = node("Add", node("Pad", Q, [0, 0, 0, 0, 0, 1]), 1.0)
        for k in range(count):
            row = node("Gather", system, [k], axis=1)
            row = node("Div", row, node("Gather", row, [k], axis=2))
            system = node(
                "Sub", system, node("Mul", node("Sub", node("Gather", system, [k], axis=2), eye[:, [k]]), row)
            )
        p = node("Max", node("Gather", system, count, axis=2), 0.0)
    return node("Div", p, node("ReduceSum", p, [1]))
