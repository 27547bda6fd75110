"""LIBSVM's model files, and its way of writing a precomputed kernel."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self, TextIO

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._estimators.validation import MOST_CLASSES
from widemargin._files.libsvm import data
from widemargin._files.streams import FilePath, open_text, replacing
from widemargin._learning.tasks import pair_numbers, pairs_of

TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid", "precomputed": "precomputed"}
_PARAMETERS = {"polynomial": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_KEYS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_KEYS |= {"probA", "probB", "prob_density_marks"}


@dataclass(frozen=True)
class LibsvmModel:
    """The contents of a model file. A pair's score, less its ``rho``, is positive for the class that comes first."""

    svm_type: str
    kernel_type: str
    parameters: dict[str, Any]  # those of degree, gamma and coef0 that the kernel has
    rho: Floats
    coefficients: Floats  # (classes - 1, vectors)
    vectors: Matrix  # a column for each index as written; a precomputed kernel has rows' serial numbers at index 0
    labels: Ints  # empty unless it classifies, like ``counts``
    counts: Ints
    prob_a: Floats  # empty without probabilities; for regression, the scale of the errors' Laplace distribution
    prob_b: Floats

    def reordered(self, order: Ints) -> Self:
        """The same model, with its class ``order[k]`` in the k-th place."""
        first, second = order[pairs_of(len(order))].T
        pairs, signs = pair_numbers(len(order))[first, second], np.where(first < second, 1.0, -1.0)
        ends, rows, blocks = self.counts.cumsum(), [], []
        for place, own in enumerate(order):
            others = np.delete(order, place)
            kept = (own < others) == (np.arange(len(others)) >= place)
            rows.append(np.arange(ends[own] - self.counts[own], ends[own]))
            blocks.append(self.coefficients[np.ix_(others - (others > own), rows[-1])] * np.where(kept, 1, -1)[:, None])
        model = replace(self, rho=self.rho[pairs] * signs, labels=self.labels[order], counts=self.counts[order])
        if len(self.prob_a):
            model = replace(model, prob_a=self.prob_a[pairs], prob_b=self.prob_b[pairs] * signs)
        return replace(model, coefficients=np.hstack(blocks), vectors=self.vectors[np.concatenate(rows)])


def classifies(svm_type: str) -> bool:
    return svm_type.endswith("svc")


def regresses(svm_type: str) -> bool:
    return svm_type.endswith("svr")


def kernel_parameters(kernel_type: str) -> tuple[str, ...]:
    return _PARAMETERS.get(kernel_type, ())


def write_model(model: LibsvmModel, path: FilePath) -> None:
    header = {"svm_type": model.svm_type, "kernel_type": model.kernel_type, **model.parameters}
    header |= {"nr_class": max(len(model.labels), 2), "total_sv": model.vectors.shape[0], "rho": model.rho}
    header |= {"label": model.labels, "probA": model.prob_a, "probB": model.prob_b, "nr_sv": model.counts}
    lines = ([key, *map(str, np.ravel(value).tolist())] for key, value in header.items())
    with replacing(path) as file:
        file.write("".join(" ".join(words) + "\n" for words in lines if len(words) > 1).encode() + b"SV\n")
        file.writelines(data.format_rows(model.coefficients.T, model.vectors))


class _Header:
    """The lines before ``SV``."""

    def __init__(self, file: TextIO, source: str) -> None:
        self._source, self.length = source, 0
        self._lines: dict[str, tuple[int, list[str]]] = {}
        for line in file:
            self.length += 1
            key, *words = line.split() or ["#"]
            if key == "SV" and self._lines:
                return
            if key in _KEYS:
                self._lines[key] = self.length, words
            elif not key.startswith("#"):
                if self._lines:
                    raise ValueError(f"{source}, line {self.length}: {key!r:.40} has no place in a LIBSVM model.")
                break
        cause = (
            "is cut short, before its support vectors" if self._lines else "is not a widemargin or LIBSVM model file"
        )
        raise ValueError(f"{source} {cause}.")

    def __contains__(self, key: str) -> bool:
        return key in self._lines

    def _words(self, key: str) -> list[str]:
        if key not in self:
            raise ValueError(f"{self._source} is damaged: it has no {key} line.")
        return self._lines[key][1]

    def fault(self, key: str, wanted: str) -> ValueError:
        return ValueError(f"{self._source}, line {self._lines[key][0]}: {key} must be {wanted}.")

    def word(self, key: str, options: Any) -> str:
        if (word := " ".join(self._words(key))) not in options:
            raise self.fault(key, f"one of {', '.join(options)}")
        return word

    def numbers(self, key: str, count: int, kind: type = float, least: float = -math.inf) -> Any:
        words, limit = self._words(key), 2**31 if kind is int else math.inf
        try:
            values = [kind(word) for word in words]
        except ValueError:
            values = []
        if len(values) != count or not all(least <= value and abs(value) < limit for value in values):
            bound = f" of at least {least}" if least > -math.inf else ""
            raise self.fault(key, f"{count:,} {'whole' if kind is int else 'finite'} number(s){bound}")
        return np.array(values, kind)


def read_model(path: FilePath) -> LibsvmModel:
    source = os.fspath(path)
    with open_text(path) as file:
        header = _Header(file, source)
        svm_type, kernel_type = header.word("svm_type", TYPES), header.word("kernel_type", KERNELS)
        most = MOST_CLASSES if classifies(svm_type) else 2
        classes, total = header.numbers("nr_class", 1, int, 2).item(), header.numbers("total_sv", 1, int, 0).item()
        if classes > most:
            raise header.fault("nr_class", f"at most {most}")
        pairs = math.comb(classes, 2)
        rho = header.numbers("rho", pairs)
        blocks = data.read_blocks(file, source, leading=classes - 1, line=header.length + 1, ended=True)
        rows = data.require_leads(data.gather(blocks, classes - 1), source)
    if len(rows.lines) != total:
        raise ValueError(f"{source} is damaged: it has {len(rows.lines):,} support vectors, but total_sv is {total:,}.")

    forms = {"degree": (int, 0), "gamma": (float, 0), "coef0": (float, -math.inf)}
    parameters = {key: header.numbers(key, 1, *forms[key]).item() for key in kernel_parameters(kernel_type)}
    labels = counts = np.empty(0, np.int64)
    prob_a = prob_b = np.empty(0)
    if classifies(svm_type):
        labels, counts = header.numbers("label", classes, int), header.numbers("nr_sv", classes, int, 0)
        if len(set(labels)) < classes:
            raise header.fault("label", "a different number for each class")
        if counts.sum() != total:
            raise header.fault("nr_sv", "numbers that add up to total_sv")
    if "probA" in header:
        prob_a, prob_b = header.numbers("probA", pairs), header.numbers("probB", pairs) if len(labels) else prob_b
    if kernel_type == "precomputed":
        serial_numbers(rows, source, 2**31 - 1)
    return LibsvmModel(
        svm_type, kernel_type, parameters, rho, rows.leads.T, rows.features, labels, counts, prob_a, prob_b
    )


def serial_numbers(rows: data.Rows, source: str, most: int) -> Ints:
    """The numbers, from 1, that open the rows of a precomputed kernel."""
    serials = first_column(rows.features)
    if (bad := (serials < 1) | (serials > most) | (serials != serials.round())).any():
        raise ValueError(
            f"{source}, line {rows.lines[bad.argmax()]}: with a precomputed kernel, a row must open with 0:SERIAL, "
            f"its number from 1 to {most:,}."
        )
    return serials.astype(np.int64)


def kernel_values(rows: data.Rows, source: str, serials: Ints) -> Matrix:
    """Each row's precomputed kernel values against the training rows with these numbers."""
    wanted, places = np.unique(serials, return_inverse=True)
    X = data.select_features(rows.features, wanted)
    if (short := np.diff(X.indptr) < len(wanted)).any():
        raise ValueError(
            f"{source}, line {rows.lines[short.argmax()]}: a row of a precomputed kernel must give its value against "
            "every training row, zeros included."
        )
    return X.data.reshape(X.shape).take(places, axis=1)


def first_column(X: Matrix) -> Floats:
    return data.select_features(X, np.zeros(1, np.int64)).toarray().ravel()


def as_first_column(values: Ints) -> Matrix:
    return sp.csr_array(values[:, None].astype(np.float64))
