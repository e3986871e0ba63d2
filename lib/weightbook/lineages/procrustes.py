"""Procrustes analysis: the rotation, row signs and row order that bring one array (K, D) nearest another.

A rotation may also reflect. Arrays here are float64 and already checked, by `alignment.py`.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from weightbook.lineages.books import unit

MAX_ROUNDS = 100


def rotation(cross: np.ndarray) -> np.ndarray:
    """The orthogonal R that brings A·R nearest B, from Aᵀ·B."""
    left, _, right = np.linalg.svd(cross)
    return left @ right


def alternate(book: np.ndarray, target: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """From a guess at the row signs (K, 1), alternate the best rotation and signs until those settle."""
    for _ in range(MAX_ROUNDS):
        turned = book @ rotation((signs * book).T @ target)
        guess, signs = signs, np.where((turned * target).sum(1, keepdims=True) < 0, -1, 1)
        if (signs == guess).all():
            break
    return signs


def _top_eigenvector(matrix: np.ndarray) -> np.ndarray:
    return eigh(matrix, subset_by_index=[len(matrix) - 1] * 2)[1][:, 0]


def best_signs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The row signs (K, 1) with which `a` can be turned nearest `b`.

    If B = S·A·R, then (AAᵀ) ∘ (BBᵀ) = S·(AAᵀ)∘²·S. The middle matrix has no negative entry, so the top
    eigenvector carries the signs S, whatever the rotation R.
    """
    if a.shape[1] ** 2 < len(a):  # that matrix is P·Pᵀ for the rows' outer products P, and Pᵀ·P is smaller
        outer = (a[:, :, None] * b[:, None]).reshape(len(a), -1)
        top = outer @ _top_eigenvector(outer.T @ outer)
    else:
        top = _top_eigenvector((a @ a.T) * (b @ b.T))
    return alternate(a, b, np.where(top < 0, -1, 1)[:, None])


def fit(a: np.ndarray, b: np.ndarray, projective: bool) -> np.ndarray:
    """`a` turned, and if `projective` with rows flipped, to lie as near `b` as it can."""
    a = best_signs(a, b) * a if projective else a
    return a @ rotation(a.T @ b)


def projective_rounds(books: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Generalised Procrustes analysis of unit rows: the books (N, K, D) after each fit to their mean."""
    mean = books[0]
    for _ in range(MAX_ROUNDS):
        yield (fitted := np.stack([fit(book, mean, True) for book in books]))
        last, mean = mean, unit(fitted.mean(0))
        if np.abs(mean - last).max() < 1e-6:
            break


def projective_mean(books: Sequence[np.ndarray]) -> np.ndarray:
    """The mean shape, with unit rows, in the frame and signs of the first book."""
    books = [unit(np.asarray(book, float)) for book in books]
    for fitted in projective_rounds(books):
        mean = fitted.mean(0)
    return fit(unit(mean), books[0], True)


def ordinary_mean(tables: Sequence[np.ndarray]) -> np.ndarray:
    """The mean shape with signs and lengths kept, in the frame of the first table.

    Each row is the mean over the tables that use it. Each table is turned in turn towards all the others
    (Ten Berge 1977), which needs only their D × D cross products, so the rounds cost the same for any K.
    """
    count, share = len(tables), 1 / np.sum([table.any(1) for table in tables], 0).clip(min=1)[:, None]
    cross = {}
    for i in range(count - 1):
        weighted = share * tables[i]
        for j in range(i + 1, count):
            cross[i, j] = weighted.T @ tables[j]
            cross[j, i] = cross[i, j].T
    turns = [np.eye(tables[0].shape[1]), *(rotation(cross[j, 0]) for j in range(1, count))]
    closeness = -np.inf
    for _ in range(MAX_ROUNDS if count > 2 else 0):
        for i in range(count):
            turns[i] = rotation(np.sum([cross[i, j] @ turns[j] for j in range(count) if j != i], 0))
        pairs = itertools.combinations(range(count), 2)
        last, closeness = closeness, sum(np.vdot(turns[i], cross[i, j] @ turns[j]) for i, j in pairs)
        if closeness - last <= 1e-10 * abs(closeness):
            break
    mean = tables[0] @ turns[0]
    for table, turn in zip(tables[1:], turns[1:], strict=True):
        mean += table @ turn
    mean *= share
    return fit(mean, tables[0], False)


def _profiles(rows: np.ndarray, projective: bool) -> np.ndarray:
    """What no rotation or order changes about a row: its length, and its sorted products with all rows."""
    gram = rows @ rows.T
    ordered = np.sort(np.abs(gram) if projective else gram, axis=1)
    return np.column_stack(
        [ordered[:, np.linspace(0, len(rows) - 1, 128).round().astype(int)], gram.diagonal()]
    )


def reorder(book: np.ndarray, target: np.ndarray, projective: bool) -> np.ndarray:
    """`book` with its rows in the order of their partners in `target`; zero where a row of that has none.

    Rows are first paired by their profiles. Then the best rotation and the best assignment alternate. That
    can get stuck, so it starts from the surest few pairs, from more, and from all; the closest fit is kept.
    """
    places = np.flatnonzero(target.any(1))
    a, b = book[book.any(1)], target[places]
    distances = cdist(_profiles(a, projective), _profiles(b, projective), "sqeuclidean")
    ours, theirs = linear_sum_assignment(distances)
    rival = np.sort(distances[ours], axis=1)[:, :2].max(1)  # the second nearest
    surest = np.argsort(distances[ours, theirs] / rival.clip(min=1e-300), kind="stable")

    squares = (a * a).sum(1)[:, None] + (b * b).sum(1)

    def refine(i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From some pairs, the squared distances of all pairs, and the rows of `a` and `b` in them."""
        signs, total = best_signs(a[i], b[j]) if projective else 1, np.inf
        for _ in range(MAX_ROUNDS):
            products = a @ rotation((signs * a[i]).T @ b[j]) @ b.T
            apart = squares - 2 * (np.abs(products) if projective else products)
            i, j = linear_sum_assignment(apart)
            signs = np.sign(products[i, j])[:, None] if projective else 1
            last, total = total, apart[i, j].sum()
            if last - total <= 1e-2 * abs(total):
                break
        return apart[i, j], i, j

    sizes = sorted({min(len(ours), max(2 * a.shape[1], len(ours) // part)) for part in (8, 3, 1)})
    apart, i, j = min(
        (refine(ours[surest[:n]], theirs[surest[:n]]) for n in sizes), key=lambda fit: fit[0].sum()
    )
    # Where both have unused rows, that many pairs may be of two rows whose true partners are unused.
    doubtful = np.argsort(-apart)[: len(book) - max(len(a), len(b))]
    false = doubtful[apart[doubtful] > 25 * np.median(apart) + 1e-9 * squares.mean()]
    ordered = np.zeros_like(target)
    ordered[places[np.delete(j, false)]] = a[np.delete(i, false)]
    return ordered
