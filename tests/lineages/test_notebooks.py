import hashlib
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from weightbook import lineages
from weightbook.cli import catalogue
from weightbook.common import files
from weightbook.workbook import plots, results

pytestmark = pytest.mark.filterwarnings("ignore:More than 20 figures")
PROSE = "".join(f"Line {number} of a text of my own.\n" for number in range(900))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook's cells here, on a user's text, with every member cut to a few steps."""
    bed = lineages.Bed
    monkeypatch.setattr(
        lineages, "Bed", lambda **sizes: replace(bed(**sizes), width=8, batch=2, steps=2, scored=16)
    )
    monkeypatch.setattr(plots, "readings", lambda claim: None)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    (tmp_path / "mine.txt").write_text(PROSE)

    def run(prefix, **parameters):
        [path] = catalogue.find([prefix])
        names = {}
        for cell in catalogue.read(path).cells:
            exec(cell.source if cell.cell_type == "code" else "", names)
            if "parameters" in cell.metadata.get("tags", ()):
                names |= {"OUT": str(tmp_path), "TEXT": str(tmp_path / "mine.txt"), **parameters}
        plt.close("all")
        found = results.read_run(tmp_path)[path.stem]
        assert found.data == "own" and found.sources["TEXT"].name == "mine.txt"
        assert found.environment["text_sha256"] == hashlib.sha256(PROSE.encode()).hexdigest()
        return names, {claim.id: claim for claim in found.claims}

    return run


def test_lineages_takes_each_readings_figure_from_the_members_trained_under_it(execute):
    names, found = execute("06", TOURNAMENTS=2)
    campaign, seeds = names["campaign"], names["seeds"]

    def measured(id, reading):
        [value] = (each.measured for each in found[id].readings if each.name == reading)
        return pytest.approx(value)

    def champions(lineage, generation):
        return np.mean([campaign.champion(lineage, seed, generation).trained.test for seed in seeds])

    def members(lineage, generation, places):
        return np.mean(
            [m.trained.test for s in seeds for m in campaign.families[lineage, s][generation][places]]
        )

    reading, heirs, founder = "long life, loss mixed", slice(3), slice(3, 4)
    aborted, clean = f"aborted ({reading})", f"aleph_full ({reading})"
    assert measured("1-inverse-evolution", reading) == champions(aborted, 2) - champions(aborted, 0)
    harm = [members(aborted, g, founder) - members("no_inherit (long life)", g, founder) for g in (1, 2)]
    assert measured("1-founder-control", reading) == np.mean(harm)
    poisoned = members(f"poisoned_full ({reading}, stranger teaches)", 2, heirs)
    assert measured("4-poisoned_full", f"{reading}, stranger teaches") == poisoned - members(clean, 2, heirs)
    assert {id[0] for id in found} >= set("1234")
    assert all(np.isfinite(each.measured) for claim in found.values() for each in claim.readings)


def test_implants_takes_a_users_book_and_says_that_its_host_is_not_gpt2(execute, tmp_path, capsys):
    np.save(tmp_path / "book.npy", np.pad(book := lineages.random_book(0, rows=32), [(0, 3), (0, 0)]).T)
    names, found = execute("07", BOOK=str(tmp_path / "book.npy"))
    assert "not GPT-2" in capsys.readouterr().out
    assert found["5-gpt2-parity"].verdict == found["5-gpt2-drift"].verdict == "not run"
    [frozen] = names["trained"][:, "your book, frozen"]
    assert np.allclose(frozen.weights["book"], book)
    assert found["own-frozen"].measured == frozen.test - names["bits"]["fresh"].item()
    like_with_like = names["bits"].filter(regex="(run|champion) book").to_numpy()[0] @ [-0.5, 0.5, -0.5, 0.5]
    assert found["5-frozen-costs"].readings[1].measured == pytest.approx(like_with_like)


def test_an_uploaded_text_and_book_reach_the_implants(lab, tmp_path):
    [path] = catalogue.find(["07"])
    cells = [cell.source for cell in catalogue.read(path).cells if cell.cell_type == "code"][1:5]
    page = lab(*cells, "print('Rows:', own_book is not None and len(own_book))")
    expect(page.get_by_text("Rows: False")).to_be_visible(timeout=180_000)
    (tmp_path / "mine.txt").write_text(PROSE)
    np.save(tmp_path / "book.npy", lineages.random_book(0, rows=33))
    for label, file in (("A text of your own", "mine.txt"), ("A book of your own", "book.npy")):
        page.get_by_label(label).set_input_files(tmp_path / file)
        expect(page.get_by_text(f"Using {file}.")).to_be_visible(timeout=60_000)
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(page.get_by_text("Rows: 33")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("Text: mine.txt.")).to_be_visible()


def test_the_committed_ledgers_give_the_references_figures():
    found = {
        (claim.id, reading.name): pytest.approx(reading.measured)
        for run in results.read_run(files.shipped("outputs/reference")).values()
        for claim in run.claims
        for reading in claim.readings
    }
    members = pd.read_json(files.shipped("outputs/ledgers/06_exp014_lineages.jsonl.gz"), lines=True)
    best = (
        members.query("lineage == 'aborted (long life, loss mixed)' and rank == 0").groupby("generation").test
    )
    assert best.mean()[2] - best.mean()[0] == found["1-inverse-evolution", "long life, loss mixed"]
    arms = pd.read_csv(files.shipped("outputs/ledgers/07_exp014_implants.csv.gz")).groupby("arm").mean()
    cost = arms.loc["champion book"] - arms.loc["fresh"]
    assert cost.test == found["5-mature-parity", "500 steps"]
    assert cost.long_test == found["5-mature-parity", "2,000 steps"]
