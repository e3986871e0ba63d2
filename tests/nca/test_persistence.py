from dataclasses import replace

import numpy as np
import pytest

from organisms import constant_update, needs_published
from weightbook import nca
from weightbook.common import devices
from weightbook.common.errors import WeightbookError
from weightbook.nca import persistence, room
from weightbook.nca.anatomy import activations, observe
from weightbook.nca.fast import kernel

SNAIL = nca.load("snail-growing")
SMALL = nca.Budget(development_seeds=2, channels=1, choices=2, refit_iterations=0, unseen_seeds=4, until=512)


@pytest.fixture(scope="module")
def result():
    return nca.make_persistent(SNAIL, SMALL)


def test_the_snail_lasts_on_seeds_of_our_own_and_did_not_before(result, tmp_path):
    assert (result.success, result.method) == (True, "algebra")
    reloaded = nca.load(nca.save(result.weights, tmp_path / "w.safetensors"))
    assert nca.evaluate(reloaded, SNAIL, range(4), until=8192).passed.all()
    assert not nca.evaluate(SNAIL, SNAIL, range(2), until=2048).passed.any()


def test_every_channel_but_the_timers_stops_to_the_bit(result):
    early, late = nca.grow(result.weights, [400, 3000])[0]
    assert np.flatnonzero((early != late).any(axis=(0, 1))).tolist() in (
        [],
        [result.timer.coordinate.channel],
    )
    assert np.abs(late - early).max() < 0.01 * np.abs(late).max()


def test_the_relay_stops_the_body_within_a_shorter_time(result):
    def spread(timer):
        life = nca.grow(timer.weights, range(0, 250, 2))[0]
        stopped = (timer.coordinate.read(life) < -timer.gain * timer.width / 10).argmax(axis=0)
        return np.ptp(stopped[life[48, ..., 3] > 0.5])

    assert spread(result.timer) < spread(replace(result.timer, relay_units=None)) / 2


def test_losing_a_unit_is_repaired_as_least_squares_would():
    senses = observe(SNAIL, range(8, 97, 8), [0])
    whole = room.free_channel(SNAIL, senses)(2)
    [unit] = whole.cheapest(1)
    before, after = (
        activations(r.weights, senses) @ r.weights.w2 + r.weights.b2 for r in (whole, whole.without(unit))
    )
    others = np.column_stack([np.delete(activations(whole.weights, senses), unit, 1), np.ones(len(senses))])
    best = others @ np.linalg.lstsq(others, before)[0]
    assert np.square(after - before).sum() == pytest.approx(np.square(best - before).sum(), rel=0.05)


def test_the_refit_helps_and_keeps_the_timers_identities():
    damaged = room.free_channel(SNAIL, observe(SNAIL, range(0, 97, 8), [0]))(0).without(3).without(4)
    mended = room.refit(damaged, SNAIL, 40, 56, np.random.default_rng(0))
    states = nca.grow([damaged.weights, mended.weights, SNAIL], 96, range(4), 56)
    before, after = nca.compare(states[:2], states[2])[1].mean(axis=(1, 2))
    assert after < before
    assert np.abs(mended.coordinate.read(states[1])).max() < 1e-4
    assert not mended.weights.w2[[3, 4]].any()


def test_the_result_says_when_the_refit_was_used(monkeypatch):
    monkeypatch.setattr(persistence, "GOAL_IOU", 2)
    assert nca.make_persistent(SNAIL, replace(SMALL, refit_iterations=60), size=56).method == "gradient refit"


def test_the_rule_travels_through_the_edit(tmp_path):
    """The snail as a network of 20 channels and 160 units whose updates pass through a wide tanh."""
    arrays = np.pad(SNAIL.blocks, [(0, 0), (0, 4), (0, 32)]).reshape(60, 160), np.pad(SNAIL.b1, (0, 32))
    rule = nca.Rule(mask="before", first_cell=np.append(SNAIL.first_cell, [1] * 4), max_update=30, adult=80)
    w = nca.Weights(*arrays, np.pad(SNAIL.w2, [(0, 32), (0, 4)]), np.pad(SNAIL.b2, (0, 4)), rule)
    result = nca.make_persistent(w, replace(SMALL, development_seeds=1, choices=1, unseen_seeds=2), size=48)
    edited = nca.load(nca.save(result.weights, tmp_path / "w.npz"))
    assert (result.success, result.method, edited.w1.shape) == (True, "algebra", w.w1.shape)
    assert replace(edited.rule, first_cell=rule.first_cell) == rule
    assert np.array_equal(*nca.grow(edited, [400, 800], size=48, channels=4)[0])


def test_a_network_with_no_room_is_enlarged_and_says_so(monkeypatch):
    without = room.Room.without
    monkeypatch.setattr(
        room.Room, "without", lambda self, unit: replace(without(self, unit), weights=constant_update(c3=-1))
    )
    w, budget = SNAIL.with_rule(mask="after"), replace(SMALL, development_seeds=1, choices=1, unseen_seeds=2)
    assert np.array_equal(nca.grow(room.added(w, 5).weights, 60)[..., :16], nca.grow(w, 60))
    result = nca.make_persistent(w, budget, size=48)
    assert (result.success, result.method, result.weights.channels) == (True, "a larger network", 17)


@pytest.mark.filterwarnings("ignore:NOT persistent")
def test_under_the_plain_switch_no_kernel_takes_part(monkeypatch):
    monkeypatch.setenv(devices.PLAIN, "1")
    monkeypatch.delattr(kernel, "advance")
    monkeypatch.setattr(persistence, "AGES", [88])
    monkeypatch.setattr(persistence, "GOAL_IOU", 2)  # so that the refit runs
    result = nca.make_persistent(SNAIL.with_rule(adult=24), nca.Budget(1, 1, 1, 1, 1, 256), size=12)
    assert result.unseen.fate.tolist() == ["alive"]


def test_it_says_when_it_fails(monkeypatch):
    monkeypatch.setattr(persistence, "AGES", [12])  # a clock that can only stop the snail as an infant
    with pytest.warns(UserWarning, match="NOT persistent"):
        result = nca.make_persistent(SNAIL, SMALL)
    assert not result.success


def test_a_model_with_no_form_and_a_bad_budget_are_refused():
    with pytest.raises(WeightbookError, match="dies or blows up"):
        nca.make_persistent(constant_update(c3=-1))
    with pytest.raises(WeightbookError, match="unseen_seeds"):
        nca.Budget(unseen_seeds=0)


@needs_published
def test_the_gecko_beats_edit_32_with_default_settings():
    unseen = nca.make_persistent(nca.load("lizard-growing")).unseen
    assert (unseen.passed.sum() >= 15, unseen.steps[-1]) == (True, 8192)
    assert unseen.medians()["IoU"] >= 0.96
    assert unseen.medians()["RMSE"] <= 0.07
