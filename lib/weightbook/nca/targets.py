"""Pictures to grow, from files as people have them."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from weightbook.common import files
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.nca.weights import ALPHA, LIVING

MAX_SIDE = 96  # growth spreads about half a cell a step, and has 64 to 96 steps
MAX_BYTES, MAX_PIXELS = 128 * 2**20, 64_000_000
WORKING_SIDE, MARGIN = 1024, 16


def load_target(path: str | Path, size: int = 40) -> np.ndarray:
    """A picture as premultiplied RGBA (rows, columns, 4).

    The subject is what transparency or a plain background leaves, less frames and specks; where there is
    neither, a warning says so. A larger picture is cropped to it and shrunk to `size` a side.
    """
    from weightbook.nca import subject  # SciPy is slow to import

    size, image, name = whole_number("size", size, 1, MAX_SIDE), _decode(path), Path(path).name
    full_side = max(image.size)
    image.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BOX)
    rgba = np.asarray(image, np.float32) / 255
    found = subject.find(rgba)
    if not found.ink.any():
        raise WeightbookError(
            f"{path} shows nothing to grow: it is transparent, or all one colour. A subject of its "
            "background's colour needs to be saved with a transparent background."
        )
    crop = subject.box(found.ink > 0)
    if found.found_by == "nothing":
        warnings.warn(
            f"{name} has no transparency and no plain background around its edge, so the whole "
            "rectangle will be grown. For a silhouette, save it with a transparent or one-colour background.",
            stacklevel=2,
        )
    elif found.found_by == "colour" and found.mask.mean() < 0.005:
        warnings.warn(
            f"Only {found.mask.mean():.2%} of {name} can be told from its background, and only that will be "
            "grown. If the subject is larger, save it on transparency or on another colour.",
            stacklevel=2,
        )
    rgba[..., ALPHA] *= found.mask
    rgba[..., :ALPHA] *= rgba[..., ALPHA:]
    if full_side > size:
        pixels = max(found.mask[crop].shape)
        cells = min(size, round(pixels * full_side / max(image.size)))
        rgba = rgba[crop]
        if pixels > 2 * cells:
            rgba = subject.thickened(rgba, found.ink[crop], pixels / cells)
        rgba = _resized(rgba, cells)
    if not (rgba[..., ALPHA] > LIVING).any():
        raise WeightbookError(
            f"{path} is too faint to grow: a cell lives only where it is over {LIVING:.0%} opaque. "
            "Make the picture more opaque."
        )
    return rgba


def _resized(rgba: np.ndarray, side: int) -> np.ndarray:
    """The part of a premultiplied picture that can be seen, with `side` cells along its longer side."""
    rows, columns = np.nonzero(rgba[..., ALPHA] > min(LIVING, rgba[..., ALPHA].max() / 3))
    rgba = rgba[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    height, width = (max(1, round(n * side / max(rgba.shape[:2]))) for n in rgba.shape[:2])
    planes = [Image.fromarray(rgba[..., k]).resize((width, height), Image.Resampling.BOX) for k in range(4)]
    return np.dstack(list(map(np.asarray, planes))).clip(0, 1)


def _decode(path: str | Path) -> Image.Image:
    content = files.read(path, MAX_BYTES)
    too_large = WeightbookError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(
                io.BytesIO(content), formats=["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"]
            )
        image.draft(None, (WORKING_SIDE, WORKING_SIDE))  # a large JPEG decodes straight to a smaller size
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode[0] in "IF":  # deep grey, which `convert` would clip to white
            levels = np.asarray(image)
            grey = (levels * np.float32(255 if image.mode == "F" else 1 / 257)).round().clip(0, 255)
            opaque = np.where(levels == image.info.get("transparency", -1), np.uint8(0), np.uint8(255))
            image = Image.fromarray(np.dstack([grey.astype(np.uint8), opaque]))
        return image.convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError) as error:
        raise WeightbookError(
            f"{path} is damaged, or is not a PNG, JPEG, WebP, GIF, BMP or TIFF picture."
        ) from error


def on_grid(target: np.ndarray) -> np.ndarray:
    """A target in the middle of a square grid: 72 a side, or more to leave 16 cells around it."""
    target = np.asarray(target, np.float32) if isinstance(target, np.ndarray) else np.empty(0)
    if target.ndim != 3 or target.shape[2] != 4 or not 0 < max(target.shape[:2]) <= MAX_SIDE:
        raise WeightbookError(
            f"A target is an array (rows, columns, 4), at most {MAX_SIDE} a side. See nca.load_target."
        )
    if not ((target >= 0) & (target <= 1)).all() or not (target[..., ALPHA] > LIVING).any():
        raise WeightbookError("A target's values must be from 0 to 1, with some alpha above 0.1.")
    side = max(72, max(target.shape[:2]) + 2 * MARGIN)
    return np.pad(
        target, [*((side // 2 - n // 2, side - side // 2 - (n - n // 2)) for n in target.shape[:2]), (0, 0)]
    )
