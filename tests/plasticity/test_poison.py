"""When the poison changes, how late it acts and how it is brought in; and the measures of notebook 10."""

from dataclasses import replace

import numpy as np
import pytest

from weightbook.plasticity import TOXIC, World, assay, offspring
from weightbook.plasticity.organism import FIRST, GENES, HIDDEN, OUTPUTS, WEIGHTS
from weightbook.plasticity.stages import INGEST

CALM = replace(TOXIC, burn=0, plastic=False, rule="plain", founders=60)


def lover_of(kind):
    """Genes that ingest just when a fruit of this kind is underfoot."""
    genes = np.zeros((1, GENES))
    genes[0, 9 * kind * HIDDEN] = 10
    genes[0, FIRST + INGEST], genes[0, WEIGHTS - OUTPUTS + INGEST] = 20, -10
    genes[0, WEIGHTS - OUTPUTS] = 10  # and keep walking
    return genes


def first_damage(**changes):
    return World(replace(CALM, **changes), 2).run(1).organisms["changes"][:, 2]


@pytest.mark.parametrize("switch", ["never", 7, 50])
def test_everyone_has_the_same_poison_which_swaps_on_time(switch):
    world = World(replace(CALM, switch=switch, toxin=0.01), 2)
    for _ in range(200):
        kinds = set(world.run(1).organisms["toxic_kind"])
        assert kinds == {0 if switch == "never" else world.tick // switch % 2}
    assert world.births > CALM.founders
    assert World(world.config, 2).run(200).organisms.tobytes() == world.organisms.tobytes()


@pytest.mark.parametrize("delay", [1, 4, 32])
def test_a_fruit_acts_exactly_delay_ticks_late(delay):
    prompt, late = World(CALM, 2).run(1).organisms, World(replace(CALM, delay=delay), 2).run(delay)
    assert prompt["gained"].any() and prompt["changes"][:, 2].any()
    assert not late.organisms["gained"].any() and (late.organisms["health"] == 1).all()
    assert np.array_equal(late.run(1).organisms["gained"], prompt["gained"])
    assert np.array_equal(late.organisms["changes"][:, 2], prompt["changes"][:, 2])


def test_the_harm_rises_to_its_full_strength_and_an_assay_has_all_of_it():
    assert first_damage(onset=9) == pytest.approx(first_damage() / 10) and first_damage().any()
    during, after, never = (World(replace(CALM, onset=n), 2, tick=50).run(1) for n in (101, 50, 0))
    assert 2 * during.organisms["changes"][:, 2] == pytest.approx(never.organisms["changes"][:, 2])
    assert after.organisms.tobytes() == never.organisms.tobytes()
    assert assay(replace(CALM, onset=9999, toxin=0.5), 2, ticks=90) == assay(
        replace(CALM, toxin=0.5), 2, ticks=90
    )


def test_sickness_takes_energy_in_proportion_to_the_injury():
    well, sick = (World(replace(CALM, sickness=s), 2).run(1).organisms for s in (0, 0.05))
    dose = sick["changes"][:, 2] / sick["frailty"] / CALM.toxin
    assert dose.any() and well["energy"] - sick["energy"] == pytest.approx(0.05 * dose, abs=1e-6)


def test_an_instinct_is_scored_by_the_poison_that_it_is_born_into():
    config = replace(CALM, switch=1000)
    scores = [assay(config, 2, lover_of(1), ticks=90, start=start)["D"] for start in (0, 1000)]
    assert scores == [1, -1]
    assert (
        offspring(config, 2, lover_of(1), start=0) > 1 and offspring(config, 2, lover_of(1), start=1000) == 0
    )


def test_offspring_counts_the_children_of_the_founders_alone():
    config = replace(CALM, switch="never", founders=1, regrowth=1)
    world, children = World(config, 2, genes=lover_of(1)), set()
    while 0 in (o := world.run(20).organisms)["id"]:
        children |= set(o["id"][o["generation"] == 1])
        o["hydration"][1:] = -9  # so that they crowd nobody
    assert offspring(config, 2, lover_of(1)) == pytest.approx(len(children), abs=1) and len(children) > 3


@pytest.mark.parametrize(
    "changes", [{"switch": 0}, {"switch": "often"}, {"switch": True}, {"delay": 33}, {"onset": -1}], ids=str
)
def test_an_impossible_poison_is_refused_by_name(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        replace(TOXIC, **changes)
