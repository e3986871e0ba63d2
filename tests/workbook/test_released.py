"""Files written by each release open, whole. Never write them again. `format1.wbm` is in test_bounded."""

import gzip
import html
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from weightbook import lineages, nca, plasticity
from weightbook.cli.site import Site
from weightbook.memory import BoundedMemory
from weightbook.workbook import results

RELEASED = Path(__file__).parents[1] / "released"
THIRD = RELEASED / "0.3.0"
RULE = nca.Rule(fire_rate=0.75, mask="after", filters=[range(9)], clip=[(-2, 2)] * 6, max_update=3, adult=96)


@plasticity.rule(genes={"forgetting": (0, 0.01)})
def leaky(pre, post, trace, weight, modulator, genes):
    return pre * post, genes.learning_rate * modulator * trace - genes.forgetting * weight


def test_a_world_goes_on():
    world = plasticity.World.load(RELEASED / "world.npz")
    twin = plasticity.World(plasticity.Config(side=16, founders=2), 3).run(7)
    assert (world.config, world.tick, world.population) == (twin.config, 7, 2)
    for name in "genome", "acquired", "energy", "x":
        np.testing.assert_allclose(world.run(1).organisms[name], twin.run(1).organisms[name], atol=1e-4)


def test_a_checkpoint_gives_the_weights_that_were_saved_beside_it(tmp_path):
    trained = nca.train(np.ones((6, 6, 4)), 3, checkpoint=shutil.copy(RELEASED / "checkpoint.npz", tmp_path))
    assert trained.weights == nca.load(RELEASED / "weights.npz")


def test_a_checkpoint_from_halfway_ends_where_its_own_release_ended(tmp_path):
    checkpoint = tmp_path / "run.npz"  # by 0.2.0, after 2 of 4 iterations, which move a weight by about 0.002
    checkpoint.write_bytes(gzip.decompress((RELEASED / "halfway.npz.gz").read_bytes()))
    trained = nca.train(np.ones((6, 6, 4)), 4, "regenerating", checkpoint=checkpoint)
    for ours, theirs in zip(trained.weights, nca.load(RELEASED / "halfway-finished.npz"), strict=True):
        assert np.abs(ours - theirs).mean() < 1e-5


def test_a_book():
    assert np.allclose(lineages.load_book(RELEASED / "books.safetensors"), lineages.random_book(0), atol=1e-6)


def test_a_world_with_a_rule_of_its_own_and_meals_yet_to_act_goes_on():
    world = plasticity.World.load(THIRD / "world.npz", rule=leaky)
    twin = plasticity.World(plasticity.Config(side=16, founders=2, rule=leaky, delay=8), 3).run(7)
    assert (world.config, world.tick) == (twin.config, 7) and world.organisms["gut"].any()
    for name in "gut", "forgetting", "acquired", "energy", "x":
        np.testing.assert_allclose(world.run(1).organisms[name], twin.run(1).organisms[name], atol=1e-4)


def test_weights_keep_their_rule():
    w = nca.load(THIRD / "weights.safetensors")
    assert w.rule == RULE and np.array_equal(w.w1.ravel(), np.arange(24 * 8, dtype=np.float32) / 4096)


def test_a_second_order_checkpoint_from_halfway_goes_on_as_its_own_release_did(tmp_path):
    start, checkpoint = nca.load(THIRD / "weights.safetensors"), shutil.copy(THIRD / "halfway.npz", tmp_path)
    trained = nca.train(np.ones((6, 6, 4)), 4, "persistent", start=start, checkpoint=checkpoint)
    # It holds two losses. The third follows from its weights and pool; the fourth also from the processor.
    np.testing.assert_allclose(trained.losses[:-1], np.load(THIRD / "halfway-losses.npy")[:3], rtol=1e-3)


def test_a_memory_that_was_fitted_and_renamed():
    memory = BoundedMemory.load(THIRD / "memory.wbm")
    assert memory.to_bytes() == (THIRD / "memory.wbm").read_bytes()
    assert [memory.predict(text) for text in ("where is my card", "my balance")] == ["card", "saldo_año"]


@pytest.mark.parametrize("folder", [RELEASED, THIRD], ids=["format 1", "format 2"])
def test_results_are_read_and_indexed(folder, tmp_path):
    (tmp_path / "03").mkdir()
    stored = json.loads(Path(shutil.copy(folder / "results.json", tmp_path / "03")).read_bytes())
    assert results.read_run(tmp_path)["03"].model_dump(mode="json", exclude_unset=True) == stored
    Site(tmp_path).write_front()
    page = html.unescape((tmp_path / "index.html").read_text("utf-8"))
    assert all(claim["statement"] in page for claim in stored["claims"])
