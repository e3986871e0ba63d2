"""The `.wbm` file, whose size follows from its counts alone. docs/formats.md gives the layout."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.memory.fast.links import MOST_LABELS

MAGIC, VERSION = b"WBM", 1
HEADER = struct.Struct("<3sBIIQHII")  # magic, version, budget, seed, episodes, labels, name bytes, links
FRAME = HEADER.size + 4  # with the checksum
LEAST_BUDGET, MOST_BUDGET = 512, 2**24
LONGEST_LABEL = 200  # bytes of UTF-8
END = b"\xff"  # ends a name, and is in no UTF-8 text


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


def slots(budget: int) -> int:
    """How many cues are told apart. Doubling it would cost a bit a link."""
    return min(max(4 * budget, 8192), 2**22)


def _splits(budget: int, labels: int) -> list[tuple[int, int]]:
    """For each Elias-Fano split of a link's key: its low bits, and the zeros among all the high parts."""
    keys = slots(budget) * labels
    return [(low, keys >> low) for low in range(keys.bit_length() + 1)]


def _widths(budget: int, labels: int, links: int) -> tuple[int, list[int]]:
    """The best split, and the bits of each section: recency, strengths, low parts, high parts."""
    low, zeros = min(_splits(budget, labels), key=lambda split: split[0] * links + split[1])
    return low, [labels * (labels - 1).bit_length(), 4 * links, low * links, links + zeros]


def capacity(budget: int, labels: int, name_bytes: int) -> int:
    """The most links that fit, whichever they are."""
    bits = 8 * (budget - FRAME - name_bytes) - labels * (labels - 1).bit_length()
    return max((bits - zeros) // (low + 5) for low, zeros in _splits(budget, labels))


def sizes(budget: int, labels: int, name_bytes: int, links: int) -> dict[str, int]:
    """The bytes of each part of a file."""
    _, widths = _widths(budget, labels, links)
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
    keys, (low, widths) = ordered >> 4, _widths(contents.budget, labels, links)
    high = np.zeros(widths[3], np.uint8)
    high[(keys >> low) + np.arange(links)] = 1
    bits = _bits(contents.recency, (labels - 1).bit_length()), _bits(ordered, 4), _bits(keys, low), high
    counts = contents.budget, contents.seed, contents.episodes, labels, len(names), links
    data = HEADER.pack(MAGIC, VERSION, *counts) + names.packed + names.plain
    data += np.packbits(np.concatenate(bits)).tobytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def decode(data: bytes, source: str) -> Contents:
    if not MAGIC.startswith(data[:3]):
        raise WeightbookError(f"{source} is not a Weightbook memory, or its first bytes are damaged.")
    if len(data) < FRAME or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise WeightbookError(f"{source} is damaged or truncated: its checksum is wrong.")
    if data[3] != VERSION:
        raise WeightbookError(f"{source} has format {data[3]}, which needs a later release of Weightbook.")
    try:
        return _parse(data)
    except (ValueError, zlib.error) as error:
        raise WeightbookError(f"{source} is damaged: {error}.") from None


def _parse(data: bytes) -> Contents:
    """Nothing is trusted, since the kernels do not check their indices."""
    _, _, budget, seed, episodes, count, name_bytes, links = HEADER.unpack_from(data)
    if not (
        LEAST_BUDGET <= budget <= MOST_BUDGET
        and count <= min(MOST_LABELS, episodes)
        and episodes < 2**56
        and name_bytes <= budget // 2
        and sum(sizes(budget, count, name_bytes, links).values()) == len(data) <= budget
    ):
        raise ValueError("its header does not fit its contents")
    stored, inflater = data[HEADER.size : HEADER.size + name_bytes], zlib.decompressobj(wbits=-15)
    text = inflater.decompress(stored, MOST_LABELS * (LONGEST_LABEL + 2)) + inflater.unused_data
    *labels, rest = (name.decode() for name in text.split(END))
    if rest or not inflater.eof or not len(labels) == len(set(labels)) == count:
        raise ValueError("its labels do not fit its header")

    low, widths = _widths(budget, count, links)
    bits = np.unpackbits(np.frombuffer(data[HEADER.size + name_bytes : -4], np.uint8))
    ranks, strengths, lows, highs, _ = np.split(bits, np.cumsum(widths))
    recency, ones = _values(ranks, count), np.flatnonzero(highs)
    if len(ones) != links or sorted(recency) != list(range(count)):
        raise ValueError("its links or recency do not fit its header")
    keys = (ones - np.arange(links)) << low | _values(lows, links)
    if (np.diff(keys, append=slots(budget) * count) <= 0).any():
        raise ValueError("its links are out of order")
    table = np.array([*np.divmod(keys, max(count, 1)), _values(strengths, links)])
    names = Names(stored.removesuffix(inflater.unused_data), inflater.unused_data)
    return Contents(budget, seed, episodes, labels, names, recency, table)
