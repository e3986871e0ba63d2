"""Tell a picture's subject from what surrounds it: transparency, a plain background, frames and specks.

Pictures are straight (not premultiplied) RGBA from 0 to 1, and a mask is True on the subject.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from weightbook.nca.weights import ALPHA, LIVING

Box = tuple[slice, slice]
SAME_COLOUR = 0.08  # above the ringing of a JPEG
FAINTEST = 0.01  # the least difference from a background that can count
RIM = 0.15  # the share of each side in which frames and title bars are looked for
LINE = 1.5  # cells: the width given to a line that would be too faint to live


@dataclass(frozen=True)
class Subject:
    mask: np.ndarray
    ink: np.ndarray  # how strongly each pixel stands out. 0 in background that the subject encloses
    found_by: str  # "transparency", "colour" or "nothing"


def box(mask: np.ndarray) -> Box:
    """The smallest rectangle around a mask that is not empty."""
    return ndimage.find_objects(mask.astype(np.uint8))[0]


def find(rgba: np.ndarray) -> Subject:
    """What transparency leaves, unless that is a rectangle: a page or a window, with a subject on it.

    Rectangles are peeled in turn, so that frames, mats and letterbox bars go. A rectangle well inside the
    picture is taken for the subject, unless it is white.
    """
    alpha = rgba[..., ALPHA]
    visible = alpha > min(LIVING, alpha.max() / 3)
    kept = ~visible | _without_specks(visible)
    opaque = kept & (alpha > 0.9 * alpha.max())
    best = Subject(kept, alpha * (visible & kept), "nothing" if opaque.mean() > 0.999 else "transparency")
    for depth in range(4):
        if not opaque.any() or opaque[page := box(opaque)].mean() < 0.95:
            break
        shares = np.divide(opaque[page].shape, opaque.shape)
        if shares.prod() < 0.4 and shares.max() < 0.95 or not (keyed := _key(rgba[page], opaque[page])):
            break
        ink, white = np.zeros_like(alpha), keyed[1].min() > 0.85
        ink[page] = keyed[0]
        opaque = _without_specks(ndimage.binary_fill_holes(ink > 0))
        whole = depth == 0 and best.found_by == "nothing"
        if whole or opaque.any() and (white or shares.prod() > 0.85):
            best = Subject(opaque, ink * opaque, "colour")
    return best


def _key(rgba: np.ndarray, opaque: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """How far each pixel stands out, and the colour of the background. None if that is not plain."""
    rgb = rgba[..., :ALPHA]
    for inset in (0.03, 0, RIM):  # past a thin frame, at the very edge, and past a title bar
        ring = _ring(opaque.shape, inset) & opaque
        for model in (_smooth, _chequered):
            background = model(rgb, ring)
            distance = np.abs(rgb - background).max(axis=-1) * opaque
            corners = distance[ring][[0, -1]], distance[::-1].T[ring[::-1].T][[0, -1]]
            plain = (distance[ring] <= SAME_COLOUR).mean() >= (0.6 if model is _smooth else 0.9)
            colour = np.median(background[ring], axis=0)
            likely = inset < RIM or np.ptp(colour) < SAME_COLOUR  # so far in, a colour may be the subject's
            if plain and likely and (np.array(corners) > SAME_COLOUR).sum() <= 1:
                return _ink(distance, ring), colour
    return None


def _ring(shape: tuple[int, ...], inset: float) -> np.ndarray:
    """The outline of a rectangle that lies this share of the shorter side within the edge."""
    ring, gap = np.zeros(shape, bool), int(inset * min(shape))
    ring[gap : shape[0] - gap, gap : shape[1] - gap] = True
    ring[gap + 1 : shape[0] - gap - 1, gap + 1 : shape[1] - gap - 1] = False
    return ring


def _smooth(rgb: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """The ring's colour across the picture, with any even slope, as of light on paper."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in ring.shape), indexing="ij")
    places, colours = np.dstack([np.ones_like(x), y, x]), rgb[ring]
    on_ring, guess = places[ring], np.median(colours, axis=0)
    for _ in range(4):  # fit the better half, since the subject may cross the ring
        miss = np.abs(colours - guess).max(axis=-1)
        near = miss <= np.median(miss)
        plane = np.linalg.lstsq(on_ring[near], colours[near])[0]
        guess = on_ring @ plane
    return places @ plane


def _chequered(rgb: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """The pale grey squares by which an editor shows transparency, saved as part of the picture."""
    darker, lighter = np.quantile(rgb[ring].mean(axis=-1), [0.2, 0.9]).clip(0.7, 1)
    return rgb.mean(axis=-1, keepdims=True).clip(darker, lighter).repeat(3, axis=-1)


def _ink(distance: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """`distance`, where it is more than the background's noise and is no part of a frame."""
    floor = max(FAINTEST, 3 * np.median(distance[ring]))
    inside = np.ones(distance.shape, bool)
    for turn in range(4):
        lines, view = np.rot90(distance, turn) > max(floor, SAME_COLOUR / 2), np.rot90(inside, turn)
        covered, blur = lines.mean(axis=1), 1 + len(lines) // 200
        ends = [i for i in range(int(RIM * len(lines))) if covered[i] > 0.7 and covered[i + blur] < 0.3]
        view[: ends[-1] + blur if ends else 0] = False
    distance = distance * inside
    strong = distance > max(floor, min(SAME_COLOUR, distance.max() / 3))

    # A pale subject differs by less than ringing or a shadow does, but it is broad and has a sharp outline.
    width = 3 + min(distance.shape) // 100
    pale = ndimage.grey_opening(distance > floor, size=width)
    outline = pale & ~ndimage.minimum_filter(pale, 2 * width + 1)
    broad = (pale & ~ndimage.binary_fill_holes(strong)).sum() > strong.sum() / 4
    sharp = broad and np.median(distance[outline]) > 2 * floor
    return distance * (strong | pale if sharp else strong)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    """Drop dust, and small marks such as a signature, that lie away from the larger parts."""
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return mask
    areas = np.bincount(parts.ravel())[1:]
    share = np.r_[0, areas / areas.max()]
    body, kept = box((share >= 0.05)[parts]), np.zeros(count + 1, bool)
    gap = max(mask[body].shape) // 8
    nearby = tuple(slice(max(0, side.start - gap), side.stop + gap) for side in body)
    kept[parts[nearby]] = share[parts[nearby]] >= 0.002
    kept[parts[body]] = True
    return kept[parts] & mask


def thickened(rgba: np.ndarray, ink: np.ndarray, cell: float) -> np.ndarray:
    """A premultiplied picture with a margin, in which lines far thinner than `cell` pixels are drawn anew."""
    radius = LINE * cell / 2
    rgba, ink = (np.pad(a, [(int(radius) + 1,) * 2] * 2 + [(0, 0)] * (a.ndim - 2)) for a in (rgba, ink))
    solid = ndimage.uniform_filter((ink > 0).astype(np.float32), round(cell)) >= 0.4
    parts, _ = ndimage.label((ink > 0) & ~ndimage.maximum_filter(solid, 2 * round(cell) + 1), np.ones((3, 3)))
    thin = (parts > 0) & (np.bincount(parts.ravel()) >= cell)[parts]
    if not thin.any():
        return rgba
    weight = (thin * (ink / ink[thin].max()) ** 4)[..., None]  # a line's colour is at its core
    near = ndimage.uniform_filter(weight * rgba.astype(float), (*[2 * int(radius) + 3] * 2, 1))
    pen = ndimage.distance_transform_edt(~thin) <= radius
    rgba[pen] = near[pen] / near[pen, ALPHA:]
    return rgba
