"""Writing a `.wbm` file, whose size follows from its counts alone, and reading its links as arrays.

`reader.py` defines the layout.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.memory import reader
from weightbook.memory.reader import END, FRAME, MAX_LABELS


@dataclass(frozen=True)
class Names:
    """Label names as stored: most compressed, the newest plain, so that adding one is cheap."""

    packed: bytes
    plain: bytes = b""

    @classmethod
    def of(cls, labels: list[str]) -> "Names":
        return cls(zlib.compress(b"".join(label.encode() + END for label in labels), 9, wbits=-15))

    def plus(self, label: str) -> "Names":
        return Names(self.packed, self.plain + label.encode() + END)

    def __len__(self) -> int:
        return len(self.packed) + len(self.plain)


@dataclass(frozen=True)
class Contents:
    budget: int
    seed: int
    episodes: int
    labels: list[str]
    names: Names  # kept as read, because another zlib might pack the same labels less tightly
    recency: np.ndarray  # (labels,) 0 for the label corrected longest ago
    links: np.ndarray  # (3, links): cue, label, strength


def least_budget(labels: Iterable[str]) -> int:
    """The fewest bytes in which `learn` keeps all these labels."""
    distinct = sorted(set(labels))
    return _least_budget(len(distinct), Names.of(distinct))


def _least_budget(labels: int, names: Names) -> int:
    """Names and recency may take half of a file."""
    return max(2 * (len(names) + labels * (labels - 1).bit_length() // 8), reader.MIN_BUDGET)


def holds(budget: int, labels: int, names: Names) -> bool:
    return labels <= MAX_LABELS and _least_budget(labels, names) <= budget


def fit(budget: int, labels: list[str]) -> bool:
    """Whether it holds these labels once they are sorted, which packs them best."""
    return len(labels) <= MAX_LABELS and least_budget(labels) <= budget


def capacity(budget: int, labels: int, name_bytes: int) -> int:
    """The most links that fit, whichever they are."""
    bits = 8 * (budget - FRAME - name_bytes) - labels * (labels - 1).bit_length()
    return max((bits - zeros) // (low + 5) for low, zeros in reader.splits(budget, labels))


def sizes(budget: int, labels: int, name_bytes: int, links: int) -> dict[str, int]:
    """The bytes of each part of a file."""
    _, widths = reader.layout(budget, labels, links)
    recency, strengths, body = widths[0] // 8, widths[1] // 8, -(-sum(widths) // 8)
    return {
        "header and checksum": FRAME,
        "label names and recency": name_bytes + recency,
        "link addresses": body - recency - strengths,
        "link strengths": strengths,
    }


def _bits(values: np.ndarray, width: int) -> np.ndarray:
    return np.array([(values >> bit & 1).astype(np.uint8) for bit in range(width)], np.uint8).ravel()


def _values(bits: np.ndarray, count: int) -> np.ndarray:
    planes = bits.reshape(len(bits) // max(count, 1), count)
    return sum((plane.astype(np.int64) << bit for bit, plane in enumerate(planes)), np.zeros(count, np.int64))


def encode(contents: Contents) -> bytes:
    cue, label, strength = contents.links
    labels, links, names = len(contents.labels), len(cue), contents.names
    ordered = np.sort((cue * labels + label) << 4 | strength)
    keys, (low, widths) = ordered >> 4, reader.layout(contents.budget, labels, links)
    high = np.zeros(widths[3], np.uint8)
    high[(keys >> low) + np.arange(links)] = 1
    bits = _bits(contents.recency, (labels - 1).bit_length()), _bits(ordered, 4), _bits(keys, low), high
    counts = contents.budget, contents.seed, contents.episodes, labels, len(names), links
    data = reader.HEADER.pack(reader.MAGIC, reader.VERSION, *counts) + names.packed + names.plain
    data += np.packbits(np.concatenate(bits)).tobytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def decode(data: bytes, source: str) -> Contents:
    try:
        return _unpack(reader.sections(data))
    except ValueError as error:
        raise WeightbookError(f"Cannot open {source}: {error}.") from None


def _unpack(file: reader.Sections) -> Contents:
    """`reader.from_bytes` on arrays. Nothing is trusted, since the kernels do not check their indices."""
    count = len(file.labels)
    low, widths = reader.layout(file.budget, count, file.links)
    bits = np.unpackbits(np.frombuffer(file.bits, np.uint8))
    ranks, strengths, lows, highs, _ = np.split(bits, np.cumsum(widths))
    recency, ones = _values(ranks, count), np.flatnonzero(highs)
    reader.require(len(ones) == file.links and sorted(recency) == list(range(count)), "links or recency")
    keys = (ones - np.arange(file.links)) << low | _values(lows, file.links)
    reader.require((np.diff(keys, append=reader.hashing(file.budget, 0).slots * count) > 0).all(), "links")
    links = np.array([*np.divmod(keys, max(count, 1)), _values(strengths, file.links)])
    names = Names(file.packed_names, file.plain_names)
    return Contents(file.budget, file.seed, file.episodes, file.labels, names, recency, links)
