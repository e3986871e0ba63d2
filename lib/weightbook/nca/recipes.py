"""Edits 1–36 of the report, as algebra on the weights. `record.py` says what each was meant to do."""

from dataclasses import dataclass, replace

import numpy as np

from weightbook.common.errors import WeightbookError
from weightbook.nca.anatomy import Anatomy, anatomy
from weightbook.nca.damage import jitter
from weightbook.nca.record import RECORD, Record
from weightbook.nca.timer import Timer, confine, silence, width_for
from weightbook.nca.weights import ALPHA, CHANNELS, STATE, Weights

NOISE_SEED = 739431  # the report's


def without(direction: np.ndarray) -> np.ndarray:
    """The orthogonal projection that removes a unit vector."""
    return np.eye(CHANNELS) - np.outer(direction, direction)


def conserve(w: Weights, direction: np.ndarray) -> Weights:
    return w.with_arrays(w.w1, w.b1, w.w2 @ without(direction), w.b2 @ without(direction))


def homeostat(w: Weights, unit: int, mode: np.ndarray, per_alpha: float = 0) -> Weights:
    """Add −0.01·mode·(mode·x − per_alpha·alpha) to the update. A bias of 10 keeps the one ReLU linear."""
    w1, b1, w2, b2 = silence(w, [unit]).arrays()
    w1[STATE, unit], b1[unit], w2[unit] = mode, 10, -0.01 * mode
    w1[ALPHA, unit] -= per_alpha
    return w.with_arrays(w1, b1, w2, b2 + 0.1 * mode)


def reverse_units(w: Weights) -> Weights:
    return w.with_arrays(w.w1[:, ::-1], w.b1[::-1], w.w2[::-1], w.b2)


def rescale(t: Timer, factor: float) -> Timer:
    """The same timer, with q in other units."""
    return replace(
        t,
        threshold=t.threshold * factor,
        width=t.width * factor,
        drift=t.drift * factor,
        gate=t.gate / factor,
    )


def recipes(w: Weights, a: Anatomy) -> dict[int, Weights | Timer]:
    unit = a.units
    edit_1 = w.with_arrays(*confine(w, a.blue_from_red.projection))
    edit_2 = Timer(
        w, a.blue_from_red, trigger_unit=unit[7], saturation_unit=unit[78], bias_unit=unit[115],
        drift=1e-5, threshold=0, width=1, gain=0.2, gate=2, pull=0.2
    )  # fmt: skip
    edit_3 = conserve(w, a.weakest_output)
    edit_4 = silence(w, [unit[7], unit[16]])
    edit_5 = homeostat(w, unit[16], a.weakest_output)
    edit_6 = homeostat(w, unit[7], a.weakest_output)
    edit_7 = homeostat(w, unit[16], a.weakest_output, per_alpha=0.05)
    edit_8 = replace(
        edit_2,
        saturation_unit=unit[16],
        bias_unit=unit[111],
        drift=2e-6,
        threshold=2e-4,
        width=0.5,
        gain=1,
        gate=5,
        pull=1,
    )
    edit_9 = replace(edit_8, threshold=1e-4, width=0.01, gain=100, pull=0)
    edit_10 = w.with_arrays(*confine(w, without(a.quietest_hidden)))
    edit_11 = replace(edit_9, drift=1e-7, threshold=1e-5, width=1e-5, gain=1000, gate=500, pull=1)
    edit_12 = replace(edit_11, drift=2e-7)
    edit_13 = replace(edit_12, drift=3e-7)
    edit_14 = replace(edit_13, bias_unit=unit[6])
    edit_15 = replace(edit_14, bias_level=0.5)
    edit_16 = replace(edit_14, saturation_unit=unit[100])
    edit_17 = replace(edit_14, coordinate=a.blue_from_red_and_green)
    edit_18 = replace(edit_17, trigger_unit=unit[100])
    edit_19 = replace(edit_18, drift=2.5e-7)
    edit_20 = replace(edit_18, drift=3.5e-7)
    edit_21 = replace(edit_19, gate=250)
    edit_22 = replace(edit_19, bias_per_alpha=0.02)
    edit_23 = replace(edit_22, bias_per_alpha=0.04)
    edit_24 = replace(edit_22, drift=3.5e-7)
    edit_25 = replace(edit_22, drift=2e-7)
    edit_26 = replace(edit_22, gate=400)
    edit_27 = replace(edit_22, gate=600)
    edit_28 = replace(edit_22, base=jitter(w, 1e-4, NOISE_SEED))
    edit_29 = replace(edit_22, base=jitter(w, -1e-4, NOISE_SEED))
    edit_30 = replace(edit_22, base=jitter(w, 1e-3, NOISE_SEED))
    edit_31 = reverse_units(edit_22.weights)
    edit_32 = replace(edit_22, gain=250, width=width_for(gain=250))
    edit_33 = replace(edit_32, gain=64, width=width_for(gain=64))
    edit_34 = rescale(edit_32, 0.5)
    edit_35 = rescale(edit_32, 2)
    edit_36 = replace(edit_32, dtype="float64")
    return {int(name[5:]): edit for name, edit in locals().items() if name.startswith("edit_")}


@dataclass(frozen=True)
class Edit:
    record: Record
    weights: Weights
    timer: Timer | None = None  # its recipe, if it is a timer


def ledger(w: Weights) -> dict[int, Edit]:
    """The report's 36 edits, applied to any model with Distill's network."""
    if not w.has_distill_network:
        raise WeightbookError(f"The ledger is written for Distill's network, not {w}. Try `make_persistent`.")
    return {
        number: Edit(RECORD[number], made.weights, made)
        if isinstance(made, Timer)
        else Edit(RECORD[number], made)
        for number, made in sorted(recipes(w, anatomy(w)).items())
    }
