"""What a reader is told about a memory of their own examples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.memory import streams, trials

EXAMPLES = streams.synthetic(0, labels=100, train=15).train


def assessed(examples, budget):
    return trials.assess(streams.held_out(examples, "mine.csv", 0), examples, budget, 0)


@given(
    st.lists(
        st.tuples(st.text("abA !", min_size=1, max_size=4), st.sampled_from("wxyz")), min_size=1, max_size=60
    )
)
def test_a_split_keeps_every_label_leaks_no_text_and_ignores_the_order_of_rows(examples):
    split = streams.held_out(examples, "", 0)
    assert split == streams.held_out(examples[::-1], "", 0)
    assert split.labels == sorted({label for _, label in examples})
    assert not {text.lower() for text, _ in split.train} & {text.lower() for text, _ in split.test}


def test_the_score_is_of_the_readers_budget_and_dropped_labels_are_named():
    small = assessed(EXAMPLES, 600)
    enough = assessed(EXAMPLES, small.enough)
    assert len(small.memory.labels) < len(enough.memory.labels) == 100
    assert small.right.mean() < enough.right.mean() / 2
    assert (
        f"in 600 bytes: {small.right.mean():.1%} right, with {len(small.memory.labels)} of" in small.headline
    )
    assert "has dropped" in str(small)
    assert "has dropped" not in str(enough)


def test_chance_is_the_share_of_the_commonest_label():
    examples = [(f"text {n}", "common" if n % 10 else "rare") for n in range(500)]
    assert streams.held_out(examples, "", 0).majority_share == 0.9


def test_one_row_a_label_gives_a_memory_and_says_that_nothing_was_held_out():
    found = assessed(EXAMPLES[::15], 22_947)
    assert found.right is None
    assert "Nothing could be held out" in str(found)
    assert trials.right(found.memory, EXAMPLES[::15]).all()


@pytest.mark.parametrize(
    ("row", "limit"), [("x" * 20_001 + ",b", "20,000"), ("hi," + "b" * 201, "200")], ids=len
)
def test_an_example_past_a_limit_is_named_by_its_line(tmp_path, row, limit):
    (path := tmp_path / "mine.csv").write_text(f'Title\n\ntext,label\n"two\nlines",a\n{row}\n')
    with pytest.raises(WeightbookError, match=f"mine.csv: line 6: .*{limit}"):
        trials.read(path)
