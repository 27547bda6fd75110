"""The work of ``svm-predict``."""

from dataclasses import replace

import numpy as np

from widemargin._compute.arrays import Floats
from widemargin._files.libsvm import data
from widemargin._files.libsvm.conversion import to_estimator
from widemargin._files.libsvm.model_text import LibsvmModel, first_column, kernel_values, read_model, regresses
from widemargin._files.streams import replacing


def predict_file(path: str, model_path: str, output: str, probability: bool) -> list[str]:
    """Write the predictions, and return the lines that LIBSVM prints, which scripts parse."""
    model, lines = read_model(model_path), []
    if probability and not len(model.prob_a):
        raise ValueError("Model does not support probability estimates. Train it with -b 1.")
    if len(model.prob_a) and not probability:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    rows = data.read_labelled(path)
    predicted, probabilities = _predict(model, rows, path, probability)
    with replacing(output) as file:
        if probabilities.size:
            file.write(f"labels {' '.join(map(str, model.labels))}\n".encode())
        file.writelines(data.format_rows(np.column_stack([predicted, probabilities])))
    if not regresses(model.svm_type):
        right, total = int((predicted == rows.labels).sum()), len(predicted)
        return [*lines, f"Accuracy = {right / total * 100:g}% ({right}/{total}) (classification)"]
    if probability:
        lines.append("Prob. model for test data: target value = predicted value + z,")
        lines.append(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={model.prob_a[0]:g}")
    return lines + [f"{line} (regression)" for line in regression_lines(rows.labels, predicted)]


def _predict(model: LibsvmModel, rows: data.Rows, source: str, probability: bool) -> tuple[Floats, Floats]:
    """Each row's label or quantity, and its probabilities: none unless they are asked for and the model classifies."""
    if not probability:
        model = replace(model, prob_a=np.empty(0), prob_b=np.empty(0))
    count, vectors = model.vectors.shape[0], None
    if model.kernel_type == "precomputed" and count:
        X = kernel_values(rows, source, first_column(model.vectors).astype(np.int64))
    else:
        indices = np.union1d(np.append(data.used_features(model.vectors), 1), data.used_features(rows.features))
        X, vectors = data.select_features(rows.features, indices), data.select_features(model.vectors, indices)
        model = model if count else replace(model, kernel_type="linear", parameters={})  # a constant
    estimator = to_estimator(model, vectors, np.arange(count), X.shape[1])
    if probability and len(model.labels):
        chances = estimator.predict_proba(X)
        return model.labels[chances.argmax(axis=1)], chances
    return estimator.predict(X), np.empty((X.shape[0], 0))


def regression_lines(truth: Floats, predicted: Floats) -> list[str]:
    with np.errstate(all="ignore"):
        u, v = truth - truth.mean(), predicted - predicted.mean()
        error, correlation = np.mean((truth - predicted) ** 2), (u @ v) ** 2 / ((u @ u) * (v @ v))
    return [f"Mean squared error = {error:g}", f"Squared correlation coefficient = {correlation:g}"]
