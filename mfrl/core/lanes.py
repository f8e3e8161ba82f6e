"""For Numba kernels: 64 floats as one value, which stays in the processor's vector registers.

Numba alone would keep them in memory, at three times the cost. Arrays here are contiguous, and indices flat.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(*call: Any) -> None:
        call[1].store(call[3][2], _address(*call), align=4)

    return types.void(array, types.intp, _lanes), build


@intrinsic
def _add_scaled(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, lanes = arguments
        first = builder.insert_element(_ZEROS, factor, ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, _ZEROS, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        return builder.fadd(total, builder.fmul(spread, lanes, flags=["contract"]), flags=["contract"])

    return _lanes(_lanes, types.float32, _lanes), build


@intrinsic
def _where_positive(_: Any, gate: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", arguments[0], _ZEROS), arguments[1], _ZEROS)

    return _lanes(_lanes, _lanes), build


@intrinsic
def _nonzero_bits(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", arguments[0], _ZEROS), ir.IntType(LANES))

    return types.uint64(_lanes), build


@intrinsic
def _other_than(_: Any, array: Any, index: Any, value: Any) -> Any:
    """For int32: a bit for each of 16 entries."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(32), 16)
        entries = builder.load(
            builder.bitcast(_address(context, builder, signature, arguments), kind.as_pointer()), align=4
        )
        differ = builder.icmp_signed("!=", entries, ir.Constant(kind, [value.literal_value] * 16))
        return builder.zext(builder.bitcast(differ, ir.IntType(16)), ir.IntType(64))

    return (types.uint64(array, types.intp, value), build) if isinstance(value, types.IntegerLiteral) else None


# Kernels call them without the first argument. The comparisons of floats let a NaN through.
load: Any = _load
store: Any = _store
add_scaled: Any = _add_scaled
where_positive: Any = _where_positive
nonzero_bits: Any = _nonzero_bits
other_than: Any = _other_than
