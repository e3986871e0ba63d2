"""The kernel against the plain definition, and the repeatability of a world."""

import copy
import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common import devices, store
from weightbook.common.errors import WeightbookError
from weightbook.plasticity import REDUCED, TOXIC, Learning, World, assay, stages, trial
from weightbook.plasticity.fast import kernel
from weightbook.plasticity.organism import ORGANISM

STRONG = Learning(0.05, 1.0, 0.95, (3.0, -2.0, -3.0, 1.0))
ARMS = {
    "plain": REDUCED,
    "off": replace(REDUCED, plastic=False),
    "centred": TOXIC,
    "clipped": replace(REDUCED, pinned=STRONG, salience=10, trace_clip=3, weight_clip=0.05),
    "no cues": replace(TOXIC, cues=False),
    "shuffled": replace(TOXIC, shuffled=True),
    "assay": replace(TOXIC, assay=True, toxin=0.5, thirst=0.05, upkeep=0.01),
    "late and gradual": replace(TOXIC, delay=3, onset=300, sickness=0.05, switch=4),
    "deadly": replace(TOXIC, toxin=0.9, side=16, founders=80),
}


def state(world):
    return world.tick, world.births, world.organism_ticks, world.land.tobytes(), world.organisms.tobytes()


@pytest.mark.parametrize("config", ARMS.values(), ids=ARMS)
@pytest.mark.parametrize("start", [0, 15, 195, 395])
def test_each_tick_of_the_kernel_is_the_definitions(config, start):
    world = World(config, seed=1).run(start)
    for _ in range(8):
        plain = copy.deepcopy(world).run(1, stages.advance)
        world.run(1)
        assert (world.population, world.organism_ticks) == (plain.population, plain.organism_ticks)
        np.testing.assert_allclose(world.land, plain.land, atol=1e-6)
        for name in ORGANISM.names:
            ours, theirs = world.organisms[name], plain.organisms[name]
            np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4, err_msg=name)


def test_the_history_is_the_same_at_any_thread_count():
    script = """
import hashlib, numba
from weightbook.plasticity import Config, World
for threads in 1, 2, 3:
    numba.set_num_threads(threads)
    world = World(Config(side=60, founders=400), seed=5).run(130)
    print(world.births > 400, hashlib.sha256(world.organisms.tobytes() + world.land.tobytes()).hexdigest())
"""
    env = os.environ | {"NUMBA_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1 and lines[0].startswith("True")


@given(st.integers(0, 200), st.integers(0, 2**40), st.sampled_from(["plain", "shuffled"]))
def test_a_saved_world_resumes_exactly(tmp_path_factory, pause, seed, arm):
    file = tmp_path_factory.getbasetemp() / "world.npz"
    World(ARMS[arm], seed, stream=2).run(pause).save(file)
    assert state(World.load(file).run(200 - pause)) == state(World(ARMS[arm], seed, stream=2).run(200))


@pytest.mark.parametrize("form", [kernel, stages], ids=["kernel", "definition"])
def test_an_interrupt_leaves_organisms_and_clock_in_step(form):
    def interrupted(*arguments):
        result = form.advance(*arguments)
        if arguments[-1] == 80:  # the organisms have moved on, and the world has yet to hear of it
            signal.raise_signal(signal.SIGINT)
        return result

    config, handler = replace(REDUCED, founders=30, regrowth=0.1), signal.getsignal(signal.SIGINT)
    world = World(config, 1)
    with pytest.raises(KeyboardInterrupt):
        world.run(10**6, interrupted)
    assert world.tick == world.organisms["age"].max() == 80 and signal.getsignal(signal.SIGINT) is handler
    assert state(world.run(30, form.advance)) == state(World(config, 1).run(110, form.advance))


def test_a_world_that_an_error_stopped_in_mid_tick_is_not_used_again(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "settle", None)
    world = World(REDUCED)
    with pytest.raises(TypeError):
        world.run(5, stages.advance)
    for use in lambda: world.run(1), lambda: world.save(tmp_path / "world.npz"):
        with pytest.raises(WeightbookError, match="middle of a tick"):
            use()


def test_the_switch_runs_the_whole_study_on_the_definition(monkeypatch):
    config = replace(TOXIC, founders=20, window=10, late=10)

    def study():
        moved = trial(config, 1, 20, states=5)["probe_magnitude"].max()
        return moved, assay(config, 1, ticks=30)["fruit"]

    monkeypatch.setenv(devices.PLAIN, "1")
    monkeypatch.setattr(kernel, "ticks", None)
    before = study()
    monkeypatch.setattr(stages, "learn", lambda *_: None)
    monkeypatch.setattr(stages, "LOOK_X", -stages.LOOK_X)
    after = study()
    assert before[0] > after[0] == 0 and before[1] != after[1]


def test_streams_share_a_beginning_and_nothing_after():
    first, second = (World(REDUCED, 3, stream) for stream in (0, 1))
    assert state(first) == state(second)
    assert (first.run(1).organisms["action"] != second.run(1).organisms["action"]).mean() > 0.2


def test_draws_are_uniform_and_unrelated():
    key = World(REDUCED).key
    draws = np.stack([stages.draws(key, np.arange(200, dtype=np.uint64), tick) for tick in range(100)])
    assert np.histogram(draws, 10, (0, 1))[0] / draws.size == pytest.approx(0.1, abs=0.002)
    for axis in range(3):
        assert abs(np.corrcoef(draws.ravel(), np.roll(draws, 1, axis).ravel())[0, 1]) < 0.005


def test_a_file_that_is_not_a_sound_world_is_refused(tmp_path):
    file = tmp_path / "world.npz"
    store.save(file, {"format": "weightbook world 3"})
    with pytest.raises(WeightbookError, match="not a saved world"):
        World.load(file)
    world = World(REDUCED)
    world.organisms["x"][0] = REDUCED.side
    world.save(file)
    with pytest.raises(WeightbookError, match="do not fit"):
        World.load(file)
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(WeightbookError, match="damaged"):
        World.load(file)


def test_memory_does_not_grow_with_ticks():
    world = World(REDUCED).run(200)
    tracemalloc.start()
    world.run(200)
    before = tracemalloc.get_traced_memory()[0]
    world.run(4000)
    after = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert world.births > 1000 and after - before < ORGANISM.itemsize
