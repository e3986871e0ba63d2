"""Files written by release 0.1.0 open, whole. Never write them again. `format1.wbm` is in test_bounded."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np

from weightbook import lineages, nca, plasticity
from weightbook.cli.site import Site
from weightbook.workbook import results

RELEASED = Path(__file__).parents[1] / "released"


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


def test_results_are_read_and_indexed(tmp_path):
    (tmp_path / "03").mkdir()
    stored = json.loads(Path(shutil.copy(RELEASED / "results.json", tmp_path / "03")).read_bytes())
    assert results.read_run(tmp_path)["03"].model_dump(mode="json", exclude_unset=True) == stored
    Site(tmp_path).write_front()
    assert all(claim["statement"] in (tmp_path / "index.html").read_text() for claim in stored["claims"])
