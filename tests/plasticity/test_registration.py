"""Only the registered design may be called pre-registered."""

import ast
import json
import re
from dataclasses import replace
from itertools import combinations

import pytest

from weightbook.cli import catalogue
from weightbook.common.errors import WeightbookError
from weightbook.common.files import shipped
from weightbook.plasticity import CANONICAL, REDUCED, TOXIC, organism, registration, widgets
from weightbook.workbook.settings import Settings

PLAN, SECOND = registration.load(), registration.load(2)


class WithWorld(Settings):
    WORLD: registration.Changes = {}


def first_test(small=None, **values):
    settings = WithWorld.read(values)
    return PLAN.study("first_test", settings.SEED, settings.WORLD, small)


def test_the_shipped_worlds_are_the_registered_ones_and_no_studies_share_seeds():
    assert {study.world for study in PLAN.studies.values()} == {REDUCED, CANONICAL, TOXIC}
    studies = [*PLAN.studies.values(), *SECOND.studies.values()]
    assert not any(set(a.seeds) & set(b.seeds) for a, b in combinations(studies, 2))
    assert SECOND.text["amends"] == PLAN.sha256 != SECOND.sha256
    assert PLAN.sha256[:16] in PLAN.label(PLAN.analysis, first_test())


@pytest.mark.parametrize("name", ["04_plasticity_nulls", "05_plasticity_controls"])
def test_the_registration_has_not_changed_since_the_reference_run(name):
    claims = json.loads(shipped(f"outputs/reference/{name}/results.json").read_text("utf-8"))["claims"]
    assert claims and all(f"pre-registered, sha256 {PLAN.sha256[:16]}" in claim["rule"] for claim in claims)


@pytest.mark.parametrize(
    "values", [{"small": (6, 1000)}, {"SEED": 1}, {"WORLD": {"toxin": 0.1}}, {"WORLD": '{"year": 400}'}]
)
def test_other_settings_are_exploratory_and_use_other_seeds(values):
    study = first_test(**values)
    assert PLAN.label(PLAN.analysis, first_test(), study) == "exploratory"
    assert not any(set(study.seeds) & set(registered.seeds) for registered in PLAN.studies.values())


def test_another_analysis_or_gene_range_is_exploratory(monkeypatch):
    assert PLAN.label(replace(PLAN.analysis, alpha=0.1), first_test()) == "exploratory"
    monkeypatch.setitem(organism.BODY, "bite", organism.Gene(0.1, 1.0, 0.4))
    assert PLAN.label(PLAN.analysis, first_test()) == "exploratory"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"WORLD": '{"regrowth": -1}'}, "regrowth: Input should be greater"),
        ({"WORLD": {"regrowht": 1}}, "no constant regrowht. Did you mean regrowth"),
        ({"WORLD": {"food": 1}}, "no constant food. It has side, founders"),
        ({"WORLD": {"founders": 2000}}, "has room for 385"),
        ({"WORLD": {"plastic": False}}, "plastic is set by the experiment"),
        ({"WORLD": "regrowth=1"}, "WORLD"),
    ],
)
def test_an_impossible_parameter_is_refused_by_name(values, named):
    with pytest.raises(WeightbookError, match=named):
        WithWorld.read(values)


def test_every_constant_that_can_be_changed_is_listed_and_a_change_is_named():
    listed = widgets.constants(toxic=TOXIC).data
    assert "injury from a whole fruit" in listed and ">100.0<" in listed and ">pinned<" not in listed
    assert registration.described({"toxin": 0.2}) == "Changed by WORLD: toxin = 0.2."


def test_a_study_that_is_cut_down_brings_its_poison_in_sooner():
    study = SECOND.study("dose", 0, {}, (3, 300))
    assert (study.world.onset, study.burn_in, study.ticks) == (200, 150, 300)


def run_05(folder, table, margin):
    """The start cells of notebook 05, and then its section on a reader's table."""
    (folder / "mine.csv").write_text(table)
    cells = catalogue.read(*catalogue.find(["05"])).cells
    own = next(at for at, cell in enumerate(cells) if cell.source.startswith("## Your own table"))
    _, parameters, imports, start, *_ = (cell.source for cell in cells if cell.cell_type == "code")
    given = f"NUMBERS, MARGIN, OUT = {str(folder / 'mine.csv')!r}, {margin}, {str(folder / 'out')!r}"
    shown = []
    rest = [cell.source for cell in cells[own:] if cell.cell_type == "code"]
    exec("\n".join([parameters, given, imports, start, *rest]), {"display": shown.append})
    return json.loads(next(folder.glob("out/05*/results.json")).read_text()), [table.data for table in shown]


@pytest.mark.parametrize("margin", [0, -1])
def test_notebook_05_wants_a_margin_for_your_numbers_before_any_work(margin, tmp_path):
    with pytest.raises(WeightbookError, match="MARGIN"):
        run_05(tmp_path, "on,off\n1,2\n", margin)


def test_notebook_05_shows_your_rows_and_records_their_result_as_yours(tmp_path):
    rows = "".join(f"{seed},{1235.125 + seed},0\n" for seed in range(6))
    results, (read, compared, _) = run_05(tmp_path, f"seed,on,off\n{rows}6,#N/A,1\n", 5)
    assert (results["data"], results["sources"]["NUMBERS"]["name"]) == ("own", "mine.csv")
    [claim] = results["claims"]
    assert claim["measured"] == 1237.625 and "outcome is effect" in claim["statement"]
    assert ">1240.125<" in read and read.count(">dropped<") == 1 and "[1,236, 1,239]" in compared


def test_notebook_05_records_none_of_our_study_beside_your_table():
    for cell in catalogue.read(*catalogue.find(["05"])).cells:
        for statement in ast.parse(cell.source).body if cell.cell_type == "code" else ():
            if re.search(r"run\.(claim|guess|measure)\(", text := ast.unparse(statement)):
                assert text.startswith("if yours:" if "your-table" in text else "if not yours:")
