"""Pictures to grow, from files as people have them."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from weightbook.common import files
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.nca.weights import ALPHA, LIVING

MOST_SIDE = 96  # growth spreads about half a cell a step, and has 64 to 96 steps
MOST_BYTES, MOST_PIXELS = 128 * 2**20, 64_000_000
WORKING_SIDE, MARGIN = 1024, 16
SAME_COLOUR = 0.08  # above the noise of a JPEG, below the palest colour that reads as not white


def load_target(path: str | Path, size: int = 40) -> np.ndarray:
    """A picture as premultiplied RGBA (rows, columns, 4).

    A larger one is cropped to its subject and shrunk to `size` a side. Without transparency, the subject is
    what a plain background leaves; where there is none, a warning says so.
    """
    size = whole_number("size", size, 1, MOST_SIDE)
    rgba = _decode(path)
    if rgba[..., ALPHA].min() > 0.98:
        rgba *= _silhouette(rgba[..., :ALPHA], path)[..., None]
    rows, columns = np.nonzero(rgba[..., ALPHA] > LIVING)
    if not len(rows):
        raise WeightbookError(f"{path} shows nothing to grow: it is transparent, or all one colour.")
    if max(rgba.shape[:2]) > size:
        rgba = rgba[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        height, width = (max(1, round(side * min(1, size / max(rgba.shape[:2])))) for side in rgba.shape[:2])
        planes = [
            Image.fromarray(rgba[..., k]).resize((width, height), Image.Resampling.BOX) for k in range(4)
        ]
        rgba = np.dstack(list(map(np.asarray, planes))).clip(0, 1)
    return rgba


def _decode(path: str | Path) -> np.ndarray:
    content = files.read(path, MOST_BYTES)
    too_large = WeightbookError(f"{path} is over the limit of {MOST_PIXELS // 10**6} megapixels.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(
                io.BytesIO(content), formats=["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"]
            )
        image.draft(None, (WORKING_SIDE, WORKING_SIDE))  # a large JPEG decodes straight to a smaller size
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode[0] in "IF":  # deep grey, which `convert` would clip to white
            levels = np.asarray(image)
            grey = (levels * np.float32(255 if image.mode == "F" else 1 / 257)).round().clip(0, 255)
            opaque = np.where(levels == image.info.get("transparency", -1), np.uint8(0), np.uint8(255))
            image = Image.fromarray(np.dstack([grey.astype(np.uint8), opaque]))
        image = image.convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        raise WeightbookError(
            f"{path} is damaged, or is not a PNG, JPEG, WebP, GIF, BMP or TIFF picture."
        ) from error
    image.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BOX)
    rgba = np.asarray(image, np.float32) / 255
    rgba[..., :ALPHA] *= rgba[..., ALPHA:]
    return rgba


def _silhouette(rgb: np.ndarray, path: str | Path) -> np.ndarray:
    """All but the background that reaches the edge, so that the white of an eye stays."""
    from scipy import ndimage

    def edge(a: np.ndarray) -> np.ndarray:
        return np.concatenate([a[0], a[-1], a[:, 0], a[:, -1]])

    subject = np.abs(rgb - np.median(edge(rgb), axis=0)).max(axis=-1) > SAME_COLOUR
    if edge(subject).mean() > 0.4 or subject[[0, 0, -1, -1], [0, -1, 0, -1]].sum() > 1:
        warnings.warn(
            f"{Path(path).name} has no transparency and no plain background around its edge, so the whole "
            "rectangle will be grown. For a silhouette, save it with a transparent or one-colour background.",
            stacklevel=3,
        )
        return np.ones_like(subject)
    parts, _ = ndimage.label(ndimage.binary_fill_holes(subject), np.ones((3, 3)))
    areas = np.bincount(parts.ravel(), minlength=2)
    return (parts > 0) & (areas >= areas[1:].max() / 500)[parts]  # dust and JPEG ringing are not the subject


def on_grid(target: np.ndarray) -> np.ndarray:
    """A target in the middle of a square grid: 72 a side, or more to leave 16 cells around it."""
    target = np.asarray(target, np.float32) if isinstance(target, np.ndarray) else np.empty(0)
    if target.ndim != 3 or target.shape[2] != 4 or not 0 < max(target.shape[:2]) <= MOST_SIDE:
        raise WeightbookError(
            f"A target is an array (rows, columns, 4), at most {MOST_SIDE} a side. See nca.load_target."
        )
    if not ((target >= 0) & (target <= 1)).all() or not (target[..., ALPHA] > LIVING).any():
        raise WeightbookError("A target's values must be from 0 to 1, with some alpha above 0.1.")
    side = max(72, max(target.shape[:2]) + 2 * MARGIN)
    return np.pad(
        target, [*((side // 2 - n // 2, side - side // 2 - (n - n // 2)) for n in target.shape[:2]), (0, 0)]
    )
