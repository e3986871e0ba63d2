"""A hash of a value and of all the code and data that it can reach, equal from one process to the next.

Only installed packages are taken on trust, by their version. All else is hashed as it is in memory, so the
hash describes what would really run. What cannot be hashed is a doubt, and the caller must compute again.
"""

import builtins
import copyreg
import dis
import functools
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from weightbook.common import sources

Member = tuple[str, str]  # a module, and a name in it; "" for the source of a library module
ATOMS = (type(None), bool, int, float, complex, str, type(...))
HOLDERS = {
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func",),
}
NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__builtins__", "_abc_impl"}
# How Python 3.14 stores a class's annotations. They are hashed as values, whether or not they have been read.
NOT_BEHAVIOUR |= {"__annotate_func__", "__annotations_cache__", "__classdictcell__"}
CODE = "code exceptiontable argcount kwonlyargcount flags varnames names consts".split()  # noqa: SIM905
HEAP_TYPE = 1 << 9
ENVIRONMENT = "it reads environment variables"
OPEN_ENDED = dict.fromkeys(map(id, (os.environ, os.getenv)), ENVIRONMENT) | dict.fromkeys(
    map(id, (eval, exec, globals, input, __import__, importlib.import_module, sys.modules, sys._getframe)),
    "it looks up code or variables by name as it runs",
)


@dataclass
class Reach:
    """What a value depends on."""

    digest: str = ""
    members: dict[Member, str] = field(default_factory=dict)  # which another process would import for itself
    doubts: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)  # the reader's strings, any of which may name a file
    names: set[str] = field(default_factory=set)  # those in the reader's code
    memories: list[Any] = field(
        default_factory=list
    )  # for each helper that keeps old answers, how to clear it

    def add(self, other: "Reach") -> None:
        self.members = other.members | self.members
        self.doubts |= other.doubts
        self.texts |= other.texts
        self.names |= other.names
        self.memories += other.memories


def _hash(description: Any) -> str:
    return hashlib.sha256(repr(description).encode(errors="backslashreplace")).hexdigest()


class Fingerprints:
    """Hashes several values at one moment, and each member of a module only once."""

    def __init__(self) -> None:
        self._members: dict[Member, Reach] = {}
        self.edited = functools.cache(sources.edited)

    def of(self, value: Any) -> Reach:
        reach = _Walk(value, library=False).reach
        queue = list(reach.members)
        for member in queue:
            part = self.member(member)
            queue += part.members.keys() - reach.members.keys()
            reach.add(part)
            reach.members[member] = part.digest
        reach.digest = _hash([reach.digest, sorted(reach.members.items())])
        return reach

    def member(self, member: Member) -> Reach:
        if member not in self._members:
            module, name = member
            if name:
                value = vars(importlib.import_module(module)).get(name)
                self._members[member] = _Walk(value, sources.in_library(module), member).reach
            else:
                files, digest = sources.library_files(module)
                changed = {
                    f"{file.name} has changed since it was imported: restart the kernel"
                    for file in files
                    if self.edited(file)
                }
                self._members[member] = Reach(digest, doubts=changed)
        return self._members[member]


@functools.lru_cache(4096)
def _uses(code: CodeType) -> tuple[list[str], frozenset[str], list[tuple[str, Any, int]]]:
    """The globals that code reads, every name in it, and its imports."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    names = frozenset([*code.co_names, *(constant for constant in code.co_consts if type(constant) is str)])
    imports = [
        (s.argval, steps[i - 1].argval, steps[i - 2].argval)
        for i, s in enumerate(steps)
        if s.opname == "IMPORT_NAME"
    ]
    for inner in (_uses(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        read, names, imports = read + inner[0], names | inner[1], imports + inner[2]
    return sorted(set(read)), names, imports


def _importable(name: Any) -> bool:
    return name != "__main__" and getattr(sys.modules.get(name), "__spec__", None) is not None


class _Walk:
    """Describes one value in plain data, stopping at the members of modules.

    The library's source is hashed too, so what cannot be described in it is no doubt.
    """

    def __init__(self, value: Any, library: bool, member: Member = ("", "")) -> None:
        self.reach, self.library, self.member = Reach(), library, member
        self.seen: dict[int, tuple[int, Any]] = {}
        self.modules: set[str] = set()
        try:
            self.reach.digest = _hash(self.describe(value))
        except Exception as error:  # any object's pickling may fail, in any way
            self.doubt(f"it reads something that cannot be hashed ({error})")

    def doubt(self, why: str) -> None:
        self.reach.doubts |= set() if self.library else {why}

    def refer(self, module: str, name: str) -> Member:
        self.reach.members[module, name] = ""
        if sources.in_library(module):
            self.reach.members[module, ""] = ""
        return module, name

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if (kind is str or isinstance(value, PurePath)) and not self.library:
            self.reach.texts.add(str(value))
        if kind in ATOMS:
            return value
        if kind is tuple:
            return tuple(map(self.describe, value))
        if kind in (set, frozenset):
            return "set", sorted(repr(self.describe(item)) for item in sorted(value, key=repr))
        if kind is bytes:
            return "bytes", hashlib.sha256(value).hexdigest()
        if kind is np.ndarray:
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return str(value.dtype), value.shape, self.describe(content)
        if id(value) in OPEN_ENDED:
            return self.doubt(OPEN_ENDED[id(value)])
        if kind is FunctionType or isinstance(value, type):
            module, name = member = str(value.__module__), value.__qualname__
            if _importable(module) and vars(sys.modules[module]).get(name) is value and member != self.member:
                return (self.package(module), member) if sources.installed(module) else self.refer(*member)
        if id(value) in self.seen:
            return "again", self.seen[id(value)][0]
        self.seen[id(value)] = len(self.seen), value
        return self.describe_new(value, kind)

    def describe_new(self, value: Any, kind: type) -> Any:
        if kind is list:
            return list(map(self.describe, value))
        if kind in (dict, MappingProxyType):
            return "dict", self.describe(list(value.items()))
        if kind is CodeType:
            return self.describe([getattr(value, f"co_{part}") for part in CODE])
        if kind is FunctionType:
            return self.function(value)
        if isinstance(value, type):
            return self.a_class(value)
        if isinstance(value, ModuleType):
            return self.module(value, frozenset())
        if kind in HOLDERS:
            return kind.__name__, [self.describe(getattr(value, part)) for part in HOLDERS[kind]]
        maker = str(kind.__module__)
        if maker.partition(".")[0] in ("functools", "numba") and hasattr(value, "__wrapped__"):
            forget = getattr(value, "cache_clear", None) or getattr(value, "recompile", None)
            self.reach.memories += [forget] if forget and not self.library else []
            options = getattr(value, "targetoptions", None), getattr(value, "locals", None)
            return kind.__name__, self.describe((value.__wrapped__, *options))
        if any(str(base.__module__).startswith(("numba.core.types", "llvmlite.ir")) for base in kind.__mro__):
            return str(value)  # a compiler's type, whose pickle varies with its use
        if (torch := sys.modules.get("torch")) and torch.is_tensor(value):  # its pickle holds an address
            content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            about = value.dtype, value.device, value.shape, value.requires_grad
            return repr(about), self.describe((kind, content))
        try:
            return self.pickled(value, kind, maker)
        except TypeError:  # such as a lock. In the library, it must not hide what lies beside it
            if not self.library:
                raise
            return kind.__name__

    def pickled(self, value: Any, kind: type, maker: str) -> Any:
        """Any other object is what its pickle would hold, and all of its attributes if it is the reader's."""
        reduced = copyreg.dispatch_table.get(kind, lambda value: value.__reduce_ex__(4))(value)
        if isinstance(reduced, str):  # its name alone
            home = str(getattr(value, "__module__", None) or maker)
            if not sources.installed(home):
                self.doubt(f"it calls {reduced}, which cannot be hashed")
            return self.package(home), home, reduced
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        readers = not (sources.installed(maker) or sources.in_library(maker))
        return self.describe((kind, parts, readers and getattr(value, "__dict__", None)))

    def package(self, module: str) -> str:
        top = module.partition(".")[0]
        self.reach.names.add(top)
        version = getattr(sys.modules.get(top), "__version__", "")
        return f"{top} {version} {'' if self.library else sources.package_hash(top)}"

    def function(self, function: FunctionType) -> Any:
        space, (read, names, imports) = function.__globals__, _uses(function.__code__)
        home = space.get("__name__") or ""
        self.library &= sources.in_library(home) or sources.installed(home)  # a reader may patch the library
        cells = [cell.cell_contents for cell in function.__closure__ or () if "empty>" not in repr(cell)]
        parts = [self.module(c, names) if isinstance(c, ModuleType) else self.describe(c) for c in cells]
        own = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        parts.append(self.describe(own))
        if sources.installed(home):
            return self.package(home), parts
        shared = _importable(home) and vars(sys.modules[home]) is space
        if not sources.in_library(home):
            self.reach.names |= names
            for name, members, level in imports:
                parts.append(self.module(__import__(name, space, None, members, level), names))
        for name in read:
            if isinstance(value := space.get(name, getattr(builtins, name, None)), ModuleType):
                parts.append(self.module(value, names))
            else:
                parts.append(self.refer(home, name) if shared and name in space else self.describe(value))
        return self.refer(home, "") if sources.in_library(home) else "", parts

    def a_class(self, cls: type) -> Any:
        if not cls.__flags__ & HEAP_TYPE:  # it is written in C
            return repr(cls)
        parts = {name: part for name, part in sorted(vars(cls).items()) if name not in NOT_BEHAVIOUR}
        if sources.in_library(cls.__module__):
            parts = {
                name: part for name, part in parts.items() if name[:2] != "__" or type(part) is FunctionType
            }
        else:
            parts["__annotations__"] = inspect.get_annotations(cls)
        return cls.__qualname__, self.describe((type(cls), cls.__bases__, parts))

    def module(self, module: ModuleType, names: frozenset[str], within: tuple[ModuleType, ...] = ()) -> Any:
        """All of a reader's module. Of any other, the attributes that the code names."""
        name, space = module.__name__, vars(module)
        parts: list[Any] = []
        theirs, ours = sources.installed(name), sources.in_library(name)
        if name == "__main__":
            return self.doubt(OPEN_ENDED[id(globals)])
        if module in within or (not theirs and not ours and name in self.modules):
            return name, parts
        if theirs and self.library:
            return self.package(name), parts
        self.modules.add(name)
        for key in sorted(space.keys() & names if theirs or ours else (k for k in space if k[:2] != "__")):
            value = space[key]
            if isinstance(value, ModuleType):
                inner = self.module(value, names, (*within, module))
                parts += inner[1] if theirs and inner else [inner]
            elif not theirs or type(value) in ATOMS or id(value) in OPEN_ENDED or _patched(value):
                parts.append(self.refer(name, key) if _importable(name) else (key, self.describe(value)))
        return self.package(name) if theirs else self.refer(name, "") if ours else name, parts


def _patched(value: Any) -> bool:
    """Whether a package's attribute is a function of the reader's."""
    return type(value) is FunctionType and not sources.installed(value.__globals__.get("__name__") or "")
