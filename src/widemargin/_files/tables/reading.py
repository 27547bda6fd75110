"""Read CSV, TSV, Parquet, workbooks and svmlight files, whole or in batches.

The standard library's ``csv`` splits text into cells: it streams, knows each record's line, and takes spaces after
separators. Polars holds the columns.
"""

import csv
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np
import polars as pl

from widemargin._files.libsvm import data as svmlight
from widemargin._files.streams import FilePath, open_text
from widemargin._files.tables.table import LABEL, Spelling, Table, check_distinct, from_frame, listed, name_key

Record: TypeAlias = tuple[int, list[str]]  # a line's number, and its cells

_HEAD = 100  # the lines among which the header is sought
_BATCH_CELLS = 1 << 19
_BATCH_CHARACTERS = 1 << 23
_LONGEST_CELL = 1 << 24
_SEPARATORS = "\t;,|"
_JOINT = "\x1f"  # a record reaches Polars as one string, which is several times faster than a string for each cell
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d\s*")
_SVMLIGHT = re.compile(r"\s*([-+.,\deE]+\s+)?(qid:\d+\s+)?\d+:[-+.\w]+\s*(#|$)|\s*(\S+\s+){0,2}(\d+:\S+\s+){2}")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|合计|总计):?", re.IGNORECASE)


def read_table(path: FilePath, names: Sequence[str] = (), **options: Any) -> Table:
    """Read a whole table, to give to ``TableModel``.

    Parameters
    ----------
    path : str or path
        A Parquet file or a workbook, known by its suffix; otherwise delimited text or svmlight.
    names : list of str, optional
        Some of the columns, such as the target. They tell which row is the header.
    encoding : str, default="utf-8"
    decimal : {"point", "comma"}, optional
        The decimal mark, for a file that does not show it.
    date_order : {"day-first", "month-first"}, optional
        What 01/02/2024 means, for a file that does not show it.
    sheet : str, optional
        A workbook's sheet. By default, the first that has the most of ``names``.
    """
    batches = list(read_batches(path, names, **options))
    frame, lines = pl.concat([batch.frame for batch in batches]), np.concatenate([batch.lines for batch in batches])
    sparse = None if batches[0].sparse is None else svmlight.stack([batch.sparse for batch in batches])
    table = replace(batches[0], frame=frame.rechunk(), lines=lines, sparse=sparse)
    _refuse_totals(table)
    return table


def as_table(data: Any, names: Sequence[str] = ()) -> Table:
    """A table from a table, a pandas or Polars data frame, or a file's path."""
    if isinstance(data, Table):
        return data
    return read_table(data, names) if isinstance(data, str | os.PathLike) else from_frame(data)


def read_batches(
    path: FilePath,
    names: Sequence[str] = (),
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> Iterator[Table]:
    """The table in one or more pieces of bounded size, none empty. The parameters are those of ``read_table``."""
    if decimal not in (None, "point", "comma") or date_order not in (None, "day-first", "month-first"):
        raise ValueError("decimal must be 'point' or 'comma', and date_order 'day-first' or 'month-first'.")
    source, suffix = os.fspath(path), Path(path).suffix.lower()
    keys, spelling = {name_key(name) for name in names} - {""}, Spelling(decimal, date_order)
    if suffix in (".parquet", ".pq"):
        batches = _parquet(source, spelling)
    elif suffix in _WORKBOOKS:
        batches = _workbook(source, keys, spelling, sheet)
    else:
        batches = _text(source, keys, spelling, encoding)
    batches = filter(len, batches)
    if (first := next(batches, None)) is None:
        raise ValueError(f"{source} has no rows of data.")
    yield first
    yield from batches


def _parquet(source: str, spelling: Spelling) -> Iterator[Table]:
    done = 0
    with open(source, "rb") as file:
        try:
            scan = pl.scan_parquet(file)
            for frame in scan.collect_batches(chunk_size=_BATCH_CELLS // (len(scan.collect_schema()) + 1) + 256):
                yield Table(frame, np.arange(frame.height) + done + 1, source, "row", spelling)
                done += frame.height
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(f"{source} is damaged, or is not a Parquet file: {error}") from None


def _workbook(source: str, keys: set[str], spelling: Spelling, sheet: str | None) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    def text(value: Any) -> str:
        return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)

    def records(name: str, count: int | None = None) -> Iterator[Record]:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False, nrows=count)
        return ((number, list(map(text, row))) for number, row in enumerate(rows, 1))

    try:
        with open(source, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r} in {source}. It has {listed(book.sheet_names)}.")
        if sheet is None and len(book.sheet_names) > 1:
            sheet = max(book.sheet_names, key=lambda name: _header(list(records(name, _HEAD)), keys)[0])
        rows = records(sheet or book.sheet_names[0])
    except (CalamineError, IndexError) as error:
        raise ValueError(f"{source} is damaged, or is not a workbook: {error}") from None
    head = list(itertools.islice(rows, _HEAD))
    rows = itertools.chain(head[_header(head, keys)[1] :], rows)
    yield from _tables(rows, source if len(book.sheet_names) == 1 else f"{source}, sheet {sheet!r}", "row", spelling)


def _text(source: str, keys: set[str], spelling: Spelling, encoding: str) -> Iterator[Table]:
    with open_text(source, encoding) as file:
        try:
            head = list(itertools.islice(file, _HEAD))
            if _is_svmlight(head):
                for rows in svmlight.read_blocks(file, source, "".join(head)):
                    frame = pl.DataFrame({LABEL: rows.labels})
                    yield Table(frame, rows.lines, source, "line", spelling, rows.features)
            else:
                yield from _delimited(head, file, source, keys, spelling)
        except UnicodeError as error:
            raise ValueError(f"{source} is not {encoding} text ({error}). Give its encoding with --encoding.") from None


def _is_svmlight(head: list[str]) -> bool:
    """Whether the first line with more than a label on it has index:value pairs."""
    lines = (line for line in head if line.strip() and not line.lstrip().startswith("#"))
    return bool(_SVMLIGHT.match(next((line for line in lines if not _NUMBER.fullmatch(line.split("#")[0])), "")))


def _delimited(head: list[str], file: TextIO, source: str, keys: set[str], spelling: Spelling) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    _check_decoded(enumerate(head, 1), source, "line")
    splits = {mark: list(_records(head, mark, source, strict=False)) for mark in _SEPARATORS}
    headers = {mark: _header(records, keys) for mark, records in splits.items()}
    separator = max(headers, key=lambda mark: headers[mark][0])
    spelling.semicolons = separator == ";"
    skipped = splits[separator][headers[separator][1]][0] - 1 if head else 0
    records = _records(itertools.chain(head[skipped:], file), separator, source, skipped)
    return _tables(records, source, "line", spelling)


def _records(
    lines: Iterable[str], separator: str, source: str, skipped: int = 0, strict: bool = True
) -> Iterator[Record]:
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{source}, line {line}: a quotation mark is out of place or never closed ({error}). "
            "Put the whole cell in quotation marks, and double those inside it."
        ) from None


def _header(records: list[Record], keys: set[str]) -> tuple[tuple[float, ...], int]:
    """How much these records look like the wanted table, and which of them is its header."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    widths = Counter(len(cells) for (_, cells), count in zip(records, filled, strict=True) if count)
    if not widths:
        return (-1,), 0
    width = max(widths, key=lambda width: (widths[width], width))
    candidates = []
    for at, (_, cells) in enumerate(records):
        wide = 2 * filled[at] > max(filled)
        candidates.append((len(keys.intersection(map(name_key, cells))), wide, -at))
        if wide and len(cells) >= width and 2 * sum(map(bool, map(_NUMBER.fullmatch, cells))) > filled[at]:
            break  # the data has begun, and a wanted name further down would be a mere value
    matches, _, at = max(candidates)
    return (matches, width > 1 and len(records[-at][1]) > 1, widths[width] / widths.total()), -at


def _check_decoded(lines: Iterable[tuple[int, str]], source: str, unit: str) -> None:
    for number, line in lines:
        if re.search(r"[\ud800-\udfff]|\0.\0.\0", line):
            raise ValueError(
                f"{source}, {unit} {number}: this is not text in the expected encoding. Save the file as UTF-8, or "
                "give its encoding, such as --encoding cp1252 (Western Europe), gb18030 (Chinese) or utf-16."
            )


def _tables(records: Iterator[Record], source: str, unit: str, spelling: Spelling) -> Iterator[Table]:
    """The records after the first, which names the columns."""
    line, names = next(records, (0, []))
    names = [name.strip() for name in names]
    while names and not names[-1]:
        names.pop()
    names = [name or f"unnamed {number}" for number, name in enumerate(names, 1)]
    check_distinct(names, f"{source}, {unit} {line}")
    while names:
        numbers, texts, room = [], [], _BATCH_CHARACTERS
        for line, cells in itertools.islice(records, _BATCH_CELLS // (len(names) + 4) + 1024):
            numbers.append(line)
            texts.append(text := _JOINT.join(cells))
            if (room := room - len(text)) < 0:
                break
        if not texts:
            return
        try:
            joined = pl.Series("text", texts, pl.String)
        except UnicodeError:
            _check_decoded(zip(numbers, texts, strict=True), source, unit)
            raise
        filled = joined.str.contains(rf"[^\s{_JOINT}]")
        table = Table(joined.filter(filled).to_frame(), np.array(numbers)[filled.to_numpy()], source, unit, spelling)
        yield replace(table, frame=_cells(table, names))


def _cells(records: Table, names: list[str]) -> pl.DataFrame:
    texts = records.frame.to_series()
    cells = texts.str.split(_JOINT)
    counts = cells.list.len().to_numpy()
    ragged = counts < len(names)
    if (counts > len(names)).any():
        ragged |= cells.list.slice(len(names)).list.join("").str.contains(r"\S").to_numpy()
    if ragged.any():
        row = int(ragged.argmax())
        cure = "Is it cut short, or a note?" if counts[row] < len(names) else "Quote any cell that holds the separator."
        raise ValueError(
            f"{records.place(row)} has {counts[row]} cell(s), but the header names {len(names)}: "
            f"{listed(cells[row].to_list())}. {cure}"
        )
    return cells.to_frame().select(
        pl.first().list.get(at).str.strip_chars().alias(name) for at, name in enumerate(names)
    )


def _refuse_totals(table: Table) -> None:
    for column in table.frame:
        if column.dtype == pl.String and (last := column[-1]):
            if _TOTAL.fullmatch(last) and (table.column(column.name) == last).sum() == 1:
                raise table.fault(len(table) - 1, column.name, "marks a row of totals, which is not data. Delete it.")
            return
