"""Built-in kernels, computed from dense or sparse rows as they are needed."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from widemargin._compute.arrays import Floats, Ints, Matrix, Scratch, aligned, frozen
from widemargin._compute.jit import jit
from widemargin._compute.threads import Team
from widemargin._kernels import deferred, tiles
from widemargin._kernels.deferred import Deferred
from widemargin._kernels.dense import DenseRows, DistantRows
from widemargin._kernels.formula import EXP2, POWER, Kernel
from widemargin._kernels.layouts import DenseLayout, LatticeLayout, lattice_of, lay_out
from widemargin._kernels.operator import DOUBLE, SINGLE, Operator, Product, epsilon
from widemargin._kernels.origins import origin_of
from widemargin._kernels.sums import column_sums
from widemargin._kernels.twins import first_equal, has_many_twins

_DISTANT = 1e4  # the |u|^2 beyond which float32 products lose an RBF value's third digit
_packed = Scratch()


class Pack(NamedTuple):
    """Some of K's columns, ready for the tile loop."""

    columns: Any
    width: int
    dtype: np.dtype[Any]


@jit
def _bound_rounding(noise: Floats, rows: Ints, epsilon: float, out: Floats) -> None:
    for k in range(len(rows)):
        out[k, 1] *= epsilon * noise[np.uint64(rows[k])] ** 2


class ComputedKernel(Operator):
    """The kernel of X's rows, less the row ``origin`` if one is given.

    ``lattice`` allows that layout, which may refuse other rows than these.
    """

    def __init__(
        self, X: Matrix, kernel: Kernel, team: Team, origin: Matrix | None = None, lattice: bool = False
    ) -> None:
        self.X, self._team = X, team
        self.kernel, self.formula, self.definite = kernel, kernel.formula, kernel.definite
        radial = self.formula.link == EXP2
        with np.errstate(over="ignore", invalid="ignore"):
            exact = lattice_of(X, radial, team) if lattice and origin is None else None
            origin = origin_of(X) if radial and not exact else origin
            self.layout, self.rows = exact or lay_out(X, origin, team)
            squares = self.layout.squares(self.rows, team) * self.formula.scale**2
            self.reach = kernel.reach(squares)
        longest, largest = squares.max(initial=0), self.reach.max(initial=0)
        if not (longest < 1e300 and largest < 1e75):
            raise ValueError(TOO_LARGE)

        in_range = 1e-6 < largest < 1e6 and longest < 1e30
        self.dtype = SINGLE if in_range else DOUBLE
        if radial and not exact and longest > _DISTANT:
            self._use_differences(X, origin, squares, team)
        # Long rows have large products, whose rounding the link passes on. Long sums round more often.
        if self.formula.link == POWER:
            growth = self.reach**2 * max(1, self.formula.degree)
        elif radial and exact and not self.layout.rounds:  # only the distance itself is rounded
            growth = 1 + np.minimum(squares, 60)
        else:
            growth = 1 + (
                4 * np.sqrt(squares) * (self.dtype == SINGLE) if isinstance(self.rows, DistantRows) else squares
            )
        self.noise = np.sqrt(growth * (1 + math.sqrt(self.layout.terms) / 4))
        self.cost = self.layout.cost_in(self.dtype)

    def _use_differences(self, X: Matrix, origin: Matrix, squares: Floats, team: Team) -> None:
        # Sparse rows keep to products, in float64, for as long as those hold ten digits or so.
        if not isinstance(X, np.ndarray) and not isinstance(self.layout, DenseLayout) and math.prod(X.shape) > 1 << 23:
            if squares.max() > 1e11:
                raise ValueError(
                    f"gamma={self.kernel.gamma:g} is far too large for sparse rows of this length: float64 cannot "
                    "give their distances. Scale the features (MaxAbsScaler), or lower gamma."
                )
            self.dtype = DOUBLE
            return
        # Where most rows are distant, float64 takes the differences of the rows as given, and so loses nothing.
        self.dtype = DOUBLE if np.median(squares) > _DISTANT else self.dtype
        self.layout = DenseLayout(origin if self.dtype == SINGLE else None, X.shape[1], distant=True)
        self.rows = self.layout.rows(X, team)
        scale = 2.0 ** math.floor(math.log2(self.formula.scale))
        self.formula = self.formula._replace(scale=scale, curl=self.formula.curl * (self.formula.scale / scale) ** 2)

    @functools.cached_property
    def _twins(self) -> Ints | None:
        X = self.rows.words if isinstance(self.layout, LatticeLayout) and not self.layout.rounds else self.X
        return first_equal(X, self._team) if has_many_twins(X, self._team) else None

    def twins(self) -> Ints | None:
        return self._twins

    def pack(self, columns: Ints, dtype: np.dtype[Any], team: Team, keep: bool = False) -> Pack:
        """At most ``layout.pack_limit`` columns. Unless ``keep``, this thread's next pack overwrites them."""
        memory = (aligned if keep else _packed.take)(self.layout.packed_size(len(columns), dtype), dtype)
        return Pack(self.layout.pack(self.rows, columns, self.formula, memory, team), len(columns), dtype)

    def sweep(self, loop: Any, rows: Any, index: Ints, pack: Pack, out: Floats, detail: Any, team: Team) -> None:
        """Run ``tiles.fill`` or ``tiles.add`` over ``index``, on the team's threads."""

        def some(start: int, stop: int) -> None:
            work = self.layout.work(pack.width, pack.dtype)
            loop(rows, index[start:stop], self.formula, pack.columns, pack.width, work, out[start:stop], detail)

        team.split(some, len(index), (pack.width + 64) * self.layout.cost_in(pack.dtype), 12)

    @functools.cached_property
    def _unrounded(self) -> "ComputedKernel":
        """For float64 values, when the layout has moved float32 rows, such as pixels over 255, on to a lattice."""
        return ComputedKernel(self.X, self.kernel, self._team)

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        if self.layout.rounds and out.dtype == DOUBLE:
            return self._unrounded.fill(out, at, rows, columns, team)
        limit = self.layout.pack_limit(out.dtype)
        for first in range(0, len(columns), limit):
            pack = self.pack(columns[first : first + limit], out.dtype, team)
            self.sweep(tiles.fill, self.rows, rows, pack, out, at + first, team)

    def defer(self, K: Floats, rows: Ints, team: Team) -> Deferred | None:
        # A vector's cycles: on one thread, for the half of the rows that are needed; or on all, and through memory.
        depth = self.layout.depth
        pays = depth < 48 and (depth + 7) / 2 < (depth / 2 + 15) / team.size
        if pays and K.dtype == SINGLE and type(self.rows) is DenseRows:
            return deferred.begin(self.rows, rows, self.formula, K)
        return None

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        if self.layout.rounds and dtype == DOUBLE:
            return self._unrounded.times(rows, columns, weights, dtype, team)
        # RBF values are positive and mostly tiny, so K @ |weights| bounds the error far better than reach does.
        weighed = dtype == SINGLE and self.formula.link == EXP2
        stacked = np.array([weights, np.abs(weights)]) if weighed else weights[None]
        out = np.zeros((len(rows), len(stacked)))
        limit = self.layout.pack_limit(dtype)
        for first in range(0, len(columns), limit):
            pack = self.pack(columns[first : first + limit], dtype, team)
            sums = column_sums(stacked[:, first : first + limit], dtype)
            self.sweep(tiles.add, self.rows, rows, pack, out, sums, team)
        if weighed:
            _bound_rounding(self.noise, frozen(rows), epsilon(dtype), out)
            return Product(*out.T)
        return Product(out[:, 0], self.error(rows, columns, weights, dtype))


TOO_LARGE = (
    "X holds values so large that the kernel overflows float64. The dual coefficients or intercepts are not finite "
    "for such data: scale the features (StandardScaler), or lower gamma or degree."
)
