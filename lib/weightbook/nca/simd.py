"""Vector instructions for numba. A cell's 16 channels are one vector, which LLVM fits to the processor.

Arrays here are flat float32, and positions count floats. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import cgutils, config
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # it drops the first argument, which its type hints do not say
LANES = 16
_FEATURES = vars(config)["CPU_FEATURES"]  # None unless the user chose a target
WIDE = "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
_FLOATS, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_ZERO = ir.Constant(_FLOATS, [0.0] * LANES)


class VectorType(types.Type):
    pass


vector = VectorType("float32x16")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _data(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _lanes(builder: Any, pointer: Any, offset: int = 0) -> Any:
    return builder.bitcast(builder.gep(pointer, [_INT(offset)]), _FLOATS.as_pointer())


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_ZERO, scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, LANES), None))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_lanes(builder, _data(context, builder, array, *args)), align=4)

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _lanes(builder, _data(context, builder, array, *args[:2])), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    return vector(types.float32), lambda context, builder, _, args: _splat(builder, args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return vector(a, b), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def product(rows: int, columns: int, a_strides: tuple[int, int], finish: str) -> Any:
    """Build `f(out, out_at, a, a_at, b, depth, extra)`, which forms A (rows, depth) @ B (depth, columns).

    `finish` is what is then stored in `out`: "bias" (plus the row `extra`), "relu" (the same, rectified),
    "mask" (zero where `extra`, shaped like the product, is not positive), "add" (plus `out`) or "plain".
    Each entry is summed in the order of depth, so a cell's result does not depend on its place in a block.
    """
    width = min(columns // LANES, 4) if WIDE else 1  # a tile of height × width vectors stays in registers
    height = max(h for h in range(1, (24 // width if WIDE else 6) + 1) if rows % h == 0)

    @intrinsic
    def multiply(_: Any, out: Any, out_at: Any, a: Any, a_at: Any, b: Any, depth: Any, extra: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
            index = args[1].type
            fma = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{LANES}f32"
            )

            def at(kind: Any, array: Any, base: Any, *terms: tuple[Any, int]) -> Any:
                for count, stride in terms:
                    base = builder.add(base, builder.mul(count, index(stride)))
                return _data(context, builder, kind, array, base)

            def read(pointer: Any, offset: int) -> Any:
                return builder.load(_lanes(builder, pointer, offset), align=4)

            tile = [(r, v * LANES) for r in range(height) for v in range(width)]
            sums = {place: cgutils.alloca_once(builder, _FLOATS) for place in tile}
            with (
                cgutils.for_range(builder, index(columns // LANES // width)) as across,
                cgutils.for_range(builder, index(rows // height)) as down,
            ):
                left, top = (across.index, width * LANES), (down.index, height * columns)
                for total in sums.values():
                    builder.store(_ZERO, total)
                with cgutils.for_range(builder, args[5]) as k:
                    a_k = at(
                        a, args[2], args[3], (down.index, height * a_strides[0]), (k.index, a_strides[1])
                    )
                    b_k = at(b, args[4], index(0), left, (k.index, columns))
                    for (r, c), total in sums.items():
                        factor = _splat(builder, builder.load(builder.gep(a_k, [_INT(r * a_strides[0])])))
                        builder.store(builder.call(fma, [factor, read(b_k, c), builder.load(total)]), total)
                target = at(out, args[0], args[1], left, top)
                other = at(extra, args[6], index(0), left, *([top] if finish == "mask" else []))
                for (r, c), total in sums.items():
                    value, place = builder.load(total), r * columns + c
                    if finish in ("bias", "relu"):
                        value = builder.fadd(value, read(other, c))
                    if finish == "relu":  # in this order, NaN passes through as it does in torch
                        value = builder.select(builder.fcmp_ordered(">", _ZERO, value), _ZERO, value)
                    if finish == "mask":
                        value = builder.select(
                            builder.fcmp_ordered(">", read(other, place), _ZERO), value, _ZERO
                        )
                    if finish == "add":
                        value = builder.fadd(value, read(target, place))
                    builder.store(value, _lanes(builder, target, place), align=4)

        return types.void(out, types.intp, a, types.intp, b, types.intp, extra), emit

    return multiply


@njit(cache=True)
def aligned(count: int) -> np.ndarray:
    """Unset floats that start on a cache line: a vector that straddles two costs twice the loads."""
    spare = np.empty(count + LANES, np.float32)
    skip = (-np.intp(spare.ctypes.data) // 4) % LANES
    return spare[skip : skip + count]
