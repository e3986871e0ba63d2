"""Widgets that step through growth, the ledger of edits, a timer's settings, silencing and wounds."""

import html
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import ipywidgets as ui
import matplotlib as mpl
import numpy as np

from weightbook.nca.damage import Wound, silencings
from weightbook.nca.figures import channel_names, life_steps, to_bytes, weight_change
from weightbook.nca.growth import grow, picture
from weightbook.nca.measures import Evaluation
from weightbook.nca.player import Player, png_url
from weightbook.nca.recipes import Edit
from weightbook.nca.timer import Timer, width_for
from weightbook.nca.weights import Weights
from weightbook.workbook import controls


def _film(w: Weights, steps: list[int], seed: int) -> np.ndarray:
    return picture(grow(w, steps, seed, channels=4, device="cpu")[0])


def growth(
    models: Mapping[str, Weights], seed: int = 0, timer: Timer | None = None, last: int = 2048, size: int = 72
) -> ui.VBox:
    """Play and scrub the models side by side, as pictures, as any one channel, or as a timer's q."""
    steps, player, legend = life_steps(last), Player(), ui.Label()
    films = grow(list(models.values()), steps, seed, size, device="cpu")[:, 0]
    names = channel_names(films.shape[-1])
    for film in films:
        for state in film:  # a frame at a time, here and below, so that a large grid needs no second copy
            np.nan_to_num(state, copy=False)

    def clock(state: np.ndarray) -> np.ndarray:
        depth = np.log10(np.abs(timer.coordinate.read(state)) / timer.threshold + 1e-9) if timer else 0
        return np.where(state.any(axis=-1, keepdims=True), mpl.colormaps["viridis"]((depth + 2) / 5), 1)

    def update(view: str) -> None:
        paint: Callable[[np.ndarray], np.ndarray]
        if view == "picture":
            paint, legend.value = picture, ""
        elif view == "timer":
            paint, legend.value = (
                clock,
                "|q|: purple is newborn, blue is due, yellow is past it or has no timer.",
            )
        else:
            k, colours = names.index(view), mpl.colormaps["bwr"]
            reach = max(float(np.median(np.abs(films[..., k]).max(axis=(-2, -1)))), 1e-3)
            paint = lambda state: colours(0.5 + 0.5 * state[..., k] / reach)  # noqa: E731
            legend.value = f"From −{reach:.2g} (blue) to {reach:.2g} (red)."
        player.show({name: map(paint, film) for name, film in zip(models, films, strict=True)}, steps)

    views = ["picture", *(["timer"] if timer else []), *names]
    return controls.panel([[ui.Dropdown(options=views, description="view")]], update, player, legend)


def ledger_browser(
    original: Weights, edits: Mapping[int, Edit], results: Mapping[int, Evaluation], seed: int = 0
) -> ui.VBox:
    """Step through the edits: what each hoped for, what it changed, and what grows."""
    steps, player, story, change = life_steps(1024), Player(), ui.HTML(), ui.HTML()
    unedited = _film(original, steps, seed)

    def update(number: int) -> None:
        record, weights = edits[number].record, edits[number].weights
        lines = {
            f"Edit {number}": record.title,
            "Hypothesis": record.hypothesis,
            "Reported": f"{record.outcome} ({record.passes} of 2 seeds pass)",
            "Measured": str(results[number]),
        }
        story.value = "".join(
            f"<div><b>{name}:</b> {html.escape(text)}</div>" for name, text in lines.items()
        )
        parent, called = (
            (edits[record.parent].weights, f"edit {record.parent}")
            if record.parent
            else (original, "the original")
        )
        change.value = (
            f"<div>Change from {called}, a unit to a column: W1's 48 rows, b1, W2's 16, b2. Red is up.</div>"
            f'<img src="{png_url(to_bytes(weight_change(parent, weights)))}" alt="weight change" '
            'style="width:512px; image-rendering:pixelated; border:1px solid #ccc">'
        )
        player.show({"unedited": unedited, f"edit {number}": _film(weights, steps, seed)}, steps)

    slider = ui.IntSlider(32, min(edits), max(edits), description="edit", continuous_update=False)
    slider.layout.width = "512px"
    return controls.panel([[slider]], update, story, player, change)


def timer_lab(timer: Timer, seed: int = 0) -> ui.VBox:
    """Move one of the ledger's bounded timers' clock, gate and gain, and see the organism regrown."""
    steps, player, fire_rate = life_steps(512), Player(), timer.base.rule.fire_rate
    unedited = _film(timer.base, steps, seed)

    def update(age: int, gate: float, gain: float) -> None:
        moved = replace(
            timer, drift=timer.threshold / (age * fire_rate), gate=gate, gain=gain, width=width_for(gain)
        )
        panels = {
            "unedited": unedited,
            f"clock {age} steps, gate {gate:.0f}, gain {gain:.3g}": _film(moved.weights, steps, seed),
        }
        player.show(panels, steps)

    lazy: dict[str, Any] = {"continuous_update": False, "layout": {"width": "512px"}}
    sliders = [
        ui.IntSlider(round(timer.threshold / timer.drift / fire_rate), 10, 400, description="clock", **lazy),
        ui.FloatLogSlider(timer.gate, min=1, max=3.7, description="gate", readout_format=".0f", **lazy),
        ui.FloatLogSlider(timer.gain, min=-1, max=3.3, description="gain", **lazy),
    ]
    return controls.panel([[slider] for slider in sliders], update, player)


def silencer(w: Weights, seed: int = 0) -> ui.VBox:
    """Choose one unit or channel, and see the organism grow without it."""
    steps, player = life_steps(256), Player()
    unedited = _film(w, steps, seed)
    silenced = silencings(w)

    def update(part: str) -> None:
        player.show({"unedited": unedited, f"without {part}": _film(silenced[part], steps, seed)}, steps)

    return controls.panel([[ui.Dropdown(options=list(silenced), description="silence")]], update, player)


def wound_lab(models: Mapping[str, Weights], seed: int = 0, at: int = 512) -> ui.VBox:
    """Wound each adult alike, and play what follows."""
    steps, player = [at + step for step in life_steps(384)], Player()
    adults = [grow(w, at, seed, device="cpu")[0, 0] for w in models.values()]

    def update(shape: str, percent: int, place: int) -> None:
        starts = (Wound(shape, percent / 100)(adult, seed, place) for adult in adults)
        films = {
            name: picture(grow(w, steps, seed, start=start, start_step=at, channels=4, device="cpu")[0])
            for (name, w), start in zip(models.items(), starts, strict=True)
        }
        player.show(films, steps)

    rows = [
        ui.Dropdown(options=["cut", "hole"], description="wound"),
        ui.IntSlider(25, 5, 95, 5, description="% of body", continuous_update=False),
        ui.IntSlider(0, 0, 20, description="place", continuous_update=False),
    ]
    return controls.panel([[control] for control in rows], update, player)
