"""The measures and the statistics, against scipy, closed forms and planted truths."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.plasticity import (
    REDUCED,
    TOXIC,
    Learning,
    World,
    assay,
    genes_of,
    observe,
    probe,
    stats,
    trial,
)
from weightbook.plasticity.measures import behaviour
from weightbook.plasticity.organism import allocate

ANALYSIS = stats.Analysis(margin=0.5)
LEARNER = replace(TOXIC, pinned=Learning(0.05, 1.0, 0.3, (0.1, 0, -0.1, 0)))


def test_behaviour_by_hand():
    o = allocate(2)
    o["tally"][0] = [[[40, 40], [5, 5], [5, 5]], [[60, 20], [1, 9], [7, 3]]]
    o["meals"][0] = 4, 7
    scores = behaviour(o, REDUCED)
    assert [scores[name][0] for name in ("choice", "intake", "D")] == pytest.approx(
        [0.9 - 23 / 90, 0.03, 0.6]
    )
    assert np.isnan(scores["choice"][1])


def test_observe_scores_everyone_who_finishes_the_late_window_once():
    result, world, scores = trial(REDUCED, 4, 900, burn_in=400, states=37), World(REDUCED, 4).run(400), []
    for _ in range(500):
        o = world.run(1).organisms
        scores += behaviour(o[o["age"] == 300], REDUCED)["intake"].tolist()
    expected = len(scores), np.mean(scores), np.std(scores, ddof=1)
    assert (result["intake_n"], result["intake"], result["intake_sd"]) == pytest.approx(expected, rel=1e-4)
    assert result["probe_with"].shape == (37, 8) and result["population"] == world.population


def test_the_probe_predicts_the_next_tick_with_and_without_acquired_weights():
    config = replace(LEARNER, assay=True)
    world, wiped = World(config, 4).run(100), World(config, 4).run(100)
    probed = probe(world, np.arange(world.population))
    assert world.organisms.tobytes() == wiped.organisms.tobytes()
    wiped.organisms["acquired"] = 0
    assert np.array_equal(probe(wiped, np.arange(wiped.population))["with"], probed["without"])
    flipped = world.run(1).organisms["action"] != wiped.run(1).organisms["action"]
    assert flipped.any() and np.array_equal(flipped, probed["flipped"])


def test_planted_learning_shows_and_the_controls_do_not():
    assert assay(LEARNER, 7)["D"] > 0.5
    assert assay(replace(LEARNER, pinned=Learning(0.05, 1.0, 0.3, (-0.1, 0, 0.1, 0))), 7)["D"] < -0.5
    for control in {"plastic": False}, {"cues": False}, {"shuffled": True}:
        assert abs(assay(replace(LEARNER, **control), 7)["D"]) < 0.1


def test_a_population_lasts_and_learns_to_forage_over_generations():
    world = World(REDUCED, 7)
    founders = genes_of(world.organisms)
    assert observe(world, 15_000)["generation"] >= 50
    assert assay(REDUCED, 8, genes_of(world.organisms))["fruit"] > 1.3 * assay(REDUCED, 8, founders)["fruit"]


def test_an_extinct_world_is_reported_and_its_pair_dropped():
    dead, living = (
        trial(replace(REDUCED, regrowth=0.0005, window=20, late=20), 1, 3000, states=5),
        trial(REDUCED, 1, 600),
    )
    assert dead["population"] == 0 and np.isnan(dead["generation"])
    lenient = replace(ANALYSIS, minimum_sample=1)
    assert dead["choice_n"] > 0 and np.isnan(stats.scores([dead, living], "choice", lenient)).tolist() == [
        1,
        0,
    ]
    assert np.isnan(stats.scores([living], "choice", replace(ANALYSIS, minimum_sample=10**6))).all()


@pytest.mark.parametrize(
    ("pairs", "lost", "outcome"),
    [
        (6, 0, "effect"),
        (6, 1, "inconclusive"),
        (8, 2, "effect"),
        (12, 4, "inconclusive"),
        (6, 6, "inconclusive"),
    ],
)
def test_the_rule_for_dropped_pairs(pairs, lost, outcome):
    on = np.linspace(5, 6, pairs)
    on[:lost] = np.nan
    result = stats.compare(on, np.zeros(pairs), ANALYSIS)
    assert (result.pairs, result.dropped, result.outcome) == (pairs - lost, lost, outcome)


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=10))
def test_sign_flip_is_scipys_permutation_test(values):
    differences = np.array(values) / 8
    expected = scipy.stats.permutation_test((differences,), np.sum, permutation_type="samples").pvalue
    assert stats.sign_flip(differences) == pytest.approx(expected)


def test_sign_flip_on_many_pairs_is_near_students_test():
    differences = np.random.default_rng(0).normal(0.15, 1, (10, 80))
    expected = scipy.stats.ttest_1samp(differences, 0, axis=1).pvalue
    assert stats.sign_flip(differences) == pytest.approx(expected, abs=0.02)


@given(st.integers(0, 10**6), st.integers(6, 60), st.floats(-1, 1))
def test_equivalence_is_two_one_sided_tests(seed, pairs, effect):
    differences = np.random.default_rng(seed).normal(effect, 0.5, pairs)
    above = scipy.stats.ttest_1samp(differences, -0.5, alternative="greater").pvalue
    below = scipy.stats.ttest_1samp(differences, 0.5, alternative="less").pvalue
    outcome = stats.compare(differences, np.zeros(pairs), ANALYSIS).outcome
    assert (outcome == "equivalent") == (max(above, below) < 0.05)


def test_power_agrees_with_theory():
    pilot = scipy.stats.norm.ppf(np.linspace(0.001, 0.999, 999)) + 3  # its mean must not matter
    assert stats.power(pilot, 6, 0, ANALYSIS, 8000)["detected"] == pytest.approx(2 / 64, abs=0.006)
    unanimous = scipy.stats.norm.cdf(1) ** 6
    assert stats.power(pilot, 6, 1, ANALYSIS, 8000)["detected"] == pytest.approx(unanimous, abs=0.02)
    assert stats.power(pilot, 36, 0, ANALYSIS)["equivalent"] == pytest.approx(0.8, abs=0.05)


def test_estimated_power_is_students_on_a_large_sample_and_covers_it_on_a_small_one():
    noise = scipy.stats.norm.ppf(np.linspace(0.0005, 0.9995, 1999))
    truth = scipy.stats.nct.sf(scipy.stats.t.ppf(0.975, 7), 7, 0.8 * 8**0.5)
    large = stats.estimated_power(2 * noise + 7, noise / 10 - 1.6, 8, ANALYSIS)
    assert [large.value, *large.interval] == pytest.approx([truth] * 3, abs=0.06)
    samples = np.random.default_rng(0).normal([[0], [0.8]], [[1], [0.3]], (20, 2, 8))
    ends = np.array([stats.estimated_power(*sample, 8, ANALYSIS).interval for sample in samples])
    assert ((ends[:, 0] < truth) & (truth < ends[:, 1])).sum() >= 17
    assert stats.estimated_power([np.nan] * 8, noise, 8, ANALYSIS).doubt


@pytest.mark.parametrize(
    ("on", "why", "doubted"),
    [
        ([1, 2, 3], "needs 6 pairs, and has 3", True),
        ([1] * 6 + [np.nan] * 3, "3 of 9 pairs were dropped", True),
        ([1, -1] * 3, "p ≥ 0.05, but the interval reaches beyond ±0.5", False),
    ],
)
def test_an_inconclusive_comparison_says_why(on, why, doubted):
    result = stats.compare(on, np.zeros(len(on)), ANALYSIS)
    assert result.outcome == "inconclusive" and why in result.row()["why"]
    assert bool(result.estimate().doubt) == bool(result.p_value().doubt) == doubted


def test_an_unknown_effect_has_no_power():
    assert np.isnan([*stats.power([1, 2, 4], 8, np.nan, ANALYSIS).values()]).all()
    with pytest.raises(WeightbookError, match="finite"):
        stats.power([1, 2, np.inf], 8, 0, ANALYSIS)


def test_the_pooled_test_is_welchs_on_every_organism():
    arms = np.random.default_rng(0).normal([[[0], [1], [2]], [[0], [1], [3]]], 1, (2, 3, 50))
    summaries = [[{"x": w.mean(), "x_sd": w.std(ddof=1), "x_n": 50} for w in arm] for arm in arms]
    expected = scipy.stats.ttest_ind(arms[0].ravel(), arms[1].ravel(), equal_var=False).pvalue
    assert stats.pooled_p(*summaries, "x") == pytest.approx(expected)


@pytest.mark.parametrize(("on", "off"), [([1, 2], [1]), ([], []), ([np.inf], [1]), ([0] * 2001, [0] * 2001)])
def test_numbers_that_cannot_be_compared_are_refused(on, off):
    with pytest.raises(WeightbookError):
        stats.compare(on, off, ANALYSIS)
