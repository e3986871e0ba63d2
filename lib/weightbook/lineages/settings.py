"""The parameters that notebooks 06 and 07 add to the common ones."""

from typing import Annotated

import numpy as np
from pydantic import Field

from weightbook.lineages.bookfiles import load_book
from weightbook.lineages.books import DIMENSIONS
from weightbook.workbook.errors import WeightbookError
from weightbook.workbook.settings import Settings


class Tournaments(Settings):
    TOURNAMENTS: Annotated[int, Field(ge=0, le=100)] = 0
    TEXT: str = ""


class Implants(Tournaments):
    BOOK: str = ""
    BOOK_NAME: str = ""

    def own_book(self) -> np.ndarray | None:
        book = load_book(self.BOOK, self.BOOK_NAME) if self.BOOK else None
        if book is not None and book.shape[1] != DIMENSIONS:
            raise WeightbookError(f"The book in {self.BOOK} has {book.shape[1]} columns. An implant needs 4.")
        return book
