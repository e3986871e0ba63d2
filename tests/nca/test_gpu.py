import numpy as np
import pytest
import torch

from organisms import needs_gpu
from weightbook import nca
from weightbook.nca import firing
from weightbook.nca.fast import dense, gradient

pytestmark = needs_gpu
SNAIL = nca.load("snail-growing")


@pytest.fixture(params=["graph", "compiled"], autouse=True)
def path(request, monkeypatch):
    monkeypatch.setattr(dense, "COMPILE_FROM", 0 if request.param == "compiled" else 10**18)


@pytest.fixture
def tf32():
    torch.set_float32_matmul_precision("high")
    yield
    assert torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")


def test_models_and_seeds_match_the_kernel_though_the_user_allows_tf32(tf32):
    models = [SNAIL, nca.edits.blue(SNAIL)]
    start = nca.grow(SNAIL, 60, [1, 2, 3], device="cpu")[:, 0]
    gpu, cpu = (
        nca.grow(models, [62, 60, 61], [1, 2, 3], start=start, start_step=60, device=d)
        for d in ("cuda", "cpu")
    )
    np.testing.assert_allclose(gpu, cpu, atol=2e-5)


def test_a_timer_stops_the_organism_as_on_the_cpu():
    edited = nca.make_persistent(SNAIL, nca.Budget(2, 1, 1, 0, 1, 256)).weights
    gpu, cpu = (nca.evaluate(edited, SNAIL, range(16), 512, device=d) for d in ("cuda", "cpu"))
    assert gpu.medians() == pytest.approx(cpu.medians(), abs=0.01)
    early, late = nca.grow(edited, [512, 5000], channels=4, device="cuda")[0]
    assert np.array_equal(early, late)


def test_gradients_match_the_kernel_at_each_length():
    starts, target = nca.grow(SNAIL, 40, [0, 1])[:, 0], nca.grow(SNAIL, 96, channels=4)[0, 0]
    gpu, cpu = dense.Gradient(starts.shape, 6, "cuda"), gradient.Gradient(starts.shape, 6)
    for steps in (6, 3):
        arguments = SNAIL, starts, firing.step_keys([5, 6], 0, steps), target
        (loss, _, ours), (expected, _, theirs) = gpu(*arguments), cpu(*arguments)
        assert loss == pytest.approx(expected, rel=1e-4)
        for a, b in zip(ours, theirs, strict=True):
            assert np.linalg.norm(a - b) < 1e-3 * np.linalg.norm(b)
