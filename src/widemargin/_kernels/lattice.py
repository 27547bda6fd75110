"""Products of rows whose entries are small whole multiples of one step, as pixels, counts and 0/1 features are.

A 32-bit word holds 32 features as bits or 4 as bytes, and an instruction or three multiply a vector of words. The
sums are whole numbers, and so exact: float64 values cost little more than float32 ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from widemargin._compute.arrays import Floats, Ints, Matrix
from widemargin._compute.jit import inner, jit
from widemargin._compute.matrices import entries
from widemargin._compute.simd import FEATURES, STACK, VECTOR_BYTES, Emitter, Vector
from widemargin._compute.threads import Team
from widemargin._kernels.dense import PACK_ROWS, PANEL_VECTORS, DenseColumns, RegisterTile, interleave

PANEL_WIDTH = PANEL_VECTORS * VECTOR_BYTES // 4
MOST_FEATURES = 16_000  # twice a product of bytes must fit 31 bits
# The cycles that a vector of words takes, as bits (True) and as bytes. Bytes need x86's dot-product instruction.
CYCLES = {
    True: 0.8 if "+avx512vpopcntdq" in FEATURES else 3.5,
    False: 0.5 if ("+avx512vnni" if VECTOR_BYTES == 64 else "+avxvnni") in FEATURES else math.inf,
}


class BitRows(NamedTuple):
    """``squares`` and ``sums`` are of each row's multiples of ``step``."""

    words: Ints
    squares: Ints
    sums: Ints
    step: float
    radial: bool  # whether the link takes distances, and not products


class ByteRows(NamedTuple):
    words: Ints
    squares: Ints
    sums: Ints
    step: float
    radial: bool


def words_for(features: int, bits: bool) -> int:
    return -(-features // (32 if bits else 4))


class Lattice(NamedTuple):
    """The multiples of ``step`` by 0 and 1 (``bits``), or by 0 to 255. An entry may miss one by the share ``slack``."""

    step: float
    bits: bool
    slack: float


@inner(inline=True)
def _level(value: float, lattice: Lattice) -> tuple[np.int32, bool]:
    """The nearest multiple, and whether the value is close enough to it."""
    level, top = np.rint(value * (1 / lattice.step)), 1.0 if lattice.bits else 255.0
    level = level if level > 0 else 0.0
    level = level if level < top else top
    return np.int32(level), abs(value - level * lattice.step) <= lattice.slack * value


@jit
def _encode(
    values: Floats, features: Ints, starts: Ints, lattice: Lattice, line: Ints, out: Ints, squares: Ints, sums: Ints
) -> bool:
    """Write rows of ``matrices.entries`` to the bytes ``out``. Return whether all were on the lattice.

    For bits, ``line`` has a byte for each feature that a row of ``out`` has room for.
    """
    eights = line.view(np.uint64)
    for row in range(len(out)):
        target, source, exact = line if lattice.bits else out[row], values[starts[row] : starts[row + 1]], True
        for k in range(0 if len(features) else len(source), len(target)):
            target[k] = 0
        if len(features):
            for k in range(len(source)):
                target[features[starts[row] + k]], close = _level(source[k], lattice)
                exact &= close
        else:
            for k in range(len(source)):
                target[k], close = _level(source[k], lattice)
                exact &= close
        if not exact:
            return False
        square = total = np.int32(0)
        for k in range(len(target)):
            square, total = np.int32(square + np.int32(target[k]) * np.int32(target[k])), np.int32(total + target[k])
        squares[row], sums[row] = square, total
        for k in range(len(eights)):  # the product gathers the low bits of eight bytes in its top one
            out[row, k] = eights[k] * np.uint64(0x0102040810204080) >> np.uint64(56)
    return True


def encode(X: Matrix, lattice: Lattice, radial: bool, team: Team) -> BitRows | ByteRows | None:
    """None if some entry is off the lattice."""
    (count, width), (values, features, starts) = X.shape, entries(X)
    words, (squares, sums) = np.empty((count, words_for(width, lattice.bits)), np.int32), np.empty((2, count), np.int32)

    def some(first: int, last: int) -> bool:
        line, own = np.empty(32 * words.shape[1] * lattice.bits, np.uint8), slice(first, last)
        out = words[own].view(np.uint8), squares[own], sums[own]
        return _encode(values, features, starts[first : last + 1], lattice, line, *out)

    # The first rows show most data to be off the lattice, before any thread is started.
    if (count > 255 and not some(0, 16)) or not all(team.split(some, count, 20 + len(values) / count / 2)):
        return None
    return (BitRows if lattice.bits else ByteRows)(words, squares, sums, lattice.step, radial)


@jit
def pack(rows: BitRows | ByteRows, signed: bool, index: Ints, columns: DenseColumns, lines: Ints) -> None:
    """The instruction takes one side's bytes as ``signed``, so those are stored less 128."""
    depth, flip = rows.words.shape[1], np.int32(-0x7F7F7F80 * signed)
    for slot in range(0, len(columns.offsets), PACK_ROWS):
        for r in range(PACK_ROWS):
            row = index[min(slot + r, len(index) - 1)]
            columns.offsets[slot + r] = -rows.squares[row] if rows.radial else 0
            source, line = rows.words[row], lines[r * depth :]
            for k in range(depth):
                line[k] = source[k] ^ flip
        interleave(lines, depth, columns.panels, slot, PANEL_WIDTH)


def _multiplier(bits: bool) -> Any:
    """An intrinsic that writes one register tile: (2 u.v + ``offsets`` + ``base``) x ``factor`` + ``plus``."""

    @intrinsic
    def multiply(
        _: Any, tile: Any, lines: Any, offsets: Any, panel: Any, base: Any, sizes: Any, factor: Any, plus: Any
    ) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            whole, out = Emitter(context, builder, Vector(types.int32)), Emitter(context, builder, Vector(tile.dtype))
            cells = RegisterTile(whole, signature, args, "tile", "lines", "offsets", "panel", "base")
            (depth, stride), n = cgutils.unpack_tuple(builder, args[5]), whole.vector.lanes
            scale, shift = out.widen(args[6], factor), out.widen(args[7], plus)

            def step(u: Any, v: Any, total: Any) -> Any:
                if bits:
                    return builder.add(total, _call(builder, f"llvm.ctpop.v{n}i32", builder.and_(u, v)))
                return _call(builder, f"llvm.x86.avx512.vpdpbusd.{8 * VECTOR_BYTES}", total, u, v)

            for (r, c), value in cells.run(depth, depth, lambda r, c: whole.constant(0), step).items():
                own = builder.add(cells.entry("offsets", 0, 0, r), whole.load(cells.address("base", 0, 0, c * n)))
                value = builder.add(builder.add(value, value), own)
                for lane in range(0, n, out.vector.lanes):
                    picked = list(range(lane, lane + out.vector.lanes))
                    part = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), len(picked))(picked))
                    result = out.fma(builder.sitofp(part, out.type), scale, shift)
                    out.store(result, cells.address("tile", stride, r, c * n + lane))

        return types.void(tile, lines, offsets, panel, base, types.UniTuple(types.intp, 2), factor, plus), emit

    return multiply


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def products(bits: bool) -> Any:
    """The lattice form of ``tiles.products``."""
    multiply, lost = _multiplier(bits), 0 if bits else 2 * 128  # from each multiple, by the columns' signed bytes

    def implementation(rows, index, formula, columns, first, count, work):  # type: ignore[no-untyped-def]
        depth, stride = rows.words.shape[1], work.tile.shape[1]
        offsets, lines = work.slots, work.slots[len(work.tile) :]
        if first == 0:  # the lines serve all later strips too
            for r in range(-(-len(index) // STACK) * STACK):
                row = index[min(r, len(index) - 1)]
                offsets[r] = lost * rows.sums[row] - (rows.squares[row] if rows.radial else 0)
                source, line = rows.words[row], lines[r * depth :]
                for k in range(depth):
                    line[k] = source[k]
        factor, plus = (formula.scale * rows.step) ** 2 / 2, 2 * formula.bias
        for c in range(0, count, PANEL_WIDTH):
            panel, base = columns.panels[(first + c) * depth :], columns.offsets[first + c :]
            for r in range(0, len(index), STACK):
                multiply(work.tile[r][c:], lines[r * depth :], offsets[r:], panel, base, (depth, stride), factor, plus)

    return implementation
