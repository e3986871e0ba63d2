"""The tuned kernels against their plain definitions, and the switch between the two."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common import devices
from weightbook.memory import BoundedMemory, correcting, fitting, reader, streams, words
from weightbook.memory.fast import descent, links

pytestmark = pytest.mark.filterwarnings("ignore::weightbook.memory.LearningWarning")
SMALL = streams.synthetic(1, labels=10, train=20, test=10)
TEXTS = [text for text, _ in SMALL.test]


@given(
    st.lists(
        st.text(max_size=30) | st.text("abé1 ,-我的卡ก👍\u00ad\u200b\ufe0f\ud800", max_size=30), max_size=5
    ),
    st.builds(reader.Hashing, st.integers(0, 2**32 - 1), st.integers(1, 2**22), st.booleans()),
)
def test_the_hashing_kernel_is_the_reader(texts, how):
    for tuned, plain in zip(words.cues(texts, how, False), words.cues(texts, how, True), strict=True):
        assert tuned.tolist() == plain.tolist()


@pytest.mark.parametrize(
    ("labels", "capacity", "seed", "order"),
    [
        (1, 30, 0, streams.shuffled),
        (8, 150, 2**32 - 1, streams.label_by_label),
        (150, 1500, 7, streams.shuffled),
        (40, 600, 7, streams.label_by_label),
    ],
)
def test_the_correcting_kernel_is_the_plain_rule(labels, capacity, seed, order):
    examples = order(streams.synthetic(1, labels, train=450 // labels).train, 1)
    texts, truths = [text for text, _ in examples], [int(label.split("_")[1]) for _, label in examples]
    texts[20::40] = [" ".join(texts[n : n + 12]) for n in range(20, len(texts), 40)]  # long ones are sampled
    cues, bounds, _ = words.cues(texts, reader.Hashing(seed, 512, False))
    plain, tuned, state = correcting.Links(), links.Links(512, capacity), (labels, capacity, 0, seed)
    assert np.array_equal(plain.learn(cues, bounds, truths, state), tuned.learn(cues, bounds, truths, state))
    assert sorted(plain.listed().T.tolist()) == sorted(tuned.listed().T.tolist())
    assert np.array_equal(plain.answer(cues, bounds, labels), tuned.answer(cues, bounds, labels))
    assert capacity / 2 < len(plain) == len(tuned) <= capacity


@pytest.mark.parametrize("labels", [3, 64, 150])
def test_the_descent_kernel_is_the_plain_epoch(labels):
    rng = np.random.default_rng(labels)
    rows = [rng.permutation(labels)[: rng.choice([0, 1, 3, labels])] for _ in range(30)]
    start, label = np.cumsum([0, *map(len, rows)], dtype=np.uint32), np.concatenate(rows).astype(np.uint16)
    texts = rng.integers(30, size=200, dtype=np.int32), np.arange(0, 201, 5), rng.integers(labels, size=40)
    first = rng.uniform([[0], [0.5], [2]], [[2], [1], [3]], (3, len(label))).astype(np.float32)
    plain, tuned = first.copy(), first.copy()
    for epoch, arrays in (fitting.epoch, plain), (descent.epoch, tuned):
        epoch(*texts, np.full(40, 0.5, np.float32), start, label, *arrays, labels, 2.0, 0.004)
    assert np.abs(plain - first).max() > 0.3
    assert np.abs(plain - tuned).max() < 0.005  # a gradient on the edge of being skipped


def taught(in_order):
    memory = BoundedMemory(600)
    memory.learn(streams.shuffled(SMALL.train, 0), in_order=in_order)
    return memory


def test_the_plain_switch_runs_no_kernel_and_gives_the_same_memory(monkeypatch):
    stream, fitted = taught(True).to_bytes(), taught(False).answers(TEXTS)[0]
    monkeypatch.setenv(devices.PLAIN, "1")
    for module, name in (links, "Links"), (descent, "epoch"), (words.tuned, "cues"):
        monkeypatch.delattr(module, name)
    assert taught(True).to_bytes() == stream
    assert np.mean(np.equal(taught(False).answers(TEXTS)[0], fitted)) > 0.95


@pytest.mark.parametrize(
    ("module", "name", "value", "in_order"),
    [
        (reader, "STEM", 3, True),
        (reader, "UNSEEN", 0, False),
        (correcting, "draw", lambda *_: 0.5, True),
        (fitting, "epoch", lambda *_: None, False),
    ],
)
def test_an_edit_to_a_definition_changes_the_plain_result(module, name, value, in_order, monkeypatch):
    monkeypatch.setenv(devices.PLAIN, "1")
    before = taught(in_order).to_bytes()
    monkeypatch.setattr(module, name, value)
    assert taught(in_order).to_bytes() != before
