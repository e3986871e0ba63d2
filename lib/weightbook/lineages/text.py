"""The bytes that a population learns from, is selected on, and is finally scored on."""

import hashlib
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import data

WIKITEXT = tuple(f"wikitext-2/{split}.txt" for split in ("train", "valid", "test"))
MIN_BYTES, MAX_BYTES = 20_000, 64 * 2**20


@dataclass(frozen=True, eq=False)
class Corpus:
    train: np.ndarray  # uint8, like the other two
    valid: np.ndarray  # chooses parents
    test: np.ndarray  # chooses nothing

    @property
    def sha256(self) -> str:
        return hashlib.sha256(np.concatenate([self.train, self.valid, self.test]).data).hexdigest()

    def cut(self, size: int) -> "Corpus":
        """The start of each split, which is cheaper to hand to many short jobs."""
        return Corpus(self.train[:size], self.valid[: size // 8], self.test[: size // 8])

    @classmethod
    def of(cls, text: str, name: str = "The text") -> "Corpus":
        """The first 90% to train on, then 5% each for validation and test."""
        everything = np.frombuffer(text.encode(), np.uint8)
        if (size := len(everything)) < MIN_BYTES:
            raise WeightbookError(f"{name} has {size:,} bytes, and at least {MIN_BYTES:,} are needed.")
        return cls(*np.split(everything, [size * 18 // 20, size * 19 // 20]))


def wikitext() -> Corpus:
    """The tokenised WikiText-2 (Merity et al. 2016), in its own three splits."""
    return Corpus(*(np.fromfile(data.path(name), np.uint8) for name in WIKITEXT))


def python_topics() -> Corpus:
    """The English of Python's built-in help, which differs from one version of Python to the next."""
    from pydoc_data.topics import topics

    return Corpus.of("\n".join(topics[name] for name in sorted(topics)))


def read_text(path: str | Path) -> Corpus:
    """A UTF-8 file. How it was saved changes nothing: byte-order mark, line endings, form of accents."""
    try:
        text = files.read(path, MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise WeightbookError(
            f"{path} is not UTF-8 at byte {error.start:,}. Save it as UTF-8 text."
        ) from None
    if "\0" in text:
        raise WeightbookError(
            f"{path} holds zero bytes, as UTF-16 and binary files do. Save it as UTF-8 text."
        )
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    return Corpus.of(text.rstrip() + "\n", str(path))


def default_text(published: bool) -> tuple[Corpus, str]:
    """WikiText-2 or Python's help, and what to call it."""
    return (wikitext(), "WikiText-2") if published else (python_topics(), "Python's help topics")


def windows(tokens: np.ndarray, context: int, limit: int) -> np.ndarray:
    """Evenly spaced windows (N, context + 1) that predict at most `limit` tokens, and none of them twice."""
    if len(tokens) <= context:
        raise WeightbookError(f"A split of {len(tokens):,} tokens is too short for a context of {context:,}.")
    count = max(1, min(limit, len(tokens) - 1) // context)
    starts = np.arange(count) * ((len(tokens) - 1) // count)
    return tokens[starts[:, None] + np.arange(context + 1)].astype(np.int64)
