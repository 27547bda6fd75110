"""Explicit vectors of float32 or float64 for Numba. LLVM lowers them to AVX-512, AVX2, SSE or NEON.

A vector takes its precision from the array that it is loaded from, so one source serves both precisions.
Arithmetic mixes vectors and scalars freely. Offsets count elements from an array's start, whatever its
shape, and are not checked.

A "stack" is a vector from each of ``STACK`` rows of a matrix, handled as one. Its instructions come out interleaved,
which keeps the processor busier than one long chain of them after another does.
"""

import functools
import math
import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vec: TypeAlias = Any

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or platform.machine().lower() in ("aarch64", "arm64") else 16
STACK = 6


class Vector(types.Type):
    def __init__(self, dtype: Any, stacked: bool = False) -> None:
        self.dtype, self.stacked = dtype, stacked
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"{dtype}x{self.lanes}" + f"x{STACK}" * stacked)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        one = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(one, STACK) if vector.stacked else one)


class _Rows(list[Any]):
    """The vectors of a stack, while its instructions are being written."""


def _for_each_row(write: Callable[..., Any], *args: Any, **options: Any) -> Any:
    write = functools.partial(write, **options)
    if not any(isinstance(arg, _Rows) for arg in args):
        return write(*args)
    return _Rows(write(*(arg[r] if isinstance(arg, _Rows) else arg for arg in args)) for r in range(STACK))


class _Lockstep:
    """An LLVM builder that writes an instruction on a stack once for each of its rows."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def __getattr__(self, name: str) -> Any:
        return functools.partial(_for_each_row, getattr(self._builder, name))


class Emitter:
    """Writes LLVM instructions on vectors of one type."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.plain, self.builder, self.vector = context, builder, _Lockstep(builder), vector
        self.type = context.get_value_type(Vector(vector.dtype))
        self.bits = vector.dtype.bitwidth
        self.integers = ir.VectorType(ir.IntType(self.bits), vector.lanes)

    def constant(self, value: float) -> Any:
        return ir.Constant(self.type, [value] * self.vector.lanes)

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(ir.Constant(self.type, ir.Undefined), scalar, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self.vector.lanes), None)
        return self.builder.shuffle_vector(first, first, zeros)

    def row_pointers(self, array: Any, kind: Any, offset: Any, stride: Any, rows: Any) -> Any:
        """Into ``STACK`` rows, of which those past ``rows`` repeat the last."""
        builder, last = self.builder, self.builder.sub(rows, rows.type(1))
        places = (builder.select(builder.icmp_signed("<", last, r), last, r) for r in map(rows.type, range(STACK)))
        return self.pointer(array, kind, builder.add(offset, builder.mul(_Rows(places), stride)))

    def total(self, value: Any) -> Any:
        return self.call("vector.reduce.fadd", self.type.element(0.0), value, scalar=True)

    def widen(self, value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector):
            return _Rows(cgutils.unpack_tuple(self.plain, value)) if kind.stacked else value
        return self.splat(self.context.cast(self.plain, value, kind, self.vector.dtype))

    def pointer(self, array: Any, kind: Any, offset: Any) -> Any:
        start = self.context.make_array(kind)(self.context, self.plain, array).data
        return _for_each_row(lambda each: self.plain.gep(start, [each]), offset)

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.type.as_pointer()), align=self.bits // 8)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, self.type.as_pointer()), align=self.bits // 8)

    def call(self, name: str, *args: Any, scalar: bool = False) -> Any:
        kinds = [self.type if isinstance(arg, _Rows) else arg.type for arg in args]
        kind = ir.FunctionType(self.type.element if scalar else self.type, kinds)
        name = f"llvm.{name}.v{self.vector.lanes}f{self.bits}"
        function = cgutils.get_or_insert_function(self.plain.module, kind, name)
        flags = ("nnan", "reassoc", "nsz") if scalar else ()
        return _for_each_row(lambda *row: self.plain.call(function, row, fastmath=flags), *args)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.call("fmuladd", a, b, c)

    def where_greater(self, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), then, otherwise)

    def maximum(self, a: Any, b: Any) -> Any:
        return self.where_greater(a, b, a, b)

    def minimum(self, a: Any, b: Any) -> Any:
        return self.where_greater(b, a, a, b)

    def _power_parts(self, x: Any) -> tuple[Any, Any, Any]:
        """(n, f, q) with 2**x = 2**n (1 + f q), for x up to about 100; n is in the exponent's bits.

        NaN counts as very negative.
        """
        builder = self.builder
        # The floors keep a result, and its product with any ordinary coefficient, clear of slow subnormals.
        mantissa, floor, degree = (23, -60.0, 5) if self.bits == 32 else (52, -900.0, 10)
        x = self.maximum(x, self.constant(floor))
        magic = self.constant(1.5 * 2**mantissa)  # adding it leaves n in the low bits
        shifted = builder.fadd(x, magic)
        fraction = builder.fsub(x, builder.fsub(shifted, magic))
        coefficients = _exp2_coefficients(degree)
        quotient = self.constant(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            quotient = self.fma(quotient, fraction, self.constant(coefficient))
        shift = ir.Constant(self.integers, [mantissa] * self.vector.lanes)
        return builder.shl(builder.bitcast(shifted, self.integers), shift), fraction, quotient

    def _scaled(self, value: Any, exponent: Any) -> Any:
        return self.builder.bitcast(self.builder.add(self.builder.bitcast(value, self.integers), exponent), self.type)

    def exp2(self, x: Any) -> Any:
        exponent, fraction, quotient = self._power_parts(x)
        value = self._scaled(self.fma(fraction, quotient, self.constant(1.0)), exponent)
        # In float64, rows that are far apart have nothing at all to do with each other, so exact ties stay exact.
        return value if self.bits == 32 else self.where_greater(x, self.constant(-900.0), value, self.constant(0.0))

    def tanh(self, x: Any) -> Any:
        builder = self.builder
        exponent = self.minimum(builder.fmul(x, self.constant(2 / math.log(2))), self.constant(60.0))
        exponent, fraction, quotient = self._power_parts(exponent)
        power = self._scaled(self.constant(1.0), exponent)
        # exp(2x) - 1, without cancellation near zero
        rise = self.fma(builder.fmul(power, fraction), quotient, builder.fsub(power, self.constant(1.0)))
        return builder.fdiv(rise, builder.fadd(rise, self.constant(2.0)))


def _exp2_coefficients(degree: int) -> list[float]:
    """A near-minimax polynomial for (2**f - 1) / f on [-1/2, 1/2], lowest power first.

    It is the Taylor series with its high Chebyshev terms dropped, which loses less to rounding than a fit.
    """
    taylor = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    tail = taylor.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5])
    tail.coef[: degree + 1] = 0
    return list(map(float, (taylor - tail.convert(kind=np.polynomial.Polynomial)).coef[: degree + 1]))


def _elementwise(function: Callable[..., Any], emit: Callable[..., Any], *arguments: Any) -> None:
    """Teach Numba ``function`` for any mix of vectors and scalars; ``emit`` takes an Emitter and vectors."""

    def result(*kinds: Any) -> Any:
        vectors = [kind for kind in kinds if isinstance(kind, Vector)]
        numeric = all(isinstance(kind, Vector | types.Number) for kind in kinds)
        alike = len({vector.dtype for vector in vectors}) == 1
        return max(vectors, key=lambda vector: vector.stacked) if numeric and alike else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, signature.return_type)
        value = emit(emitter, *map(emitter.widen, args, signature.args))
        return cgutils.pack_array(builder, value) if signature.return_type.stacked else value

    typers = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
        4: lambda a, b, c, d: result(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[len(arguments[0])])
    for kinds in arguments:
        lower_builtin(function, *kinds)(lower)


def _lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a documented name stand for the Emitter's method of that name."""
    _elementwise(function, getattr(Emitter, function.__name__), [types.Any] * function.__code__.co_argcount)
    return function


@_lanewise
def fma(a: Vec, b: Vec, c: Vec) -> Vec:
    """a * b + c."""


@_lanewise
def where_greater(a: Vec, b: Vec, then: Vec, otherwise: Vec) -> Vec:
    """``then`` in the lanes where a > b, ``otherwise`` in the rest."""


@_lanewise
def maximum(a: Vec, b: Vec) -> Vec:
    """The larger in each lane; ``b`` where either is NaN."""


@_lanewise
def minimum(a: Vec, b: Vec) -> Vec:
    """The smaller in each lane; ``b`` where either is NaN."""


@_lanewise
def exp2(x: Vec) -> Vec:
    """2**x, for x up to 100. It bottoms out at 2**-60 in float32, and is 0 below 2**-900 in float64."""


@_lanewise
def tanh(x: Vec) -> Vec:
    """The hyperbolic tangent."""


def _arithmetic(function: Callable[..., Any], instruction: str) -> None:
    def emit(emitter: Emitter, a: Any, b: Any) -> Any:
        return getattr(emitter.builder, instruction)(a, b)

    _elementwise(function, emit, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements fill a vector, as a compile-time constant."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).lanes)


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Any:
    """``value`` in every lane, in the array's precision."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Emitter(context, builder, vector).widen(args[1], signature.args[1])

    return vector(array, types.unliteral(value)), emit


@intrinsic
def iota(_: Any, array: Any) -> Any:
    """0, 1, 2, ... in the array's precision."""
    vector = Vector(array.dtype)
    values = [float(lane) for lane in range(vector.lanes)]
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), values)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, vector)
        return emitter.load(emitter.pointer(args[0], array, args[1]))

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emitter = Emitter(context, builder, value)
        emitter.store(args[2], emitter.pointer(args[0], array, args[1]))

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def largest(_: Any, value: Any) -> Any:
    """The largest lane. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Emitter(context, builder, value).call("vector.reduce.fmax", args[0], scalar=True)

    return value.dtype(value), emit


@intrinsic
def load_stack(_: Any, array: Any, offset: Any, stride: Any, rows: Any) -> Any:
    """A vector from each of ``rows`` rows. If those are too few for a stack, the last is repeated."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, Vector(array.dtype))
        return cgutils.pack_array(builder, emitter.load(emitter.row_pointers(args[0], array, *args[1:])))

    return Vector(array.dtype, stacked=True)(array, types.intp, types.intp, types.intp), emit


@intrinsic
def store_stack(_: Any, array: Any, offset: Any, stride: Any, rows: Any, stack: Any) -> Any:
    """The reverse of ``load_stack``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emitter = Emitter(context, builder, Vector(array.dtype))
        emitter.store(emitter.widen(args[4], stack), emitter.row_pointers(args[0], array, *args[1:4]))

    return types.void(array, types.intp, types.intp, types.intp, Vector(array.dtype, stacked=True)), emit


@intrinsic
def splat_stack(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """An element from each of ``STACK`` rows, in every lane of that row's vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, Vector(array.dtype))
        pointers = emitter.row_pointers(args[0], array, args[1], args[2], args[2].type(STACK))
        return cgutils.pack_array(builder, emitter.splat(emitter.builder.load(pointers)))

    return Vector(array.dtype, stacked=True)(array, types.intp, types.intp), emit


@intrinsic
def stacked(_: Any, value: Any) -> Any:
    """A stack with this vector in every row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[0]] * STACK)

    return Vector(value.dtype, stacked=True)(value), emit


@intrinsic
def totals(_: Any, stack: Any) -> Any:
    """The sum of the lanes in each of a stack's rows."""
    result = types.UniTuple(stack.dtype, STACK)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emitter = Emitter(context, builder, Vector(stack.dtype))
        return context.make_tuple(builder, result, emitter.total(emitter.widen(args[0], stack)))

    return result(stack), emit
