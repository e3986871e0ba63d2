"""Each mechanism that the report fixes, checked on the kernel against an answer worked out here."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.plasticity import REDUCED, TOXIC, Config, Learning, World, genes_of, stages
from weightbook.plasticity.land import RIPENESS
from weightbook.plasticity.organism import BODY, GENOME, NEURAL, ORGANISM, WEIGHTS, mutate, random_genes

EAGER = Learning(0.05, 1.0, 0.95, (5.0, 5.0, -5.0, 5.0))


def by_id(world):
    return {int(o["id"]): o for o in world.organisms.copy()}


def test_the_sizes_are_the_reports():
    shapes = {name: ORGANISM[name].shape[0] for name in ("genome", "acquired", "trace", "hidden", "body")}
    assert shapes == {"genome": 2081, "acquired": 2072, "trace": 2072, "hidden": 24, "body": 19}


def test_nothing_acquired_reaches_a_child():
    world = World(replace(REDUCED, pinned=EAGER), 2).run(599)  # by now, places are being used again
    twin = copy.deepcopy(world)
    twin.organisms["trace"] += 0.01  # a different life, that leads to the same actions on this tick
    children, others = (w.run(1).organisms[w.organisms["age"] == 0] for w in (world, twin))
    assert len(children) and world.organisms["acquired"].any()
    assert not np.array_equal(world.organisms["acquired"], twin.organisms["acquired"])
    assert children.tobytes() == others.tobytes()
    for name in "acquired", "trace", "hidden", "mean", "bill":
        assert not children[name].any()


def test_inherited_weights_never_change_and_acquired_ones_do():
    world = World(REDUCED, 2)
    at_birth, survivors = by_id(world), by_id(world.run(300))
    assert len(founders := at_birth.keys() & survivors.keys()) > 10
    for number in founders:
        for name in "genome", "body", *BODY, *NEURAL, "reinforcement":
            assert np.array_equal(at_birth[number][name], survivors[number][name])
        assert survivors[number]["acquired"].any()


@given(st.floats(0.1, 1e4), st.integers(0, 1000))
def test_genes_stay_in_their_ranges(spread, seed):
    genes = spread * np.random.default_rng(seed).standard_normal((20, GENOME + 19))
    o = World(REDUCED, genes=genes).organisms
    ranges = {name: sorted(gene[:2]) for name, gene in BODY.items()}
    ranges |= {"learning_rate": (0, 0.05), "plasticity_scale": (0, 1), "trace_decay": (0, 0.95)}
    for name, (low, high) in ranges.items():
        assert (o[name] >= np.float32(low)).all() and (o[name] <= np.float32(high)).all()
    assert np.array_equal(o["reinforcement"][:20], genes[:, GENOME - 4 : GENOME].astype("f4"))  # unsquashed


def test_clips_are_reached_and_hold():
    o = (
        World(replace(REDUCED, pinned=EAGER, salience=100, taste=10, regrowth=1, assay=True), 2)
        .run(200)
        .organisms
    )
    assert (np.abs(o["trace"]).max(), np.abs(o["acquired"]).max()) == (20, 2)


def test_the_plain_rule_on_one_weight_by_hand():
    world = World(replace(REDUCED, pinned=Learning(0.04, 0.5, 0.8, (1, 2, 3, 4)), founders=1), 2)
    trace = acquired = 0.0
    for _ in range(30):
        pre = world.organisms["hydration"][0]  # sense 47
        o = world.run(1).organisms[0]
        trace = 0.8 * trace + pre * o["hidden"][5]
        acquired += 0.04 * (o["changes"] @ [1, 2, 3, 4]) * trace
    assert (o["trace"][47 * 24 + 5], o["acquired"][47 * 24 + 5]) == pytest.approx((trace, acquired), rel=1e-3)


def test_the_change_cost_arrives_exactly_one_tick_late():
    free, billed = (World(replace(REDUCED, pinned=EAGER, change_cost=cost), 2).run(1) for cost in (0, 0.01))
    assert np.array_equal(free.organisms["energy"], billed.organisms["energy"])
    moved = np.abs(billed.organisms["acquired"]).sum(axis=1)
    extra = billed.run(1).organisms["spent"] - free.run(1).organisms["spent"]
    assert moved.min() > 0 and extra == pytest.approx(0.01 * moved, rel=1e-3)


def test_the_flat_cost_is_paid_only_with_plasticity_on():
    on, off = (World(replace(REDUCED, plastic=plastic), 2).run(1).organisms for plastic in (True, False))
    assert on["spent"] - off["spent"] == pytest.approx(REDUCED.flat_cost, rel=1e-3)


def test_free_plasticity_at_scale_zero_is_plasticity_off():
    mute = replace(REDUCED, flat_cost=0, change_cost=0, pinned=replace(EAGER, plasticity_scale=0))
    on, off = (World(replace(mute, plastic=plastic), 2).run(150).organisms for plastic in (True, False))
    assert on["acquired"].any() and not off["acquired"].any()
    assert np.array_equal(on[["id", "x", "y"]], off[["id", "x", "y"]])


def test_energy_is_accounted_for():
    world = World(REDUCED, 2).run(150)
    for _ in range(60):
        before, ripe = by_id(world), world.land[RIPENESS] >= 1
        after = by_id(world.run(1))
        stayed = before.keys() & after.keys()
        rise = {
            name: sum(float(after[i][name] - before[i][name]) for i in stayed)
            for name in ("energy", "gained", "spent", "eaten")
        }
        endowed = sum(float(after[i]["energy"]) for i in after.keys() - stayed)
        assert rise["energy"] + endowed == pytest.approx(rise["gained"] - rise["spent"], abs=1e-4)
        assert rise["gained"] <= rise["eaten"] * REDUCED.fruit_energy
        assert rise["eaten"] <= (ripe & (world.land[RIPENESS] < 1)).sum()
    assert world.births > REDUCED.founders


@pytest.mark.parametrize(
    ("changes", "hurts"),
    [
        ({"burn": 0}, False),
        ({"climate": 0, "season": 0}, False),
        ({}, True),
        ({"burn": 0, "toxin": 0.1}, True),
    ],
)
def test_damage_is_zero_without_a_hazard(changes, hurts):
    world = World(replace(REDUCED, **changes), 2)
    assert any(world.run(1).organisms["changes"][:, 2].any() for _ in range(100)) == hurts


def lived(genes, **changes):
    """What happened, leaving out the genes themselves."""
    o = World(replace(REDUCED, **changes), 2, genes=genes).run(620).organisms
    return [o[name].tobytes() for name in ("id", "x", "y", "energy", "health", "hydration", "hidden")]


@pytest.mark.parametrize("column", range(WEIGHTS, GENOME + len(BODY)))
def test_every_gene_has_an_effect_besides_its_price(column):
    genes = random_genes(100, np.random.default_rng(0))
    changed = genes.copy()
    changed[:, column] += 2
    assert lived(genes, upkeep=0) == lived(genes.copy(), upkeep=0) != lived(changed, upkeep=0)


@pytest.mark.parametrize("column", range(GENOME, GENOME + len(BODY)))
def test_every_gene_of_the_body_has_a_price(column):
    genes = np.zeros((2, GENOME + len(BODY)))
    genes[1, column] = 2
    upkeep = World(REDUCED, genes=genes).organisms["upkeep"]
    assert upkeep[1] > upkeep[0]


def test_every_sense_varies_and_every_action_matters():
    world = World(REDUCED, 2)
    senses = [stages.sense(world.run(50).organisms, world.land, REDUCED, world.tick) for _ in range(4)]
    assert np.vstack(senses).shape[1] == 53 and np.vstack(senses).std(axis=0).min() > 0.01
    for output in range(8):
        never, always = (random_genes(100, np.random.default_rng(0)) for _ in range(2))
        never[:, WEIGHTS - 8 + output], always[:, WEIGHTS - 8 + output] = -50, 50
        assert lived(never, effort=0, plastic=False) != lived(always, effort=0, plastic=False)


def test_mutation_has_the_parents_rate_and_size():
    change = mutate(np.zeros((2, 50_000), "f4"), np.r_[0.05, 0.2], np.r_[0.1, 0.4], np.random.default_rng(0))
    assert (change != 0).mean(axis=1) == pytest.approx([0.05, 0.2], rel=0.06)
    assert [row[row != 0].std() for row in change] == pytest.approx([0.1, 0.4], rel=0.06)


def test_the_toxic_kind_is_neither_inherited_nor_sensed():
    world = World(TOXIC, 2)
    seen = stages.sense(world.organisms, world.land, TOXIC, 0)
    world.organisms["toxic_kind"] = 0
    assert np.array_equal(seen, stages.sense(world.organisms, world.land, TOXIC, 0))
    children = world.run(200).organisms[world.organisms["generation"] > 0]
    assert 0.3 < children["toxic_kind"].mean() < 0.7


def test_a_full_world_refuses_births_and_an_empty_one_stays_empty():
    full = World(Config(side=16, founders=80, regrowth=1), 2).run(600)
    assert full.population <= full.config.capacity and full.refused_births > 0
    barren = World(replace(REDUCED, regrowth=0), 2).run(2000)
    assert barren.population == 0 and barren.run(20, stages.advance).population == 0
    with pytest.raises(ValueError, match="genes must be"):
        World(REDUCED, genes=genes_of(barren.organisms))


@pytest.mark.parametrize(
    "changes",
    [{"side": 5}, {"side": 10**6}, {"founders": 0}, {"founders": 999}, {"regrowth": -1}, {"toxin": np.nan}]
    + [{"rule": "hebb"}, {"late": 20}, {"breed_every": 7}, {"regrowht": 0.1}],
    ids=str,
)
def test_an_impossible_setting_is_refused_by_name(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        replace(REDUCED, **changes)
