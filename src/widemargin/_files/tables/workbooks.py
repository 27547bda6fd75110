"""A workbook's sheet, which calamine reads whole."""

import itertools
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from widemargin._files.tables.records import HEAD, Record, as_tables, find_header
from widemargin._files.tables.table import Spelling, Table, listed

_MOST_CELLS = 20_000_000  # from a sheet's first filled row and column to its last
_MOST_BYTES = 1_000_000_000  # of the whole workbook, unzipped
_CURE = "save the table as CSV or Parquet, which have no limit."


def read_workbook(source: str, keys: set[str], spelling: Spelling, name: str | None) -> Iterator[Table]:
    """The sheet with this ``name``, or else the one that is most like the wanted table."""

    def too_large(name: str) -> ValueError:
        return ValueError(
            f"{source}, sheet {name!r} spans over {_MOST_CELLS:,} cells. Delete any stray cell far from the table, "
            f"choose another sheet with --sheet, or {_CURE}"
        )

    def opened(name: str) -> Any:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        except CalamineError as error:
            if "limit exceeded" in str(error):  # its own limit, which is higher
                raise too_large(name) from None
            raise
        if sheet.height * sheet.width > _MOST_CELLS:
            raise too_large(name)
        return sheet

    try:
        with open(source, "rb") as file:
            _check_size(file, source)
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"There is no sheet {name!r} in {source}. It has {listed(book.sheet_names)}.")
        if not book.sheet_names:
            raise ValueError(f"{source} has no sheets.")
        sheets = map(opened, book.sheet_names if name is None else [name])
        sheet = max(sheets, key=lambda sheet: _header(sheet, keys)[0])
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{source} is damaged, or is not a workbook: {error}") from None
    records = itertools.islice(_records(sheet), _header(sheet, keys)[1], None)
    yield from as_tables(records, source + f", sheet {sheet.name!r}" * (len(book.sheet_names) > 1), "row", spelling)


def _check_size(file: BinaryIO, source: str) -> None:
    size = sum(member.file_size for member in zipfile.ZipFile(file).infolist()) if zipfile.is_zipfile(file) else 0
    if size > _MOST_BYTES:
        raise ValueError(
            f"{source} unzips to {size / 1e9:.1f} GB, and the limit is {_MOST_BYTES / 1e9:g} GB. Instead, {_CURE}"
        )
    file.seek(0)


def _header(sheet: Any, keys: set[str]) -> tuple[tuple[float, ...], int]:
    return find_header(list(itertools.islice(_records(sheet), HEAD)), keys)


def _records(sheet: Any) -> Iterator[Record]:
    """The rows from the first that is filled."""
    empty = sheet.start[0] if sheet.start else 0
    for number, row in enumerate(itertools.islice(sheet.iter_rows(), empty, None), empty + 1):
        yield number, [repr(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in row]
