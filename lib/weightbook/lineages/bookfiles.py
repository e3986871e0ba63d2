"""Books on disk: written as safetensors, and read from any file of arrays."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from weightbook.common import arrays, files
from weightbook.common.errors import WeightbookError
from weightbook.lineages.books import DIMENSIONS, unit_rows

MOST_BYTES = 64 * 2**20


def save_books(path: str | Path, books: Mapping[str, ArrayLike]) -> Path:
    """Write named books, with unit rows in float32, as one safetensors file."""
    tensors = {name: unit_rows(book, name).astype(np.float32, order="C") for name, book in books.items()}
    return files.write(path, safetensors.numpy.save(tensors))


def load_book(path: str | Path, name: str | None = None) -> np.ndarray:
    """The book (rows, 4) in a file, with unit rows. Where several arrays could be it, give its `name`."""
    with arrays.opened(path, MOST_BYTES) as tree:
        found = dict(arrays.leaves(tree))
    shaped = [key for key, array in found.items() if array.ndim == 2 and array.shape[1] == DIMENSIONS]
    choices = [name] if name else list(found) if len(found) == 1 else shaped
    if len(choices) != 1 or choices[0] not in found:
        listing = ", ".join(f"{key!r} {found[key].shape}" for key in (shaped or list(found))[:12])
        raise WeightbookError(
            f"Which array of {path} is the book? Give its name. It holds {listing or 'none'}."
        )
    book = found[choices[0]]
    if (shape := book.shape)[1:] != (DIMENSIONS,):
        hint = " Is it transposed?" if shape[:-1] == (DIMENSIONS,) else ""
        raise WeightbookError(f"The book in {path} has shape {shape}, not (rows, {DIMENSIONS}).{hint}")
    return unit_rows(book, f"The book in {path}")
