"""Does an edited organism keep the form that the original has at step 96? Our reconstruction of the test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from weightbook.common import compiled
from weightbook.common.errors import whole_number
from weightbook.nca.growth import MAX_SIDE, MAX_STEPS, back_end, fate, grow, models_of, numbers
from weightbook.nca.rule import Rule
from weightbook.nca.weights import ALPHA, LIVING, Weights

ADULT = Rule.adult  # the usual step of the reference
YOUTH = range(8, 256, 8)  # where maturity is looked for


@compiled.kernel(nogil=True)
def _compare(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    both, either, error, mass_x, mass_y = 0, 0, 0.0, 0.0, 0.0
    for r in range(x.shape[0]):
        for c in range(x.shape[1]):
            a, b = x[r, c, ALPHA], y[r, c, ALPHA]
            if a == 0 and b == 0:
                continue
            in_x, in_y = not a <= np.float32(LIVING), not b <= np.float32(LIVING)
            a, b = min(max(a, 0), 1), min(max(b, 0), 1)
            mass_x, mass_y, both, either = (
                mass_x + a,
                mass_y + b,
                both + (in_x & in_y),
                either + (in_x | in_y),
            )
            for k in range(3 if in_x or in_y else 0):
                error += (min(max(1 - a + x[r, c, k], 0), 1) - min(max(1 - b + y[r, c, k], 0), 1)) ** 2
    return both / max(either, 1), np.sqrt(error / max(3 * either, 1)), mass_x / max(mass_y, 1e-9)


def compare(state: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each grid: silhouette IoU, the pictures' RMSE over both silhouettes, and the alpha mass ratio."""
    x, y = np.broadcast_arrays(*(np.asarray(a, np.float32)[..., :4] for a in (state, reference)))
    measures = np.empty((3, *x.shape[:-3]))
    for grid in np.ndindex(x.shape[:-3]):  # a blown-up state measures as NaN, which passes nothing
        measures[:, *grid] = _compare(x[grid].copy(), y[grid].copy())
    iou, rmse, mass = measures
    return iou, rmse, mass


def resembles(iou: np.ndarray, rmse: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return (iou >= 0.8) & (rmse <= 0.15) & (mass >= 0.8) & (mass <= 1.2)


@dataclass(frozen=True, repr=False)
class Evaluation:
    steps: np.ndarray  # (time): 256, 512, … up to the last step
    iou: np.ndarray  # (seed, time)
    rmse: np.ndarray
    mass: np.ndarray
    maturity: np.ndarray  # (seed): the first step, tried every 8, that resembles the reference; else NaN
    fate: np.ndarray  # (seed): see `growth.fate`; at the last step

    @classmethod
    def join(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        """One evaluation from those of several groups of seeds."""
        columns = zip(*((p.iou, p.rmse, p.mass, p.maturity, p.fate) for p in parts), strict=True)
        return cls(parts[0].steps, *map(np.concatenate, columns))

    def passed_through(self, step: int) -> np.ndarray:
        """For each seed, whether it resembles the reference at every checkpoint up to `step`."""
        whole_number("step", step, self.steps[0], self.steps[-1])
        return np.all(resembles(self.iou, self.rmse, self.mass)[:, self.steps <= step], axis=1)

    @property
    def passed(self) -> np.ndarray:
        return self.passed_through(self.steps[-1])

    def medians(self) -> dict[str, float]:
        """Each measure's median over seeds, at the last step."""
        measures = {"IoU": self.iou, "RMSE": self.rmse, "mass": self.mass}
        return {name: float(np.median(values[:, -1])) for name, values in measures.items()}

    def __repr__(self) -> str:
        medians = ", ".join(f"{name} {value:.3f}" for name, value in self.medians().items())
        count = f"{self.passed.sum()} of {len(self.passed)}"
        return f"{count} seeds pass through step {self.steps[-1]} (median {medians})"


@overload
def evaluate(
    edited: Weights,
    original: Weights,
    seeds: Iterable[int] = ...,
    until: int = ...,
    size: int = ...,
    device: str = ...,
) -> Evaluation: ...
@overload
def evaluate(
    edited: Sequence[Weights],
    original: Weights,
    seeds: Iterable[int] = ...,
    until: int = ...,
    size: int = ...,
    device: str = ...,
) -> list[Evaluation]: ...
def evaluate(
    edited: Weights | Sequence[Weights],
    original: Weights,
    seeds: Iterable[int] = range(8),
    until: int = 2048,
    size: int = 72,
    device: str = "auto",
) -> Evaluation | list[Evaluation]:
    """Measure one model, or each of a list, against the original's adult under the same seeds."""
    models, [original] = models_of(edited), models_of([original])
    seeds = numbers("seed", seeds, 0, 2**32 - 1)
    until, size = whole_number("until", until, 256, MAX_STEPS), whole_number("size", size, 1, MAX_SIDE)
    steps = [*(2**k for k in range(8, (until - 1).bit_length())), until]
    device = back_end(device, len(models) * len(seeds) * until)
    at_once = max(2, 2**25 // (size**2 * (len(YOUTH) + len(steps))))  # rollouts in 512 MB
    rows: list[list[tuple[np.ndarray, ...]]] = [[] for _ in models]
    for s in range(0, len(seeds), at_once):
        some = seeds[s : s + at_once]
        reference = grow(original, original.rule.adult, some, size, channels=4, device=device)
        for m in range(0, len(models), group := at_once // len(some)):
            grown = grow(models[m : m + group], [*YOUTH, *steps], some, size, channels=4, device=device)
            for row, states in zip(rows[m:], grown, strict=False):
                row.append((*compare(states, reference), fate(states[:, -1])))

    results = []
    for row in rows:
        *measures, fates = map(np.concatenate, zip(*row, strict=True))
        mature = resembles(*measures)[:, : len(YOUTH) + 1]
        maturity = np.where(mature.any(axis=1), np.array([*YOUTH, 256])[mature.argmax(axis=1)], np.nan)
        iou, rmse, mass = (values[:, len(YOUTH) :] for values in measures)
        results.append(Evaluation(np.array(steps), iou, rmse, mass, maturity, fates))
    return results[0] if isinstance(edited, Weights) else results
