"""Weight files: one reader, and a table of the layouts that people train in."""

import base64
import io
import json
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from weightbook.nca.edits import change_basis
from weightbook.nca.weights import ALPHA, CHANNELS, SENSES, SHAPES, UNITS, Weights
from weightbook.workbook import data, files
from weightbook.workbook.errors import WeightbookError

MOST_BYTES = 16 * 2**20  # the weights take 33 KB


@dataclass(frozen=True)
class Layout:
    interleaved: bool = False  # row 3c + k of W1, not 16k + c, is filter k of channel c
    rows_first: bool = False  # the slope along rows comes before the slope along columns
    gain: float = 1  # what the update is multiplied by
    basis: np.ndarray = field(default_factory=lambda: np.eye(CHANNELS))  # their state @ basis is ours

    def convert(self, w: Weights) -> Weights:
        blocks = (
            w.w1.reshape(CHANNELS, 3, UNITS).swapaxes(0, 1)
            if self.interleaved
            else w.w1.reshape(3, CHANNELS, UNITS)
        )
        w1 = blocks[[0, 2, 1] if self.rows_first else [0, 1, 2]].reshape(SENSES, UNITS)
        return change_basis(Weights(w1, w.b1, self.gain * w.w2, self.gain * w.b2), self.basis)


# CAX keeps RGBA last. Its seed sets alpha alone: adding alpha to each hidden channel makes that seed ours.
_FROM_CAX = np.roll(np.eye(CHANNELS), 4, axis=1)
_FROM_CAX[-1, ALPHA:] = 1

LAYOUTS = {
    "distill": Layout(),  # the web demo's, and ours
    "tensorflow": Layout(interleaved=True),  # Distill's notebook
    "chenmingxiang110": Layout(rows_first=True),
    "cax": Layout(interleaved=True, rows_first=True, gain=2, basis=_FROM_CAX),  # its dropout doubles updates
}


def available(published: bool = True) -> list[str]:
    """The names that `load` knows here: the bundled models, then the published ones in the data folder."""
    bundled = sorted(path.stem for path in files.shipped("data").glob("*.safetensors"))
    fetched = [name for name in data.registry() if name.startswith("nca/") and name.endswith(".json")]
    return bundled + [Path(name).stem for name in fetched if published and data.present(name)]


def load(source: str | Path, layout: str | None = None) -> Weights:
    """A model by name ("lizard-growing"), or from a .json, .npz, .safetensors or .pth file.

    Every layout has the same shapes, so a file that does not show its own needs `layout`: see `LAYOUTS`.
    """
    choices = ", ".join(LAYOUTS)
    if layout is not None and (layout := layout.lower()) not in LAYOUTS:
        raise WeightbookError(f"There is no layout {layout!r}. Choose from {choices}.")
    path = _locate(source)
    content = files.read(path, MOST_BYTES)
    try:
        arrays, named = _read(content, path.suffix.lower())
        weights = _identify(arrays)
    except WeightbookError as error:
        raise WeightbookError(f"{path}: {error}") from None
    except Exception as error:  # each format's library has errors of its own
        raise WeightbookError(
            f"{path} cannot be read as {path.suffix} weights: it is cut short or damaged, or holds more "
            "than arrays."
        ) from error
    if named and layout not in (None, named):
        raise WeightbookError(f"{path} is in the {named} layout, not {layout}.")
    if not layout and arrays.keys() == {"fc0.weight", "fc0.bias", "fc1.weight"}:
        layout = "chenmingxiang110"
    if not (layout := named or layout):
        raise WeightbookError(
            f"{path} does not name its layout. Pass layout= (in a notebook, LAYOUT): {choices}."
        )
    return LAYOUTS[layout].convert(weights)


def save(weights: Weights, path: str | Path) -> Path:
    """Write a .safetensors or .npz file that `load` reads back exactly."""
    arrays, suffix = dict(zip(SHAPES, weights, strict=True)), Path(path).suffix.lower()
    if suffix == ".safetensors":
        return files.write(path, safetensors.numpy.save(arrays, {"layout": "distill"}))
    if suffix != ".npz":
        raise WeightbookError(f"Cannot save {path}: the name must end in .safetensors or .npz.")
    np.savez(buffer := io.BytesIO(), **arrays, layout="distill")  # type: ignore[arg-type]
    return files.write(path, buffer.getvalue())


def _locate(source: str | Path) -> Path:
    if f"nca/{source}.json" in data.registry():
        return data.path(f"nca/{source}.json")
    if source in available(published=False):
        return files.shipped(f"data/{source}.safetensors")
    if not Path(source).suffix:
        raise WeightbookError(
            f"{source} is not a weight file or a known model. At hand: {', '.join(available())}."
        )
    return Path(source)


def _read(content: bytes, suffix: str) -> tuple[dict[str, np.ndarray], str | None]:
    """A file's arrays by name, and the layout that it names."""
    stream = io.BytesIO(content)
    if (
        zipfile.is_zipfile(stream)
        and sum(i.file_size for i in zipfile.ZipFile(stream).infolist()) > MOST_BYTES
    ):
        raise WeightbookError(f"It unpacks to more than the limit of {MOST_BYTES >> 20} MiB.")
    stream.seek(0)
    if suffix == ".json":
        tree = json.loads(content)
        if isinstance(tree, list) and all(isinstance(layer, dict) and "data_b64" in layer for layer in tree):
            tree = {"layout": "distill", "layers": [_dequantise(layer) for layer in tree]}
    elif suffix == ".npz":
        tree = dict(np.load(stream))
    elif suffix == ".safetensors":
        tree = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        tree["layout"] = header.get("__metadata__", {}).get("layout")
    elif suffix in (".pth", ".pt"):
        import torch

        with warnings.catch_warnings(action="ignore"):
            tree = torch.load(stream, map_location="cpu", weights_only=True)
    else:
        raise WeightbookError("Weights are read from .json, .npz, .safetensors, .pth and .pt files.")
    named = str(tree.get("layout")).lower() if isinstance(tree, dict) else None
    return dict(_leaves(tree)), named if named in LAYOUTS else None


def _dequantise(layer: dict[str, Any]) -> dict[str, np.ndarray]:
    """The web demo's bytes: a row for each input, then the bias."""
    table = np.frombuffer(base64.b64decode(layer["data_b64"]), np.uint8).reshape(
        layer["in_ch"] + 1, layer["out_ch"]
    )
    centred = table / 255 - 0.5
    return {"weight": centred[:-1] * layer["weight_scale"], "bias": centred[-1] * layer["bias_scale"]}


def _leaves(tree: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in nested dicts and lists, but for those of a training checkpoint's other parts."""
    if any(word in name.lower() for word in ("optim", "sched", "loss")):
        return
    if isinstance(tree, list | tuple) and not _rectangular(tree):
        tree = dict(enumerate(tree))
    if isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from _leaves(branch, f"{name}.{key}" if name else str(key))
    elif np.ndim(array := tree.detach().float().numpy() if hasattr(tree, "detach") else tree):
        yield name, np.asarray(array, float)


def _rectangular(items: list | tuple) -> bool:
    """Whether nested lists are one array. A gap, such as the null that JSON has for NaN, must not hide it."""
    try:
        return not hasattr(items[0], "shape") and any(
            isinstance(v, int | float) for v in np.array(items, object).flat
        )
    except (IndexError, ValueError):
        return False


def _identify(arrays: dict[str, np.ndarray]) -> Weights:
    """The four arrays are told apart by shape, as linear layers or 1×1 convolutions, either way round."""
    found: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        flat = array.squeeze()
        role = next((role for role, shape in SHAPES.items() if flat.shape in (shape, shape[::-1])), None)
        if role is None and (flat.size == 1 or flat.shape.count(3) >= 2):
            continue  # a counter, or the fixed 3×3 filters
        if role is None:
            raise WeightbookError(f"{name} has shape {array.shape}, which is no part of a 48→128→16 network.")
        if role in found:
            raise WeightbookError(
                f"{name} is a second array with the shape of {role}. Save one network alone."
            )
        found[role] = flat if flat.shape == SHAPES[role] else flat.T
    found.setdefault("b2", np.zeros(CHANNELS))  # often trained without
    if missing := [f"{role} {shape}" for role, shape in SHAPES.items() if role not in found]:
        raise WeightbookError(f"It has no array with the shape of {' or '.join(missing)}.")
    return Weights(**found)
