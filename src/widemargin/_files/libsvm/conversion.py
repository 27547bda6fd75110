"""Between LIBSVM's models and our estimators.

Our score for two classes is positive for the second, where LIBSVM's is positive for the first.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

import widemargin
from widemargin._compute.arrays import Ints, Matrix
from widemargin._files.libsvm import data
from widemargin._files.libsvm.model_text import (
    KERNELS,
    TYPES,
    LibsvmModel,
    as_first_column,
    classifies,
    first_column,
    kernel_parameters,
)
from widemargin._kernels.formula import Kernel
from widemargin._learning.kernel_model import AnyKernel, KernelModel
from widemargin._learning.tasks import pair_numbers

ESTIMATORS = dict(zip(TYPES, ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"), strict=True))


def from_estimator(estimator: Any, indices: Ints | None = None, labels: Ints | None = None) -> LibsvmModel:
    """``indices`` numbers the features, by default from 1, and ``labels`` replaces ``classes_``."""
    svm_type = {name: kind for kind, name in ESTIMATORS.items()}.get(type(estimator).__name__)
    if svm_type is None:
        raise ValueError(f"A LIBSVM model cannot hold a {type(estimator).__name__}. Export it to ONNX instead.")
    model = estimator._fitted
    if callable(model.kernel):
        raise ValueError("A LIBSVM model cannot hold a kernel function of your own. Use kernel='precomputed'.")
    if isinstance(model.kernel, Kernel):
        kernel_type = {ours: theirs for theirs, ours in KERNELS.items()}[model.kernel.name]
        vectors = sp.csr_array(model.vectors)
        vectors = data.renumber_features(vectors, vectors.indices + 1 if indices is None else indices[vectors.indices])
    else:
        kernel_type, vectors = "precomputed", as_first_column(model.support + 1)
    parameters = {name: getattr(model.kernel, name) for name in kernel_parameters(kernel_type)}
    none = np.empty(0, np.int64)
    parts = parameters, -model.intercepts, model.coefficients, vectors, none, none, np.empty(0), np.empty(0)
    converted = LibsvmModel(svm_type, kernel_type, *parts)
    if not classifies(svm_type):
        return converted

    labels = _integer_labels(estimator.classes_) if labels is None else labels
    if len(labels) > 2 and not estimator._pairwise:
        raise ValueError("A LIBSVM model cannot hold one-vs-rest classes. Train with multi_class='ovo'.")
    probabilities = {"prob_a": estimator.probA_, "prob_b": estimator.probB_}
    converted = replace(converted, labels=labels, counts=estimator.n_support_, **probabilities)
    return converted if len(labels) > 2 else _negated(converted)


def _negated(model: LibsvmModel) -> LibsvmModel:
    return replace(model, rho=-model.rho, coefficients=-model.coefficients)


def _integer_labels(classes: Any) -> Ints:
    if classes.dtype.kind not in "biuf" or np.abs(classes.astype(np.float64)).max() >= 2**31:
        raise ValueError(
            f"A LIBSVM model's labels are integers, so it cannot hold {classes.tolist()[-1]!r}. "
            "Train on numbered classes, or export to ONNX."
        )
    return classes.astype(np.int64)


def to_estimator(model: LibsvmModel, vectors: Matrix | None, support: Ints, width: int) -> Any:
    """An estimator with these ``vectors`` in place of the model's own, and the classes in the model's order."""
    name, classes = KERNELS[model.kernel_type], len(model.labels)
    estimator = getattr(widemargin, ESTIMATORS[model.svm_type])(kernel=name, **model.parameters)
    edges, outputs = np.array([0, len(support)]), np.zeros((1, 1), np.int64)
    if classes == 2:
        model = _negated(model)
    elif classes:
        edges = np.append(0, model.counts.cumsum())
        outputs = pair_numbers(classes)[~np.eye(classes, dtype=bool)].reshape(classes, -1)
    kernel: AnyKernel = "precomputed" if vectors is None else Kernel(name, **model.parameters)
    sums = np.ascontiguousarray(model.coefficients), edges, outputs, -model.rho
    vectors = None if vectors is None else sp.csr_matrix(vectors)
    ours = KernelModel(kernel, support.astype(np.int32), vectors, *sums, balanced=False, slack=0.0)
    estimator._adopt(ours, (len(support), width))  # the file does not record the training rows
    if classes:
        offsets = -model.prob_b if classes > 2 else model.prob_b
        sigmoids = np.column_stack([-model.prob_a, offsets]).reshape(len(model.rho), -1)
        estimator._adopt_classes(model.labels, model.counts, sigmoids)
    return estimator


def to_sorted_estimator(model: LibsvmModel, n_features: int | None) -> Any:
    """An estimator as scikit-learn would have it: sorted classes, and index 1 in column 0 unless index 0 is used."""
    if len(model.labels):
        model = model.reordered(model.labels.argsort())
    X = model.vectors
    if precomputed := model.kernel_type == "precomputed":
        support = columns = first_column(X).astype(np.int64) - 1
    else:
        support, columns = np.arange(X.shape[0]), X.indices - X.indices.all()
    least = int(columns.max(initial=0)) + 1
    if (width := least if n_features is None else int(n_features)) < least:
        raise ValueError(f"n_features is {n_features}, but the model uses {least:,} features.")
    vectors = None if precomputed else sp.csr_array((X.data, columns, X.indptr), shape=(X.shape[0], width))
    return to_estimator(model, vectors, support, width)
