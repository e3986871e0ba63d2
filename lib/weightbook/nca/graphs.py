"""Exported graphs (ONNX, TensorFlow.js) and the web demo's bytes, rewritten as named layers and settings.

A graph is read, never run. What it shows of the rule is a strong hint, and growth still has to confirm it.
"""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from weightbook.common import arrays, files
from weightbook.common.errors import WeightbookError
from weightbook.common.pickles import CLASS
from weightbook.nca.weights import ALPHA

_PASSING = ("Identity", "Cast", "Reshape", "Transpose", "Unsqueeze", "Squeeze")
_COMPARISONS = ("Greater", "GreaterOrEqual", "GreaterEqual", "Less", "LessOrEqual", "LessEqual")


def flatten(tree: Any, folder: Path) -> Any:
    """`tree` with any graph or packed bytes in it made plain. `folder` may hold a graph's weights."""
    if isinstance(tree, dict) and tree.get(CLASS) == "onnx":
        return _onnx(tree["nodes"], tree["constants"])
    if isinstance(tree, dict) and "modelTopology" in tree:
        return _tensorflow(tree, folder)
    if isinstance(tree, list) and tree and all(isinstance(v, dict) and "data_b64" in v for v in tree):
        return {"layers": [_dequantise(layer) for layer in tree], "graph": {"order": "blocked"}}
    return tree


def _dequantise(layer: dict[str, Any]) -> dict[str, np.ndarray]:
    """The web demo's bytes: a row for each input, then the bias."""
    table = np.frombuffer(base64.b64decode(layer["data_b64"]), np.uint8)
    centred = table.reshape(int(layer["in_ch"]) + 1, int(layer["out_ch"])) / 255 - 0.5
    return {"kernel": centred[:-1] * layer["weight_scale"], "bias": centred[-1] * layer["bias_scale"]}


def _tensorflow(model: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Weights lie in the graph's constants, as Distill's notebook saves them, or in files beside it."""
    topology, found = model["modelTopology"], {}
    for node in topology.get("node", []):
        tensor = node.get("attr", {}).get("value", {}).get("tensor", {})
        if tensor.get("dtype") == "DT_FLOAT" and "tensorContent" in tensor:
            shape = [int(side["size"]) for side in tensor["tensorShape"].get("dim", [])]
            found[node["name"]] = np.frombuffer(base64.b64decode(tensor["tensorContent"]), "<f4").reshape(
                shape
            )
    for group in model.get("weightsManifest") or []:
        content, at = (
            b"".join(files.read(folder / Path(p).name, arrays.MAX_JSON_BYTES) for p in group["paths"]),
            0,
        )
        for entry in group["weights"]:
            if entry.get("quantization") or entry["dtype"] not in ("float32", "int32"):
                raise WeightbookError("Its weights are quantised. Export the model again in float32.")
            array = np.frombuffer(content, entry["dtype"], int(np.prod(entry["shape"])), at)
            at += array.nbytes
            if entry["dtype"] == "float32":
                found[entry["name"]] = array.reshape(entry["shape"])
    ops = [node["op"] for node in topology.get("node", [])]
    depthwise = {"graph": {"order": "interleaved"}} if ops.count("DepthwiseConv2dNative") == 1 else {}
    config = topology.get("model_config", topology.get("config", {}))
    return found | depthwise | {"ops": [{CLASS: op} for op in ops], "config": config}


def _onnx(nodes: list[dict[str, Any]], constants: dict[str, np.ndarray]) -> dict[str, Any]:
    """Each product with its bias, in the graph's order, and the settings that its other ops reveal."""
    makers = {node["out"]: node for node in nodes}

    def source(name: str, through: tuple[str, ...] = _PASSING) -> str:
        for _ in nodes:  # no more often, even if the graph has a cycle
            name = makers[name]["in"][0] if makers.get(name, {}).get("op") in through else name
        return name

    def maker(name: str) -> dict[str, Any]:
        return makers.get(source(name), {"op": "", "out": ""})

    layers: dict[str, dict[str, Any]] = {}
    found: dict[str, Any] = {"layers": layers, "ops": [{CLASS: node["op"]} for node in nodes]}
    for node in nodes:
        op, fixed = node["op"], [constants[s] for name in node["in"] if (s := source(name)) in constants]
        feeds = [maker(name) for name in node["in"]]
        scalars: list[Any] = [float(array.item()) for array in fixed if array.size == 1]
        if op in ("Conv", "Gemm", "MatMul") and node["in"][1:]:
            weight = constants.get(source(node["in"][1], (*_PASSING, "Tile", "Expand")))
            if weight is not None:
                bias = constants.get(source(node["in"][2])) if node["in"][2:] else None
                layers[node["out"]] = {"weight": weight, "bias": bias}
        elif op == "Add" and fixed and (layer := next((f for f in feeds if f["out"] in layers), None)):
            layers[layer["out"]]["bias"] = fixed[0]
        elif op in _COMPARISONS and scalars and feeds[0]["op"].startswith("RandomUniform"):
            found["fire_rate"] = scalars[0] if op.startswith("Less") else 1 - scalars[0]
        elif op in _COMPARISONS and scalars and feeds[0]["op"] == "MaxPool":
            found["alive_threshold"] = scalars[0]
        elif op == "LeakyRelu":
            found["negative_slope"] = node.get("alpha", 0.01)
        elif op == "Clip" and len(limits := scalars or [node.get("min"), node.get("max")]) == 2:
            cut: list[Any] = (
                [constants.get(name) for name in feeds[0]["in"][1:3]] if feeds[0]["op"] == "Slice" else []
            )
            part = {(0, ALPHA): "RGB", (0, ALPHA + 1): "RGBA", (): "all"}.get(tuple(np.ravel(cut).tolist()))
            if part and None not in limits and limits[0] <= 0 <= limits[1]:
                found["graph"] = {"clip": f"{part} {limits[0]:g} {limits[1]:g}"}
    return found
