"""Decide what each column holds. The decisions never look at the target."""

import re
from typing import Any

import numpy as np
import polars as pl

from widemargin._files.tables import cells
from widemargin._files.tables.columns import UNSPACED, Category, Column, Date, Number, Text
from widemargin._files.tables.table import Table, holds_values

KINDS = ("number", "category", "date", "text")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|no|nr)\.?$|^id[\W_]|^unnamed|^row|^#$|编号|序号)|[a-z](Id|ID)$"
)
_DATE_LIKE = r"^(\w+,? )?\w+[-/. 年]+\w+[-/., 月]+\d"
_DATE_NAME = re.compile(r"(?i:(^|[\W_])date($|[\W_]))|[a-z]Date$|日期")
_CODE = re.compile(r"\n0\d{3,}(?=\n)")  # a line of digits after a leading zero, such as a postcode
_DIGIT_FIRST = re.compile(r"\n(?:[^\w\n]|_)*\d")  # a line with a digit before any letter
_SAMPLE = 2000


class Unusable(Exception):
    """A column is of no use as a feature, for the reason given."""


def recognise(table: Table, name: str, kind: str | None, keep: bool) -> tuple[Column, Any]:
    """A blank column of the right kind, or of ``kind``, and its values. ``keep`` spares a numeric identifier."""
    if not holds_values(table.column(name)):
        raise Unusable("neither numbers, dates nor text")
    series = table.cells(name)
    sample = series if len(series) <= _SAMPLE else series[np.linspace(0, len(series) - 1, _SAMPLE).astype(np.int64)]
    if kind == "date" or (kind is None and series.dtype in (pl.Date, pl.Datetime)):
        return _date(table, name, cells.dates(table, name))
    if kind is None and _DATE_NAME.search(name) and _share(sample, r"^(\d{5}|\d{8})(\.\d+)?$") == 1:
        parsed = cells.dates(table, name)
        if not parsed.bad.any():
            return _date(table, name, parsed)
    if kind == "number" or (kind is None and _may_be_numbers(sample)):
        parsed = cells.numbers(table, name)
        if kind or _mostly_good(parsed, series):
            return _number(table, name, parsed, may_drop=not (kind or keep))
    if kind is None and series.dtype == pl.String and _share(sample, _DATE_LIKE) > 0.5:
        parsed = cells.dates(table, name)
        if _mostly_good(parsed, series):
            return _date(table, name, parsed)
    if kind == "text" or (kind is None and _is_prose(sample)):
        return (text := Text(name)), text.read(table)
    category = Category(name, fold=not cells.case_matters(series))
    values = category.read(table)
    keys = values["key"].filter(values["key"] != "")
    if kind is None and len(keys) == 0:
        raise Unusable("empty")
    if kind is None and values["key"].n_unique() == 1:
        raise Unusable("constant")
    if kind is None and len(keys) >= min(20, len(table)) and keys.n_unique() >= 0.95 * len(keys):
        raise Unusable("an identifier")
    return category, values


def _share(sample: pl.Series, pattern: str) -> float:
    """The share of the filled cells in which the pattern is found."""
    text = sample.cast(pl.String).str.to_lowercase()
    text = text.filter(~text.is_in(cells.MISSING))
    return float(text.str.contains(pattern).sum() / max(len(text), 1))


def _may_be_numbers(sample: pl.Series) -> bool:
    if sample.dtype != pl.String:
        return sample.dtype.is_numeric()
    text = "\n".join(["", *sample.drop_nulls().to_list(), ""])  # a Polars query for each of many columns would be slow
    return 100 * len(_CODE.findall(text)) < len(sample) and bool(_DIGIT_FIRST.search(text))


def _mostly_good(parsed: cells.Parsed, series: pl.Series) -> bool:
    """Whether the bad cells are slips, to be reported, rather than signs of another kind of column."""
    good, bad = parsed.values[~np.isnan(parsed.values)], int(parsed.bad.sum())
    if bad <= 1 or series.dtype != pl.String:
        return len(good) >= bad
    repeated = series.filter(parsed.bad).n_unique() <= 3
    return len(good) >= (1 if repeated else 9) * bad and len(np.unique(good)) > 12  # "0, 1, 2, 3+" is a category


def _check_varies(values: Any) -> None:
    absent = np.isnan(values)
    if absent.all():
        raise Unusable("empty")
    if not absent.any() and values.min() == values.max():
        raise Unusable("constant")


def _date(table: Table, name: str, parsed: cells.Parsed) -> tuple[Column, Any]:
    values = cells.require(table, name, parsed, "a date", ", or name the column in --category or --drop")
    _check_varies(values)
    return Date(name, order=parsed.style), values


def _number(table: Table, name: str, parsed: cells.Parsed, may_drop: bool) -> tuple[Column, Any]:
    whole = parsed.values[~np.isnan(parsed.values)]
    if may_drop and len(whole) > 2 and (whole == whole.round()).all():
        # Rows without a target are gone by now, so a row counter may have gaps.
        counts_rows = whole[0] <= 2 and (np.diff(whole) > 0).all() and whole[-1] - whole[0] < 1.2 * len(whole)
        named = _IDENTIFIER_NAME.search(name) and len(np.unique(whole)) >= 0.9 * len(table)
        if named or (counts_rows and len(whole) == len(table)):
            raise Unusable("an identifier")
    values = cells.require(table, name, parsed, "a finite number", ", or name the column in --category or --drop")
    _check_varies(values)
    return Number(name, parsed.style), values


def _is_prose(sample: pl.Series) -> bool:
    """Whether the values have several words each, and are too varied to be categories."""
    text = cells.plain(sample)
    text = text.filter(~text.is_in(cells.MISSING))
    distinct = text.unique()
    if len(distinct) <= min(50, len(text) / 2):
        return False
    words = distinct.str.count_matches(r"\S+") + distinct.str.count_matches(f"[{UNSPACED}]") / 2
    return bool(words.to_numpy().mean() >= 3)
