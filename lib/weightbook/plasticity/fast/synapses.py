"""A rule's steps as vector instructions, in a loop over one organism's 2,072 synapses.

The loop is compiled apart from the kernel, which calls it by address, so a new rule is ready in a moment.
"""

import math
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from weightbook.common.simd import INT, Vector, intrinsic, request_line
from weightbook.plasticity.organism import FIRST, HIDDEN, INPUTS, OUTPUTS, layout
from weightbook.plasticity.rules import CLIPS
from weightbook.plasticity.tracing import COMPARISONS, Program

WIDTH = 8  # floats in a vector: a row of the output layer, and a third of one of the hidden layer
VECTOR = Vector(WIDTH, fused=True)
BELOW, ABOVE = INPUTS + HIDDEN + 1, HIDDEN + 1
LINE = 16  # float32 numbers in a cache line
# A rational fit of tanh that is good to float32, highest power first. The coefficients are Eigen's.
TANH_TOP = (-2.76076848e-16, 2.00018790e-13, -8.60467152e-11, 5.12229709e-8, 1.48572236e-5, 6.37261929e-4,
            4.89352456e-3)  # fmt: skip
TANH_BOTTOM = (1.19825839e-6, 1.18534706e-4, 2.26843463e-3, 4.89352519e-3)
TANH_LIMIT = 7.9
OPERATORS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
RELATIONS = dict(zip(COMPARISONS, ["<", "<=", ">", ">=", "==", "!="], strict=True))
# From the organism, the next, pre, post, the modulator and two clips, to the summed |change| (−1 for NaN).
FLOATS = types.CPointer(types.float32)
SIGNATURE = types.float32(*[FLOATS] * 4, *[types.float32] * 3)


class Instructions:
    """The steps of a `Program`, on vectors. LLVM's own exp, log and sin would take one number at a time."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def __call__(self, name: str, *values: Any) -> Any:
        b, x = self.builder, [VECTOR.floats([v] * WIDTH) if isinstance(v, float) else v for v in values]
        if name == "add" and getattr(x[1], "opname", "") == "fmul":  # of two products, fuse the second
            return self("fmuladd", *x[1].operands, x[0])
        if name in OPERATORS:
            return getattr(b, OPERATORS[name])(*x, flags=["contract"])
        if name in RELATIONS:
            compare = b.fcmp_unordered if name == "not_equal" else b.fcmp_ordered
            return b.uitofp(compare(RELATIONS[name], *x), VECTOR.floats)
        if hasattr(self, name):
            return getattr(self, name)(*x)
        name = "fabs" if name == "absolute" else name
        kind = ir.FunctionType(VECTOR.floats, [VECTOR.floats] * len(x))
        return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}.v{WIDTH}f32"), x)

    def constant(self, x: Any) -> Any:
        return x

    def negative(self, x: Any) -> Any:
        return self.builder.fneg(x)

    def minimum(self, x: Any, limit: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", limit, x), limit, x)  # a NaN in x survives

    def maximum(self, x: Any, limit: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", limit, x), limit, x)

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return self.minimum(self.maximum(x, low), high)

    def where(self, test: Any, yes: Any, no: Any) -> Any:
        return self.builder.select(self.builder.fcmp_unordered("!=", test, VECTOR.floats(None)), yes, no)

    def tanh(self, x: Any) -> Any:
        x = self("clip", x, -TANH_LIMIT, TANH_LIMIT)
        top, bottom = (self.polynomial(self("multiply", x, x), terms) for terms in (TANH_TOP, TANH_BOTTOM))
        return self("divide", self("multiply", x, top), bottom)

    def exp(self, x: Any) -> Any:
        """2ⁿ·exp(r) with |r| ≤ ln(2)/2, where Taylor's series is good to float32 after 7 terms."""
        b, integers = self.builder, ir.VectorType(INT, WIDTH)
        x = self("clip", x, -88.0, 88.8)  # n = −127 gives 0, and n = 128 infinity
        n = self("rint", self("multiply", x, 1 / math.log(2)))
        r = self("subtract", x, self("multiply", n, math.log(2)))
        exponent = b.shl(b.fptosi(self("add", n, 127.0), integers), integers([23] * WIDTH))
        series = self.polynomial(r, tuple(1 / math.factorial(k) for k in reversed(range(7))))
        return self("multiply", series, b.bitcast(exponent, VECTOR.floats))

    def log(self, x: Any) -> Any:
        """n·ln(2) + 2·artanh((m − 1) / (m + 1)), for x = 2ⁿ·m with m between √½ and √2."""
        b, integers = self.builder, ir.VectorType(INT, WIDTH)
        bits, mantissa = b.bitcast(x, integers), integers([23] * WIDTH)
        n = b.ashr(b.sub(bits, integers([0x3F3504F3] * WIDTH)), mantissa)  # the bits of √½
        m = b.bitcast(b.sub(bits, b.shl(n, mantissa)), VECTOR.floats)
        s = self("divide", self("subtract", m, 1.0), self("add", m, 1.0))
        series = self("multiply", s, self.polynomial(self("multiply", s, s), (2 / 7, 2 / 5, 2 / 3, 2.0)))
        value = self("add", series, self("multiply", b.sitofp(n, VECTOR.floats), math.log(2)))
        return self("where", self("greater", x, 0.0), value, self("where", x, math.nan, -math.inf))

    def power(self, x: Any, y: Any) -> Any:
        size = self.exp(self("multiply", y, self.log(self("absolute", x))))
        odd = self("subtract", y, self("multiply", 2.0, self("floor", self("multiply", y, 0.5))))
        sign = self("where", odd, self("where", self("equal", odd, 1.0), -1.0, math.nan), 1.0)
        return self("where", y, self("multiply", size, self("where", self("less", x, 0.0), sign, 1.0)), 1.0)

    def sin(self, x: Any) -> Any:
        r = self("subtract", x, self("multiply", self("rint", self("multiply", x, 1 / math.tau)), math.tau))
        terms = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(9)))
        return self("multiply", r, self.polynomial(self("multiply", r, r), terms))

    def cos(self, x: Any) -> Any:
        return self.sin(self("add", x, math.pi / 2))

    def polynomial(self, x: Any, terms: tuple[float, ...]) -> Any:
        total = terms[0]
        for term in terms[1:]:
            total = self("add", self("multiply", total, x), term)
        return total

    def run(self, program: Program, inputs: dict[str, Any]) -> list[Any]:
        values: list[Any] = []
        for name, *arguments in program.steps:
            if name == "input":
                values.append(inputs[arguments[0]])
            else:
                values.append(
                    self(name, *(arguments if name == "constant" else (values[i] for i in arguments)))
                )
        return [values[at] for at in program.results]


def _loop(builder: Any, program: Program, genes: tuple[str, ...], arguments: Any) -> Any:
    organism, following, pre, post, *scalars = arguments
    fields, do = dict(layout(genes).fields or {}), Instructions(builder)

    def at(pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = builder.gep(pointer, [INT(offset) if isinstance(offset, int) else offset])
        return pointer

    def field(name: str, *offsets: Any) -> Any:
        return at(organism, fields[name][1] // 4, *offsets)

    # All that is the same for many synapses is loaded first, so that LLVM lifts work on it out of the loops.
    named = dict(zip(["modulator", *CLIPS], scalars, strict=True))
    wanted = [step[1] for step in program.steps if step[0] == "input" and step[1] not in named]
    named |= {name: builder.load(field(name)) for name in wanted if name in fields and name != "trace"}
    inputs = {name: VECTOR.repeated(builder, value) for name, value in named.items()}
    posts = [
        builder.load(VECTOR.pointer(builder, post, j), align=4) for j in range(0, HIDDEN + OUTPUTS, WIDTH)
    ]
    moved = cgutils.alloca_once_value(builder, VECTOR.floats(None))
    fetched = 0

    # For each layer: its first weight, its first pre, its rows, its posts, and cache lines to fetch a row.
    for start, first, rows, columns, ahead in (
        (0, 0, BELOW, posts[:-1], 5),
        (FIRST, BELOW, ABOVE, posts[-1:], 1),
    ):
        with cgutils.for_range(builder, INT(rows), intp=INT) as row:
            inputs["pre"] = VECTOR.repeated(builder, builder.load(at(pre, first, row.index)))
            k, total = builder.mul(row.index, INT(len(columns) * WIDTH)), None
            for j, inputs["post"] in enumerate(columns):
                places = [
                    VECTOR.pointer(builder, field(n, start, k), j * WIDTH) for n in ("trace", "acquired")
                ]
                inputs["trace"], inputs["weight"] = (builder.load(place, align=4) for place in places)
                results = do.run(program, inputs)
                for result, place in zip(results, places, strict=True):
                    builder.store(result, place, align=4)
                change = do("absolute", do("subtract", results[1], inputs["weight"]))
                total = change if total is None else do("add", total, change)
            builder.store(do("add", builder.load(moved), total), moved)
            for line in range(ahead):  # the memory bus would idle here: fetch the whole of the next record
                request_line(
                    builder, at(following, LINE * (fetched + line), builder.mul(row.index, INT(LINE * ahead)))
                )
        fetched += rows * ahead

    lanes, total = builder.load(moved), ir.FloatType()(0)
    for lane in range(WIDTH):
        total = builder.fadd(total, builder.extract_element(lanes, INT(lane)), flags=["reassoc", "nsz"])
    return builder.select(builder.fcmp_unordered("uno", total, total), total.type(-1), total)


@cache
def compiled(program: Program, genes: tuple[str, ...]) -> Any:
    """The loop for one rule. Its `address` is good for as long as the process lasts."""

    @intrinsic
    def loop(
        _: Any, organism: Any, following: Any, pre: Any, post: Any, m: Any, trace: Any, weight: Any
    ) -> Any:
        return SIGNATURE, lambda context, builder, _, arguments: _loop(builder, program, genes, arguments)

    return numba.cfunc(SIGNATURE)(lambda a, b, c, d, e, f, g: loop(a, b, c, d, e, f, g))


@intrinsic
def update(_: Any, address: Any, organism: Any, following: Any, pre: Any, post: Any, numbers: Any) -> Any:
    """Call a `compiled` loop on two records, two arrays and three numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (3, 4))
        floats = ir.FloatType().as_pointer()
        values = [builder.bitcast(pointer, floats) for pointer in (*arguments[1:3], *arrays)]
        values += cgutils.unpack_tuple(builder, arguments[5])
        kind = ir.FunctionType(ir.FloatType(), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.float32(address, organism, following, pre, post, types.UniTuple(types.float32, 3)), emit
