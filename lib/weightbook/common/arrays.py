"""Arrays in a user's file, whichever library saved them and whatever its name. No code in a file is run."""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from weightbook.common import files, pickles
from weightbook.common.errors import WeightbookError
from weightbook.common.pickles import CLASS

MAX_NUMBERS = 2**26  # in one array: a file can declare far more than it stores
MAX_JSON_BYTES = 64 * 2**20  # parsed, it takes many times as much
_TORCH_MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, 2)[2:-1]  # the number that opens torch's old format
_EXPORT_INDEX = re.compile(r"data/(weights|constants)/\w+_config\.json$")
_MODULE_PARTS = ("_modules", "_parameters", "_buffers")  # left out of names, as in a state_dict


def _safetensors(content: bytes) -> dict[str, Any]:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.pop("__metadata__", None) or {}
    if any(entry["dtype"].startswith(("BF", "F8")) for entry in header.values()):  # NumPy has neither
        from safetensors.torch import load

        return metadata | dict(sorted(load(content).items()))
    return metadata | dict(sorted(safetensors.numpy.load(content).items()))


def _npy(content: bytes) -> Any:
    stream, npy = io.BytesIO(content), np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return pickles.load(stream.read()) if header(stream)[2].hasobject else np.load(io.BytesIO(content))


def _hdf5(content: bytes) -> dict[str, Any]:
    import h5py

    found: dict[str, Any] = {}

    def visit(name: str, item: Any) -> None:
        stored = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)  # not elsewhere
        if stored and item.dtype.kind in "fiu" and (item.size or 0) <= MAX_NUMBERS // 16:
            found[name.replace("/", ".")] = item[()]

    with h5py.File(io.BytesIO(content)) as file:
        file.visititems(visit)
        return found | {"config": json.loads(file.attrs.get("model_config", "{}"))}


def _exported(archive: zipfile.ZipFile) -> dict[str, Any]:
    """The floating-point tensors in a file from `torch.export.save`, whose own loader may unpickle."""
    import torch

    found, kinds = {}, {6: torch.half, 7: torch.float, 8: torch.double, 13: torch.bfloat16}
    stored = cache(lambda name: bytearray(archive.read(name)))  # many tensors may share one
    for index in filter(_EXPORT_INDEX.search, archive.namelist()):
        for name, entry in json.loads(archive.read(index))["config"].items():
            if not entry["use_pickle"] and (meta := entry["tensor_meta"])["dtype"] in kinds:
                shape, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
                if raw := stored(f"{index.rpartition('/')[0]}/{entry['path_name']}"):
                    flat = torch.frombuffer(raw, dtype=kinds[meta["dtype"]])
                    found[name] = flat.as_strided(shape, strides, meta["storage_offset"]["as_int"])
    return found


def _zip(content: bytes) -> Any:
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = archive.namelist()
    if any(name.endswith("/data.pkl") for name in names):
        return pickles.load_torch(content)
    if any(map(_EXPORT_INDEX.search, names)):
        return _exported(archive)
    if "model.weights.h5" in names:
        return _hdf5(archive.read("model.weights.h5")) | {"config": json.loads(archive.read("config.json"))}
    if not all(name.endswith(".npy") for name in names):
        raise WeightbookError("It is a zip of other files. Unpack it, and give the one with the weights.")
    return {name.removesuffix(".npy"): _npy(archive.read(name)) for name in names}


def _json(content: bytes) -> Any:
    if len(content) > MAX_JSON_BYTES:
        raise WeightbookError(f"It is over the limit of {MAX_JSON_BYTES >> 20} MiB for JSON.")
    return json.loads(content)


def _onnx(content: bytes, folder: Path) -> dict[str, Any]:
    """The graph's `constants` by name, and its `nodes`: each an op with inputs, outputs and attributes."""
    try:
        import onnx
    except ImportError:
        raise WeightbookError("Reading ONNX needs its library: pip install onnx") from None

    def value(item: Any) -> Any:
        if not isinstance(item, onnx.TensorProto):
            return item
        if item.external_data and not (folder / (name := item.external_data[0].value)).exists():
            raise WeightbookError(f"Its weights are in {name}, which must be in the same folder.")
        return onnx.numpy_helper.to_array(item, str(folder))

    graph = onnx.load_model_from_string(content).graph
    constants, nodes = {tensor.name: value(tensor) for tensor in graph.initializer}, []
    for node in graph.node:
        attributes = {a.name: value(onnx.helper.get_attribute_value(a)) for a in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = np.asarray(*attributes.values())
        else:
            nodes.append({"op": node.op_type, "in": list(node.input), "out": node.output[0]} | attributes)
    return {CLASS: "onnx", "constants": constants, "nodes": nodes}


def _format(content: bytes, folder: Path) -> tuple[str, Callable[[bytes], Any]]:
    """The format that the first bytes announce, and its reader."""
    if content.startswith(b"version https://git-lfs"):
        raise WeightbookError("It is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`.")
    if content.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        raise WeightbookError("It is a web page. Download the raw file, not the page that shows it.")
    if content.endswith(bytes.fromhex("57fb808b247547db")):
        raise WeightbookError(
            "It is a TensorFlow checkpoint's index. Give the .json or .h5 file of that model, "
            "or the arrays from `model.get_weights()`."
        )
    formats: dict[str, tuple[bool, Callable[[bytes], Any]]] = {
        "a zip": (content.startswith(b"PK\3\4"), _zip),
        "NumPy": (content.startswith(b"\x93NUMPY"), _npy),
        "HDF5": (content.startswith(b"\x89HDF"), _hdf5),
        "safetensors": (content[4:9] == b"\0\0\0\0{", _safetensors),
        "torch": (content.startswith(b"\x80") and _TORCH_MAGIC in content[:32], pickles.load_torch),
        "a pickle": (content.startswith(b"\x80"), pickles.load),
        "ONNX": (content.startswith(b"\x08"), lambda content: _onnx(content, folder)),
    }
    fallback = "JSON (and it is not torch, NumPy, safetensors, Keras or ONNX)", _json
    return next(((name, reader) for name, (fits, reader) in formats.items() if fits), fallback)


@contextmanager
def opened(path: str | Path, max_bytes: int) -> Iterator[Any]:
    """What the file holds, as nested dicts and lists. Any failure in the block is put down to the file."""
    content, name = files.read(path, max_bytes), "arrays"
    try:
        name, reader = _format(content, Path(path).expanduser().parent)
        if content.startswith(b"PK\3\4"):
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
            if unpacked > max_bytes:
                raise WeightbookError(f"It unpacks to more than the limit of {max_bytes >> 20} MiB.")
        tree = reader(content)
        del content
        yield tree
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None
    except Exception as error:  # each format's library has errors of its own
        raise WeightbookError(f"{path} cannot be read as {name}: it is cut short or damaged.") from error


def walk(tree: Any, skip: tuple[str, ...] = (), name: str = "") -> Iterator[tuple[str, Any]]:
    """All that nested dicts, lists and torch modules hold, by dotted name, but for names with a `skip`."""
    if any(word in name.lower() for word in skip):
        return
    if hasattr(tree, "state_dict") and hasattr(tree, "_modules"):
        scripted = tree.state_dict() if hasattr(tree, "original_name") else None
        tree = scripted or {CLASS: f"{type(tree).__module__}.{type(tree).__name__}"} | vars(tree)
    if isinstance(tree, list | tuple) and _rectangular(tree):
        tree = np.array(tree, object)
        with suppress(TypeError, ValueError):  # not all numbers: it matters only if this array is wanted
            tree = tree.astype(float)
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from walk(
                branch, skip, name if key in _MODULE_PARTS else f"{name}.{key}" if name else str(key)
            )
    else:
        yield name, tree


def leaves(tree: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in `tree`, by dotted name."""
    return ((name, as_array(leaf, name)) for name, leaf in walk(tree) if getattr(leaf, "ndim", 0))


def as_array(tensor: Any, name: str) -> np.ndarray:
    """Any library's tensor, in NumPy."""
    if np.prod(tuple(tensor.shape), dtype=float) > MAX_NUMBERS:
        raise WeightbookError(f"{name or 'Its tensor'} is over the limit of {MAX_NUMBERS:,} numbers.")
    if not hasattr(tensor, "detach"):
        return np.asarray(tensor)
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).detach().cpu().numpy()


def _rectangular(items: list | tuple) -> bool:
    """Whether nested lists are one array. A gap, such as the null that JSON has for NaN, must not hide it."""
    if any(hasattr(item, "shape") for item in items):
        return False
    try:
        array = np.array(items, object)
        kinds = set(map(type, array.flat))
        if kinds == {str} and array.ndim > 1:  # numbers in quotes, as a converted spreadsheet has them
            kinds = {type(float(text)) for text in array.flat}
    except ValueError:
        return False
    return bool(kinds & {int, float}) and not kinds & {dict, list}
