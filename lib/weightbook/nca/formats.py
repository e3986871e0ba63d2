"""Weight files: one reader, and a table of the layouts that people train in."""

import base64
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from weightbook.common import arrays, files
from weightbook.common.errors import WeightbookError
from weightbook.nca.edits import change_basis
from weightbook.nca.rule import Rule
from weightbook.nca.weights import ALPHA, CHANNELS, SENSES, SHAPES, UNITS, Weights
from weightbook.workbook import data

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
        return change_basis(Weights(w1, w.b1, self.gain * w.w2, self.gain * w.b2), self.basis).with_rule(
            first_cell=()
        )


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
    with arrays.opened(path, MOST_BYTES) as tree:
        if isinstance(tree, list) and all(isinstance(layer, dict) and "data_b64" in layer for layer in tree):
            tree = {"layout": "distill", "layers": [_dequantise(layer) for layer in tree]}
        if isinstance(tree, dict) and "rule" in tree:
            return Weights(*(tree[name] for name in SHAPES), Rule(**json.loads(str(tree["rule"]))))
        found = dict(arrays.leaves(tree, skip=("optim", "sched", "loss")))  # a checkpoint's other parts
        weights, named = _identify(found), str(tree.get("layout")).lower() if isinstance(tree, dict) else None
    named = named if named in LAYOUTS else None
    if named and layout not in (None, named):
        raise WeightbookError(f"{path} is in the {named} layout, not {layout}.")
    if not layout and found.keys() == {"fc0.weight", "fc0.bias", "fc1.weight"}:
        layout = "chenmingxiang110"
    if not (layout := named or layout):
        raise WeightbookError(
            f"{path} does not name its layout. Pass layout= (in a notebook, LAYOUT): {choices}."
        )
    return LAYOUTS[layout].convert(weights)


def save(weights: Weights, path: str | Path) -> Path:
    """Write a .safetensors or .npz file that `load` reads back exactly."""
    named, suffix = dict(zip(SHAPES, weights, strict=True)), Path(path).suffix.lower()
    label = {"layout": "distill"} if weights.is_distill else {"rule": weights.rule.to_json()}
    if suffix == ".safetensors":
        return files.write(path, safetensors.numpy.save(named, label))
    if suffix != ".npz":
        raise WeightbookError(f"Cannot save {path}: the name must end in .safetensors or .npz.")
    np.savez(buffer := io.BytesIO(), **named, **label)  # type: ignore[arg-type]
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


def _dequantise(layer: dict[str, Any]) -> dict[str, np.ndarray]:
    """The web demo's bytes: a row for each input, then the bias."""
    table = np.frombuffer(base64.b64decode(layer["data_b64"]), np.uint8).reshape(
        layer["in_ch"] + 1, layer["out_ch"]
    )
    centred = table / 255 - 0.5
    return {"weight": centred[:-1] * layer["weight_scale"], "bias": centred[-1] * layer["bias_scale"]}


def _identify(named: dict[str, np.ndarray]) -> Weights:
    """The four arrays are told apart by shape, as linear layers or 1×1 convolutions, either way round."""
    found: dict[str, np.ndarray] = {}
    for name, array in named.items():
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
