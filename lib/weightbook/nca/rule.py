"""All of an automaton that is not in its four arrays. `definition.step` says what each part does."""

import json
from dataclasses import asdict, dataclass

import numpy as np

from weightbook.common.errors import WeightbookError, whole_number

SOBEL_CORNER, SOBEL_EDGE = 1 / 8, 2 / 8
MASKS = {
    "both": "cells must be alive before and after the update",
    "before": "cells must be alive before the update",
    "after": "cells must be alive after the update",
    "update": "only living cells update, and none is erased",
    "none": "no alive mask",
}


def usual_filters() -> np.ndarray:
    """(3, 3, 3): the identity, and Sobel's slopes towards higher columns and higher rows."""
    across = np.outer([SOBEL_CORNER, SOBEL_EDGE, SOBEL_CORNER], [-1, 0, 1])
    return np.stack([np.outer([0, 1, 0], [0, 1, 0]), across, across.T])


@dataclass(frozen=True)
class Rule:
    """The defaults are Distill's. Arrays may be given for the tuples."""

    fire_rate: float = 0.5
    living: float = 0.1  # a cell is alive while some alpha in its 3×3 exceeds this
    mask: str = "both"  # one of MASKS
    first_cell: tuple[float, ...] = ()  # empty: 1 in alpha and in every hidden channel
    filters: tuple[tuple[float, ...], ...] = ()  # further 3×3 filters, each as 9 numbers, row by row
    clip: tuple[tuple[float, ...], ...] = ()  # each channel's (lowest, highest) value; empty: no limits
    max_update: float = np.inf  # if finite, an update u becomes max_update · tanh(u / max_update)
    by_channel: bool = False  # each channel of a cell fires by a draw of its own, as under dropout
    adult: int = 96  # the step by which it has grown, and whose form `evaluate` and `make_persistent` keep

    def __post_init__(self) -> None:
        try:
            first, filters, clip = (
                np.array(v, np.float32) for v in (self.first_cell, self.filters, self.clip)
            )
            first, filters, clip = first.reshape(-1), filters.reshape(-1, 9), clip.reshape(-1, 2)
            numbers = {name: float(getattr(self, name)) for name in ("fire_rate", "living", "max_update")}
        except (TypeError, ValueError):
            raise WeightbookError(
                "A rule is made of numbers: 9 for each of its filters, and 2 for each channel's clip."
            ) from None
        needs = {
            "fire_rate must be above 0 and at most 1": 0 < numbers["fire_rate"] <= 1,
            "living must be at least 0 and finite": 0 <= numbers["living"] < np.inf,
            f"mask must be one of {', '.join(MASKS)}": self.mask in list(MASKS),
            "first_cell and filters must be finite": np.isfinite(first).all() and np.isfinite(filters).all(),
            "filters must be at most 9": len(filters) <= 9,
            "clip must allow every channel to be 0": (clip[:, 0] <= 0).all() and (clip[:, 1] >= 0).all(),
            "max_update must be above 0": numbers["max_update"] > 0,
        }
        if unmet := [need for need, met in needs.items() if not met]:
            raise WeightbookError(f"A rule's {unmet[0]}.")
        tuples = {
            "first_cell": tuple(first.tolist()),
            "filters": tuple(map(tuple, filters.tolist())),
            "clip": tuple(map(tuple, clip.tolist())) if np.isfinite(clip).any() else (),
        }
        others = {
            "by_channel": bool(self.by_channel),
            "adult": whole_number("A rule's adult", self.adult, 24, 200),
        }
        for name, value in (numbers | tuples | others).items():
            object.__setattr__(self, name, value)

    @property
    def additive(self) -> bool:
        """Whether the network's output is added to the state whole, with no clip, tanh or dropout."""
        return not self.clip and self.max_update == np.inf and not self.by_channel

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        """How it differs from Distill's."""
        limits = [f"[{low:g}, {high:g}]" for low, high in self.clip if -low < np.inf or high < np.inf]
        parts = {
            "fire_rate": f"fire rate {self.fire_rate:g}",
            "living": f"alive above alpha {self.living:g}",
            "mask": MASKS[self.mask],
            "first_cell": f"first cell {' '.join(f'{value:.2g}' for value in self.first_cell)}",
            "filters": f"{len(self.filters)} further filter{'s' * (len(self.filters) > 1)}",
            "clip": f"{len(limits)} channels clipped to {' or '.join(dict.fromkeys(limits))}",
            "max_update": "tanh on the update",
            "by_channel": "each channel fires on its own",
            "adult": f"adult at step {self.adult}",
        }
        differing = [text for name, text in parts.items() if getattr(self, name) != getattr(Rule, name)]
        return "; ".join(differing) or "Distill's rule"
