"""The work of ``svm-scale``: map each feature's range, absent entries counting as zero, onto one interval."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._files.libsvm import data
from widemargin._files.libsvm.scanner import LARGEST_INDEX
from widemargin._files.streams import open_text, replacing

Interval = tuple[float, float]


def scale_file(
    path: str, onto: Interval, labels_onto: Interval | None, save: str | None, restore: str | None
) -> Iterator[bytes]:
    """The scaled file, in pieces. ``save`` and ``restore`` are range files; a restored interval overrides ours."""
    rows = data.read_labelled(path)
    if restore:
        ranges = Ranges.read(restore)
        ranges.warn_of_strangers(rows, path)
    else:
        ranges = Ranges.measure(rows.features, onto)
    if labels_onto and not ranges.targets:
        span = float(rows.labels.min()), float(rows.labels.max())
        if span[0] == span[1]:
            raise ValueError(f"Every label is {span[0]:g}, so they cannot be scaled. Leave out -y.")
        ranges = replace(ranges, targets=(labels_onto, span))
    if save:
        with replacing(save) as file:
            file.write(ranges.text().encode())
    for labels, features in ranges.apply(rows):
        yield from data.format_rows(labels, features)


def _stretch(values: Floats, lows: Floats | float, highs: Floats | float, onto: Interval) -> Floats:
    with np.errstate(all="ignore"):
        stretched = np.where(values == highs, onto[1], onto[0] + (onto[1] - onto[0]) * (values - lows) / (highs - lows))
    if not np.isfinite(stretched).all():
        raise ValueError("Some values are too large to scale.")
    return stretched


@dataclass(frozen=True)
class Ranges:
    """What a range file holds. Constant features are not among its ``indices``, and are left out of the output."""

    onto: Interval
    indices: Ints
    lows: Floats
    highs: Floats
    targets: tuple[Interval, Interval] | None  # the interval for the labels, and their range

    @classmethod
    def measure(cls, features: Matrix, onto: Interval) -> Self:
        indices = data.used_features(features)
        X = data.select_features(features, indices).tocsc()
        lows, highs = (X.min(axis=0).toarray(), X.max(axis=0).toarray()) if X.nnz else (np.empty(0), np.empty(0))
        varies = lows < highs
        return cls(onto, indices[varies], lows[varies], highs[varies], None)

    @classmethod
    def read(cls, path: str) -> Self:
        with open_text(path) as file:
            lines = [(number, words) for number, line in enumerate(file, 1) if (words := line.split("#")[0].split())]

        def numbers(at: int, count: int) -> list[float]:
            if at >= len(lines):
                raise ValueError(f"{path} is cut short, or is not a range file.")
            try:
                values = [float(word) for word in lines[at][1]]
            except ValueError:
                values = []
            if len(values) != count or not all(map(math.isfinite, values)) or values[-2] >= values[-1]:
                wanted = "INDEX LOW HIGH" if count == 3 else "LOW HIGH"
                raise ValueError(f"{path}, line {lines[at][0]}: expected the numbers {wanted}, with LOW below HIGH.")
            return values

        def interval(at: int) -> Interval:
            low, high = numbers(at, 2)
            return low, high

        targets = (interval(1), interval(2)) if lines and lines[0][1] == ["y"] else None
        start = 3 if targets else 0
        if [words for _, words in lines[start : start + 1]] != [["x"]]:
            raise ValueError(f"{path} is not a range file: it lacks the line 'x'.")
        onto = interval(start + 1)
        table = np.array([numbers(at, 3) for at in range(start + 2, len(lines))]).reshape(-1, 3)
        indices, lows, highs = table.T
        if (bad := (np.diff(indices, prepend=-1) < 1) | (indices > LARGEST_INDEX) | (indices % 1 != 0)).any():
            raise ValueError(f"{path}, line {lines[start + 2 + bad.argmax()][0]}: indices must be whole, and rise.")
        return cls(onto, indices.astype(np.int64), lows, highs, targets)

    def text(self) -> str:
        features = zip(self.indices.tolist(), self.lows.tolist(), self.highs.tolist(), strict=True)
        lines = [*([["y"], *self.targets] if self.targets else []), ["x"], self.onto, *features]
        return "".join(" ".join(str(word).removesuffix(".0") for word in words) + "\n" for words in lines)

    def warn_of_strangers(self, rows: data.Rows, source: str) -> None:
        if len(strangers := np.setdiff1d(data.used_features(rows.features), self.indices)):
            message = f"{len(strangers):,} feature(s) of {source}, from index {strangers[0]}, have no saved range"
            warnings.warn(f"{message}, and are left out.", stacklevel=2)

    def apply(self, rows: data.Rows) -> Iterator[tuple[Floats, Matrix]]:
        """The scaled labels and features, in pieces: rows fill up wherever zero does not stay zero."""
        X, leads = data.select_features(rows.features, self.indices), rows.leads
        leads = leads if self.targets is None else _stretch(leads, *self.targets[1], self.targets[0])
        moved = np.flatnonzero(_stretch(np.zeros(len(self.indices)), self.lows, self.highs, self.onto))
        step = max(1, (1 << 19) // (len(moved) + X.nnz // len(leads) + 1))
        for start in range(0, len(leads), step):
            some = X[start : start + step].tocoo()
            count = some.shape[0]
            # Converting sums the two entries that meet where a moved feature is present, and keeps zeros.
            places = (
                np.append(some.row, np.arange(count).repeat(len(moved))),
                np.append(some.col, np.tile(moved, count)),
            )
            full = sp.csr_array((np.append(some.data, np.zeros(count * len(moved))), places), shape=some.shape)
            full.data = _stretch(full.data, self.lows[full.indices], self.highs[full.indices], self.onto)
            full.eliminate_zeros()
            yield leads[start : start + step], data.renumber_features(full, self.indices[full.indices])
