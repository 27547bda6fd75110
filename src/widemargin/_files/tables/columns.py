"""The kinds of column, and how each becomes features.

A column is made blank by recognition, ``read``s its values from a table, ``learn``s from the training rows' values,
and then ``encode``s any values.
"""

import abc
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._files.libsvm.data import select_features, used_features
from widemargin._files.tables import cells
from widemargin._files.tables.table import Table, listed

SCALERS = ("standard", "minmax", "robust", "none")
MOST_LEVELS = 1000
_MOST_TERMS = 50_000
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # scripts without spaces between their words
_WORD = rf"[{UNSPACED}]|[\w&&[^{UNSPACED}]]+"


def centre_and_scale(values: Floats, scaler: str) -> tuple[float, float]:
    """What to subtract from these values, and what to divide them by."""
    low, high = float(values.min()), float(values.max())
    if scaler == "none":
        return 0.0, 1.0
    if high - low <= 1e-14 * abs(high) + 1e-150:
        return low, max(1.0, abs(high) * 1e-6)
    if scaler == "minmax":
        return low, high - low
    if scaler == "robust":
        first, median, third = np.percentile(values, [25, 50, 75])
        if third > first:
            return float(median), float(third - first)
    mean = float(values.sum()) / len(values)  # mean() and std() cost several times as much on a short column
    return mean, math.sqrt(np.square(values - mean).sum() / len(values))


@dataclass(frozen=True, eq=False)
class Column(abc.ABC):
    name: str
    kind: ClassVar[str]

    @abc.abstractmethod
    def read(self, table: Table) -> Any:
        """This column's values, which an array of rows can index."""

    @abc.abstractmethod
    def learn(self, values: Any, scaler: str) -> Self: ...

    @abc.abstractmethod
    def encode(self, values: Any) -> Matrix: ...

    @property
    @abc.abstractmethod
    def features(self) -> list[str]:
        """The names of the features that ``encode`` gives."""

    @property
    @abc.abstractmethod
    def treatment(self) -> str:
        """What is done with the column, in words."""

    @abc.abstractmethod
    def surprises(self, values: Any) -> Iterator[tuple[str, Array]]:
        """Each way in which values can be unlike the training rows', with a mask of the rows that are."""


@dataclass(frozen=True, eq=False)
class Number(Column):
    kind = "number"
    unit: str = ""
    median: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf
    missing: int = 0  # in training; if any, a second feature marks them

    def __post_init__(self) -> None:
        if not (math.isfinite(self.median + self.centre) and 0 < self.scale < math.inf):
            raise ValueError(f"The scale of the column {self.name!r} is not finite and positive.")

    def read(self, table: Table) -> Floats:
        parsed = cells.numbers(table, self.name)
        values = cells.require(table, self.name, parsed, "a finite number")
        if parsed.style not in ("", self.unit):
            trained = f"were in {self.unit!r}" if self.unit else "had no unit"
            problem = f"is in {parsed.style!r}, but the training rows {trained}."
            raise table.fault(np.isfinite(values).argmax(), self.name, problem)
        return values

    def learn(self, values: Floats, scaler: str) -> Self:
        known = values[~np.isnan(values)]
        missing, known = len(values) - len(known), np.sort(known) if len(known) else np.zeros(1)
        median = float(known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2
        centre, scale = centre_and_scale(known, scaler)
        low, high = float(known[0]), float(known[-1])
        return replace(self, median=median, centre=centre, scale=scale, low=low, high=high, missing=missing)

    def encode(self, values: Floats) -> Floats:
        absent = np.isnan(values)
        scaled = (np.where(absent, self.median, values) - self.centre) / self.scale
        return np.column_stack([scaled, absent]) if self.missing else scaled[:, None]

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.missing else [self.name]

    def _shown(self, value: float) -> str:
        return f"{value:.6g}"

    @property
    def treatment(self) -> str:
        filled = f"; {self.missing:,} missing, filled with {self._shown(self.median)} and marked" * bool(self.missing)
        return f"{self._shown(self.low)} to {self._shown(self.high)} {self.unit}".rstrip() + filled

    def surprises(self, values: Floats) -> Iterator[tuple[str, Array]]:
        slack = (self.high - self.low) / 2
        span = f"{self._shown(self.low)} to {self._shown(self.high)}"
        yield f"far outside the training range, {span}", (values < self.low - slack) | (values > self.high + slack)
        if not self.missing:
            yield f"missing, as none was in training, and filled with {self._shown(self.median)}", np.isnan(values)


@dataclass(frozen=True, eq=False)
class Date(Number):
    """The time itself, and its place in each cycle that the training rows go round."""

    kind = "date"
    order: str = ""
    cycles: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (set(self.cycles) <= set(_CYCLES) and abs(self.median) < 1e8):
            raise ValueError(f"The dates of the column {self.name!r} are out of range.")

    def read(self, table: Table) -> Floats:
        return cells.require(table, self.name, cells.dates(table, self.name, self.order), "a date")

    def learn(self, values: Floats, scaler: str) -> Self:
        learnt, known = super().learn(values, scaler), values[~np.isnan(values)]
        long_enough = (cycle for cycle, days in _CYCLES.items() if learnt.high - learnt.low >= 0.9 * days)
        return replace(learnt, cycles=[cycle for cycle in long_enough if np.ptp(known % _CYCLES[cycle]) > 1e-6])

    def encode(self, values: Floats) -> Floats:
        turns = values[:, None] / np.array([_CYCLES[cycle] for cycle in self.cycles]) % 1
        waves = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=2)
        return np.hstack([super().encode(values), np.nan_to_num(waves).reshape(len(values), 2 * len(self.cycles))])

    @property
    def features(self) -> list[str]:
        waves = [f"{self.name}: time of {cycle} ({wave})" for cycle in self.cycles for wave in ("sin", "cos")]
        return super().features + waves

    def _shown(self, value: float) -> str:
        return str(np.datetime64(math.floor(min(max(value, -1e8), 1e8)), "D"))

    @property
    def treatment(self) -> str:
        return super().treatment + (f"; with the time of {', '.join(self.cycles)}" if self.cycles else "")


@dataclass(frozen=True, eq=False)
class Category(Column):
    """A 0/1 feature for each level. Missing is a level, "", and rare or unseen values have none."""

    kind = "category"
    fold: bool = True  # whether letter case is ignored
    levels: list[str] = field(default_factory=list)
    spellings: list[list[str]] = field(default_factory=list)  # each level's in training, the commonest first
    rare: int = 0  # how many values were left without a feature

    def __post_init__(self) -> None:
        if not (len(set(self.levels)) == len(self.levels) == len(self.spellings) and all(self.spellings)):
            raise ValueError(f"The levels of the column {self.name!r} do not match their spellings.")

    def read(self, table: Table) -> pl.DataFrame:
        column = table.cells(self.name)
        keys = cells.category_keys(column, self.fold)
        return pl.DataFrame({"key": keys, "text": column.cast(pl.String).fill_null("")})

    def learn(self, values: pl.DataFrame, scaler: str) -> Self:
        spelt = values.group_by("key", "text").len().sort("len", "text", descending=[True, False])
        levels = spelt.group_by("key").agg("text", pl.col("len").sum()).sort("len", "key", descending=[True, False])
        # Among many levels, one with a row or two can only be memorised.
        kept = levels if levels.height <= 20 else levels.filter(pl.col("len") >= 3).head(MOST_LEVELS)
        kept, rare = kept.sort("key"), levels.height - kept.height
        return replace(self, levels=kept["key"].to_list(), spellings=kept["text"].to_list(), rare=rare)

    def _codes(self, values: pl.DataFrame) -> Ints:
        return _places(values["key"], self.levels)

    def encode(self, values: pl.DataFrame) -> Matrix:
        codes = self._codes(values)
        known, shape = codes >= 0, (len(codes), len(self.levels))
        return sp.csr_array((np.ones(known.sum()), codes[known], np.append(0, known.cumsum())), shape=shape)

    @property
    def features(self) -> list[str]:
        pairs = zip(self.levels, self.spellings, strict=True)
        return [f"{self.name} = {texts[0]}" if level else f"{self.name} is missing" for level, texts in pairs]

    @property
    def treatment(self) -> str:
        named = listed((texts[0] for level, texts in zip(self.levels, self.spellings, strict=True) if level), 4)
        parts = [named, "missing" * ("" in self.levels), f"{self.rare:,} rare values pooled" * bool(self.rare)]
        return "; ".join(filter(None, parts))

    def surprises(self, values: pl.DataFrame) -> Iterator[tuple[str, Array]]:
        yield f"{'rare or ' * bool(self.rare)}unseen in training", self._codes(values) < 0


@dataclass(frozen=True, eq=False)
class Text(Column):
    """Tf-idf of unit length, with logarithmic counts. Scripts without spaces give characters and pairs of them."""

    kind = "text"
    terms: list[str] = field(default_factory=list)
    idf: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        shaped = self.idf.shape == (len(set(self.terms)),) == (len(self.terms),) and self.idf.dtype == np.float64
        if not (shaped and ((self.idf > 0) & (self.idf < 1e3)).all()):
            raise ValueError(f"The terms of the column {self.name!r} do not match their weights.")

    def read(self, table: Table) -> pl.Series:
        text = cells.plain(table.cells(self.name))
        return text.set(text.is_in(cells.MISSING), "").str.extract_all(_WORD)

    @staticmethod
    def _occurrences(values: pl.Series) -> pl.DataFrame:
        words = values.alias("term").to_frame().with_row_index("row").explode("term").drop_nulls()
        row, term = pl.col("row"), pl.col("term")
        unspaced = term.str.contains(f"^[{UNSPACED}]")
        pair = pl.when(unspaced & unspaced.shift(-1) & (row == row.shift(-1))).then(term + term.shift(-1))
        return pl.concat([words, words.select(row, term=pair).drop_nulls()])

    def learn(self, values: pl.Series, scaler: str) -> Self:
        rows = self._occurrences(values).unique().group_by("term").len().filter(pl.col("len") >= 2)
        rows = rows.sort("len", "term", descending=[True, False]).head(_MOST_TERMS).sort("term")
        idf = 1 + np.log((1 + len(values)) / (1 + rows["len"].to_numpy().astype(np.float64)))
        return replace(self, terms=rows["term"].to_list(), idf=idf)

    def encode(self, values: pl.Series) -> Matrix:
        found = self._occurrences(values)
        terms = _places(found["term"], self.terms)
        rows, terms = found["row"].to_numpy()[terms >= 0], terms[terms >= 0]
        X = sp.csr_array((np.ones(len(rows)), (rows, terms)), shape=(len(values), len(self.terms)))
        X.data = (1 + np.log(X.data)) * self.idf[X.indices]
        X.data /= np.sqrt(X.power(2).sum(axis=1)).repeat(np.diff(X.indptr))
        return X

    @property
    def features(self) -> list[str]:
        return [f"{self.name}: {term}" for term in self.terms]

    @property
    def treatment(self) -> str:
        return f"tf-idf of {len(self.terms):,} terms"

    def surprises(self, values: pl.Series) -> Iterator[tuple[str, Array]]:
        return iter(())  # new words are normal


@dataclass(frozen=True, eq=False)
class Indexed(Column):
    """All the features of an svmlight file. They are scaled but not centred, which keeps them sparse."""

    kind = "svmlight"
    indices: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # as written in the file
    scales: Floats = field(default_factory=lambda: np.empty(0))
    reaches: Floats = field(default_factory=lambda: np.empty(0))  # each feature's largest magnitude in training
    closed: bool = False  # whether any other index is an error

    def __post_init__(self) -> None:
        shaped = self.indices.ndim == 1 and self.indices.shape == self.scales.shape == self.reaches.shape
        typed = self.indices.dtype == np.int64 and self.scales.dtype == self.reaches.dtype == np.float64
        if not (shaped and typed and (np.diff(self.indices, prepend=-1) > 0).all() and (self.scales > 0).all()):
            raise ValueError("The features' indices do not match their scales.")

    def read(self, table: Table) -> Matrix:
        if table.sparse is None:
            raise ValueError(
                f"The model's features are numbered, not named, but {table.source} is not in svmlight format."
            )
        if self.closed and (strange := self._strange(table.sparse)).any():
            raise ValueError(
                f"{table.place(strange.argmax())} has a feature outside the model's, which are 1 to "
                f"{len(self.indices)}. For a LIBSVM model, use svm-predict."
            )
        return table.sparse

    def learn(self, values: Matrix, scaler: str) -> Self:
        indices = used_features(values)
        X = select_features(values, indices).tocsc()
        reaches = abs(X).max(axis=0).toarray().ravel() if len(indices) else np.empty(0)
        if reaches.max(initial=0) > 1e150:
            raise ValueError(f"Feature {indices[reaches.argmax()]} reaches {reaches.max():g}, which is too large.")
        scales = np.ones(len(indices)) if scaler == "none" else np.where(reaches > 0, reaches, 1)
        # Dividing a rare feature by its tiny deviation would let it swamp the others.
        for at in np.flatnonzero(np.diff(X.indptr) > X.shape[0] / 2):
            scales[at] = centre_and_scale(X[:, [at]].toarray(), scaler)[1]
        return replace(self, indices=indices, scales=scales, reaches=reaches)

    def encode(self, values: Matrix) -> Matrix:
        X = select_features(values, self.indices)
        X.data = X.data / self.scales[X.indices]
        return X

    @property
    def features(self) -> list[str]:
        return [f"feature {index}" for index in self.indices.tolist()]

    @property
    def treatment(self) -> str:
        return f"{len(self.indices):,} features"

    def _strange(self, values: Matrix) -> Array:
        return np.diff(select_features(values, self.indices).indptr) < np.diff(values.indptr)

    def surprises(self, values: Matrix) -> Iterator[tuple[str, Array]]:
        yield "with features unseen in training, which are ignored", self._strange(values)
        X = select_features(values, self.indices)
        X.data = (np.abs(X.data) > 2 * self.reaches[X.indices]).astype(np.float64)
        yield "far outside the training range", X.sum(axis=1) > 0


def _places(values: pl.Series, among: list[str]) -> Ints:
    """Each value's place in the list, or -1."""
    return values.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def encode_all(columns: list[Column], values: list[Any]) -> Matrix:
    """The columns' features side by side: sparse if they are many and mostly zero."""
    blocks = [column.encode(some) for column, some in zip(columns, values, strict=True)]
    width = sum(block.shape[1] for block in blocks)
    thin = sum(block.shape[1] for block in blocks if sp.issparse(block))
    if thin > max(100, width / 2):
        return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.hstack([block.toarray() if sp.issparse(block) else block for block in blocks], dtype=np.float64)
