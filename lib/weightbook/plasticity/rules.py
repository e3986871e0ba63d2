"""A learning rule: a function that says what one synapse does in one tick, and the genes that it reads."""

import dis
import hashlib
import inspect
import keyword
import linecache
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from weightbook.common.errors import WeightbookError
from weightbook.plasticity import tracing
from weightbook.plasticity.organism import CHANGES, MAX_RULE_GENES, ORGANISM

SIGNALS = ("pre", "post", "trace", "weight", "modulator")
LEARNING_GENES = ("learning_rate", "plasticity_scale", "trace_decay")
CLIPS = ("trace_clip", "weight_clip")
Limit = Annotated[float, Field(ge=-1e6, le=1e6)]
RANGES = TypeAdapter(Annotated[dict[str, tuple[Limit, Limit]], Field(max_length=MAX_RULE_GENES)])
REPORTED = ("tick", "population", "choice", "intake", *CHANGES)  # by `observe`, beside the genes
TAKEN = {*(ORGANISM.names or ()), *SIGNALS, *CLIPS, *REPORTED}


class Genes:
    """What a rule is given as `genes`: the learning genes, its own, and the world's two clips."""

    def __init__(self, recorder: tracing.Recorder, names: list[str]) -> None:
        self._recorder, self._names = recorder, names

    def __getattr__(self, name: str) -> tracing.Number:
        if name not in self._names:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, self._names, 1))
            raise AttributeError(f"there is no gene {name}.{near} The rule has {', '.join(self._names)}")
        return self._recorder.record("input", name)


@dataclass(frozen=True, repr=False)
class Rule:
    """Made by the decorator `rule`. Calling it calls the function."""

    function: Callable[..., Any]
    genes: dict[str, tuple[float, float]] = field(hash=False)
    centred: bool

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return self.function.__name__

    def program(self) -> tracing.Program:
        """The steps to a synapse's next trace and weight, both clipped, as the function stands now."""
        recorder, function = tracing.Recorder(), self.function
        signals = {name: recorder.record("input", name) for name in SIGNALS}
        genes = Genes(recorder, [*LEARNING_GENES, *self.genes, *CLIPS])

        def update() -> tuple[Any, Any]:
            result = tracing.with_numpy(function)(*signals.values(), genes)
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("it must return two numbers: the new trace, and the change in the weight")
            trace, change = map(recorder.number, result)
            return (
                np.clip(trace, -genes.trace_clip, genes.trace_clip),
                np.clip(signals["weight"] + change, -genes.weight_clip, genes.weight_clip),
            )

        try:
            return recorder.program(update)
        except Exception as error:
            code = function.__code__
            reached = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == code.co_filename
            ]
            last = max(line for *_, line in code.co_lines() if line)  # if it ran to its end
            raise _refusal(function, reached[-1] if reached else last, str(error)) from None

    def fingerprint(self) -> str:
        """A hash of its arithmetic, genes and signals. Names of variables and comments do not count."""
        described = [*self.program(), list(self.genes.items()), self.centred]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _refusal(function: Any, line: int | None, reason: str) -> WeightbookError:
    code = function.__code__
    line = line or code.co_firstlineno
    text = linecache.getline(code.co_filename, line).strip()
    return WeightbookError(
        f"The rule {function.__name__} cannot be compiled. Line {line}: {text}\nReason: {reason}."
    )


def rule(
    function: Any = None, /, *, genes: Mapping[str, tuple[float, float]] | None = None, centred: bool = False
) -> Any:
    """Make a rule of `f(pre, post, trace, weight, modulator, genes) -> (new trace, change in weight)`.

    `genes` names further heritable genes and their ranges. With `centred`, `pre` is a unit's activity minus
    its running mean, and `post` is the part of a unit's activity that was chance.
    """
    if function is None:
        return lambda function: rule(function, genes=genes, centred=centred)
    function = function.function if isinstance(function, Rule) else function
    if not inspect.isfunction(function):
        raise WeightbookError('Write @rule() or @rule(genes={"name": (low, high)}) above a function.')
    try:
        inspect.signature(function).bind(*SIGNALS, "genes")
    except TypeError:
        raise _refusal(function, None, f"it must take ({', '.join(SIGNALS)}, genes)") from None
    for step in dis.get_instructions(function):
        outer = step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
        if outer or step.opname == "STORE_GLOBAL":
            line = step.positions and step.positions.lineno
            raise _refusal(function, line, "a synapse remembers nothing but its trace and its weight")
    made = Rule(function, _checked(genes or {}), bool(centred))
    if len({made.program() for _ in range(16)}) > 1:
        raise _refusal(function, None, "it changes from call to call, as if it drew random numbers")
    return made


def _checked(genes: Any) -> dict[str, tuple[float, float]]:
    try:
        ranges = RANGES.validate_python(genes)
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"[{name!r}]" for name in fault["loc"][:1])
        raise WeightbookError(f"genes{where}: {fault['msg']}. Each gene is a name and (low, high).") from None
    for name, (low, high) in ranges.items():
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise WeightbookError(f"{name!r} cannot name a gene, since genes.{name} must be a plain name.")
        if name in TAKEN:
            raise WeightbookError(f"Every organism already has a {name!r}. Give the gene another name.")
        if low > high:
            raise WeightbookError(f"The range of {name} must be (low, high), not ({low}, {high}).")
    return ranges
