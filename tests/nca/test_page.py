"""The automaton in a browser, against the one in Python."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from organisms import needs_published, random_automaton, scattered
from players import Player
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import page
from weightbook.nca.measures import resembles
from weightbook.nca.rule import MASKS

SNAIL, EDITED = nca.load("snail-growing"), nca.load("snail-edited")
ADVANCE = """({model, start, seed, step, steps, edits}) => {
  model = edits.reduce((edited, n) => Object.values(EDITS)[n](edited), decode(model));
  const a = new Automaton(model, start.length, start[0].length, seed);
  const at = (r, c) => a.cell(r, c) * model.channels;
  if (step !== null) start.forEach((row, r) => row.forEach((cell, c) => a.state.set(cell, at(r, c))));
  for (a.step = step ?? 0; steps--; ) a.advance();
  const state = start.map((row, r) => row.map((cell, c) => cell.map((_, k) => a.state[at(r, c) + k])));
  return JSON.stringify(state, (_, x) => (typeof x === "number" && !isFinite(x) ? String(x) : x));
}"""


@pytest.fixture(scope="module")
def advance(browser):
    """`advance(w, start, step)` is the browser's next state. With no step, it begins at the first cell."""
    tab = browser.new_page()
    tab.add_script_tag(content=page.source("automaton.js"))

    def run(w, start, step=None, seed=0, steps=1, edits=()):
        given = {"model": page.describe(w), "start": start.tolist(), "seed": seed, "step": step}
        text = json.dumps(given | {"steps": steps, "edits": list(edits)})
        return np.array(json.loads(tab.evaluate(f"() => ({ADVANCE})({text})")), np.float32)

    yield run
    tab.close()


def python_step(w, start, step, seed=0):
    return nca.grow(w, step + 1, seed, start=start, start_step=step, device="cpu")[0, 0]


def any_automaton(number):
    """Every mask meets every other part of a rule within a few numbers."""
    pick = np.random.default_rng(number).choice
    channels = int(pick([4, 12, 16, 17]))
    clips = [[], [(0, 1)] * channels, [(0, 0.3)] * 2 + [(-np.inf, np.inf)] * (channels - 2)]
    return random_automaton(
        number, channels, units=int(pick([1, 32, 96])), filters=int(pick([0, 1, 3])),
        mask=list(MASKS)[number % len(MASKS)], fire_rate=pick([0.1, 0.5, 1]), living=pick([0.05, 0.1, 0.25]),
        clip=clips[number % 3], max_update=[np.inf, 0.3][number % 2], by_channel=number % 7 < 2,
    )  # fmt: skip


def test_a_step_is_pythons_under_any_rule(advance):
    for number in range(30):
        w, seed, step = any_automaton(number), 2**32 - 1 - 977 * number, 3**number % 10**6
        start = scattered(number, 10, 13, [0.02, 0.1, 0.6][number // 10], w.channels)
        expected = python_step(w, start, step, seed)
        np.testing.assert_allclose(advance(w, start, step, seed), expected, atol=2e-5, err_msg=repr(w))
        first = nca.grow(w, 2, seed, (10, 13), device="cpu")[0, 0]
        np.testing.assert_allclose(advance(w, start, None, seed, steps=2), first, atol=2e-5)


def test_a_blow_up_spreads_as_in_python(advance):
    start = nca.grow(SNAIL, 20, size=24)[0, 0]
    start[12, 12] = np.nan
    assert np.array_equal(np.isnan(advance(SNAIL, start, 20)), np.isnan(python_step(SNAIL, start, 20)))


@pytest.mark.parametrize("edits", [[0], [1], [2], [3], [4], [5], [3, 0, 2, 1, 5]])
def test_the_edits_are_pythons(advance, edits):
    clip = [(-0.1 * c, 0.1 + 0.1 * c) for c in range(5)]
    edited = w = random_automaton(0, 5, units=7, filters=2, clip=clip, max_update=0.3, fire_rate=1)
    for number in edits:
        edited = nca.edits.ALL[number](edited)
    expected = nca.grow(edited, 3, size=9, device="cpu")[0, 0]
    np.testing.assert_allclose(advance(w, expected, steps=3, edits=edits), expected, atol=2e-5)
    assert np.abs(nca.grow(w, 3, size=9, device="cpu")[0, 0] - expected).max() > 0.01


@needs_published
def test_the_reports_edit_32_persists_in_the_browser(advance):
    w = nca.load("lizard-growing")
    adult = nca.grow(w, 96)[0]
    assert resembles(
        *nca.compare(advance(nca.ledger(w)[32].weights, adult[0], steps=1024)[None], adult)
    ).all()


def test_a_saved_page_is_small_and_its_edit_persists(read_offline, tmp_path):
    path = nca.save(EDITED, tmp_path / "<i>mine & co.html")
    assert path.stat().st_size < 100_000
    player = Player(read_offline(path))
    assert player.tab.title() == "<i>mine & co" == player.root.locator("figcaption b").inner_text()
    expect(player.button("Pause")).to_be_visible()
    adult, late = nca.picture(nca.grow(SNAIL, [96, 1024])[0])
    player.seek(1024)
    assert np.abs(player.picture() - adult).mean() < 0.01 < np.abs(late - adult).mean()


def test_a_saved_page_has_room_for_a_large_organism(tmp_path):
    w1, b1, w2, b2 = (np.zeros_like(array) for array in SNAIL)
    b2[3] = 0.2  # a cell that fires beside a living one comes alive
    w = nca.Weights(w1, b1, w2, b2).with_rule(fire_rate=0.2)
    size = int(re.search(r'"size":(\d+)', page.document(w, "large"))[1])
    living = nca.grow(w, 96, size=size)[0, 0, ..., 3] > 0.1
    assert size > 72 and living.sum() == living[4:-4, 4:-4].sum()


@pytest.fixture
def pair(read_offline, tmp_path):
    markup = page.embed({"</script><b>a": SNAIL, "b": EDITED}, seed=7, step=40, last=50)
    return Player.of(read_offline, tmp_path, markup)


def test_it_plays_pauses_and_scrubs_through_pythons_states(pair):
    states = nca.grow(EDITED, [40, 50, 47, 31], 7)[0]
    pair.shows(states[0])
    expect(pair.root.locator("figcaption b").first).to_have_text("</script><b>a")
    pair.button("Play").click()
    expect(pair.step).to_have_value("50", timeout=60_000)
    expect(pair.button("Play")).to_be_visible()
    pair.shows(states[1])
    for key in "ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowLeft", "ArrowLeft":
        pair.tab.keyboard.press(key)
    pair.shows(states[2])
    pair.control("time").press("Shift+ArrowLeft")
    pair.shows(states[3])
    pair.control("time").press("End")
    pair.button("Play").click()  # past the end
    expect(pair.step).not_to_have_value("50")
    pair.control("time").press("Home")
    pair.shows(nca.seed_state())


def test_a_wound_is_kept_in_the_history_until_a_restart(pair):
    before = nca.grow(EDITED, [30, 40, 48], 7)[0]
    pair.shows(before[1])
    box = pair.root.locator("canvas").first.bounding_box()
    pair.tab.mouse.move(box["x"] + box["width"] * 40.5 / 72, box["y"] + box["height"] * 33.5 / 72)
    pair.tab.mouse.down()
    rows, columns = np.indices((72, 72))
    wounded = before[1] * (np.hypot(rows - 33, columns - 40) > 72 / 14)[..., None]
    pair.shows(wounded)  # the other organism, in the same place
    pair.tab.mouse.up()
    for step in 30, 48, 40:
        pair.seek(step)
        later = nca.grow(EDITED, max(step, 40), 7, start=wounded, start_step=40)[0, 0]
        pair.shows(before[0] if step < 40 else later)
    pair.button("Restart").click()
    pair.seek(48)
    pair.shows(before[2])


def test_it_shows_a_channel_and_applies_edits_to_the_last_organism(pair):
    for edit in "turn 90°", "swap green and blue":
        pair.control("apply an edit").select_option(edit)
    pair.shows(nca.grow(nca.edits.blue(nca.edits.rotate_90_clockwise(EDITED)), 40, 7)[0, 0])
    pair.shows(nca.grow(SNAIL, 40, 7)[0, 0], panel=0)
    pair.control("apply an edit").select_option("undo the edits")
    pair.control("view").select_option("hidden 7")
    red, _, blue = np.moveaxis(pair.picture(), -1, 0)
    reach = float(pair.root.locator("figure output").last.inner_text()[1:])
    expected = (nca.grow(EDITED, 40, 7)[0, 0, ..., 7] / reach).clip(-1, 1)
    np.testing.assert_allclose(red - blue, expected, atol=0.01)
    assert np.abs(expected).max() > 0.5


def test_on_a_phone_it_fits_and_a_tap_wounds_but_a_scroll_does_not(browser):
    tab = browser.new_page(viewport={"width": 390, "height": 600}, has_touch=True)
    tab.set_content(page.embed({"a": EDITED, "b": EDITED}, step=60) + '<div style="height:200vh">')
    player, whole = Player(tab), nca.grow(EDITED, 60)[0, 0]
    player.shows(whole)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    box, touch = player.root.locator("canvas").last.bounding_box(), tab.context.new_cdp_session(tab)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, points in [("Start", [0]), ("Move", [20]), ("Move", [40]), ("Move", [41]), ("End", [])]:
        moves = [{"x": x, "y": y - up} for up in points]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": moves})
    tab.wait_for_function("scrollY > 0")
    tab.evaluate("scrollTo(0, 0)")
    player.shows(whole)
    player.root.locator("canvas").last.tap()
    expect(player.button("Pause")).to_be_visible()
    player.seek(60)
    assert (player.picture()[33:39, 33:39] == 1).all()
    tab.close()


def test_cut_takes_a_quarter_of_the_body(pair):
    body = (pair.picture() < 0.9).any(axis=-1).sum()
    pair.button("Cut").click()
    pair.seek(40)
    assert (pair.picture() < 0.9).any(axis=-1).sum() / body == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([SNAIL], {}, "by name"),
        ({"a": "snail"}, {}, "Expected Weights"),
        ({"a": SNAIL}, {"size": 5000}, "size"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises(WeightbookError, match=message):
        page.embed(models, **options)


def test_a_page_needs_no_plotting_and_no_widgets():
    code = "import sys, weightbook.nca.page; sys.exit(bool({'matplotlib', 'ipywidgets'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
