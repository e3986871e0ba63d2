import numpy as np
from PIL import Image
from playwright.sync_api import expect

from weightbook import nca
from weightbook.nca import figures

IMPORTS = "from weightbook import nca\nfrom weightbook.nca import widgets\nw = nca.load('snail-growing')"


def changes(page, action):
    """Do `action`, and wait until the last canvas shows another picture."""
    picture = "[...document.querySelectorAll('.nca-player canvas')].at(-1)?.toDataURL()"
    expect(page.locator(".nca-player canvas").last).to_be_visible(timeout=180_000)
    before = page.evaluate(picture)
    action()
    page.wait_for_function(f"before => {picture} !== before", arg=before, timeout=60_000)


def type_into_slider(page, index, value):
    page.locator(".widget-readout").nth(index).fill(str(value))
    page.keyboard.press("Enter")


def test_growth_plays_pauses_scrubs_and_shows_channels(lab, tmp_path):
    page = lab(
        IMPORTS, "e = nca.ledger(w)[32]\nwidgets.growth({'<b>a': w, 'b': e.weights}, timer=e.timer, last=300)"
    )
    counter = page.locator(".nca-player output")
    changes(page, lambda: page.get_by_label("step", exact=True).fill("10"))
    expect(counter).to_have_text("step 30")
    expect(page.locator(".nca-player")).to_contain_text("<b>a")
    changes(page, page.get_by_role("button", name="Play", exact=True).click)
    page.get_by_role("button", name="Pause", exact=True).click()
    paused = counter.inner_text()
    page.wait_for_timeout(300)
    assert counter.inner_text() == paused != "step 300"
    for view in ("hidden 7", "timer"):
        changes(page, lambda view=view: page.locator(".widget-dropdown select").select_option(label=view))
    page.screenshot(path=tmp_path / "growth.png")


def test_the_ledger_steps_through_edits(lab, tmp_path):
    results = "dict(zip(edits, nca.evaluate([e.weights for e in edits.values()], w, [0], 256)))"
    page = lab(IMPORTS, f"edits = nca.ledger(w)\nwidgets.ledger_browser(w, edits, {results})")
    changes(page, lambda: type_into_slider(page, 0, 9))
    expect(page.locator(".jp-OutputArea").last).to_contain_text("Edit 9: abrupt switch")
    expect(page.get_by_alt_text("weight change")).to_be_visible()
    page.screenshot(path=tmp_path / "ledger.png")


def test_clock_gate_and_gain_each_regrow_the_organism(lab, tmp_path):
    page = lab(IMPORTS, "widgets.timer_lab(nca.ledger(w)[32].timer)")
    for index, value in enumerate([30, 2000, 2]):
        changes(page, lambda index=index, value=value: type_into_slider(page, index, value))
    page.screenshot(path=tmp_path / "timer.png")


def test_another_part_silenced_grows_another_organism(lab, tmp_path):
    page = lab(IMPORTS, "widgets.silencer(w)")
    changes(page, lambda: page.get_by_label("step", exact=True).fill("32"))
    changes(page, lambda: page.locator(".widget-dropdown select").select_option(label="unit 40"))
    expect(page.locator(".nca-player")).to_contain_text("without unit 40")
    page.screenshot(path=tmp_path / "silencer.png")


def test_a_wounds_shape_size_and_place_each_change_the_film(lab, tmp_path):
    page = lab(IMPORTS, "widgets.wound_lab({'a': nca.load('snail-persistent'), 'b': w}, at=96)")
    changes(page, lambda: page.get_by_label("step", exact=True).fill("1"))
    changes(page, lambda: page.locator(".widget-dropdown select").select_option(label="hole"))
    for index, value in enumerate([50, 3]):
        changes(page, lambda index=index, value=value: type_into_slider(page, index, value))
    page.screenshot(path=tmp_path / "wounds.png")


def test_the_animation_ends_on_the_last_state(tmp_path):
    w = nca.load("snail-growing")
    with Image.open(figures.save_animation([w, w], tmp_path / "a.gif", last=96)) as gif:
        gif.seek(gif.n_frames - 1)
        shown = np.asarray(gif.convert("RGB"))[::4, : 4 * 72 : 4] / 255
    assert np.abs(shown - nca.picture(nca.grow(w, 96)[0, 0])).mean() < 0.01
