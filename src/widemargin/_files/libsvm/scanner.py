"""The compiled scanner for lines of ``NUMBER ... INDEX:VALUE ...``. The text must end with a line feed."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Floats, Ints
from widemargin._compute.jit import inner, jit

LARGEST_INDEX = 2**31 - 2
_TAB, _LINE_FEED, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _E = b"\t\n #+-.0:e"
_Q, _I, _D = b"qid"
_REACH = 60  # the largest power of ten in the table


def _powers() -> Floats:
    """Each power of ten as the sum of two floats."""
    exact = [Fraction(10) ** exponent for exponent in range(-_REACH, _REACH + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


_POWERS = _powers()


class Found(NamedTuple):
    """Room for what the scanner finds."""

    leads: Floats  # the numbers that open each row, end to end; NaN for a row that has none
    lines: Ints  # each row's line, from 0
    ends: Ints  # the entries up to the end of each row
    indices: Ints
    values: Floats
    hard: Ints  # pairs: the slot (negated, less 1, for a lead) and the position of each number left to Python


@inner
def _halves(x: float) -> tuple[float, float]:
    """Veltkamp's split, into two floats whose products are exact."""
    spread = x * 134217729.0
    high = spread - (spread - x)
    return high, x - high


@inner
def _scale(digits: int, exponent: int, doubt: float) -> float:
    """digits x 10^exponent, correctly rounded, or NaN if a relative error of ``doubt`` could change that."""
    if abs(exponent) > _REACH:
        return np.nan
    whole = float(digits)
    if digits < 2**53 and abs(exponent) <= 22:  # both are exact, so there is one rounding
        power = _POWERS[_REACH + abs(exponent), 0]
        return whole * power if exponent >= 0 else whole / power
    power, rest = _POWERS[_REACH + exponent, 0], _POWERS[_REACH + exponent, 1]
    product = whole * power
    (a, b), (c, d) = _halves(whole), _halves(power)
    error = ((a * c - product) + a * d + b * c) + b * d + (whole * rest + float(digits - int(whole)) * power)
    value = product + (error - product * doubt)
    return value if value == product + (error + product * doubt) else np.nan


@inner
def _digit(text: Array, at: int) -> int:
    """The digit here, or a number above 9."""
    return (int(text[np.uint64(at)]) - _ZERO) & 255


@inner
def _ends_token(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _LINE_FEED) | (byte == _TAB) | (byte == _HASH)


@inner
def _number(text: Array, at: int) -> tuple[float, int]:
    """The number that starts here, and where it ends: -1 if the token is not a number."""
    negative = text[at] == _MINUS
    at += negative or text[at] == _PLUS
    digits, exponent, count, fraction, doubt = 0, 0, 0, 0, 1e-28
    while True:
        digit = _digit(text, at)
        if digit <= 9:
            count += 1
            if digits < 9 * 10**17:
                digits, exponent = digits * 10 + digit, exponent - fraction
            else:
                exponent, doubt = exponent + 1 - fraction, 2e-18
        elif text[at] == _POINT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if text[at] | 32 == _E:
        sign, power = -1 if text[at + 1] == _MINUS else 1, 0
        at += 1 + (sign < 0 or text[at + 1] == _PLUS)
        count *= _digit(text, at) <= 9
        while _digit(text, at) <= 9:
            power, at = min(power * 10 + _digit(text, at), 2**40), at + 1
        exponent += sign * power
    value = _scale(digits, exponent, doubt)
    return -value if negative else value, at if count and _ends_token(text[at]) else -1


@jit
def scan(text: Array, leading: int, found: Found) -> tuple[int, int, int, int, int, bool]:
    """Read rows that open with ``leading`` numbers, or with none.

    Returns the position of the first bad token or -1; the counts of lines, rows, entries and hard numbers; and
    whether every row's indices rise.
    """
    at = line = rows = entries = hard = 0
    leads, last, rising = 0, -1, True
    while at < len(text):
        byte = text[np.uint64(at)]
        if (byte == _SPACE) | (byte == _TAB):
            at += 1
        elif byte == _HASH:
            while text[at] != _LINE_FEED:
                at += 1
        elif byte == _LINE_FEED:
            if 0 < leads < leading:
                return at, line, rows, entries, hard, rising
            if leads or last >= 0:
                for k in range(leads, leading):
                    found.leads[rows * leading + k] = np.nan
                found.lines[rows], found.ends[rows + 1] = line, entries
                rows += 1
            at, line, leads, last = at + 1, line + 1, 0, -1
        else:
            start, index = at, 0
            while _digit(text, at) <= 9:
                index, at = min(index * 10 + _digit(text, at), 2**40), at + 1
            paired = at > start and text[at] == _COLON
            query = byte == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON
            begin = at + 1 if paired else at + 4 if query else start
            value, at = _number(text, begin)
            if at < 0 or (index > LARGEST_INDEX if paired else not query and (leads == leading or last >= 0)):
                return start, line, rows, entries, hard, rising
            if query:
                continue
            slot = entries if paired else -1 - rows * leading - leads
            if paired:
                found.indices[entries], found.values[entries] = index, value
                rising, last, entries = rising and index > last, index, entries + 1
            else:
                found.leads[rows * leading + leads] = value
                leads += 1
            if value != value:
                found.hard[2 * hard], found.hard[2 * hard + 1] = slot, begin
                hard += 1
    return -1, line, rows, entries, hard, rising
