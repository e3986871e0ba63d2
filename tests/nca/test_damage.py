from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from organisms import constant_update, random_weights, scattered
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import damage
from weightbook.nca.damage import Wound

SNAIL = nca.load("snail-growing")


@given(st.sampled_from(["cut", "hole"]), st.floats(0.05, 0.95), st.integers(0, 10**6))
def test_a_wound_empties_its_share_of_the_body_and_leaves_the_rest(shape, share, seed):
    state = np.zeros((50, 60, 16), np.float32)
    state[5:45, 10:50] = 1
    wounded = Wound(shape, share)(state, seed)
    assert set(wounded.sum(axis=-1).ravel()) == {0, 16}
    assert 1 - wounded.sum() / state.sum() == pytest.approx(share, abs=0.025)


def test_each_seed_and_each_repetition_has_its_own_place():
    state = np.ones((30, 30, 16), np.float32)
    assert len({Wound()(state, seed, number).tobytes() for seed in (0, 1) for number in (0, 1)}) == 4


def test_repair_is_0_for_a_body_that_stands_still_and_1_for_one_that_refills():
    filling = constant_update(c3=0.2)  # spreads over the grid, and shows as opaque black
    refilled = damage.recover(filling, Wound(), [0, 1], at=80, wait=80, times=2, size=9)
    assert refilled.repair.tolist() == refilled.iou.tolist() == [[1, 1], [1, 1]]
    stopped = damage.recover(filling, Wound(), [0, 1], 80, 80, 2, afterwards=constant_update(), size=9)
    assert stopped.repair[:, 0].tolist() == [0, 0]
    assert (stopped.repair[:, 1] < 0).any()  # two wounds are further from the twin than one


def test_a_dead_organism_has_no_repair_to_measure():
    assert np.isnan(damage.recover(constant_update(c3=-1), Wound(), [0], 50, 5, size=9).repair).all()


def test_a_head_start_shortens_the_clock_by_as_many_firings():
    timer = replace(nca.ledger(SNAIL)[32].timer, base=constant_update(c5=1))

    def firings(depth):  # the bias unit adds about 1 to channel 5 at each, until it is gated
        life = nca.grow(damage.head_start(timer, depth), range(60), size=1, fire_rate=1)[0, :, 0, 0, 5]
        return np.count_nonzero(np.diff(life) > 0.5)

    assert firings(0) - firings(30 * timer.drift) == pytest.approx(30, abs=1)
    assert firings(0.01002) == 0


def test_a_silenced_channel_grows_as_if_it_were_zeroed_at_every_step():
    w, state = random_weights(1), scattered(1, 8, 8)
    silenced = nca.grow(damage.silence_channel(w, 7), 3, start=state)[0, 0]
    for step in range(3):
        state[..., 7] = 0
        state = nca.grow(w, step + 1, start=state, start_step=step)[0, 0]
    np.testing.assert_allclose(np.delete(silenced, 7, -1), np.delete(state, 7, -1), atol=1e-6)


def test_noise_has_its_scale():
    assert (damage.jitter(SNAIL, 0.01, 0).w1 - SNAIL.w1).std() == pytest.approx(0.01, rel=0.05)
    assert (damage.jitter(SNAIL, 0.01, 0, relative=True).w1 / SNAIL.w1).std() == pytest.approx(0.01, rel=0.05)


def test_rounding_keeps_to_its_levels_and_a_scale_for_each_unit_spares_the_others():
    w1, b1, w2, b2 = SNAIL.arrays()
    w2[0], w2[1] = 1000, 0
    loud = nca.Weights(w1, b1, w2, b2)
    rounded = damage.quantise(loud)
    assert len(np.unique(rounded.w1)) <= 255
    assert np.abs(rounded.w1 - w1).max() <= np.abs(w1).max() / 253
    assert not rounded.w2[1:].any()
    np.testing.assert_allclose(damage.quantise(loud, per_unit=True).w2, w2, atol=np.abs(w2[1:]).max() / 253)


@pytest.mark.parametrize("wound", [("bite", 0.5), ("cut", 25), ("hole", 0), ("cut", np.nan)])
def test_an_impossible_wound_is_refused(wound):
    with pytest.raises(WeightbookError, match="A wound is"):
        Wound(*wound)
