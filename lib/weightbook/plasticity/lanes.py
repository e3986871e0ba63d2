"""Eight float32 numbers as one value, for the kernel's two inner loops.

LLVM unrolls a loop over 24 or 8 units before it tries to vectorise it, and then leaves it scalar. These
few operations state the vectors outright; LLVM maps them to whatever the processor has.
numba's cache does not watch this file: after changing it, touch kernel.py.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as a caller's argument
WIDTH = 8
VECTOR, INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """array[start : start + 8], unchecked."""
    return LANES(array, types.intp), lambda c, b, s, args: b.load(_address(c, b, s, args), align=4)


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.none(array, types.intp, LANES), build


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line of array[start], without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, INDEX(0), INDEX(2), INDEX(1)])  # to read, second-level cache, data

    return types.none(array, types.intp), build


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(VECTOR(None), args[0], INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INDEX, WIDTH)(None))

    return LANES(types.float32), build


def _define(function: Callable, build: Callable) -> None:
    lanewise = intrinsic(lambda _, a, b: (LANES(a, b), lambda c, builder, s, args: build(builder, *args)))
    overload(function)(lambda a, b: (lambda a, b: lanewise(a, b)) if a == b == LANES else None)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def clip(_: Any, x: Any, limit: Any) -> Any:
    """Each lane brought within ± limit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, high, low = args[0], args[1], builder.fneg(args[1])
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        return builder.select(builder.fcmp_ordered("<", x, high), x, high)

    return LANES(x, limit), build


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fabs.v8f32"), args)

    return LANES(x), build
