"""The inner loops of a small model on a CPU. Arrays are C-ordered float32, and nothing checks bounds."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from weightbook.common import compiled
from weightbook.common.simd import INT, Vector, intrinsic, sources, store

kernel = compiled.kernel(fastmath=True, error_model="numpy")
inline = numba.njit(inline="always", fastmath=True, error_model="numpy")

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
load, splat = sources(Vector(LANES, fused=True))
ZERO, HALF, ONE, TINY, LOG2_E, LOWEST = map(np.float32, [0, 0.5, 1, 1e-24, math.log2(math.e), -60])
SERIES = [math.log(2) ** n / math.factorial(n) for n in range(7)]  # of 2ˣ, for |x| ≤ ½
# The normal distribution's tail, to 1e-7: Abramowitz and Stegun, Handbook of Mathematical Functions, 26.2.17.
TAIL = tuple(map(np.float32, [0.2316419, 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429]))
DENSITY = np.float32((2 * math.pi) ** -0.5)


def can_read(dimensions: int, tau: float) -> bool:
    """The tuned reads are written for four dimensions, and subtract no maximum before they exponentiate."""
    return dimensions == 4 and tau >= 0.02


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2ˣ for |x| ≤ 100, of a float32 or a vector: a series for the fraction, times a power of two.

    A loop that calls it vectorises, as one that calls the C library does not.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        floats = args[0].type
        whole = ir.VectorType(INT, x.lanes) if isinstance(x, Vector) else INT
        shift = floats(1.5 * 2**23)  # adding it rounds, and leaves the whole part in the lowest bits
        name = f"llvm.fmuladd.{f'v{x.lanes}' if isinstance(x, Vector) else ''}f32"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(floats, [floats] * 3), name)
        exact = ["nsz"]  # given no flags, numba would let LLVM cancel the shift
        shifted = builder.fadd(args[0], shift, flags=exact)
        fraction = builder.fsub(args[0], builder.fsub(shifted, shift, flags=exact), flags=exact)
        value = floats(SERIES[-1])
        for term in SERIES[-2::-1]:
            value = builder.call(fma, [value, fraction, floats(term)])
        exponent = builder.shl(builder.bitcast(shifted, whole), whole(23))
        return builder.bitcast(builder.add(builder.bitcast(value, whole), exponent), floats)

    return x(x), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """`max` of two float32, in the form whose running value vectorises."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.maxnum.f32")
        return builder.call(function, args, fastmath=["fast"])

    return a(a, b), emit


@kernel
def aligned(rows: int, columns: int) -> np.ndarray:
    """An empty array that starts on a cache line. A vector that straddles two costs twice as much."""
    room = np.empty(rows * columns + 16, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4
    return room[skip : skip + rows * columns].reshape(rows, columns)


@kernel
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b, each in C or Fortran order. Four rows by two vectors of the result stay in registers."""
    (rows, depth), columns, wide, u = a.shape, b.shape[1], 2 * LANES, np.uint64
    out, panel, edge = aligned(rows, columns), aligned(depth, wide), aligned(1, wide)
    for j in range(0, columns, wide):
        count = min(wide, columns - j)
        for k in range(depth):
            for n in range(wide):
                panel[k, n] = b[k, u(j + n)] if n < count else ZERO
        for i in range(0, rows, 4):
            i0, i1, i2, i3 = u(i), u(min(i + 1, rows - 1)), u(min(i + 2, rows - 1)), u(min(i + 3, rows - 1))
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = splat(ZERO)
            for k in range(depth):
                left, right = load(panel, k * wide), load(panel, k * wide + LANES)
                a0, a1, a2, a3 = splat(a[i0, k]), splat(a[i1, k]), splat(a[i2, k]), splat(a[i3, k])
                l0, l1, l2, l3 = l0 + a0 * left, l1 + a1 * left, l2 + a2 * left, l3 + a3 * left
                r0, r1, r2, r3 = r0 + a0 * right, r1 + a1 * right, r2 + a2 * right, r3 + a3 * right
            for row, left, right in ((i0, l0, r0), (i1, l1, r1), (i2, l2, r2), (i3, l3, r3)):
                if count == wide:
                    store(out, np.int64(row) * columns + j, left)
                    store(out, np.int64(row) * columns + j + LANES, right)
                else:
                    store(edge, 0, left)
                    store(edge, LANES, right)
                    for n in range(count):
                        out[row, u(j + n)] = edge[0, n]
    return out


@kernel
def norm(x: np.ndarray, epsilon: np.float32, y: np.ndarray, scale: np.ndarray) -> None:
    share = ONE / np.float32(x.shape[1])
    for i in range(len(x)):
        total = squares = ZERO
        for j in range(x.shape[1]):
            total += x[i, j]
        mean = total * share
        for j in range(x.shape[1]):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale[i] = factor = ONE / np.sqrt(squares * share + epsilon)
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] - mean) * factor


@kernel
def norm_back(y: np.ndarray, scale: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    share = ONE / np.float32(y.shape[1])
    for i in range(len(y)):
        total = along = ZERO
        for j in range(y.shape[1]):
            total += dy[i, j]
            along += dy[i, j] * y[i, j]
        factor = scale[i]
        for j in range(y.shape[1]):
            dx[i, j] = (dy[i, j] - (total + y[i, j] * along) * share) * factor


@kernel
def gelu(x: np.ndarray, slope: np.ndarray) -> None:
    """The flat array x becomes x·Φ(x), and `slope` its derivative."""
    c = TAIL
    for i in range(len(x)):
        v = x[i]
        t, density = ONE / (ONE + c[0] * abs(v)), DENSITY * exp2(larger(-HALF * LOG2_E * v * v, LOWEST))
        tail = density * t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * c[5]))))
        below = tail if v < ZERO else ONE - tail
        x[i], slope[i] = v * below, below + v * density


@kernel
def softmax(x: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each row of x, plus the rows of `shift` in turn, becomes its softmax. Returns the logs of the sums."""
    log_total = np.empty(len(x), np.float32)
    for i in range(len(x)):
        top, total, k = np.float32(-3e38), ZERO, np.uint64(i % len(shift))
        for j in range(x.shape[1]):
            top = larger(top, x[i, j] + shift[k, j])
        for j in range(x.shape[1]):
            x[i, j] = e = exp2(larger(LOG2_E * (x[i, j] + shift[k, j] - top), LOWEST))
            total += e
        log_total[i], share = top + np.log(total), ONE / total
        for j in range(x.shape[1]):
            x[i, j] *= share
    return log_total


@kernel
def add_scaled(x: np.ndarray, times: np.float32, y: np.ndarray) -> None:
    for i in range(len(x)):
        x[i] += times * y[i]


@kernel
def adam(
    w: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, settings: np.ndarray
) -> None:
    """One step on flat arrays. `settings` are the two decays, then the bias-corrected rate and epsilon."""
    first, second, rate, epsilon = settings[0], settings[1], settings[2], settings[3]
    for i in range(len(w)):
        g = gradient[i]
        m = first * mean[i] + (ONE - first) * g
        mean[i] = m = m if abs(m) > TINY else ZERO  # an unused row would decay into slow, subnormal numbers
        square[i] = s = second * square[i] + (ONE - second) * g * g
        w[i] -= rate * m / (np.sqrt(s) + epsilon)


@kernel
def gather(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """values += table[rows]."""
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for j in range(values.shape[1]):
            values[i, j] += table[row, j]


@kernel
def scatter(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """table[rows] += values, where a row may come several times."""
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for j in range(values.shape[1]):
            table[row, j] += values[i, j]
