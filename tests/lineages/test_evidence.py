import numpy as np
import pytest
from scipy import stats

from weightbook.lineages import evidence
from weightbook.workbook.notebook import Run
from weightbook.workbook.settings import Settings


def test_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=5)
    assert evidence.interval(values) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("values", "bounds", "verdict"),
    [
        ([1.0, 1.1, 0.9], {"above": 0}, "reproduced"),
        ([1.0, 1.1, 0.9], {"below": 0}, "differs"),
        ([1.0, 1.1, 0.9], {"above": 0.9}, "inconclusive"),
        ([0.0, 0.0, 0.0], {"above": 0}, "differs"),
        (
            [-1.0, 0.0, 1.0],
            {"above": -0.5, "below": 0.5},
            "inconclusive",
        ),  # no difference found is not parity
        ([-0.1, 0.0, 0.1], {"above": -0.5, "below": 0.5}, "reproduced"),
        ([1.0, 1.0], {"above": 0}, "inconclusive"),
        ([1.0, 1.0, np.nan], {"above": 0}, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(values, bounds, verdict):
    assert evidence.judge(values, **bounds) == verdict


@pytest.mark.parametrize(
    ("profile", "published", "verdicts", "basis"),
    [
        ("quick", True, ["inconclusive", "inconclusive"], "scaled down"),
        ("full", False, ["reproduced", "new"], "analogue"),
        ("paper", True, ["reproduced", "new"], "reconstructed"),
    ],
)
def test_scale_and_text_limit_what_a_run_may_claim(profile, published, verdicts, basis):
    run = Run("06", Settings(PROFILE=profile), "published" if published else "bundled", "cpu")
    evidence.referee(run).claim("a", "It rises", "gain", [1.0, 1.1, 0.9], reported=1.0, above=0)
    evidence.referee(run).finding("b", "How much", "gain", [1.0, 1.1, 0.9])
    assert [(claim.verdict, claim.basis) for claim in run.claims.values()] == [(v, basis) for v in verdicts]
