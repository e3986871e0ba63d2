import pytest
from playwright.sync_api import expect

from weightbook.memory import reader, streams, trials, widgets

CELL = """
from IPython.display import display
from weightbook.memory import streams, trials, widgets

examples = [("where is my card", "card_arrival"), ("send money", "transfer")]
start = trials.assess(streams.Stream("two", examples, examples, []), examples, 1024, 0)
history = {"growing": {0: {"encoder": 100}, 1: {"encoder": 1234}}}
display(widgets.watch_bytes(history, [("<i>hello</i>", "greeting")], 1000))
widgets.Teacher(start, examples, "my card was stolen", 0)
"""


def test_the_widgets_in_a_browser_and_the_download_has_every_change(lab):
    expect.set_options(timeout=120_000)
    page = lab(CELL)
    output = page.locator(".jp-OutputArea")
    episodes, budget = (output.locator(".noUi-handle, .ui-slider-handle").nth(n) for n in range(2))

    def press(button, shown):
        output.get_by_role("button", name=button).click()
        expect(output).to_contain_text(shown)

    def downloaded():
        with page.expect_download() as download:
            output.get_by_role("link", name=".wbm").click()
        return reader.load(download.value.path())

    expect(output).to_contain_text("Answer: card_arrival")
    episodes.press("ArrowRight")
    expect(output).to_contain_text("“<i>hello</i>” → greeting")
    press("Correct", "A label must be")
    output.get_by_placeholder("a label, old or new").fill("<b>被盗</b>")
    press("Correct", "Answer: <b>被盗</b>")
    expect(output).to_contain_text("3 labels")
    assert downloaded().predict("my card was stolen") == "<b>被盗</b>"

    budget.press("ArrowRight")
    expect(output).to_contain_text("2,048 bytes")
    assert downloaded().predict("my card was stolen") == "<b>被盗</b>"

    output.get_by_label("query").fill("some money")
    output.get_by_label("query").press("Enter")
    expect(output).to_contain_text("Answer: transfer")
    expect(output.locator("td b").first).to_contain_text("mone")
    output.locator("select").select_option("transfer")
    output.get_by_label("new name").fill("payment")
    press("Rename", "Answer: payment")
    output.locator("select").select_option("payment")
    press("Forget", "No answer")
    press("Undo", "Answer: payment")
    press("Undo", "Answer: transfer")


@pytest.fixture
def teacher():
    examples = streams.synthetic(0, labels=80, train=3).train
    return widgets.Teacher(
        trials.assess(streams.Stream("", examples, [], []), examples, 512, 0), examples, "", 0
    )


def test_undo_restores_every_byte_and_warnings_are_shown(teacher):
    start = teacher.memory.to_bytes()
    teacher.budget.value = teacher.budget.options[-3][1]
    for teacher.query.value, teacher.meaning.value in ("pay me", "a"), ("me pay", "b"):
        teacher.buttons["Correct"].click()
    assert "word order" in teacher.children[-3].value
    teacher.budget.value = 512
    for _ in range(2):
        teacher.buttons["Undo"].click()
    assert teacher.memory.to_bytes() == start
    assert teacher.buttons["Undo"].disabled


def test_a_change_to_a_label_that_a_smaller_budget_drops_waits_for_a_larger_one(teacher):
    few, large = teacher.memory.labels, teacher.budget.options[-1][1]
    teacher.budget.value = large
    teacher.label.value = label = next(label for label in teacher.memory.labels if label not in few)
    teacher.buttons["Forget"].click()
    teacher.budget.value = 512
    assert teacher.memory.labels == few
    teacher.budget.value = large
    assert label not in teacher.memory.labels
