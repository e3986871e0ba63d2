"""The live world, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from weightbook.plasticity import REDUCED, World, probe

IMPORTS = """from dataclasses import replace
from weightbook.plasticity import REDUCED, World
from weightbook.plasticity.widgets import LiveWorld"""


def test_step_click_play_pause_and_extinction(lab):
    page = lab(
        IMPORTS,
        "LiveWorld(World(REDUCED, seed=3).run(50))",
        "LiveWorld(World(replace(REDUCED, regrowth=0)))",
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
    live.get_by_role("button", name="Pause").click()
    page.wait_for_timeout(1500)  # frames already on their way
    paused = status.inner_text()
    page.wait_for_timeout(500)
    assert status.inner_text() == paused

    barren.get_by_label("Speed").select_option("100")
    barren.get_by_role("button", name="Play").click()
    expect(barren.locator(".status")).to_have_text(re.compile("extinct$"), **patience)
    expect(barren.get_by_role("button", name="Play")).to_be_visible()
