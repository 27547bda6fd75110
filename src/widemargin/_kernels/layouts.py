"""How rows are laid out for the tile loop: dense, sparse or on a lattice, whichever is cheapest."""

import abc
import itertools
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Floats, Ints, Matrix, Scratch, frozen, round_up
from widemargin._compute.matrices import compress
from widemargin._compute.simd import STACK, VECTOR_BYTES
from widemargin._compute.threads import Team
from widemargin._kernels import dense, lattice, sparse
from widemargin._kernels.formula import Formula
from widemargin._kernels.origins import squared_distances
from widemargin._kernels.tiles import Work

_CYCLE = 0.28 * 4 / VECTOR_BYTES  # nanoseconds per float32 value, for each cycle that a vector of them takes
_STRIP_BYTES = 2816  # of a tile's row: an odd number of panels spreads the rows over the cache
_ON_LATTICE = 2.0**-51  # what a division and a product can lose in float64
_NO_SLOTS = np.empty(0, np.int32)
_ZEROS = {np.dtype(dtype): np.zeros(STACK, dtype) for dtype in (np.float32, np.float64)}
_work, _slots = Scratch(), Scratch()


class Layout(abc.ABC):
    """Decided once from the training rows or support vectors, and then applied to any rows."""

    depth: int  # features in a panel
    terms: float  # products in a typical kernel value
    cost: float  # nanoseconds of one core for a float32 kernel value
    panel_vectors: int
    rounds = False  # whether it moves the rows by float32's rounding

    @abc.abstractmethod
    def rows(self, X: Matrix, team: Team) -> Any:
        """X, dense or sparse, as the tile loop takes it."""

    @abc.abstractmethod
    def squares(self, rows: Any, team: Team) -> Floats:
        """Each centred row's squared length."""

    @abc.abstractmethod
    def pack(self, rows: Any, index: Ints, formula: Formula, memory: Floats, team: Team) -> Any:
        """These rows as columns of K, in ``memory``, which has ``packed_size`` elements."""

    @abc.abstractmethod
    def work(self, count: int, dtype: np.dtype[Any]) -> Work:
        """This thread's scratch for ``count`` columns."""

    def cost_in(self, dtype: np.dtype[Any]) -> float:
        return self.cost * dtype.itemsize / 4

    def panel_width(self, dtype: np.dtype[Any]) -> int:
        return self.panel_vectors * VECTOR_BYTES // dtype.itemsize

    def packed_size(self, count: int, dtype: np.dtype[Any]) -> int:
        return round_up(count, self.panel_width(dtype)) * (self.depth + 1)

    def pack_limit(self, dtype: np.dtype[Any]) -> int:
        """The most columns to pack at once."""
        width = self.panel_width(dtype)
        return min(
            2048,
            max(
                width,
                (24 << 20 if self.depth > 2000 else 8 << 20) // (dtype.itemsize * (self.depth + 1)) // width * width,
            ),
        )


def _tile_work(height: int, width: int, line: int, dtype: np.dtype[Any], slots: Ints = _NO_SLOTS) -> Work:
    memory = _work.take(height * (width + line + 1) + 16 * STACK, dtype)
    spare, memory = memory[: 16 * STACK], memory[16 * STACK :]
    size = height * width
    return Work(
        memory[:size].reshape(height, width),
        memory[size + height :],
        memory[size : size + height],
        _ZEROS[dtype],
        spare,
        slots,
    )


class DenseLayout(Layout):
    panel_vectors = dense.PANEL_VECTORS

    def __init__(self, origin: Matrix | None, width: int, distant: bool = False) -> None:
        self.centre = np.zeros(width) if origin is None else (origin.toarray() if sp.issparse(origin) else origin)[0]
        self.distant = distant
        self.depth = self.terms = width
        self.cost = _dense_cycles(self.depth) * _CYCLE

    def rows(self, X: Matrix, team: Team) -> Any:
        values = frozen(X if isinstance(X, np.ndarray) else X.toarray())
        return (dense.DistantRows if self.distant else dense.DenseRows)(values, self.centre)

    def squares(self, rows: Any, team: Team) -> Floats:
        return squared_distances(rows.values, self.centre, team)

    def pack(self, rows: Any, index: Ints, formula: Formula, memory: Floats, team: Team) -> Any:
        count, width = len(memory) // (self.depth + 1), self.panel_width(memory.dtype)
        columns = dense.DenseColumns(memory[count:], memory[:count])

        def some(start: int, stop: int) -> None:
            dense.pack(
                rows,
                index,
                start,
                stop,
                formula,
                columns,
                width,
                _work.take(dense.PACK_ROWS * self.depth, memory.dtype),
            )

        team.split(some, count, self.depth, width)
        return columns

    def work(self, count: int, dtype: np.dtype[Any]) -> Work:
        # Narrow rows want the tile in the first-level cache; wide ones want each panel used many times.
        height = 24 if self.depth < 64 else min(96, max(6, 1_100_000 // self.depth // 6 * 6))
        return _tile_work(height, _STRIP_BYTES // dtype.itemsize, self.depth, dtype)


class LatticeLayout(Layout):
    """Rows of bits or bytes: see ``lattice``."""

    def __init__(self, points: lattice.Lattice, radial: bool, width: int) -> None:
        self._points, self._radial, self.rounds = points, radial, points.slack > _ON_LATTICE
        self.depth, self.terms = lattice.words_for(width, points.bits), 0.0  # the sums are exact
        self.cost = _lattice_cycles(width, points.bits) * _CYCLE

    def rows(self, X: Matrix, team: Team) -> Any:
        """None if some entry is off the lattice."""
        return lattice.encode(X, self._points, self._radial, team)

    def squares(self, rows: Any, team: Team) -> Floats:
        return rows.squares * np.square(self._points.step)

    def cost_in(self, dtype: np.dtype[Any]) -> float:
        return self.cost + 10 * _CYCLE * (dtype.itemsize > 4)

    def panel_width(self, dtype: np.dtype[Any]) -> int:
        return lattice.PANEL_WIDTH

    def pack(self, rows: Any, index: Ints, formula: Formula, memory: Floats, team: Team) -> Any:
        count, words = len(memory) // (self.depth + 1), memory.view(np.int32)
        columns = dense.DenseColumns(words[count:], words[:count])
        lines = _slots.take(dense.PACK_ROWS * self.depth, words.dtype)
        lattice.pack(rows, not self._points.bits, index, columns, lines)
        return columns

    def work(self, count: int, dtype: np.dtype[Any]) -> Work:
        height = 24 if self.depth < 64 else 96
        return _tile_work(height, 704, 0, dtype, _slots.take(height * (self.depth + 1), _NO_SLOTS.dtype))


class SparseLayout(Layout):
    panel_vectors = sparse.PANEL_VECTORS
    _HEIGHT = 72
    _FEW = 1024  # up to this many features, an inverted index saves less than it costs
    _COMMON = 1 / 32  # the share of rows above which a panel beats the inverted index

    def __init__(self, X: Matrix, origin: Matrix | None) -> None:
        count, width = X.shape
        # Hashed features can number billions: then work on those that occur.
        self._known = np.unique(X.indices) if width > max(4 * X.nnz, 1 << 20) else None
        features = self._features(X)
        width = width if self._known is None else len(self._known) + 1
        uses = np.bincount(features, minlength=width)
        shares = uses / max(count, 1)
        centre = np.zeros(width)
        if origin is not None:
            origin = sp.csr_array(origin)
            centre[self._features(origin)] = origin.data
        full = centre != 0
        self._centre = centre[full]
        common = full | (shares > self._COMMON if np.count_nonzero(uses) > self._FEW else uses > 0)
        ranked = np.concatenate([np.flatnonzero(kind) for kind in (full, common & ~full, ~common & (uses > 0))])
        self._slots = np.full(width, len(ranked), np.uint32)
        self._slots[ranked] = np.arange(len(ranked))
        self.depth = int(common.sum())
        self._rare = len(ranked) - self.depth
        self.terms = shares.sum()
        self._band = max(64, int(16 * (self.depth + 1) / (shares[common].sum() + 1)))
        self.cost = _sparse_cycles(shares[common].sum()) * _CYCLE + (shares[~common] ** 2).sum()

    def _features(self, X: Matrix) -> Ints:
        if self._known is None:
            return X.indices
        places = np.searchsorted(self._known, X.indices)
        return np.where(np.append(self._known, -1)[places] == X.indices, places, len(self._known))

    def rows(self, X: Matrix, team: Team) -> Any:
        X = compress(X, team) if isinstance(X, np.ndarray) else X
        count, features = X.shape[0], np.ascontiguousarray(self._features(X), np.int32)
        entries = frozen(features.view(np.uint32)), frozen(np.ascontiguousarray(X.data)), self._slots
        blanks = np.empty(count, np.int64), np.empty(len(features), np.uint32), np.empty(len(features)), np.empty(count)
        rows = sparse.SparseRows(X.indptr.astype(np.int64), *blanks, self._centre, self.depth, self._rare, self._band)

        def some(first: int, last: int) -> None:
            sparse.arrange(*entries, first, last, rows, np.empty(len(self._centre)))

        team.split(some, count, 3 * self.terms)
        return rows

    def squares(self, rows: Any, team: Team) -> Floats:
        return rows.squares

    def pack(self, rows: Any, index: Ints, formula: Formula, memory: Floats, team: Team) -> Any:
        count = len(memory) // (self.depth + 1)
        entries = int((rows.starts[index + 1] - rows.splits[index]).sum()) if self._rare else 0
        postings = np.zeros(self._rare + 3, np.int32), np.empty(entries, np.uint16), np.empty(entries, memory.dtype)
        columns = sparse.SparseColumns(memory[count:], memory[:count], *postings)

        def some(start: int, stop: int) -> None:
            line, slots = _work.take(self.depth + 1, memory.dtype), np.empty(self.depth + 1, np.int32)
            sparse.pack(rows, index, start, stop, formula, columns, line, slots)

        team.split(some, count, 3 * self.terms, self.panel_width(memory.dtype))
        if self._rare:
            sparse.index_rare(rows, index, formula, columns)
        return columns

    def work(self, count: int, dtype: np.dtype[Any]) -> Work:
        slots = _slots.take(self._HEIGHT * (self.depth + 2), _NO_SLOTS.dtype)
        # An odd number of vectors keeps the tile's rows from falling into the same cache sets.
        width = round_up(count, self.panel_width(dtype)) + 64 // dtype.itemsize
        return _tile_work(self._HEIGHT, width, self.depth + 1, dtype, slots)


def _dense_cycles(features: float) -> float:
    return 0.5 * features + 7


def _sparse_cycles(non_zeros: float) -> float:
    return 0.9 * non_zeros + 10


def _lattice_cycles(features: int, bits: bool) -> float:
    return lattice.CYCLES[bits] * lattice.words_for(features, bits) + 8


def lattice_of(X: Matrix, radial: bool, team: Team) -> tuple[Layout, Any] | None:
    """The lattice layout and X in it, if X's entries allow that and it is the cheapest."""
    count, width = X.shape
    if count < 300 or not 16 <= width <= lattice.MOST_FEATURES:
        return None
    sample = X[:: count // 64 + 1]
    values = sample[sample != 0] if isinstance(X, np.ndarray) else sample.data[sample.data != 0]
    if not len(values) or not 0 < values.max() < 255.5 * values.min():
        return None
    levels = round(float(values.max() / values.min()))
    rival = min(_dense_cycles(width), 1.5 * _sparse_cycles(len(values) / sample.shape[0]))
    slacks = (_ON_LATTICE, 2.0**-23) if X.dtype == np.float32 and levels > 1 else (_ON_LATTICE,)
    for bits, slack in itertools.product((True, False) if levels == 1 else (False,), slacks):
        if _lattice_cycles(width, bits) < rival:
            layout = LatticeLayout(lattice.Lattice(float(values.max()) / levels, bits, slack), radial, width)
            if (rows := layout.rows(X, team)) is not None:
                return layout, rows
    return None


def lay_out(X: Matrix, origin: Matrix | None, team: Team) -> tuple[Layout, Any]:
    """The cheaper layout for X less the row ``origin``, and X in it."""
    count, width = X.shape
    if isinstance(X, np.ndarray):
        # Converting repays its cost only when each row meets many others.
        sample = X[:: count // 256 + 1]
        thin = count > 1000 and _sparse_cycles(np.count_nonzero(sample) / len(sample)) < _dense_cycles(width)
    else:
        thin = width > 16 and _sparse_cycles(X.nnz / max(count, 1)) < _dense_cycles(width) + 8
    X = compress(X, team) if thin and isinstance(X, np.ndarray) else X
    layout = SparseLayout(X, origin) if thin else DenseLayout(origin, width)
    return layout, layout.rows(X, team)
