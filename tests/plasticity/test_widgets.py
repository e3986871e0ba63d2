"""The live world, in a real browser."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from weightbook.plasticity import REDUCED, TOXIC, World, probe
from weightbook.plasticity.figures import paint
from weightbook.plasticity.live import LiveWorld, inspect
from weightbook.workbook import standalone

IMPORTS = """from dataclasses import replace
from weightbook.plasticity import REDUCED, TOXIC, World, rule
from weightbook.plasticity.widgets import LiveWorld"""
LEAKY = """@rule(genes={"leak": (0, 0.1)})
def leaky(pre, post, trace, weight, modulator, genes):
    return trace, genes.learning_rate * modulator * pre * post - genes.leak * weight
LiveWorld(World(replace(TOXIC, rule=leaky)))"""
PAUSE = """(live) => {
    live.querySelector("button").click();
    return live.querySelector(".status").textContent;
}"""
PLAY = {"ticks": 5, "frames": 10, "selected": None, "playing": True, "rewind": False, "seek": False}
REWIND = PLAY | {"ticks": 0, "frames": 1, "playing": False, "rewind": True}


@pytest.mark.parametrize("seconds", [0, 100])
def test_pause_takes_the_world_back_to_the_tick_on_show(monkeypatch, seconds):
    monkeypatch.setattr("weightbook.plasticity.live.CHECKPOINT_EVERY", seconds)
    live, twin = LiveWorld(World(REDUCED, seed=3)), World(REDUCED, seed=3).run(165)
    for shown in 0, 5, 55, 105, 155:
        live.frames(PLAY | {"shown": shown})
    assert live.world.tick == 250
    live.frames(REWIND | {"shown": 165})
    for world in live.world, twin:
        world.run(60)
    assert live.world.organisms.tobytes() == twin.organisms.tobytes()
    assert (live.world.land == twin.land).all() and live.world.organism_ticks == twin.organism_ticks

    live.frames(PLAY | {"shown": 225})
    live.world.run(25)  # from a cell
    assert live.frames(REWIND | {"shown": 230})[0]["census"]["tick"] == 300


def test_the_panel_calls_poison_what_injures():
    world = World(replace(TOXIC, burn=0), seed=3)
    facts = {who: dict(inspect(world, who)["facts"]) for who in range(world.population)}
    picture, before = paint(world), world.organisms.copy()
    ate = [o for o in world.run(1).organisms if o["bitten"] >= 0]
    assert len(ate) > 20
    for o in ate:
        colour, _, meaning = facts[o["id"]]["underfoot"].split(",")[0].split()
        red, green, _ = picture[before["y"][o["id"]], before["x"][o["id"]]]
        assert (colour == "green") == (green > red)
        assert (o["health"] < 1) == (meaning == "(poison)") == (colour in facts[o["id"]]["its poison"])


def test_step_click_play_pause_and_extinction(lab):
    page = lab(
        IMPORTS,
        "LiveWorld(World(REDUCED, seed=3).run(50))",
        "LiveWorld(World(replace(REDUCED, regrowth=0)))",
        LEAKY,
    )
    live, barren = page.locator(".live-world").nth(0), page.locator(".live-world").nth(1)
    status, panel, patience = live.locator(".status"), live.locator(".panel"), {"timeout": 120_000}
    expect(status).to_contain_text("Tick 50:", **patience)
    for _ in range(3):
        live.get_by_role("button", name="Step").click()
    twin = World(REDUCED, seed=3).run(53)
    expect(status).to_contain_text(f"Tick 53: {twin.population} alive", **patience)

    o = twin.organisms
    who = next(i for i in range(len(o)) if (o[["x", "y"]] == o[["x", "y"]][i]).sum() == 1)
    place = {axis: (float(o[axis][who]) + 0.5) * 480 / REDUCED.side for axis in "xy"}
    live.locator("canvas").first.click(position=place)
    expect(panel.locator("b")).to_have_text(f"Organism {o['id'][who]}", **patience)
    shown = {name: rest for name, *rest in (row.split("\t") for row in panel.locator("tr").all_inner_texts())}
    probed = probe(twin, [who])
    expected = {
        "learning rate": o["learning_rate"][who],
        "plasticity scale": o["plasticity_scale"][who],
        "trace decay": o["trace_decay"][who],
        "reinforced by damage": o["reinforcement"][who, 2],
        "acquired weights, distance from 0": (o["acquired"][who] ** 2).sum() ** 0.5,
    }
    assert {name: float(shown[name][0]) for name in expected} == pytest.approx(expected, rel=0.006)
    outputs = [probed["with"][0, 2], probed["without"][0, 2]]
    assert [float(text) for text in shown["ingest"][:2]] == pytest.approx(outputs, abs=1e-5)

    live.get_by_label("Speed").select_option("100")
    live.get_by_role("button", name="Play").click()
    expect(panel).to_contain_text("has died", **patience)
    expect(panel).to_contain_text(f"learning rate{shown['learning rate'][0]}")

    live.get_by_label("Speed").select_option("1")
    page.wait_for_timeout(500)
    paused = live.evaluate(PAUSE)
    page.wait_for_timeout(1000)
    assert status.inner_text() == paused
    live.get_by_role("button", name="Step").click()
    twin.run(int(re.findall(r"Tick (\d+)", paused.replace(",", ""))[0]) + 1 - twin.tick)
    expect(status).to_contain_text(f"Tick {twin.tick:,}: {twin.population} alive", **patience)

    toxic = page.locator(".live-world").nth(2)
    expect(toxic.locator(".status")).to_contain_text("Tick 0:", **patience)
    toxic.locator("canvas").first.click()
    toxic.get_by_role("button", name="Next fruit").click()
    expect(toxic.locator(".status")).not_to_contain_text("Tick 0:", **patience)
    expect(toxic.locator(".panel")).to_contain_text(re.compile(r"underfoot\w+ fruit \(.*ruleleaky.*leak0\.0"))
    expect(toxic.locator("canvas")).to_have_count(5)  # the map, and a chart more for the rule's genes

    barren.get_by_label("Speed").select_option("100")
    barren.get_by_role("button", name="Play").click()
    expect(barren.locator(".status")).to_have_text(re.compile("extinct$"), **patience)
    expect(barren.get_by_role("button", name="Play")).to_be_visible()


def test_a_page_with_no_kernel_plays_a_recording_and_the_world_stays_as_it_was(read_offline, tmp_path):
    world, twin = World(TOXIC, seed=3), World(TOXIC, seed=3)
    (tmp_path / "a.html").write_text(f"<meta charset=utf-8>{standalone.fragment(LiveWorld(world))}", "utf-8")
    assert world.tick == 0 and world.organisms.tobytes() == twin.organisms.tobytes()
    page = read_offline(tmp_path / "a.html")
    status, panel = page.locator(".status"), page.locator(".panel")
    expect(status).to_contain_text("Tick 0:")
    page.get_by_role("button", name="Next fruit").click()
    expect(status).not_to_contain_text("Tick 0:")
    expect(panel).to_contain_text(re.compile(r"fruit \((food|poison)\)"))
    before = status.inner_text()
    page.get_by_role("button", name="Play").click()
    expect(status).not_to_have_text(before)
    tick = int(re.search(r"\d+", page.locator(".live-world").evaluate(PAUSE))[0])
    page.get_by_role("button", name="Step").click()
    expect(status).to_contain_text(f"Tick {tick + 1}: {twin.run(tick + 1).population} alive")
