"""What a column's cells mean as numbers, dates or categories, however they are spelt."""

from typing import NamedTuple

import numpy as np
import polars as pl

from widemargin._compute.arrays import Array, Floats
from widemargin._files.tables.table import Table

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"]
# These may be categories, but cannot be numbers or dates.
_NO_VALUE = [*MISSING, "none", "nat", "missing", "unknown", "-", "--", "\u2013", "\u2014", "."]
_NO_VALUE += ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]

_AMOUNT = (
    r"^(?<open>\()?(?<sign>[-+])?(?<currency>[$€£¥₹])? ?(?<inner>-)?(?<digits>[\d.,]*\d(?:[\d.,' ]*\d)?\.?)"
    r"(?<exponent>e[-+]?\d+)?(?<after>-)? ?(?<unit>[$€£¥₹%]|[\p{L}°/]{1,6}[23]?)?(?<close>\))?$"
)
_STYLES = {
    "point": r"^(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?$",
    "comma": r"^(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?$",
}
_MOMENT = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<gap>[-/. 年]) ?"
    r"(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月] ?(?<c>\d{4}|\d{1,2})日?"
    r"(?:[t, ] ?(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>am|pm)?"
    r" ?(?:z|utc|gmt)?(?:(?<east>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_SPREADSHEET_DAYS = 25_569  # a spreadsheet's count of days, on 1 January 1970


class Parsed(NamedTuple):
    values: Floats  # NaN where a cell is missing or bad
    bad: Array  # which cells hold something else
    style: str = ""  # the numbers' unit, or the order of the dates' day and month


def plain(column: pl.Series, fold: bool = True) -> pl.Series:
    """The cells as text in one Unicode form, with single spaces, and in lower case if ``fold``."""
    text = pl.first().cast(pl.String).fill_null("").str.normalize("NFKC")
    text = text.str.replace_all(r"[\s\x00\u200b\ufeff]+", " ").str.strip_chars()
    return column.to_frame().select(text.str.to_lowercase() if fold else text).to_series()


def category_keys(column: pl.Series, fold: bool = True) -> pl.Series:
    """One string for all the spellings of a category, and "" for a missing one."""
    distinct = column.unique()
    text = pl.first()
    key = (
        text.str.replace("^\u2212", "-")
        .str.replace(r"^\+?(-?)0*(\d+?)(?:[.,]0+)?$", "${1}${2}")
        .str.replace(r"(\p{L})\.$", "${1}")
    )
    key = pl.when(text.str.to_lowercase().is_in(MISSING)).then(pl.lit("")).otherwise(key)
    keys = plain(distinct, fold).to_frame().select(key).to_series()
    return column.cast(pl.String).replace_strict(distinct.cast(pl.String), keys, return_dtype=pl.String)


def case_matters(column: pl.Series) -> bool:
    """Whether letter case tells short codes apart, as in an alphabet or in the genotypes AA, Aa and aa."""
    keys = set(category_keys(column.unique(), fold=False).to_list()) - {""}
    short = {key for key in keys if len(key) <= 2}
    merged = {key.lower() for key in short}
    return len(short) - len(merged) >= 3 or (len(merged) == 1 and len(keys) == len(short) > 1)


def numbers(table: Table, name: str) -> Parsed:
    """A column as numbers. Infinity is bad, and so is any unit but the commonest."""
    column = table.cells(name)
    if column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Null):
        parsed = Parsed(column.cast(pl.Float64).to_numpy(), np.zeros(len(column), bool))
    else:
        parsed = _written_numbers(table, name, column if column.dtype == pl.String else plain(column))
    infinite = np.abs(parsed.values) > 1e150  # beyond this, squares overflow
    return Parsed(np.where(infinite, np.nan, parsed.values), parsed.bad | infinite, parsed.style)


def _written_numbers(table: Table, name: str, column: pl.Series) -> Parsed:
    spelling = table.spelling
    direct = column.cast(pl.Float64, strict=False)
    values, bad = direct.to_numpy(), np.zeros(len(column), bool)
    mark = spelling.decimal or spelling.shown.get(name)
    if (not direct.has_nulls() or plain(column.filter(direct.is_null())).is_in(_NO_VALUE).all()) and (
        mark == "point" or not (mark or spelling.semicolons) or not column.str.contains(".", literal=True).any()
    ):
        return Parsed(values, bad)

    text = plain(column).str.replace_all("\u2212", "-", literal=True)
    parts = text.str.extract_groups(_AMOUNT).struct.unnest()
    digits = parts["digits"]
    fits = {style: digits.str.contains(pattern).fill_null(False) for style, pattern in _STYLES.items()}
    mark = spelling.decimal or _decimal_mark(table, name, digits, fits)
    digits = digits.str.replace_all(r"[,' ]" if mark == "point" else r"[.' ]", "").str.replace(",", ".")
    values = (digits + parts["exponent"].fill_null("")).cast(pl.Float64, strict=False).to_numpy()
    minus = pl.col("sign").eq_missing("-") | pl.any_horizontal(pl.col("open", "inner", "after").is_not_null())
    unit = pl.concat_str("currency", "unit", ignore_nulls=True)
    paired = pl.col("open").is_null() == pl.col("close").is_null()
    facts = parts.select(minus=minus, unit=unit, paired=paired)
    units = facts["unit"].filter(fits[mark])
    usual = units.mode().min() if len(units) else ""
    # A bare number may stand among amounts with a unit, but a unit among bare numbers is suspect.
    good = (fits[mark] & facts["paired"] & facts["unit"].is_in([usual, ""])).to_numpy()
    values = np.where(good, np.where(facts["minus"].to_numpy(), -values, values), np.nan)
    return Parsed(values, np.isnan(values) & ~text.is_in(_NO_VALUE).to_numpy(), str(usual))


def _decimal_mark(table: Table, name: str, digits: pl.Series, fits: dict[str, pl.Series]) -> str:
    """The mark that this column shows, or else that the table's others do."""
    spelling = table.spelling
    points, commas = int((fits["point"] & ~fits["comma"]).sum()), int((fits["comma"] & ~fits["point"]).sum())
    if name in spelling.shown or points != commas:
        return spelling.shown.setdefault(name, "point" if points > commas else "comma")
    doubtful = fits["point"] & fits["comma"] & digits.str.contains("[.,]")
    if not doubtful.any() or 2 * (fits["point"] | fits["comma"]).sum() < (table.cells(name) != "").sum():
        return "point"  # the mark changes nothing, or these are not numbers
    shown = {mark for mark in spelling.shown.values() if mark in _STYLES}
    for mark, sign in (("point", r"\."), ("comma", ",")):
        decisive = pl.col(pl.String).str.contains(rf"^-?(0{sign}\d+|\d+{sign}(\d\d?|\d{{4,}}))$").any()
        if any(table.frame.select(decisive).row(0)):
            shown.add(mark)
    if len(shown) == 1:
        return spelling.shown.setdefault(name, shown.pop())
    problem = "could have a decimal mark or a thousands mark. Say which, with --decimal point or --decimal comma."
    raise table.fault(doubtful.arg_max() or 0, name, problem)


def dates(table: Table, name: str, usual_order: str = "") -> Parsed:
    """A column as days since 1970, in UTC if it has time zones. ``usual_order`` serves if the table shows none."""
    column = table.cells(name)
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.dt.epoch("ms").cast(pl.Float64).to_numpy() / 86_400_000
        return Parsed(days, np.zeros(len(column), bool))
    text = plain(column).str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?$", "${1}-${2}-${3}")
    parts = text.str.extract_groups(_MOMENT).struct.unnest()
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")

    def day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        two_digits = (year.str.len_chars() == 2) & ((pl.col("gap") != ".") | (a.str.len_chars() == 2))
        century = pl.when(two_digits).then(pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19")))
        year = pl.when(year.str.len_chars() == 4).then(year).otherwise(century + year)
        written = pl.concat_str(year, month.str.replace("^sept$", "sep"), day, separator=" ")
        readings = (written.str.to_date(form, strict=False) for form in ("%Y %m %d", "%Y %B %d", "%Y %b %d"))
        return pl.coalesce(readings).cast(pl.Float64)

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64, strict=False).fill_null(0)

    hour = pl.when(pl.col("half").is_null()).then(number("hour")).otherwise(number("hour") % 12)
    hour += 12 * pl.col("half").eq_missing("pm")
    offset = (number("hours") * 60 + number("minutes")) * (1 - 2 * pl.col("east").eq_missing("-").cast(pl.Int32))
    fixed = pl.when(a.str.len_chars() == 4).then(day(a, b, c))
    worded = pl.when(pl.concat_str(a, b).str.contains("[a-z]")).then(pl.coalesce(day(c, b, a), day(c, a, b)))
    readings = parts.select(
        day_first=pl.coalesce(fixed, worded, day(c, b, a)),
        month_first=pl.coalesce(fixed, worded, day(c, a, b)),
        time=((hour * 60 + number("minute") - offset) * 60 + number("second")) / 86_400,
    )
    day_first, month_first, time = (reading.to_numpy() for reading in readings)
    dotted = bool((parts["gap"] == ".").all())
    order = _date_order(table, name, day_first, month_first, "day-first" if dotted else usual_order)
    days = (month_first if order == "month-first" else day_first) + time
    serials = text.cast(pl.Float64, strict=False).to_numpy()
    days = np.where((serials >= 10_000) & (serials < 80_000), serials - _SPREADSHEET_DAYS, days)
    return Parsed(days, np.isnan(days) & ~text.is_in(_NO_VALUE).to_numpy(), order)


def _date_order(table: Table, name: str, day_first: Floats, month_first: Floats, usual: str) -> str:
    spelling = table.spelling
    if known := spelling.date_order or spelling.shown.get(name):
        return known
    if lead := int(np.isnan(month_first).sum() - np.isnan(day_first).sum()):
        return spelling.shown.setdefault(name, "day-first" if lead > 0 else "month-first")
    doubtful = np.abs(day_first - month_first) > 0
    if not doubtful.any():
        return ""
    if usual:
        return spelling.shown.setdefault(name, usual)
    problem = "could have its day or its month first. Say which, with --date-order day-first or month-first."
    raise table.fault(doubtful.argmax(), name, problem)


def require(table: Table, name: str, parsed: Parsed, kind: str, cure: str = "") -> Floats:
    """The values, unless any cell is bad."""
    if count := int(parsed.bad.sum()):
        others = f", nor are {count - 1:,} more" if count > 1 else ""
        raise table.fault(parsed.bad.argmax(), name, f"is not {kind}{others}. Correct it or leave it empty{cure}.")
    return parsed.values
