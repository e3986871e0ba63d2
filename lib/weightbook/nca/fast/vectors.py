"""A cell's 16 channels as one vector, and small matrix products that keep their sums in registers."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config

from weightbook.common import compiled
from weightbook.common.simd import Vector, address, intrinsic, sources

LANES = 16
CELL = Vector(LANES, fused=False)
_FEATURES = vars(config)["CPU_FEATURES"]  # None unless the user chose a target
WIDE = "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
_FLOATS = CELL.floats
_ZERO = _FLOATS([0.0] * LANES)
load, splat = sources(CELL)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.true_bit)


def product(rows: int, columns: int, a_strides: tuple[int | None, int], finish: str) -> Any:
    """Build `f(out, out_at, a, a_at, b, depth, extra)`, which forms A (rows, depth) @ B (depth, columns).

    `finish` is what is then stored in `out`: "bias" (plus the row `extra`), "relu" (the same, rectified),
    "mask" (zero where `extra`, shaped like the product, is not positive), "add" (plus `out`) or "plain".
    A stride of None between the rows of A means `depth`.
    Each entry is summed in the order of depth, so a cell's result does not depend on its place in a block.
    """
    width = min(columns // LANES, 4) if WIDE else 1  # a tile of height × width vectors stays in registers
    height = max(h for h in range(1, (24 // width if WIDE else 6) + 1) if rows % h == 0)

    @intrinsic
    def multiply(_: Any, out: Any, out_at: Any, a: Any, a_at: Any, b: Any, depth: Any, extra: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
            index = args[1].type
            a_row = args[5] if a_strides[0] is None else index(a_strides[0])
            fma = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{LANES}f32"
            )

            def at(kind: Any, array: Any, base: Any, *terms: tuple[Any, int]) -> Any:
                for count, stride in terms:
                    base = builder.add(base, builder.mul(count, index(stride)))
                return address(context, builder, kind, array, base)

            def read(pointer: Any, offset: int) -> Any:
                return builder.load(CELL.pointer(builder, pointer, offset), align=4)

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
                        a, args[2], args[3], (builder.mul(down.index, a_row), height), (k.index, a_strides[1])
                    )
                    b_k = at(b, args[4], index(0), left, (k.index, columns))
                    for (r, c), total in sums.items():
                        factor = CELL.repeated(
                            builder, builder.load(builder.gep(a_k, [builder.mul(index(r), a_row)]))
                        )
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
                    builder.store(value, CELL.pointer(builder, target, place), align=4)

        return types.void(out, types.intp, a, types.intp, b, types.intp, extra), emit

    return multiply


@compiled.kernel()
def aligned(count: int) -> np.ndarray:
    """Unset floats that start on a cache line: a vector that straddles two costs twice the loads."""
    spare = np.empty(count + LANES, np.float32)
    skip = (-np.intp(spare.ctypes.data) // 4) % LANES
    return spare[skip : skip + count]
