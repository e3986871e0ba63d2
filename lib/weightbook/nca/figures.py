"""Still pictures and animations of organisms and their weights."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from weightbook.common import files
from weightbook.nca.growth import fate, grow, picture
from weightbook.nca.weights import Weights

BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2}  # of a word over a picture


def channel_names(count: int) -> list[str]:
    return ["red", "green", "blue", "alpha", *(f"hidden {k}" for k in range(4, count))]


def _cropped(states: np.ndarray) -> np.ndarray:
    """States (…, rows, columns, channels) without the border that all of them leave empty."""
    occupied = np.argwhere(states.any(axis=(*range(states.ndim - 3), -1)))
    border = int(np.minimum(occupied, states.shape[-3:-1] - occupied - 1).min()) if len(occupied) else 0
    return states[..., border : -border or None, border : -border or None, :]


def gallery(
    title: str, rows: Mapping[str, Iterable[np.ndarray]], columns: Sequence[str], inches: float = 1.45
) -> None:
    """Show states in labelled rows and columns, all cropped alike to what any of them occupies."""
    states = np.array([[state[..., :4] for state in row] for row in rows.values()])
    states = _cropped(states)
    size = max(inches * len(columns) + 0.4, 5.5), inches * len(rows) + 0.6
    figure, axes = plt.subplots(*states.shape[:2], figsize=size, squeeze=False)
    for (r, c), axis in np.ndenumerate(axes):
        axis.imshow(picture(states[r, c]))
        if (outcome := str(fate(states[r, c]))) != "alive":
            axis.text(0.5, 0.5, outcome, ha="center", va="center", bbox=BACKING, transform=axis.transAxes)
        axis.set(xticks=[], yticks=[])
        axis.spines[:].set(visible=True, color="#dddddd")
        axis.set_title("" if r else columns[c], parse_math=False)
        axis.set_ylabel("" if c else list(rows)[r], parse_math=False)
    figure.suptitle(title, parse_math=False)
    plt.show()


def sheet(title: str, states: Mapping[str, np.ndarray], columns: int = 16, border: int = 10) -> None:
    """Many small labelled pictures, row by row, each without `border` cells of its grid's edge."""
    tiles = picture(np.array(list(states.values())))[:, border : -border or None, border : -border or None]
    rows, (_, height, width, _) = -(-len(tiles) // columns), tiles.shape
    pixels = np.ones((rows * height, columns * width, 3))
    _, axis = plt.subplots(figsize=(10, 10 * rows * height / (columns * width) + 0.4))
    for place, (label, tile) in enumerate(zip(states, tiles, strict=True)):
        top, left = place // columns * height, place % columns * width
        pixels[top : top + height, left : left + width] = tile
        axis.text(left, top + height - 2, label, fontsize=7.5, parse_math=False)
    axis.imshow(pixels)
    axis.set_axis_off()
    axis.figure.suptitle(title, parse_math=False)
    plt.show()


def lives(
    title: str, models: Mapping[str, Weights], at: Sequence[int], seed: int = 0, size: int = 72
) -> None:
    """A row for each model, and a column for each step."""
    states = grow(list(models.values()), at, seed, size, channels=4, device="cpu")[:, 0]
    gallery(title, dict(zip(models, states, strict=True)), [f"step {step}" for step in at])


def losses(curves: Mapping[str, np.ndarray]) -> None:
    _, axis = plt.subplots()
    for name, loss in curves.items():
        [raw] = axis.semilogy(loss, alpha=0.25, linewidth=0.6)
        median = [np.median(loss[max(0, i - 25) : i + 26]) for i in range(len(loss))]
        axis.semilogy(median, color=raw.get_color(), label=name)
    axis.set(
        xlabel="iteration", ylabel="mean squared error", title="Loss of each batch, and its running median"
    )
    axis.legend()
    plt.show()


def weight_change(before: Weights, after: Weights) -> np.ndarray:
    """(66, 128, 4) colours: W1, b1, W2 transposed and b2, a unit to a column. Red is up and blue is down,
    deeper for each factor of ten from 1e-8 to 1e3."""
    w1, b1, w2, b2 = (new.astype(float) - old for old, new in zip(before, after, strict=True))
    change = np.vstack([w1, b1, w2.T, np.pad(b2, (0, len(b1) - len(b2)))])
    depth = np.where(change != 0, 0.15 + 0.85 * np.log10(np.abs(change).clip(1e-8, 1e3) / 1e-8) / 11, 0)
    return plt.get_cmap("bwr")(0.5 + 0.5 * np.sign(change) * depth)


def to_bytes(colours: np.ndarray) -> np.ndarray:
    return (colours[..., :3] * 255 + 0.5).astype(np.uint8)


def life_steps(last: int) -> list[int]:
    """Steps to film: every third while the organism grows, then ever further apart."""
    return sorted(
        {*range(0, min(last, 144), 3), *np.geomspace(min(last, 144), last, 24).round().astype(int).tolist()}
    )


def save_animation(
    models: Sequence[Weights], path: str | Path, last: int = 2048, seed: int = 0, size: int = 72
) -> Path:
    """A GIF of the models growing side by side."""
    films = picture(grow(list(models), life_steps(last), seed, size, channels=4, device="cpu")[:, 0])
    first, *rest = (
        Image.fromarray(to_bytes(frame).repeat(4, 0).repeat(4, 1))
        for frame in np.concatenate(list(films), axis=2)
    )
    first.save(
        buffer := io.BytesIO(),
        "GIF",
        save_all=True,
        append_images=rest,
        duration=[70] * len(rest) + [1500],
        loop=0,
    )
    return files.write(path, buffer.getvalue())
