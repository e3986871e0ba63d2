"""Cached, resumable jobs: each result is stored as it arrives, under a key of all that it depends on."""

import contextlib
import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numba
import numpy as np

from weightbook.common import store
from weightbook.common.errors import WeightbookError
from weightbook.common.files import PACKAGE
from weightbook.common.progress import progress
from weightbook.workbook.cluster import connected

FOR_SHOW = ("figures", "widgets", "player", "live")  # modules that change no result


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("numpy", "scipy", "numba", "torch")}


@cache
def _source(study: str) -> str:
    """A hash of what a study computes with."""
    own = [file for file in sorted((PACKAGE / study).rglob("*.py")) if file.stem not in FOR_SHOW]
    shared = [PACKAGE / "workbook/intervals.py", PACKAGE / "common/simd.py"]
    return joblib.hash([file.read_text("utf-8") for file in own + shared])


def _walk(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk(constant)


def _describe(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """Plain data that changes whenever `value` could give another result, and is equal across processes."""
    if value is None or type(value) in (bool, int, float, str):
        return value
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


def _fingerprint(studies: Iterable[str]) -> dict[str, str]:
    return versions() | {f"weightbook.{study}": _source(study) for study in studies}


def _work(path: Path, function: Callable[..., Any], call: Mapping[str, Any], asked: dict[str, str]) -> Any:
    """One job in a worker, which must be what the key says it is."""
    here = _fingerprint(name.partition(".")[2] for name in asked if "." in name)
    if other := [name for name in asked if here[name] != asked[name]]:
        raise WeightbookError(
            f"A worker has another version of {other[0]}. Install the same everywhere, and restart."
        )
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        return path, function(**call)
    finally:
        numba.set_num_threads(threads)


def run(
    function: Callable[..., Any],
    calls: Sequence[Mapping[str, Any]],
    folder: Path,
    *,
    device: str = "cpu",
    workers: int = -1,
    cluster: str = "",
    label: str = "jobs",
    together: Callable[[Sequence[Mapping[str, Any]]], Iterator[Any]] | None = None,
) -> list[Any]:
    """`[function(**call) for call in calls]`, computing only what `folder` does not hold.

    Several calls run in one single-threaded process a core, or on the dask scheduler at the address
    `cluster`. Give `workers=1` to a function that uses all of this machine's cores itself.
    A file is keyed by its name alone, so pass a function the contents, not the path.
    Equal calls are computed once. `together`, if given, takes all the missing calls in place of `function`
    and yields their results in order, for a device that gains from working on several at a time.
    """
    bound = [inspect.signature(function).bind(**call).arguments for call in calls]
    task = key(function, device)
    paths = [folder / f"{key(task, arguments)}.npz" for arguments in bound]
    todo, results = dict(zip(paths, calls, strict=True)), {}
    for path in todo:
        with contextlib.suppress(WeightbookError):  # absent or damaged: compute it
            results[path] = store.load(path)
    todo = {path: call for path, call in todo.items() if path not in results}
    with progress(label, len(todo) + len(results), len(results), shown=len(todo) > 1) as bar:
        if together and todo:
            arriving: Iterable[tuple[Path, Any]] = zip(todo, together(list(todo.values())), strict=True)
        elif (cluster and todo) or (workers != 1 and len(todo) > 1):
            arriving = _in_parallel(function, todo, workers, cluster)
        else:
            arriving = ((path, function(**call)) for path, call in todo.items())
        for path, result in arriving:
            store.save(path, result)
            results[path] = result
            bar.update()
    return [results[path] for path in paths]


def _in_parallel(
    function: Callable[..., Any], todo: Mapping[Path, Mapping[str, Any]], workers: int, cluster: str
) -> Iterator[tuple[Path, Any]]:
    studies = (path.parent.name for path in PACKAGE.glob("*/widgets.py"))
    asked = _fingerprint(study for study in studies if f"weightbook.{study}" in sys.modules)
    local = partial(joblib.parallel_config, "loky", n_jobs=workers, inner_max_num_threads=1)
    with connected(cluster) if cluster else local():
        pool = joblib.Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from pool(joblib.delayed(_work)(path, function, call, asked) for path, call in todo.items())
