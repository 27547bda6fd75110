"""A model's answers for one batch of a table after another, as CSV."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from widemargin._compute.arrays import Array, Floats, Matrix
from widemargin._files.tables.model import TableModel
from widemargin._files.tables.table import Table, listed
from widemargin._files.tables.tallies import ClassTally, ErrorTally, Surprises
from widemargin._files.tables.target import CLASSIFICATION, ONE_CLASS, REGRESSION
from widemargin._learning.voting import tally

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
        classes, chances = model.classes_, {}
        if getattr(estimator, "_sigmoids", np.empty(0)).size:
            probabilities, scores = _probabilities_and_scores(estimator, X)
            codes = probabilities.argmax(axis=1)
            chances = {f"p_{label}": column for label, column in zip(classes.tolist(), probabilities.T, strict=True)}
        else:
            codes, scores = classes.searchsorted(estimator.predict(X)), estimator.decision_function(X)
        scores = scores if scores.ndim == 1 else scores[np.arange(len(codes)), codes]
        return codes, {"prediction": pl.Series(classes.tolist()).gather(codes), "score": scores} | chances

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


def _probabilities_and_scores(classifier: Any, X: Matrix) -> tuple[Floats, Floats]:
    """``predict_proba`` and ``decision_function``, from one evaluation of the kernel."""
    count = len(classifier.classes_)

    def both(scores: Floats) -> Floats:
        by_class = tally(scores, count, break_ties=True) if classifier._pairwise else scores
        return np.hstack([classifier._probabilities(scores), by_class])

    answers = classifier._scores(X, both)
    return answers[:, :count], answers[:, count:] if count > 2 else answers[:, count]


def _escaped(text: pl.Expr) -> pl.Expr:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
