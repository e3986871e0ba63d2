"""`reader.cues` for many texts at once, in one pass over their characters."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from weightbook.common.compiled import kernel
from weightbook.memory import reader
from weightbook.memory.reader import GAP, LETTER, SILENT, SOLO, STEM


def mark(cue: int) -> int:
    """46 scattered bits. Their sum over a text's cues stands for the text, whatever its order."""
    return (cue * 0x5BD1E995 + 1 & 0x7FFFFFFF) ** 2 >> 8 & 2**46 - 1


_mix, _mark = (kernel(inline="always")(function) for function in (reader.mix, mark))


@cache
def _kinds() -> np.ndarray:
    """The kind of each code point. The last stands for all above it."""
    return np.frombuffer(bytes(map(reader.kind, range(reader.ALL_SOLO + 1))), np.uint8)


def cues(texts: Sequence[str], how: reader.Hashing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ends: tuple[int, ...]
    if len(texts) == 1:  # as for every `correct` and `predict`, where these few steps count
        ends = 0, len(joined := reader.fold(texts[0]))
    else:
        joined = "".join(folded := list(map(reader.fold, texts)))
        ends = 0, *accumulate(map(len, folded))
    codes = np.frombuffer(joined.encode("utf-32", "surrogatepass"), np.uint32, -1, 4)  # past the mark
    bounds, bags = np.array(ends), np.zeros(len(texts), np.int64)
    found = np.empty(3 * len(codes), np.int32)
    count = _scan(codes, bounds, _kinds(), *how, found, bags)
    return found[:count], bounds, bags


@kernel(inline="always")
def _slot(state: int, slots: int) -> int:
    return (_mix(state, 0) * slots) >> 32


@kernel()
def _scan(
    codes: np.ndarray,
    bounds: np.ndarray,
    kinds: np.ndarray,
    seed: int,
    slots: int,
    pairs: bool,
    found: np.ndarray,
    bags: np.ndarray,
) -> int:
    """Fill `found` and `bags`, and turn `bounds` from places in `codes` into places in `found`."""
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
                    found[count] = _slot(_mix(_mix(before, 32), word), slots)
                    count += 1
                word, length, before, before_solo = seed, 0, word, solo
            if kind != GAP:
                word, length, solo = _mix(word, codes[at]), length + 1, kind == SOLO
                if length == STEM:
                    stem = word
        if before < 0 and end > first:
            for at in range(first, end):
                word = _mix(word, codes[at])
            found[count] = _slot(word, slots)
            count += 1
        for at in range(bounds[text - 1], count):
            bags[text - 1] += _mark(found[at])
        first, bounds[text] = end, count
    return count
