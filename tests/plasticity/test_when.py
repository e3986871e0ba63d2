"""The registered design of notebook 10, and its widget."""

import json

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect
from pydantic import TypeAdapter

from weightbook import plasticity
from weightbook.common.files import shipped
from weightbook.plasticity import REDUCED, when
from weightbook.plasticity.when import OFF, ORDINARY, Point

CELLS = [cell.source for cell in nbformat.read(shipped("notebooks/10_plasticity_when.ipynb"), 4).cells]
[ABCD] = [source for source in CELLS if "def abcd" in source]


def rules(source=ABCD):
    exec(source, scope := {"plasticity": plasticity})
    return {"plain": "plain", "centred": "centred", "ABCD": scope["abcd"]}


def test_only_the_registered_design_runs_on_the_registered_seeds():
    registered = when.design(rules(), 0, {})
    assert registered.label.startswith("pre-registered") and registered.seeds.start == 100_000
    departures = [
        when.design(rules(), 1, {}),
        when.design(rules(), 0, {"sickness": 0.1}),
        when.design(rules(), 0, {}, ticks=1000),
        when.design(rules(ABCD.replace("+ genes.d", "- genes.d")), 0, {}),
    ]
    for design in departures:
        assert design.label == "exploratory" and not set(design.seeds) & set(registered.seeds)


def test_the_notebook_states_every_registered_guess():
    guesses = json.loads(shipped("data/plasticity_when_registration.json").read_text("utf-8"))["guesses"]
    assert [name for name in guesses if f'design.guess("{name}")' not in "".join(CELLS)] == []


def test_each_point_is_the_world_that_it_names():
    design = when.design(rules(), 0, {})
    assert len(set(map(design.config, design.points))) == len(design.points) == 3 * 5 * 3 + 3 + 5
    assert design.config(Point("plain", ORDINARY)) == REDUCED
    config = design.config(Point("centred", 600, 4))
    assert (config.rule, config.switch, config.delay, config.plastic) == ("centred", 600, 4, True)
    assert not design.config(Point(OFF, "birth")).plastic
    with pytest.raises(ValueError, match="delay is what the map varies"):
        TypeAdapter(when.Changes).validate_python({"delay": 2})


def test_a_guess_that_loses_too_many_worlds_keeps_their_gaps():
    design, values = when.design(rules(), 0, {}), np.arange(10.0)
    assert len(design.kept(np.where(values < 2, np.nan, values))) == 8
    assert np.isnan(design.kept(np.where(values < 3, np.nan, values))).sum() == 3


def test_choosing_a_point_shows_its_world(lab):
    page = lab(
        "import numpy as np\nfrom weightbook import plasticity",
        "from weightbook.plasticity import when, when_figures",
        ABCD,
        """design = when.design({"plain": "plain", "ABCD": abcd}, 0, {}, ticks=100)
value = lambda p: np.array([p.delay / 10 + (p.switch == 200) / 100 - (p.rule == "ABCD")])
when_figures.explorer(design, value, when.Point("plain", "birth"), 1)""",
    )
    output, live = page.locator(".jp-OutputArea-output").last, page.locator(".live-world")
    expect(live.locator(".status")).to_contain_text("Tick 100:", timeout=120_000)
    page.get_by_role("button", name="+0.41").click()
    expect(output).to_contain_text("plain rule; poison changes: every 200; delay: 4. Seed", timeout=60_000)
    page.get_by_role("button", name="ABCD").click()
    expect(output).to_contain_text("ABCD rule; poison changes: every 200; delay: 4. Seed", timeout=60_000)
    expect(page.get_by_role("button", name="-0.59")).to_be_visible()
    expect(live).to_have_count(1)
    expect(live.locator(".status")).to_contain_text("Tick 100:", timeout=60_000)
