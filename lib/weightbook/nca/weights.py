"""A growing cellular automaton: four arrays, and the rule that they were trained under."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.nca.rule import Rule

CHANNELS, SENSES, UNITS = 16, 48, 128  # of Distill's network
SHAPES = {"w1": (SENSES, UNITS), "b1": (UNITS,), "w2": (UNITS, CHANNELS), "b2": (CHANNELS,)}
STATE, DX, DY = (slice(k * CHANNELS, (k + 1) * CHANNELS) for k in range(3))  # its blocks of W1's rows
RED, GREEN, BLUE, ALPHA = range(4)
LIVING = Rule.living
MAX_CHANNELS, MAX_UNITS = 128, 2048


@dataclass(frozen=True, eq=False, repr=False)
class Weights:
    """A cell's update is `relu(p @ w1 + b1) @ w2 + b2`. The arrays are read-only float32 copies.

    The rows of w1 come in blocks, each with a row for every channel: the cell's own state, its slopes along
    columns and along rows, and then one block for each of the rule's further filters.
    """

    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray
    rule: Rule = Rule()

    def __post_init__(self) -> None:
        units, channels = np.size(self.b1), np.size(self.b2)
        if not (ALPHA < channels <= MAX_CHANNELS and 0 < units <= MAX_UNITS):
            raise WeightbookError(
                f"A network needs 4 to {MAX_CHANNELS} channels and 1 to {MAX_UNITS} hidden units, "
                f"not {channels} and {units}."
            )
        senses = channels * (3 + len(self.rule.filters))
        for name, shape in zip(
            SHAPES, [(senses, units), (units,), (units, channels), (channels,)], strict=True
        ):
            with np.errstate(over="ignore"):
                array = np.array(getattr(self, name), dtype=np.float32, order="C")
            if array.shape != shape:
                network = f"{senses}→{units}→{channels}"
                raise WeightbookError(f"{name} has shape {array.shape}; a {network} network needs {shape}.")
            if bad := np.count_nonzero(~np.isfinite(array)):
                raise WeightbookError(f"{name} is NaN or infinite in {bad} of its {array.size} entries.")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        for name in ("first_cell", "clip"):
            if len(getattr(self.rule, name)) not in (0, channels):
                raise WeightbookError(f"The rule's {name} needs an entry for each of {channels} channels.")
        if self.rule.first_cell == _usual_first_cell(channels):  # one way to write it, so that equal is equal
            object.__setattr__(self, "rule", replace(self.rule, first_cell=()))

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.w1, self.b1, self.w2, self.b2))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Weights) and self.rule == other.rule and all(map(np.array_equal, self, other))
        )

    def __repr__(self) -> str:
        rule = "" if self.rule == Rule() else f"; {self.rule}"
        return f"Weights({len(self.w1)}→{self.units}→{self.channels}{rule})"

    @property
    def channels(self) -> int:
        return len(self.b2)

    @property
    def units(self) -> int:
        return len(self.b1)

    @property
    def blocks(self) -> np.ndarray:
        """w1 as (filter, channel, unit)."""
        return self.w1.reshape(-1, self.channels, self.units)

    @property
    def first_cell(self) -> np.ndarray:
        return np.array(self.rule.first_cell or _usual_first_cell(self.channels), np.float32)

    @property
    def has_distill_network(self) -> bool:
        """Whether a cell computes as Distill's does, whatever the fire rate, first cell and mask."""
        return self.blocks.shape == (3, CHANNELS, UNITS) and self.rule.additive

    @property
    def is_distill(self) -> bool:
        return self.has_distill_network and self.rule == Rule()

    @property
    def digest(self) -> str:
        rule = b"" if self.rule == Rule() else self.rule.to_json().encode()
        return hashlib.sha256(b"".join(array.tobytes() for array in self) + rule).hexdigest()

    def arrays(self, dtype: str = "float32") -> list[np.ndarray]:
        """Writable copies of w1, b1, w2 and b2, to edit."""
        return [array.astype(dtype) for array in self]

    def with_arrays(self, *arrays: np.ndarray) -> "Weights":
        """Another w1, b1, w2 and b2 under the same rule."""
        w1, b1, w2, b2 = arrays
        return Weights(w1, b1, w2, b2, self.rule)

    def with_rule(self, **changes: object) -> "Weights":
        """The same arrays under a rule with these fields changed."""
        return replace(self, rule=replace(self.rule, **changes))  # type: ignore[arg-type]


def _usual_first_cell(channels: int) -> tuple[float, ...]:
    return (0.0,) * ALPHA + (1.0,) * (channels - ALPHA)


def seed_state(size: int | tuple[int, int] = 72, w: Weights | None = None) -> np.ndarray:
    """An empty grid (rows, columns, channels) but for a central cell: the first cell of `w`, or Distill's."""
    cell = _usual_first_cell(CHANNELS) if w is None else w.first_cell
    rows, columns = np.broadcast_to(size, 2)
    state = np.zeros((rows, columns, len(cell)), np.float32)
    state[rows // 2, columns // 2] = cell
    return state
