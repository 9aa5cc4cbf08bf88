"""SIMD primitives: numpy arrays when interpreted, LLVM vectors under numba.

A core has too few weights for LLVM's loop vectoriser, which is profitable from about 64 elements.

A vector has `LANES` lanes of 32 bits, and supports abs, +, -, *, >>, &, ^, |, < and >=, with a
vector or a scalar as the right operand. A pair vector has `PAIRS` lanes, in the dtype of the matrix
that it was loaded from. Matrices must be C-contiguous. Bounds are not checked.
"""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 8
PAIRS = 2 * LANES


def fill(value: int) -> NDArray:
    return np.full(LANES, value, np.int32)


def load(matrix: NDArray, row: int, start: int) -> NDArray:
    return matrix[row, start : start + LANES].astype(np.int32)


def load_pairs(matrix: NDArray, row: int, start: int) -> NDArray:
    return matrix[row, start : start + PAIRS].copy()


def load_column(matrix: NDArray, start: int, column: int) -> NDArray:
    return matrix[start : start + LANES, column].astype(np.int32)


def store(matrix: NDArray, row: int, start: int, values: NDArray) -> None:
    matrix[row, start : start + len(values)] = values


def store_column(matrix: NDArray, start: int, column: int, values: NDArray) -> None:
    matrix[start : start + LANES, column] = values


def widen(pairs: NDArray) -> NDArray:
    return pairs.astype(np.int32)


def clip(values: NDArray, low: int, high: int) -> NDArray:
    return np.minimum(np.maximum(values, low), high)


def multiply_add_pairs(left: NDArray, right: NDArray) -> NDArray:
    """Multiply 16-bit lanes, and add each pair of adjacent products."""
    products = widen(left) * widen(right)
    return products[::2] + products[1::2]


def sum_lanes(vectors: tuple[NDArray, ...]) -> NDArray:
    """Return the horizontal sums of four vectors, as a four-lane vector for `store`."""
    return np.sum(vectors, axis=1)


def get_nonzero_mask(values: NDArray, count: int) -> int:
    """Return a bit mask of the nonzero lanes among the first `count`."""
    return sum(1 << lane for lane in range(count) if values[lane])


def count_set_bits(bits: int) -> int:
    return bits.bit_count()


def assume(condition: bool) -> None:
    """Declare an invariant to the optimiser, such as that an index is not negative."""
    if not condition:
        raise RuntimeError("the condition passed to assume() is false")


# The numba implementations of the functions above: a result type and an LLVM emitter for each.

_INT32 = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, count: int, bits: int = 32) -> None:
        self.shape = count, bits
        super().__init__(name=f"Vector({count} x int{bits})")


def _get_vector_type(count: int, bits: int = 32) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector_type: _Vector) -> None:
        super().__init__(manager, vector_type, _get_vector_type(*vector_type.shape))


def _emit_shuffle(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: Sequence[int]
) -> ir.Value:
    """Select `lanes` from the concatenation of `left` and `right`."""
    return builder.shuffle_vector(
        left, right, ir.Constant(_get_vector_type(len(lanes)), list(lanes))
    )


def _emit_resize(builder: ir.IRBuilder, values: ir.Value, bits: int = 32) -> ir.Value:
    convert = builder.sext if values.type.element.width < bits else builder.trunc
    return convert(values, _get_vector_type(values.type.count, bits))


def _emit_splat(builder: ir.IRBuilder, value: ir.Value, vector_type: ir.VectorType) -> ir.Value:
    """Broadcast a scalar to all lanes. A vector is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, vector_type.count), None)
    first = builder.insert_element(empty, value, _INT32(0))
    return _emit_resize(
        builder,
        _emit_shuffle(builder, first, empty, [0] * vector_type.count),
        vector_type.element.width,
    )


def _emit_address(
    context: BaseContext,
    builder: ir.IRBuilder,
    argument_types: tuple,
    matrix: ir.Value,
    *index: ir.Value,
) -> tuple:
    """Return a pointer to `matrix[index]`, and the row stride in elements."""
    array = context.make_array(argument_types[0])(context, builder, matrix)
    location = [
        context.cast(builder, i, argument_types[n], types.intp) for n, i in enumerate(index, 1)
    ]
    pointer = cgutils.get_item_pointer(context, builder, argument_types[0], array, location)
    return pointer, builder.extract_value(array.shape, 1)


def _emit_load(count: int, builder: ir.IRBuilder, pointer: ir.Value, _: ir.Value) -> ir.Value:
    vector_type = ir.VectorType(pointer.type.pointee, count)
    return builder.load(builder.bitcast(pointer, vector_type.as_pointer()), align=1)


def _emit_store(builder: ir.IRBuilder, pointer: ir.Value, _: ir.Value, values: ir.Value) -> None:
    values = _emit_resize(builder, values, pointer.type.pointee.width)
    builder.store(values, builder.bitcast(pointer, values.type.as_pointer()), align=1)


def _iterate_column(builder: ir.IRBuilder, pointer: ir.Value, stride: ir.Value) -> Iterator[tuple]:
    for lane in range(LANES):
        yield _INT32(lane), pointer
        pointer = builder.gep(pointer, [stride])


def _emit_load_column(builder: ir.IRBuilder, pointer: ir.Value, stride: ir.Value) -> ir.Value:
    values = ir.Constant(ir.VectorType(pointer.type.pointee, LANES), None)
    for lane, element in _iterate_column(builder, pointer, stride):
        values = builder.insert_element(values, builder.load(element), lane)
    return _emit_resize(builder, values)


def _emit_store_column(
    builder: ir.IRBuilder, pointer: ir.Value, stride: ir.Value, values: ir.Value
) -> None:
    values = _emit_resize(builder, values, pointer.type.pointee.width)
    for lane, element in _iterate_column(builder, pointer, stride):
        builder.store(builder.extract_element(values, lane), element)


def _emit_binary(
    instruction: str, builder: ir.IRBuilder, left: ir.Value, right: ir.Value
) -> ir.Value:
    """Emit a binary instruction, or a comparison whose lanes are 0 or 1."""
    right = _emit_splat(builder, right, left.type)
    if instruction.isidentifier():
        return getattr(builder, instruction)(left, right)
    return builder.zext(builder.icmp_signed(instruction, left, right), left.type)


def _emit_abs(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    zero = ir.Constant(values.type, None)
    return builder.select(builder.icmp_signed("<", values, zero), builder.sub(zero, values), values)


def _emit_clip(builder: ir.IRBuilder, values: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    for comparison, limit in (("<", low), (">", high)):
        limit = _emit_splat(builder, limit, values.type)
        values = builder.select(builder.icmp_signed(comparison, values, limit), limit, values)
    return values


def _emit_pairwise_add(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: Sequence[int], distance: int = 1
) -> ir.Value:
    partners = [lane + distance for lane in lanes]
    return builder.add(
        _emit_shuffle(builder, left, right, lanes), _emit_shuffle(builder, left, right, partners)
    )


def _emit_multiply_add_pairs(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    products = builder.mul(
        *(_emit_resize(builder, _emit_resize(builder, x, 16)) for x in (left, right))
    )
    return _emit_pairwise_add(builder, products, products, range(0, PAIRS, 2))


def _emit_sum_lanes(builder: ir.IRBuilder, vectors: ir.Value) -> ir.Value:
    # Shuffles across 128-bit halves are slow, so only the last step has one.
    add_pairs = partial(_emit_pairwise_add, builder, lanes=(0, 2, 8, 10, 4, 6, 12, 14))
    first, second, third, fourth = cgutils.unpack_tuple(builder, vectors)
    halves = add_pairs(add_pairs(first, second), add_pairs(third, fourth))
    return _emit_pairwise_add(builder, halves, halves, range(4), 4)


def _emit_nonzero_mask(builder: ir.IRBuilder, values: ir.Value, count: ir.Value) -> ir.Value:
    nonzero = builder.icmp_signed("!=", values, ir.Constant(values.type, None))
    bits = builder.zext(builder.bitcast(nonzero, ir.IntType(values.type.count)), count.type)
    one = count.type(1)
    return builder.and_(bits, builder.sub(builder.shl(one, count), one))


def _register_intrinsic(
    function: Callable,
    argument_types: tuple,
    result: types.Type | Callable[..., types.Type],
    emit: Callable,
) -> None:
    """Compile `function` for `argument_types` as `emit(builder, *arguments)`.

    `result` is a type, or a function of the first argument's type. A matrix and its two indices
    are passed to `emit` as a pointer and a stride.
    """

    def typer(*actual_types: types.Type) -> types.Type | None:
        if len(actual_types) != len(argument_types) or not all(
            map(isinstance, actual_types, argument_types, strict=True)
        ):
            return None
        return result if isinstance(result, types.Type) else result(actual_types[0])

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: tuple
    ) -> ir.Value:
        if argument_types[0] is types.Array:
            location = _emit_address(context, builder, signature.args, *arguments[:3])
            arguments = (*location, *arguments[3:])
        # Loops over lanes are short: unrolling them costs more than it saves.
        builder.function.attributes.add("optsize")
        value = emit(builder, *arguments)
        return context.get_dummy_value() if result is types.none else value

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *argument_types)(lower)


_LANE_VECTOR, _INTEGER = _Vector(LANES), types.Integer
_LOCATION = types.Array, _INTEGER, _INTEGER
_register_intrinsic(
    fill, (_INTEGER,), _LANE_VECTOR, partial(_emit_splat, vector_type=_get_vector_type(LANES))
)
_register_intrinsic(
    load,
    _LOCATION,
    _LANE_VECTOR,
    lambda b, *location: _emit_resize(b, _emit_load(LANES, b, *location)),
)
_register_intrinsic(
    load_pairs, _LOCATION, lambda t: _Vector(PAIRS, t.dtype.bitwidth), partial(_emit_load, PAIRS)
)
_register_intrinsic(load_column, _LOCATION, _LANE_VECTOR, _emit_load_column)
_register_intrinsic(store, (*_LOCATION, _Vector), types.none, _emit_store)
_register_intrinsic(store_column, (*_LOCATION, _Vector), types.none, _emit_store_column)
_register_intrinsic(abs, (_Vector,), _LANE_VECTOR, _emit_abs)
_register_intrinsic(widen, (_Vector,), _Vector(PAIRS), _emit_resize)
_register_intrinsic(clip, (_Vector, _INTEGER, _INTEGER), lambda values: values, _emit_clip)
_register_intrinsic(multiply_add_pairs, (_Vector, _Vector), _LANE_VECTOR, _emit_multiply_add_pairs)
_register_intrinsic(sum_lanes, (types.UniTuple,), _Vector(4), _emit_sum_lanes)
_register_intrinsic(get_nonzero_mask, (_Vector, _INTEGER), types.intp, _emit_nonzero_mask)
_register_intrinsic(count_set_bits, (_INTEGER,), types.intp, lambda b, bits: b.ctpop(bits))
_register_intrinsic(assume, (types.Boolean,), types.none, lambda b, condition: b.assume(condition))
_INSTRUCTIONS: dict[Callable, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.rshift: "ashr",
    operator.and_: "and_",
    operator.xor: "xor",
    operator.or_: "or_",
    operator.lt: "<",
    operator.ge: ">=",
}
for _operator, _instruction in _INSTRUCTIONS.items():
    for _right in (_Vector, _INTEGER):
        _register_intrinsic(
            _operator, (_Vector, _right), lambda left: left, partial(_emit_binary, _instruction)
        )
