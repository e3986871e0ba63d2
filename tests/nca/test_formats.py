import base64
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from scipy import ndimage

from organisms import needs_published, random_weights
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.workbook import data

W = nca.Weights(*random_weights(0).arrays()[:3], np.eye(16)[[3, 15]].sum(axis=0))  # alive in any layout
ARRAYS = dict(zip(["w1", "b1", "w2", "b2"], W.arrays(), strict=True))
SAMPLE = data.folder() / "samples/remaster_1.pth"


def native_growth(layout, steps):
    """RGBA after a few steps in which every cell fires, as each layout's own code computes it."""
    rgba = slice(12, 16) if layout == "cax" else slice(0, 4)
    x = np.zeros((9, 9, 16))
    x[4, 4, 15 if layout == "cax" else 3 :] = 1
    for _ in range(steps):
        axes = (0, 1) if layout in ("cax", "chenmingxiang110") else (1, 0)
        slopes = [
            np.dstack([ndimage.sobel(x[..., c], a, mode="constant") / 8 for c in range(16)]) for a in axes
        ]
        senses = np.stack([x, *slopes], axis=-1 if layout in ("cax", "tensorflow") else -2).reshape(9, 9, 48)
        new = x + (2 if layout == "cax" else 1) * (np.maximum(senses @ W.w1 + W.b1, 0) @ W.w2 + W.b2)
        before, after = (ndimage.maximum_filter(s[..., rgba][..., 3], 3) > 0.1 for s in (x, new))
        x = new * (before & after)[..., None]
    return x[..., rgba]


@pytest.mark.parametrize("layout", nca.LAYOUTS)
def test_each_layout_grows_what_its_own_code_grows(layout, tmp_path):
    np.savez(tmp_path / "w.npz", **ARRAYS)
    expected = native_growth(layout, 3)
    assert np.count_nonzero(expected) > 8
    grown = nca.grow(nca.load(tmp_path / "w.npz", layout), 3, size=9, fire_rate=1, channels=4)
    np.testing.assert_allclose(grown[0, 0], expected, atol=1e-5)


def torch_checkpoint(path):
    model = {"a.weight": W.w1.T[..., None, None], "a.bias": W.b1, "b.weight": W.w2.T, "b.bias": W.b2}
    model = {name: torch.tensor(array) for name, array in model.items()} | {
        "filters": torch.ones(48, 1, 3, 3)
    }
    torch.save({"model": model, "epoch": 3, "optimizer": {"state": {0: model}}, "losses": [1.0, 0.5]}, path)


WRITERS = {
    "positional.npz": lambda p: np.savez(p, W.w1[None, None], W.b1, W.w2[None, None], W.b2),
    "w.safetensors": lambda p: safetensors.numpy.save_file(
        {k: a.astype(float) for k, a in ARRAYS.items()}, p
    ),
    "named.JSON": lambda p: p.write_text(json.dumps({k: a.tolist() for k, a in ARRAYS.items()}), "utf-8-sig"),
    "listed.json": lambda p: p.write_text(json.dumps([a.tolist() for a in W]), "utf-16"),
    "checkpoint.pth": torch_checkpoint,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_weights_and_needs_a_layout(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert nca.load(tmp_path / name, layout="distill") == W
    with pytest.raises(WeightbookError, match="does not name its layout"):
        nca.load(tmp_path / name)


@pytest.mark.parametrize("name", ["w.safetensors", "w.npz"])
def test_our_own_files_round_trip_and_name_their_layout(name, tmp_path):
    assert nca.load(nca.save(W, tmp_path / "new" / name)) == W
    with pytest.raises(WeightbookError, match="is in the distill layout, not cax"):
        nca.load(tmp_path / "new" / name, "cax")


def test_the_web_demos_bytes(tmp_path):
    def layer(inputs, outputs):
        text = base64.b64encode(bytes([255] * inputs * outputs + [0] * outputs)).decode()
        return {"data_b64": text, "in_ch": inputs, "out_ch": outputs, "weight_scale": 4, "bias_scale": 6}

    (tmp_path / "demo.json").write_text(json.dumps([layer(48, 128), layer(128, 16)]))
    assert [np.unique(a).tolist() for a in nca.load(tmp_path / "demo.json")] == [[2], [-3], [2], [-3]]


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_gives_one_clear_message(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for kept in (0, 5, len(content) // 2, len(content) - 30):
        path.write_bytes(content[:kept])
        with pytest.raises(WeightbookError, match=f"{name}.*cut short"):
            nca.load(path, "distill")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w1": np.zeros((48, 96))}, r"w1 has shape \(48, 96\)"),
        ({"w2": np.where(W.w2 == W.w2.max(), np.nan, W.w2)}, "w2 is NaN or infinite in 1 of"),
        ({"b1": np.full(128, 1e300)}, "b1 is NaN or infinite"),
        ({"middle": np.zeros((128, 128))}, "middle has shape"),
        ({"copy": W.w1}, "second array"),
        ({"w2": np.float32(0)}, "no array with the shape of w2"),
        ({"padding": np.zeros(2**22)}, "unpacks to more than"),
    ],
)
def test_wrong_contents_are_named(change, message, tmp_path):
    np.savez_compressed(tmp_path / "w.npz", **ARRAYS | change)
    with pytest.raises(WeightbookError, match=message):
        nca.load(tmp_path / "w.npz", "distill")


@pytest.mark.parametrize(("gap", "message"), [(None, "b2 is NaN"), ("n/a", "damaged")])
def test_a_gap_in_the_optional_bias_is_not_read_as_no_bias(gap, message, tmp_path):
    lists = {name: array.tolist() for name, array in ARRAYS.items()}
    lists["b2"][5] = gap
    (tmp_path / "w.json").write_text(json.dumps(lists))
    with pytest.raises(WeightbookError, match=message):
        nca.load(tmp_path / "w.json", "distill")


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"w1": Payload()}, tmp_path / "a.pth")
    (tmp_path / "b.pth").write_bytes(pickle.dumps(Payload()))
    np.savez(tmp_path / "c.npz", w1=np.array([Payload()]))
    for name in ("a.pth", "b.pth", "c.npz"):
        with pytest.raises(WeightbookError, match="more than arrays"):
            nca.load(tmp_path / name, "distill")
    assert not (tmp_path / "ran").exists()


def test_unknown_names_and_absent_data_say_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("WEIGHTBOOK_DATA", str(tmp_path))
    for source, message in {
        "lizard-growing": "weightbook fetch nca",
        "gecko": "snail-growing",
        "x.npz": "Cannot read",
    }.items():
        with pytest.raises(WeightbookError, match=message):
            nca.load(source)


@needs_published
@pytest.mark.skipif(not SAMPLE.exists(), reason="needs chenmingxiang110's remaster_1.pth in the data folder")
def test_a_lizard_trained_in_pytorch_grows_upright(tmp_path):
    Image.open(data.path("nca/emoji.png")).crop((0, 0, 40, 40)).save(tmp_path / "lizard.png")
    target = nca.on_grid(nca.load_target(tmp_path / "lizard.png"))
    upright, transposed = (
        nca.compare(nca.grow(nca.load(SAMPLE, k), 200)[0, 0], target)[0] for k in (None, "distill")
    )
    assert upright > 0.9 > transposed
