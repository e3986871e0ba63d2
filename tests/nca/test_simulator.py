import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from organisms import constant_update, defined_step, needs_published, random_weights, scattered
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import definition, firing, growth
from weightbook.nca.fast import dense, kernel

SNAIL = nca.load("snail-growing")
seeds = st.integers(0, 2**32 - 1)


def kernel_step(w, state, seed, step, fire_rate=0.5):
    return nca.grow(w, step + 1, seed, fire_rate=fire_rate, start=state, start_step=step, device="cpu")[0, 0]


def test_perception_is_scipys_sobel_over_eight():
    state = scattered(0, 7, 9, density=1)
    senses = definition.perceive(torch.tensor(state[None]))[0].numpy()
    for channel in range(16):
        slopes = [ndimage.sobel(state[..., channel], axis, mode="constant") / 8 for axis in (1, 0)]
        np.testing.assert_allclose(
            senses[..., channel::16], np.dstack([state[..., channel], *slopes]), atol=1e-6
        )


@given(
    seeds,
    st.integers(1, 20),
    st.sampled_from([1, 2, 9, 30, 61, 62, 63, 126, 131]),
    st.floats(0, 1),
    st.floats(0.02, 1),
)
def test_the_kernel_is_the_definition_on_any_grid(seed, rows, columns, fire_rate, density):
    w, start = random_weights(seed), scattered(seed, rows, columns, density)
    states = nca.grow(w, range(5), seed, fire_rate=fire_rate, start=start, device="cpu")[0]
    for step in range(4):
        expected = defined_step(w, states[step], seed, step, fire_rate)
        np.testing.assert_allclose(states[step + 1], expected, atol=1e-5, rtol=1e-5)
    unbroken = nca.grow(w, 4, seed, fire_rate=fire_rate, start=start, device="cpu")[0, 0]
    assert np.array_equal(unbroken, states[4])


@pytest.mark.parametrize("size", [72, 33, (24, 51)])
@pytest.mark.parametrize("name", ["snail-growing", pytest.param("lizard-growing", marks=needs_published)])
def test_the_kernel_is_the_definition_on_trained_weights(name, size):
    w = nca.load(name)
    for step in (0, 20, 90, 600):
        before, after = nca.grow(w, [step, step + 1], 3, size, device="cpu")[0]
        np.testing.assert_allclose(after, defined_step(w, before, 3, step), atol=1e-5, rtol=1e-5)


def test_a_dead_cell_that_fires_keeps_a_neighbour_alive_and_is_erased():
    w1, b1, w2, b2 = constant_update(c3=0.5).arrays()
    w1[5, 0], w2[0, 3] = 1, -2  # cells marked in channel 5 lose their alpha; empty cells gain it
    state = np.zeros((1, 5, 16), np.float32)
    state[0, :2, 5], state[0, 0, 3] = 1, 1
    after = kernel_step(nca.Weights(w1, b1, w2, b2), state, 0, 0, fire_rate=1)
    assert after.any(axis=-1)[0].tolist() == [False, True, False, False, False]


def test_the_kernel_is_right_on_a_processor_with_narrow_vectors(tmp_path):
    code = (
        "import numpy as np, organisms as o; from weightbook import nca;"
        "from weightbook.nca.fast import vectors;"
        "assert not vectors.WIDE; w, x = o.random_weights(1), o.scattered(1, 9, 9, 0.5);"
        "np.testing.assert_allclose(nca.grow(w, 1, 0, start=x)[0, 0], o.defined_step(w, x, 0, 0), atol=1e-5)"
    )
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    environment = os.environ | narrow | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_a_rollout_does_not_depend_on_its_company_or_on_threads(monkeypatch):
    together = nca.grow([nca.edits.blue(SNAIL), SNAIL], [5000, 30, 30], [7, 8, 9], 24)
    monkeypatch.setattr(growth, "get_num_threads", lambda: 1)
    assert np.array_equal(together[1, 2, 0], nca.grow(SNAIL, 5000, 9, 24)[0, 0])
    assert np.array_equal(together[1, 1, 2], nca.grow(SNAIL, 30, 8, 24)[0, 0])


def test_a_seed_grows_the_same_organism_on_a_larger_grid():
    assert np.array_equal(nca.grow(SNAIL, 96, size=72), nca.grow(SNAIL, 96, size=200)[:, :, 64:136, 64:136])


def test_the_definition_batches_models_and_seeds_in_any_grouping(monkeypatch):
    models, start = [random_weights(k) for k in range(3)], scattered(0, 6, 7)
    expected = nca.grow(models, [1, 3], [4, 5, 6], start=start)
    for grids in (2, 7):
        monkeypatch.setattr(dense, "CELLS_AT_ONCE", grids * 42)
        out, starts, legs = (
            np.zeros_like(expected),
            np.stack([start] * 3),
            [(0, 1, 0), (1, 2, None), (2, 3, 1)],
        )
        dense.rollouts(models, starts, [4, 5, 6], nca.cell_tags((6, 7)), 2**31, legs, out, "cpu")
        np.testing.assert_allclose(out, expected, atol=1e-5)


def test_the_definition_stays_on_its_device():
    x, keys, tags = torch.empty(4, 5, 6, 16), torch.arange(4), torch.tensor(nca.cell_tags((5, 6)))
    y = definition.step(
        x.to("meta"), dense.stack([SNAIL] * 2, "meta"), keys.to("meta"), tags.to("meta"), 2**31
    )
    assert (y.device.type, y.shape, y.dtype) == ("meta", x.shape, torch.float32)


def test_firing_is_fair_and_independent_across_seeds_steps_and_cells():
    keys = firing.step_keys(range(16), 0, 32)[..., None, None]
    fires = firing.mix(keys ^ nca.cell_tags(40)) < firing.threshold(0.3)
    assert stats.binomtest(int(fires.sum()), fires.size, 0.3).pvalue > 1e-3
    for axis in range(4):
        assert abs(np.corrcoef(fires.ravel(), np.roll(fires, 1, axis).ravel())[0, 1]) < 4 / fires.size**0.5


def test_extinction_and_blow_up_are_outcomes():
    exploding = nca.Weights(*(50 * np.abs(array) for array in random_weights(0)))
    models = [constant_update(c3=-1), exploding, constant_update()]
    assert nca.fate(nca.grow(models, 300, size=16))[:, 0, 0].tolist() == ["extinct", "non-finite", "alive"]
    results = nca.evaluate(models[:2], SNAIL, [0], until=256, size=16)
    assert [(r.fate[0], r.passed[0]) for r in results] == [("extinct", False), ("non-finite", False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": [-1]}, "step"),
        ({"at": []}, "At least one step"),
        ({"at": [1.5]}, "whole number"),
        ({"seeds": [-1]}, "seed"),
        ({"size": 10**6}, "side of the grid"),
        ({"fire_rate": float("nan")}, "fire_rate"),
        ({"start": np.zeros((4, 4, 3))}, "start must be"),
        ({"tags": np.zeros((3, 3))}, "tags"),
        ({"at": range(3000), "seeds": range(100)}, "GiB"),
        ({"seeds": range(10**12)}, "at most"),
        ({"device": "tpu"}, "device"),
        ({"weights": "snail-growing"}, "nca.load"),
    ],
)
def test_bad_requests_are_refused_by_name(arguments, message):
    with pytest.raises(WeightbookError, match=message):
        nca.grow(**{"weights": SNAIL} | arguments)


def test_the_kernel_reports_what_the_definition_perceives():
    x = scattered(3, 11, 70, 0.1)
    expected = definition.perceive(torch.tensor(x[None]))[definition.alive(torch.tensor(x[None]))]
    assert 0 < len(expected) < 11 * 70
    assert np.array_equal(kernel.senses(SNAIL, x), expected.numpy())
