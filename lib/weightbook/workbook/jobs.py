"""Cached, resumable jobs: each result is stored as it arrives, under a key of all that it depends on."""

import contextlib
import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np

from weightbook.workbook import store
from weightbook.workbook.errors import WeightbookError
from weightbook.workbook.files import PACKAGE
from weightbook.workbook.progress import progress


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("numpy", "scipy", "numba", "torch")}


@cache
def _source(study: str) -> str:
    return joblib.hash([file.read_bytes() for file in sorted((PACKAGE / study).rglob("*.py"))])


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk(constant)


def _describe(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """Plain data that changes whenever `value` could give another result, and is equal across processes."""
    inner = partial(_describe, within=within)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return "mapping", inner(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value).__name__, [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return "set", sorted(repr(inner(item)) for item in value)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, ModuleType | FunctionType | type):
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if module.startswith("weightbook."):
            return module, value.__name__, _source(module.split(".")[1])
        if isinstance(value, FunctionType) and (module == "__main__" or "<" in value.__qualname__):
            return _describe_function(value, within)
        return module, value.__name__
    if dataclasses.is_dataclass(value):
        return inner([type(value), [getattr(value, field.name) for field in dataclasses.fields(value)]])
    return joblib.hash(value)


def _describe_function(function: FunctionType, within: tuple[Any, ...]) -> Any:
    """A notebook's function is its code, and every variable of the notebook that the code reads."""
    if function in within:
        return function.__name__
    codes = list(_walk(function.__code__))
    text = [(c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, CodeType)]) for c in codes]
    read = {n: function.__globals__[n] for c in codes for n in c.co_names if n in function.__globals__}
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [text, read, captured, function.__defaults__, function.__kwdefaults__]
    return _describe(parts, (*within, function))


def key(*parts: Any) -> str:
    return hashlib.sha256(repr([versions(), _describe(parts)]).encode()).hexdigest()[:32]


def _addressed(path: Path, function: Callable[..., Any], arguments: Mapping[str, Any]) -> tuple[Path, Any]:
    return path, function(**arguments)


def run(
    function: Callable[..., Any],
    calls: Sequence[Mapping[str, Any]],
    folder: Path,
    *,
    device: str = "cpu",
    workers: int = -1,
    label: str = "jobs",
    together: Callable[[Sequence[Mapping[str, Any]]], Iterator[Any]] | None = None,
) -> list[Any]:
    """`[function(**call) for call in calls]`, computing only what `folder` does not hold.

    Several calls run in one single-threaded process a core. Give `workers=1` to a function that uses all
    cores itself. A file is keyed by its name alone, so pass a function the contents, not the path.
    Equal calls are computed once. `together`, if given, takes all the missing calls in place of `function`
    and yields their results in order, for a device that gains from working on several at a time.
    """
    bound = [inspect.signature(function).bind(**call).arguments for call in calls]
    paths = [folder / f"{key(function, arguments, device)}.npz" for arguments in bound]
    todo, results = dict(zip(paths, calls, strict=True)), {}
    for path in todo:
        with contextlib.suppress(WeightbookError):  # absent or damaged: compute it
            results[path] = store.load(path)
    todo = {path: call for path, call in todo.items() if path not in results}
    with (
        joblib.parallel_config("loky", n_jobs=workers if len(todo) > 1 else 1, inner_max_num_threads=1),
        progress(label, len(todo) + len(results), len(results), shown=len(todo) > 1) as bar,
    ):
        if together and todo:
            arriving = zip(todo, together(list(todo.values())), strict=True)
        else:
            pool = joblib.Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
            arriving = pool(joblib.delayed(_addressed)(path, function, call) for path, call in todo.items())
        for path, result in arriving:
            store.save(path, result)
            results[path] = result
            bar.update()
    return [results[path] for path in paths]
