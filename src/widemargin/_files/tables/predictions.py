"""A model's answers for one batch of a table after another, as CSV."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._estimators.kernel_classifiers import KernelClassifier
from widemargin._files.tables.model import TableModel
from widemargin._files.tables.table import Table, listed
from widemargin._files.tables.tallies import ClassTally, ErrorTally, Surprises
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION

# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA = r"^\s*[=+\-@].|^[\t\r]"
_PLAIN_NUMBER = r"^[+-][\d.,]+([eE][+-]?\d+)?$"


class Predictions:
    """``keep`` names the columns to carry over. With ``escape``, text that a spreadsheet would run is quoted."""

    def __init__(self, model: TableModel, keep: Sequence[str], escape: bool) -> None:
        self._model, self._keep, self._escape = model, keep, escape
        self.surprises, self.rows = Surprises(), 0
        self.tally: Any = ErrorTally(model.target_mean_) if model.task_ == REGRESSION else None
        if model.task_ == CLASSIFICATION:
            self.tally = ClassTally(len(model.classes_))

    def csv(self, table: Table) -> bytes:
        """The lines for this batch, after the header if it is the first."""
        model = self._model
        kept = [table.column(name).alias(name) for name in dict.fromkeys(table.find_all(self._keep))]
        predicted, answers = self._answers(model.transform(table, self.surprises))
        if clashes := [column.name for column in kept if column.name in answers]:
            raise ValueError(f"The output has its own {listed(clashes)}. Rename the column to keep it.")
        if self.tally is not None and model.target_ is not None and table.has(model.target_):
            self._score(table, model.target_, predicted)
        frame = pl.DataFrame([*kept, *(pl.Series(name, values) for name, values in answers.items())])
        frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        if self._escape:
            frame = frame.with_columns(_escaped(pl.col(pl.String)))
            frame.columns = pl.select(_escaped(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
        try:
            text = frame.with_columns(pl.col(pl.String).replace("", None)).write_csv(include_header=not self.rows)
        except pl.exceptions.ComputeError as error:
            raise ValueError(f"A column to keep cannot be written as CSV: {error}") from None
        self.rows += len(table)
        return text.encode()

    def _answers(self, X: Matrix) -> tuple[Array, dict[str, Any]]:
        """The predictions in the terms of ``TableModel.truth``, and the output's columns."""
        model, estimator = self._model, self._model.estimator_
        if model.task_ == REGRESSION:
            predicted = model.in_target_units(scores := estimator.predict(X))
            return predicted, {"prediction": predicted, "score": scores}
        if model.task_ == ONE_CLASS:
            scores = estimator.decision_function(X)
            return scores, {"prediction": np.where(scores >= 0, 1, -1), "score": scores}
        classes, (codes, scores, chances) = model.classes_.tolist(), _classify(estimator, X)
        score = scores[np.arange(len(codes)), codes if len(classes) > 2 else 0]
        named = {f"p_{label}": column for label, column in zip(classes, chances.T, strict=False)}
        return codes, {"prediction": pl.Series(classes).gather(codes), "score": score} | named

    def _score(self, table: Table, target: str, predicted: Array) -> None:
        try:
            rows, truth = self._model.truth(table)
        except ValueError as error:  # the predictions do not depend on the target, so they go on
            warnings.warn(f"The predictions are not scored. {error}", stacklevel=2)
            self.tally = None
            return
        self.tally.add(truth, predicted[rows], np.ones(len(rows)))
        if self._model.task_ == CLASSIFICATION:
            strange = np.zeros(len(table), bool)
            strange[rows] = truth == len(self._model.classes_)
            self.surprises.note(table, target, "of a class unseen in training, which count as errors", strange)


def _classify(classifier: Any, X: Matrix) -> tuple[Ints, Floats, Floats]:
    """The places of the predicted classes, ``decision_function`` as columns, and any probabilities."""
    classes = classifier.classes_
    if not isinstance(classifier, KernelClassifier):
        scores = classifier.decision_function(X).reshape(X.shape[0], -1)
        return classes.searchsorted(classifier.predict(X)), scores, scores[:, :0]
    count = len(classes) if classifier._sigmoids.size else 0

    def answers(scores: Floats) -> Floats:  # all from one evaluation of the kernel
        chances = classifier._probabilities(scores) if count else scores[:, :0]
        codes = chances.argmax(axis=1) if count else classifier._chosen(scores)
        return np.column_stack([codes, chances, classifier._shaped(scores)])

    codes, chances, scores = np.hsplit(classifier._scores(X, answers), [1, 1 + count])
    return codes[:, 0].astype(np.int64), scores, chances


def _escaped(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
