"""Frames a second of the live world in JupyterLab and Chromium, on a quiet machine.

Run `pytest -s -p conftest benchmarks/plasticity_live.py`, which borrows the tests' browser.
"""

import re

import pytest

COUNT_FRAMES = """(status) => new Promise((done) => {
    let frames = 0;
    new MutationObserver(() => frames++).observe(status, { childList: true });
    setTimeout(() => done(frames / 5), 5000);
})"""
WORLDS = {"reduced": "REDUCED", "canonical": "CANONICAL", "large": "Config(side=304, founders=10_000)"}


@pytest.mark.parametrize("name", WORLDS)
def test_frames_a_second(lab, name, tmp_path):
    page = lab(
        "from weightbook.plasticity import *\nfrom weightbook.plasticity.widgets import LiveWorld",
        f"LiveWorld(World({WORLDS[name]}).run(100))",
    )
    live = page.locator(".live-world")
    status = live.get_by_text(re.compile("^Tick"))
    status.wait_for()
    live.get_by_role("button", name="Play").click()
    for speed in "1", "5", "20":
        live.get_by_label("Speed").select_option(speed)
        live.locator("canvas").first.click()  # with a panel to fill, until that organism dies
        print(f"\n{name}, {speed} ticks a frame: {status.evaluate(COUNT_FRAMES):.0f} frames a second", end="")
        print(f" ({status.inner_text()})", end="")
    live.get_by_role("button", name="Pause").click()
    live.locator("canvas").first.click()
    page.wait_for_timeout(1000)
    live.screenshot(path=tmp_path / "live.png")
    print(f"\nScreenshot: {tmp_path / 'live.png'}")
