import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from organisms import scattered
from weightbook import nca

SNAIL = nca.load("snail-growing")


@given(st.integers(0, 10**6))
def test_measures_are_their_plain_definitions(seed):
    x, y = (scattered(seed + k, 12, 9, 0.6) * 5 - 0.1 for k in (0, 1))
    in_x, in_y = x[..., 3] > 0.1, y[..., 3] > 0.1
    error = (nca.picture(x) - nca.picture(y))[in_x | in_y]
    mass = x[..., 3].clip(0, 1).sum() / y[..., 3].clip(0, 1).sum()
    expected = (in_x & in_y).sum() / (in_x | in_y).sum(), np.sqrt(np.mean(error**2)), mass
    assert nca.compare(x, y) == pytest.approx(expected, rel=1e-5)


def test_evaluation_compares_each_seed_with_its_own_reference():
    slow, seeds = nca.edits.grow_half_speed(SNAIL), [3, 4, 5]
    fast_result, slow_result = nca.evaluate([SNAIL, slow], SNAIL, seeds, until=600)
    assert slow_result.steps.tolist() == [256, 512, 600]
    iou, _, _ = nca.compare(nca.grow(slow, [256, 512, 600], seeds), nca.grow(SNAIL, 96, seeds))
    assert np.array_equal(slow_result.iou, iou)
    assert (fast_result.maturity <= 96).all()
    assert (slow_result.maturity > fast_result.maturity).all()


def test_large_grids_are_evaluated_in_parts_with_the_same_result():
    small, large = (nca.evaluate([SNAIL] * 2, SNAIL, range(5), 256, size)[1] for size in (100, 500))
    assert np.array_equal(small.rmse, large.rmse)


def test_one_bad_checkpoint_fails_a_trajectory():
    ones = np.ones((2, 3))
    mass = np.array([[1, 1.3, 1], [1, 1, 1]])
    result = nca.Evaluation(np.array([256, 512, 1024]), ones, 0 * ones, mass, ones[:, 0], ones[:, 0])
    assert result.passed.tolist() == [False, True]
    assert result.passed_through(256).tolist() == [True, True]
