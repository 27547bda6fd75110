"""The kernel workloads, and the peers that run them."""

import contextlib
import importlib
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import load, pixels, standard, standard_with_target, tfidf


class Workload(NamedTuple):
    name: str
    data: str
    prepare: object
    model: str
    parameters: dict
    rows: int | None = None

    def load(self, folder):
        return load(folder, self.data, self.prepare, self.rows)

    def make(self, library, **changes):
        return getattr(library, self.model)(**{"cache_size": 4000, "tol": 1e-3} | self.parameters | changes)


def _dense(X, y):
    return X.toarray(), y


def _parity(prepare):
    return lambda X, y: prepare(X, y % 2)


TABLE = [
    Workload("ijcnn1", "ijcnn1", None, "SVC", {"C": 32, "gamma": 2}),
    Workload("cod_rna", "cod_rna", standard, "SVC", {"C": 10, "gamma": 0.125}),
    Workload("magic", "magic", standard, "SVC", {"C": 10, "gamma": 0.1}),
    Workload("skin", "skin", standard, "SVC", {"C": 10, "gamma": 1}),
    Workload("a9a, dense", "a9a", _dense, "SVC", {"C": 1, "gamma": 0.05}),
    Workload("w8a, sparse", "w8a", None, "SVC", {"C": 8, "gamma": 0.05}),
    Workload("mnist, odd or even", "mnist", _parity(pixels), "SVC", {"C": 10, "gamma": 0.02}, 20_000),
    Workload("mnist, 10 classes", "mnist", pixels, "SVC", {"C": 10, "gamma": 0.02}, 20_000),
    Workload("letter, 26 classes", "letter", standard, "SVC", {"C": 10, "gamma": 0.25}),
    Workload("news20, 20 classes", "news20", tfidf, "SVC", {"C": 10, "gamma": 0.5}, 4000),
    Workload("magic, cubic", "magic", standard, "SVC", {"kernel": "poly", "C": 1, "gamma": 0.1, "coef0": 1}),
    Workload("magic, nu", "magic", standard, "NuSVC", {"nu": 0.35, "gamma": 0.1}),
    Workload("cadata", "cadata", standard_with_target, "SVR", {"C": 10, "gamma": 0.5}),
    Workload("magic, one class", "magic", standard, "OneClassSVM", {"nu": 0.1, "gamma": 0.1}),
]

# Other shapes and settings, to show how far the table's figures carry.
OTHERS = [
    Workload("covtype, 7 classes", "covtype_15k", standard, "SVC", {"C": 100, "gamma": 0.05}),
    Workload("ocr_letters, 26 classes", "ocr_letters", None, "SVC", {"C": 10, "gamma": 0.03}, 25_000),
    Workload("satimage, 6 classes", "satimage", standard, "SVC", {"C": 10, "gamma": 0.1}),
    Workload("mnist, standardised", "mnist", _parity(standard), "SVC", {"C": 10, "gamma": 0.001}, 12_000),
    Workload("news20, odd or even", "news20", _parity(tfidf), "SVC", {"C": 10, "gamma": 0.5}, 8000),
    Workload("letter, odd or even", "letter", _parity(standard), "SVC", {"C": 10, "gamma": 0.5}),
    Workload("abalone, nu", "abalone", standard_with_target, "NuSVR", {"C": 10, "gamma": 0.2}),
    Workload("cod_rna, one class", "cod_rna", standard, "OneClassSVM", {"nu": 0.2, "gamma": 0.5}, 30_000),
]


def peers(model):
    """(name, module, precisions for fitting) of each installed peer that has this model."""
    found = [("scikit-learn", importlib.import_module("sklearn.svm"), [np.float64])]
    with contextlib.suppress(ImportError):
        found.append(("intelex", importlib.import_module("sklearnex.svm"), [np.float32, np.float64]))
    return [peer for peer in found if hasattr(peer[1], model)]
