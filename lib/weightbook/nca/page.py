"""Automata that run in a browser: HTML that holds the weights and a simulator, and needs nothing else."""

import base64
import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.nca import firing
from weightbook.nca.growth import MAX_SIDE, grow, models_of
from weightbook.nca.rule import usual_filters
from weightbook.nca.timer import Timer
from weightbook.nca.weights import ALPHA, Weights

MAX_STEP, MAX_REACH = 2**20, 72
FRAGMENT = """<div class="nca-player" data-lm-suppress-shortcuts="true">
<p>A live automaton belongs here. It needs JavaScript, and in Jupyter a notebook that is trusted or run.</p>
<script type="application/json">{scene}</script></div>
<script>(() => {{
{code}}})()</script>"""
DOCUMENT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><title>{title}</title>
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 460px; margin: 1rem auto; padding: 0 12px">
{player}
<p>This is a neural cellular automaton. Every cell runs the same small network, and sees only its eight
neighbours. The picture is computed here as you watch, from one first cell.</p>
</body></html>
"""


@dataclass(frozen=True)
class Option:
    label: str  # on the control
    title: str  # above the picture
    weights: Weights
    timer: Timer | None = None
    note: str = ""  # HTML, below the player


@dataclass(frozen=True)
class Choice:
    """A control that changes the last model. Each option sends only the weights in which it differs from
    that model, so choices that touch different weights combine."""

    name: str
    options: Sequence[Option]
    first: int = 0
    slider: bool = True  # or a menu


def embed(
    models: Mapping[str, Weights],
    *,
    autoplay: bool = False,
    seed: int = 0,
    size: int = 72,
    step: int | None = None,
    last: int = 2048,
    timer: Timer | None = None,
    choices: Sequence[Choice] = (),
) -> str:
    """An HTML fragment in which the models grow side by side, under the masks that `grow` gives this seed.

    It opens on the adult or at `step`, or with `autoplay` plays from the first cell. Play pauses at `last`.
    """
    if not isinstance(models, Mapping):
        raise WeightbookError('Expected models by name, such as {"mine": weights}.')
    listed, last = models_of(list(models.values())), whole_number("last", last, 1, MAX_STEP)
    step = listed[-1].rule.adult if step is None else whole_number("step", step, 0, MAX_STEP)
    scene = {
        "models": [
            describe(w) | {"name": str(name), "timer": _timer(timer, w)}
            for name, w in zip(models, listed, strict=True)
        ],
        "choices": [vars(c) | {"options": [_option(o, listed[-1]) for o in c.options]} for c in choices],
        "seed": whole_number("seed", seed, 0, 2**32 - 1),
        "size": whole_number("size", size, 1, MAX_SIDE),
        "step": min(step, last),
        "last": last,
        "autoplay": bool(autoplay),
        "style": source("player.css"),
    }
    text = json.dumps(scene, separators=(",", ":")).replace("<", "\\u003c")
    return FRAGMENT.format(scene=text, code=source("automaton.js") + source("player.js"))


def document(w: Weights, title: str) -> str:
    """A whole page that plays one model, on a grid with room for its adult."""
    adult = grow(w, w.rule.adult, size=2 * MAX_REACH + 1, channels=4, device="cpu")[0, 0]
    reach = np.abs(np.argwhere(adult[..., ALPHA] > w.rule.living) - MAX_REACH).max(initial=0)
    size = max(72, 2 * int(reach) + 16) if reach < MAX_REACH else 72  # no grid suits one that fills them all
    return DOCUMENT.format(title=html.escape(title), player=embed({title: w}, autoplay=True, size=size))


def source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def describe(w: Weights) -> dict[str, Any]:
    """A model as automaton.js takes it."""
    return asdict(w.rule) | {
        "channels": w.channels,
        "units": w.units,
        "weights": _base64(_flat(w)),
        "threshold": firing.threshold(w.rule.fire_rate),
        "first_cell": w.first_cell.tolist(),
        "filters": [*usual_filters().reshape(3, 9).tolist(), *w.rule.filters],
        "clip": _base64(w.rule.clip),  # JSON has no infinity
        "max_update": w.rule.max_update if w.rule.max_update < np.inf else None,
    }


def _flat(w: Weights) -> np.ndarray:
    return np.concatenate([array.ravel() for array in w])


def _base64(numbers: ArrayLike) -> str:
    return base64.b64encode(np.asarray(numbers, "<f4").tobytes()).decode()


def _timer(timer: Timer | None, w: Weights) -> dict[str, Any] | None:
    if not timer or timer.coordinate.channels != w.channels:
        return None
    return {"vector": timer.coordinate.vector.tolist(), "threshold": timer.threshold or timer.drift}


def _option(option: Option, base: Weights) -> dict[str, Any]:
    if option.weights.rule != base.rule or option.weights.w1.shape != base.w1.shape:
        raise WeightbookError(f"{option.title} must have the shape and the rule of {base}.")
    weights = _flat(option.weights)
    edges = np.flatnonzero(np.diff(weights != _flat(base), prepend=False, append=False)).reshape(-1, 2)
    runs = [(start, _base64(weights[start:end])) for start, end in edges.tolist()]
    texts = {"label": option.label, "title": option.title, "note": option.note}
    return texts | {"runs": runs, "timer": _timer(option.timer, base)}
