import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from organisms import random_weights, scattered
from weightbook import nca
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


def test_half_speed_halves_each_change():
    w, start = random_weights(0), scattered(0, 6, 6, density=1)
    start[..., 3] = 5
    full, half = nca.grow([w, edits.grow_half_speed(w)], 1, start=start)[:, 0, 0] - start
    assert np.abs(full).max() > 0.1
    np.testing.assert_allclose(half, full / 2, atol=1e-6)


def test_weights_cannot_be_changed_in_place():
    with pytest.raises(ValueError, match="read-only"):
        random_weights(0).w1[0, 0] = 1
