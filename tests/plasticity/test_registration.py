"""Only the registered design may be called pre-registered."""

import json
from dataclasses import replace
from itertools import combinations

import pytest

from weightbook.cli import catalogue
from weightbook.common.errors import WeightbookError
from weightbook.common.files import shipped
from weightbook.plasticity import CANONICAL, REDUCED, TOXIC, organism, registration
from weightbook.workbook.settings import Settings

PLAN = registration.load()


class WithWorld(Settings):
    WORLD: registration.Changes = {}


def first_test(small=None, **values):
    settings = WithWorld.read(values)
    return PLAN.study("first_test", settings.SEED, settings.WORLD, small)


def test_the_shipped_worlds_are_the_registered_ones_and_no_studies_share_seeds():
    assert {study.world for study in PLAN.studies.values()} == {REDUCED, CANONICAL, TOXIC}
    assert not any(set(a.seeds) & set(b.seeds) for a, b in combinations(PLAN.studies.values(), 2))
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
        ({"WORLD": {"regrowht": 1}}, "regrowht: Unexpected"),
        ({"WORLD": {"founders": 2000}}, "has room for 385"),
        ({"WORLD": {"plastic": False}}, "plastic is set by the experiment"),
        ({"WORLD": "regrowth=1"}, "WORLD"),
    ],
)
def test_an_impossible_parameter_is_refused_by_name(values, named):
    with pytest.raises(WeightbookError, match=named):
        WithWorld.read(values)


@pytest.mark.parametrize("margin", [0, -1])
def test_notebook_05_wants_a_margin_for_your_numbers_before_any_work(margin, tmp_path):
    (tmp_path / "mine.csv").write_text("on,off\n1,2\n")
    _, parameters, start, *_ = (
        c.source for c in catalogue.read(*catalogue.find(["05"])).cells if c.cell_type == "code"
    )
    with pytest.raises(WeightbookError, match="MARGIN"):
        exec(f"{parameters}\nNUMBERS, MARGIN = {str(tmp_path / 'mine.csv')!r}, {margin}\n{start}", {})
