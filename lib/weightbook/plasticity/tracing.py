"""Record the arithmetic of a Python function as a list of steps, by calling it on stand-ins for numbers.

A step is `("input", name)`, `("constant", value)`, or the name of a NumPy function followed by the positions
of earlier steps. Both sides of an `if` are recorded, and joined by `where`. So a function that was written
for one number can be run on arrays by `evaluate`, or compiled to vector instructions.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from numbers import Real
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

MAX_STEPS, MAX_BRANCHES = 1000, 64
LEAVES = ("input", "constant")
ARITHMETIC = ("add", "subtract", "multiply", "divide", "negative", "absolute", "minimum", "maximum", "clip")
FUNCTIONS = ("sqrt", "exp", "log", "tanh", "sin", "cos", "floor", "power", "where")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
REWRITTEN: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "fabs": abs,
    "square": lambda x: x * x,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "log1p": lambda x: np.log(1 + x),
    "expm1": lambda x: np.exp(x) - 1,
    "copysign": lambda a, b: np.where(b < 0, -abs(a), abs(a)),
    "sign": lambda x: (x > 0) - (x < 0),
    "floor_divide": lambda a, b: np.floor(a / b),
    "remainder": lambda a, b: a - b * (a // b),
    **dict.fromkeys(["logical_and", "bitwise_and"], lambda a, b: (a != 0) * (b != 0)),
    **dict.fromkeys(["logical_or", "bitwise_or"], lambda a, b: np.maximum(a != 0, b != 0)),
    **dict.fromkeys(["logical_not", "invert"], lambda x: x == 0),
}
ALLOWED = "arithmetic, comparisons, if, abs, min, max, and np." + ", np.".join(["clip", "sign", *FUNCTIONS])


class Program(NamedTuple):
    steps: tuple[tuple[Any, ...], ...]
    results: tuple[int, ...]


class _Branch(BaseException):
    """The function has asked whether a number is true, and the recorder has yet to choose."""


class Recorder:
    def __init__(self) -> None:
        self.steps: dict[tuple[Any, ...], int] = {}  # a step that recurs is recorded once
        self.assumed: dict[int, bool] = {}
        self.branches = 0

    def record(self, *step: Any) -> "Number":
        if len(self.steps) > MAX_STEPS:
            raise TypeError(f"it takes over {MAX_STEPS:,} operations")
        return Number(self, self.steps.setdefault(step, len(self.steps)), step)

    def number(self, value: Any) -> "Number":
        if isinstance(value, Number):
            return value
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"a number is needed, not a {type(value).__name__}")
        with np.errstate(over="ignore"):
            return self.record("constant", float(np.float32(value)))

    def apply(self, name: str, *values: Any) -> "Number":
        if name in REWRITTEN:
            return REWRITTEN[name](*map(self.number, values))
        if name not in (*ARITHMETIC, *FUNCTIONS, *COMPARISONS):
            raise TypeError(f"np.{name} is not available. Use {ALLOWED}")
        first, *rest = map(self.number, values)
        if name == "power" and rest[0].step[0] == "constant":
            exponent = rest[0].step[1]
            if exponent == 0.5:
                return self.apply("sqrt", first)
            if exponent in range(1, 9):
                return reduce(operator.mul, [first] * int(exponent))
        limits = tuple(number.position for number in rest)
        if name == "clip" == first.step[0] and first.step[2:] == limits:
            return first
        return self.record(name, first.position, *limits)

    def explore(self, function: Callable[[], Sequence[Any]], assumed: dict[int, bool]) -> list["Number"]:
        """The results of `function`, over every way through it that agrees with what is `assumed`."""
        self.assumed = assumed
        try:
            return [self.number(result) for result in function()]
        except _Branch as branch:
            [test] = branch.args
        yes, no = (self.explore(function, assumed | {test.position: truth}) for truth in (True, False))
        return [
            a if a.step == b.step else self.apply("where", test, a, b) for a, b in zip(yes, no, strict=True)
        ]

    def program(self, function: Callable[[], Sequence[Any]]) -> Program:
        results = self.explore(function, {})
        return Program(tuple(self.steps), tuple(result.position for result in results))


class Number(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for one number, and records what is done with it."""

    def __init__(self, recorder: Recorder, position: int, step: tuple[Any, ...]) -> None:
        self.recorder, self.position, self.step = recorder, position, step

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> "Number":
        return self.recorder.apply(ufunc.__name__ if method == "__call__" else method, *values)

    def __array_function__(self, function: Any, _: Any, values: Any, options: Any) -> "Number":
        if function is not np.clip:
            return self.recorder.apply(function.__name__, *values)
        given = dict(enumerate(values)) | {name.removeprefix("a_"): value for name, value in options.items()}
        low, high = given.get(1, given.get("min")), given.get(2, given.get("max"))
        return self.recorder.apply(
            "clip", values[0], -np.inf if low is None else low, np.inf if high is None else high
        )

    def __bool__(self) -> bool:
        if self.position in self.recorder.assumed:
            return self.recorder.assumed[self.position]
        self.recorder.branches += 1
        if self.recorder.branches > MAX_BRANCHES:
            raise TypeError(
                f"it branches in over {MAX_BRANCHES} ways. Use np.where, and loops of fixed length"
            )
        raise _Branch(self)

    def __float__(self, *_: Any) -> Any:
        raise TypeError(f"this needs a Python number, and the values here are many at once. Use {ALLOWED}")

    __index__ = __round__ = __array__ = __float__


def with_numpy(value: Any, seen: tuple[Any, ...] = ()) -> Any:
    """A function, and those that it calls, with NumPy in place of `math`, which takes Python floats only."""
    if value is math:
        return np
    if callable(value) and getattr(value, "__module__", "") == "math":
        return getattr(np, value.__name__, value)
    if not isinstance(value, FunctionType) or value in seen:
        return value
    code, scope, seen = value.__code__, value.__globals__, (*seen, value)
    scope = scope | {name: with_numpy(scope[name], seen) for name in code.co_names if name in scope}
    cells = tuple(CellType(with_numpy(cell.cell_contents, seen)) for cell in value.__closure__ or ())
    copy = FunctionType(code, scope, None, value.__defaults__, cells)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


def evaluate(program: Program, inputs: Mapping[str, Any]) -> list[np.ndarray]:
    """The results of `program` on arrays that broadcast together, in float32."""
    values: dict[int, np.ndarray] = {}
    last_use = {
        used: at for at, step in enumerate(program.steps) if step[0] not in LEAVES for used in step[1:]
    }
    with np.errstate(all="ignore"):  # the side of a branch that is not taken may divide by zero
        for at, (name, *arguments) in enumerate(program.steps):
            if name in LEAVES:
                values[at] = np.asarray(inputs[arguments[0]] if name == "input" else arguments[0], np.float32)
                continue
            values[at] = np.asarray(getattr(np, name)(*(values[i] for i in arguments)), np.float32)
            for used in set(arguments) - set(program.results):
                if last_use[used] == at:
                    del values[used]
    return [values[at] for at in program.results]
