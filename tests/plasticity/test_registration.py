"""Only the registered design may be called pre-registered."""

import json
import re
from dataclasses import replace
from itertools import combinations

import pytest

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
def test_neither_registration_has_changed_since_the_reference_run(name):
    claims = json.loads(shipped(f"outputs/reference/{name}/results.json").read_text("utf-8"))["claims"]
    notes = [claim["note"] for claim in claims if claim["kind"] != "measure"]
    hashes = [re.findall(r"pre-registered, sha256 (\w+)", note) for note in notes]
    assert all(hashes) and set().union(*hashes) == {PLAN.sha256[:16], SECOND.sha256[:16]}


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
