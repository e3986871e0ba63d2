"""Steps a second of the live automaton in Chromium, drawing included: `python benchmarks/nca_browser.py`.

Time is the processor time of the page's thread, so other work on the machine counts for little.
"""

import shutil

from playwright.sync_api import expect, sync_playwright

from weightbook import nca
from weightbook.nca import page

STEPS = 256
SNAIL, EDITED = nca.load("snail-growing"), nca.load("snail-edited")
w1, b1, w2, b2 = SNAIL.arrays()
b2[3] = 1  # alpha only rises, so it fills the grid
CASES = {
    "one adult snail": {"edited": EDITED},
    "two, side by side": {"unedited": SNAIL, "edited": EDITED},
    "one that fills the grid": {"full": SNAIL.with_arrays(w1, b1, 0 * w2, b2)},
}


def rate(browser, models):
    tab = browser.new_page()
    tab.set_content(page.embed(models, step=96, last=96 + STEPS))
    player, meter = tab.locator(".nca-player"), tab.context.new_cdp_session(tab)
    expect(player).to_have_attribute("aria-busy", "false", timeout=600_000)
    player.get_by_label("speed").select_option("max")
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})
    player.get_by_role("button", name="Play").evaluate(
        """button => new Promise((resolve) => {
          const step = button.parentElement.querySelector("[type=number]"), first = step.value;
          button.click();
          setInterval(() => step.value !== first && button.textContent === "Play" && resolve(), 200);
        })"""
    )
    assert player.get_by_label("step", exact=True).input_value() == str(96 + STEPS)
    metrics = {metric["name"]: metric["value"] for metric in meter.send("Performance.getMetrics")["metrics"]}
    tab.close()
    return STEPS / metrics["TaskDuration"]


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, models in CASES.items():
            print(f"{name}: {rate(browser, models):.0f} steps a second")
