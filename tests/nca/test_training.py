import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from organisms import constant_update, random_weights, scattered
from weightbook import nca
from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.nca import firing, training
from weightbook.nca.fast import dense, gradient

DOT = np.pad(np.full((5, 5, 4), [0.9, 0.3, 0.1, 1], np.float32), [(1, 1), (1, 1), (0, 0)])


def assert_same_gradients(w, starts, steps, target):
    keys = firing.step_keys(range(len(starts)), 0, steps)
    kernel = gradient.Gradient(starts.shape, steps + 1)
    kernel(
        random_weights(9), starts, firing.step_keys(range(len(starts)), 5, 6 + steps), target
    )  # soil the tapes
    loss, finals, ours = kernel(w, starts, keys, target)
    expected_loss, expected_finals, theirs = dense.Gradient(starts.shape, steps + 1, "cpu")(
        w, starts, keys, target
    )
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    np.testing.assert_allclose(finals, expected_finals, atol=1e-4)
    for a, b in zip(ours, theirs, strict=True):
        assert np.linalg.norm(a - b) <= 1e-3 * np.linalg.norm(b)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_gradients_are_autograds_with_cells_dying_and_at_the_border(seed, rows, columns, steps):
    starts = np.stack([scattered(seed + k, rows, columns, 0.3) for k in range(3)])
    assert_same_gradients(random_weights(seed), starts, steps, scattered(seed, rows, columns, 1)[..., :4])


def test_gradients_are_autograds_through_a_whole_growth():
    target = nca.load_target(files.shipped("data/snail.png"))
    assert_same_gradients(nca.load("snail-growing"), nca.seed_state(40)[None], 40, target)


def test_training_starts_from_a_cell_that_does_nothing_and_learns():
    trained = nca.train(DOT, 150, device="cpu")
    assert trained.losses[0] == pytest.approx(np.square(nca.seed_state()[..., :4] - nca.on_grid(DOT)).mean())
    assert trained.losses[-10:].mean() < trained.losses[0] / 3


def test_a_picture_with_an_empty_middle_does_not_kill_the_first_cell():
    radius = np.hypot(*np.mgrid[-6:7, -6:7])
    ring = ((radius > 3) & (radius < 6))[..., None] * DOT[3, 3]
    assert nca.train(ring, 250).iou > 0.5


@pytest.mark.parametrize("regime", training.REGIMES)
def test_an_interrupted_run_resumes_exactly(regime, tmp_path, monkeypatch):
    whole, save, checkpoint = nca.train(DOT, 6, regime), training._save, tmp_path / "run.npz"

    def interrupt(path, recipe, pool, adam, *rest):
        save(path, recipe, pool, adam, *rest)
        if adam.count == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nca.train(DOT, 6, regime, checkpoint=checkpoint)
    resumed = nca.train(
        DOT, 6, regime, checkpoint=checkpoint
    )  # from the start, it would be interrupted again
    assert resumed.weights == whole.weights
    assert np.array_equal(resumed.losses, whole.losses)


def test_the_pool_reseeds_its_worst_and_only_regeneration_damages():
    first, goal = nca.seed_state(), np.zeros((72, 72, 4))
    pool = np.ones((8, 72, 72, 16), np.float32) * np.arange(1, 9)[:, None, None, None]
    for regime, holed in ("persistent", 0), ("regenerating", 3):
        chosen, starts = training._draw(
            pool, first, goal, regime, training.METHODS["distill"], np.random.default_rng(0)
        )
        assert chosen.tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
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
def test_failure_is_reported_and_gives_no_model(alpha, message, monkeypatch):
    monkeypatch.setattr(training, "_untrained", lambda rng: constant_update(c3=alpha))
    with pytest.raises(nca.TrainingFailed, match=message):
        nca.train(DOT, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"regime": "eternal"}, "regime"),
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
