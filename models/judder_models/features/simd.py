"""A SIMD vector of eight float64 values, for loops that are too short for numba to vectorise.

It is an LLVM vector, which compiles for any processor. `+`, `-`, `*` and `/` operate on each lane.
The intrinsics can be called only from kernels, and do not check bounds. An array argument must be
contiguous float64, and is indexed as if it were flat.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANE_COUNT = 8
VECTOR_TYPE = ir.VectorType(ir.DoubleType(), LANE_COUNT)
# Numba supplies an intrinsic's first argument, the typing context, so callers omit it.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_extending: Any = extending  # The type hints omit the low-level extension API.


class _VectorType(types.Type):
    """The numba type of the SIMD vector."""

    def __init__(self) -> None:
        super().__init__(name="float64x8")


_VECTOR = _VectorType()
_extending.register_model(_VectorType)(
    lambda manager, numba_type: _extending.models.PrimitiveModel(manager, numba_type, VECTOR_TYPE)
)


def _register_operator(function: Any, instruction: str) -> None:
    """Implement the binary operator `function` for vectors by the LLVM `instruction`."""

    def infer_result_type(left: Any, right: Any) -> Any:
        return _VECTOR if left == right == _VECTOR else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    _extending.type_callable(function)(lambda context: infer_result_type)
    _extending.lower_builtin(function, _VectorType, _VectorType)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _register_operator(getattr(operator, _name), _instruction)
    _register_operator(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index : index + LANE_COUNT]` as a vector. `array` may also be float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored_type = ir.VectorType(context.get_value_type(array.dtype), LANE_COUNT)
        pointer = emit_vector_pointer(context, builder, array, *arguments)
        vector = builder.load(builder.bitcast(pointer, stored_type.as_pointer()), align=4)
        return vector if array.dtype == types.float64 else builder.fpext(vector, VECTOR_TYPE)

    return _VECTOR(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to `array[index : index + LANE_COUNT]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], emit_vector_pointer(context, builder, array, *arguments[:2]), align=8
        )

    return types.void(array, types.int64, _VECTOR), generate


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, arguments[0])

    return _VECTOR(types.float64), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar_type = VECTOR_TYPE.element
        function_type = ir.FunctionType(scalar_type, [scalar_type, VECTOR_TYPE])
        name = "llvm.vector.reduce.fadd.v8f64"
        reduce_add = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce_add, [scalar_type(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float64(_VECTOR), generate


@intrinsic
def transpose(_: Any, rows: Any) -> Any:
    """Return the columns of a square matrix, which is a tuple of `LANE_COUNT` vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0])
        mask_type, lanes = ir.VectorType(ir.IntType(32), LANE_COUNT), range(LANE_COUNT)
        for size in (1, 2, 4):  # swap the off-diagonal blocks of this size
            upper = mask_type([lane - size + LANE_COUNT if lane & size else lane for lane in lanes])
            lower = mask_type([lane + LANE_COUNT if lane & size else lane + size for lane in lanes])
            vectors = [
                builder.shuffle_vector(
                    vectors[row & ~size], vectors[row | size], lower if row & size else upper
                )
                for row in lanes
            ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return rows(rows), generate


def emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit the LLVM instructions for a vector pointer to `array[index]`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), VECTOR_TYPE.as_pointer())


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    """Emit the LLVM instructions for a vector with `scalar` in every lane."""
    first_lane = builder.insert_element(ir.Constant(VECTOR_TYPE, None), scalar, ir.IntType(32)(0))
    zero_mask = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), None)
    return builder.shuffle_vector(first_lane, first_lane, zero_mask)
