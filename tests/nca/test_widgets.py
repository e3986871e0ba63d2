from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from players import Player
from weightbook import nca
from weightbook.nca import figures, page, widgets
from weightbook.nca.timer import silence, width_for

SNAIL = nca.load("snail-growing")


@pytest.fixture(scope="module")
def ledger():
    return nca.ledger(SNAIL)


@pytest.fixture
def opened(read_offline, tmp_path):
    def open_at(widget, step):
        player = Player.of(read_offline, tmp_path, widget.markup)
        player.seek(step)
        return player

    return open_at


def test_growth_plays_in_jupyterlab_and_after_reopening_with_no_kernel(lab):
    imports = "from weightbook import nca\nfrom weightbook.nca import widgets"
    tab = lab(imports, "widgets.growth({'$a$': nca.load('snail-growing')}, 3, last=30)", "'below'")
    player, states = Player(tab), nca.grow(SNAIL, [30, 29], 3)[0]
    player.shows(states[0])
    player.control("time").press("ArrowDown")  # which JupyterLab would take for the next cell
    player.shows(states[1])
    tab.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
    tab.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    tab.reload()
    player.shows(states[0])


def test_the_timer_view_shows_which_cells_have_stopped(opened, ledger):
    timer = ledger[32].timer
    player = opened(widgets.growth({"edit 32": timer.weights}, timer=timer), 90)
    player.control("view").select_option("timer")
    red, _, blue = np.moveaxis(player.picture(), -1, 0)
    stopped = -timer.coordinate.read(nca.grow(timer.weights, 90)[0, 0]) > 300 * timer.threshold
    yellow = red - blue > 0.4
    assert (yellow & stopped).sum() / (yellow | stopped).sum() > 0.7


def test_the_ledger_steps_through_every_edit(opened, ledger):
    player = opened(widgets.ledger_browser(SNAIL, ledger, {n: f"<result {n}>" for n in ledger}, 5), 8)
    for key, number in ("Home", 1), ("ArrowRight", 2), ("End", 36):
        player.control("edit").press(key)
        expect(player.root.locator(".notes")).to_contain_text(f"Measured: <result {number}>")
        player.shows(nca.grow(ledger[number].weights, 8, 5)[0, 0])
    player.button("previous edit").click()
    expect(player.root.locator("figcaption b").last).to_have_text("edit 35")
    player.tab.add_script_tag(content=page.source("automaton.js"))
    sent = player.root.evaluate(
        """host => {
          const { models, choices } = JSON.parse(host.querySelector("script").textContent);
          return choices[0].options.map((option) => patched(decode(models[1]), option).weights.join());
        }"""
    )
    for numbers, edit in zip(sent, ledger.values(), strict=True):
        assert np.array_equal(np.array(numbers.split(","), float), np.concatenate([*edit.weights], axis=None))
    expect(player.root.get_by_alt_text("weight change")).to_be_visible()


def test_clock_gate_and_gain_combine(opened, ledger):
    timer = ledger[32].timer
    player = opened(widgets.timer_lab(timer), 30)
    player.shows(nca.grow(timer.weights, 30)[0, 0])
    for name in "clock", "gate", "gain":
        player.control(name).press("Home")
    expect(player.root.locator("figcaption b").last).to_have_text("clock 10, gate 10, gain 0.1")
    moved = replace(timer, drift=timer.threshold / 5, gate=10, gain=0.1, width=width_for(0.1))
    player.shows(nca.grow(moved.weights, 30)[0, 0])
    player.control("gain").press("End")
    assert np.abs(player.picture() - nca.picture(nca.grow(moved.weights, 30)[0, 0])).max() > 0.02


def test_a_silenced_unit_grows_as_in_python(opened):
    player = opened(widgets.silencer(SNAIL), 30)
    player.control("silence").select_option("unit 40")
    player.shows(nca.grow(silence(SNAIL, [40]), 30)[0, 0])
    player.shows(nca.grow(SNAIL, 30)[0, 0], panel=0)


def test_the_wound_lab_opens_at_its_step(read_offline, tmp_path):
    player = Player.of(read_offline, tmp_path, widgets.wound_lab({"a": SNAIL}, 2, at=33).markup)
    player.shows(nca.grow(SNAIL, 33, 2)[0, 0])


def test_the_animation_ends_on_the_last_state(tmp_path):
    w = nca.load("snail-growing")
    with Image.open(figures.save_animation([w, w], tmp_path / "a.gif", last=96)) as gif:
        gif.seek(gif.n_frames - 1)
        shown = np.asarray(gif.convert("RGB"))[::4, : 4 * 72 : 4] / 255
    assert np.abs(shown - nca.picture(nca.grow(w, 96)[0, 0])).mean() < 0.01
