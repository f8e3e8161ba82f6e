"""For Numba kernels: many numbers as one value, which stays in the processor's vector registers.

Numba alone would keep them in memory, at three times the cost. Arrays here are contiguous, and indices flat.
A `span` is a tuple with an entry for every 16 lanes, since a tuple's length is known to the compiler.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WORD, STEP = 64, 16  # the lanes that one word has bits for, and that one entry of a span stands for
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_intrinsic: Callable[[Callable], Any] = intrinsic  # kernels call them without the first argument


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.vector = ir.VectorType(ir.FloatType(), count)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(*call: Any, count: int = 1) -> Any:
    """Of `count` entries, where the first two arguments are an array and an index."""
    context, builder, signature, arguments = call
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), count)
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _load(*call: Any, count: int) -> Any:
    return call[1].load(_address(*call, count=count), align=1)


def _spread(builder: Any, value: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, count), None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _LONG)


@_intrinsic
def load(_: Any, array: Any, index: Any, span: Any) -> Any:
    return _Lanes(STEP * len(span))(array, types.intp, span), lambda *call: _load(*call, count=STEP * len(span))


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(*call: Any) -> None:
        call[1].store(call[3][2], _address(*call, count=lanes.vector.count), align=1)

    return types.void(array, types.intp, lanes), build


@_intrinsic
def scaled(_: Any, factor: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(_spread(builder, arguments[0], lanes.vector.count), arguments[1], flags=["contract"])

    return lanes(types.float32, lanes), build


@_intrinsic
def add(_: Any, one: Any, other: Any) -> Any:
    return one(one, other), lambda *call: call[1].fadd(*call[3], flags=["contract"])


@_intrinsic
def where_positive(_: Any, gate: Any, lanes: Any) -> Any:
    """Zero elsewhere. A NaN counts as positive."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(lanes.vector, None)
        return builder.select(builder.fcmp_unordered(">", arguments[0], zeros), arguments[1], zeros)

    return lanes(gate, lanes), build


@_intrinsic
def nonzero_bits(_: Any, array: Any, index: Any) -> Any:
    """A bit for each of 64 entries, of any type."""

    def build(*call: Any) -> Any:
        builder, entries = call[1], _load(*call, count=WORD)
        compare = builder.fcmp_unordered if isinstance(array.dtype, types.Float) else builder.icmp_signed
        return _bits(builder, compare("!=", entries, ir.Constant(entries.type, None)))

    return types.uint64(array, types.intp), build


@_intrinsic
def bits_within(_: Any, array: Any, index: Any, lowest: Any, count: Any) -> Any:
    """For int32: a bit for each of 16 entries, if it is one of the `count` numbers from `lowest` on."""

    def build(*call: Any) -> Any:
        builder, (lowest, count) = call[1], (_spread(call[1], each, STEP) for each in call[3][2:])
        return _bits(builder, builder.icmp_unsigned("<", builder.sub(_load(*call, count=STEP), lowest), count))

    return types.uint64(array, types.intp, types.int32, types.int32), build


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an entry's line of memory, ahead of its use."""

    def build(*call: Any) -> None:
        builder, address = call[1], call[1].bitcast(_address(*call), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), build
