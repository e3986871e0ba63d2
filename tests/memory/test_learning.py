"""Learning a whole file, what a memory says that it could not learn, and mending it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.memory import BoundedMemory, LearningWarning, least_budget, notices, streams
from weightbook.workbook import data

pytestmark = pytest.mark.filterwarnings("error::weightbook.memory.LearningWarning")
needs_clinc = pytest.mark.skipif(
    not data.present(streams.CLINC150), reason="needs `weightbook fetch clinc150`"
)
STREAM = streams.synthetic(0, labels=40, train=40, test=20)
TEXTS = [text for text, _ in STREAM.test]


def taught(budget, *parts, in_order=False):
    memory = BoundedMemory(budget)
    with notices.collected():
        for part in parts:
            memory.learn(part, in_order=in_order)
    return BoundedMemory.from_bytes(memory.to_bytes())


def score(memory, test=STREAM.test):
    return streams.accuracy(memory.answers(text for text, _ in test)[0], test)


@needs_clinc
@pytest.mark.parametrize(
    ("budget", "whole", "mixed", "in_turn"), [(6596, 0.87, 0.81, 0.77), (22_947, 0.9, 0.87, 0.83)]
)
def test_accuracy_on_clinc150(budget, whole, mixed, in_turn):
    stream = streams.clinc150("val")
    assert score(taught(budget, stream.train), stream.test) >= whole
    for order, least in (streams.shuffled, mixed), (streams.label_by_label, in_turn):
        assert score(taught(budget, order(stream.train, 0), in_order=True), stream.test) >= least


@given(
    st.lists(
        st.tuples(st.text("ab c", min_size=1).filter(str.strip), st.text("xyz", min_size=1, max_size=2))
    ),
    st.sampled_from([0, 3, 400]),
    st.randoms(use_true_random=False),
)
def test_the_order_of_rows_changes_no_byte(examples, before, random):
    earlier, reordered = streams.shuffled(STREAM.train, 0)[:before], random.sample(examples, len(examples))
    assert taught(900, earlier, examples).to_bytes() == taught(900, earlier, reordered).to_bytes()


def test_a_whole_file_sorted_by_label_beats_one_pass_over_it_shuffled():
    one_pass = taught(1500, streams.shuffled(STREAM.train, 0), in_order=True)
    assert score(taught(1500, STREAM.train)) > score(one_pass) + 0.03


@pytest.mark.parametrize("cut", [1, 800, 1560])
def test_a_second_file_adds_to_the_first(cut):
    memory = taught(3000, STREAM.train[:cut])
    before = memory.answers(text for text, _ in STREAM.train[cut:])[0]
    with notices.collected():
        assert memory.learn(STREAM.train[cut:]) == before
    assert memory.status()["episodes"] == len(STREAM.train)
    assert score(memory) > score(taught(3000, STREAM.train)) - 0.06


@pytest.mark.parametrize("whole_file", [False, True])
def test_an_interruption_leaves_a_memory_that_saves_and_loads(whole_file, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    memory, label = taught(1500, STREAM.train), "".join(map(chr, range(0x4E00, 0x8000, 300)))
    before = memory.to_bytes()
    monkeypatch.setattr("weightbook.memory.fitting.fit", interrupt)
    monkeypatch.setattr("weightbook.memory.fast.links._learn", interrupt)
    with pytest.raises(KeyboardInterrupt):
        memory.learn([("hello", label)] * 500) if whole_file else memory.correct("hello", label)
    assert (BoundedMemory.from_bytes(memory.to_bytes()).to_bytes() == before) == whole_file


def test_a_label_with_one_example_is_learnt_beside_common_ones():
    assert taught(900, [*STREAM.train, ("zebra", "rare")]).predict("zebra") == "rare"


@pytest.mark.parametrize("in_order", [False, True])
def test_dropped_labels_are_reported_with_a_budget_that_keeps_them(in_order):
    examples = streams.ever_new(150, 0)
    memory, needed = BoundedMemory(1000), least_budget(label for _, label in examples)
    with pytest.warns(LearningWarning, match=f"of 150 labels.*at least {needed:,} bytes") as caught:
        memory.learn(examples, in_order=in_order)
    assert f"dropped {150 - len(memory.labels)} of" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert len(taught(needed, examples).labels) == 150 > len(taught(needed - 1, examples).labels)


def test_the_rarest_labels_are_those_dropped_and_a_correction_reports_its_own():
    memory = taught(900, STREAM.train + streams.ever_new(200, 0))
    assert {label for _, label in STREAM.train} < set(memory.labels)
    with pytest.warns(LearningWarning, match="has dropped"):
        memory.correct("hello", "a label whose name has no room")


@pytest.mark.parametrize("budget", [3000, 22_947, 64_000])
@pytest.mark.parametrize(
    "long", [" ".join(TEXTS), " ".join(TEXTS[::100]) * 50, " ".join(TEXTS[::60])], ids=len
)
def test_one_long_text_displaces_little_and_says_so_if_that_is_not_enough(budget, long):
    memory, text, label = taught(budget, STREAM.train), long[:19_000], STREAM.train[-1][1]
    before = score(memory)
    with notices.collected() as said:
        memory.correct(text, label)
    assert score(memory) > before - 0.03
    assert (memory.predict(text) != label) == any("did not take effect" in message for message in said)
    assert score(taught(budget, [*STREAM.train, (text, label)])) > before - 0.03


def test_a_correction_that_cannot_win_says_so():
    memory = taught(3000, STREAM.train)
    with pytest.warns(LearningWarning, match="did not take effect"):
        memory.correct(" ".join(TEXTS)[:19_000], "new")


def test_texts_that_differ_only_in_word_order_are_reported_unless_pairs_tell_them_apart():
    there, back = ("from savings to checking", "withdraw"), ("From checking to savings!", "deposit")
    for teach in (
        lambda memory: [memory.correct(*example) for example in (there, back)],
        lambda memory: [memory.learn([there]), memory.correct(*back)],
        lambda memory: [memory.correct(*there), memory.learn([back])],
        lambda memory: memory.learn([there, back]),
        lambda memory: memory.learn([there, back], in_order=True),
    ):
        with pytest.warns(LearningWarning, match="cannot tell .*word order.*48,000"):
            teach(BoundedMemory())
        teach(large := BoundedMemory(48_000))
    assert large.predict(back[0]) == back[1]


def test_the_same_text_again_is_a_change_of_mind_but_twice_in_one_file_is_a_conflict():
    memory = BoundedMemory()
    memory.correct("pay me", "a")
    memory.correct("Pay me!", "b")
    assert memory.predict("pay me") == "b"
    with pytest.warns(LearningWarning, match="cannot tell 'pay me'"):
        memory.learn([("pay me", "a"), ("pay me", "b")])


def test_an_explanation_is_the_answer_and_adds_up():
    memory = taught(3000, [*STREAM.train, ("zebra crossing", "road")])
    for text in TEXTS[::20]:
        best, *rivals = memory.explain(text)
        assert best.label == memory.predict(text)
        assert best.score == sum(best.votes.values()) >= rivals[0].score >= rivals[1].score
        assert list(best.votes.values()) == sorted(best.votes.values(), reverse=True)
    [only] = taught(3000, [("a crossword", "puzzle")]).explain("One crossbow, a bolt")
    assert set(only.votes) == {"cros-", "a"}
    assert memory.explain("") == []


def test_renaming_changes_the_name_alone():
    memory, old = taught(1500, STREAM.train), STREAM.train[0][1]
    before = memory.answers(TEXTS)[0]
    memory.rename(old, "new")
    after = BoundedMemory.from_bytes(memory.to_bytes()).answers(TEXTS)[0]
    assert after == ["new" if label == old else label for label in before] != before


def test_a_mistyped_label_is_merged_or_forgotten():
    right = STREAM.train[0][1]
    for mend, answer in (lambda m: m.rename("typo", right), right), (lambda m: m.forget("typo"), None):
        memory = taught(22_947, STREAM.train)
        before = memory.labels, score(memory)
        memory.correct("zebra crossing", "typo")
        mend(memory)
        memory = BoundedMemory.from_bytes(memory.to_bytes())
        assert (memory.labels, score(memory)) == before
        assert memory.predict("zebra crossing") == answer


def test_a_longer_name_takes_its_room_from_links_and_a_bad_one_changes_nothing():
    memory, rng = taught(900, STREAM.train), np.random.default_rng(0)
    first, second = ("".join(map(chr, rng.integers(0x4E00, 0x9000, 50))) for _ in range(2))
    memory.rename(memory.labels[0], first)
    stored = memory.to_bytes()
    assert len(stored) <= 900
    for mend, message in [
        (lambda: memory.rename(memory.labels[1], second), "more than half"),
        (lambda: memory.rename(first, " "), "label must be"),
        (lambda: memory.forget(memory.labels[1] + "x"), f"Did you mean '{memory.labels[1]}'"),
    ]:
        with pytest.raises(WeightbookError, match=message):
            mend()
    assert memory.to_bytes() == stored
    for label in memory.labels:
        memory.forget(label)
    assert BoundedMemory.from_bytes(memory.to_bytes()).status()["links"] == 0
