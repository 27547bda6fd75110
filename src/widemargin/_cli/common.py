"""What the commands share: loading, messages, and the options that say how to read a table."""

import argparse
import contextlib
import gc
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For a command's imports. Searching the libraries for garbage, then and at exit, would add a third to start-up."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a file's contents cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252, gb18030 or utf-16 (default: utf-8)")
    group.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark, if the file does not show it")
    group.add_argument(
        "--date-order", choices=["day-first", "month-first"], help="what 01/02/2024 means, if the file does not show it"
    )
    group.add_argument("--sheet", help="a workbook's sheet (default: the first that has the columns)")


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords for ``read_table`` and ``read_batches``."""
    return {name: getattr(options, name) for name in ("encoding", "decimal", "date_order", "sheet")}


def read_file(options: argparse.Namespace) -> Any:
    """The table in ``options.file``, whose header is the row that names ``options.target``."""
    from widemargin import read_table

    return read_table(options.file, [options.target] if options.target else [], **reading_options(options))


def add_names(parser: Any, flag: str, help: str) -> None:
    """An option that takes columns' names, and may be repeated."""
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=help)


def protect_inputs(output: str | None, *inputs: str) -> None:
    """Refuse, before any work is done, an output that would replace an input or that has nowhere to go."""
    if output is None:
        return
    if os.path.isdir(output):
        raise ValueError(f"{output} is a folder. Give the name of a file to write.")
    if not os.path.isdir(folder := os.path.dirname(output) or "."):
        raise ValueError(f"Cannot write {output}: there is no folder {folder}.")
    if os.path.isfile(output) and any(os.path.exists(path) and os.path.samefile(output, path) for path in inputs):
        raise ValueError(f"{output} is also an input, and would be lost. Choose another name for the output.")
