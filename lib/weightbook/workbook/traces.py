"""What a job takes from outside Python as it runs: files, other programs, and global random state."""

import os
import pickle
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from weightbook import SOURCE
from weightbook.common import files, sources
from weightbook.common.fingerprint import Reach

READS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
UNKNOWABLE = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "socket.connect", "ctypes.dlopen"}
_active: list["Trace"] = []
_busy = threading.local()


@dataclass
class Trace:
    read: dict[str, str] = field(default_factory=dict)  # each path, with the `state` in which it was found
    written: set[str] = field(default_factory=set)
    doubts: set[str] = field(default_factory=set)

    def holds(self, texts: Iterable[str]) -> bool:
        """Whether its files are as they were, and no string of the job has come to name another."""
        return all(state(path) == was for path, was in self.read.items()) and named(texts) <= {
            *self.read,
            *self.written,
        }


def named(texts: Iterable[str]) -> set[str]:
    """The strings that name a file. A library written in C opens one unseen."""
    return {os.path.normpath(text) for text in texts if len(text) < 1024 and os.path.isfile(text)}  # noqa: PTH113


@lru_cache(64)
def _large(path: Path, stamp: tuple[int, ...]) -> str:
    return files.sha256(path)


def state(name: str) -> str:
    """A file's hash, or a folder's names. Any job that is under way now depends on it too."""
    path, _busy.now = Path(name), True
    try:
        about = path.stat()
        if path.is_dir():
            found = repr(sorted(entry.name for entry in path.iterdir()))
        elif not path.is_file():
            found = os.urandom(8).hex()  # a pipe or a device never holds the same twice
        elif about.st_size > 2**22:
            found = _large(
                path.absolute(), (about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
            )
        else:
            found = files.sha256(path)
    except (OSError, ValueError):
        found = "absent"
    finally:
        _busy.now = False
    for trace in _active:
        if name not in trace.written:
            trace.read.setdefault(name, found)
    return found


def _asker(frame: FrameType | None) -> str:
    """Who is behind an event: the `reader`, the `library` itself, or `nobody` who changes a result."""
    direct = True
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if "importlib" in module or module.startswith("numba."):
            return "nobody"
        if sources.in_library(module):
            return "library" if direct else "nobody"
        if not sources.installed(module):
            return "reader"
        direct &= module.partition(".")[0] in sys.stdlib_module_names
        frame = frame.f_back
    return "library"


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if (
        not _active
        or not (event in READS or event in UNKNOWABLE or event == "os.rename")
        or getattr(_busy, "now", False)
    ):
        return
    asker = _asker(sys._getframe(1))
    if event in UNKNOWABLE:
        for trace in _active if asker == "reader" else ():
            trace.doubts.add("it calls on another program, or the network")
        return
    with suppress(TypeError):  # a file that is already open
        path = os.path.normpath(os.fsdecode(arguments[event == "os.rename"] or "."))
        fixed = (
            sources.in_installation(path)
            or Path(path) in SOURCE
            or path.startswith(("/proc/", "/sys/", "/dev/null"))
        )
        if event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC)):
            for trace in _active:
                trace.written.add(path)
        elif asker != "nobody" and not fixed:
            state(path)


_listen = cache(lambda: sys.addaudithook(_hear))


def _generators(reach: Reach) -> list[Any]:
    """The states of the global generators that the job's code does not seed for itself."""
    seeds, torch = {"random", "seed"} <= reach.names, sys.modules.get("torch")
    return [
        not seeds and "random" in reach.names and random.getstate(),
        not seeds and pickle.dumps(np.random.get_state()),  # noqa: NPY002
        torch and "manual_seed" not in reach.names and torch.get_rng_state().numpy().tobytes(),
    ]


@contextmanager
def traced(reach: Reach) -> Iterator[Trace]:
    """Follow one job. Its helpers first forget their old answers, which may hide a file or an edit."""
    _listen()
    for forget in reach.memories:
        forget()
    before, at_start = _generators(reach), {path: state(path) for path in named(reach.texts)}
    _active.append(trace := Trace())
    try:
        yield trace
    finally:
        _active.pop()
    trace.read |= {path: found for path, found in at_start.items() if path not in trace.written}
    if any(was and was != now for was, now in zip(before, _generators(reach), strict=True)):
        trace.doubts.add("it draws from a global random generator that it does not seed")
