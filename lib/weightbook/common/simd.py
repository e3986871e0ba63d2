"""Vector instructions for numba: several float32 numbers as one value, which LLVM fits to the processor.

LLVM unrolls a short loop before it tries to vectorise it, and then leaves it scalar; these operations state
the vectors outright. Arrays are flat float32, positions count floats, and nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # it drops the first argument, which its type hints do not say
INT = ir.IntType(32)


class Vector(types.Type):
    """`lanes` floats. With `fused`, a product and a sum may be rounded once, as one instruction."""

    def __init__(self, lanes: int, fused: bool) -> None:
        self.lanes, self.fused = lanes, fused
        super().__init__(f"float32x{lanes}{'_fused' * fused}")

    @property
    def floats(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lanes)

    def pointer(self, builder: Any, address: Any, offset: int = 0) -> Any:
        return builder.bitcast(builder.gep(address, [INT(offset)]), self.floats.as_pointer())

    def repeated(self, builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(self.floats(None), scalar, INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INT, self.lanes)(None))


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.floats))


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def sources(vector: Vector) -> tuple[Any, Any]:
    """The two ways to make such a vector: `load(array, at)`, and `splat(number)` into every lane."""

    @intrinsic
    def load(_: Any, array: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.load(vector.pointer(builder, address(context, builder, array, *args)), align=4)

        return vector(array, types.intp), emit

    @intrinsic
    def splat(_: Any, number: Any) -> Any:
        return vector(types.float32), lambda context, builder, _, args: vector.repeated(builder, args[0])

    return load, splat


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], value.pointer(builder, address(context, builder, array, *args[:2])), align=4)

    return types.void(array, types.intp, value), emit


def request_line(builder: Any, pointer: Any) -> None:
    line = builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [line.type, INT, INT, INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [line, INT(0), INT(2), INT(1)])  # to read, second-level cache, data


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line of array[at], without waiting for it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        request_line(builder, address(context, builder, array, *args))

    return types.void(array, types.intp), emit


@intrinsic
def flush_denormals(_: Any, on: Any) -> Any:
    """Set whether this thread takes numbers under 1e-38 for 0, and return what it did before.

    An x86 processor can be a hundred times slower on such numbers. Elsewhere this does nothing.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not builder.module.triple.startswith("x86"):
            return args[0]
        kind, register = (
            ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t]),
            cgutils.alloca_once(builder, INT),
        )
        read, write = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{verb}mxcsr")
            for verb in ("st", "ld")
        )
        flush, place = INT(0x8000), builder.bitcast(register, cgutils.voidptr_t)
        builder.call(read, [place])
        before = builder.load(register)
        builder.store(
            builder.select(args[0], builder.or_(before, flush), builder.and_(before, INT(~0x8000))), register
        )
        builder.call(write, [place])
        return builder.icmp_unsigned("!=", builder.and_(before, flush), INT(0))

    return types.boolean(types.boolean), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        flags = ["contract"] if a.fused and instruction != "fdiv" else []
        return a(a, b), lambda context, builder, _, args: getattr(builder, instruction)(*args, flags=flags)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def clip(_: Any, x: Any, limit: Any) -> Any:
    """Each lane brought within ± limit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, high, low = args[0], args[1], builder.fneg(args[1])
        value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
        return builder.select(builder.fcmp_ordered("<", value, high), value, high)

    return x(x, limit), emit


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(x.floats, [x.floats]), f"llvm.fabs.v{x.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return x(x), emit
