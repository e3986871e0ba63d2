"""The pages of a run and of the reference, as a reader without a network sees them."""

import re
import runpy

import nbformat
import pytest

from weightbook.cli import catalogue, colab, pages
from weightbook.cli.site import Site
from weightbook.common import files
from weightbook.workbook import claims, results
from weightbook.workbook.results import studies

REFERENCE = files.shipped("outputs/reference")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    made = Site(tmp_path_factory.mktemp("site"), repository="https://github.com/owner/name")
    made.write_references()
    made.write_front()
    return made


def test_each_finding_rests_on_the_verdicts_of_the_reference():
    verdicts = {
        f"{name[:2]}/{claim.id}": claim.verdict or "measured"
        for name, run in results.read_run(REFERENCE).items()
        for claim in run.claims
    }
    for finding in (finding for study in studies() for finding in study["findings"]):
        assert (
            finding["rests_on"] == {address: verdicts.get(address) for address in finding["rests_on"]} != {}
        )


def test_the_front_page_leads_from_each_finding_to_a_figure(site, read_offline):
    page = read_offline(site.front)
    assert page.locator(".study figure img").count() == len(studies())
    links = page.locator(".findings a").evaluate_all("all => all.map(a => a.href)")
    assert len(links) == sum(len(finding["rests_on"]) for study in studies() for finding in study["findings"])
    for link in links:
        page.goto(link)
        assert page.locator("img:target").count() == 1, link


@pytest.mark.parametrize("name", results.read_run(REFERENCE))
def test_a_reference_run_is_a_page_with_a_title_folded_code_and_a_way_to_colab(name, site, read_offline):
    page = read_offline(site.out / f"reference/{name}/{name}.html")
    assert page.title() == f"{page.locator('h1').inner_text().rstrip('¶')} · Weightbook"
    assert page.locator("details").count() > page.locator("details[open]").count() == 0
    colab = page.get_by_role("link", name="Open in Colab").first.get_attribute("href")
    assert colab == f"https://colab.research.google.com/github/owner/name/blob/colab/{name}.ipynb"


def test_a_repositorys_address_fills_in_the_source_and_may_hold_no_secret(tmp_path):
    for _ in range(2):
        colab.write(tmp_path, colab.check("https://example.org/a/b.git"))
    setup = catalogue.tagged(catalogue.read(tmp_path / "colab/00_start_here.ipynb"), "setup")
    assert 'SOURCE = "https://example.org/a/b"  # @param' in setup.source
    for address in "https://me:token@example.org/a/b", "a/b", 'https://example.org/a";import os#':
        with pytest.raises(ValueError, match="public address"):
            colab.check(address)


def test_the_summaries_and_the_readme_follow_the_reference_results():
    for path, content in runpy.run_path(files.shipped("scripts/sync_reference.py"))["derived"]().items():
        assert path.read_text("utf-8") == content, "python scripts/sync_reference.py"


def test_every_notebook_has_a_small_clean_reference_that_github_can_show():
    assert list(results.read_run(REFERENCE)) == [path.stem for path in catalogue.find()]
    executed = [REFERENCE / path.stem / path.name for path in catalogue.find()]
    assert sum(path.stat().st_size for path in executed) < 14e6
    for notebook in map(catalogue.read, executed):
        nbformat.validate(notebook)
        assert "widgets" not in notebook.metadata
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []


@pytest.mark.parametrize("path", catalogue.find(), ids=lambda path: path.stem)
def test_every_equation_becomes_mathml(path):
    prose = [cell for cell in catalogue.read(path).cells if cell.cell_type == "markdown"]
    page = (
        pages.render(nbformat.v4.new_notebook(cells=prose), path.stem)
        .partition("<main>")[2]
        .partition("</main>")[0]
    )
    equations = [found for cell in prose for found in re.findall(r"\$\$.+?\$\$|\$.+?\$", cell.source, re.S)]
    assert page.count("<math") == len(equations)
    assert "$" not in page and "\\" not in page


def test_one_fold_holds_all_the_code_up_to_an_output_that_shows():
    def cell(*texts):
        return nbformat.v4.new_code_cell(
            "pass", outputs=[nbformat.v4.new_output("stream", text=t) for t in texts]
        )

    cells = [cell(), cell("jobs: 100%|██| 2/2 [00:01]\n"), cell("a result"), cell("another")]
    assert pages.render(nbformat.v4.new_notebook(cells=cells), "").count("<summary>Code") == 2


def test_the_manuals_links_lead_to_a_file_and_a_heading():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    root = files.shipped("")
    for page in [*root.glob("*.md"), *root.glob("docs/*.md"), REFERENCE / "README.md"]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)


def test_bad_tex_and_odd_file_names_stay_text(tmp_path, read_offline):
    cell = nbformat.v4.new_markdown_cell(r"$a_b_c<i>$ and $\text{a<b & c} \to \alpha$")
    page = read_offline(
        files.write(tmp_path / "a.html", pages.render(nbformat.v4.new_notebook(cells=[cell]), ""))
    )
    assert page.locator("main code").inner_text() == "a_b_c<i>"
    assert "".join(page.locator("math").text_content().split()) == "a<b&c→α"
    files.write(tmp_path / "01/results.json", next(REFERENCE.glob("01*/results.json")).read_bytes())
    files.write(tmp_path / '01/<b>"#1.gif', "")
    results.read(tmp_path / "01").model_copy(update={"format": 2, "files": {'<b>"#1.gif': ""}}).write(
        tmp_path / "01"
    )
    (site := Site(tmp_path)).write_references()
    site.write_front()
    page = read_offline(site.front)
    assert page.get_by_role("link", name='<b>"#1.gif').count() == 1


@pytest.mark.parametrize("path", catalogue.find(), ids=lambda path: path.stem)
def test_a_reference_was_made_by_its_notebooks_code(path):
    def code(notebook):
        own = (
            cell
            for cell in notebook.cells
            if not {"setup", "injected-parameters"} & {*cell.metadata.get("tags", ())}
        )
        return [cell.source for cell in own if cell.cell_type == "code"]

    assert code(catalogue.read(REFERENCE / path.stem / path.name)) == code(catalogue.read(path))


def test_a_reference_page_leads_to_the_readers_own_controls_or_says_how_to_get_them(tmp_path, read_offline):
    ran, other = "06_exp014_lineages", "02_nca_persistence"
    (site := Site(tmp_path, coming=[ran])).write_references()
    site.write_front()
    notebook = catalogue.read(REFERENCE / ran / f"{ran}.ipynb")
    files.write(tmp_path / ran / f"{ran}.html", site.page(notebook, ran, None))
    page = read_offline(tmp_path / f"reference/{ran}/{ran}.html")
    links = page.get_by_role("link", name="Try the controls").evaluate_all("all => all.map(a => a.href)")
    for link, widget in zip(links, ["alignment_stepper", "family_explorer"], strict=True):
        page.goto(link)
        assert widget in page.locator(":target").text_content()
    page = read_offline(tmp_path / f"reference/{other}/{other}.html")
    assert f"weightbook run {other}" in page.inner_text("main") and "`" not in page.inner_text("main")


def test_each_reading_of_a_claim_takes_one_line_of_the_page(tmp_path, read_offline):
    run = results.read(next(REFERENCE.glob("06*")))
    page = pages.TEMPLATES.from_string(
        "{% extends 'base.html' %}{% block body %}{{ t | safe }}{% endblock %}"
    )
    page = read_offline(files.write(tmp_path / "a.html", page.render(t=claims.html(run.claims))))
    page.set_viewport_size({"width": 1100, "height": 800})
    rows = page.locator(".readings").evaluate_all("all => all.map(row => [row.innerText, row.offsetHeight])")
    assert len(rows) == sum(len(claim.readings) > 1 for claim in run.claims) > 0
    assert all(height < 20 * len(text.strip().splitlines()) + 15 for text, height in rows)
