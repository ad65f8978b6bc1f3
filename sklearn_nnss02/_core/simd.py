"""The few inner loops that numba cannot express, as portable LLVM vector code.

numba keeps no block of sums in registers, and has no shuffles. Nothing here checks bounds.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from sklearn_nnss02._core.processor import IS_X86, call_llvm, intrinsic

_FEATURES = vars(numba.config)["CPU_FEATURES"]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten() if IS_X86 else ""

VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# A tile's sums take three quarters of the registers: x86 has 16 before AVX-512, the rest have 32.
TILE_VECTORS = 3
TILE_ROWS = 4 if IS_X86 and VECTOR_BYTES < 64 else 8
SQUARE = 8

_INT = ir.IntType(32)


class _Array:
    """Emits vector loads and stores for a numba array whose last axis is contiguous."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data = builder, array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)
        self.real, self.bits = context.get_value_type(kind.dtype), kind.dtype.bitwidth

    def address(self, *indices: Any) -> Any:
        pointer = self.builder.bitcast(self.data, cgutils.voidptr_t)
        for index, stride in zip(indices, self.strides, strict=False):
            pointer = self.builder.gep(pointer, [self.builder.mul(index, stride)])
        return self.builder.bitcast(pointer, self.real.as_pointer())

    def load(self, row: Any, column: Any, mask: Any) -> Any:
        vector = ir.VectorType(self.real, mask.type.count)
        pointer = self.builder.bitcast(self.builder.gep(row, [column]), vector.as_pointer())
        name = f"llvm.masked.load.v{vector.count}f{self.bits}.p0"
        return call_llvm(self.builder, name, vector, pointer, _INT(1), mask, vector(None))

    def store(self, value: Any, row: Any, column: Any, mask: Any) -> None:
        pointer = self.builder.bitcast(self.builder.gep(row, [column]), value.type.as_pointer())
        name = f"llvm.masked.store.v{value.type.count}f{self.bits}.p0"
        call_llvm(self.builder, name, ir.VoidType(), value, pointer, _INT(1), mask)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return _shuffle(builder, vector, vector, [0] * lanes)


def _all(lanes: int) -> Any:
    return ir.VectorType(ir.IntType(1), lanes)([1] * lanes)


def _first(builder: Any, count: Any, lanes: int) -> Any:
    """Return a mask of the first `count` lanes."""
    ramp = ir.VectorType(_INT, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", ramp, _splat(builder, builder.trunc(count, _INT), lanes))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _add_product(builder: Any, total: Any, factor: Any, vector: Any) -> None:
    builder.store(_plus_product(builder, builder.load(total), factor, vector), total)


def _plus_product(builder: Any, total: Any, factor: Any, vector: Any) -> Any:
    """Return total + factor·vector. Either factor may be float32 in a float64 sum."""
    factor, vector = builder.fpext(factor, total.type.element), builder.fpext(vector, total.type)
    term = builder.fmul(_splat(builder, factor, vector.type.count), vector, flags=["contract"])
    return builder.fadd(total, term, flags=["contract"])


def _procedure(emit: Callable[..., None], *kinds: Any) -> tuple[Any, Callable[..., Any]]:
    """Return the signature and code generator of an intrinsic without a result."""
    kinds = tuple(types.intp if isinstance(kind, types.Integer) else kind for kind in kinds)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = (
            _Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(kinds, values, strict=True)
        )
        emit(builder, *arguments)
        return context.get_dummy_value()

    return types.void(*kinds), generate


def map_in_place(function: Callable[[Any, Any], Any], values: Any) -> Any:
    """Return the intrinsic that puts a flat array through the vector code that `function` emits."""

    def emit(builder: Any, values: _Array) -> None:
        lanes, length = 8 * VECTOR_BYTES // values.bits, values.shape[0]
        index, row = length.type, values.address()
        n_left = builder.and_(length, index(lanes - 1))
        n_whole = builder.sub(length, n_left)

        def replace(column: Any, mask: Any) -> None:
            values.store(function(builder, values.load(row, column, mask)), row, column, mask)

        with cgutils.for_range_slice(builder, index(0), n_whole, index(lanes)) as (column, _):
            replace(column, _all(lanes))
        with builder.if_then(cgutils.is_true(builder, n_left)):
            replace(n_whole, _first(builder, n_left, lanes))

    return _procedure(emit, values)


@intrinsic
def as_matrix(_: Any, flat: Any, start: Any, n_rows: Any, n_columns: Any) -> Any:
    """Return flat[start:] as a borrowed matrix: `reshape`, without its checks and its call."""
    kind = flat.copy(ndim=2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(flat)(context, builder, values[0])
        matrix, size = context.make_array(kind)(context, builder), source.itemsize
        data, strides = builder.gep(source.data, [values[1]]), [builder.mul(values[3], size), size]
        context.populate_array(
            matrix, data=data, shape=values[2:], strides=strides, itemsize=size, meminfo=None
        )
        return matrix._getvalue()

    return kind(flat, types.intp, types.intp, types.intp), generate


def product_tile(n_rows: int, n_vectors: int, is_narrow: bool = False) -> Any:
    """Make the routine that sets a tile of `out`, from (row, column), to bias + left @ right.

    A tile may overhang the last row. Its last vector moves left until it fits, since masked stores
    are slow on AMD; `is_narrow` masks it, for fewer columns than a vector has. An empty bias counts
    as zero.
    """

    def emit(builder: Any, *arguments: Any) -> None:
        left, right, bias, out, row, column = arguments
        lanes, index = 8 * VECTOR_BYTES // out.bits, row.type
        columns = [builder.add(column, index(j * lanes)) for j in range(n_vectors)]
        masks = [_first(builder, out.shape[1], lanes) if is_narrow else _all(lanes)] * n_vectors
        if not is_narrow:
            columns[-1] = _least(builder, columns[-1], builder.sub(out.shape[1], index(lanes)))
        # Rows past the end repeat the last one.
        last = builder.sub(out.shape[0], index(1))
        rows = [_least(builder, builder.add(row, index(i)), last) for i in range(n_rows)]
        sums: dict[tuple[int, int], Any] = {}
        for j, start in enumerate(columns):
            present = _first(builder, builder.sub(bias.shape[0], start), lanes)
            offset = bias.load(bias.address(), start, present)
            sums |= {(i, j): cgutils.alloca_once_value(builder, offset) for i in range(n_rows)}
        with cgutils.for_range(builder, right.shape[0]) as loop:
            source = right.address(loop.index)
            vectors = [right.load(source, *place) for place in zip(columns, masks, strict=True)]
            for i in range(n_rows):
                factor = builder.load(left.address(rows[i], loop.index))
                for j, vector in enumerate(vectors):
                    _add_product(builder, sums[i, j], factor, vector)
        for i, j in product(range(n_rows), range(n_vectors)):
            out.store(builder.load(sums[i, j]), out.address(rows[i]), columns[j], masks[j])

    @intrinsic
    def tile(_: Any, left: Any, right: Any, bias: Any, out: Any, row: Any, column: Any) -> Any:
        return _procedure(emit, left, right, bias, out, row, column)

    return tile


@intrinsic
def combine_rows(
    _: Any, factors: Any, indices: Any, start: Any, stop: Any, matrix: Any, out: Any, row: Any
) -> Any:
    """Add factors[k]·matrix[indices[k]] to out[row], for k from `start` to `stop`."""
    n_vectors = 4  # as many independent sums as an addition takes cycles

    def emit(builder: Any, *arguments: Any) -> None:
        factors, indices, start, stop, matrix, out, row = arguments
        lanes, index, width = 8 * VECTOR_BYTES // out.bits, row.type, out.shape[1]
        step = index(n_vectors * lanes)
        with cgutils.for_range_slice(builder, index(0), width, step) as (column, _):
            columns = [builder.add(column, index(j * lanes)) for j in range(n_vectors)]
            places = [(c, _first(builder, builder.sub(width, c), lanes)) for c in columns]
            target = out.address(row)
            sums = [cgutils.alloca_once_value(builder, out.load(target, *p)) for p in places]
            with cgutils.for_range(builder, stop, start) as loop:
                factor = builder.load(factors.address(loop.index))
                chosen = builder.zext(builder.load(indices.address(loop.index)), index)
                source = matrix.address(chosen)
                for total, place in zip(sums, places, strict=True):
                    _add_product(builder, total, factor, matrix.load(source, *place))
            for total, place in zip(sums, places, strict=True):
                out.store(builder.load(total), target, *place)

    return _procedure(emit, factors, indices, start, stop, matrix, out, row)


@intrinsic
def scatter_row(
    _: Any, factors: Any, indices: Any, start: Any, stop: Any, matrix: Any, row: Any, out: Any
) -> Any:
    """Add factors[k]·matrix[row] to out[indices[k]], for k from `start` to `stop`.

    To avoid masked stores, zeros are added to what follows a row, so `out` must be followed by
    `VECTOR_BYTES` that no other thread writes.
    """

    def emit(builder: Any, *arguments: Any) -> None:
        factors, indices, start, stop, matrix, row, out = arguments
        lanes, index, width = 8 * VECTOR_BYTES // out.bits, row.type, out.shape[1]
        with cgutils.for_range_slice(builder, index(0), width, index(lanes)) as (column, _):
            present = _first(builder, builder.sub(width, column), lanes)
            vector = matrix.load(matrix.address(row), column, present)
            with cgutils.for_range(builder, stop, start) as loop:
                factor = builder.load(factors.address(loop.index))
                target = out.address(builder.zext(builder.load(indices.address(loop.index)), index))
                total = out.load(target, column, _all(lanes))
                out.store(
                    _plus_product(builder, total, factor, vector), target, column, _all(lanes)
                )

    return _procedure(emit, factors, indices, start, stop, matrix, row, out)


@intrinsic
def transpose_square(_: Any, source: Any, target: Any, row: Any, column: Any) -> Any:
    """Copy the `SQUARE` rows and columns from source[row, column] to target[column, row]."""

    def emit(builder: Any, source: _Array, target: _Array, row: Any, column: Any) -> None:
        steps, mask, half = [row.type(i) for i in range(SQUARE)], _all(SQUARE), SQUARE // 2
        lines = [source.load(source.address(builder.add(row, i)), column, mask) for i in steps]
        zipped = [lane + side for lane in range(SQUARE) for side in (0, SQUARE)]
        for _ in range(half.bit_length()):  # log₂ perfect shuffles make a transposition
            lines = [
                _shuffle(builder, lines[i], lines[i + half], order)
                for i in range(half)
                for order in (zipped[:SQUARE], zipped[SQUARE:])
            ]
        for i, line in zip(steps, lines, strict=True):
            line = builder.fpext(line, ir.VectorType(target.real, SQUARE))
            target.store(line, target.address(builder.add(column, i)), row, mask)

    return _procedure(emit, source, target, row, column)
