import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from organisms import random_weights, scattered
from weightbook import nca
from weightbook.common.errors import WeightbookError
from weightbook.nca import edits

SYMMETRIES = {
    edits.blue: (lambda a: a, [0, 2, 1]),
    edits.swap_red_green: (lambda a: a, [1, 0, 2]),
    edits.mirror_horizontal: (lambda a: a[:, ::-1], [0, 1, 2]),
    edits.rotate_90_clockwise: (lambda a: a[::-1].swapaxes(0, 1), [0, 1, 2]),
    edits.rotate_180: (lambda a: a[::-1, ::-1], [0, 1, 2]),
}


@given(st.integers(0, 10**6), st.lists(st.sampled_from(list(SYMMETRIES)), min_size=1, max_size=4))
def test_any_chain_of_symmetries_commutes_with_growth(seed, chain):
    w, start, tags = random_weights(seed), scattered(seed, 8, 11), nca.cell_tags((8, 11))
    expected = nca.grow(w, 3, seed, start=start)[0, 0]
    for edit in chain:
        move, colours = SYMMETRIES[edit]
        order = [*colours, *range(3, 16)]
        w, start, expected, tags = edit(w), move(start)[..., order], move(expected)[..., order], move(tags)
    np.testing.assert_allclose(nca.grow(w, 3, seed, start=start, tags=tags)[0, 0], expected, atol=1e-5)


def test_quarter_turns_are_exact_and_turns_add_up():
    w = random_weights(0)
    assert edits.rotate(w, 90) == edits.rotate(w, -270) == edits.rotate_90_clockwise(w)
    assert edits.rotate(w, 180) == edits.rotate_180(w)
    np.testing.assert_allclose(edits.rotate(edits.rotate(w, 20), 35).w1, edits.rotate(w, 55).w1, atol=1e-6)


def test_a_turned_snail_is_nearest_to_the_picture_turned_clockwise_by_that_angle():
    w = nca.load("snail-growing")
    adult, turned = nca.grow([w, edits.rotate(w, 30)], size=73, channels=4)[:, 0, 0]
    angles = range(0, 360, 15)
    pictures = np.array([ndimage.rotate(adult, -angle, reshape=False, order=1) for angle in angles])
    assert angles[nca.compare(turned, pictures)[0].argmax()] == 30


@pytest.mark.parametrize(
    ("mix", "tolerance"),
    [
        ([[0.2, 0.9, 0], [0.7, 0.1, 0.3], [0, -0.4, 1]], 1e-4),
        (np.outer([0.3, 0.59, 0.11], np.ones(3)), 1 / 255),
        (np.zeros((3, 3)), 1 / 255),
    ],
)
def test_any_mix_of_colours_grows_the_same_body_in_the_mixed_colours(mix, tolerance):
    w = nca.load("snail-growing")
    adult, mixed = nca.grow([w, edits.mix_colours(w, mix)])[:, 0, 0]
    np.testing.assert_allclose(mixed[..., :3], adult[..., :3] @ mix, atol=tolerance)
    np.testing.assert_allclose(mixed[..., 3:], adult[..., 3:], atol=2e-3)


def test_a_bad_angle_or_mix_is_refused():
    for edit, value in (edits.rotate, np.nan), (edits.mix_colours, np.eye(4)):
        with pytest.raises(WeightbookError, match="finite"):
            edit(random_weights(0), value)


def test_half_speed_halves_each_change():
    w, start = random_weights(0), scattered(0, 6, 6, density=1)
    start[..., 3] = 5
    full, half = nca.grow([w, edits.grow_half_speed(w)], 1, start=start)[:, 0, 0] - start
    assert np.abs(full).max() > 0.1
    np.testing.assert_allclose(half, full / 2, atol=1e-6)


def test_weights_cannot_be_changed_in_place():
    with pytest.raises(ValueError, match="read-only"):
        random_weights(0).w1[0, 0] = 1
