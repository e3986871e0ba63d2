"""Books as shapes in projective space: a row and its negative are the same point.

A book is an array (K, D). Consensus finds the mean shape of several books whose rows correspond, whatever
rotation, reflection and row signs each one has picked up.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh, orthogonal_procrustes

from weightbook.common.errors import WeightbookError

ROWS, DIMENSIONS = 64, 4
MOST_ROWS = 2048  # `spread` compares every pair of rows
UNIFORM_SPREAD = np.pi / 4 + 1 / np.pi  # the mean angle between two random lines in four dimensions


def unit_rows(book: ArrayLike, name: str = "The book") -> np.ndarray:
    """`book` in float64 with rows of length one, or an error that says what is wrong with `name`."""
    try:
        rows = np.asarray(book)
    except (ValueError, TypeError, RuntimeError) as error:
        raise WeightbookError(f"{name} is not an array of numbers: {error}") from None
    if rows.dtype.kind not in "fiu":
        raise WeightbookError(f"{name} must hold real numbers, not {rows.dtype}.")
    if rows.ndim != 2 or not 0 < min(rows.shape) <= max(rows.shape) <= MOST_ROWS:
        raise WeightbookError(
            f"{name} has shape {rows.shape}. A book is (rows, dimensions), each from 1 to {MOST_ROWS:,}."
        )
    rows = rows.astype(np.float64)
    largest = np.abs(rows).max(1, keepdims=True)
    for fault, where in (("is not finite", ~np.isfinite(largest)), ("is zero", largest == 0)):
        if where.any():
            raise WeightbookError(f"{name} has a row that {fault}: row {where.argmax()}.")
    rows /= largest  # so that squaring neither overflows nor vanishes
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _matched(books: Iterable[ArrayLike]) -> list[np.ndarray]:
    rows = [unit_rows(book, f"books[{number}]") for number, book in enumerate(books)]
    if not rows:
        raise WeightbookError("There are no books. Give at least one.")
    for number, book in enumerate(rows):
        if book.shape != rows[0].shape:
            raise WeightbookError(
                f"books[{number}] has shape {book.shape}, but books[0] has {rows[0].shape}."
            )
    return rows


def random_book(seed: int | np.random.Generator, rows: int = ROWS) -> np.ndarray:
    return unit_rows(np.random.default_rng(seed).standard_normal((rows, DIMENSIONS)))


def cosines(book: ArrayLike, other: ArrayLike) -> np.ndarray:
    """|cos| between corresponding rows, as the books stand: (K,)."""
    return np.abs(np.einsum("kd,kd->k", *_matched([book, other]))).clip(max=1)


def drift(book: ArrayLike, start: ArrayLike) -> float:
    """The mean angle between corresponding rows, in radians."""
    return float(np.arccos(cosines(book, start)).mean())


def spread(book: ArrayLike) -> float:
    """The mean angle between the lines of two different rows. Compare it with `UNIFORM_SPREAD`."""
    rows = unit_rows(book)
    return float(np.arccos(np.abs(rows @ rows.T).clip(max=1))[np.triu_indices(len(rows), 1)].mean())


def procrustes(book: np.ndarray, target: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """From a guess at the row signs, alternate the best rotation with the best signs until they settle."""
    for _ in range(100):
        turned = book @ orthogonal_procrustes(signs[:, None] * book, target)[0]
        guess, signs = signs, np.where((turned * target).sum(1) < 0, -1, 1)
        if (signs == guess).all():
            break
    return signs[:, None] * turned


def _top_eigenvector(matrix: np.ndarray) -> np.ndarray:
    return eigh(matrix, subset_by_index=[len(matrix) - 1] * 2)[1][:, 0]


def align(book: ArrayLike, target: ArrayLike) -> np.ndarray:
    """`book`, turned and with rows flipped to lie as near `target` as it can.

    If B = S·A·R, then (AAᵀ) ∘ (BBᵀ) = S·(AAᵀ)∘²·S. The middle matrix has no negative entry, so the top
    eigenvector carries the signs S, whatever the rotation R.
    """
    a, b = _matched([book, target])
    if a.shape[1] ** 2 < len(a):  # that matrix is P·Pᵀ for the rows' outer products P, and Pᵀ·P is smaller
        outer = (a[:, :, None] * b[:, None]).reshape(len(a), -1)
        top = outer @ _top_eigenvector(outer.T @ outer)
    else:
        top = _top_eigenvector((a @ a.T) * (b @ b.T))
    return procrustes(a, b, np.where(top < 0, -1, 1))


def agreement(book: ArrayLike, other: ArrayLike) -> float:
    """Mean |cos| between corresponding rows after alignment: 1 for one shape, about 0.5 for strangers."""
    return float(cosines(align(book, other), other).mean())


def gpa(books: Iterable[ArrayLike]) -> list[np.ndarray]:
    """Generalised Procrustes analysis: the books (N, K, D) as given, then after each round of alignment."""
    rounds = [np.stack(_matched(books))]
    mean = rounds[0][0]
    for _ in range(100):
        rounds.append(np.stack([align(book, mean) for book in rounds[0]]))
        last, mean = mean, unit_rows(rounds[-1].mean(0))
        if np.abs(mean - last).max() < 1e-6:
            break
    return rounds


def consensus(books: Iterable[ArrayLike]) -> np.ndarray:
    """The mean shape of `books` (each K, D), with unit rows, in the frame and signs of the first."""
    rounds = gpa(books)
    return align(rounds[-1].mean(0), rounds[0][0])
