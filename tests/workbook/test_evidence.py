import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from weightbook.workbook import claims, intervals
from weightbook.workbook.notebook import Run
from weightbook.workbook.referee import Referee
from weightbook.workbook.settings import Settings


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_the_interval_is_students(level):
    values = np.random.default_rng(0).normal(size=5)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert intervals.student(values, level) == pytest.approx((values.mean(), *expected))


@given(st.tuples(*[st.integers(0, 6)] * 2), st.tuples(*[st.integers(0, 6)] * 2), st.booleans())
def test_a_verdict_is_whether_all_or_none_of_the_interval_keeps_the_bounds(ends, bounds, strict):
    (low, high), a, b = sorted(ends), min(bounds), max(bounds) + 1
    points = np.arange(low, high + 0.25, 0.5)
    keeps = (a < points) & (points < b) if strict else (a <= points) & (points <= b)
    named = {"above": a, "below": b} if strict else {"at_least": a, "at_most": b}
    expected = "reproduced" if keeps.all() else "inconclusive" if keeps.any() else "differs"
    assert claims.within((low, high), **named) == expected


@pytest.mark.parametrize(
    ("values", "decides", "verdicts"),
    [
        ([1.0, 1.1, 0.9], True, ["reproduced", "new"]),
        ([0.0, 0.0, 0.0], True, ["differs", "new"]),
        ([1.0, 1.1, 0.9], False, ["inconclusive"] * 2),
        ([1.0], True, ["inconclusive"] * 2),
        ([1.0, 1.1, 0.9, np.nan], True, ["inconclusive"] * 2),
    ],
)
def test_a_referee_decides_only_with_leave_and_an_interval(values, decides, verdicts):
    referee = Referee(run := Run("06", Settings(), "bundled", "cpu"), "analogue", decides)
    referee.claim("a", "It rises", "gain", values, reported=1.0, above=0)
    referee.finding("b", "How much", "gain", values)
    assert [claim.verdict for claim in run.claims.values()] == verdicts
    assert run.claims["a"].rule == "gain: above 0"
