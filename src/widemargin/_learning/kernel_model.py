"""A fitted kernel model, and how one is made from rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Array, Floats, Ints, Matrix
from widemargin._compute.threads import Team
from widemargin._kernels import expansions
from widemargin._kernels.computed import TOO_LARGE, ComputedKernel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.linear import LinearKernel
from widemargin._kernels.operator import Operator, Subset
from widemargin._kernels.origins import squared_distances
from widemargin._kernels.sums import Sums
from widemargin._kernels.supplied import StoredKernel, count_objects, supplied_operator, take_objects
from widemargin._solvers.cluster.crew import Crew, Seat, surviving
from widemargin._solvers.cluster.kernel import ClusterKernel

AnyKernel: TypeAlias = Kernel | Literal["precomputed"] | Callable[..., Any]


def scale_gamma(X: Matrix, weights: Floats, team: Team) -> float:
    """1 / (features x the variance of all entries pooled), each row counting by its weight."""
    mean, spread = _pooled_moments(X, weights) if isinstance(X, Crew) else _moments(X, weights, team)
    if not math.isfinite(spread):
        raise ValueError(TOO_LARGE)
    if (spread or mean) and spread < 1e-290 and abs(mean) < 1e-130:
        raise ValueError("X's values are too small for float64 to square. Scale the features (StandardScaler).")
    return 1.0 if spread <= X.shape[1] * (1e-14 * mean) ** 2 else float(1 / spread)


def _moments(X: Matrix, weights: Floats, team: Team) -> tuple[float, float]:
    """The mean entry, and the mean squared distance of a row from it."""
    width, shares = X.shape[1], weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        if sp.issparse(X):
            entry_shares, values = shares.repeat(np.diff(X.indptr)), X.data.astype(np.float64, copy=False)
            mean = (entry_shares * values).sum() / width
            zeros = (shares * (width - np.diff(X.indptr))).sum()
            spread = (entry_shares * (values - mean) ** 2).sum() + zeros * mean**2
        else:
            mean = np.einsum("i,ij->", shares, X) / width
            spread = (shares * squared_distances(X, mean, team)).sum()
    return mean, spread


def _own_moments(seat: Seat, weights: Floats) -> tuple[float, ...]:
    return (weights.sum(), *_moments(seat.X, weights, seat.team)) if weights.any() else (0.0, 0.0, 0.0)


def _pooled_moments(crew: Crew, weights: Floats) -> tuple[float, float]:
    totals, means, spreads = np.array(
        surviving(lambda: crew.ask(_own_moments, [(weights[run],) for run in crew.runs]))
    ).T
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.average(means, weights=totals)
        return mean, np.average(spreads + crew.shape[1] * (means - mean) ** 2, weights=totals)


def _on_gpu(X: Any, kernel: AnyKernel, rows: Ints | None, team: Team, name: str) -> Operator | None:
    """None for the linear kernel, whose solver forms no matrix of kernel values."""
    if not isinstance(kernel, Kernel) or isinstance(X, Crew):
        raise ValueError(f"device={name!r} needs a built-in kernel, and rows that are not on a cluster. Use 'cpu'.")
    if find_spec("torch") is None:
        raise ImportError(f'device={name!r} needs PyTorch. In widemargin\'s folder, run: pip install ".[gpu]"')
    from widemargin._kernels.device import DeviceKernel, device_named

    device = device_named(name)
    return None if kernel.name == "linear" else DeviceKernel(X if rows is None else X[rows], kernel, team, device)


def operator_for(
    X: Any, kernel: AnyKernel, rows: Ints | None, shift: bool, team: Team, device: str = "cpu"
) -> Operator:
    """The kernel matrix of these ``rows`` of X, or of them all."""
    if device != "cpu" and (operator := _on_gpu(X, kernel, rows, team, device)):
        return operator
    if isinstance(kernel, str):
        stored = StoredKernel(X, team)
        return stored if rows is None else Subset(stored, rows)
    if isinstance(X, Crew) and isinstance(kernel, Kernel):
        return ClusterKernel(X, kernel, rows, shift, team)
    X = X if rows is None else take_objects(X, rows)
    if not isinstance(kernel, Kernel):
        return supplied_operator(X, kernel, team)
    return LinearKernel(X, team, shift) if kernel.name == "linear" else ComputedKernel(X, kernel, team, lattice=True)


def assemble(
    X: Any,
    kernel: AnyKernel,
    operator: Operator,
    support: Ints,
    sums: Sums,
    intercepts: Floats,
    balanced: bool,
    tol: float,
) -> "KernelModel":
    """The model that was solved for on ``operator``, holding its own copy of the support vectors."""
    vectors: Any = None if isinstance(kernel, str) else take_objects(X, support)
    if isinstance(kernel, Kernel):
        vectors = (sp.csr_matrix(vectors) if sp.issparse(X) else vectors).astype(np.float64, copy=False)
    model = KernelModel(kernel, support.astype(np.int32), vectors, *sums, intercepts, balanced, min(tol, 1e-3) / 10)
    if isinstance(operator, (LinearKernel, ClusterKernel)) and operator.origin is not None:
        model.intercepts[:] -= model.expansion(Team(1))(operator.origin, Team(1))[0]
    return model


@dataclass(frozen=True, eq=False)
class KernelModel:
    """One or more scores of the form sum_j coefficient_j K(x, vector_j) + intercept.

    ``coefficients`` is in LIBSVM's layout: its row m gives the vectors from ``edges[s]`` to ``edges[s + 1]`` their
    weights in the score ``outputs[s, m]``.
    """

    kernel: AnyKernel
    support: Ints  # the vectors' places among the training rows
    vectors: Any  # float64 rows; objects for a callable kernel; None for a precomputed one
    coefficients: Floats
    edges: Ints
    outputs: Ints
    intercepts: Floats
    balanced: bool  # whether each score's coefficients sum to zero
    slack: float  # how much a score may change for the sake of speed

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def expansion(self, team: Team) -> Any:
        """The scores without their intercepts, as a function. It is prepared on first use, and never saved."""
        if "_expansion" not in vars(self):
            vars(self)["_expansion"] = self._prepare(team)
        return vars(self)["_expansion"]

    @property
    def sums(self) -> Sums:
        return Sums(self.coefficients, np.array(self.edges, np.int64), np.array(self.outputs, np.int64))

    def _prepare(self, team: Team) -> expansions.Expansion:
        sums = self.sums
        if isinstance(self.kernel, str):
            return expansions.PrecomputedExpansion(self.support, sums)
        if not isinstance(self.kernel, Kernel):
            return expansions.CallableExpansion(self.kernel, self.vectors, sums)
        if self.kernel.name == "linear":
            return expansions.LinearExpansion(self.vectors, sums, self.balanced)
        return expansions.ComputedExpansion(self.kernel, self.vectors, sums, self.slack, team)

    def scores(self, X: Any, team: Team, then: Callable[[Floats], Array] = np.asarray) -> Array:
        """``then`` of the (rows, outputs) scores, taken in batches so that the memory stays bounded."""
        expansion, count = self.expansion(team), count_objects(X)

        def batch(rows: Any) -> Array:
            scores = expansion(rows, team)
            scores += self.intercepts
            if not np.isfinite(scores).all():
                raise ValueError("X holds values so large that the scores overflow float64. Scale it as in training.")
            return then(scores)

        builtin = not callable(self.kernel)
        width = X.shape[1] if builtin and (not sp.issparse(X) or getattr(expansion, "densifies", False)) else 0
        step = max(12, (1 << 21) // (2 * len(self.intercepts) + width // 2 + 32))
        if count <= step:
            return batch(X)
        cuts = range(0, count, step)
        pieces = (
            X[at : at + step] if builtin else take_objects(X, np.arange(at, min(at + step, count))) for at in cuts
        )
        return np.concatenate([batch(piece) for piece in pieces])
