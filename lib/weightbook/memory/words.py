"""Text in any script as hashed cues: each word, its stem, and pairs of neighbours."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from weightbook.common import compiled

GAP, LETTER, SOLO, SILENT = range(4)  # a SOLO character is a word by itself; a SILENT one is skipped
STEM = 4  # letters
# Thai and Lao, Myanmar, Khmer, kana and Han, Hangul: spaces do not mark their words, or not their stems.
UNSPACED = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0xA000), (0xAC00, 0xD7B0))


@cache
def kinds() -> np.ndarray:
    """The kind of each code point. The last stands for all above it, which are Han or unassigned."""
    # Unassigned counts as a symbol, so that a new emoji reads the same before and after Python learns of it.
    kind_of = {"L": LETTER, "M": LETTER, "N": LETTER, "S": SOLO, "Cn": SOLO, "Sk": GAP, "Cf": SILENT}
    categories = list(map(unicodedata.category, map(chr, range(0x20001))))
    known = {name: kind_of.get(name, kind_of.get(name[0], GAP)) for name in set(categories)}
    table = np.array([known[name] for name in categories], np.uint8)
    for first, end in UNSPACED:
        table[first:end][table[first:end] == LETTER] = SOLO
    table[0xFE00:0xFE10] = SILENT  # variation selectors
    table[0x200B] = GAP  # zero-width space
    table[-1] = SOLO
    return table


def cues(texts: Sequence[str], seed: int, slots: int, pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cues of all texts, each below `slots`, and their bounds: text i has [bounds[i]:bounds[i + 1]]."""
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    codes = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), np.uint32)
    bounds = np.array([0, *accumulate(map(len, folded))])
    found = np.empty(3 * len(codes), np.int32)
    _scan(codes, bounds, kinds(), seed, slots, pairs, found)
    return found, bounds


@compiled.kernel(inline="always")
def _extend(state: int, code: int) -> int:
    """A 32-bit hash, one character at a time. The product stays below 2**63."""
    state = ((state ^ code) * 0x5BD1E995 + 1) & 0xFFFFFFFF
    return state ^ (state >> 15)


@compiled.kernel(inline="always")
def _slot(state: int, slots: int) -> int:
    return (_extend(state, 0) * slots) >> 32


@compiled.kernel()
def _scan(
    codes: np.ndarray,
    bounds: np.ndarray,
    kinds: np.ndarray,
    seed: int,
    slots: int,
    pairs: bool,
    found: np.ndarray,
) -> None:
    """Fill `found`, and turn `bounds` from places in `codes` into places in `found`."""
    count = first = 0
    for text in range(1, len(bounds)):
        end = bounds[text]
        word, stem, length, solo, before, before_solo = seed, 0, 0, False, -1, False
        for at in range(first, end + 1):
            kind = kinds[min(codes[at], len(kinds) - 1)] if at < end else GAP
            if kind == SILENT:
                continue
            if length and (solo or kind != LETTER):  # a word has ended
                found[count] = _slot(word, slots)
                count += 1
                if length > STEM:
                    found[count] = _slot(stem, slots)
                    count += 1
                if before >= 0 and (pairs or (solo and before_solo)):
                    found[count] = _slot(_extend(_extend(before, 32), word), slots)
                    count += 1
                word, length, before, before_solo = seed, 0, word, solo
            if kind != GAP:
                word, length, solo = _extend(word, codes[at]), length + 1, kind == SOLO
                if length == STEM:
                    stem = word
        if before < 0 and end > first:  # no words, as in "???": the text is its own cue
            for at in range(first, end):
                word = _extend(word, codes[at])
            found[count] = _slot(word, slots)
            count += 1
        first, bounds[text] = end, count
