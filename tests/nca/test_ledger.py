from dataclasses import replace

import numpy as np
import pytest

from organisms import constant_update, needs_published
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca.anatomy import activations, anatomy, observe, regress

SNAIL = nca.load("snail-growing")


@pytest.fixture(scope="module")
def ledger():
    return nca.ledger(SNAIL)


def update(w, senses):
    return activations(w, senses) @ w.w2 + w.b2


def test_the_record_has_the_reports_totals_and_every_edit_is_a_change(ledger):
    assert list(ledger) == list(range(1, 37))
    assert np.bincount([edit.record.passes for edit in ledger.values()]).tolist() == [12, 2, 22]
    assert len({edit.weights.digest for edit in ledger.values()} | {SNAIL.digest}) == 37


@pytest.mark.parametrize("number", [2, 8, 9, 11, 32, 34])
def test_the_network_moves_q_by_the_timers_rule_whatever_else_it_senses(ledger, number):
    timer, senses = ledger[number].timer, observe(SNAIL, [50], [0])[:200]
    senses[:, :16] = senses[:, :16] @ timer.coordinate.projection
    senses[:, 2] += (q := -np.geomspace(1e-7, 3, 200))
    moved = timer.coordinate.read(update(ledger[number].weights, senses))
    np.testing.assert_allclose(moved, timer.increment(q), rtol=1e-3, atol=2e-7 * timer.gain)


def test_a_lone_cell_rests_after_forty_firings(ledger):
    timer = replace(ledger[32].timer, base=constant_update())
    q = timer.coordinate.read(nca.grow(timer.weights, [20, 39, 45, 9000], size=1, fire_rate=1)[0, :, 0, 0])
    assert q == pytest.approx([-20 * 2.5e-7, -39 * 2.5e-7, -0.01002025, -0.01002025], rel=1e-4)


def test_the_algebra_of_the_early_edits(ledger):
    senses, found = observe(SNAIL, [50], [0]), anatomy(SNAIL)
    z, donor = found.weakest_output, found.units[16]
    assert np.linalg.norm(SNAIL.w2 @ z) == pytest.approx(np.linalg.svd(SNAIL.w2)[1][-1], rel=1e-3)
    assert np.abs(update(ledger[3].weights, senses) @ z).max() < 1e-6
    lost = np.outer(activations(SNAIL, senses)[:, donor], SNAIL.w2[donor])
    pull = -0.01 * np.outer(senses[:, :16] @ z - 0.05 * senses[:, 3], z)
    np.testing.assert_allclose(
        update(ledger[7].weights, senses), update(SNAIL, senses) - lost + pull, atol=1e-6
    )
    assert np.abs(nca.grow(ledger[10].weights, 30) @ found.quietest_hidden).max() < 1e-4
    np.testing.assert_allclose(
        update(ledger[31].weights, senses), update(ledger[22].weights, senses), atol=1e-9
    )


def test_regression_finds_a_planted_relation_that_fits_the_seed():
    states = np.random.default_rng(0).normal(size=(500, 16))
    states[:, 9] = 0.7 * states[:, 0] + 0.25 * states[:, 3] + 0.75 * states[:, 5]
    assert regress(states, 9, [0, 1, 3, 5]).relation == pytest.approx(
        {0: 0.7, 1: 0, 3: 0.25, 5: 0.75}, abs=1e-4
    )
    assert regress(states, 10, [0, 3, 5]).read(nca.seed_state(1)) == pytest.approx(0, abs=1e-9)


def test_a_dead_model_is_refused():
    with pytest.raises(WeightbookError, match="dies or blows up"):
        nca.ledger(constant_update(c3=-1))


def test_the_ledger_keeps_a_models_rule_and_refuses_another_network():
    assert {edit.weights.rule.fire_rate for edit in nca.ledger(SNAIL.with_rule(fire_rate=0.6)).values()} == {
        0.6
    }
    with pytest.raises(WeightbookError, match="make_persistent"):
        nca.ledger(SNAIL.with_arrays(SNAIL.w1[:, :64], SNAIL.b1[:64], SNAIL.w2[:64], SNAIL.b2))


@needs_published
def test_model_a_is_the_reports_and_edit_32_holds():
    w = nca.load("lizard-growing")
    assert np.linalg.svd(w.w2)[1][-2:] == pytest.approx([0.4002, 0.0753], abs=1e-4)
    assert w.w2[111, 3] == pytest.approx(0.174, abs=1e-3)
    edit = nca.ledger(w)[32]
    assert (edit.timer.donors, edit.timer.coordinate.relation) == ([100, 16, 6], {0: 1, 1: -0.2})
    edited, unedited = nca.evaluate([edit.weights, w], w, range(8), until=2048)
    assert edited.passed.sum() >= 7
    assert not unedited.passed.any()
