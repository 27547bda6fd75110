"""The svmlight format: a label, then ``INDEX:VALUE`` for each feature that is not zero.

A feature's column is its index as written, so files that count from 0 and from 1 need no telling apart.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix, Scratch
from widemargin._files.libsvm.scanner import LARGEST_INDEX, Found, scan
from widemargin._files.streams import FilePath, open_text

_BLOCK = 1 << 20  # characters
_TOKEN = re.compile(rb"[^ \t\n#]*")
_scratch = [Scratch() for _ in Found._fields]


class Rows(NamedTuple):
    leads: Floats  # (rows, numbers before the features); NaN where a row has none
    features: Matrix
    lines: Ints

    @property
    def labels(self) -> Floats:
        return self.leads[:, 0]


def read_blocks(
    file: TextIO, source: str, head: str = "", leading: int = 1, line: int = 1, ended: bool = False
) -> Iterator[Rows]:
    """The rest of the file, a block at a time. ``head`` is what was already read, from the line ``line``.

    ``ended`` says that a program wrote the file, so that a last line without its end has been cut short.
    """
    while text := head + file.read(_BLOCK) + file.readline():
        if ended and not text.endswith("\n"):
            raise ValueError(
                f"{source}, line {line + text.count(chr(10))}: the file is cut short: this line has no end."
            )
        data = (text if text.endswith("\n") else text + "\n").encode("utf-8", "surrogateescape")
        rows, count = _parse(data, source, leading, line)
        head, line = "", line + count
        yield rows


def read_labelled(path: FilePath) -> Rows:
    """A whole file, every row of which must have a label."""
    source = os.fspath(path)
    with open_text(path) as file:
        rows = gather(read_blocks(file, source), 1)
    if not len(rows.lines):
        raise ValueError(f"{source} has no rows of data.")
    return require_leads(rows, source)


def require_leads(rows: Rows, source: str) -> Rows:
    if (absent := np.isnan(rows.leads).any(axis=1)).any():
        raise ValueError(f"{source}, line {rows.lines[absent.argmax()]}: there is no number before the features.")
    return rows


def gather(blocks: Iterator[Rows], leading: int) -> Rows:
    leads, lines = [np.empty((0, leading))], [np.empty(0, np.int64)]

    def matrices() -> Iterator[Matrix]:
        for block in blocks:
            leads.append(block.leads)
            lines.append(block.lines)
            yield block.features

    features = stack(matrices())
    return Rows(np.concatenate(leads), features, np.concatenate(lines))


def stack(matrices: Iterator[Matrix] | Sequence[Matrix]) -> Matrix:
    """Matrices of any widths, one above another. Each can be freed as soon as it is copied."""
    values, indices, lengths, width = bytearray(), bytearray(), [np.zeros(1, np.int64)], 1
    for X in matrices:
        values += X.data.data
        indices += X.indices.astype(np.int32, copy=False).data
        lengths.append(np.diff(X.indptr))
        width = max(width, X.shape[1])
    return _matrix(np.frombuffer(values), np.frombuffer(indices, np.int32), np.concatenate(lengths).cumsum(), width)


def _matrix(values: Floats, indices: Ints, ends: Ints, width: int) -> Matrix:
    ends = ends.astype(np.int32 if len(values) < 2**31 else np.int64)
    return sp.csr_array((values, indices, ends), shape=(len(ends) - 1, width))


def _parse(data: bytes, source: str, leading: int, first_line: int) -> tuple[Rows, int]:
    """The rows in some whole lines, and the number of lines."""
    text, tokens = np.frombuffer(data, np.uint8), len(data) // 2 + 1
    most_rows = int(np.count_nonzero(text == ord("\n")))
    if leading * most_rows > 8 * tokens + 4096:
        raise ValueError(f"{source}, line {first_line}: the rows from here are too short for {leading} numbers each.")
    sizes = leading * most_rows, most_rows, most_rows + 1, tokens, tokens, 2 * tokens
    types = np.float64, np.int64, np.int64, np.int32, np.float64, np.int64
    found = Found(*(room.take(size, np.dtype(kind)) for room, size, kind in zip(_scratch, sizes, types, strict=True)))
    found.ends[0] = 0
    fault, lines, count, entries, hard, rising = scan(text, leading, found)
    if fault >= 0:
        raise ValueError(f"{source}, line {first_line + lines}: {_explain(_token(data, fault), leading)}")
    for slot, position in found.hard[: 2 * hard].reshape(-1, 2).tolist():
        if math.isinf(value := float(token := _token(data, position))):
            line = first_line + data.count(b"\n", 0, position)
            raise ValueError(f"{source}, line {line}: {token!r:.60} is too large for a number.")
        (found.values if slot >= 0 else found.leads)[slot if slot >= 0 else -1 - slot] = value
    indices = found.indices[:entries].copy()
    X = _matrix(found.values[:entries].copy(), indices, found.ends[: count + 1], int(indices.max(initial=0)) + 1)
    rows = Rows(found.leads[: count * leading].reshape(count, leading).copy(), X, found.lines[:count] + first_line)
    if not rising:
        X.sort_indices()
        owners = np.arange(count).repeat(np.diff(X.indptr))
        if len(twice := np.flatnonzero((np.diff(X.indices) == 0) & (np.diff(owners) == 0))):
            raise ValueError(f"{source}, line {rows.lines[owners[twice[0]]]}: index {X.indices[twice[0]]} comes twice.")
    return rows, lines


def _token(data: bytes, position: int) -> str:
    return _TOKEN.findall(data, position, data.index(b"\n", position))[0].decode("utf-8", "replace")


def _explain(token: str, leading: int) -> str:
    index, colon, value = token.partition(":")
    if not token:
        return f"the row should open with {leading} numbers."
    if "\0" in token or "\ufffd" in token:
        return "this is not UTF-8 text. Is the file compressed, or saved as UTF-16?"
    if re.fullmatch(r"\d+(,\d+)+", token):
        return f"{token!r:.60} is several labels, or has a decimal comma. Give each row one label, such as 1 or 1.5."
    if not colon:
        return f"{token!r:.60} is neither a numeric label at the start of the row, nor INDEX:VALUE."
    if not re.fullmatch(r"[0-9]+|qid", index):
        return f"in {token!r:.60}, the index is not a whole number of at least 0."
    if index != "qid" and (len(index.lstrip("0")) > 10 or int(index[-10:]) > LARGEST_INDEX):
        return f"the index {index:.30} is beyond the largest, {LARGEST_INDEX}."
    return f"in {token!r:.60}, {value!r:.40} is not a finite number."


def _is_narrow(X: Matrix) -> bool:
    """Whether an array with an element for each column costs little beside X itself."""
    return bool(X.shape[1] <= 4 * X.nnz + 4096)


def used_features(X: Matrix) -> Ints:
    """The columns that have any entry."""
    if not _is_narrow(X):
        return np.unique(X.indices).astype(np.int64)
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    return np.flatnonzero(used)


def select_features(X: Matrix, indices: Ints) -> Matrix:
    """``X[:, indices]`` for rising ``indices``, which may pass X's width, in memory that ignores that width."""
    wanted = np.arange(X.shape[1]) if _is_narrow(X) else X.indices
    places = indices.searchsorted(wanted)
    places = np.where(np.append(indices, -1)[places] == wanted, places, -1).astype(np.int32)
    places = places[X.indices] if _is_narrow(X) else places
    if (kept := places >= 0).all():
        return _matrix(X.data, places, X.indptr, len(indices))
    return _matrix(X.data[kept], places[kept], np.append(0, kept.cumsum())[X.indptr], len(indices))


def renumber_features(X: Matrix, indices: Ints) -> Matrix:
    """X with these ``indices`` for its entries, in place of their own."""
    return _matrix(X.data, indices.astype(np.int32), X.indptr, int(indices.max(initial=0)) + 1)


def format_rows(leads: Floats, features: Matrix | None = None) -> Iterator[bytes]:
    """Lines of svmlight, in pieces. Each number has the fewest digits that read back exactly."""
    import polars as pl

    features = sp.csr_array((len(leads), 1)) if features is None else features
    indices, leading = used_features(features), leads.shape[1]
    X = select_features(features, indices)
    # What goes before each number: " INDEX:" for an entry, a space for a lead, and a line's end for the first lead.
    prefixes = pl.concat([" " + pl.Series(indices).cast(pl.String) + ":", pl.Series([" ", "\n"])])
    opening = len(indices) + (np.arange(leading) == 0)
    step = max(1, (1 << 16) * len(leads) // (X.nnz + leads.size + 1))
    for start in range(0, len(leads), step):
        ends = X.indptr[start : start + step + 1]
        entries, places = slice(ends[0], ends[-1]), (ends[:-1] - ends[0]).repeat(leading)
        numbers = np.insert(X.data[entries].astype(np.float64), places, leads[start : start + step].ravel())
        kinds = np.insert(X.indices[entries], places, np.tile(opening, len(ends) - 1))
        tokens = prefixes.gather(kinds) + pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")
        yield tokens.str.join("").item()[1:].encode() + b"\n"
