"""Read CSV, TSV, Parquet, workbooks and svmlight files, whole or in batches.

The standard library's ``csv`` splits text into cells: it streams, knows each record's line, and takes spaces after
separators. Polars holds the columns.
"""

import csv
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from widemargin._files.libsvm import data as svmlight
from widemargin._files.streams import FilePath, open_text
from widemargin._files.tables.records import BATCH_CELLS, HEAD, NUMBER, Record, as_tables, check_decoded, find_header
from widemargin._files.tables.table import LABEL, Spelling, Table, from_frame, name_key
from widemargin._files.tables.workbooks import read_workbook

_HEAD_CHARACTERS = 1 << 18  # of very long lines, a few show the separator
_LONGEST_CELL = 1 << 24
_SEPARATORS = "\t;,|"
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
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
    return replace(batches[0], frame=frame.rechunk(), lines=lines, sparse=sparse)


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
        batches = read_workbook(source, keys, spelling, sheet)
    else:
        batches = _text(source, keys, spelling, encoding)
    batches = filter(len, batches)
    if (first := next(batches, None)) is None:
        raise ValueError(f"{source} has no rows of data.")
    recent = [first]
    for batch in batches:
        yield recent[-1]
        recent = [recent[-1], batch]
    _refuse_totals(recent)
    yield recent[-1]


def _parquet(source: str, spelling: Spelling) -> Iterator[Table]:
    done = 0
    with open(source, "rb") as file:
        try:
            scan = pl.scan_parquet(file)
            for frame in scan.collect_batches(chunk_size=BATCH_CELLS // (len(scan.collect_schema()) + 1) + 256):
                yield Table(frame, np.arange(frame.height) + done + 1, source, "row", spelling)
                done += frame.height
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(f"{source} is damaged, or is not a Parquet file: {error}") from None


def _text(source: str, keys: set[str], spelling: Spelling, encoding: str) -> Iterator[Table]:
    with open_text(source, encoding) as file:
        try:
            head = file.readlines(_HEAD_CHARACTERS)
            if _is_svmlight(head[:HEAD]):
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
    return bool(_SVMLIGHT.match(next((line for line in lines if not NUMBER.fullmatch(line.split("#")[0])), "")))


def _delimited(head: list[str], file: TextIO, source: str, keys: set[str], spelling: Spelling) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    check_decoded(enumerate(head[:HEAD], 1), source, "line")
    text = "".join(head[:HEAD])
    absent = [mark for mark in _SEPARATORS if mark not in text]  # any one of them reads a single column
    marks = (mark for mark in _SEPARATORS if mark not in absent[1:])
    splits = {mark: list(_records(head[:HEAD], mark, source, strict=False)) for mark in marks}
    headers = {mark: find_header(records, keys) for mark, records in splits.items()}
    separator = max(headers, key=lambda mark: headers[mark][0])
    spelling.semicolons = separator == ";"
    skipped = splits[separator][headers[separator][1]][0] - 1 if head else 0
    records = _records(itertools.chain(head[skipped:], file), separator, source, skipped)
    return as_tables(records, source, "line", spelling)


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


def _refuse_totals(batches: list[Table]) -> None:
    """Refuse a file whose final row opens with a word such as "Total", unless that is a value in the rows above."""
    last = batches[-1]
    for column in last.frame:
        if column.dtype == pl.String and (word := column[-1]):
            if _TOTAL.fullmatch(word) and sum((batch.column(column.name) == word).sum() for batch in batches) == 1:
                raise last.fault(len(last) - 1, column.name, "marks a row of totals, which is not data. Delete it.")
            return
