"""Live automata for a notebook: growth, the ledger of edits, a timer's settings, silencing and wounds.

Each is HTML that simulates in the browser, so it needs no kernel once shown, and works in a saved notebook.
"""

import html
import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from PIL import Image

from weightbook.nca.damage import silencings
from weightbook.nca.figures import to_bytes, weight_change
from weightbook.nca.measures import Evaluation
from weightbook.nca.page import Choice, Option, embed
from weightbook.nca.recipes import Edit
from weightbook.nca.timer import Timer, width_for
from weightbook.nca.weights import Weights
from weightbook.workbook.standalone import Fragment
from weightbook.workbook.transfer import data_url


def growth(
    models: Mapping[str, Weights], seed: int = 0, timer: Timer | None = None, last: int = 2048, size: int = 72
) -> Fragment:
    """Play, scrub, wound and edit the models side by side, as pictures, as one channel, or as a timer's q."""
    return Fragment(embed(models, seed=seed, timer=timer, last=last, size=size))


def ledger_browser(
    original: Weights, edits: Mapping[int, Edit], results: Mapping[int, Evaluation], seed: int = 0
) -> Fragment:
    """Step through the edits: what each hoped for, what it changed, and what grows."""

    def option(number: int, edit: Edit) -> Option:
        record = edit.record
        lines = {
            f"Edit {number}": record.title,
            "Hypothesis": record.hypothesis,
            "Reported": f"{record.outcome} ({record.passes} of 2 seeds pass)",
            "Measured": str(results[number]),
        }
        story = "".join(f"<p><b>{name}:</b> {html.escape(text)}</p>" for name, text in lines.items())
        parent, called = (
            (edits[record.parent].weights, f"edit {record.parent}")
            if record.parent in edits
            else (original, "the original")
        )
        Image.fromarray(to_bytes(weight_change(parent, edit.weights))).save(png := io.BytesIO(), "PNG")
        change = (
            f"<p><small>Change from {called}, a unit to a column: W1's 48 rows, b1, W2's 16, b2. Red is up."
            f'</small></p><img src="{data_url(png.getvalue(), "image/png")}" alt="weight change">'
        )
        return Option(str(number), f"edit {number}", edit.weights, edit.timer, story + change)

    options = [option(number, edit) for number, edit in edits.items()]
    choice = Choice("edit", options, first=list(edits).index(32) if 32 in edits else 0)
    models = {"unedited": original, "edited": original}
    return Fragment(embed(models, seed=seed, step=512, last=2048, choices=[choice]))


def timer_lab(timer: Timer, seed: int = 0) -> Fragment:
    """Move one of the ledger's bounded timers' clock, gate and gain, and see the organism regrown."""
    per_step = timer.threshold / timer.base.rule.fire_rate  # over the drift, the clock's length in steps

    def dial(name: str, now: float, others: Iterable[float], moved: Callable[[float], Timer]) -> Choice:
        values = sorted({now, *(value for value in others if not np.isclose(value, now, rtol=1e-3))})
        options = [
            Option(f"{value:.4g}", f"{name} {value:.4g}", (timer if value == now else moved(value)).weights)
            for value in values
        ]
        return Choice(name, options, first=values.index(now))

    levels = np.outer([0.1, 1, 10, 100, 1000], [1, 1.5, 2, 3, 5, 7]).ravel()
    choices = [
        dial(
            "clock", per_step / timer.drift, range(10, 401, 5), lambda t: replace(timer, drift=per_step / t)
        ),
        dial("gate", timer.gate, levels[12:-1], lambda gate: replace(timer, gate=gate)),
        dial("gain", timer.gain, levels[:-3], lambda gain: replace(timer, gain=gain, width=width_for(gain))),
    ]
    models = {"unedited": timer.base, "edited": timer.weights}
    return Fragment(embed(models, seed=seed, step=256, last=512, timer=timer, choices=choices))


def silencer(w: Weights, seed: int = 0) -> Fragment:
    """Choose one unit or channel, and see the organism grow without it."""
    options = [Option(part, f"without {part}", weights) for part, weights in silencings(w).items()]
    choice = Choice("silence", options, slider=False)
    return Fragment(embed({"unedited": w, "silenced": w}, seed=seed, last=256, choices=[choice]))


def wound_lab(models: Mapping[str, Weights], seed: int = 0, at: int = 512) -> Fragment:
    """The models at step `at`, to be wounded alike with the pointer or the Cut button."""
    return Fragment(embed(models, seed=seed, step=at, last=at + 384))
