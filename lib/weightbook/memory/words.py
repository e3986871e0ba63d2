"""The cues of many texts, as arrays. `reader.cues` defines them."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from weightbook.common import devices
from weightbook.memory import reader
from weightbook.memory.fast import cues as tuned


def cues(
    texts: Sequence[str], how: reader.Hashing, plain: bool | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the cues end to end; their bounds, so that text i has [bounds[i] : bounds[i + 1]]; and a hash of
    each text's cues that ignores their order."""
    if not (devices.plain() if plain is None else plain):
        return tuned.cues(texts, how)
    each = [[cue for _, cue in reader.cues(text, how)] for text in texts]
    found = np.array([cue for own in each for cue in own], np.int32)
    bags = np.array([sum(map(tuned.mark, own)) for own in each], np.int64)
    return found, np.array([0, *accumulate(map(len, each))]), bags
