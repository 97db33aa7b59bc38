"""A numba SIMD type of 32 float32 lanes, with which scalar code processes 32 independent inputs.

Loops over small matrices are too short for LLVM to auto-vectorize. With one matrix in each lane, ``a * b``
is always a vector instruction, which LLVM splits to fit the CPU's registers. Only `shift_lanes`
crosses lanes; any other result does not depend on the other lanes.

Inside a kernel, `view_as_lanes` and `allocate_lanes` return arrays of this type. Their items support
``+ - * /`` with each other and with scalars, `math.sqrt`, `math.copysign` and `maximum`.

This module uses numba internals, so pyproject.toml has an upper bound on numba's version.
numba's cache does not track this file: after a change here, delete ``__pycache__``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES = 32
CACHE_LINE_BYTES = 64  # A vector that crosses a cache line boundary takes twice as long to load.

type LaneArray = Any  # exists only in compiled code

_ITEM_BYTES = 4 * LANES
_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    pass


_lanes_type = _LanesType("Lanes")
register_model(_LanesType)(
    lambda manager, value_type: models.PrimitiveModel(manager, value_type, _VECTOR_TYPE)
)


def allocate_aligned(*shape: int) -> NDArray[np.float32]:
    """Return an uninitialized array of shape ``(*shape, LANES)`` that starts on a cache line."""
    byte_count = math.prod(shape) * _ITEM_BYTES
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray((*shape, LANES), np.float32, buffer, -buffer.ctypes.data % CACHE_LINE_BYTES)


@intrinsic
def view_as_lanes(_: Any, array: Any) -> Any:
    """View a contiguous float32 array of shape ``(*shape, LANES)`` as lanes of that shape."""
    if (array.dtype, array.layout) != (types.float32, "C"):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        source_array = context.make_array(array)(context, builder, arguments[0])
        shape = cgutils.unpack_tuple(builder, source_array.shape)[:-1]
        return _emit_array_header(context, builder, source_array.data, source_array.meminfo, shape)

    return _get_array_type(array.ndim - 1)(array), generate_code


@intrinsic
def allocate_lanes(_: Any, shape: Any) -> Any:
    """Return an uninitialized array of lanes, given its shape as a tuple."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, arguments[0])
        byte_count = cgutils.intp_t(_ITEM_BYTES)
        for length in lengths:
            byte_count = builder.mul(byte_count, length)
        meminfo = context.nrt.meminfo_alloc_aligned(builder, byte_count, CACHE_LINE_BYTES)
        data_pointer = context.nrt.meminfo_data(builder, meminfo)
        return _emit_array_header(context, builder, data_pointer, meminfo, lengths)

    return _get_array_type(len(shape))(types.UniTuple(types.intp, len(shape))), generate_code


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return lanes that all hold one value."""
    return _lanes_type(scalar), lambda context, builder, _, args: _cast_to_vector(
        context, builder, args[0], scalar
    )


@intrinsic(prefer_literal=True)
def shift_lanes(_: Any, lanes: Any, offset: Any) -> Any:
    """Move each value to the lane whose index is higher by the constant `offset`, and fill with zeros."""
    source_lanes = [
        lane if 0 <= lane < LANES else LANES
        for lane in range(-offset.literal_value, LANES - offset.literal_value)
    ]
    shuffle_mask = ir.VectorType(cgutils.int32_t, LANES)(source_lanes)
    return _lanes_type(lanes, offset), lambda _, builder, __, args: builder.shuffle_vector(
        args[0], _VECTOR_TYPE(None), shuffle_mask
    )


def maximum(left_operand: Any, right_operand: Any) -> Any:
    """Return the larger value in each lane."""
    raise TypeError("`maximum` can only be called in compiled code.")


def _get_array_type(ndim: int) -> Any:
    return types.Array(_lanes_type, ndim, "C", aligned=False)


def _emit_array_header(context: Any, builder: Any, data_pointer: Any, meminfo: Any, shape: list[Any]) -> Any:
    """Emit the header of a contiguous array of lanes."""
    strides = [cgutils.intp_t(_ITEM_BYTES)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(_get_array_type(len(shape)))(context, builder)
    data_pointer = builder.bitcast(data_pointer, array.data.type)
    context.populate_array(
        array, data=data_pointer, shape=shape, strides=strides, itemsize=strides[-1], meminfo=meminfo
    )
    return array._getvalue()


def _cast_to_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _lanes_type:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    single_lane_vector = builder.insert_element(_VECTOR_TYPE(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(
        single_lane_vector, single_lane_vector, ir.VectorType(cgutils.int32_t, LANES)(None)
    )


def _register_operation(function: Callable, emit_operation: Callable, arity: int = 2) -> None:
    """Register `function` for lane operands. One operand of a binary function may be a scalar."""

    def infer_result_type(left_operand: Any, right_operand: Any = None) -> Any:
        return _lanes_type if _lanes_type in (left_operand, right_operand) else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        return emit_operation(builder, *(_cast_to_vector(context, builder, *operand) for operand in operands))

    type_callable(function)(lambda _: infer_result_type)
    binary_signatures = [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]
    for operand_types in binary_signatures if arity == 2 else [(_LanesType,)]:
        lower_builtin(function, *operand_types)(generate_code)


def _make_instruction_emitter(instruction_name: str) -> Callable[..., Any]:
    # "contract" lets a product and a sum fuse; nothing is reordered.
    return lambda builder, *operands: getattr(builder, instruction_name)(*operands, flags=("contract",))


def _make_intrinsic_emitter(intrinsic_name: str) -> Callable[..., Any]:
    def emit_operation(builder: Any, *operands: Any) -> Any:
        function_type = ir.FunctionType(_VECTOR_TYPE, [_VECTOR_TYPE] * len(operands))
        function = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.{intrinsic_name}.v{LANES}f32"
        )
        return builder.call(function, operands)

    return emit_operation


for _operator_name in "add", "sub", "mul":
    for _operator in getattr(operator, _operator_name), getattr(operator, f"i{_operator_name}"):
        _register_operation(_operator, _make_instruction_emitter(f"f{_operator_name}"))
_register_operation(operator.truediv, _make_instruction_emitter("fdiv"))
_register_operation(operator.neg, _make_instruction_emitter("fneg"), arity=1)
_register_operation(math.sqrt, _make_intrinsic_emitter("sqrt"), arity=1)
_register_operation(math.copysign, _make_intrinsic_emitter("copysign"))
# Unlike llvm.maxnum, which handles NaN in either operand, this is a single x86 instruction.
_register_operation(
    maximum, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right)
)
