"""SIMD intrinsics for two steps of EMD sifting, which process eight samples at a time.

Consecutive extrema can be one or two samples apart, and numba does not vectorise such short loops.
The intrinsics do not check bounds: arrays must be contiguous float64, with `LANE_COUNT` samples of
padding at the end.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers

from judder_models.features.simd import (
    LANE_COUNT,
    VECTOR_TYPE,
    emit_broadcast,
    emit_vector_pointer,
    intrinsic,
)

count_trailing_zeros: Callable[..., int] = numbers.trailing_zeros


@intrinsic
def subtract_cubic(_: Any, source: Any, target: Any, index: Any, offset: Any, cubic: Any) -> Any:
    """Set `target[index + i] = source[index + i] - polyval(cubic, offset + i)` in each lane i."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_pointer, target_pointer = (
            emit_vector_pointer(context, builder, signature.args[i], arguments[i], arguments[2])
            for i in (0, 1)
        )
        lane_indices = ir.Constant(VECTOR_TYPE, [float(lane) for lane in range(LANE_COUNT)])
        time = builder.fadd(emit_broadcast(builder, arguments[3]), lane_indices)
        value, *lower_coefficients = (
            emit_broadcast(builder, builder.extract_value(arguments[4], i)) for i in range(4)
        )
        for coefficient in lower_coefficients:
            value = builder.fmul(value, time, flags=["contract"])
            value = builder.fadd(value, coefficient, flags=["contract"])
        builder.store(
            builder.fsub(builder.load(source_pointer, align=8), value), target_pointer, align=8
        )

    return types.void(source, target, types.int64, types.float64, cubic), generate


@intrinsic
def compare_differences(_: Any, signal: Any, start: Any, threshold: Any) -> Any:
    """Return a mask with bit i set if `signal[start + i + 1] - signal[start + i] > threshold`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, index, limit = arguments
        current, following = (
            builder.load(
                emit_vector_pointer(context, builder, signature.args[0], array, i), align=8
            )
            for i in (index, builder.add(index, index.type(1)))
        )
        mask = builder.fcmp_ordered(
            ">", builder.fsub(following, current), emit_broadcast(builder, limit)
        )
        return builder.zext(builder.bitcast(mask, ir.IntType(LANE_COUNT)), ir.IntType(64))

    return types.int64(signal, types.int64, types.float64), generate
