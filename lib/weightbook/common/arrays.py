"""Arrays in a user's file, whichever library saved them. No code in a file is ever run."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from weightbook.common import files
from weightbook.common.errors import WeightbookError

MOST_NUMBERS = 2**26  # in one tensor: a torch file can declare far more than it stores


def _safetensors(content: bytes) -> dict[str, Any]:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.pop("__metadata__", None) or {}
    if any(entry["dtype"].startswith(("BF", "F8")) for entry in header.values()):  # NumPy has neither
        from safetensors.torch import load

        return metadata | load(content)
    return metadata | safetensors.numpy.load(content)


def _torch(content: bytes) -> Any:
    import torch

    with warnings.catch_warnings(action="ignore"):
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


READERS: dict[str, Callable[[bytes], Any]] = {
    ".safetensors": _safetensors,
    ".npy": lambda content: np.load(io.BytesIO(content)),
    ".npz": lambda content: dict(np.load(io.BytesIO(content))),
    ".pt": _torch,
    ".pth": _torch,
    ".json": json.loads,
}


@contextmanager
def opened(path: str | Path, most_bytes: int) -> Iterator[Any]:
    """What the file holds, as nested dicts and lists. Any failure in the block is put down to the file."""
    suffix = Path(path).suffix.lower()
    if suffix not in READERS:
        raise WeightbookError(f"Cannot read arrays from {path}: its name must end in {', '.join(READERS)}.")
    content = files.read(path, most_bytes)
    try:
        if zipfile.is_zipfile(stream := io.BytesIO(content)):
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
            if unpacked > most_bytes:
                raise WeightbookError(f"It unpacks to more than the limit of {most_bytes >> 20} MiB.")
        yield READERS[suffix](content)
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None
    except Exception as error:  # each format's library has errors of its own
        raise WeightbookError(
            f"{path} cannot be read as {suffix}: it is cut short or damaged, or holds more than arrays. "
            "Pickled objects are never loaded: save the arrays themselves, or a state_dict."
        ) from error


def leaves(tree: Any, skip: tuple[str, ...] = (), name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in nested dicts and lists by dotted name, but for those with a word of `skip` in it."""
    if any(word in name.lower() for word in skip):
        return
    if isinstance(tree, list | tuple) and _rectangular(tree):
        tree = np.array(tree, object)
        with suppress(TypeError, ValueError):  # not all numbers: it matters only if this array is wanted
            tree = tree.astype(float)
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(branch, skip, f"{name}.{key}" if name else str(key))
    elif getattr(tree, "ndim", 0):
        yield name, tree if isinstance(tree, np.ndarray) else _from_torch(tree, name)


def _from_torch(tensor: Any, name: str) -> np.ndarray:
    if tensor.numel() > MOST_NUMBERS:
        raise WeightbookError(f"{name or 'Its tensor'} is over the limit of {MOST_NUMBERS:,} numbers.")
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).detach().numpy()


def _rectangular(items: list | tuple) -> bool:
    """Whether nested lists are one array. A gap, such as the null that JSON has for NaN, must not hide it."""
    try:
        return not hasattr(items[0], "shape") and any(
            isinstance(v, int | float) for v in np.array(items, object).flat
        )
    except (IndexError, ValueError):
        return False
