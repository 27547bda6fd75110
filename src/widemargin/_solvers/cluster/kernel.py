"""The kernel matrix of rows on a cluster: a worker's rows of it, and the client's view of the whole."""

import copy
from typing import Any

import numpy as np

from widemargin._compute.arrays import Floats, Ints
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel, Pack
from widemargin._kernels.formula import Kernel
from widemargin._kernels.layouts import DenseLayout
from widemargin._kernels.operator import DOUBLE, Operator, Product, Subset, epsilon
from widemargin._kernels.origins import origin_of
from widemargin._solvers.cluster.crew import Crew, Seat, surviving


class Band(ComputedKernel):
    """A worker's rows of K. Its columns are ``guests``: rows from anywhere, numbered as they are admitted."""

    def __init__(self, X: Floats, kernel: Kernel, team: Team, origin: Floats | None) -> None:
        super().__init__(X, kernel, team, origin)
        if not isinstance(self.layout, DenseLayout):  # a sparse layout knows only the features of its own rows
            self.layout = DenseLayout(origin_of(X) if kernel.name == "rbf" else origin, X.shape[1])
            self.rows = self.layout.rows(X, team)
        self.cost = self.layout.cost_in(self.dtype)
        self._origin = origin
        self._guests, self._guest_noise = np.empty((0, X.shape[1])), np.empty(0)

    def admitting(self, X: Floats, noise: Floats) -> "Band":
        """The same rows, with these further guests. Only the newest of a line of bands may admit more."""
        band, known = copy.copy(self), len(self._guest_noise)
        band._guest_noise = np.concatenate([self._guest_noise, noise])
        if known + len(X) > len(self._guests):
            band._guests = np.empty((2 * known + len(X), X.shape[1]))
            band._guests[:known] = self._guests[:known]
        band._guests[known : known + len(X)] = X
        return band

    def pack(self, columns: Ints, dtype: np.dtype[Any], team: Team, keep: bool = False) -> Pack:
        guests = copy.copy(self)
        guests.rows = self.layout.rows(self._guests, team)
        return ComputedKernel.pack(guests, columns, dtype, team, keep)

    def error(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any]) -> Floats:
        return epsilon(dtype) * (np.abs(weights) * self._guest_noise[columns]).sum() * self.noise[rows]

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        if self._origin is None:
            return super().times(rows, columns, weights, dtype, team)
        w = np.einsum("i,ij->j", weights, self._guests[columns] - self._origin)  # the linear kernel
        pieces = np.array_split(rows, 1 + len(rows) * len(w) // (1 << 18))
        values = team.map(lambda some: np.einsum("ij,j->i", self.X[some] - self._origin, w), pieces)
        return Product(np.concatenate(values), self.error(rows, columns, weights, DOUBLE))


class OnRows(Subset):
    """Some of a band's rows, against all of its guests."""

    def __init__(self, band: Band, rows: Ints) -> None:
        super().__init__(band, rows)
        self.band = band

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        return self.band.times(self._rows[rows], columns, weights, dtype, team)


Recipe = tuple[Kernel, Floats | None]  # a kernel, and the origin if it is linear


def band_of(seat: Seat, recipe: Recipe) -> Band:
    """The worker's band, without guests. A crew serves one fit, and so one kernel."""
    if seat.kernel is None:
        seat.kernel = Band(seat.X, recipe[0], seat.team, recipe[1])
    return seat.kernel


def _describe(seat: Seat, rows: Ints, recipe: Recipe) -> Floats:
    band = band_of(seat, recipe)
    return np.column_stack([band.reach[rows], band.noise[rows], np.full(len(rows), band.dtype == DOUBLE)])


def _times(seat: Seat, rows: Ints, recipe: Recipe, X: Floats, noise: Floats, weights: Floats, dtype: Any) -> Floats:
    band = band_of(seat, recipe).admitting(X, noise)
    return np.column_stack(band.times(rows, np.arange(len(X)), weights, dtype, seat.team))


class ClusterKernel(Operator):
    """The kernel matrix of these ``rows`` of the crew's. The client holds only those of the latest block."""

    concurrent = False

    def __init__(self, crew: Crew, kernel: Kernel, rows: Ints | None, shift: bool, team: Team) -> None:
        self.crew, self.kernel, self._team = crew, kernel, team
        self.places = np.arange(crew.shape[0]) if rows is None else rows
        sample = crew.sample()
        self.origin = origin_of(sample) * shift if kernel.name == "linear" else None
        self.recipe: Recipe = kernel, self.origin
        self.reach, self.noise, double = surviving(lambda: crew.by_row(_describe, self.places, self.recipe)).T.copy()
        # Each worker's rows can be close together, and yet far from another's.
        probe = Band(sample, kernel, team, self.origin)
        self.dtype = DOUBLE if double.any() else probe.dtype
        self.cost, self.definite = probe.layout.cost_in(self.dtype), kernel.definite
        self._held, self._X = self.places[:0], sample[:0]
        self._computed: ComputedKernel | None = None

    def hold(self, kept: Ints, fresh: Ints, X: Floats) -> None:
        """Hold the rows ``kept``, and the rows ``fresh`` whose features are X. Let the others go."""
        rows = np.concatenate([kept, fresh])
        order = rows.argsort()
        self._held, self._X, self._computed = rows[order], np.concatenate([self.take(kept), X])[order], None

    def _holds(self, rows: Ints) -> bool:
        at = self._held.searchsorted(rows)
        return bool((at < len(self._held)).all() and (self._held[at] == rows).all())

    def take(self, rows: Ints) -> Floats:
        return self._X[self._held.searchsorted(rows)] if self._holds(rows) else self.crew[self.places[rows]]

    def _among(self, rows: Ints, columns: Ints) -> tuple[ComputedKernel, Ints, Ints]:
        """A local kernel that has these rows and columns, and their places in it."""
        if not (self._holds(rows) and self._holds(columns)):
            wanted = np.union1d(rows, columns)
            self.hold(wanted[:0], wanted, self.take(wanted))
        if self._computed is None:
            self._computed = ComputedKernel(self._X, self.kernel, self._team, self.origin)
        return self._computed, self._held.searchsorted(rows), self._held.searchsorted(columns)

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        computed, rows, columns = self._among(rows, columns)
        computed.fill(out, at, rows, columns, team)

    def error(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any]) -> Floats:
        computed, rows, columns = self._among(rows, columns)
        return computed.error(rows, columns, weights, dtype)

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        arguments = self.recipe, self.take(columns), self.noise[columns], weights, dtype
        return Product(*surviving(lambda: self.crew.by_row(_times, self.places[rows], *arguments)).T)
