"""Three plain ways to spend a byte budget. Each writes bytes, and is scored from those bytes alone."""

import bisect
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

Examples = Sequence[tuple[str, str]]
Counts = Mapping[str, Mapping[int, int]]  # label: {hash of a word: count}
ENTRY = np.dtype([("word", "<u2"), ("count", "u1")])


def _hashes(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) & 0xFFFF for word in dict.fromkeys(re.findall(r"\w+", text.lower()))]


def _counts(examples: Iterable[Sequence[str]]) -> Counts:
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for text, label in examples:
        counts[label].update(_hashes(text))
    return counts


def _matrix(rows: Iterable[Mapping[int, int]]) -> sparse.csr_array:
    rows = list(rows)
    words, counts = [word for row in rows for word in row], [n for row in rows for n in row.values()]
    return sparse.csr_array((counts, words, np.cumsum([0, *map(len, rows)])), (len(rows), 2**16), float)


def _weights(counts: Counts) -> sparse.csr_array:
    """(labels, words), in rows of length 1: the root of each count, times the word's rarity among labels."""
    table = _matrix(counts.values())
    table.data = np.sqrt(table.data) * np.log((1 + len(counts)) / np.bincount(table.indices)[table.indices])
    table.data /= np.repeat(np.sqrt(table.power(2).sum(axis=1)), np.diff(table.indptr))
    return table


def _pack(kind: str, head: object) -> bytes:
    return zlib.compress(json.dumps([kind, head], ensure_ascii=False, separators=(",", ":")).encode(), 9)


def _room(labels: Iterable[str], budget: int) -> int:
    """Entries for each label, after the names."""
    labels = sorted(labels)
    return max(budget - len(_pack("weights", labels)) - 8, 0) // (ENTRY.itemsize * len(labels))


def _table(kind: str, counts: Counts, room: int) -> bytes:
    entries = np.zeros((len(counts), min(room, max(map(len, counts.values())))), ENTRY)
    for row, label in zip(entries, sorted(counts), strict=True):
        row[: len(counts[label])] = [(word, min(count, 255)) for word, count in counts[label].items()]
    return _pack(kind, sorted(counts)) + entries.tobytes() if room else _pack(kind, [])


def zipped_episodes(examples: Examples, budget: int) -> bytes:
    """As many of the latest episodes as zlib can fit, grouped by label."""

    def latest(count: int) -> bytes:
        grouped = defaultdict(list)
        for text, label in examples[len(examples) - count :]:
            grouped[label].append(text)
        return _pack("texts", {label: "\x7f".join(sorted(texts)) for label, texts in sorted(grouped.items())})

    tried = range(min(len(examples), budget // 4) + 1)
    return latest(bisect.bisect_right(tried, budget, key=lambda count: len(latest(count))) - 1)


def capped_counts(examples: Examples, budget: int) -> bytes:
    """One pass, with an equal share for each label. A new word takes the place of the label's rarest."""
    counts: dict[str, dict[int, int]] = {label: {} for _, label in examples}
    room = _room(counts, budget)
    for text, label in examples if room else ():
        own = counts[label]
        for word in _hashes(text):
            if word not in own and len(own) == room:
                del own[min(own, key=own.__getitem__)]
            own[word] = own.get(word, 0) + 1
    return _table("counts", counts, room)


def chosen_in_batch(examples: Examples, budget: int) -> bytes:
    """Count everything, in unbounded memory, and then keep each label's weightiest words."""
    counts = _counts(examples)
    table, room, kept = _weights(counts), _room(counts, budget), {}
    for label, first, end in zip(counts, table.indptr, table.indptr[1:], strict=False):
        best = first + np.argsort(-table.data[first:end], kind="stable")[:room]
        kept[label] = dict(zip(table.indices[best], np.ceil(255 * table.data[best]), strict=True))
    return _table("weights", kept, room)


def answers(data: bytes, texts: Sequence[str]) -> list[str | None]:
    """The label with the nearest centroid, from the bytes of any of the three."""
    inflater = zlib.decompressobj()
    kind, head = json.loads(inflater.decompress(data))
    if not head:
        return [None] * len(texts)
    if kind == "texts":
        counts = _counts((text, label) for label, own in head.items() for text in own.split("\x7f"))
    else:
        rows = np.frombuffer(inflater.unused_data, ENTRY).reshape(len(head), -1)
        counts = {label: dict(row[row["count"] > 0].tolist()) for label, row in zip(head, rows, strict=True)}
    table, labels = _matrix(counts.values()) if kind == "weights" else _weights(counts), list(counts)
    scores = (_matrix(Counter(_hashes(text)) for text in texts) @ table.T).toarray()
    return [labels[n] for n in scores.argmax(axis=1)]
