"""Small helpers for the text that people read."""

import unicodedata
from collections.abc import Sequence


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(mark) in "WF" else not unicodedata.combining(mark) for mark in text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as lines whose columns line up in a terminal, wide scripts included."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("   ".join(row).rstrip() for row in padded)


def figure(value: float, digits: int = 3) -> str:
    """A number to a few significant digits, without an exponent where people would not write one."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def clipped(value: object, most: int = 40) -> str:
    """A label or a value on one short line."""
    text = " ".join(str(value).split())
    return text if len(text) <= most else text[: most - 3] + "..."
