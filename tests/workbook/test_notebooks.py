"""Every notebook, executed in `quick` on the bundled data, as `make run` does."""

import pytest
from PIL import Image

from weightbook import nca
from weightbook.cli import catalogue, export, runner
from weightbook.common import files
from weightbook.plasticity import registration
from weightbook.workbook import claims, results

NOTEBOOKS = {path.stem: path for path in catalogue.find()}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert runner.run(list(NOTEBOOKS.values()), {"OUT": str(folder), "DATA": "bundled"}) == []
    return folder


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_runs_cleanly_and_its_page_needs_no_network(name, out, read_offline):
    page = read_offline(out / name / f"{name}.html")
    assert page.locator("img").count()
    assert "Not cached" not in page.inner_text("main")


@pytest.mark.parametrize("name", list(NOTEBOOKS)[1:])
def test_quick_opposes_no_verdict_of_the_reference(name, out):
    stated = results.read(out / name).claims
    assert stated
    decided = [claim for claim in stated if claim.verdict in sum(claims.WORDS.values(), ("depends",))]
    assert [c.id for c in decided if c.reference not in (c.verdict, None, "inconclusive", "not run")] == []


def test_the_index_links_every_export(out, read_offline):
    assert read_offline(out / "index.html").get_by_role("link", name="stand-alone export").count() == len(
        NOTEBOOKS
    )


def test_03_saves_an_organism_that_lasts(out):
    [edited] = out.glob("03*/*-persistent.safetensors")
    original = edited.with_stem(edited.stem.removesuffix("-persistent"))
    assert nca.evaluate(nca.load(edited), nca.load(original), [0]).passed.all()
    assert set(nca.fate(nca.grow(nca.load(original), 16, range(1000), size=33)).flat) == {"alive"}
    assert Image.open(next(out.glob("03*/*.gif"))).n_frames > 40


def test_an_export_gives_the_same_claims_where_nothing_of_ours_is_installed(bare, out, tmp_path):
    name = "01_nca_symmetries"
    files.write(tmp_path / "work/alone.ipynb", (out / name / f"{name}-export.ipynb").read_bytes())
    done = bare("-m", "papermill", "alone.ipynb", "done.ipynb", "-p", "DATA", "bundled")
    assert done.returncode == 0, done.stderr
    assert results.read(tmp_path / "work/outputs/runs" / name).claims == results.read(out / name).claims


@pytest.mark.parametrize("name", ["04_plasticity_nulls", "05_plasticity_controls"])
def test_an_export_carries_both_registrations(name):
    alone = export.export(NOTEBOOKS[name])
    assert all(f"weightbook_export/weightbook/{file}" in alone for file in registration.FILES)
