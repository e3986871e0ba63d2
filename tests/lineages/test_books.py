import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

from weightbook import lineages
from weightbook.common.errors import WeightbookError
from weightbook.lineages import books, procrustes


def disguised(book, rng, noise=0.0):
    """Turned or reflected, with random row signs and lengths."""
    noisy = book + noise * rng.standard_normal(book.shape)
    scales = rng.choice([-1, 1], (len(book), 1)) * rng.uniform(0.1, 10, (len(book), 1))
    return scales * noisy @ ortho_group.rvs(book.shape[1], random_state=rng)


def test_planted_books_are_all_recovered():
    rng = np.random.default_rng(0)
    for _ in range(300):
        truth = books.random_book(rng)
        first, second = disguised(truth, rng), disguised(truth, rng)
        found = procrustes.projective_mean([first, second])
        assert ((found * first).sum(1) / np.linalg.norm(first, axis=1)).min() >= 0.9999


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.2])
def test_under_noise_consensus_is_as_good_as_knowing_the_disguises(noise):
    rng = np.random.default_rng(1)
    for _ in range(8):
        truth = books.random_book(rng)
        copies = [books.unit_rows(truth + noise * rng.standard_normal(truth.shape)) for _ in range(4)]
        found = lineages.consensus([copies[0], *(disguised(copy, rng) for copy in copies[1:])])
        assert books.drift(found, truth) < 1.25 * books.drift(np.mean(copies, 0), truth)
        assert books.drift(found, truth) < 0.7 * books.drift(copies[0], truth)


@given(st.integers(0, 2**32), st.integers(24, 90), st.integers(2, 6), st.integers(1, 4))
def test_consensus_has_unit_rows_and_ignores_disguises(seed, rows, dimensions, others):
    rng = np.random.default_rng(seed)
    truth = books.unit_rows(rng.standard_normal((rows, dimensions)))
    copies = [truth + 0.03 * rng.standard_normal(truth.shape) for _ in range(1 + others)]
    found = procrustes.projective_mean(copies)
    assert np.allclose(np.linalg.norm(found, axis=1), 1)
    assert np.allclose(
        found, procrustes.projective_mean([copies[0], *(disguised(c, rng) for c in copies[1:])]), atol=1e-5
    )


def test_a_book_is_its_own_consensus_at_any_scale():
    book = books.random_book(0)
    for scale in (1e-200, 1, 1e200):
        assert np.allclose(lineages.consensus([scale * book]), book)


def spoiled(value):
    book = books.random_book(1)
    book[5] = value
    return book


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((63, 4)), r"books\[1\] has shape \(63, 4\), but books\[0\]"),
        (np.zeros((64, 4)), r"books\[1\] holds only zeros"),
        (spoiled(np.nan), r"books\[1\] has a row that is not finite: row 5"),
        (spoiled(np.inf), r"books\[1\] has a row that is not finite"),
        (np.ones(4), r"books\[1\] has shape \(4,\)"),
        (np.ones((2, 5000)), "4,096 columns"),
        (torch.ones(1, 1).expand(2**30, 4), "67,108,864 numbers"),
        (torch.ones(64, 4, dtype=torch.cfloat), "real numbers"),
        (np.ones((64, 4), complex), "real numbers"),
        ([[1, 2], [3]], r"books\[1\] is not an array"),
    ],
)
def test_bad_books_are_refused_by_name(bad, message):
    with pytest.raises(WeightbookError, match=message):
        lineages.consensus([books.random_book(0), bad])


def test_no_books():
    with pytest.raises(WeightbookError, match="no books"):
        lineages.consensus([])


def test_drift_is_the_planted_angle_whatever_the_signs():
    book, c, s = books.random_book(0), np.cos(0.3), np.sin(0.3)
    turn = np.kron(np.eye(2), [[c, s], [-s, c]])  # moves every vector by the same angle
    assert books.drift(-book @ turn, book) == pytest.approx(0.3)


def test_spread_of_a_large_random_book_is_the_uniform_value():
    assert books.spread(books.random_book(0, 1500)) == pytest.approx(books.UNIFORM_SPREAD, abs=2e-3)
    assert books.spread(np.eye(4)) == pytest.approx(np.pi / 2)
