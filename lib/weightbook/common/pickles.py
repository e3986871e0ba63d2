"""Pickles, read without running them.

A pickle is a program that imports names and calls them. Here nothing is imported: each name stands for an
inert class that only notes its arguments and state. Afterwards, the notes that describe arrays become arrays,
and the rest become dicts. torch's `weights_only` loader is as safe, but refuses a whole file for the sake of
one module, NumPy scalar or Namespace in it.
"""

import io
import pickle
import warnings
import zipfile
from collections.abc import Iterator
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from weightbook.common.errors import WeightbookError

CLASS = "__class__"  # the key under which an object's dict names its class
MAX_PARTS = 2_000_000  # a few bytes of shared references can stand for billions


class _Inert:
    origin = ""
    args: tuple
    state: Any
    entries: dict

    def __new__(cls, *args: Any, **_: Any) -> "_Inert":
        self = super().__new__(cls)
        self.args, self.state, self.entries = args, None, {}
        return self

    def __call__(self, *args: Any) -> "_Inert":
        return _Inert(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, value: Any) -> None:
        self.entries[len(self.entries)] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (_Inert,), {"origin": f"{module}.{name}"})


def load(content: bytes) -> Any:
    """A plain pickle, as arrays in nested dicts and lists."""
    return _resolve(_Unpickler(io.BytesIO(content), encoding="latin1").load(), (), count())


def load_torch(content: bytes) -> Any:
    """A file from `torch.save` or `torch.jit.save`. torch reads the storages, and `_Unpickler` the rest."""
    import torch

    class Unpickler(_Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            bytes_only = name == "UntypedStorage"
            return SimpleNamespace(dtype=torch.uint8) if bytes_only else super().find_class(module, name)

        def load(self) -> Any:  # the old format lists each module's source, for torch to compare and patch
            storage = self.persistent_load
            self.persistent_load = lambda key: storage(key) if key[0] == "storage" else key[1]  # type: ignore[method-assign]
            return super().load()

    if content.startswith(b"PK") and b"constants.pkl" in content:  # torch would run this as TorchScript
        archive, stream = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        with zipfile.ZipFile(stream, "w") as plain:
            for name in archive.namelist():
                if "constants.pkl" not in name:
                    plain.writestr(name, archive.read(name))
        content = stream.getvalue()
    inert = SimpleNamespace(
        __name__=__name__, Unpickler=Unpickler, load=lambda file, **_: _Unpickler(file).load()
    )
    with warnings.catch_warnings(action="ignore"):
        notes = torch.load(io.BytesIO(content), "cpu", pickle_module=inert, weights_only=False)
    return _resolve(notes, (), count())


def _resolve(note: Any, ancestors: tuple[int, ...], parts: Iterator[int]) -> Any:
    def inner(value: Any) -> Any:
        return _resolve(value, (*ancestors, id(note)), parts)

    if next(parts) > MAX_PARTS:
        raise WeightbookError(f"It is made of more than {MAX_PARTS:,} objects.")
    if id(note) in ancestors:
        return None
    if isinstance(note, dict):
        return {key: inner(value) for key, value in note.items()}
    if isinstance(note, list | tuple):
        return [inner(value) for value in note]
    if isinstance(note, type):
        return getattr(note, "origin", None)
    if not isinstance(note, _Inert):
        return note
    origin, args, state = note.origin, inner(note.args), inner(note.state)
    if origin.endswith(("._rebuild_from_type_v2", "._reconstruct_array")):  # a tensor's subclass; a JAX array
        origin, args, state = args[0], args[2], args[2]
    if origin.endswith("._reconstructor"):
        origin = args[0]
    if (array := _array(origin, args, state)) is not None:
        return array
    attributes = state if isinstance(state, dict) and origin != "collections.OrderedDict" else {}
    return {CLASS: origin, **attributes, **inner(note.entries)}


def _array(origin: str, args: list, state: Any) -> Any:
    """What this call would have made, if it is one by which NumPy or torch pickles an array."""
    match origin.split(".")[0], origin.split(".")[-1]:
        case "_codecs", "encode":
            return args[0].encode("latin1")
        case "numpy", "dtype":
            return np.dtype(args[0]).newbyteorder(state[1])
        case "numpy", "scalar":
            return _numpy([], args[0], False, args[1])[()]
        case "numpy", "_reconstruct":
            return _numpy(*state[-4:])
        case "numpy", "_frombuffer":
            return _numpy(args[2], args[1], args[3] == "F", args[0])
        case "torch", "_load_from_bytes":
            return load_torch(args[0])
        case "torch", "_rebuild_parameter" | "_rebuild_parameter_with_state":
            return args[0]
        case "torch", "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3" as version:
            import torch

            storage, offset, shape, strides = args[:4]
            dtype = vars(torch)[args[6].removeprefix("torch.")] if version.endswith("v3") else storage.dtype
            return (
                torch.empty(0, dtype=dtype).set_(storage._untyped_storage).as_strided(shape, strides, offset)
            )
    return None


def _numpy(shape: list[int], dtype: np.dtype, fortran: bool, raw: Any) -> Any:
    if dtype.hasobject:
        return raw if shape else raw[0]  # a list of the objects
    raw = raw.encode("latin1") if isinstance(raw, str) else raw
    flat = np.frombuffer(raw, dtype) if raw else np.zeros(0 if shape else 1, dtype)
    return flat.reshape(shape, order="F" if fortran else "C")
