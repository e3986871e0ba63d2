import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, intervals, notebook, results
from weightbook.workbook.intervals import Estimate

HIGH, LOW, WIDE = [1.0, 1.1, 0.9], [-1.0, -1.1, -0.9], [1.0, -1.0, 0.5]


@pytest.fixture
def run(tmp_path):
    yield notebook.start("x", {"OUT": str(tmp_path)}, uses_gpu=False)
    plt.close("all")


def verdict(values, kind="claim", **rule):
    return claims.state(kind, "id", "", values, **rule).verdict


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_the_intervals_are_scipys(level):
    values = np.random.default_rng(0).normal(size=25)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert intervals.mean(values, level).interval == pytest.approx(expected)
    expected = stats.quantile_test(values).confidence_interval(level)
    assert intervals.median(values, level).interval == pytest.approx((expected.low, expected.high))
    for k in 0, 1, 7, 20:
        expected = stats.binomtest(k, 20).proportion_ci(level)
        assert intervals.share(k, 20, level).interval == pytest.approx(expected, abs=1e-9)


@given(st.tuples(*[st.integers(0, 6)] * 2), st.tuples(*[st.integers(0, 6)] * 2), st.booleans())
def test_a_verdict_is_whether_all_or_none_of_the_interval_keeps_the_bounds(ends, bounds, strict):
    (low, high), a, b = sorted(ends), min(bounds), max(bounds) + 1
    points = np.arange(low, high + 0.25, 0.5)
    keeps = (a < points) & (points < b) if strict else (a <= points) & (points <= b)
    named = {"above": a, "below": b} if strict else {"at_least": a, "at_most": b}
    expected = "reproduced" if keeps.all() else "inconclusive" if keeps.any() else "differs"
    assert verdict(Estimate(low, (low, high)), **named) == expected


@pytest.mark.parametrize(
    ("values", "rule", "expected"),
    [
        (0.2, {"above": 0.9}, "differs"),
        (np.int64(48), {"equals": 48}, "reproduced"),
        (47, {"equals": 48}, "differs"),
        (np.nan, {"below": 1}, "inconclusive"),
        ([1.0], {"above": 0}, "inconclusive"),
        ([1.0, 1.0], {"above": 0}, "inconclusive"),
        ([], {"above": 0}, "inconclusive"),
        ([*HIGH, np.nan], {"above": 0}, "inconclusive"),
        ([True] * 8, {"at_least": 7 / 8}, "inconclusive"),
        ([True] * 64, {"at_least": 7 / 8}, "reproduced"),
        (intervals.median(HIGH), {"above": 0}, "inconclusive"),
        (intervals.share(30, 1000), {"contains": 0.001}, "differs"),
        (Estimate(0, outcome="equivalent"), {"outcome": "equivalent"}, "reproduced"),
        (Estimate(0, outcome="effect"), {"outcome": "equivalent"}, "differs"),
        (Estimate(0, outcome="inconclusive"), {"outcome": "equivalent"}, "inconclusive"),
        (35, {"at_least": 32, "trivial": 33}, "inconclusive"),
        (35, {"at_least": 34, "trivial": 33}, "reproduced"),
        (None, {"above": 0}, "not run"),
        ({"a": HIGH, "b": HIGH}, {"above": 0}, "reproduced"),
        ({"a": LOW, "b": LOW}, {"above": 0}, "differs"),
        ({"a": HIGH, "b": LOW, "c": WIDE}, {"above": 0}, "depends"),
        ({"a": HIGH, "b": WIDE}, {"above": 0}, "inconclusive"),
        ({"a": HIGH, "b": None}, {"above": 0}, "inconclusive"),
    ],
)
def test_each_kind_of_evidence(values, rule, expected):
    assert verdict(values, **rule) == expected
    assert verdict(values, "guess", **rule) == {"reproduced": "held", "differs": "failed"}.get(
        expected, expected
    )


@pytest.mark.parametrize(
    ("values", "rule", "message"),
    [
        (None, {"rule": "above 0.9", "measured": 0.2, "verdict": "reproduced"}, "takes no `measured`"),
        (0.2, {"above": 0.9, "verdict": "reproduced"}, "takes no `verdict`"),
        (True, {"above": 0}, "Give the numbers"),
        ("3 of 4", {"above": 0}, "Give the numbers"),
        (0.2, {}, "give one of"),
        (0.2, {"above": -np.inf}, "finite"),
        (0.2, {"above": 1, "below": 0}, "nothing is"),
        ([True, False], {"at_least": 0}, "cannot fail"),
        (np.ones((3, 3)), {"above": 0}, "one number for each seed"),
        (0.2, {"outcome": "effect"}, "Estimate of a test"),
        (0.2, {"above": 0, "basis": "exact"}, "basis"),
    ],
)
def test_a_verdict_by_hand_or_a_rule_that_cannot_fail_is_refused(run, values, rule, message):
    run.claim("a", "", 1, above=0)
    with pytest.raises(WeightbookError, match=message):
        run.claim("a", "", values, **rule)
    assert run.claims == {}


def test_guesses_and_measurements_are_not_counted_with_the_reports_claims(run):
    run.claim("a", "", LOW, above=0, basis="original")
    run.guess("b", "", LOW, above=0)
    run.measure("c", "", LOW)
    assert claims.tally(run.claims.values()) == (
        "the report's claims: 1 differs (original); our guesses: 1 failed (analogue); measurements: 1"
    )
    with pytest.raises(WeightbookError, match="takes no `above`"):
        run.measure("c", "", LOW, above=0)


def test_format_2_holds_the_readings_and_they_are_drawn(run, tmp_path):
    run.claim("a", "It rises", {"kept": HIGH, "dropped": LOW}, of="gain", above=0, reported=np.float32(0.5))
    run.claim("b", "", [1, np.inf], above=0, needs_published=True)
    run.measure("c", "", Estimate(np.nan, (0, np.inf)))
    run.finish()
    stored = json.loads((tmp_path / "x/results.json").read_text())
    a, b, c = stored["claims"]
    assert (stored["format"], a["verdict"], a["rule"]) == (
        2,
        "depends",
        "gain: above 0 (mean of 3, 95% interval)",
    )
    assert [(r["name"], r["measured"], r["verdict"]) for r in a["readings"]] == [
        ("kept", pytest.approx(1), "reproduced"),
        ("dropped", pytest.approx(-1), "differs"),
    ]
    assert (b["verdict"], b["measured"], c["verdict"], c["interval"]) == ("not run", None, None, [0, None])
    assert [label.get_text() for label in plt.gca().get_yticklabels()] == ["kept", "dropped"]


@pytest.mark.parametrize(("profile", "expected"), [("quick", "inconclusive"), ("full", "reproduced")])
def test_a_run_that_was_cut_down_decides_nothing_and_shows_the_reference(profile, expected, tmp_path):
    [known] = [
        claim
        for claim in results.read(files.shipped("outputs/reference/01_nca_symmetries")).claims
        if claim.id == "half-speed"
    ]
    run = notebook.start("01_nca_symmetries", {"OUT": str(tmp_path), "PROFILE": profile}, uses_gpu=False)
    run.claim("half-speed", "", HIGH * run.pick(2, 20), above=0)
    run.claim("identity", "", 0, equals=0, any_size=True)
    assert [claim.verdict for claim in run.claims.values()] == [expected, "reproduced"]
    assert run.claims["half-speed"].reference == (known.verdict if profile == "quick" else None)
    assert ('<th style="text-align:left">reference' in run.finish().data) == (profile == "quick")


def test_figures_have_enough_digits_to_differ():
    assert intervals.text(1235.9, 1239.1) == "[1,236, 1,239]"
    assert intervals.text(0.12341, 0.12349) == "[0.1234, 0.1235]"
    assert claims.state("claim", "", "", 0.89996, above=0.9).row()["measured"] == "0.89996"


def test_check_takes_format_1s_words_for_what_they_meant():
    def made(format, **verdicts):
        each = [claims.Claim(id=i, statement="", basis="analogue", verdict=v) for i, v in verdicts.items()]
        empty = {"profile": "", "data": "", "parameters": {}, "environment": {}}
        return results.Results(format=format, notebook="n", claims=each, **empty)

    old = made(1, a="new", b="differs", c="new", d="new", e="reproduced", f="differs", h="reproduced")
    now = made(2, a="held", b="failed", c=None, d="failed", e="differs", g=None, h="inconclusive")
    reversals, moves = ([line.split()[1] for line in lines] for lines in results.changes(old, now))
    assert (reversals, moves) == (["d", "e", "f", "g"], ["h"])
