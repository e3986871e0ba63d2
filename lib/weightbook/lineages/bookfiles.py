"""Books on disk: written as safetensors, and read from any file of arrays."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from weightbook.common import arrays, files
from weightbook.common.errors import WeightbookError
from weightbook.lineages.books import checked, unit_rows

MAX_BYTES = 128 * 2**20
# A name that says "book": `head.book`, `codebook.weight`, or vector-quantize-pytorch's `_codebook.embed`.
NAMED = re.compile(r"book(\.weight|\.embed)?$", re.IGNORECASE)


def save_books(path: str | Path, books: Mapping[str, ArrayLike]) -> Path:
    """Write named books, with unit rows in float32, as one safetensors file."""
    tensors = {name: unit_rows(book, name).astype(np.float32, order="C") for name, book in books.items()}
    return files.write(path, safetensors.numpy.save(tensors))


def _choose(path: str | Path, found: Mapping[str, np.ndarray], name: str | None, width: int | None) -> str:
    """The array asked for; else the only one named as a book; else the only one that could be a book."""
    matrices = [key for key, array in found.items() if array.ndim >= 2]
    named = [key for key in matrices if NAMED.search(key)]
    shaped = [key for key in matrices if width is None or width in found[key].shape[-2:]]
    choices = [name] if name else named or shaped or list(found)
    if len(choices) != 1 or choices[0] not in found:
        if not matrices:
            raise WeightbookError(f"{path} holds no table of numbers whose rows all have one length.")
        listed = choices if len(choices) > 1 else matrices
        listing = ", ".join(f"{key!r} {found[key].shape}" for key in listed[:12])
        raise WeightbookError(f"Which array of {path} is the book? Give its name. It holds {listing}.")
    return choices[0]


def load_book(
    path: str | Path, name: str | None = None, *, width: int | None = None, unit: bool = True
) -> np.ndarray:
    """The book (rows, width) in a file. Where several arrays could be it, give its `name`.

    Given its `width`, a transposed book is put right. Rows get length one unless `unit` is false.
    """
    with arrays.opened(path, MAX_BYTES) as tree:
        found = dict(arrays.leaves(tree))
    book, label = found[_choose(path, found, name, width)], f"The book in {path}"
    if book.ndim == 3 and len(book) == 1:  # a quantiser with one head
        book = book[0]
    if book.ndim == 2 and book.shape[1] != width:
        rows, columns = book.shape
        if rows == width:
            book = book.T
        elif width:
            raise WeightbookError(f"{label} has shape {book.shape}, not (rows, {width}).")
        elif rows < columns:
            raise WeightbookError(
                f"{label} has {rows:,} rows of {columns:,}. Give width={rows} if it is transposed, "
                f"and width={columns} if not."
            )
    return unit_rows(book, label) if unit else checked(book, label)
