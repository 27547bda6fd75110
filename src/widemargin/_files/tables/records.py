"""From the rows of cells of a text file or a sheet to tables: find the header, and cut what follows into batches."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from widemargin._files.tables.table import Spelling, Table, check_distinct, listed, name_key

Record: TypeAlias = tuple[int, list[str]]  # a line's number, and its cells

HEAD = 100  # the lines among which the header is sought
BATCH_CELLS = 1 << 19
NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d\s*")
_BATCH_CHARACTERS = 1 << 23
_JOINT = "\x1f"  # a record reaches Polars as one string, which is several times faster than a string for each cell


def find_header(records: list[Record], keys: set[str]) -> tuple[tuple[float, ...], int]:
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
        if wide and len(cells) >= width and 2 * sum(map(bool, map(NUMBER.fullmatch, cells))) > filled[at]:
            break  # the data has begun, and a wanted name further down would be a mere value
    matches, _, at = max(candidates)
    return (matches, width > 1 and len(records[-at][1]) > 1, widths[width] / widths.total()), -at


def check_decoded(lines: Iterable[tuple[int, str]], source: str, unit: str) -> None:
    for number, line in lines:
        if re.search(r"[\ud800-\udfff]|\0.\0.\0", line):
            raise ValueError(
                f"{source}, {unit} {number}: this is not text in the expected encoding. Unpack it if it is compressed, "
                "save it as UTF-8, or give its encoding, such as --encoding cp1252 (Western Europe), "
                "gb18030 (Chinese) or utf-16."
            )


def as_tables(records: Iterator[Record], source: str, unit: str, spelling: Spelling) -> Iterator[Table]:
    """The records after the first, which names the columns."""
    line, names = next(records, (0, []))
    names = [name.strip() for name in names]
    while names and not names[-1]:
        names.pop()
    names = [name or f"unnamed {number}" for number, name in enumerate(names, 1)]
    check_distinct(names, f"{source}, {unit} {line}")
    while names:
        numbers, texts, room = [], [], _BATCH_CHARACTERS
        for line, cells in itertools.islice(records, BATCH_CELLS // (len(names) + 4) + 1024):
            numbers.append(line)
            texts.append(text := _JOINT.join(cells))
            if (room := room - len(text)) < 0:
                break
        if not texts:
            return
        try:
            joined = pl.Series("text", texts, pl.String)
        except UnicodeError:
            check_decoded(zip(numbers, texts, strict=True), source, unit)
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
    return cells.list.eval(pl.element().str.strip_chars()).list.to_struct(fields=names).struct.unnest()
