import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from weightbook import lineages
from weightbook.common.errors import WeightbookError
from weightbook.lineages import model, training
from weightbook.lineages.fast import tuned

plain_train = runpy.run_path(Path(__file__).parents[2] / "benchmarks/lineages_plain.py")["train"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def mixed_generation(bed, heads=tuple(model.BOOKS)):
    bed = replace(bed, steps=12, rate=3e-3, batch=16, scored=1024)
    teachers = tuple(model.fresh_weights(bed, "aleph", seed) for seed in (8, 9))
    return [
        *(lineages.Recipe(bed, head, seed) for seed, head in enumerate(heads)),
        lineages.Recipe(bed, "aleph", 6, inherited=teachers[0], teachers=teachers, alpha=1.0),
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


def test_the_trainer_stores_each_member_as_a_job(bed, corpus, device, tmp_path, monkeypatch):
    recipes = [lineages.founder(bed, "aleph", seed) for seed in (*range(10), 0)]
    first = lineages.Trainer(corpus, tmp_path, device)(recipes)
    assert len(list(tmp_path.iterdir())) == 10
    assert [each.test for each in first] == pytest.approx(
        [plain_train(r, corpus).test for r in recipes], abs=0.02
    )
    monkeypatch.setattr(training, "Learner", None)  # so that training again would fail
    assert lineages.Trainer(corpus, tmp_path, device)(recipes[3:4])[0].test == first[3].test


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
