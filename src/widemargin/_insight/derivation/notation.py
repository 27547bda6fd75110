"""A document whose mathematics is written once, in a little LaTeX, and shown as text, Markdown or LaTeX."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from widemargin._insight.wording import aligned


class Heading(NamedTuple):
    title: str


class Equations(NamedTuple):
    lines: Sequence[str]


class Verbatim(str):
    """A table cell that holds the user's text, in which no character is markup."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block: TypeAlias = Heading | Equations | Table | str  # a string is a paragraph, with its mathematics between $ signs

_TERMS_IN_A_LINE = 6


@dataclass(frozen=True)
class Numbers:
    """Writes numbers as fractions where they are exact and short enough to read, and as decimals otherwise."""

    exact: bool

    def fits(self, value: Fraction) -> bool:
        return self.exact and value.denominator < 10**7 and abs(value.numerator) < 10**12

    def __call__(self, value: Fraction | float, command: str = r"\frac") -> str:
        if isinstance(value, float) or not self.fits(value := Fraction(value)):
            return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{float(value):.5g}")
        if value.denominator == 1:
            return str(value)
        return f"{'-' * (value < 0)}{command}{{{abs(value.numerator)}}}{{{value.denominator}}}"

    def vector(self, values: Sequence[Fraction]) -> str:
        return self(values[0]) if len(values) == 1 else rf"\left({', '.join(map(self, values))}\right)"

    def terms(self, terms: Iterable[tuple[Fraction | int, str]]) -> list[str]:
        """The terms of a sum with their signs, from each one's coefficient and symbol."""
        written: list[str] = []
        for value, symbol in terms:
            if value:
                factor = self(abs(Fraction(value)), r"\tfrac" if symbol else r"\frac")
                sign = ("- " if value < 0 else "+ ") if written else "-" * (value < 0)
                written.append(sign + (symbol if factor == "1" and symbol else f"{factor} {symbol}".strip()))
        return written or ["0"]

    def sum(self, terms: Iterable[tuple[Fraction | int, str]]) -> str:
        return " ".join(self.terms(terms))

    def long_sum(self, left: str, terms: Iterable[tuple[Fraction | int, str]], right: str = "") -> list[str]:
        """The lines of ``left``, the sum and ``right``."""
        written, step = self.terms(terms), _TERMS_IN_A_LINE
        lines = [" ".join(written[at : at + step]) for at in range(0, len(written), step)]
        lines[-1] += right
        return [left + lines[0], *(rf"\qquad {line}" for line in lines[1:])]

    def root(self, square: Fraction) -> str:
        """The square root, as a surd in lowest terms and a decimal."""
        inside, outside = square.numerator * square.denominator, Fraction(1, square.denominator)
        if not self.exact or inside > 10**9:
            return self(math.sqrt(square))
        factor = max(k for k in range(1, math.isqrt(inside) + 1) if inside % (k * k) == 0)
        inside, outside = inside // factor**2, outside * factor
        if inside == 1:
            return self(outside)
        return self.sum([(outside, rf"\sqrt{{{inside}}}")]) + rf" \approx {self(math.sqrt(square))}"


_PLAIN = [
    (r"\\alpha_\{(\d+)\}", r"a\1"),
    (r"\\alpha_", "a_"),
    (r"_\{(\d+)\}", r"\1"),
    (r"\\tfrac\{(\w+)\}\{(\w+)\}", r"(\1/\2)"),
    (r"\\frac\{(\w+)\}\{(\w+)\}", r"\1/\2"),
    (r"\\sqrt\{(\w+)\}", r"sqrt(\1)"),
    (r" \\cdot 10\^\{(-?\d+)\}", r"e\1"),
    (r" \\cdot ", "."),
    (r"\\text\{([^}]*)\}", r"\1"),
    (r"\\(left|right)", ""),
    (r"\\lVert |\\rVert", "||"),
    (r"\\le\b", "<="),
    (r"\\ge\b", ">="),
    (r"\\approx", "~"),
    (r"\\qquad ", "    "),
    (r"\\quad ", "  "),
    (r"[\\{}$]", ""),
]
_LATEX_NAMES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX_ESCAPES = str.maketrans({mark: "\\" + mark for mark in "&%$#_{}"} | _LATEX_NAMES | {"<": "$<$", ">": "$>$"})


def _plain(text: str) -> str:
    for pattern, replacement in _PLAIN:
        text = re.sub(pattern, replacement, text)
    return text


def _cells(table: Table, markup: Callable[[str], str], verbatim: Callable[[str], str]) -> list[list[str]]:
    rows = [table.header, *table.rows]
    return [[verbatim(" ".join(c.split())) if isinstance(c, Verbatim) else markup(c) for c in row] for row in rows]


def _aligned_equations(block: Equations) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(f"& {line}" for line in block.lines) + "\n\\end{aligned}"


def as_text(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{block.title}\n{'-' * len(block.title)}"
    if isinstance(block, Equations):
        return textwrap.indent(_plain("\n".join(block.lines)), "    ")
    if isinstance(block, Table):
        return textwrap.indent(aligned(_cells(block, _plain, str)), "    ")
    unbroken = re.sub(r"\$.*?\$", lambda formula: _plain(formula[0]).replace(" ", "\0"), block)
    return textwrap.fill(unbroken, 100, break_on_hyphens=False, break_long_words=False).replace("\0", " ")


def as_markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {block.title}"
    if isinstance(block, Equations):
        return f"$$\n{_aligned_equations(block)}\n$$"
    if isinstance(block, Table):
        header, *rows = _cells(block, str, lambda text: re.sub(r"[!-*/:-@\[-`{-~]", lambda m: f"&#{ord(m[0])};", text))
        return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    return block


def as_latex(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\subsection*{{{block.title}}}"
    if isinstance(block, Equations):
        return f"\\[\n{_aligned_equations(block)}\n\\]"
    if isinstance(block, Table):
        header, *rows = (" & ".join(row) + r" \\" for row in _cells(block, str, lambda t: t.translate(_LATEX_ESCAPES)))
        opening = r"\begin{center}\small\renewcommand{\arraystretch}{1.3}\begin{tabular}"
        opening += "{" + "l" * len(block.header) + "}"
        return "\n".join([opening, header, r"\hline", *rows, r"\end{tabular}\end{center}"])
    return block
