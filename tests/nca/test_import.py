"""Conventions: an organism is written as other people's code would hold it, and must be found again."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import conv2d, leaky_relu

from organisms import needs_published, random_weights, scattered
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import edits, search
from weightbook.nca.contents import identify
from weightbook.nca.conventions import Readings
from weightbook.nca.rule import usual_filters
from weightbook.workbook import data

W = nca.load("snail-growing")
ADULT = nca.grow(W, channels=4)[0, 0]
SAMPLES = data.folder() / "samples"


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "MAX_WORK", 6e6)


def theirs(w=W, order=(0, 1, 2), interleaved=False, sobel=1 / 8, roll=0, gain=1):
    """The arrays of code with these conventions, which computes just what `w` does."""
    blocks = np.roll(w.blocks / np.array([1, 8 * sobel, 8 * sobel])[:, None, None], roll, axis=1)[list(order)]
    w1 = (blocks.swapaxes(0, 1) if interleaved else blocks).reshape(48, -1)
    return [w1, w.b1, np.roll(w.w2, roll, axis=1) / gain, np.roll(w.b2, roll) / gain]


def grows_the_snail(w):
    return np.allclose(nca.grow(w, channels=4)[0, 0], ADULT, atol=1e-3)


@pytest.mark.parametrize(
    ("conventions", "said"),
    [
        ({"interleaved": True, "sobel": 1}, "order='interleaved', slopes='Sobel'"),
        ({"order": (1, 2, 0)}, "sequence='xyI'"),
        ({"roll": -4}, "visible='RGBA last'"),
    ],
)
def test_conventions_are_found_by_growth_and_reported(conventions, said, caplog):
    assert grows_the_snail(nca.load(theirs(**conventions)))
    assert said in caplog.text


@pytest.mark.parametrize("layout", nca.LAYOUTS)
def test_each_layout_grows_the_organism_upright(layout):
    shifted = np.eye(16)
    shifted[3, 4:] = -1  # the same organism, from a first cell with alpha alone
    arrays = {
        "distill": theirs(),
        "tensorflow": theirs(interleaved=True),
        "chenmingxiang110": theirs(order=(0, 2, 1)),
        "cax": theirs(edits.change_basis(W, shifted), (0, 2, 1), interleaved=True, roll=-4, gain=2),
    }
    assert grows_the_snail(nca.load(arrays[layout], layout))


def test_the_orientations_that_growth_cannot_tell_apart_are_offered():
    imported = nca.read(arrays := theirs(order=(0, 2, 1)))
    assert [name for name, w in imported.orientations.items() if w == W] == ["transposed"]
    assert len({w.digest for w in imported.orientations.values()}) == 8
    assert np.array_equal(imported.adults()["transposed"], ADULT)
    assert "after" in imported.undecided["mask"]
    assert nca.load(arrays, orientation="transposed") == W


def test_a_wrong_layout_is_refused_and_the_right_reading_named():
    with pytest.raises(WeightbookError, match="distill layout. Leave the layout out.*'interleaved'"):
        nca.load(theirs(interleaved=True), "distill")


@pytest.mark.parametrize("layout", [None, "distill"])
@pytest.mark.parametrize("arrays", [list(random_weights(0)), [W.w1[::-1], W.b1[::-1], W.w2, W.b2]])
def test_what_grows_no_organism_is_refused_with_what_was_tried(arrays, layout):
    with pytest.raises(WeightbookError, match=r"None of \d+ readings grows an organism.*Tried: .*'Sobel'"):
        nca.load(arrays, layout)


def test_the_files_own_seed_and_settings_are_taken():
    halved = edits.change_basis(W, np.diag([1] * 4 + [0.25] * 12))
    seed = nca.seed_state(9, halved).transpose(2, 0, 1)[None]
    config = {"CELL_FIRE_RATE": 0.55, "alive_threshold": np.float32(0.09)}
    w = nca.load({"layers": list(halved), "seed": seed, "config": config})
    assert w == halved.with_rule(fire_rate=0.55, living=0.09)


def test_a_convention_can_be_fixed_and_a_bad_one_is_named():
    assert nca.load(theirs(), fire_rate=0.6, mask="after").rule == nca.Rule(fire_rate=0.6, mask="after")
    for choice, message in [({"mask": "pre"}, "mask can be 'both'"), ({"rate": 1}, "no convention 'rate'")]:
        with pytest.raises(WeightbookError, match=message):
            nca.load(theirs(), **choice)


def test_learnt_filters_are_used():
    """Each channel's three filters are mixed at random, and the first layer undoes the mix."""
    mix = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 3, 3)))[0]
    filters = np.einsum("cmk,kij->cmij", mix, usual_filters()).reshape(48, 1, 3, 3)
    w1 = np.einsum("cmk,kch->cmh", mix, W.blocks).reshape(48, 128)
    assert grows_the_snail(
        nca.load({"perceive.weight": filters, "w1": w1, "b1": W.b1, "w2": W.w2, "b2": W.b2})
    )


@pytest.mark.parametrize("kind", ["depthwise", "full", "beside the state", "as the first layer", "shared"])
def test_any_perception_folds_into_the_step_that_torch_computes(kind):
    generator = torch.Generator().manual_seed(0)
    shapes = {"depthwise": (24, 1), "full": (20, 12), "beside the state": (24, 1), "shared": (4, 1)}
    senses = {"depthwise": 24, "full": 20, "beside the state": 36, "shared": 48}.get(kind)
    shapes = {
        "p.weight": (*shapes.get(kind, (0, 0)), 3, 3),
        "p.bias": shapes.get(kind, (0,))[: kind != "shared"],
        "a.weight": (40, senses, 1, 1) if senses else (40, 12, 3, 3),
        "a.bias": (40,),
        "b.weight": (12, 40, 1, 1),
    }
    model = {name: 0.2 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    x = torch.tensor(scattered(0, 7, 8, 1, 12)).permute(2, 0, 1)
    p = x
    if kind == "shared":
        p = conv2d(x[:, None], model["p.weight"], padding=1).reshape(48, 7, 8)
    elif senses:
        p = conv2d(x, model["p.weight"], model["p.bias"], padding=1, groups=12 // model["p.weight"].shape[1])
        p = torch.cat([x, p]) if kind == "beside the state" else p
    hidden = leaky_relu(conv2d(p, model["a.weight"], model["a.bias"], padding="same"), 0.2)
    expected = (x + conv2d(hidden, model["b.weight"])).permute(1, 2, 0)

    fixed = {"mask": "none", "fire_rate": 1, "order": "interleaved"}
    readings = Readings(identify(model | {"negative_slope": 0.2}), fixed)
    w = readings.weights({name: min(options, key=options.get) for name, options in readings.options.items()})
    np.testing.assert_allclose(nca.grow(w, 1, start=x.permute(1, 2, 0).numpy())[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("expected", sorted(SAMPLES.glob("checkpoints/*.expected.png")), ids=lambda p: p.stem)
def test_other_peoples_checkpoints_grow_what_their_own_code_grows(expected, monkeypatch):
    """Up to orientation. With no samples in the data folder there is nothing to run."""
    monkeypatch.undo()
    [path] = set(expected.parent.glob(expected.name.replace("expected.png", "*"))) - {expected}
    adults = np.stack(list(nca.read(path).adults().values()))
    iou, rmse, _ = nca.compare(adults, np.asarray(Image.open(expected)) / 255)
    assert ((iou > 0.7) & (rmse < 0.2)).any()


@needs_published
@pytest.mark.skipif(not (SAMPLES / "remaster_1.pth").exists(), reason="needs chenmingxiang110's checkpoint")
def test_a_lizard_trained_in_pytorch_grows_upright(tmp_path):
    Image.open(data.path("nca/emoji.png")).crop((0, 0, 40, 40)).save(tmp_path / "lizard.png")
    target = nca.on_grid(nca.load_target(tmp_path / "lizard.png"))
    upright, transposed = (
        nca.compare(nca.grow(nca.load(SAMPLES / "remaster_1.pth", k), 200)[0, 0], target)[0]
        for k in (None, "distill")
    )
    assert upright > 0.9 > transposed
