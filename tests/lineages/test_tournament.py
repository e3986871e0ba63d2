import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from weightbook import lineages
from weightbook.common import store
from weightbook.common.errors import WeightbookError
from weightbook.lineages import model, procrustes, training
from weightbook.workbook import jobs

WEIGHTS, FULL, FLAT = lineages.ARTICLE[1:4]
TREE_BOOKS = {"root", "book.0", "book.1", "book.2", "book.3"}
# The article's table: what an heir copies from the best parent, and which books are the parents' consensus.
TABLE = {
    "mlp_kd": ("all", set()),
    "aleph_weights": ("all", set()),
    "aleph_full": ("all", {"book"}),
    "aleph_flat": ({"slots"}, {"book"}),
    "aleph_tree": ({"slots", "gate"}, TREE_BOOKS),
}


def evolve(some, bed, corpus):
    return lineages.evolve(some, bed, [7], lambda recipes, _: training.train_together(recipes, corpus))


@pytest.mark.parametrize("name", TABLE)
def test_heirs_inherit_exactly_what_their_row_says(campaign, bed, name):
    copied, agreed = TABLE[name]
    family = campaign.families[name, 7]
    for parents, children in zip(family, family[1:], strict=False):
        assert [child.role for child in children] == ["heir", "heir", "heir", "founder"]
        best, second = (
            parents[n].trained.weights for n in np.argsort([p.trained.valid for p in parents])[:2]
        )
        for recipe in (child.recipe for child in children[:3]):
            expected = model.fresh_weights(bed, recipe.head, recipe.seed)
            expected |= best if copied == "all" else {key: best[key] for key in copied}
            expected |= {key: procrustes.projective_mean([best[key], second[key]]) for key in agreed}
            np.testing.assert_equal(recipe.start(), expected)
            np.testing.assert_equal(recipe.teachers, (best, second))
            assert recipe.alpha == 0.25


def test_founders_get_the_ancestral_books_and_nothing_else(campaign, bed):
    founders = [m for family in campaign.families.values() for g in family for m in g if m.role == "founder"]
    assert len(founders) == 16 + 5 * 7
    for recipe in (member.recipe for member in founders):
        fresh = model.fresh_weights(bed, recipe.head, recipe.seed)
        np.testing.assert_equal(recipe.start(), fresh | model.fresh_books(recipe.head, 7))
        assert (recipe.teachers, recipe.alpha) == ((), 0)
    assert len({member.recipe.seed for member in founders}) == 16
    assert len({jobs.key(member.recipe) for member in founders}) == 16 + 2 * 7


def test_distillation_can_reach_founders_or_be_turned_off(bed, corpus):
    on = replace(FLAT, name="on", alpha=1, distil_founders=True, generations=2)
    result = evolve([on, replace(on, name="off", alpha=0)], bed, corpus)
    taught = {
        name: [len(m.recipe.teachers) for m in family[1]] for (name, _), family in result.families.items()
    }
    assert taught == {"on": [2] * 4, "off": [0] * 4}
    assert set(result.families["on", 7][1][3].recipe.inherited) == {"book"}


def test_a_stranger_spoils_the_consensus_unless_there_is_a_gate(campaign, bed, corpus):
    poisoned = replace(FULL, name="poisoned", stranger="book", generations=3)
    taught, gated = (
        replace(poisoned, name="taught", stranger="book and teacher"),
        replace(poisoned, name="gated", gate=0.7),
    )
    result = evolve([poisoned, taught, gated], bed, corpus)
    heir = {name: family[2][0] for (name, _), family in (campaign | result).families.items()}
    clean = heir["aleph_full"]
    assert lineages.drift(heir["poisoned"].recipe.inherited["book"], clean.recipe.inherited["book"]) > 0.2
    assert heir["poisoned"].parents == (*clean.parents, -1)
    assert [len(heir[name].recipe.teachers) for name in ("poisoned", "taught")] == [2, 3]
    assert jobs.key(heir["gated"].recipe) == jobs.key(clean.recipe)


def test_a_fitness_of_ones_own_chooses_the_parents(bed, corpus):
    def train(recipes, _):
        return training.train_together(recipes, corpus)

    result = lineages.evolve(
        [replace(WEIGHTS, generations=2)], bed, [7], train, lambda seed, t: -seed * t.valid
    )
    founders, children = result.families["aleph_weights", 7]
    assert list(children[0].parents) == list(np.argsort([m.trained.valid for m in founders])[:1:-1])
    assert np.allclose(result.ledger().fitness, -7 * result.ledger().valid)


def test_an_interrupted_campaign_resumes_to_the_same_bits(bed, corpus, tmp_path, monkeypatch):
    def run(cache):
        return lineages.evolve([WEIGHTS, FULL], bed, [7], lineages.Trainer(corpus, tmp_path / cache, "cpu"))

    whole, save, finished = run("whole"), store.save, []  # this one on worker processes

    def killed_once(*arguments):
        finished.append(None)
        if len(finished) == 10:
            raise KeyboardInterrupt
        save(*arguments)

    monkeypatch.setattr(store, "save", killed_once)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # so that jobs run here
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    resumed = run("broken")
    assert len(finished) == 4 + 3 * 7 + 1  # only the member in training was lost
    pd.testing.assert_frame_equal(resumed.ledger(), whole.ledger(), check_exact=True)
    np.testing.assert_equal(*(each.champion("aleph_full", 7).trained.weights for each in (resumed, whole)))


def test_the_ledger_and_champions_on_disk(campaign, tmp_path):
    campaign.write(tmp_path)
    lines = (tmp_path / "ledger.jsonl").read_text().splitlines()
    rows = pd.DataFrame(json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert len(rows) == 96 and len(list((tmp_path / "champions").iterdir())) == 5 * 4
    assert (rows.query("rank == 0").valid.to_numpy() == rows.valid.to_numpy().reshape(-1, 4).min(1)).all()
    book = lineages.load_book(tmp_path / "champions/aleph_full_t7_g3.safetensors")
    assert lineages.drift(book, campaign.champion("aleph_full", 7).trained.weights["book"]) < 1e-6
    # Without a germline, the book that is handed on has moved by its owner's first lifetime.
    own = rows.query("lineage == 'aleph_weights'")
    handed_on = own.query("generation == 1 and role == 'heir'").germline_drift
    assert np.allclose(handed_on, own.query("generation == 0 and rank == 0").drift.item())


@pytest.mark.parametrize(
    "bad",
    [
        {"alpha": -1},
        {"inherits": "all"},
        {"head": "mlp", "germline": True},
        {"loss": "both"},
        {"life": 0},
        {"alpha": 2, "loss": "mixed"},
    ],
)
def test_a_bad_lineage_is_refused(bad):
    with pytest.raises(WeightbookError, match=next(iter(bad))):
        lineages.Lineage("mine", **bad)
