"""A model's preprocessing, scores and answers as one graph.

It is made of the standard operators in float64, because ONNX's own SVM operators compute in float32.
"""

import json
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import helper
from sklearn.base import is_classifier, is_regressor

from widemargin._compute.arrays import Floats, Matrix
from widemargin._estimators.linear_base import LinearModel
from widemargin._files.libsvm.model_text import pair_numbers
from widemargin._files.onnx.graph import DOUBLE, STRING, Graph
from widemargin._files.tables.cells import MISSING
from widemargin._files.tables.columns import Category, Column, Indexed, Number
from widemargin._files.tables.model import TableModel
from widemargin._kernels.expansions import weight_matrix
from widemargin._kernels.formula import Kernel
from widemargin._kernels.tiles import Sums
from widemargin._learning.tasks import pairs_of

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


def _dense(node: Graph, X: Matrix) -> Floats:
    node.reserve(X.shape[0] * X.shape[1])
    return X.toarray() if sp.issparse(X) else X


def _scores(node: Graph, estimator: Any, X: str) -> str:
    """The (rows, outputs) scores."""
    if isinstance(estimator, LinearModel):
        coef = _dense(node, estimator.coef_.reshape(-1, estimator.n_features_in_))
        return node("Add", node("MatMul", X, coef.T), estimator.intercept_)
    model = estimator._fitted
    kernel = model.kernel
    if kernel.name == "linear" or not len(model.support):
        shape = len(model.intercepts), estimator.n_features_in_
        node.reserve(shape[0] * shape[1])
        w: Matrix = estimator.coef_ if len(model.support) else np.zeros(shape)
        return node("Add", node("MatMul", X, (w.toarray() if sp.issparse(w) else w).T), model.intercepts)
    vectors, gamma = _dense(node, model.vectors), float(kernel.gamma)
    if kernel.name == "rbf":
        centre = vectors.mean(axis=0)  # an offset would swamp the distances with rounding
        X, vectors = node("Sub", X, centre), vectors - centre
        squares = node("Add", node("ReduceSumSquare", X, axes=[1]), np.square(vectors).sum(axis=1))
        values = node("Exp", node("Sub", node("MatMul", X, 2 * gamma * vectors.T), node("Mul", squares, gamma)))
    else:
        values = node("Add", node("MatMul", X, gamma * vectors.T), float(kernel.coef0))
        values = node("Pow", values, float(kernel.degree)) if kernel.name == "poly" else node("Tanh", values)
    weights = _dense(node, weight_matrix(Sums(model.coefficients, model.edges, model.outputs)))
    return node("Add", node("MatMul", values, weights), model.intercepts)


def _classify(node: Graph, estimator: Any, scores: str) -> None:
    classes, pairwise = estimator.classes_, getattr(estimator, "_pairwise", False)
    count, merits, shown = len(classes), scores, scores
    if count == 2:
        # A kernel classifier gives a score of exactly 0 to the second class, and a linear one to the first.
        second = node("Greater" if isinstance(estimator, LinearModel) else "GreaterOrEqual", scores, 0.0)
        merits, shown = node("Mul", node("Cast", second, to=DOUBLE), [-1.0, 1.0]), node("Squeeze", scores, [1])
    elif pairwise:
        node.reserve(count**3)
        first, last = np.eye(count)[pairs_of(count).T]
        votes = node("MatMul", node("Cast", node("Greater", scores, 0.0), to=DOUBLE), first - last)
        votes, sums = node("Add", votes, last.sum(axis=0)), node("MatMul", scores, first - last)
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
        upper, eye = np.tri(count, k=-1).T, np.eye(count)
        r = node("Add", node("Mul", node("Gather", p, pair_numbers(count), axis=1), upper - upper.T), upper.T)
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
