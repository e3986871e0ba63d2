import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from weightbook import lineages
from weightbook.common import devices
from weightbook.common.errors import WeightbookError
from weightbook.lineages import model, relays, training
from weightbook.lineages.fast import small, tuned

plain_train = runpy.run_path(Path(__file__).parents[2] / "benchmarks/lineages_plain.py")["train"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def mixed_generation(bed, heads=tuple(model.BOOKS)):
    bed = replace(bed, steps=12, rate=3e-3, batch=16, scored=1024)
    teachers = tuple(model.fresh_weights(bed, "aleph", seed) for seed in (8, 9))
    return [
        *(lineages.Recipe(bed, head, seed) for seed, head in enumerate(heads)),
        lineages.Recipe(bed, "aleph", 6, inherited=teachers[0], teachers=teachers, alpha=1.0),
        lineages.Recipe(replace(bed, width=40, layers=2, context=7, batch=3), "tree", 5),
        lineages.Recipe(bed, "aleph", 6, teachers=teachers[:1], alpha=0.7, labels=0.3),
        lineages.Recipe(replace(bed, steps=7), "aleph", 7, frozen=("book",)),
    ]


def assert_trains_as_the_plain_loop(recipes, corpus, device):
    bits, share = (1e-4, 0.01) if device == "cpu" else (0.03, 0.25)  # a GPU's trunk is in half precision
    for recipe, together in zip(recipes, training.train_together(recipes, corpus, device), strict=True):
        alone, start = plain_train(recipe, corpus), recipe.start()
        assert np.allclose(together.curve, alone.curve, rtol=0, atol=bits)
        assert together.test == pytest.approx(alone.test, abs=bits)
        for name in start if device == "cpu" or recipe.head != "sign" else ():  # rounding flips a code
            learnt = np.linalg.norm(alone.weights[name] - start[name].astype(np.float32))
            assert np.linalg.norm(together.weights[name] - alone.weights[name]) <= share * learnt, name


def test_members_stepped_together_train_as_in_the_plain_loop(bed, corpus, device):
    assert_trains_as_the_plain_loop(mixed_generation(bed), corpus, device)


def test_models_too_large_for_the_small_step_train_as_in_the_plain_loop(bed, corpus, monkeypatch):
    monkeypatch.setattr(small, "MAX_WIDTH", 0)
    assert_trains_as_the_plain_loop(mixed_generation(bed, ["tree"]), corpus, "cpu")


@pytest.mark.parametrize("head", ["aleph", "mlp", "unit", "tree", "hard tree"])
@pytest.mark.parametrize("sizes", [(8, 1, 1, 1), (48, 2, 9, 3), (64, 1, 32, 5)])
def test_the_small_step_has_the_gradients_of_the_definition(corpus, head, sizes):
    bed, rng = lineages.Bed(*sizes), np.random.default_rng(0)
    w, teacher = (
        {k: (a + 0.1 * rng.standard_normal(a.shape)).astype("f") for k, a in fresh.items()}
        for fresh in (model.fresh_weights(bed, head, seed) for seed in (0, 1))
    )
    windows = rng.integers(256, size=(bed.batch, bed.context + 1))
    loss, found = small.gradients(w, windows, head, [teacher], labels=0.4, alpha=1.5)
    exact, tokens = model.tensors(w, learn=True), torch.tensor(windows)
    own, taught = (model.logits(each, tokens[:, :-1], head) for each in (exact, model.tensors(teacher)))
    cross_entropy, divergence = model.losses(own, tokens[:, 1:], [taught])
    (0.4 * cross_entropy + 1.5 * divergence).backward()
    assert loss == pytest.approx(cross_entropy.item(), abs=1e-5)
    for name, tensor in exact.items():
        assert np.linalg.norm(found[name] - tensor.grad.numpy()) <= 1e-4 * tensor.grad.norm() + 1e-7, name


@pytest.mark.parametrize(("constant", "value"), [("TAU", 0.3), ("TAU", 0.005), ("EPSILON", 0.1), ("LAGS", 2)])
def test_the_tuned_steps_follow_an_edited_constant(bed, corpus, monkeypatch, constant, value):
    recipes = [lineages.founder(replace(bed, steps=2), head, 0) for head in ("aleph", "sign")]
    before = training.train(recipes[0], corpus).test
    monkeypatch.setattr(model, constant, value)
    assert abs(training.train(recipes[0], corpus).test - before) > 1e-3
    assert_trains_as_the_plain_loop(recipes, corpus, "cpu")


def test_the_plain_switch_runs_an_edited_definition_everywhere(bed, corpus, monkeypatch):
    recipe = lineages.founder(bed, "aleph", 0)
    host = partial(relays.byte_host, recipe.start())

    def results():
        trained = training.train(recipe, corpus)
        return trained.curve[0], trained.test, relays.train_relays(host, corpus, bed, 0, None).perplexity

    before = results()
    monkeypatch.setenv(devices.PLAIN, "1")
    monkeypatch.setattr(small, "logits", None)  # so that no tuned kernel can run
    monkeypatch.setattr(tuned, "_run", None)
    assert results() == pytest.approx(before, rel=1e-4)
    shares = model.shares
    monkeypatch.setattr(model, "shares", lambda *arguments: shares(*arguments)[::-1])
    assert not np.isclose(results(), before, rtol=1e-4).any()


@pytest.mark.parametrize("fault", [None, ImportError, RuntimeError])
def test_a_gpu_without_a_usable_triton_gets_the_plain_kernels(monkeypatch, fault):
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *shape, device, **options: ones(*shape, **options))
    monkeypatch.setattr(tuned, "has_triton", tuned.has_triton.__wrapped__)
    if fault:
        monkeypatch.setattr(tuned, "_run", Mock(side_effect=fault))
    with torch.no_grad():  # as when a model is scored
        assert tuned.kernels("cuda", long=bool(fault)) is (model.PLAIN if fault else tuned.FUSED)


def test_the_plain_read_takes_the_half_precision_slots_of_a_gpu(bed):
    w, tokens = model.tensors(model.fresh_weights(bed, "tree", 0)), torch.arange(8)[None]
    with torch.autocast("cpu", torch.bfloat16):
        half = model.logits(w, tokens, "tree")
    assert torch.allclose(half.float(), model.logits(w, tokens, "tree"), atol=0.05)


@needs_gpu
def test_float16_with_loss_scaling_trains_as_the_plain_loop(bed, corpus, monkeypatch):
    monkeypatch.setattr(tuned, "has_bfloat16", lambda device: False)
    assert_trains_as_the_plain_loop(mixed_generation(bed), corpus, "cuda")


@needs_gpu
def test_compiled_kernels_train_as_the_plain_loop(bed, corpus, monkeypatch):
    monkeypatch.setattr(training, "COMPILED_WORK", 0)
    assert_trains_as_the_plain_loop(mixed_generation(bed, ["aleph"]), corpus, "cuda")


def test_company_changes_no_bit_of_a_member(bed, corpus):
    recipes = mixed_generation(bed)
    for recipe, together in zip(recipes, training.train_together(recipes, corpus), strict=True):
        np.testing.assert_equal(together.weights, training.train(recipe, corpus).weights)


def test_the_trainer_stores_each_member_as_a_job(bed, corpus, device, tmp_path):
    recipes = [lineages.founder(bed, "aleph", seed) for seed in (*range(10), 0)]
    first = lineages.Trainer(corpus, tmp_path, device)(recipes)
    assert len(list(tmp_path.iterdir())) == 10
    assert [each.test for each in first] == pytest.approx(
        [plain_train(r, corpus).test for r in recipes], abs=0.02
    )
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert lineages.Trainer(corpus, tmp_path, device)(recipes[3:4])[0].test == first[3].test
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == written


def test_a_frozen_book_stays_and_a_free_one_moves(bed, corpus):
    recipe = lineages.founder(bed, "aleph", 0)
    assert training.train(replace(recipe, frozen=("book",)), corpus).drift < 1e-6
    assert training.train(recipe, corpus).drift > 1e-2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head": "aleff"}, "no head 'aleff'"),
        ({"frozen": ("books",)}, "no weights named 'books'"),
        ({"inherited": {"book": np.ones((64, 5))}}, r"book has shape \(64, 5\)"),
        ({"bed": lineages.Bed(16, 1, 4096, steps=10**6)}, "too short for a context"),
    ],
)
def test_a_bad_recipe_is_refused_before_training(bed, corpus, change, message):
    with pytest.raises(WeightbookError, match=message):
        training.train(replace(lineages.Recipe(bed, "aleph", 0), **change), corpus)
