"""Estimators as JSON and arrays, and back. Nothing is built but plain data and the classes listed here.

JSON's own values stand for themselves. Anything else is an object with one key, which names its kind.
"""

import dataclasses
import enum
import functools
import math
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin._compute.arrays import Array

_MODULES = {
    "_estimators.kernel_classifiers": "SVC NuSVC",
    "_estimators.kernel_regressors": "SVR NuSVR",
    "_estimators.linear": "LinearSVC LinearSVR",
    "_estimators.one_class": "OneClassSVM",
    "_estimators.pegasos": "PegasosClassifier PegasosRegressor",
    "_estimators.search": "SVCCV SVRCV",
    "_estimators.structured_svm": "StructuredSVM",
    "_files.tables.columns": "Number Date Category Text Indexed",
    "_files.tables.model": "TableModel",
    "_kernels.formula": "Kernel",
    "_learning.kernel_model": "KernelModel",
    "_learning.linear": "LinearFit",
    "_learning.structures.chain": "Chain ChainLayout",
    "_learning.structures.label_sets": "MultiLabel LabelSetLayout",
    "_learning.structures.tree": "DependencyTree TemplateTreeLayout ArrayTreeLayout",
    "_solvers.linear.pegasos": "Stream",
    "_solvers.monitor": "Status",
}
_HOMES = {name: f"widemargin.{module}" for module, names in _MODULES.items() for name in names.split()}
_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iu][248]|<f[248]|(<U|\|S)[1-9]\d{0,6}|<[Mm]8\[[a-zA-Z]{1,2}\]")
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SPARSE = {"csr_matrix": sp.csr_matrix, "csr_array": sp.csr_array}
_CODE = ("kernel", "structure")  # parameters that may be the user's own code, which is supplied again at load
_SPEED_UPS = ("_gradients",)  # state that grows with the training rows, and only makes a warm start faster
_ADVICE = ("cv", "scoring")  # parameters that only fitting needs; if they are code, their description is kept


class Missing(ValueError):
    """The file is sound, but needs the user's own code."""


def is_listed(value: Any) -> bool:
    return _HOMES.get(type(value).__name__) == type(value).__module__


def is_estimator(value: Any) -> bool:
    """Whether it is one of widemargin's own estimators."""
    return is_listed(value) and hasattr(value, "fit")


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._code: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if id(value) in self._code:
            return {"supplied": self._code[id(value)]}
        if is_listed(value):
            return {type(value).__name__: self._listed(value)}
        if type(value) in (list, range):
            return [self.encode(item) for item in value]
        if type(value) in _COLLECTIONS.values():
            return {type(value).__name__: self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"dict": self.encode([list(value), list(value.values())])}
        if isinstance(value, np.random.RandomState):
            return {"RandomState": self.encode(list(value.get_state()))}
        if isinstance(value, np.generic):
            return (
                self.encode(value.item()) if isinstance(value, np.str_) else {"scalar": [self._array(np.array(value))]}
            )
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": self.encode([value.data, np.ma.getmaskarray(value)])}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sp.issparse(value):
            kind, X = "csr_matrix" if sp.isspmatrix(value) else "csr_array", value.tocsr()
            return {kind: self.encode([X.data, X.indices, X.indptr, [int(size) for size in X.shape]])}
        raise TypeError(f"A model file holds only data, and cannot hold this {type(value).__name__}: {value!r:.80}")

    def _array(self, array: Array) -> Any:
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist())]}
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if not _DTYPE.fullmatch(array.dtype.str):
            raise TypeError(f"A model file cannot hold an array of {array.dtype}.")
        self.arrays.append(array)
        return {"array": [len(self.arrays) - 1, array.dtype.str, list(array.shape)]}

    def _listed(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {name: self.encode(item) for name, item in _check_fields(type(value), fields).items()}
        parameters = value.get_params(deep=False)
        for name in _CODE:
            if not (isinstance(code := parameters.get(name), str | None) or is_listed(code)):
                self._code[id(code)] = name
        fitted = {name: None if name in _SPEED_UPS else item for name, item in vars(value).items()}
        return {
            "parameters": {name: self._parameter(name, item) for name, item in parameters.items()},
            "fitted": {name: self.encode(item) for name, item in fitted.items() if name not in parameters},
        }

    def _parameter(self, name: str, value: Any) -> Any:
        described = name in _ADVICE and not isinstance(value, str | Integral | None)
        return self.encode(f"<{type(value).__name__}, not saved>" if described else value)


class Decoder:
    """Raises one of several built-in errors for a tree that ``Encoder`` did not make."""

    def __init__(self, read: Callable[[int], Array], supplied: Mapping[str, Any], check: Callable[[Any], None]):
        self._read, self._supplied, self._check = read, supplied, check

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, body),) = node.items()
        if kind in _HOMES:
            return self._listed(getattr(import_module(_HOMES[kind]), kind), body)
        body = self.decode(body) if isinstance(body, list) else body
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](body)
        if kind in _SPARSE:
            return _sparse(_SPARSE[kind], *body)
        match kind:
            case "float":
                return float(body)
            case "dict":
                return dict(zip(*body, strict=True))
            case "array":
                return self._array(*body)
            case "objects":
                return np.fromiter(body[1], object, len(body[1])).reshape(body[0])
            case "scalar":
                return body[0].reshape(())[()]
            case "masked":
                return np.ma.MaskedArray(body[0], mask=body[1].reshape(body[0].shape))
            case "RandomState":
                if not 0 <= body[2] <= 624:  # NumPy does not check this place in its state
                    raise ValueError("a random state is out of range")
                (random := np.random.RandomState()).set_state(tuple(body))
                return random
            case "supplied":
                if self._supplied[body] is None:
                    raise Missing(f"was trained with a {body} of your own. In Python, use load(path, {body}=...).")
                return self._supplied[body]
        raise ValueError(f"it holds an unknown kind of thing, {kind!r:.60}")

    def _array(self, number: int, dtype: str, shape: list[int]) -> Array:
        if not _DTYPE.fullmatch(dtype):
            raise ValueError(f"an array has the type {dtype!r:.60}")
        array = np.frombuffer(self._read(number), dtype)
        if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("an array of strings is not Unicode")
        return array.reshape(shape).astype(array.dtype.newbyteorder("="), copy=False)

    def _listed(self, kind: Any, body: Any) -> Any:
        if issubclass(kind, enum.Enum):
            return kind[body]
        if not hasattr(kind, "fit"):
            return kind(**_check_fields(kind, self._named(body)))
        estimator = kind(**self._named(body["parameters"]))
        for name, value in self._named(body["fitted"]).items():
            if hasattr(kind, name) or name in vars(estimator):
                raise ValueError(f"{name!r:.60} is not a fitted attribute")
            vars(estimator)[name] = value
        self._check(estimator)
        return estimator

    def _named(self, body: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(item) for name, item in body.items()}


def _sparse(kind: Any, data: Array, indices: Array, indptr: Array, shape: list[int]) -> Any:
    if not (data.dtype.kind in "biuf" and indices.dtype.kind == indptr.dtype.kind == "i" and len(shape) == 2):
        raise ValueError("a sparse matrix has the wrong types")
    if (indptr[1:] < indptr[:-1]).any():  # SciPy skips this check if the last is 0
        raise ValueError("a sparse matrix's rows are out of order")
    X = kind((data, indices, indptr), shape=tuple(shape))
    X.check_format(full_check=True)
    return X


_hints = functools.cache(typing.get_type_hints)


def _check_fields(kind: type, fields: dict[str, Any]) -> dict[str, Any]:
    for name, value in fields.items():
        if not conforms(value, _hints(kind)[name]):
            raise TypeError(f"{kind.__name__}.{name} cannot be {value!r:.60}")
    return fields


def conforms(value: Any, hint: Any) -> bool:
    """Whether a value is of an annotated type."""
    if type(value) is hint and hint is not int:
        return True
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in inner)
    if origin is typing.Literal:
        return isinstance(value, str) and value in inner
    if origin in (list, Sequence):
        return isinstance(value, origin) and all(conforms(item, inner[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(
            conforms(k, inner[0]) and conforms(v, inner[1]) for k, v in value.items()
        )
    if origin is int:
        return isinstance(value, Integral) and -(2**63) <= int(value) < 2**63
    if origin is Any or not isinstance(origin, type):
        return True
    return isinstance(value, {float: Real, bool: (bool, np.bool_)}.get(origin, origin))  # type: ignore[arg-type]
