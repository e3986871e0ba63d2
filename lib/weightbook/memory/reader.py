"""Answer from a `.wbm` memory with the standard library alone. Copy this one file wherever it is needed.

    memory = reader.load("m.wbm")
    memory.predict("my card has not come")

    python reader.py m.wbm < texts.txt      # a label for each line

It is also the definition of the file, of hashing and of scoring: the rest of Weightbook takes its constants
from here, and its kernels are tested against these functions. docs/formats.md says the same in words.
"""

import math
import struct
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# From text to cues

GAP, LETTER, SOLO, SILENT = range(4)  # a SOLO character is a word by itself; a SILENT one is skipped
# Unassigned counts as a symbol, so that a new emoji reads the same before and after Python learns of it.
KINDS = {"L": LETTER, "M": LETTER, "N": LETTER, "S": SOLO, "Cn": SOLO, "Sk": GAP, "Cf": SILENT}
# Thai and Lao, Myanmar, Khmer, kana and Han, Hangul: spaces do not mark their words, or not their stems.
UNSPACED = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0xA000), (0xAC00, 0xD7B0))
ALL_SOLO = 0x20000  # from here on, code points are Han or unassigned
STEM = 4  # letters
PAIRS_FROM = 48_000  # bytes; in a smaller budget, pairs of words crowd out more than they add
MAX_TEXT = 20_000  # characters


class Hashing(NamedTuple):
    seed: int
    slots: int  # how many cues are told apart; doubling it would cost a bit a link
    pairs: bool  # whether neighbouring words make a cue


def hashing(budget: int, seed: int) -> Hashing:
    return Hashing(seed, min(max(4 * budget, 8192), 2**22), budget >= PAIRS_FROM)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def kind(code: int) -> int:
    if code >= ALL_SOLO:
        return SOLO
    if code == 0x200B:  # zero-width space
        return GAP
    if 0xFE00 <= code < 0xFE10:  # variation selectors
        return SILENT
    category = unicodedata.category(chr(code))
    found = KINDS.get(category, KINDS.get(category[0], GAP))
    return SOLO if found == LETTER and any(first <= code < end for first, end in UNSPACED) else found


def words(folded: str) -> Iterator[str]:
    word = ""
    for character in folded + " ":
        own = kind(ord(character))
        if own == LETTER:
            word += character
        elif own != SILENT:
            yield from filter(None, [word, character if own == SOLO else ""])
            word = ""


def mix(state: int, code: int) -> int:
    """A step of a 32-bit hash. The product stays below 2**63."""
    state = ((state ^ code) * 0x5BD1E995 + 1) & 0xFFFFFFFF
    return state ^ (state >> 15)


def cues(text: str, how: Hashing) -> list[tuple[str, int]]:
    """Each word, its stem, and its pair with the word before: as it reads, and as a number below `slots`."""

    def digest(letters: str) -> int:
        state = how.seed
        for letter in letters:
            state = mix(state, ord(letter))
        return state

    folded, found, before = fold(text), [], ""
    for word in words(folded):
        found.append((word, digest(word)))
        if len(word) > STEM:
            found.append((word[:STEM] + "-", digest(word[:STEM])))
        if before and (how.pairs or kind(ord(before[0])) == kind(ord(word[0])) == SOLO):
            found.append((f"{before} {word}", mix(digest(before + " "), digest(word))))
        before = word
    if folded and not found:  # no words, as in "???": the text is its own cue
        found.append((folded, digest(folded)))
    return [(name, mix(state, 0) * how.slots >> 32) for name, state in found]


# From cues to an answer. Every sum is of integers, so it is the same on every machine.

MAX_LABELS, MAX_STRENGTH = 4096, 15
VOTE = tuple(round(256 * (strength / MAX_STRENGTH) ** 0.6) for strength in range(MAX_STRENGTH + 1))
RARITY = tuple(round(256 * max(links, 1) ** -0.3) for links in range(MAX_LABELS + 1))  # by a cue's links
FULL_VOTE = VOTE[-1] * RARITY[1]
SHARPNESS = 88  # sixteenths of a nat in a full vote
ODDS = tuple(int(4096 * math.exp(-gap / 16)) for gap in range(135))  # by sixteenths of a nat; ends in 0
UNSEEN = 32  # imagined labels that score 0, so that a weak answer is unsure even among few real ones

Rows = Mapping[int, Mapping[int, int]]  # rows[cue][label] = strength


def votes(rows: Rows, cue: int) -> dict[int, int]:
    row = rows.get(cue, {})
    return {label: RARITY[len(row)] * VOTE[strength] for label, strength in row.items()}


def weigh(rows: Rows, found: Iterable[int], recency: Sequence[int]) -> tuple[int, list[int], int]:
    """The best label (-1 if none has a vote), each label's odds, and the total odds."""
    scores = [0] * len(recency)
    for cue in found:
        for label, vote in votes(rows, cue).items():
            scores[label] += vote
    top = max(scores, default=0)
    best = max(range(len(scores)), key=lambda n: (scores[n], recency[n], n)) if top else -1
    *odds, unseen = (
        ODDS[min((top - score) * SHARPNESS // FULL_VOTE, len(ODDS) - 1)] for score in [*scores, 0]
    )
    return best, odds, sum(odds) + UNSEEN * unseen


class Explanation(NamedTuple):
    """A label's score for a text, and the words that gave it, weightiest first. `word-` is a stem."""

    label: str
    score: float
    votes: dict[str, float]  # from 0 to 1 each time that the word occurs


class Memory:
    """A memory that answers, and does not learn."""

    def __init__(self, how: Hashing, labels: list[str], recency: Sequence[int], rows: Rows) -> None:
        self.hashing, self.labels, self.recency, self.rows = how, labels, recency, rows

    def answer(self, text: str) -> tuple[str | None, float]:
        """The best label, or None if no word points to one, and a confidence in it from 0 to 1."""
        best, _, total = weigh(self.rows, (cue for _, cue in self._cues(text)), self.recency)
        return (self.labels[best], ODDS[0] / total) if best >= 0 else (None, 0.0)

    def predict(self, text: str, min_confidence: float = 0.0) -> str | None:
        label, confidence = self.answer(text)
        return label if confidence >= min_confidence else None

    def explain(self, text: str, top: int = 3) -> list[Explanation]:
        """The answer, and then its nearest rivals. Empty if there is no answer."""
        given: dict[int, dict[str, float]] = {}
        for name, cue in self._cues(text):
            for label, vote in votes(self.rows, cue).items():
                if vote:
                    own = given.setdefault(label, {})
                    own[name] = own.get(name, 0) + vote / FULL_VOTE  # exact: FULL_VOTE is a power of 2
        scores = {label: sum(own.values()) for label, own in given.items()}
        return [
            Explanation(self.labels[n], scores[n], dict(sorted(given[n].items(), key=lambda item: -item[1])))
            for n in sorted(given, key=lambda n: (scores[n], self.recency[n]), reverse=True)[:top]
        ]

    def _cues(self, text: str) -> list[tuple[str, int]]:
        if len(text) > MAX_TEXT:
            raise ValueError(f"A text may have {MAX_TEXT:,} characters, and this has {len(text):,}.")
        return cues(text, self.hashing)


# The file

MAGIC, VERSION = b"WBM", 1
HEADER = struct.Struct("<3sBIIQHII")  # magic, version, budget, seed, episodes, labels, name bytes, links
FRAME = HEADER.size + 4  # with the checksum
MIN_BUDGET, MAX_BUDGET = 512, 2**24
MAX_LABEL = 200  # bytes of UTF-8
END = b"\xff"  # ends a name, and is in no UTF-8 text


def splits(budget: int, labels: int) -> list[tuple[int, int]]:
    """For each Elias-Fano split of a link's key: its low bits, and the zeros among all the high parts."""
    keys = hashing(budget, 0).slots * labels
    return [(low, keys >> low) for low in range(keys.bit_length() + 1)]


def layout(budget: int, labels: int, links: int) -> tuple[int, list[int]]:
    """The shortest split, and the bits of each section: recency, strengths, low parts, high parts."""
    low, zeros = min(splits(budget, labels), key=lambda split: split[0] * links + split[1])
    return low, [labels * (labels - 1).bit_length(), 4 * links, low * links, links + zeros]


class Sections(NamedTuple):
    budget: int
    seed: int
    episodes: int
    labels: list[str]
    packed_names: bytes
    plain_names: bytes
    links: int
    bits: bytes


def sections(data: bytes) -> Sections:
    """A file's header and names, checked, and its bits still packed."""
    if not MAGIC.startswith(data[:3]):
        raise ValueError("it is not a Weightbook memory, or its first bytes are damaged")
    if len(data) < FRAME or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("it is damaged or truncated, for its checksum is wrong")
    _, version, budget, seed, episodes, count, name_bytes, links = HEADER.unpack_from(data)
    if version != VERSION:
        raise ValueError(f"it has format {version}, which needs a later release of Weightbook")
    size = FRAME + name_bytes + (sum(layout(budget, count, links)[1]) + 7) // 8
    sound = count <= min(MAX_LABELS, episodes) and episodes < 2**50 and name_bytes <= budget // 2
    require(sound and MIN_BUDGET <= budget <= MAX_BUDGET and size == len(data) <= budget, "header")
    stored, inflater = data[HEADER.size : HEADER.size + name_bytes], zlib.decompressobj(wbits=-15)
    try:
        text = inflater.decompress(stored, MAX_LABELS * (MAX_LABEL + 2)) + inflater.unused_data
        *labels, rest = (name.decode() for name in text.split(END))
    except (zlib.error, UnicodeError):
        labels, rest = [], "unreadable"
    require(inflater.eof and not rest and len(labels) == len(set(labels)) == count, "labels")
    names = stored.removesuffix(inflater.unused_data), inflater.unused_data
    return Sections(budget, seed, episodes, labels, *names, links, data[HEADER.size + name_bytes : -4])


def require(sound: object, part: str) -> None:
    if not sound:
        raise ValueError(f"it is damaged in its {part}")


def from_bytes(data: bytes) -> Memory:
    file = sections(data)
    count, how = len(file.labels), hashing(file.budget, file.seed)
    low, widths = layout(file.budget, count, file.links)
    bits = "".join(f"{byte:08b}" for byte in file.bits)
    ranks, strengths, lows, highs = (bits[sum(widths[:n]) : sum(widths[: n + 1])] for n in range(4))

    def numbers(planes: str, many: int) -> list[int]:
        """Bit 0 of every number comes first, then bit 1, and so on."""
        return [int(planes[n::many][::-1] or "0", 2) for n in range(many)]

    recency, ones = numbers(ranks, count), [at for at, bit in enumerate(highs) if bit == "1"]
    require(len(ones) == file.links and sorted(recency) == list(range(count)), "links or recency")
    keys = [(ones[n] - n) << low | rest for n, rest in enumerate(numbers(lows, file.links))]
    require(all(map(int.__lt__, keys, [*keys[1:], how.slots * count])), "links")
    rows: dict[int, dict[int, int]] = {}
    for key, strength in zip(keys, numbers(strengths, file.links), strict=True):
        rows.setdefault(key // count, {})[key % count] = strength
    return Memory(how, file.labels, recency, rows)


def load(path: str | Path) -> Memory:
    with Path(path).expanduser().open("rb") as file:
        data = file.read(MAX_BUDGET + 1)
    try:
        return from_bytes(data)
    except ValueError as error:
        raise ValueError(f"Cannot open {path}: {error}.") from None


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python reader.py MEMORY.wbm < texts.txt")
    try:
        loaded = load(sys.argv[1])
        for line in sys.stdin:
            print(loaded.predict(line.rstrip("\r\n")) or "", flush=True)
    except (OSError, ValueError) as fault:
        sys.exit(str(fault))
