"""Books: arrays (K, D) with a row for each code. A row of zeros is an unused code, and is left out.

The article's books are projective: a row and its negative are the same point, and its length means nothing.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from weightbook.common.errors import WeightbookError

ROWS, DIMENSIONS = 64, 4
MAX_NUMBERS, MAX_COLUMNS = 2**26, 4096
MAX_PAIRED_ROWS = 2048  # wherever every pair of rows is compared
UNIFORM_SPREAD = np.pi / 4 + 1 / np.pi  # the mean angle between two random lines in four dimensions


def checked(book: Any, name: str = "The book") -> np.ndarray:
    """An array or a torch tensor in float64, or an error that says what is wrong with `name`."""
    try:
        rows = book if hasattr(book, "detach") else np.asarray(book)
        if len(shape := tuple(rows.shape)) != 2 or 0 in shape:
            raise WeightbookError(f"{name} has shape {shape}. A book is (rows, dimensions).")
        if shape[0] * shape[1] > MAX_NUMBERS or shape[1] > MAX_COLUMNS:
            raise WeightbookError(
                f"{name} has shape {shape}. The limits are {MAX_COLUMNS:,} columns "
                f"and {MAX_NUMBERS:,} numbers."
            )
        if not isinstance(rows, np.ndarray):
            rows = rows.detach().cpu()
            rows = (rows.double() if rows.is_floating_point() else rows).numpy()
    except WeightbookError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise WeightbookError(f"{name} is not an array of numbers: {error}") from None
    if rows.dtype.kind not in "fiu":
        raise WeightbookError(f"{name} must hold real numbers, not {rows.dtype}.")
    if not (finite := np.isfinite(rows).all(1)).all():
        raise WeightbookError(f"{name} has a row that is not finite: row {finite.argmin()}.")
    if not rows.any():
        raise WeightbookError(f"{name} holds only zeros.")
    return rows.astype(np.float64, copy=False)


def same_shape(books: Iterable[ArrayLike]) -> list[np.ndarray]:
    rows = [checked(book, f"books[{number}]") for number, book in enumerate(books)]
    if not rows:
        raise WeightbookError("There are no books. Give at least one.")
    for number, book in enumerate(rows):
        if book.shape != rows[0].shape:
            raise WeightbookError(
                f"books[{number}] has shape {book.shape}, but books[0] has {rows[0].shape}."
            )
    return rows


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows at length one, but for the unused."""
    largest = np.abs(rows).max(1, keepdims=True)
    rows = rows / np.where(largest, largest, 1)  # so that squaring neither overflows nor vanishes
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)


def unit_rows(book: ArrayLike, name: str = "The book") -> np.ndarray:
    return unit(checked(book, name))


def used_rows(book: ArrayLike, name: str = "The book") -> np.ndarray:
    """The rows in use, at length one: a book as a head reads it."""
    rows = checked(book, name)
    if len(rows := rows[rows.any(1)]) > MAX_PAIRED_ROWS:
        raise WeightbookError(f"{name} uses {len(rows):,} rows, and the limit is {MAX_PAIRED_ROWS:,}.")
    return unit(rows)


def random_book(seed: int | np.random.Generator, rows: int = ROWS) -> np.ndarray:
    return unit_rows(np.random.default_rng(seed).standard_normal((rows, DIMENSIONS)))


def cosines(book: ArrayLike, other: ArrayLike) -> np.ndarray:
    """|cos| between the corresponding rows that both use, as the books stand."""
    a, b = map(unit, same_shape([book, other]))
    return np.abs(np.einsum("kd,kd->k", a, b))[a.any(1) & b.any(1)].clip(max=1)


def drift(book: ArrayLike, start: ArrayLike) -> float:
    """The mean angle between corresponding rows, in radians."""
    return float(np.arccos(cosines(book, start)).mean())


def spread(book: ArrayLike) -> float:
    """The mean angle between the lines of two different rows. Compare it with `UNIFORM_SPREAD`."""
    rows = used_rows(book)
    return float(np.arccos(np.abs(rows @ rows.T).clip(max=1))[np.triu_indices(len(rows), 1)].mean())
