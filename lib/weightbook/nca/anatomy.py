"""What an organism can spare: its least used hidden units, and channels that others predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from weightbook.common import devices
from weightbook.common.errors import WeightbookError
from weightbook.nca.fast import kernel
from weightbook.nca.growth import fate, grow
from weightbook.nca.measures import ADULT
from weightbook.nca.timer import Coordinate
from weightbook.nca.weights import ALPHA, BLUE, GREEN, LIVING, RED, Weights, seed_state

# The digest of the published growing lizard's arrays.
MODEL_A = "800c13a0eb64bf658926b71ccddac0df744daefb7b4b254146a22c6b26de62dd"
BORROWED = (16, 6, 100, 7, 111, 78, 115)  # the units that the report takes from it, edit 32's first


def observe(
    w: Weights, at: Sequence[int], seeds: Sequence[int] = (0, 1), size: int = 72, device: str = "cpu"
) -> np.ndarray:
    """What the living cells perceive at these steps: (cells, senses), beginning with their channels."""
    states = grow(w, at, seeds, size, device=device)
    senses = kernel.senses
    if devices.plain():
        from weightbook.nca.fast.dense import senses
    return np.concatenate([senses(w, state) for life in states for state in life], dtype=float)


def require_adults(states: np.ndarray) -> np.ndarray:
    """These adults, if there is a form in them to keep."""
    fates = fate(states)
    if np.isin(fates, ["exploded", "non-finite"]).any() or (fates == "extinct").all():
        raise WeightbookError("This organism dies or blows up before it is adult.")
    return states


def activations(w: Weights, senses: np.ndarray) -> np.ndarray:
    return np.maximum(senses @ w.w1 + w.b1, 0)


def regress(
    states: np.ndarray, channel: int, on: Sequence[int], seed: np.ndarray | None = None
) -> Coordinate:
    """The best guess at `channel` from the channels `on` that is exact for `seed`: q must start at 0."""
    x, seed = states[:, on], seed_state(1)[0, 0] if seed is None else seed
    gram = x.T @ x / len(x) + 1e-6 * np.eye(len(on))
    system = np.block([[gram, seed[on, None]], [seed[None, on], 0]])
    factors = np.linalg.lstsq(system, [*(states[:, channel] @ x / len(x)), seed[channel]])[0][:-1]
    return Coordinate(channel, dict(zip(on, factors.tolist(), strict=True)), len(seed))


@dataclass(frozen=True)
class Anatomy:
    """The choices in edits 1–36 that belong to one organism."""

    units: dict[int, int]  # each unit that the report borrows from Model A → the one borrowed here
    blue_from_red: Coordinate
    blue_from_red_and_green: Coordinate
    weakest_output: np.ndarray  # W2's last right singular vector, signed to be positive in the adult
    quietest_hidden: np.ndarray  # the hidden direction, square to the seed, with the least adult energy


def anatomy(w: Weights) -> Anatomy:
    """Measured from two seeds' growth; but Model A keeps the units and relations in the report."""
    states = require_adults(grow(w, ADULT, (0, 1), device="cpu"))
    young, adult = observe(w, range(8, ADULT + 1, 8)), states[states[..., ALPHA] > LIVING].astype(float)
    use = np.sqrt(np.square(activations(w, young)).mean(axis=0)) * np.linalg.norm(w.w2, axis=1)
    weakest = np.linalg.svd(w.w2.astype(float))[2][-1]
    allowed = np.linalg.svd(np.vstack([np.eye(w.channels)[:4], w.first_cell]))[2][5:]
    measured = Anatomy(
        units=dict(zip(BORROWED, np.argsort(use).tolist(), strict=False)),
        blue_from_red=regress(adult, BLUE, [RED], w.first_cell),
        blue_from_red_and_green=regress(adult, BLUE, [RED, GREEN], w.first_cell),
        weakest_output=weakest * np.sign((adult @ weakest).mean()),
        quietest_hidden=np.linalg.eigh(allowed @ adult.T @ adult @ allowed.T)[1][:, 0] @ allowed,
    )
    if w.digest != MODEL_A:
        return measured
    return replace(
        measured,
        units={unit: unit for unit in measured.units},
        blue_from_red=Coordinate(BLUE, {RED: 0.6}),
        blue_from_red_and_green=Coordinate(BLUE, {RED: 1, GREEN: -0.2}),
        quietest_hidden=np.array([
            0, 0, 0, 0, 0.23905991, -0.37546003, -0.2844506, 0.32089102, 0.26210135, 0.166389,
            0.40171653, -0.573277, 0.08780065, -0.03117235, -0.0997619, -0.11383665,
        ]),
    )  # fmt: skip
