"""Cached, resumable jobs. A stored result is used only if nothing that made it has changed."""

import contextlib
import hashlib
import inspect
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numba

from weightbook.common import devices, store
from weightbook.common.errors import WeightbookError
from weightbook.common.fingerprint import ENVIRONMENT, Fingerprints, Reach
from weightbook.common.progress import progress
from weightbook.workbook.cluster import connected
from weightbook.workbook.traces import Trace, traced

Call = Mapping[str, Any]


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("numpy", "scipy", "numba", "torch")}


def _conditions() -> dict[str, Any]:
    """What every result depends on, whether or not its code says so."""
    torch = sys.modules.get("torch")
    return versions() | {"torch's dtype": str(torch.get_default_dtype()) if torch else "torch.float32"}


def _key(*reaches: Reach) -> str:
    doubted = any(reach.doubts for reach in reaches) and uuid.uuid4()
    parts = [_conditions(), devices.plain(), doubted, *(reach.digest for reach in reaches)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def key(*parts: Any) -> str:
    """A name for these values and all that they reach. If any of that is in doubt, a new name every time."""
    return _key(Fingerprints().of(parts))


@dataclass(frozen=True)
class _Job:
    call: Call
    reach: Reach


def run(
    function: Callable[..., Any],
    calls: Sequence[Call],
    folder: Path,
    *,
    device: str = "cpu",
    workers: int = -1,
    cluster: str = "",
    label: str = "jobs",
    together: Callable[[Sequence[Call]], Iterator[Any]] | None = None,
) -> list[Any]:
    """`[function(**call) for call in calls]`, computing only what `folder` does not hold.

    Several calls run in one single-threaded process a core, or on the dask scheduler at the address
    `cluster`. Give `workers=1` to a function that uses all of this machine's cores itself.
    Equal calls are computed once. `together`, if given, takes all the missing calls in place of `function`
    and yields their results in order, for a device that gains from working on several at a time.
    """
    fingerprints, signature = Fingerprints(), inspect.signature(function)
    task, paths, todo, results = fingerprints.of((function, device)), [], {}, {}
    for call in calls:
        reach = fingerprints.of(signature.bind(**call).arguments)
        paths.append(path := folder / f"{_key(task, reach)}.npz")
        reach.add(task)
        with contextlib.suppress(WeightbookError):  # absent or damaged: compute it
            result, read, written = store.load(path)
            if Trace(read, set(written)).holds(reach.texts):
                results[path] = result
        if path not in results:
            todo[path] = _Job(call, reach)

    doubts: set[str] = set()
    with progress(label, len(todo) + len(results), len(results), shown=len(todo) > 1) as bar:

        def keep(path: Path, result: Any, trace: Trace) -> None:
            results[path], doubted = result, todo.pop(path).reach.doubts | trace.doubts
            doubts.update(doubted)
            if not doubted:
                try:
                    store.save(path, [result, trace.read, sorted(trace.written)])
                except store.Unstorable as error:
                    doubts.add(str(error).rstrip("."))
            bar.update()

        if together and todo:
            for path, result in zip(list(todo), together([job.call for job in todo.values()]), strict=True):
                keep(path, result, Trace())
        elif (cluster and todo) or (workers != 1 and len(todo) > 1):
            for path, result, trace in _in_parallel(function, dict(todo), workers, cluster):
                keep(path, result, trace)
        for path, job in list(todo.items()):  # with whatever no worker could do exactly as it is here
            with traced(job.reach) as trace:
                result = function(**job.call)
            keep(path, result, trace)
    if doubts:
        print(f"Not cached, so it will be computed again: {'; '.join(sorted(doubts))}.")
    return [results[path] for path in paths]


def _in_parallel(
    function: Callable[..., Any], todo: Mapping[Path, _Job], workers: int, cluster: str
) -> Iterator[tuple[Path, Any, Trace]]:
    """The jobs that workers can do, as they end. A worker imports modules for itself, so it checks them."""
    environment = {devices.PLAIN: str(int(devices.plain()))} if cluster else dict(os.environ)
    place = _Place(uuid.uuid4().hex, _conditions(), environment, None if cluster else Path.cwd())

    def parcels() -> Iterator[Any]:
        for path, job in todo.items():
            with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
                if job.reach.doubts <= {ENVIRONMENT}:
                    yield joblib.delayed(_work)(path, cloudpickle.dumps((function, job)), place)

    # joblib replaces a worker that has grown, as by importing torch, and nothing is lost.
    warnings.filterwarnings("ignore", "A worker stopped")
    local = partial(joblib.parallel_config, "loky", n_jobs=workers, inner_max_num_threads=1)
    with connected(cluster) if cluster else local():
        pool = joblib.Parallel(return_as="generator_unordered", batch_size=1, max_nbytes=None)
        for path, result, trace in pool(parcels()):
            if trace and trace.holds(todo[path].reach.texts):
                yield path, result, trace
            elif cluster:
                other = result if not trace else "a file that the job reads"
                raise WeightbookError(
                    f"A worker has another version of {other}. Install the same everywhere, and restart."
                )


@dataclass(frozen=True)
class _Place:
    """The process that asks for a batch of jobs."""

    batch: str
    conditions: dict[str, Any]
    environment: dict[str, str]
    folder: Path | None

    def imitate(self) -> None:
        if self.folder:
            os.chdir(self.folder)
        for name in {*self.environment, *(os.environ if self.folder else ())}:
            if not name.endswith("_THREADS"):
                os.environ.pop(name, None)
                os.environ.update({name: self.environment[name]} if name in self.environment else {})


@lru_cache(1)
def _fingerprints(batch: str) -> Fingerprints:
    return Fingerprints()


def _work(path: Path, parcel: bytes, place: _Place) -> tuple[Path, Any, Trace | None]:
    """One job in a worker. If the worker is not what the key says, no trace, and the name of what differs."""
    place.imitate()
    try:
        function, job = pickle.loads(parcel)
        here = _fingerprints(place.batch).member
        other = [name for name, value in _conditions().items() if value != place.conditions[name]]
        other += [
            m[0]
            for m, digest in job.reach.members.items()
            if here(m).digest != digest or here(m).doubts - {ENVIRONMENT}
        ]
    except (ImportError, AttributeError) as error:
        other = [f"a module ({error})"]
    if other:
        return path, other[0], None
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        with traced(job.reach) as trace:
            result = function(**job.call)
    finally:
        numba.set_num_threads(threads)
    return path, result, trace
