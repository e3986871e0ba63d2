import pickle

import numpy as np
import pytest

from weightbook.memory import organs, streams
from weightbook.memory.organs import Episode

EPISODES = [Episode.lesson(*example) for example in streams.shuffled(streams.synthetic(0).train, 0)[:300]]


def taught(organ, episodes=EPISODES):
    for episode in episodes:
        organ.train_step(episode)
    return organ


def reloaded(organ):
    return pickle.loads(pickle.dumps(organ))


def test_encoding_and_the_hebbian_step_follow_their_equations():
    model, episode = organs.Autoencoder(3), Episode("Red red, the fox", "a fox", "blue", "Blue", "failed")
    f = np.zeros(1024)
    f[[0, 1, 256 + 1, 512 + 2, 768 + 2]] = 2, 1, 1, 2, 1.25
    a = np.random.RandomState(3).randn(28, 1024)
    a /= np.linalg.norm(a, axis=0)
    r = np.tanh(a @ f / (1 + np.linalg.norm(f)))
    assert np.allclose(model.encode(episode), [-0.2, -0.2, 0.8, -0.2, *r])
    a += 0.01 * np.outer(r, f)
    assert np.allclose(taught(model, [episode]).matrix, a / np.linalg.norm(a, axis=0))


def test_decoding_recovers_a_sparse_episode():
    model = organs.Autoencoder()
    decoded = model.decode(model.encode(Episode("red fox", "", "blue", "whale", "unknown")))
    fields = {"situation": {"red", "fox"}, "answer": set(), "correction": {"blue"}, "revised": {"whale"}}
    assert decoded == {"outcome": "unknown", **fields}


def test_new_text_encodes_to_zero_once_the_vocabulary_is_full():
    assert not taught(organs.Autoencoder()).encode(Episode("quick", "red", "fox", "jumps"))[4:].any()


def test_a0b_stores_no_matrix_and_regenerates_it_exactly():
    model = taught(organs.SeededAutoencoder(5))
    assert model.status(include_size=True)["serialized_bytes"] == len(pickle.dumps(model, 4)) < 200
    assert np.array_equal(reloaded(model).matrix, organs.Autoencoder(5).matrix)


def test_the_sketch_keeps_learning_across_a_reload_in_a_fixed_size():
    half = taught(organs.SketchedAutoencoder(1), EPISODES[:150])
    resumed, steady = taught(reloaded(half), EPISODES[150:]), taught(organs.SketchedAutoencoder(1))
    assert np.array_equal(resumed.matrix, steady.matrix)
    assert half.status() == steady.status()


@pytest.mark.parametrize(("rank", "least"), [(8, 0.6), (28, 0.999)])
def test_the_sketch_approaches_the_dense_hebbian_matrix(rank, least):
    dense, sketch = taught(organs.Autoencoder()).matrix, taught(organs.SketchedAutoencoder(0, rank)).matrix
    assert 1 - np.square(sketch - dense).sum() / np.square(organs.sensing_matrix(0) - dense).sum() > least


@pytest.mark.parametrize("kind", [organs.Hypernetwork, organs.HashedHypernetwork])
def test_a_lesson_moves_one_slice_a_tenth_towards_its_concept(kind):
    identity = kind(2)
    identity.learn("venus", "style")
    row = identity.rows(["venus"])[0, 16:24]
    assert np.allclose(identity.z, [*[0] * 16, *0.1 * row / np.linalg.norm(row), *[0] * 8])
    assert identity.best(["formal", "venus", "casual"]) == "venus"


def test_rows_grow_until_the_oldest_quarter_go_and_h1_does_not_grow():
    rows, hashed = organs.Hypernetwork(), organs.HashedHypernetwork()
    for n in range(1001 - 14):
        rows.learn(f"c{n}")
        hashed.learn(f"c{n}")
    assert rows.concepts == [f"c{n}" for n in range(250 - 14, 1001 - 14)]
    assert rows.status()["serialized_bytes"] > 751 * 256
    assert hashed.status() == organs.HashedHypernetwork().status()
