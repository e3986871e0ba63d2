"""Containers: whatever holds the arrays, and whatever lies beside them, the same automaton comes out."""

import argparse
import base64
import collections
import json
import pickle
import sys
import types
import zipfile
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from onnx import helper, numpy_helper
from torch import nn

from weightbook import nca
from weightbook.common import pickles
from weightbook.common.errors import WeightbookError
from weightbook.nca import search
from weightbook.nca.contents import identify
from weightbook.nca.rule import usual_filters

W = nca.load("snail-growing")
ARRAYS = dict(zip(["w1", "b1", "w2", "b2"], W.arrays(), strict=True))
INTERLEAVED = W.blocks.swapaxes(0, 1).reshape(48, 128)
TRACED = Path(__file__).with_name(
    "traced.pt"
)  # `Automaton`, by torch 2.13: later ones lack `torch.jit.trace`
KERAS = [INTERLEAVED[None, None], W.b1, W.w2[None, None], W.b2]


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 1)
    monkeypatch.setattr(search, "BATCH", 3)


class Automaton(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seed", torch.tensor(W.first_cell))
        self.filters = torch.tensor(np.tile(usual_filters(), (16, 1, 1))[:, None]).float()  # not a buffer
        self.net = nn.Sequential(nn.Conv2d(48, 128, 1), nn.ReLU(), nn.Conv2d(128, 16, 1))
        self.fire_rate = 0.5
        for parameter, array in zip(self.parameters(), [INTERLEAVED.T, W.b1, W.w2.T, W.b2], strict=True):
            parameter.data = torch.tensor(array).reshape(parameter.shape)

    def forward(self, x):
        return x + self.net(nn.functional.conv2d(x, self.filters, padding=1, groups=16))


def torch_checkpoint(path, **options):
    model = Automaton()
    optimiser = torch.optim.Adam(model.parameters(), lr=0)
    model(torch.ones(1, 16, 3, 3)).sum().backward()
    optimiser.step()
    beside = {
        "opt": optimiser.state_dict(),
        "pool": np.zeros((128, 16, 8, 8), np.float32),
        "epoch": np.int64(3),
        "best": np.float32(0.1),
        "args": argparse.Namespace(out=path, device=torch.device("cpu"), tags={"a"}),
        "recent": collections.deque([0.5] * 16),
        "frames": [torch.zeros(4, 5, 5)] * 500,
        "errors": [np.float64(0.5)] * 128,
        "ema": {name: 0.9 * tensor for name, tensor in model.state_dict().items()},
    }
    torch.save(beside | {"model": model.state_dict()}, path, **options)


def whole_module(path, save=torch.save, **options):
    """Of a class that cannot be imported afterwards."""
    theirs = sys.modules["theirs"] = types.ModuleType("theirs")
    theirs.Model = type("Model", (Automaton,), {"__module__": "theirs"})
    with path.open("wb") as file:
        save(theirs.Model(), file, **options)
    del sys.modules["theirs"]


def keras(path, names):
    with h5py.File(path, "w") as file:
        for name, array in zip(names, KERAS, strict=True):
            file[name], file[f"optimizer/{name}"] = array, 2 * array


def keras_zip(path):
    keras(path, KERAS_3)
    weights = path.read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.weights.h5", weights)
        archive.writestr("config.json", json.dumps({"layers": [{"activation": "relu"}]}))


def tfjs(path):
    def constant(name, array):
        content, dim = base64.b64encode(array.tobytes()).decode(), [{"size": str(n)} for n in array.shape]
        tensor = {"dtype": "DT_FLOAT", "tensorShape": {"dim": dim}, "tensorContent": content}
        return {"name": name, "op": "Const", "attr": {"value": {"tensor": tensor}}}

    names = [f"conv{k}/{op}/ReadVariableOp/resource" for k in (1, 2) for op in ("Conv2D", "BiasAdd")]
    nodes = [*map(constant, ["mul/y", *names], [np.float32(usual_filters()[1]), *KERAS])]
    path.write_text(json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": []}))


def tfjs_with_shards(path):
    (path.parent / "shard.bin").write_bytes(b"".join(array.tobytes() for array in KERAS))
    weights = [{"name": f"unknown_{k}", "shape": a.shape, "dtype": "float32"} for k, a in enumerate(KERAS)]
    manifest = [{"paths": ["shard.bin"], "weights": weights}]
    path.write_text(json.dumps({"modelTopology": {"node": []}, "weightsManifest": manifest}))


def onnx_graph(path, more=(), **options):
    constants = {"a": W.w1, "b": W.b1, "c": W.w2, "d": W.b2, "zeros": np.zeros(16), "low": -9.0, "high": 0.75}
    ops = [
        ("MatMul", "xa", "p"),
        ("Add", "pb", "q"),
        ("Relu", "q", "r"),
        ("MatMul", "rc", "s"),
        ("Add", "ds", "t"),
    ]
    nodes = [helper.make_node(op, list(inputs), [output]) for op, inputs, output in [*ops, *more]]
    tensors = [numpy_helper.from_array(np.asarray(a, np.float32), name) for name, a in constants.items()]
    onnx.save(helper.make_model(helper.make_graph(nodes, "ca", [], [], tensors)), path, "protobuf", **options)


def saved(save):
    def write(path):
        with path.open("wb") as file:
            save(file)

    return write


KERAS_3 = [f"layers/{layer}/vars/{k}" for layer in ("conv2d", "conv2d_1") for k in (0, 1)]
KERAS_2 = [f"{layer}/{layer}/{name}:0" for layer in ("conv2d", "conv2d_1") for name in ("kernel", "bias")]
FLAX = {"params": {"Dense_0": {"bias": W.b1, "kernel": W.w1}, "Dense_1": {"bias": W.b2, "kernel": W.w2}}}
WRITERS = {
    "npz": saved(lambda file: np.savez(file, *KERAS)),
    "npy of objects": saved(lambda file: np.save(file, np.array(KERAS, object))),
    "npy of a dict": saved(lambda file: np.save(file, ARRAYS)),
    "safetensors": lambda p: safetensors.numpy.save_file({k: a.astype(float) for k, a in ARRAYS.items()}, p),
    "named JSON": lambda p: p.write_text(json.dumps({k: a.tolist() for k, a in ARRAYS.items()}), "utf-8-sig"),
    "listed JSON": lambda p: p.write_text(json.dumps([a.tolist() for a in W]), "utf-16"),
    "pickle": lambda p: p.write_bytes(pickle.dumps(FLAX, 5)),
    "checkpoint": torch_checkpoint,
    "old checkpoint": lambda p: torch_checkpoint(p, _use_new_zipfile_serialization=False),
    "checkpoint, protocol 4": lambda p: torch_checkpoint(p, pickle_protocol=4),
    "module": whole_module,
    "old module": lambda p: whole_module(p, _use_new_zipfile_serialization=False),
    "pickled module": lambda p: whole_module(p, pickle.dump),
    "TorchScript": lambda p: p.write_bytes(TRACED.read_bytes()),
    "torch.export": saved(
        lambda file: torch.export.save(torch.export.export(Automaton(), (torch.ones(1, 16, 3, 3),)), file)
    ),
    "Keras 3": lambda p: keras(p, KERAS_3),
    "Keras 2": lambda p: keras(p, KERAS_2),
    "Keras zip": keras_zip,
    "TF.js": tfjs,
    "TF.js with shards": tfjs_with_shards,
    "ONNX": onnx_graph,
    "ONNX with data beside it": lambda p: onnx_graph(p, save_as_external_data=True, location="weights.data"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_every_container_is_known_by_content_and_refused_if_cut_short(name, tmp_path):
    WRITERS[name](path := tmp_path / "weights_3500_3.43")
    assert nca.load(path) == W
    assert "theirs" not in sys.modules
    content = path.read_bytes()
    for kept in (0, 5, len(content) // 2):
        path.write_bytes(content[:kept])
        with pytest.raises(WeightbookError, match="weights_3500.*cut short"):
            nca.load(path)


@pytest.mark.parametrize(
    "live",
    [Automaton(), Automaton().state_dict(), list(Automaton().parameters()), KERAS, FLAX, W]
    + [types.SimpleNamespace(get_weights=lambda: KERAS)],
    ids=lambda live: type(live).__name__,
)
def test_a_live_model_needs_no_file(live):
    assert nca.load(live) == W


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.float8_e4m3fn])
def test_a_tensor_of_any_precision_and_strides_is_what_torch_saved(dtype, tmp_path):
    tensor = torch.randn(9, 8, generator=torch.Generator().manual_seed(0)).to(dtype)[2:, 1::2].T
    torch.save({"t": tensor}, tmp_path / "t.pt")
    assert torch.equal(pickles.load_torch((tmp_path / "t.pt").read_bytes())["t"].float(), tensor.float())


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz"])
def test_our_own_files_round_trip_even_if_nothing_grows(name, tmp_path):
    dead = W.with_arrays(W.w1, W.b1, W.w2, W.b2 - 9)
    assert nca.load(nca.save(dead, tmp_path / "new" / name)) == dead
    with pytest.raises(WeightbookError, match="is in the distill layout, not cax"):
        nca.load(tmp_path / "new" / name, "cax")


def test_the_web_demos_bytes(tmp_path):
    def layer(weight, bias):
        scales = {"weight_scale": 2.0 * np.abs(weight).max(), "bias_scale": 2.0 * np.abs(bias).max()}
        table = np.vstack([weight / scales["weight_scale"], bias / scales["bias_scale"]])
        text = base64.b64encode(np.round((table + 0.5) * 255).astype(np.uint8).tobytes()).decode()
        return {"data_b64": text, "in_ch": len(weight), "out_ch": len(bias)} | {
            k: float(v) for k, v in scales.items()
        }

    (tmp_path / "demo.json").write_text(json.dumps([layer(W.w1, W.b1), layer(W.w2, W.b2)]))
    for loaded, exact in zip(nca.load(tmp_path / "demo.json"), W, strict=True):
        assert np.abs(loaded - exact).max() <= np.abs(exact).max() / 254


def test_an_onnx_graph_shows_its_rule(tmp_path):
    more = [("Tanh", "t", "u"), ("RandomUniformLike", "x", "v"), ("Less", ["v", "high"], "w")]
    onnx_graph(tmp_path / "m.onnx", [*more, ("Clip", ["u", "low", "high"], "y")])
    with nca.formats._opened(tmp_path / "m.onnx") as tree:
        assert identify(tree).settings == {"fire_rate": 0.75, "tanh": True, "clip": "all -9 0.75"}


@pytest.mark.parametrize("name", ["seed", "net.2.origin", "x0", "b"])
@pytest.mark.parametrize("layers", [["net.0.weight", "net.0.bias", "net.2.weight"], ["w1", "b1", "w2"]])
def test_a_seed_is_never_a_bias(name, layers):
    if (name, layers[0]) == ("b", "w1"):
        assert identify(dict(zip([*layers, name], W, strict=True))).second.bias is not None
    else:
        assert (
            identify(dict(zip([*layers, name], [W.w1, W.b1, W.w2, W.first_cell], strict=True))).second.bias
            is None
        )


def test_one_of_several_networks_is_chosen_by_name():
    both = {"snail": ARRAYS, "blue": dict(zip(ARRAYS, nca.edits.blue(W), strict=True))}
    with pytest.raises(WeightbookError, match="several networks.*part="):
        nca.load(both)
    assert nca.load(both, part="blue") == nca.edits.blue(W)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w1": np.zeros((48, 96))}, r"no two layers.*w1 \(48, 96\)"),
        ({"w1": np.zeros((110, 128))}, "110 inputs"),
        ({"w2": np.where(W.w2 == W.w2.max(), np.nan, W.w2)}, "w2 is NaN or infinite in 1 of"),
        ({"b1": np.full(128, 1e300)}, "b1 is NaN or infinite"),
        ({"w3": np.zeros((128, 128))}, "is a further layer"),
        ({"norm.weight": np.ones(128)}, "is a further layer"),
        ({"learnt": np.random.default_rng(0).normal(size=(80, 1, 3, 3))}, "the filters learnt"),
    ],
)
def test_wrong_contents_are_named(change, message, tmp_path):
    np.savez_compressed(tmp_path / "w.npz", **ARRAYS | change)
    with pytest.raises(WeightbookError, match=message):
        nca.load(tmp_path / "w.npz")


def test_another_activation_is_named():
    model = Automaton()
    model.net[1] = nn.GELU()
    with pytest.raises(WeightbookError, match="use gelu"):
        nca.load(model)


@pytest.mark.parametrize(("gap", "message"), [(None, "w2 is NaN"), ("n/a", "damaged")])
def test_a_gap_in_the_optional_bias_is_not_read_as_no_bias(gap, message, tmp_path):
    lists = {name: array.tolist() for name, array in ARRAYS.items()}
    lists["b2"][5] = gap
    (tmp_path / "w.json").write_text(json.dumps(lists))
    with pytest.raises(WeightbookError, match=message):
        nca.load(tmp_path / "w.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>", "raw file"),
        (b"\x89PNG\r\n", "not torch, NumPy"),
    ],
)
def test_a_file_that_is_something_else_says_what(content, message, tmp_path):
    (tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(WeightbookError, match=message):
        nca.load(tmp_path / "model.pth")


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    tree = ARRAYS | {"extra": Payload()}
    torch.save(tree, tmp_path / "a.pth")
    torch.save(tree, tmp_path / "b.pth", _use_new_zipfile_serialization=False)
    (tmp_path / "c.pth").write_bytes(pickle.dumps(tree))
    np.savez(tmp_path / "d.npz", **tree)
    for name in ("a.pth", "b.pth", "c.pth", "d.npz"):
        assert nca.load(tmp_path / name) == W
    assert not (tmp_path / "ran").exists()


def test_a_small_file_cannot_unfold_without_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "MAX_PARTS", 1000)
    monkeypatch.setattr(nca.formats, "MAX_BYTES", 2**20)
    nested = [1.0]
    for _ in range(40):
        nested = [nested, nested]
    (tmp_path / "nested").write_bytes(pickle.dumps(nested))
    np.savez_compressed(tmp_path / "zeros.npz", np.zeros(2**18))
    for name, message in {"nested": "more than 1,000 objects", "zeros.npz": "unpacks to more than"}.items():
        with pytest.raises(WeightbookError, match=message):
            nca.load(tmp_path / name)


def test_unknown_names_and_absent_data_say_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIGHTBOOK_DATA", str(tmp_path))
    for source, message in {
        "lizard-growing": "weightbook fetch nca",
        "gecko": "snail-growing",
        "x.npz": "Cannot read",
    }.items():
        with pytest.raises(WeightbookError, match=message):
            nca.load(source)
