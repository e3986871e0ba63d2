from playwright.sync_api import expect

CELL = """
from IPython.display import display
from weightbook.memory import BoundedMemory, widgets

def trial(budget):
    memory = BoundedMemory(budget)
    memory.correct("where is my card", "card_arrival")
    return memory, budget / 10_000

history = {"growing": {0: {"encoder": 100}, 1: {"encoder": 1234}}}
display(widgets.watch_bytes(history, [("<i>hello</i>", "greeting")], 1000))
display(widgets.choose_budget([1000, 2000], 1000, trial))
widgets.teach(trial(6596)[0], "my card was stolen")
"""


def test_the_three_widgets_respond_in_a_browser_and_text_stays_text(lab):
    expect.set_options(timeout=120_000)
    page = lab(CELL)
    output = page.locator(".jp-OutputArea")
    expect(output).to_contain_text("Answer: card_arrival")

    for slider in output.locator(".noUi-handle, .ui-slider-handle").all():
        slider.press("ArrowRight")
    expect(output).to_contain_text("“<i>hello</i>” → greeting")
    expect(output).to_contain_text("1,234 bytes")
    expect(output).to_contain_text("20.0% right")

    output.get_by_role("button", name="Correct").click()
    expect(output).to_contain_text("A label must be")
    output.get_by_placeholder("a label, old or new").fill("<b>被盗</b>")
    output.get_by_role("button", name="Correct").click()
    expect(output).to_contain_text("Learnt. Now: <b>被盗</b>")
    output.get_by_role("button", name="Ask").click()
    expect(output).to_contain_text("Answer: <b>被盗</b>")
