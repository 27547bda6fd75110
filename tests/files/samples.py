"""Small made-up tables and problems."""

import csv
import datetime
import io

import numpy as np
import polars as pl

PINNED = {"C": 4.0, "gamma": 0.2}  # spares the search where a test is about something else


def orders(count=60):
    """A table with every kind of column. ``size`` follows ``weight``, and ``price`` follows it too."""
    random = np.random.default_rng(0)
    weight = random.uniform(-5, 3000, count).round(2)
    size = np.array(["small", "medium", "large"])[np.digitize(weight, [1000, 2000])]
    words = ["fragile", "gift", "urgent", "wrap", "leave", "door", "call", "first"]
    return pl.DataFrame(
        {
            "order_id": np.arange(count) + 1001,
            "weight": [None if row % 17 == 5 else value for row, value in enumerate(weight.tolist())],
            "city": random.choice(["Lyon", "São Paulo", "北京"], count),
            "placed": [datetime.date(2023, 1, 1) + datetime.timedelta(int(n)) for n in random.integers(0, 700, count)],
            "note": [", ".join(random.choice(words, 4)) for _ in range(count)],
            "price": (weight / 10 + random.normal(0, 5, count)).round(1),
            "size": size,
        }
    )


def rows_of(frame):
    """The header and the rows, as lists of strings."""
    return list(csv.reader(io.StringIO(frame.write_csv())))


def text_of(rows, separator=",", **options):
    csv.writer(out := io.StringIO(), delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


def blobs(classes=3, count=60, width=4):
    """Overlapping classes, whose labels first appear out of order, and a quantity."""
    random = np.random.default_rng(1)
    codes = np.arange(count) % classes
    X = (random.normal(size=(count, width)) + 1.5 * np.eye(classes, width)[codes]).round(4)
    X[np.abs(X) < 0.3] = 0
    return X, np.array([7, 2, 9, 4])[codes], (X[:, 0] - X[:, 1] ** 2 / 2).round(4)


def write_svmlight(path, X, y, first=1):
    pairs = (
        " ".join(f"{at}:{value!r}" for at, value in enumerate(row, first) if value or not first) for row in X.tolist()
    )
    path.write_text("".join(f"{label} {row}\n" for label, row in zip(y.tolist(), pairs, strict=True)))
    return path
