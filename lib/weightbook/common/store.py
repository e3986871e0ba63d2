"""Values on disk without pickle: an npz of their arrays and a JSON outline of the rest."""

import dataclasses
import importlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from weightbook.common import files
from weightbook.common.errors import WeightbookError

MAX_BYTES = 2 * 2**30  # the largest world takes 1.3


class Unstorable(WeightbookError):
    """A value that would need a pickle, or is too large."""


def save(path: str | Path, value: Any) -> None:
    """Store numbers, text and arrays, nested in lists, tuples, dicts and the library's dataclasses."""
    arrays: list[np.ndarray] = []

    def outline(part: Any) -> Any:
        kind = type(part)
        if isinstance(part, np.ndarray | np.generic):
            arrays.append(np.asarray(part))
            return {"array" if isinstance(part, np.ndarray) else "scalar": f"arr_{len(arrays) - 1}"}
        if part is None or kind in (bool, int, float, str):
            return part
        if kind in (list, tuple, dict):
            return {kind.__name__: [outline(item) for item in (part.items() if kind is dict else part)]}
        if dataclasses.is_dataclass(part) and kind.__module__.startswith("weightbook."):
            fields = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
            return {"dataclass": [kind.__module__, kind.__name__, outline(fields)]}
        raise Unstorable(f"A {kind.__name__} cannot be stored: use arrays, numbers, text, lists and dicts.")

    text, buffer = json.dumps(outline(value)), io.BytesIO()
    if any(array.dtype.hasobject for array in arrays):
        raise Unstorable("An array of Python objects cannot be stored.")
    np.savez(buffer, *arrays, outline=np.frombuffer(text.encode(), np.uint8))
    _refuse_large(path, len(buffer.getvalue()))
    files.write(path, buffer.getvalue())


def load(path: str | Path) -> Any:
    def rebuild(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        [(kind, content)] = part.items()
        if kind in ("array", "scalar"):
            return arrays[content] if kind == "array" else arrays[content][()]
        if kind == "dataclass":
            return _dataclass(*content[:2])(**rebuild(content[2]))
        return {"list": list, "tuple": tuple, "dict": dict}[kind](map(rebuild, content))

    try:
        with Path(path).expanduser().open("rb") as file:
            _refuse_large(path, os.fstat(file.fileno()).st_size)
            with np.load(file) as arrays:
                _refuse_large(path, sum(entry.file_size for entry in arrays.zip.infolist()))
                return rebuild(json.loads(arrays["outline"].tobytes()))
    except WeightbookError:
        raise
    except (OSError, EOFError, zipfile.BadZipFile, ValueError, LookupError, TypeError) as error:
        raise WeightbookError(f"{path} is damaged, or was not written by Weightbook.") from error


def _refuse_large(path: str | Path, size: int) -> None:
    if size > MAX_BYTES:
        raise Unstorable(f"{path} takes {size:,} bytes, over the limit of {MAX_BYTES >> 30} GiB.")


def _dataclass(module: str, name: str) -> type:
    found = getattr(importlib.import_module(module), name, None) if module.startswith("weightbook.") else None
    if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
        raise LookupError(name)
    return found
