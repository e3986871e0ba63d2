"""The choices that NCA code makes and a checkpoint does not record, and the automaton under each of them.

Every option has a cost, which says roughly how rare it is in public code: 0 for Distill's own choice, and
about 1 more for each halving. Options that only mirror or turn the organism are left to `ORIENTATIONS`.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.nca import edits
from weightbook.nca.contents import Contents
from weightbook.nca.perception import STATED, Perception, Reading
from weightbook.nca.rule import Rule
from weightbook.nca.weights import ALPHA, Weights

OPTIONS: dict[str, dict[Any, float]] = {  # beside those of `Perception`
    "visible": {"RGBA first": 0, "RGBA last": 3, "ARGB first": 6},
    "first_cell": {
        "alpha and hidden": 0,
        "alpha": 1.5,
        "all": 2.5,
        "RGBA": 4,
    },  # the channels that start at 1
    "mask": {"both": 0, "after": 2, "before": 2.5, "update": 3, "none": 4},
    "fire_rate": {Rule.fire_rate: 0, 1: 2, 0.75: 5, 0.25: 4, 0.1: 4},
    "dropout": {
        "": 0,
        "cell": 3,
        "channel": 3,
    },  # it divides the updates that it lets through by the fire rate
    "gain": {1: 0, 0.5: 5, 0.1: 5},
    "clip": {
        "": 0,
        "all 0 1": 3,
        "all -1 1": 3.5,
        "RGBA 0 1": 4,
        "RGB 0 1": 4.5,
        "all -3 3": 5,
        "all -10 10": 5,
    },
    "leak": {0: 0, 0.01: 5, 0.1: 6, 0.2: 6},  # of a leaky ReLU
    "tanh": {False: 0, True: 4},
    "adult": {Rule.adult: 0, 48: 4.5, 192: 4.5},
    "living": {Rule.living: 0, 0.05: 6, 0.01: 6},
}
NUMBERS = ("fire_rate", "gain", "living", "adult", "environment", "leak")  # these may be fixed at any value
CLIP = re.compile(r"(all|RGBA?)( -?(\d+\.?\d*|inf)){2}")  # the channels, and their two limits
LAYOUTS: dict[str, Reading] = {
    "distill": {"order": "blocked", "orientation": "as read"},  # the web demo's, and ours
    "tensorflow": {"order": "interleaved", "orientation": "as read"},  # Distill's notebook
    "chenmingxiang110": {"order": "blocked", "orientation": "transposed"},
    "cax": {
        "order": "interleaved",
        "orientation": "transposed",
        "visible": "RGBA last",
        "first_cell": "alpha",
        "dropout": "cell",
    },
}
ORIENTATIONS: dict[str, Callable[[Weights], Weights]] = {
    "as read": lambda w: w,
    "mirrored": edits.mirror_horizontal,
    "flipped": lambda w: edits.mirror_horizontal(edits.rotate_180(w)),
    "turned 180": edits.rotate_180,
    "transposed": lambda w: edits.mirror_horizontal(edits.rotate_90_clockwise(w)),
    "turned right": edits.rotate_90_clockwise,
    "turned left": lambda w: edits.rotate(w, -90),
    "antitransposed": lambda w: edits.rotate_90_clockwise(edits.mirror_horizontal(w)),
}


class Readings:
    """The options that are open for one checkpoint, and the automaton that each reading makes of it."""

    def __init__(self, contents: Contents, fixed: Reading) -> None:
        self.contents, self.perception = contents, Perception(contents)
        self.options: dict[str, dict[Any, float]] = self.perception.options | OPTIONS
        stated = contents.settings | ({} if contents.first_cell is None else {"first_cell": "the file's"})
        for name, option in stated.items():
            self.options[name] = {v: cost + STATED for v, cost in self.options[name].items()} | {option: 0}
        for name, option in fixed.items():
            self._check(name, option)
            self.options[name] = {option: 0}

    def _check(self, name: str, option: Any) -> None:
        if name not in self.options:
            raise WeightbookError(f"There is no convention {name!r}. Choose from {', '.join(self.options)}.")
        number = name in NUMBERS and isinstance(option, int | float)
        if not (
            number or option in list(self.options[name]) or (name == "clip" and CLIP.fullmatch(str(option)))
        ):
            listing = ", ".join(map(repr, self.options[name]))
            raise WeightbookError(f"Here {name} can be {listing}, not {option!r}.")

    def tidy(self, reading: Reading) -> Reading:
        """Without the conventions that make no difference, given the others."""
        unused = self.perception.unused(reading["sequence"])
        unused |= {"dropout": reading["fire_rate"] == 1, "living": reading["mask"] == "none"}
        return {name: option for name, option in reading.items() if not unused.get(name)}

    def costs(self, reading: Reading) -> dict[str, float]:
        return {name: self.options[name][option] for name, option in self.tidy(reading).items()}

    def weights(self, reading: Reading) -> Weights:
        reading = self.tidy(reading)
        blocks, b1, further = self.perception.fold(reading)
        _, w2, b2 = self.contents.second
        index = np.arange(channels := w2.shape[1])
        if leak := reading["leak"]:  # leaky(z) = relu(z) − leak·relu(−z)
            blocks, b1, w2 = np.dstack([blocks, -blocks]), np.append(b1, -b1), np.vstack([w2, -leak * w2])
        source = {  # of each of our channels
            "RGBA first": index,
            "RGBA last": np.roll(index, 4),
            "ARGB first": np.r_[1:4, 0, 4:channels],
        }[reading["visible"]]
        cells = {
            "alpha and hidden": index >= ALPHA,
            "alpha": index == ALPHA,
            "all": index >= 0,
            "RGBA": index <= ALPHA,
        }
        if self.contents.first_cell is not None:
            cells["the file's"] = self.contents.first_cell[source]
        clip = np.full((channels, 2), [-np.inf, np.inf])
        if reading["clip"]:
            which, *limits = reading["clip"].split()
            clip[: {"RGB": ALPHA, "RGBA": ALPHA + 1, "all": channels}[which]] = np.array(limits, float)
        parts = {
            "fire_rate": reading["fire_rate"],
            "living": reading.get("living", Rule.living),
            "mask": reading["mask"],
            "first_cell": cells[reading["first_cell"]],
            "filters": further,
            "clip": clip,
            "by_channel": reading.get("dropout") == "channel",
            "adult": reading["adult"],
        }
        rule = Rule(**parts)
        gain = reading["gain"] / (rule.fire_rate if reading.get("dropout") else 1)
        rule = replace(rule, max_update=gain) if reading["tanh"] else rule
        b2 = np.zeros(channels) if b2 is None else gain * b2[source]
        return Weights(blocks[:, source].reshape(-1, len(b1)), b1, gain * w2[:, source], b2, rule)
