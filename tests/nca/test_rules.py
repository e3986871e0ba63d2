"""Automata other than Distill's: the rule travels with the weights."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from organisms import constant_update, defined_step, random_automaton, scattered
from weightbook import nca
from weightbook.common import devices
from weightbook.common.errors import WeightbookError
from weightbook.nca import definition, edits, firing
from weightbook.nca.anatomy import observe
from weightbook.nca.backprop import autograd
from weightbook.nca.fast import dense, gradient, kernel
from weightbook.nca.rule import MASKS, usual_filters

SNAIL = nca.load("snail-growing")


@st.composite
def automata(draw):
    channels = draw(st.sampled_from([4, 12, 16, 17, 32]))
    clip = [[], [(0, 1)] * channels, [(0, 0.3)] * 2 + [(-np.inf, np.inf)] * (channels - 2)]
    return random_automaton(
        draw(st.integers(0, 999)),
        channels,
        units=draw(st.sampled_from([1, 96, 128, 160, 300])),
        filters=draw(st.sampled_from([0, 1, 6])),
        fire_rate=draw(st.sampled_from([0.1, 0.5, 1])),
        living=draw(st.sampled_from([0.05, 0.1, 0.25])),
        mask=draw(st.sampled_from(list(MASKS))),
        clip=draw(st.sampled_from(clip)),
        max_update=draw(st.sampled_from([np.inf, 0.3])),
        by_channel=draw(st.booleans()),
    )


@settings(max_examples=80)
@given(automata(), st.integers(0, 999), st.sampled_from([0.01, 0.1, 0.6]))
def test_the_kernel_is_the_definition_under_any_rule(w, seed, density):
    start = scattered(seed, 13, 17, density, w.channels)
    states = nca.grow(w, range(4), seed, start=start, device="cpu")[0]
    for step in range(3):
        expected = defined_step(w, states[step], seed, step, w.rule.fire_rate)
        np.testing.assert_allclose(states[step + 1], expected, atol=2e-5, rtol=2e-5)
    assert np.array_equal(nca.grow(w, 3, seed, start=start, device="cpu")[0, 0], states[3])
    np.testing.assert_allclose(kernel.senses(w, start), dense.senses(w, start), atol=1e-6)


def test_filters_are_scipys_correlations():
    w, x = random_automaton(0, 5, filters=2), scattered(0, 6, 7, 1, 5)
    filters = [*usual_filters(), *np.reshape(w.rule.filters, (-1, 3, 3))]
    expected = np.dstack([ndimage.correlate(x, f[..., None], mode="constant") for f in filters])
    np.testing.assert_allclose(definition.perceive(torch.tensor(x[None]), w.rule)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("both", [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0]),
        ("before", [1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0]),
        ("after", [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0]),
        ("update", [1, 1, 0, 0, 5, 0, 0, 1, 1, 1, 0]),
        ("none", [1, 1, 1, 1, 6, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_each_mask_keeps_the_cells_that_it_says(mask, expected):
    x = np.zeros((1, 11, 16), np.float32)
    x[0, 0, 3], x[0, 4, 5], x[0, 8, 3] = 0.3, 5, 1  # about to die, dead but not empty, and well
    w = constant_update(c3=-0.25, c5=1).with_rule(mask=mask, fire_rate=1)
    assert nca.grow(w, 1, start=x)[0, 0, 0, :, 5].tolist() == expected


@settings(max_examples=25)
@given(automata())
def test_the_edits_are_exact_under_any_rule(w):
    w, tags = w.with_rule(by_channel=False), nca.cell_tags(9)  # or the draws would have to swap too
    grown = nca.grow(w, 3, size=9)[0, 0]
    moves = [
        (edits.mirror_horizontal(w), np.fliplr),
        (edits.rotate_90_clockwise(w), lambda x: np.rot90(x, -1)),
        (edits.rotate_180(w), lambda x: np.rot90(x, 2)),
        (edits.rotate(w, -90), np.rot90),
    ]
    for edited, move in moves:
        np.testing.assert_allclose(nca.grow(edited, 3, size=9, tags=move(tags))[0, 0], move(grown), atol=1e-4)
    swapped = nca.grow(edits.blue(w), 3, size=9)[0, 0]
    np.testing.assert_allclose(swapped[..., [0, 2, 1, *range(3, w.channels)]], grown, atol=1e-4)
    free = w.with_rule(mask="none", clip=())
    start, whole, half = *nca.grow(free, [0, 1], size=9)[0], nca.grow(edits.grow_half_speed(free), 1, size=9)
    np.testing.assert_allclose(half[0, 0] - start, (whole - start) / 2, atol=1e-5)


def test_an_edit_that_the_rule_would_break_is_refused():
    with pytest.raises(WeightbookError, match="swapped but not mixed"):
        edits.mix_colours(SNAIL.with_rule(clip=[(0, 1)] * 16), np.full((3, 3), 1 / 3))
    with pytest.raises(WeightbookError, match="multiples of 90"):
        edits.rotate(random_automaton(0, filters=1), 30)


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_the_rule_is_saved(suffix, tmp_path):
    clip = [(0, np.inf)] * 12
    w = random_automaton(0, 12, 96, 1, mask="after", fire_rate=0.3, living=0.05, clip=clip, max_update=1)
    loaded = nca.load(nca.save(w, tmp_path / f"w.{suffix}"))
    assert (loaded, loaded.digest) == (w, w.digest)
    assert w != w.with_rule(mask="both")
    assert w.digest != w.with_rule(mask="both").digest


def test_models_with_different_rules_grow_together():
    models = [SNAIL, random_automaton(0, 12, fire_rate=1), SNAIL.with_rule(first_cell=np.eye(16)[3])]
    together = nca.grow(models, 5, size=16, channels=4)
    assert np.array_equal(together, [nca.grow(w, 5, size=16, channels=4) for w in models])
    with pytest.raises(WeightbookError, match="channels=4"):
        nca.grow(models)


@pytest.mark.parametrize("mask", MASKS)
def test_the_tuned_gradient_follows_the_mask_and_the_fire_rate(mask):
    w = random_automaton(1, mask=mask, fire_rate=0.8, living=0.2)
    starts = scattered(2, 9, 9, 0.2)[None] * np.float32(3)
    arguments = w, starts, firing.step_keys([3], 0, 4), np.ones((9, 9, 4), np.float32)
    tuned = gradient.Gradient(starts.shape, 4)(*arguments)[2]
    for a, b in zip(tuned, autograd(*arguments)[2], strict=True):
        assert np.linalg.norm(a - b) < 1e-4 * np.linalg.norm(b)


def test_under_the_plain_switch_an_edit_to_the_definition_changes_the_result(monkeypatch):
    def results():
        return nca.grow(SNAIL, 6, size=16), observe(SNAIL, [0], [0], 16)

    tuned = results()
    monkeypatch.setenv(devices.PLAIN, "1")
    for plain, expected in zip(results(), tuned, strict=True):
        np.testing.assert_allclose(plain, expected, atol=1e-5)
    monkeypatch.setattr(definition, "SOBEL_EDGE", 0.5)
    for edited, expected in zip(results(), tuned, strict=True):
        assert np.abs(edited - expected).max() > 0.01


def test_a_huge_colour_is_not_called_alive():
    assert nca.fate(nca.grow(constant_update(c0=1e6), 8, size=5)).item() == "exploded"


@pytest.mark.parametrize(
    "change",
    [{"fire_rate": 0}, {"mask": "pre"}, {"clip": [(1, 2)] * 16}, {"clip": [(0, 1)]}, {"first_cell": "x"}],
)
def test_a_bad_rule_is_refused(change):
    with pytest.raises(WeightbookError, match="rule"):
        SNAIL.with_rule(**change)
