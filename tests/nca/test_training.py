from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from organisms import constant_update, random_automaton, random_weights, scattered
from weightbook import nca
from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError
from weightbook.nca import backprop, definition, firing, training
from weightbook.nca.adam import Adam, taper
from weightbook.nca.fast import dense, gradient
from weightbook.nca.methods import METHODS
from weightbook.nca.soap import Soap

DOT = np.pad(np.full((5, 5, 4), [0.9, 0.3, 0.1, 1], np.float32), [(1, 1), (1, 1), (0, 0)])


def assert_same_gradients(w, starts, steps, target, earlier=None):
    keys = firing.step_keys(range(len(starts)), 0, steps)
    kernel = gradient.Gradient(starts.shape, steps + 1)
    kernel(random_weights(9), starts, firing.step_keys(range(len(starts)), 5, 6 + steps), target)  # soil it
    loss, finals, ours = kernel(w, starts, keys, target, earlier)
    expected_loss, expected_finals, theirs = backprop.autograd(w, starts, keys, target, earlier)
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    np.testing.assert_allclose(finals, expected_finals, atol=1e-4)
    for a, b in zip(ours, theirs, strict=True):
        assert np.linalg.norm(a - b) <= 1e-3 * np.linalg.norm(b)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_gradients_are_autograds_with_cells_dying_and_at_the_border(seed, rows, columns, steps):
    starts = np.stack([scattered(seed + k, rows, columns, 0.3) for k in range(3)])
    targets = {t: scattered(seed + t, rows, columns, 1)[..., :4] for t in range(steps, 0, -1 - seed % 3)}
    targets[steps][0, 0, seed % 4] = np.nan
    assert_same_gradients(random_weights(seed), starts, steps, targets.pop(steps), targets)


def test_gradients_are_autograds_through_a_whole_growth():
    target = nca.load_target(files.shipped("data/snail.png"))
    assert_same_gradients(nca.load("snail-growing"), nca.seed_state(40)[None], 40, target)


def test_the_gradient_that_a_gpu_replays_is_autograds():
    arguments = (
        random_weights(0),
        scattered(1, 6, 7, 0.3)[None],
        firing.step_keys([0], 0, 3),
        np.ones((6, 7, 4), "f"),
    )
    replayed = dense.Gradient((1, 6, 7, 16), 4, "cpu")(*arguments)
    for a, b in zip(replayed[2], backprop.autograd(*arguments)[2], strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-7)


def test_soap_solves_a_regression_on_correlated_inputs_far_better_than_adam():
    rng, truth = np.random.default_rng(0), random_weights(1)
    turn = np.linalg.qr(rng.normal(size=(48, 48)))[0]
    covariance = turn * np.logspace(0, -4, 48) @ turn.T

    def distance(optimiser):
        for step in range(150):
            gradients = [ours - right for ours, right in zip(optimiser.weights, truth, strict=True)]
            optimiser = optimiser.step([covariance @ gradients[0], *gradients[1:]], 0.02 * taper(step / 150))
        return np.linalg.norm(optimiser.weights.w1 - truth.w1)

    assert distance(Soap.start(random_weights(2))) < distance(Adam.start(random_weights(2))) / 3


def test_training_starts_from_a_cell_that_does_nothing_and_learns():
    trained = nca.train(DOT, 150, device="cpu")
    assert trained.losses[0] == pytest.approx(np.square(nca.seed_state()[..., :4] - nca.on_grid(DOT)).mean())
    assert trained.losses[-10:].mean() < trained.losses[0] / 10


def test_a_ring_is_grown_and_its_middle_cleared():
    radius = np.hypot(*np.mgrid[-6:7, -6:7])
    assert nca.train(((radius > 3) & (radius < 6))[..., None] * DOT[3, 3], 300).iou > 0.85


def test_gaps_are_filled_only_where_growth_has_no_direct_way():
    def young_alpha(picture):
        lesson = METHODS["soap"].lessons(nca.on_grid(picture))(1, np.random.default_rng(0))
        assert np.array_equal(lesson[max(lesson)][..., 3] > 0.1, nca.on_grid(picture)[..., 3] > 0.1)
        return lesson[min(step for step in lesson if step > 4)][36, 36:43, 3]

    comb = np.ones((21, 21, 4), np.float32)
    comb[:, 11::2] = 0
    islands = comb.copy()
    comb[9] = 1
    assert (young_alpha(comb)[1::2] <= 0).all()
    assert (young_alpha(islands) > 0.1).all()


def test_training_goes_on_from_given_weights():
    snail, target = nca.load("snail-growing"), nca.load_target(files.shipped("data/snail.png"))
    trained = nca.train(target, 20, start=snail)
    assert trained.weights != snail
    assert trained.iou > 0.95


def test_any_rule_trains_and_is_kept():
    start = random_automaton(0, 6, 10, filters=1, fire_rate=0.9, clip=[(-2, 2)] * 6, mask="update")
    trained = nca.train(DOT, 1, start=start)
    assert trained.weights.rule == start.rule
    assert not np.array_equal(trained.weights.w1, start.w1)


def test_under_the_plain_switch_training_follows_the_definition(monkeypatch):
    monkeypatch.setenv(devices.PLAIN, "1")
    monkeypatch.setattr(
        definition,
        "step",
        lambda x, weights, *_: x * 0 + weights[3] + 0.05 + 0 * sum(map(torch.sum, weights)),
    )
    with pytest.raises(nca.TrainingFailed, match="does not live") as failure:
        nca.train(DOT, 1)
    assert failure.value.losses[0] == pytest.approx(np.square(0.05 - nca.on_grid(DOT)).mean())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("regime", training.REGIMES)
def test_an_interrupted_run_resumes_exactly(regime, method, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, method, replace(METHODS[method], pool=8))
    whole, save, checkpoint = nca.train(DOT, 6, regime, method=method), training._save, tmp_path / "run.npz"

    def interrupt(path, recipe, run):
        save(path, recipe, run)
        if len(run.losses) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nca.train(DOT, 6, regime, method=method, checkpoint=checkpoint)
    resumed = nca.train(DOT, 6, regime, checkpoint=checkpoint)  # begun anew, it would be interrupted again
    assert resumed.weights == whole.weights
    assert np.array_equal(resumed.losses, whole.losses)


def test_an_interrupt_between_checkpoints_loses_no_iteration(tmp_path, monkeypatch):
    whole, step, calls = nca.train(DOT, 8, "persistent"), Soap.step, iter(range(99))

    def interrupted(*arguments):
        if next(calls) == 6:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Soap, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        nca.train(DOT, 8, "persistent", checkpoint=tmp_path / "run.npz")
    assert nca.train(DOT, 8, "persistent", checkpoint=tmp_path / "run.npz").weights == whole.weights
    assert next(calls) == 9


def test_the_pool_reseeds_its_worst_and_only_regeneration_damages():
    first, goal = nca.seed_state(), np.zeros((72, 72, 4))
    pool = np.ones((8, 72, 72, 16), np.float32) * np.arange(1, 9)[:, None, None, None]
    for regime, holed in ("persistent", 0), ("regenerating", 3):
        chosen, starts = training._draw(
            pool, first, goal, regime, METHODS["distill"], np.random.default_rng(0)
        )
        assert chosen == [7, 6, 5, 4, 3, 2, 1, 0]
        assert np.array_equal(starts[0], first)
        assert [not state.all() for state in starts[1:]] == [False] * (7 - holed) + [True] * holed


def test_another_runs_checkpoint_or_file_is_left_alone(tmp_path):
    nca.train(DOT, 1, checkpoint=tmp_path / "run.npz")
    nca.save(random_weights(0), tmp_path / "weights.npz")
    for name, message in ("run.npz", "differs in seed"), ("weights.npz", "not written by Weightbook"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(WeightbookError, match=message):
            nca.train(DOT, 1, seed=1, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("alpha", "message"), [(-1, "died out at iteration 1"), (1e37, "stopped being finite")]
)
def test_failure_is_reported_and_gives_no_model(alpha, message):
    with pytest.raises(nca.TrainingFailed, match=message):
        nca.train(DOT, 5, start=constant_update(c3=alpha))


def test_a_step_that_kills_the_organism_is_taken_back(monkeypatch):
    step, calls = Soap.step, iter(range(99))

    def fatal_once(*arguments):
        return Soap.start(constant_update(c3=-1)) if next(calls) == 3 else step(*arguments)

    monkeypatch.setattr(Soap, "step", fatal_once)
    losses = nca.train(DOT, 8).losses
    assert losses[4] == pytest.approx(np.square(nca.on_grid(DOT)).mean())  # nothing was left
    assert losses[5] == losses[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"regime": "eternal"}, "regime"),
        ({"method": "adam"}, "method must be one of soap, distill"),
        ({"start": "snail-growing"}, "nca.load"),
        ({"iterations": 0}, "iterations"),
        ({"target": "cat.png"}, "load_target"),
        ({"target": DOT * 255}, "from 0 to 1"),
        ({"target": np.ones((500, 500, 4))}, "at most 96"),
    ],
)
def test_bad_requests_are_refused_by_name(arguments, message):
    with pytest.raises(WeightbookError, match=message):
        nca.train(**{"target": DOT} | arguments)


def test_the_bundled_snail_grows_its_picture():
    target = nca.on_grid(nca.load_target(files.shipped("data/snail.png")))
    iou, rmse, _ = nca.compare(nca.grow(nca.load("snail-growing"), 96, range(100, 108)), target)
    assert np.median(iou) >= 0.95
    assert np.median(rmse) <= 0.08
