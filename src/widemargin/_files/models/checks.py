"""Whether an estimator's fitted parts agree with each other. Compiled code trusts their shapes and indices."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from widemargin._estimators.kernel_base import KernelEstimator
from widemargin._estimators.linear_base import LinearModel
from widemargin._estimators.parameters import RULES
from widemargin._files.models.encoding import conforms
from widemargin._kernels.formula import Kernel
from widemargin._kernels.supplied import count_objects
from widemargin._learning.kernel_model import KernelModel

_USED_IN_PREDICTION = ("n_jobs", "break_ties", "decision_function_shape", "probability")


def _need(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} do not fit the rest of the model")


def _finite(array: Any, *shape: int) -> bool:
    """Whether this is a dense or sparse float64 array of that shape, with no NaN or infinity."""
    values = array.data if sp.issparse(array) else array
    typed = type(values) is np.ndarray and values.dtype == np.float64
    return bool(typed and array.shape == shape and np.isfinite(values).all())


def _whole(array: Any, below: int, *shape: int) -> bool:
    typed = type(array) is np.ndarray and array.dtype.kind == "i"
    return bool(typed and array.shape == shape and ((array >= 0) & (array < below)).all())


def check_model(model: Any) -> None:
    """Raise ``ValueError``, or ``AttributeError`` for a part that is absent. Nested estimators are not checked."""
    known = vars(model)
    _need(all(RULES[name].accepts(known[name]) for name in _USED_IN_PREDICTION if name in known), "parameters")
    if "n_features_in_" in known:
        _need(conforms(model.n_features_in_, int) and model.n_features_in_ > 0, "features")
    if "feature_names_in_" in known:
        names = model.feature_names_in_
        _need(names.shape == (model.n_features_in_,) and conforms(names.tolist(), list[str]), "features' names")
    if "classes_" in known:
        classes = model.classes_
        _need(type(classes) is np.ndarray and classes.ndim == 1 and len(classes) > 1, "classes")
        _need(classes.dtype != object or conforms(classes.tolist(), list[str]), "classes")
        _need((classes[1:] > classes[:-1]).all(), "classes")
    if isinstance(model, KernelEstimator):
        _check_kernel_estimator(model)
    elif isinstance(model, LinearModel):
        _check_linear(model)
    elif hasattr(model, "structure"):
        _check_structured(model)
    elif hasattr(model, "target"):
        _check_table_model(model)
    else:
        _need(isinstance(model.best_estimator_, KernelEstimator), "best estimator and search")
        _need(is_classifier(model) == is_classifier(model.best_estimator_), "best estimator and search")


def _check_kernel_estimator(estimator: Any) -> None:
    model, outputs = estimator._model, 1
    _need(isinstance(model, KernelModel) and RULES["kernel"].accepts(estimator.kernel), "kernel and support vectors")
    if is_classifier(estimator):
        classes = len(estimator.classes_)
        _need(conforms(estimator._pairwise, bool) and (classes > 2 or not estimator._pairwise), "pairs")
        outputs = math.comb(classes, 2) if estimator._pairwise or classes == 2 else classes
        sigmoids = estimator._sigmoids
        _need(type(sigmoids) is np.ndarray, "probabilities")
        _need(_finite(sigmoids, outputs, 2) or _finite(sigmoids, outputs, 0), "probabilities")
    count, runs, lines = len(model.support), len(model.edges) - 1, len(model.coefficients)
    _need(_finite(model.intercepts, outputs) and _finite(model.coefficients, lines, count), "coefficients")
    _need(_whole(model.outputs, outputs, runs, lines) and model.outputs.max() == outputs - 1, "outputs")
    _need(_whole(model.edges, count + 1, runs + 1) and (np.diff(model.edges) >= 0).all(), "classes' vectors")
    _need(model.edges[0] == 0 and model.edges[-1] == count and math.isfinite(model.slack), "classes' vectors")
    precomputed = isinstance(model.kernel, str)
    _need(_whole(model.support, estimator.n_features_in_ if precomputed else 2**31, count), "support indices")
    if isinstance(kernel := model.kernel, Kernel):
        _need(kernel.name in ("linear", "poly", "rbf", "sigmoid") and 0 <= kernel.degree < 2**31, "kernel's parameters")
        _need(0 <= kernel.gamma < math.inf and math.isfinite(kernel.coef0), "kernel's parameters")
        _need(_finite(model.vectors, count, estimator.n_features_in_), "support vectors")
        _need(not sp.issparse(model.vectors) or model.vectors.has_canonical_format, "support vectors")
    elif not precomputed:
        _need(count_objects(model.vectors) == count, "support vectors")


def _check_linear(model: Any) -> None:
    count = len(model.classes_) if is_classifier(model) and len(model.classes_) > 2 else 1
    width, known = model.n_features_in_, vars(model)
    if "_stream" in known:
        from widemargin._solvers.linear.pegasos import empty_stream

        numbers = empty_stream(count, 0).numbers.shape
        _need(_finite(model._stream.vectors, count, 2, width) and model._stream.numbers.shape == numbers, "weights")
        _need(model._stream.numbers.dtype == np.float64, "weights")
    if "_fit" in known:
        fit = model._fit
        _need(_finite(fit.coef, count, width) and _finite(fit.intercept, count), "weights")
        _need(_finite(fit.beta, count, fit.beta.shape[-1]), "multipliers")
    with np.errstate(all="ignore"):
        coef, intercept = model.coef_, model.intercept_
    _need(_finite(coef, count, width) or (count == 1 and _finite(coef, width)), "weights")
    _need(_finite(intercept, count) or (isinstance(intercept, float) and math.isfinite(intercept)), "intercepts")


def _check_structured(model: Any) -> None:
    from widemargin._learning.structures.layout import Layout
    from widemargin._solvers.structured.examples import SPARE

    layout = model._layout
    _need(isinstance(layout, Layout | None) and type(model._w) is np.ndarray, "structure and weights")
    _need(_finite(model._w, len(model._w) if layout is None else layout.n_weights + SPARE), "weights")
    if hasattr(layout, "classes"):
        _need(layout.classes.ndim == 1 and layout.n_features >= 0, "labels")
    if "n_features_in_" in vars(model):
        _need(model.n_features_in_ == layout.n_features, "features")


def _check_table_model(model: Any) -> None:
    from widemargin._files.tables.columns import Column
    from widemargin._files.tables.target import task_of

    estimator = model.estimator_
    _need(
        isinstance(estimator, KernelEstimator) and isinstance(estimator._model.kernel, Kernel), "estimator and columns"
    )
    task = task_of(estimator)
    _need(conforms(model.task_, str) and model.task_ == task and conforms(model.target_, str | None), "task and target")
    _need(conforms(model.columns_, list[Column]) and conforms(model.dropped_, dict[str, str]), "columns")
    _need(len(model.feature_names_) == estimator.n_features_in_, "columns")
    mean, scale = model.target_mean_, model.target_scale_
    _need(conforms([mean, scale], list[float]) and math.isfinite(mean) and 0 < scale < math.inf, "target's units")
