"""Two ways to train. Each says where to begin, how fast to learn, and what an iteration is asked to grow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from weightbook.nca.adam import Adam, taper
from weightbook.nca.measures import ADULT
from weightbook.nca.soap import Soap
from weightbook.nca.weights import ALPHA, CHANNELS, LIVING, SENSES, UNITS, Weights

# From the share of the run that is done, the target after each step that is judged.
Lessons = Callable[[float, np.random.Generator], dict[int, np.ndarray]]


@dataclass(frozen=True)
class Distill:
    """The recipe of Mordvintsev et al. (2020), which is the baseline."""

    optimiser: ClassVar[Any] = Adam
    iterations: int = 4000
    batch: int = 8
    max_steps: int = ADULT  # of a rollout
    rate: float = 2e-3
    max_setbacks: int = 0  # times that a run may go back after a whole batch has died or blown up
    pool: int = 256
    pool_from: float = 0  # the share of the run that comes before the pool
    reseeded: float = 1  # the chance that a batch's worst state starts again
    damaged: float = 3  # states of a batch, on average, when regenerating
    tuning_from: float = 0  # the share of the run that weights which already grow the picture skip
    tuning_rate: float = 1  # and their share of the learning rate

    def untrained(self, rng: np.random.Generator) -> Weights:
        """The last layer is zero, so that training starts from a cell that does nothing."""
        w1 = rng.uniform(-1, 1, (SENSES, UNITS)) * np.sqrt(6 / (SENSES + UNITS))
        return Weights(w1, np.zeros(UNITS), np.zeros((UNITS, CHANNELS)), np.zeros(CHANNELS))

    def rate_at(self, iteration: int, done: float) -> float:
        return self.rate * taper(done)

    def lessons(self, goal: np.ndarray) -> Lessons:
        """One target, after 64 to 96 steps.

        If the goal's middle is empty, the quickest way to a lower loss is for the first cell to die. So early
        in the run a faint disc joins that cell to the picture, and then it fades.
        """
        distance, alpha = np.hypot(*_offsets(goal)), goal[..., ALPHA]
        gap = distance[alpha >= alpha.max() / 2].min()
        disc = (distance <= gap + 2) * (gap > 0)

        def lesson(done: float, rng: np.random.Generator) -> dict[int, np.ndarray]:
            steps = int(rng.integers(64, self.max_steps + 1))
            return {steps: _at_least(goal, disc * np.interp(done, [0.1, 0.3], [0.5, 0]))}

        return lesson


@dataclass(frozen=True)
class SecondOrder(Distill):
    """SOAP on many small batches of rollouts that are short at first, each judged at several steps."""

    optimiser: ClassVar = Soap
    iterations: int = 2000
    batch: int = 2
    max_steps: int = ADULT + 8
    rate: float = 7e-3
    max_setbacks: int = 8
    pool: int = 32
    pool_from: float = 0.5
    reseeded: float = 0.5
    damaged: float = 0.75
    tuning_from: float = 0.6
    tuning_rate: float = 0.25
    warm_up: int = 10  # iterations
    margin: float = 0.04  # between a target's alpha and the threshold of life
    empty: float = -0.15  # the alpha asked of empty cells: at 0, one barely alive would cost nothing

    def untrained(self, rng: np.random.Generator) -> Weights:
        """Slopes are small, yet they alone tell a cell where it is, so they start with more weight."""
        w = super().untrained(rng)
        w1 = w.blocks * np.array([0.5, 1.25, 1.25])[:, None, None]
        return w.with_arrays(w1.reshape(SENSES, UNITS), w.b1, w.w2, w.b2)

    def rate_at(self, iteration: int, done: float) -> float:
        return (
            self.rate * min(1, (iteration + 1) / self.warm_up) * float(np.interp(done, [0.5, 1], [1, 0.02]))
        )

    def lessons(self, goal: np.ndarray) -> Lessons:
        """The goal at every eighth step, from when growth can have covered it.

        Growth passes only through living cells. Where the picture offers no direct way to all its parts, as
        in a ring, a young organism is asked to fill the gaps too, and then to let them fade.

        The first cell is asked to stay opaque. A dead organism gives no gradient, so nothing else would stop
        that cell from fading at once and relying on a neighbour, which now and then does not fire.
        """
        alpha = goal[..., ALPHA]
        body = alpha > LIVING
        aim = np.where(body, np.maximum(alpha, LIVING + self.margin), np.minimum(alpha, LIVING - self.margin))
        goal = (goal * (aim / np.maximum(alpha, 1e-6))[..., None]).astype(np.float32)
        goal[alpha == 0, ALPHA] = self.empty
        reach = int(np.abs(_offsets(goal))[:, body].max())
        grown = int(np.clip(2 * reach, 24, ADULT - 16))  # a cell fires every other step
        infant = np.full_like(goal, np.nan)
        infant[len(goal) // 2, len(goal) // 2, ALPHA] = 1
        targets, youth = [goal] * (self.max_steps + 1), dict.fromkeys((1, 2, 4), infant)
        if (gaps := _gaps(body, reach)).any():
            fading = np.interp(range(self.max_steps + 1), [grown, min(grown + 24, ADULT)], [0.6, self.empty])
            targets = [_at_least(goal, np.where(gaps, level, self.empty)) for level in fading]
            distance = np.hypot(*_offsets(goal))[..., None]
            youth |= {step: targets[0] * (distance <= 0.6 * step) for step in (12, 24)}

        def lesson(done: float, rng: np.random.Generator) -> dict[int, np.ndarray]:
            steps = round(np.interp(done, [0.4, 0.8], [grown + 16, self.max_steps])) - int(rng.integers(17))
            return youth | {step: targets[step] for step in range(steps, min(steps, grown + 8) - 1, -8)}

        return lesson


METHODS = {"soap": SecondOrder(), "distill": Distill()}


def _gaps(body: np.ndarray, reach: int) -> np.ndarray:
    """The empty cells between the middle and those parts of the body that growth would not soon reach."""
    from scipy import ndimage

    middle = len(body) // 2
    first = np.zeros_like(body)
    first[middle, middle] = True
    covered = ndimage.binary_dilation(first, np.ones((3, 3)), 2 * reach + 1, mask=body)
    gaps = np.zeros_like(body)
    for share in np.linspace(0, 1, 2 * reach + 1):
        gaps[tuple((middle + share * (np.argwhere(body & ~covered) - middle)).round().astype(int).T)] = True
    return ndimage.binary_closing(gaps, np.ones((3, 3))) & ~body


def _offsets(goal: np.ndarray) -> np.ndarray:
    """(2, rows, columns): where each cell lies from the first."""
    return np.indices(goal.shape[:2]) - len(goal) // 2


def _at_least(goal: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.dstack([goal[..., :ALPHA], np.maximum(goal[..., ALPHA], alpha)]).astype(np.float32)
