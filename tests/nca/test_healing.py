import numpy as np
import pytest

from weightbook import nca
from weightbook.nca import damage
from weightbook.nca.anatomy import activations, observe

SNAIL = nca.load("snail-growing")
SMALL = nca.Budget(development_seeds=2, channels=1, choices=4, refit_iterations=0, unseen_seeds=4, until=1024)


@pytest.fixture(scope="module")
def edits():
    relay = nca.make_persistent(SNAIL, SMALL)
    return relay, nca.make_healing(relay, SNAIL)


def test_the_pulse_lasts_and_heals_where_the_relay_only_lasts(edits):
    relay, pulse = (damage.recover(e.weights, damage.Wound("hole", 0.1), range(4), 256, 256) for e in edits)
    assert edits[1].success
    assert relay.repair.mean() < 0.35
    assert pulse.repair.mean() > 0.65


def test_the_network_moves_q_by_the_pulses_rule(edits):
    timer = edits[1].timer
    senses, w = observe(timer.weights, [30], [0])[:1].repeat(200, axis=0), timer.weights
    senses[:, :16] = senses[:, :16] @ timer.coordinate.projection
    senses[:, timer.coordinate.channel] += (q := -np.geomspace(1e-2, 1e6, 200) * timer.threshold)
    moved = timer.coordinate.read(activations(w, senses) @ w.w2 + w.b2)
    rounding = 1e-7 * timer.gain * -q  # the hinges' outputs are gain·q, and cancel
    assert (np.abs(moved - timer.increment(q)) < 0.02 * np.abs(moved) + rounding).all()


def test_q_overshoots_and_every_cell_comes_to_rest(edits):
    timer = edits[1].timer
    life = nca.grow(timer.weights, [*range(64, 160, 4), 1024])[0]
    depth = -timer.coordinate.read(life) / timer.rest
    assert depth.max() > 100
    assert depth[-1][life[-1].any(axis=-1)] == pytest.approx(1, abs=0.25)
