from playwright.sync_api import expect

from weightbook import lineages
from weightbook.lineages import readings, widgets

CELLS = (
    """
from weightbook import lineages
from weightbook.lineages import text, training, widgets
from weightbook.workbook import plots

plots.use_style()
corpus, bed = text.python_topics(), lineages.Bed(16, 1, 8, 4, steps=4, rate=1e-2, scored=64)
short = lineages.Lineage("<i>short</i>", head="tree", germline=True, stranger="book", generations=3)
both = [lineages.ARTICLE[2], short]
campaign = lineages.evolve(both, bed, [7], lambda r, _: training.train_together(r, corpus))
widgets.family_explorer(campaign)
""",
    "widgets.alignment_stepper([lineages.random_book(0), lineages.random_book(0)[:, ::-1]])",
)


def test_every_member_shows_its_own_score_and_a_prompt_stays_text(campaign):
    for (name, _), family in campaign.families.items():
        page = widgets.portrait(member := family[2][1], "<b>&")
        assert f"{member.trained.test:.3f}" in page
        assert "&lt;b&gt;&amp;" in page and "<b>" not in page
        assert ("usage" in page) == (name != "mlp_kd")


def test_the_explorer_opens_on_a_lineage_with_vitals_and_describes_each_differently(campaign):
    page = widgets.family_explorer(campaign).children[-1].value
    assert "aleph_weights" in page and "usage" in page
    assert len({*map(widgets.describe, every := readings.variants(lineages.ARTICLE))}) == len(every)


def test_the_alignment_slider_covers_every_round():
    some = [lineages.random_book(0), lineages.random_book(0) + 0.1 * lineages.random_book(1)]
    controls, page = widgets.alignment_stepper(some).children
    controls.children[0].value = 99
    assert f"Round {len(lineages.gpa(some)) - 1}:" in page.value


def test_stepping_and_selecting_in_a_browser(lab, tmp_path):
    page = lab(*CELLS)

    def shows(locator):
        expect(locator).to_be_visible(timeout=180_000)

    shows(page.get_by_text("Member 0 of generation 1"))
    generation, rounds = (page.locator(".noUi-handle, .ui-slider-handle").nth(n) for n in range(2))
    for number in (2, 3):
        generation.press("ArrowRight")
        shows(page.get_by_text(f"Member 0 of generation {number}"))
    page.get_by_role("button", name="member 3").click()
    shows(page.get_by_role("row", name="Member 3 of generation 3 founder"))
    shows(page.get_by_text("What it writes after the prompt"))
    page.locator(".widget-dropdown select").first.select_option(index=1)  # a family with fewer generations
    shows(page.get_by_role("row", name="Member 3 of generation 2 founder"))
    shows(page.get_by_text("an untrained third parent gives its codebook"))
    shows(page.get_by_alt_text("<i>short</i>: who descends"))
    rounds.press("ArrowRight")
    shows(page.get_by_alt_text("Round 1:"))
    page.screenshot(path=tmp_path / "widgets.png")
