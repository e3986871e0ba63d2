"""Books on disk: written as safetensors, and read from that, `.npy` or `.pt`."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import ArrayLike

from weightbook.lineages.books import DIMENSIONS, unit_rows
from weightbook.workbook import files
from weightbook.workbook.errors import WeightbookError

MOST_BYTES = 64 * 2**20


def save_books(path: str | Path, books: Mapping[str, ArrayLike]) -> Path:
    """Write named books, with unit rows in float32, as one safetensors file."""
    tensors = {name: unit_rows(book, name).astype(np.float32, order="C") for name, book in books.items()}
    return files.write(path, safetensors.numpy.save(tensors))


def _torch_file(content: bytes) -> Any:
    if zipfile.is_zipfile(io.BytesIO(content)):
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MOST_BYTES:
            raise ValueError("it unpacks to more than the limit")
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)  # runs no code


READERS = {
    ".safetensors": safetensors.torch.load,
    ".npy": lambda content: np.load(io.BytesIO(content), allow_pickle=False),
    ".pt": _torch_file,
    ".pth": _torch_file,
}


def _arrays(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every array in a nest of dictionaries, under its dotted name."""
    if isinstance(value, Mapping) and len(path) < 8:
        for key, part in value.items():
            yield from _arrays(part, (*path, str(key)))
    elif isinstance(value, torch.Tensor | np.ndarray):
        yield ".".join(path), value


def load_book(path: str | Path, name: str | None = None) -> np.ndarray:
    """The book (rows, 4) in a file, with unit rows. Where several arrays could be it, give its `name`."""
    suffix = Path(path).suffix.lower()
    if suffix not in READERS:
        raise WeightbookError(f"{path} is not a book file. Its name must end in {', '.join(READERS)}.")
    content = files.read(path, MOST_BYTES)
    try:
        found = dict(_arrays(READERS[suffix](content)))
    except Exception as error:  # each of the three libraries has its own family of errors
        raise WeightbookError(
            f"{path} is damaged, or is not a {suffix} file of plain arrays. Pickled objects are never "
            "loaded: save the tensor itself, or a state_dict."
        ) from error
    shaped = [key for key, array in found.items() if array.ndim == 2 and array.shape[1] == DIMENSIONS]
    choices = [name] if name else list(found) if len(found) == 1 else shaped
    if len(choices) != 1 or choices[0] not in found:
        listing = ", ".join(f"{key!r} {tuple(found[key].shape)}" for key in (shaped or list(found))[:12])
        raise WeightbookError(
            f"Which array of {path} is the book? Give its name. It holds {listing or 'none'}."
        )
    book = found[choices[0]]
    if isinstance(book, torch.Tensor) and book.is_floating_point() and book.numel() <= MOST_BYTES:
        book = book.detach().double()  # numpy has no bfloat16
    if (shape := tuple(book.shape))[1:] != (DIMENSIONS,):
        hint = " Is it transposed?" if shape[:-1] == (DIMENSIONS,) else ""
        raise WeightbookError(f"The book in {path} has shape {shape}, not (rows, {DIMENSIONS}).{hint}")
    return unit_rows(book, f"The book in {path}")
