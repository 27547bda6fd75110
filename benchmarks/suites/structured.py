"""StructuredSVM on handwriting, tagging, parsing and label sets, beside CRFsuite and LinearSVC."""

import functools
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from benchmarks.datasets import read
from benchmarks.measure import Table, peak_megabytes, timed
from examples import parser, tagger
from examples.conllu import read_conllu
from widemargin import StructuredSVM
from widemargin.structured import Chain, DependencyTree, MultiLabel

COLUMNS = ("Model", "Fit, s", "Passes", "Duality gap", "Predict, s", "Right, %")


def run(options):
    warnings.simplefilter("ignore", ConvergenceWarning)  # some rows stop early on purpose, and show their gap
    for workload in (ocr, tuned_ocr, tagging, parsing, scene, lengths, sizes, memory):
        if re.search(options.only, workload.__name__):
            workload(options)


def ours(table, structure, train, test, name=None, **parameters):
    warm = StructuredSVM(structure, max_iter=2).fit(train[0][:9], train[1][:9])
    warm.predict(train[0][:1])
    fit, model = timed(lambda: StructuredSVM(structure, **parameters).fit(*train))
    predict, _ = timed(lambda: model.predict(test[0]), seconds=0.5)
    name = name or " ".join(f"{key}={value}" for key, value in parameters.items()) or "defaults"
    table.row(name, fit, model.n_iter_, model.duality_gap_, predict, f"{100 * model.score(*test):.2f}")


def crfsuite(table, algorithm, train, test, name=None, **parameters):
    """Only ``train`` is timed. CRFsuite has read the data by then, which our times include."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(algorithm, parameters, verbose=False)
    for x, y in zip(*train, strict=True):
        trainer.append(x, y)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "model")
        fit, _ = timed(lambda: trainer.train(path))
        with pycrfsuite.Tagger().open(path) as model:
            predict, predicted = timed(lambda: list(map(model.tag, test[0])), seconds=0.5)
    right = np.mean(np.concatenate(predicted) == np.concatenate(test[1]))
    name = name or f"CRFsuite {algorithm}"
    table.row(name, fit, parameters["max_iterations"], None, predict, f"{100 * right:.2f}")


def read_ocr(folder):
    """The training words, the words of fold 0, and the training words' folds."""
    with np.load(folder / "ocr_letters.npz") as file:
        cuts, folds = np.cumsum(file["lengths"])[:-1], file["fold"]
        words = np.split(file["X"].astype(np.float64), cuts), np.split(file["y"], cuts)
    train, test = ([[part[at] for at in np.flatnonzero(kept)] for part in words] for kept in (folds > 0, folds == 0))
    return train, test, folds[folds > 0]


def ocr(options):
    train, test, _ = read_ocr(options.data)
    table = Table("ocr_letters, fold 0 held out", *COLUMNS)
    if options.peers:
        named = [
            (
                [[["bias", *map(str, np.flatnonzero(letter))] for letter in x] for x in X],
                [list(map(str, word)) for word in y],
            )
            for X, y in (train, test)
        ]
        crfsuite(table, "pa", *named, max_iterations=11)
    ours(table, Chain(), train, test, C=0.1, max_iter=5)
    ours(table, Chain(), train, test, C=0.1)
    ours(table, Chain(), train, test)


def tuned_ocr(options):
    train, test, folds = read_ocr(options.data)
    split = PredefinedSplit(folds % 3)
    search = GridSearchCV(StructuredSVM(Chain()), {"C": [0.01, 0.03, 0.1, 0.3]}, cv=split, refit=False)
    table = Table("ocr_letters, C chosen on the training folds", *COLUMNS)
    ours(table, Chain(), train, test, **search.fit(*train).best_params_)


@functools.cache
def read_treebank(folder):
    return [read_conllu(folder / f"en_ewt-ud-{part}.conllu.gz") for part in ("dev", "test")]


def tagging(options):
    train, test = map(tagger.prepare, read_treebank(options.data))
    table = Table("UD English EWT: tagging", *COLUMNS)
    if options.peers:
        with_bias = [([[word | {"bias": 1} for word in x] for x in X], y) for X, y in (train, test)]
        crfsuite(table, "pa", *with_bias, max_iterations=20)
        crfsuite(table, "lbfgs", *with_bias, max_iterations=100, c1=0.1, c2=0.1)
    ours(table, Chain(), train, test, C=0.3)
    ours(table, Chain(), train, test)


def parsing(options):
    train, test = map(parser.prepare, read_treebank(options.data))
    table = Table("UD English EWT: parsing with gold tags", *COLUMNS)
    ours(table, DependencyTree(), train, test, C=0.03)
    ours(table, DependencyTree(), train, test)


def scene(options):
    train, test = ((X.astype(np.float64), y) for X, y in (read(options.data, "scene", part) for part in ("", "_test")))
    table = Table("scene: whole label sets, C chosen on three folds", *COLUMNS)
    grid, folds = [0.03, 0.1, 0.3, 1, 3], KFold(3, shuffle=True, random_state=0)
    for loss in ("hinge", "squared_hinge") if options.peers else ():
        peer = OneVsRestClassifier(LinearSVC(loss=loss, random_state=0))
        peer = GridSearchCV(peer, {"estimator__C": grid}, cv=folds).fit(*train).best_estimator_
        fit, _ = timed(functools.partial(peer.fit, *train))
        predict, _ = timed(functools.partial(peer.predict, test[0]))
        table.row(f"LinearSVC {loss} C={peer.estimator.C}", fit, None, None, predict, f"{100 * peer.score(*test):.2f}")
    search = GridSearchCV(StructuredSVM(MultiLabel()), {"C": grid}, cv=folds, refit=False)
    ours(table, MultiLabel(), train, test, **search.fit(*train).best_params_)


def lengths(options):
    """Four states that each last about ten steps, seen through six noisy sensors."""
    random = np.random.default_rng(0)
    means = 0.6 * random.standard_normal((4, 6))

    def signals(count, length):
        y = [random.integers(4, size=length + 1)[np.cumsum(random.random(length) < 0.1)] for _ in range(count)]
        return [means[states] + random.standard_normal((length, 6)) for states in y], y

    table = Table("20,000 positions, cut into sequences of different lengths", *COLUMNS)
    for length in (20, 200, 20_000):
        data = (signals(20_000 // length, length) for _ in range(2))
        ours(table, Chain(), *data, name=f"length {length:,}")


def sizes(options):
    """Small and large synthetic inputs of each built-in structure."""
    random = np.random.default_rng(0)

    def sentences(count, tags):
        """Each tag has 200 words, which it shares with the next tag, and two tags that usually follow it."""
        steps = np.where(random.random((count, 12)) < 0.9, random.integers(1, 3, (count, 12)), tags // 2)
        y = (random.integers(tags, size=(count, 1)) + steps.cumsum(axis=1)) % tags
        words = (100 * y + (200 ** random.random(y.shape) * 37).astype(int) % 200) % (100 * tags)
        return [[{"word": str(word), "bias": 1} for word in row] for row in words], y.astype(str).tolist()

    def label_sets(count, labels):
        X = random.standard_normal((count, 30))
        return X, X @ np.random.default_rng(1).standard_normal((30, labels)) + random.normal(-3, 1, (count, labels)) > 0

    table = Table("Sentences of 12 words", *COLUMNS)
    for count, tags in ((10, 5), (1000, 5), (20_000, 5), (1000, 50)):
        data = sentences(count, tags), sentences(count, tags)
        ours(table, Chain(), *data, name=f"{count:,} sentences, {tags} tags")
        if options.peers:
            crfsuite(table, "lbfgs", *data, name="the same, CRFsuite lbfgs", max_iterations=100, c2=1)
    table = Table("Label sets from 30 features", *COLUMNS)
    for count, labels in ((100, 5), (10_000, 5), (100_000, 5), (1000, 100)):
        data = label_sets(count, labels), label_sets(count, labels)
        ours(table, MultiLabel(), *data, name=f"{count:,} rows, {labels} labels")


def memory(options):
    """Sequences of 10 positions, each with 20 of 100,000 features and one of 10 labels."""
    random = np.random.default_rng(0)
    table = Table(
        "Peak memory of a fit with 1,000,000 weights", "Sequences", "Non-zeros", "Peak, MB", "A dense w each, MB"
    )
    for count in (1000, 4000, 16_000):
        columns = random.integers(100_000, size=200 * count)
        rows = sp.csr_array((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 20)), (10 * count, 100_000))
        X, y = [rows[at : at + 10] for at in range(0, 10 * count, 10)], random.integers(10, size=(count, 10))
        model = StructuredSVM(Chain(), C=0.01)
        model.fit(X[:9], y[:9])
        table.row(
            f"{count:,}", f"{rows.nnz:,}", peak_megabytes(functools.partial(model.fit, X, y)), count * 8e6 / 2**20
        )
