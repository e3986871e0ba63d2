"""The pages of a run and of the reference, as a reader without a network sees them."""

import re
import runpy

import nbformat
import pytest

from weightbook.cli import catalogue, pages
from weightbook.common import files
from weightbook.workbook import results

REFERENCE = files.shipped("outputs/reference")


def test_the_reference_index_shows_every_claim(read_offline):
    rows = read_offline(REFERENCE / "index.html").locator("tr.claim").all_inner_texts()
    every = [claim for run in results.read_run(REFERENCE).values() for claim in run.claims]
    assert len(rows) == len(every) > 100
    for claim in every:
        cells = {claim.statement, claim.row()["measured"], claim.basis, claim.verdict or claim.basis} - {"–"}
        assert any(cells <= set(row.split("\t")) for row in rows), claim.id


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
    page = pages.render(nbformat.v4.new_notebook(cells=prose), path.stem).partition("<main>")[2]
    equations = [found for cell in prose for found in re.findall(r"\$\$.+?\$\$|\$.+?\$", cell.source, re.S)]
    assert page.count("<math") == len(equations)
    assert "$" not in page and "\\" not in page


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
    assert page.locator("code").inner_text() == "a_b_c<i>"
    assert "".join(page.locator("math").text_content().split()) == "a<b&c→α"
    files.write(tmp_path / "01/results.json", next(REFERENCE.glob("01*/results.json")).read_bytes())
    files.write(tmp_path / '01/<b>"#1.gif', "")
    results.read(tmp_path / "01").model_copy(update={"format": 2, "files": {'<b>"#1.gif': ""}}).write(
        tmp_path / "01"
    )
    page = read_offline(files.write(tmp_path / "index.html", pages.index(tmp_path)))
    assert page.get_by_role("link", name='<b>"#1.gif').count() == 1
