import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.memory import BoundedMemory, reader, streams, wbm

pytestmark = pytest.mark.filterwarnings("ignore::weightbook.memory.LearningWarning")
PINNED = Path(__file__).parents[1] / "released/format1.wbm"
SMALL = streams.synthetic(0, labels=20, train=40, test=20)
LESSONS = [
    ("where is my card", "card_arrival"),
    ("¿cuál es mi saldo?", "saldo_año"),
    ("где моя посылка", "доставка"),
    ("我想修改密码", "密码"),
    ("อากาศวันนี้เป็นอย่างไร", "อากาศ"),
    ("बिल का भुगतान करें", "भुगतान\n🧾"),
]
written = st.text(min_size=1, max_size=40).filter(str.strip)


def trained(budget, examples, seed=0):
    memory = BoundedMemory(budget, seed)
    memory.learn(examples, in_order=True)
    return memory


def score(memory, test):
    reloaded = BoundedMemory.from_bytes(memory.to_bytes())
    return streams.accuracy(reloaded.answers(text for text, _ in test)[0], test)


def sealed(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


def test_one_correction_generalises_in_any_script():
    memory = BoundedMemory.from_bytes(trained(6596, LESSONS).to_bytes())
    asked = ["my card has not come", "SALDO", "посылку потеряли", "忘记密码了", "พรุ่งนี้อากาศดีไหม", "भुगतान"]
    assert [memory.predict(text) for text in asked] == [label for _, label in LESSONS]


def test_it_says_none_when_it_has_nothing_to_go_on():
    assert BoundedMemory.from_bytes(BoundedMemory().to_bytes()).predict("hello") is None
    memory = trained(6596, LESSONS)
    assert memory.predict("") is memory.predict("zebra") is memory.predict("my", min_confidence=0.9) is None
    labels, confidence = memory.answers(["zebra", "my", "where is my card"])
    assert labels == [None, "card_arrival", "card_arrival"]
    assert 0 == confidence[0] < confidence[1] < confidence[2] <= 1
    assert memory.answers([])[0] == []


@pytest.mark.parametrize("budget", [512, 3000, 60_000])
def test_a_correction_takes_effect_at_once_even_against_habit(budget):
    memory = trained(budget, streams.shuffled(SMALL.train * 3, 0))
    for (text, _), (_, label) in zip(SMALL.train[::7], streams.shuffled(SMALL.train, 1), strict=False):
        memory.correct(text, label)
        assert memory.predict(text) == label


@given(st.integers(512, 900), st.lists(st.tuples(written, written), max_size=60), st.integers(0, 2**32 - 1))
def test_reloading_after_every_episode_changes_nothing_and_always_fits(budget, examples, seed):
    steady, restarted, answers = BoundedMemory(budget, seed), BoundedMemory(budget, seed), []
    for text, label in examples:
        answers.append(restarted.predict(text))
        restarted.correct(text, label)
        stored = restarted.to_bytes()
        assert len(stored) == restarted.status()["serialized_bytes"] <= budget
        restarted = BoundedMemory.from_bytes(stored)
    assert steady.learn(examples, in_order=True) == answers
    assert steady.to_bytes() == restarted.to_bytes()


def test_another_process_continues_to_the_same_bytes(tmp_path):
    examples = streams.shuffled(SMALL.train * 3 + streams.ever_new(400, 0), 0)
    trained(2000, examples[:1500], seed=5).save(tmp_path / "m.wbm")
    script = (
        "from weightbook.memory import BoundedMemory as M\n"
        f"m = M.load('m.wbm'); m.learn({examples[1500:]!r}, in_order=True); m.save('m.wbm')"
    )
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": paths}
    subprocess.run([sys.executable], input=script.encode(), cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "m.wbm").read_bytes() == trained(2000, examples, seed=5).to_bytes()


def test_it_stays_in_budget_through_20_000_new_labels_and_still_learns():
    memory, flood = BoundedMemory(6596), streams.ever_new(20_000, 0)
    for first in range(0, len(flood), 250):
        memory.learn(flood[first : first + 250], in_order=True)
        assert len(memory.to_bytes()) <= 6596
    assert set(memory.labels) == {label for _, label in flood[-len(memory.labels) :]}
    lessons = streams.shuffled(SMALL.train, 0)
    memory.learn(lessons, in_order=True)
    fresh = trained(6596 // 2, lessons)  # the flood's names keep half of the budget
    assert score(memory, SMALL.test) > score(fresh, SMALL.test) - 0.1 > 0.5


def test_a_label_in_use_outlives_a_flood_of_others():
    memory = BoundedMemory(1024)
    for n, example in enumerate(streams.ever_new(2000, 0)):
        memory.correct(*(example if n % 10 else LESSONS[0]))
    assert memory.predict("where is my card") == "card_arrival"


def test_a_full_memory_follows_its_labels_into_new_words():
    other = streams.synthetic(1, labels=20, train=100, test=20)
    names = {label.split("_")[1]: label for _, label in SMALL.train}
    train, test = (
        [(t, names[label.split("_")[1]]) for t, label in part] for part in (other.train, other.test)
    )
    memory, lessons = trained(1500, streams.shuffled(SMALL.train * 10, 0)), streams.shuffled(train, 0)
    memory.learn(lessons, in_order=True)
    assert score(memory, test) > score(trained(1500, lessons), test) - 0.1 > 0.5


def test_the_count_of_labels_is_capped_in_a_large_budget():
    memory = trained(2**20, streams.ever_new(reader.MAX_LABELS + 1, 0))
    assert 3500 < len(BoundedMemory.from_bytes(memory.to_bytes()).labels) <= reader.MAX_LABELS


def test_the_longest_text_and_label_fit_the_least_budget():
    memory, rng = BoundedMemory(512), np.random.default_rng(0)
    for _ in range(5):
        text, label = ("".join(map(chr, rng.integers(0x4E00, 0x9000, size))) for size in (20_000, 66))
        memory.correct(text, label)
        assert len(memory.to_bytes()) <= 512
        assert memory.predict(text) == label


def test_format_1_opens_and_means_the_same():
    memory = BoundedMemory.load(PINNED)
    assert memory.to_bytes() == PINNED.read_bytes()
    assert (memory.budget_bytes, memory.status()["episodes"]) == (700, 6)
    assert [memory.predict(text) for text, _ in LESSONS] == memory.labels == [label for _, label in LESSONS]


def test_every_truncation_and_every_flipped_bit_is_refused(tmp_path):
    good = PINNED.read_bytes()
    cut = [good[:length] for length in range(len(good))] + [good + b"\n"]
    flipped = [(int.from_bytes(good) ^ 1 << bit).to_bytes(len(good)) for bit in range(8 * len(good))]
    for bad in cut + flipped:
        with pytest.raises(WeightbookError, match="damaged"):
            BoundedMemory.from_bytes(bad)
    with pytest.raises(WeightbookError, match="Cannot read .*absent.wbm"):
        BoundedMemory.load(tmp_path / "absent.wbm")
    with pytest.raises(WeightbookError, match="format 2.*later release"):
        BoundedMemory.from_bytes(sealed(b"WBM\x02" + good[4:-4]))


@given(st.integers(512, 2**24), st.integers(1, 100), st.integers(0, 100))
def test_capacity_is_the_most_that_fits(budget, labels, name_bytes):
    most = wbm.capacity(budget, labels, name_bytes)
    full, over = (sum(wbm.sizes(budget, labels, name_bytes, count).values()) for count in (most, most + 1))
    assert full <= budget < over


@pytest.mark.parametrize("budget", [511, 0, -1, 6596.5, "6596", True, None, 2**24 + 1])
def test_a_useless_budget_is_refused(budget):
    with pytest.raises(WeightbookError, match="budget_bytes must be a whole number from 512"):
        BoundedMemory(budget)


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        (" ", "a", "text is empty"),
        (float("nan"), "a", "text must be a string"),
        ("x" * 20_001, "a", "20,000 characters"),
        ("hi", "", "label must be"),
        ("hi", ["a"], "label must be"),
        ("hi", "é" * 101, "200 bytes"),
        ("hi", "\ud800", "not valid Unicode"),
    ],
    ids=range(7),
)
def test_a_bad_example_is_refused_and_nothing_changes(text, label, message):
    memory = BoundedMemory.load(PINNED)
    with pytest.raises(WeightbookError, match=message):
        memory.correct(text, label)
    with pytest.raises(WeightbookError, match=f"Example 2: .*{message}"):
        memory.learn([("fine", "fine"), (text, label)])
    assert memory.to_bytes() == PINNED.read_bytes()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = BoundedMemory.load(PINNED).save(tmp_path / "m.wbm")

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(WeightbookError, match="No space"):
        BoundedMemory().save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [PINNED.read_bytes()]
