"""How far books, codebooks or embedding tables agree once they are aligned, and their consensus.

Every function takes arrays or torch tensors (K, D), and undoes any rotation or reflection. With `projective`,
rows' signs and lengths mean nothing, as in the article's books. With `match_rows`, rows may be in any order.
"""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from weightbook.common.errors import WeightbookError
from weightbook.lineages import procrustes
from weightbook.lineages.books import MAX_PAIRED_ROWS, same_shape, unit

LEVEL = 0.999  # of the test against chance
SAMPLE = 8192  # the rows of a larger table on which `consensus` makes that test


class ChanceWarning(UserWarning):
    """The inputs of a consensus agree no better than unrelated arrays would."""


class Agreement(float):
    """A mean cosine. Unrelated arrays get `chance` on average, and hardly ever more than `bound`."""

    chance: float
    bound: float

    @property
    def above_chance(self) -> bool:
        return self > self.bound

    def __repr__(self) -> str:
        return (
            f"{self:.3f} ({'chance is' if self.above_chance else 'no better than chance,'} {self.chance:.3f})"
        )


def _prepared(books: Iterable[ArrayLike], projective: bool, match_rows: bool = False) -> list[np.ndarray]:
    rows = same_shape(books)
    if (projective or match_rows) and len(rows[0]) > MAX_PAIRED_ROWS:
        raise WeightbookError(
            f"books[0] has {len(rows[0]):,} rows, and signs or order are found for at most "
            f"{MAX_PAIRED_ROWS:,}. For an embedding table whose rows correspond, use projective=False."
        )
    for number, book in enumerate(rows):
        if not (match_rows or (book.any(1) & rows[0].any(1)).any()):
            raise WeightbookError(f"books[{number}] uses none of the rows that books[0] uses.")
    return [unit(book) for book in rows] if projective else rows


def align(
    book: ArrayLike, target: ArrayLike, *, projective: bool = True, match_rows: bool = False
) -> np.ndarray:
    """`book`, moved to lie as near `target` as it can."""
    a, b = _prepared([book, target], projective, match_rows)
    return procrustes.fit(procrustes.reorder(a, b, projective) if match_rows else a, b, projective)


def mean_cosine(a: np.ndarray, b: np.ndarray, projective: bool = True) -> float:
    """Between the corresponding rows that both use, after alignment."""
    a = procrustes.fit(a, b, projective)
    products, *squares = (np.einsum("kd,kd->k", x, y) for x, y in ((a, b), (a, a), (b, b)))
    lengths = np.sqrt(squares).prod(0)
    return float((products[lengths > 0] / lengths[lengths > 0]).clip(-1, 1).mean())


def _agreement(a: np.ndarray, b: np.ndarray, projective: bool, match_rows: bool) -> Agreement:
    """Of arrays whose rows now correspond, whether they did at first or were matched.

    The unrelated array is `a` with its rows shuffled. Matching would undo that, so it then gets a Gaussian
    array with the mean and covariance of `a`. Either way, a direction that all rows share counts as chance.
    """
    rng, shared = np.random.default_rng(0), a.any(1) & b.any(1)
    a, b = (a, b) if shared.all() else (a[shared], b[shared])

    def unrelated() -> np.ndarray:
        if not match_rows:
            return a[rng.permutation(len(a))]
        rows = a.mean(0) + rng.standard_normal((len(a), len(a))) @ (a - a.mean(0)) / np.sqrt(len(a))
        return procrustes.reorder(unit(rows) if projective else rows, b, projective)

    # Large arrays vary little from one draw to the next, and Student's bound allows for having few draws.
    count = int(np.clip((2**20 // len(a) ** 2) if projective or match_rows else 2**22 // a.size, 4, 24))
    draws = np.array([mean_cosine(unrelated(), b, projective) for _ in range(count)])
    found = Agreement(mean_cosine(a, b, projective))
    found.chance = float(draws.mean())
    found.bound = (
        found.chance + float(stdtrit(count - 1, LEVEL) * draws.std(ddof=1) * np.sqrt(1 + 1 / count)) + 1e-9
    )
    return found


def agreement(
    book: ArrayLike, other: ArrayLike, *, projective: bool = True, match_rows: bool = False
) -> Agreement:
    """The mean cosine between corresponding rows after alignment: 1 for one shape in two disguises.

    Alignment alone makes unrelated arrays agree, the more so the fewer rows they have for each dimension.
    So read the result against its `.chance`, or ask whether it is `.above_chance`.
    """
    a, b = _prepared([book, other], projective, match_rows)
    return _agreement(procrustes.reorder(a, b, projective) if match_rows else a, b, projective, match_rows)


def gpa(books: Iterable[ArrayLike]) -> list[np.ndarray]:
    """Projective generalised Procrustes analysis: the books (N, K, D) as given, then after each round."""
    rows = _prepared(books, True)
    return [np.stack(rows), *procrustes.projective_rounds(rows)]


def consensus(books: Iterable[ArrayLike], *, projective: bool = True, match_rows: bool = False) -> np.ndarray:
    """The mean shape of `books`, in the frame and row order of the first; with unit rows if `projective`.

    Gives a `ChanceWarning` if any of them agrees with the first no better than chance.
    """
    first, *others = _prepared(books, projective, match_rows)
    if match_rows:
        others = [procrustes.reorder(book, first, projective) for book in others]
    for number, book in enumerate(others, 1):
        shared = np.flatnonzero(book.any(1) & first.any(1))
        some = shared[:: -(-len(shared) // max(SAMPLE, 4 * first.shape[1]))]
        if not (found := _agreement(book[some], first[some], projective, match_rows)).above_chance:
            hint = "" if match_rows else " If their rows are in different orders, use match_rows=True."
            warnings.warn(
                f"books[{number}] agrees with books[0] no better than chance ({found:.3f}, against "
                f"{found.chance:.3f} for unrelated arrays), so their consensus may mean nothing.{hint}",
                ChanceWarning,
                stacklevel=2,
            )
    return (procrustes.projective_mean if projective else procrustes.ordinary_mean)([first, *others])
