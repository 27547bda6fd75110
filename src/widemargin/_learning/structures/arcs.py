"""Features of every candidate arc of a sentence, from templates over its words' attributes.

A feature is a 64-bit hash of its template and values. The features of the true arcs go in an open hash
table, and a feature's place there is its column. Others have no weight, and are left out.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Array, Ints
from widemargin._compute.jit import inner, jit
from widemargin._compute.threads import Team

_HEAD, _DEPENDENT, _BETWEEN = range(3)
_ANCHORS = {"head": _HEAD, "dep": _DEPENDENT, "between": _BETWEEN}
_TERM = re.compile(r"(?:(head|dep)([+-]\d{1,3})?|between)\.(\S+)")

# Attribute values are numbered from 0. These stand where there is no such number.
UNSEEN, _ROOT, _OUTSIDE = -1, -2, -3


class Templates(NamedTuple):
    terms: Ints  # rows of (anchor, offset, attribute); a template's `between` term comes last
    starts: Ints  # where each template's terms start, and where the last one's end


class Sentences(NamedTuple):
    codes: Ints  # for each word, the number of each attribute's value
    starts: Ints


def parse_templates(templates: Sequence[str]) -> tuple[list[str], Templates]:
    """The attributes that the templates name, and the templates as numbers."""
    if isinstance(templates, str) or not templates or not all(isinstance(text, str) for text in templates):
        raise ValueError(f"templates must be a list of strings such as 'head.tag dep.tag'. Got {templates!r}.")
    attributes: dict[str, int] = {}
    terms, starts = [], [0]
    for template in templates:
        own = []
        for term in template.split():
            if not (match := _TERM.fullmatch(term)):
                raise ValueError(
                    f"The template {template!r} has the term {term!r}. A term is head.NAME, dep.NAME or "
                    "between.NAME, and the first two may have an offset, as in head-1.NAME."
                )
            attribute = attributes.setdefault(match[3], len(attributes))
            own.append((_ANCHORS[match[1] or "between"], int(match[2] or 0), attribute))
        if not own or sum(anchor == _BETWEEN for anchor, _, _ in own) > 1:
            raise ValueError(f"The template {template!r} must have a term, and at most one with 'between'.")
        terms += sorted(own)
        starts.append(len(terms))
    return list(attributes), Templates(np.array(terms, np.int64), np.array(starts, np.int64))


@inner
def _mix(key: np.uint64, value: int) -> np.uint64:
    key = (key + np.uint64(value + 4)) * np.uint64(0x9E3779B97F4A7C15)
    return (key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


@inner
def _arc_keys(templates: Templates, codes: Ints, head: int, dependent: int, keys: Array) -> int:
    """Write the keys of one arc, whose head is -1 for the root, and return their number."""
    terms, count = templates.terms, 0
    low, high = min(head, dependent), max(head, dependent)
    side = 0 if head < 0 else 1 if head < dependent else 2
    reach = high - low if high - low <= 5 else 6 if high - low <= 10 else 7
    for template in range(len(templates.starts) - 1):
        key, between = _mix(np.uint64(template << 2), side), -1
        for term in range(templates.starts[template], templates.starts[template + 1]):
            anchor, offset, attribute = terms[term, 0], terms[term, 1], terms[term, 2]
            at = (head if anchor == _HEAD else dependent) + offset
            if anchor == _BETWEEN:
                between = attribute
            elif anchor == _HEAD and head < 0:
                key = _mix(key, _ROOT)
            else:
                key = _mix(key, codes[at, attribute] if 0 <= at < len(codes) else _OUTSIDE)
        first = count
        if between < 0:
            keys[count] = key
            count += 1
        else:
            for at in range(low + 1, high):
                keys[count] = _mix(key, codes[at, between])
                same = first
                while keys[same] != keys[count]:
                    same += 1
                count += same == count  # each value counts once
        # Every feature comes twice: with the arc's side, and with its side and length.
        for at in range(first, count):
            keys[count] = _mix(keys[at], reach)
            count += 1
    return count


@inner
def _place(table: Array, key: np.uint64) -> int:
    """Where the key is, or else a free place for it."""
    at: Any = np.intp((key >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))
    for _ in range(len(table)):
        if table[at] == key or table[at] == 0:
            break
        at = at + 1 if at + 1 < len(table) else 0
    return at


@jit
def _insert(table: Array, keys: Array) -> None:
    for key in keys:
        table[_place(table, key)] = key


@jit
def _true_keys(templates: Templates, codes: Ints, heads: Ints, keys: Array) -> int:
    count = 0
    for dependent, head in enumerate(heads):
        count += _arc_keys(templates, codes, head - 1, dependent, keys[count:])
    return count


@jit
def _word_arcs(
    templates: Templates, table: Array, codes: Ints, dependent: int, keys: Array, counts: Ints, columns: Ints
) -> int:
    """Write the columns of each arc into a word, and how many each arc has. Return their total."""
    total = 0
    for head in range(-1, len(codes)):
        first = total
        if head != dependent:
            for key in keys[: _arc_keys(templates, codes, head, dependent, keys)]:
                columns[total] = at = _place(table, key)
                total += table[at] == key
        counts[head + 1] = total - first
    return total


def _most_keys(templates: Templates, length: int) -> int:
    """A bound on the keys of one arc."""
    return 2 * (len(templates.starts) + int((templates.terms[:, 0] == _BETWEEN).sum()) * length)


def build_table(templates: Templates, sentences: Sentences, heads: Ints) -> Array:
    """The hash table of the true arcs' features."""
    longest = int(np.diff(sentences.starts).max())
    keys, found = np.empty(longest * _most_keys(templates, longest), np.uint64), []
    for start, stop in zip(sentences.starts[:-1], sentences.starts[1:], strict=True):
        found.append(keys[: _true_keys(templates, sentences.codes[start:stop], heads[start:stop], keys)].copy())
    distinct = np.sort(np.concatenate(found))
    distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])[: len(distinct)]]
    table = np.zeros(2 * len(distinct) + 1, np.uint64)
    _insert(table, distinct)
    return table


def arc_rows(templates: Templates, table: Array, sentences: Sentences, team: Team) -> tuple[Ints, Ints]:
    """The CSR offsets and columns of all candidate arcs, word by word."""
    lengths = np.diff(sentences.starts)
    longest, most = int(lengths.max()), _most_keys(templates, int(lengths.max()))
    owners = np.repeat(np.arange(len(lengths)), lengths)

    def words(start: int, stop: int) -> tuple[Ints, Ints]:
        keys, columns = np.empty(most, np.uint64), np.empty((longest + 1) * most, np.uint32)
        all_counts, all_columns = [], []
        for word in range(start, stop):
            team.check()
            first, last = sentences.starts[owners[word] : owners[word] + 2].tolist()
            counts = np.empty(last - first + 1, np.int64)
            total = _word_arcs(templates, table, sentences.codes[first:last], word - first, keys, counts, columns)
            all_counts.append(counts)
            all_columns.append(columns[:total].copy())
        return np.concatenate(all_counts), np.concatenate(all_columns)

    cost = 20 * len(templates.starts) * float(lengths @ lengths) / len(owners)
    counts, columns = zip(*team.split(words, len(owners), cost), strict=True)
    return np.cumsum(np.concatenate([[0], *counts])), np.concatenate(columns)
