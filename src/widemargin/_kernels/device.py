"""Built-in kernels computed on a GPU, through PyTorch. Importing this module imports PyTorch.

The rows are copied to the device once. Only indices, weights, their sums and the solver's block cross afterwards.
"""

import functools
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.dense import DistantRows
from widemargin._kernels.formula import EXP2, TANH, Kernel
from widemargin._kernels.operator import SINGLE, Product, epsilon
from widemargin._kernels.origins import origin_of

_TILE = 1 << 25  # the most kernel values or features in one temporary
_COLUMNS = 4096  # in a tile
_NARROW = 32  # features up to which writing and reading a tile takes longer than its product
_COST = 0.2  # low enough that the solver computes values again, and does not keep a large block on the host


def device_named(name: str) -> torch.device:
    count, index = torch.cuda.device_count() if torch.cuda.is_available() else 0, int(name.partition(":")[2] or 0)
    if index >= count:
        found = f"only {count} CUDA GPU(s)" if count else "no CUDA GPU"
        raise ValueError(
            f"device={name!r}, but PyTorch {torch.__version__} finds {found}. Use device='cpu', or check the driver "
            "and that PyTorch was built with CUDA."
        )
    return torch.device(name)


def _link(products: torch.Tensor, link: int, degree: int) -> torch.Tensor:
    """``formula.linked`` for tensors, in place."""
    return products.exp2_() if link == EXP2 else products.tanh_() if link == TANH else products.pow_(degree)


def _weigh(K: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Each row's weighted sum, taken in float64 so that its order cannot matter, and the sum of its terms' sizes."""
    terms = K.mul_(weights)
    return torch.stack([terms.sum(dim=1, dtype=torch.float64), terms.abs().sum(dim=1).double()], dim=1)


def _narrow_sums(u: torch.Tensor, v: torch.Tensor, weights: torch.Tensor, link: int, degree: int) -> Any:
    """``_weigh`` of a tile, in element-wise steps that compile to one kernel which never stores it."""
    products = u[:, -1, None] + v[None, :, -1]
    for k in range(u.shape[1] - 1):
        products = products + u[:, k, None] * v[None, :, k]
    return _weigh(_link(products, link, degree), weights)


@functools.cache
def _compiled_sums() -> Any:
    return torch.compile(_narrow_sums, dynamic=True)


class DeviceKernel(ComputedKernel):
    """The device holds each row dense, centred and scaled, and followed by its offset: see ``formula``."""

    def __init__(self, X: Matrix, kernel: Kernel, team: Team, device: torch.device) -> None:
        super().__init__(X, kernel, team)
        self.cost, self._device, self._distant = _COST, device, isinstance(self.rows, DistantRows)
        count, width = X.shape
        # PyTorch can be set to multiply float32 with 10 bits, whose rounding ``noise`` would not bound.
        self._single_products = torch.backends.cuda.matmul.fp32_precision in ("ieee", "none")
        self._fused = device.type == "cuda" and width <= _NARROW and find_spec("triton") is not None
        try:
            self._u = torch.empty((count, width + 1), dtype=torch.float64, device=device)
        except RuntimeError as error:
            size = 8 * count * (width + 1) / 2**30
            raise MemoryError(f"X needs {size:,.1f} GB as dense rows on {device}. Use device='cpu'.") from error

        def dense(rows: Matrix) -> torch.Tensor:
            return torch.tensor(rows.toarray() if sp.issparse(rows) else rows, device=device).double()

        formula, step = self.formula, max(1, _TILE // width)
        centre = dense(origin_of(X)) if formula.link == EXP2 else 0.0
        for first in range(0, count, step):
            u = (dense(X[first : first + step]) - centre) * formula.scale
            self._u[first : first + step, :-1] = u
            self._u[first : first + step, -1] = formula.bias + formula.curl * u.square().sum(dim=1)

    def _precision(self, dtype: np.dtype[Any], fused: bool = False) -> torch.dtype:
        single = dtype == SINGLE and (fused or self._single_products) and not self._distant
        return torch.float32 if single else torch.float64

    def _on_device(self, array: Any) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)

    def _tile(self, u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        if self._distant:
            distances = torch.cdist(u[:, :-1], v[:, :-1], compute_mode="donot_use_mm_for_euclid_dist")
            products = distances.square_().mul_(self.formula.curl)
        else:
            products = (u[:, -1, None] + v[:, -1]).addmm_(u[:, :-1], v[:, :-1].T)
        return _link(products, self.formula.link, self.formula.degree)

    def _tiles(self, rows: Ints, columns: Ints, precision: torch.dtype, team: Team, fused: bool = False) -> Any:
        """The place of each tile, and its rows and columns."""
        down, across, depth = self._on_device(rows), self._on_device(columns), self._u.shape[1]
        width = max(1, min(len(columns), _COLUMNS, _TILE // depth))
        # Fused tiles are bounded too: after too many variants, PyTorch stops compiling and stores them.
        height = max(1, _TILE // max(width // 8 if fused else width, depth))
        for left in range(0, len(columns), width):
            v = self._u[across[left : left + width]].to(precision)
            for top in range(0, len(rows), height):
                team.check()
                u = self._u[down[top : top + height]].to(precision)
                yield slice(top, top + len(u)), slice(left, left + len(v)), u, v

    def fill(self, out: Floats, at: int, rows: Ints, columns: Ints, team: Team) -> None:
        for down, across, u, v in self._tiles(rows, columns, self._precision(out.dtype), team):
            out[:, at:][down, across] = self._tile(u, v).cpu().numpy()

    def times(self, rows: Ints, columns: Ints, weights: Floats, dtype: np.dtype[Any], team: Team) -> Product:
        fused = self._fused and not self._distant and min(len(rows), len(columns)) > 1  # 1 would compile again
        precision, (link, degree) = self._precision(dtype, fused), self.formula[:2]
        factors = self._on_device(weights).to(precision)
        sums = torch.zeros((len(rows), 2), dtype=torch.float64, device=self._device)
        for down, across, u, v in self._tiles(rows, columns, precision, team, fused):
            own = factors[across]
            sums[down] += _compiled_sums()(u, v, own, link, degree) if fused else _weigh(self._tile(u, v), own)
        values, sizes = sums.cpu().numpy().T
        # Twice the CPU's bound leaves room for a device's exp2 and tanh, which may be rougher than ours.
        if dtype == SINGLE and link == EXP2:
            return Product(values, 2 * epsilon(dtype) * self.noise[rows] ** 2 * sizes)
        return Product(values, 2 * self.error(rows, columns, weights, dtype))
