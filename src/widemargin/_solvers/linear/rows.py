"""The rows of a dense or sparse matrix, in either precision, and the passes that solvers make over them."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from widemargin._compute.arrays import Floats, Ints, Matrix, aligned, frozen, round_up
from widemargin._compute.jit import inner, jit
from widemargin._compute.simd import VECTOR_BYTES, fma, lanes, load, splat, store
from widemargin._compute.threads import Team

# (values, column indices, row starts, width, has an intercept). Dense rows have no indices and no starts.
Packed: TypeAlias = tuple[Any, Any, Any, int, bool]

_NO_INDICES, _NO_STARTS = frozen(np.empty(0, np.uint32)), frozen(np.empty(0, np.int64))
# In nanoseconds of one core, like every cost here.
WORTH_THREADS = 300_000
LONGEST_CALL = 40_000_000


class Rows:
    """A matrix that is read in place. With ``intercept``, each row ends in an implied 1."""

    def __init__(self, X: Matrix, intercept: bool) -> None:
        self.matrix, self.intercept = X, intercept
        self.count, self.width = X.shape
        self.dense = isinstance(X, np.ndarray)
        if self.dense:
            values, indices, starts = X.reshape(-1), _NO_INDICES, _NO_STARTS
        else:
            if self.width >= 2**32:
                raise ValueError(f"X has {self.width:,} features; the limit is 2**32 - 1. Hash them to fewer.")
            values = np.ascontiguousarray(X.data)
            narrow = X.indices.view(np.uint32) if X.indices.itemsize == 4 else X.indices
            indices = frozen(np.ascontiguousarray(narrow, np.uint32))
            starts = frozen(np.ascontiguousarray(X.indptr, np.int64))
        self.packed: Packed = (frozen(values), indices, starts, self.width, bool(intercept))
        self.entries = len(values) / max(self.count, 1)  # in an average row
        self.cost = 4 + self.entries * (0.25 if self.dense else 0.8)  # of one product with a row

    @property
    def roomy(self) -> bool:
        """Whether the features are many, and enough to fit the rows almost exactly.

        A Newton step then finds only a few more of the rows that matter, unless the loss starts soft.
        """
        return self.width > 32 and self.count < 50 * self.width

    @functools.cached_property
    def squared_norms(self) -> Floats:
        norms = np.empty(self.count)
        Team(1).split(functools.partial(_squared_norms, self.packed, norms), self.count, self.cost)
        return norms

    def score(self, theta: Floats, out: Floats, team: Team) -> None:
        """``out[i, c]`` becomes the product of row i with ``theta[c]``."""
        models, apart = len(theta), self.cost * len(theta)
        vectors = math.ceil(8 * models / VECTOR_BYTES)  # for each feature of the table, which has to be made first
        together = 4 + 1.2 * math.ceil(vectors / 3) * self.entries + 40 * vectors * self.width / max(self.count, 1)
        if models == 1 or apart < together:
            team.split(functools.partial(_score_apart, self.packed, theta, out), self.count, apart)
            return
        table = interleaved(theta)

        def piece(start: int, stop: int) -> None:
            _score_together(self.packed, table, np.empty(table.shape[1]), out, start, stop)

        team.split(piece, self.count, together)

    def combine(self, factors: Floats, team: Team) -> Floats:
        """The sum of the rows, each times its factor."""
        add = functools.partial(_combine, self.packed, factors)
        return self.sum(add, self.width + 1, self.cost, team)

    def gram_times(self, weights: Floats, vector: Floats, team: Team) -> Floats:
        """``sum(weight x x') @ vector``."""
        add = functools.partial(_gram_times, self.packed, weights, vector)
        return self.sum(add, self.width + 1, self.cost, team)

    def gram_diagonal(self, weights: Floats, team: Team) -> Floats:
        add = functools.partial(_gram_diagonal, self.packed, weights)
        return self.sum(add, self.width + 1, self.cost, team)

    def sum(self, add: Callable[[Floats, int, int], None], shape: Any, cost: float, team: Team) -> Floats:
        """What ``add(total, start, stop)`` makes of zeros, over all rows. A thread holds one total only."""
        work = self.count * cost
        if work < WORTH_THREADS:
            total = np.zeros(shape)
            add(total, 0, self.count)
            return total
        threads = max(1, min(team.size, int(work / max(WORTH_THREADS / 2, 8 * np.prod(shape)))))
        length = -(-self.count // (threads * (1 + int(work / (threads * LONGEST_CALL)))))

        def share(thread: int) -> Floats:
            total = np.zeros(shape)
            for start in range(thread * length, self.count, threads * length):
                team.check()
                add(total, start, min(self.count, start + length))
            return total

        return functools.reduce(lambda a, b: np.add(a, b, out=a), team.map(share, range(threads)))


def interleaved(theta: Floats) -> Floats:
    """Models as a table with a row for each feature, so that one visit to memory serves them all.

    With several models, the rows are padded to whole vectors.
    """
    models, side = theta.shape
    columns = 1 if models == 1 else round_up(models, VECTOR_BYTES // 8)
    table = aligned(side * columns, np.float64).reshape(side, columns)
    table[:, :models], table[:, models:] = theta.T, 0
    return table


@intrinsic
def fetch(_: Any, array: Any, offset: Any) -> Any:
    """Start loading an element into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.void(array, types.intp), emit


@inner
def span(rows: Packed, i: int) -> tuple[Any, Any]:
    """Where row i's values start and stop. They are unsigned, which spares each access a test for wrapping."""
    _, _, starts, width, _ = rows
    if len(starts):
        return np.uint64(starts[i]), np.uint64(starts[i + 1])
    return np.uint64(i * width), np.uint64((i + 1) * width)


@inner
def column(rows: Packed, at: int, start: int) -> Any:
    """The feature of the value at ``at``, in a row whose values begin at ``start``."""
    return np.int64(rows[1][at]) if len(rows[2]) else np.int64(at - start)


@inner(inline=True)
def fetch_row(rows: Packed, i: int) -> None:
    """Start loading a row. The processor cannot foresee a shuffled order, or which rows are skipped."""
    values, indices, starts, _, _ = rows
    start, stop = span(rows, i)
    for place in range(np.int64(start), np.int64(min(stop, start + np.uint64(256))), 16):
        fetch(values, place)
        fetch(values, place + 8)
        if len(starts):
            fetch(indices, place)


@inner(inline=True)
def prefetch(rows: Packed, order: Ints, at: int) -> int:
    """Start loading a row that comes soon after ``order[at]``, and return its number."""
    soon = order[min(at + 3, len(order) - 1)]
    fetch_row(rows, soon)
    if len(rows[2]):
        fetch(rows[2], order[min(at + 8, len(order) - 1)])
    return soon


@inner(inline=True)
def _sparse_dot(values: Floats, indices: Ints, at: Any, stop: Any, theta: Floats) -> float:
    """Unrolled by hand: left to reorder the sum, the compiler would use gather instructions, which are slower."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    s0 = s1 = s2 = s3 = 0.0
    while at + four <= stop:
        s0 += values[at] * theta[indices[at]]
        s1 += values[at + one] * theta[indices[at + one]]
        s2 += values[at + two] * theta[indices[at + two]]
        s3 += values[at + three] * theta[indices[at + three]]
        at += four
    for rest in range(at, stop):
        s0 += values[rest] * theta[indices[rest]]
    return (s0 + s1) + (s2 + s3)


@inner(reorder=True, inline=True)
def dot(rows: Packed, i: int, theta: Floats) -> float:
    values, indices, starts, width, intercept = rows
    start, stop = span(rows, i)
    total = theta[width] if intercept else 0.0
    if len(starts):
        return total + _sparse_dot(values, indices, start, stop, theta)
    for j in range(stop - start):
        total += values[start + j] * theta[j]
    return total


@inner(reorder=True, inline=True)
def add_row(rows: Packed, i: int, factor: float, theta: Floats) -> None:
    """Add a multiple of row i to the weights. The intercept is left to the caller."""
    values, indices, starts, _, _ = rows
    start, stop = span(rows, i)
    if len(starts):
        for at in range(start, stop):
            theta[indices[at]] += factor * values[at]
    else:
        for j in range(stop - start):
            theta[j] += factor * values[start + j]


@inner(reorder=True, inline=True)
def squared_norm(rows: Packed, i: int) -> float:
    start, stop = span(rows, i)
    total = 0.0
    for at in range(start, stop):
        total += np.float64(rows[0][at]) * np.float64(rows[0][at])
    return total


@jit
def _squared_norms(rows: Packed, out: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        out[i] = squared_norm(rows, i)


@inner(inline=True)
def dot_all(rows: Packed, i: int, table: Floats, out: Floats) -> None:
    """Row i's score in every model of an ``interleaved`` table."""
    (start, stop), step, side = span(rows, i), lanes(table), len(out)
    for first in range(0, side, 3 * step):
        # Three sums at once hide each other's latency. Past the last vector, they repeat it.
        second, third = min(first + step, side - step), min(first + 2 * step, side - step)
        a = b = c = splat(table, 0.0)
        if rows[4]:
            line = rows[3] * side
            a, b, c = load(table, line + first), load(table, line + second), load(table, line + third)
        for at in range(start, stop):
            line, value = column(rows, at, start) * side, rows[0][at]
            a = fma(load(table, line + first), value, a)
            b = fma(load(table, line + second), value, b)
            c = fma(load(table, line + third), value, c)
        store(out, first, a)
        store(out, second, b)
        store(out, third, c)


@jit
def _score_together(rows: Packed, table: Floats, line: Floats, out: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        dot_all(rows, i, table, line)
        for model in range(out.shape[1]):
            out[i, model] = line[model]


@jit
def _score_apart(rows: Packed, theta: Floats, out: Floats, start: int, stop: int) -> None:
    # Dense rows should stay in the cache while the models take turns; with sparse rows, the model should.
    block = 4096 if len(rows[2]) else 16
    for first in range(start, stop, block):
        for model in range(len(theta)):
            weights = theta[model]
            for i in range(first, min(stop, first + block)):
                out[i, model] = dot(rows, i, weights)


@jit
def _combine(rows: Packed, factors: Floats, total: Floats, start: int, stop: int) -> None:
    constant, uncached = 0.0, len(rows[0]) > 1 << 20
    for i in range(start, stop):
        if uncached and i + 16 < stop and factors[i + 16] != 0:
            fetch_row(rows, i + 16)
        if factors[i] != 0:
            add_row(rows, i, factors[i], total)
            constant += factors[i]
    total[rows[3]] += constant * rows[4]


@jit
def _gram_times(rows: Packed, weights: Floats, vector: Floats, total: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        if weights[i] != 0:
            factor = weights[i] * dot(rows, i, vector)
            add_row(rows, i, factor, total)
            total[rows[3]] += factor * rows[4]


@inner
def add_squares(rows: Packed, i: int, weight: float, total: Floats) -> None:
    """Add a multiple of the squares of row i's values, and of its intercept's."""
    values, _, _, width, intercept = rows
    start, stop = span(rows, i)
    for at in range(start, stop):
        total[column(rows, at, start)] += weight * values[at] * values[at]
    total[width] += weight * intercept


@jit
def _gram_diagonal(rows: Packed, weights: Floats, total: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        if weights[i] != 0:
            add_squares(rows, i, weights[i], total)


@jit
def shuffle(order: Ints, seed: Ints) -> None:
    """Permute ``order`` at random, advancing the one uint64 in ``seed``. NumPy's own takes as long as a short step."""
    state = seed[0]
    for at in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's MMIX generator
        other = np.uint64(np.int64(state >> np.uint64(24)) * 2.0**-40 * (at + 1))
        order[at], order[other] = order[other], order[at]
    seed[0] = state
