"""A table in memory, which knows where each of its rows came from."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
import polars as pl

from widemargin._compute.arrays import Ints, Matrix

LABEL = "label"  # the name that the labels of an svmlight file go by
_GAPS = re.compile(r"[\s_\-\ufeff]+")


def name_key(name: str) -> str:
    """What is left of a column's name without its letter case, spaces, hyphens and underscores."""
    return _GAPS.sub("", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[Any], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + more


@dataclass
class Spelling:
    """How one file writes numbers and dates. Its batches share it, so what one shows holds for the next."""

    decimal: str | None = None  # "point" or "comma", if the user said so
    date_order: str | None = None  # "day-first" or "month-first", if the user said so
    semicolons: bool = False
    shown: dict[str, str] = field(default_factory=dict)  # the decimal mark or date order that each column has shown


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Those from text files and workbooks hold stripped strings; others keep their types."""

    frame: pl.DataFrame
    lines: Ints  # each row's number in its source
    source: str = "the table"
    unit: str = "row"
    spelling: Spelling = field(default_factory=Spelling)
    sparse: Matrix | None = None  # an svmlight file's features, each in the column of its index

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: SupportsIndex) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def fault(self, row: SupportsIndex, name: str, problem: str) -> ValueError:
        """An error about one cell, whose value is the subject of ``problem``."""
        return ValueError(f"{self.place(row)}: {self.column(name)[int(row)]!r:.80} in column {name!r} {problem}")

    def take(self, rows: Ints) -> "Table":
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, frame=self.frame[rows], lines=self.lines[rows], sparse=sparse)

    @cached_property
    def _names(self) -> tuple[set[str], dict[str, list[str]]]:
        by_key: dict[str, list[str]] = {}
        for name in self.frame.columns:
            by_key.setdefault(name_key(name), []).append(name)
        return set(self.frame.columns), by_key

    def has(self, name: str) -> bool:
        return name_key(name) in self._names[1]

    def find(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        exact, by_key = self._names
        matches = [name] if name in exact else by_key.get(name_key(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"In {self.source}, {name!r} could be any of the columns {listed(matches)}.")
        if self.sparse is not None:
            raise ValueError(f"{self.source} is in svmlight format, so it has no column {name!r}.")
        near = [by_key[key][0] for key in difflib.get_close_matches(name_key(name), by_key)]
        hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {listed(self.frame.columns)}."
        raise ValueError(f"There is no column {name!r} in {self.source}. {hint}")

    def find_all(self, names: Sequence[str] | str | None) -> list[str]:
        """``find`` for each of ``names``. One that is no column's may be several, with commas between them."""
        names = [names] if isinstance(names, str) else [] if names is None else [str(name) for name in names]
        return [self.find(part) for name in names for part in ([name] if self.has(name) else name.split(","))]

    def column(self, name: str) -> pl.Series:
        """The column, without its name: Polars would take a name such as ``*`` for a pattern."""
        return self.frame.get_column(self.find(name)).alias("cells")

    def cells(self, name: str) -> pl.Series:
        """The column as single values that can be written as text. Durations become seconds."""
        column = self.column(name)
        if not holds_values(column):
            raise ValueError(f"The column {name!r} of {self.source} holds {column.dtype}: not numbers, dates or text.")
        return column.dt.total_microseconds() / 1e6 if column.dtype == pl.Duration else column


def holds_values(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or isinstance(column.dtype, pl.Binary | pl.Object))


def check_distinct(names: Sequence[str], place: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{place}: more than one column is called {listed(repeated)}. Give each a name of its own.")


def series_as_row(data: Any) -> Any:
    """A pandas Series as a data frame of one row, and anything else as it is."""
    return data.to_frame().T.infer_objects() if hasattr(data, "iloc") and data.ndim == 1 else data


def from_frame(frame: Any) -> Table:
    """A pandas or Polars data frame, one row as a dict or Series, or a list of dicts. Its rows count from 0."""
    frame = series_as_row(frame)
    records = [frame] if isinstance(frame, Mapping) else frame
    if isinstance(records, list) and all(isinstance(record, Mapping) for record in records):
        frame = _from_records(records)
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        check_distinct([str(name) for name in frame.columns], "The data frame")
        frame = pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
    if not isinstance(frame, pl.DataFrame):
        raise TypeError(
            f"Expected a pandas or Polars data frame, a file's path, or rows as dicts. Got {type(frame).__name__}. "
            "For an array, use SVCCV or SVRCV."
        )
    return Table(frame, np.arange(frame.height))


def _from_records(records: list[Mapping[str, Any]]) -> pl.DataFrame:
    """Each cell becomes text, as in a file, since a column's cells may be of several types."""
    names = dict.fromkeys(name for record in records for name in record)
    if any(isinstance(cell, list | tuple | np.ndarray) for record in records for cell in record.values()):
        raise TypeError("A dict stands for one row, so its values must be single. For columns, make a data frame.")
    texts = {str(name): ["" if (cell := row.get(name)) is None else str(cell) for row in records] for name in names}
    return pl.DataFrame(texts)


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, and refuses columns of mixed objects."""
    if column.dtype.kind == "M" and column.dt.tz is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "mM":
        return pl.Series(name, column.dt.as_unit("us").to_numpy())
    if column.dtype.kind in "iuf":
        return pl.Series(name, column.to_numpy(np.float64, na_value=np.nan))
    text = pl.Series(name, column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String)
    return text.cast(pl.Categorical) if column.dtype.name == "category" else text
