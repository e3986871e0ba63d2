"""Draw the bundled snail, and train it: `python scripts/make_organism.py [growing|persistent|regenerating]…`.

Writes `data/snail.png` and `data/snail-REGIME.safetensors`. A stopped run resumes. The further name `edited`
writes `make_persistent`'s edit of the growing snail.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from weightbook import nca

ROOT = Path(__file__).resolve().parents[1]
ZOOM = 16  # drawn large, on a 40×40 plan


def snail(side: int = 40) -> Image.Image:
    image = Image.new("RGBA", (40 * ZOOM, 40 * ZOOM))
    pen = ImageDraw.Draw(image)

    def disc(x, y, radius, colour):
        pen.ellipse([ZOOM * v for v in (x - radius, y - radius, x + radius, y + radius)], fill=colour)

    def stroke(colour, *points):
        """A Bézier curve through (x, y, radius) control points."""
        for t in np.linspace(0, 1, 200):
            curve = np.array(points, float)
            while len(curve) > 1:
                curve = (1 - t) * curve[:-1] + t * curve[1:]
            disc(*curve[0], colour)

    skin, sole, shell, groove, ink = "#58b85c", "#2f8a4c", "#f59b2d", "#b5451b", "#1d2b33"
    stroke(sole, (2, 33.5, 1.2), (10, 35, 2.6), (22, 34, 3), (29, 33, 3.4))
    stroke(skin, (2, 32.8, 1), (12, 32.5, 3), (34, 36, 4.5), (32, 20, 4.2))
    stroke(skin, (31, 19, 1.4), (30.5, 14, 1.1), (28.5, 10, 1.1))
    stroke(skin, (33.5, 19, 1.4), (35, 15, 1.1), (36, 11.5, 1.1))
    for x, y in (28.3, 8.8), (36.2, 10.4):
        disc(x, y, 2.9, skin)
        disc(x + 0.1, y, 2, "#fffbe8")
        disc(x + 0.5, y + 0.1, 1.15, ink)
    stroke(ink, (31.5, 22, 0.5), (33, 24.2, 0.6), (35, 22.5, 0.5))
    disc(16, 21, 10.8, groove)
    disc(16, 20.8, 9.7, shell)
    disc(14.6, 19, 6.6, "#fcbf49")
    for angle in np.linspace(0, 3.3 * np.pi, 600):
        radius = 0.6 + 0.9 * angle
        disc(
            16 + radius * np.cos(angle - 2.75 * np.pi),
            21 + radius * np.sin(angle - 2.75 * np.pi),
            0.8,
            groove,
        )
    return image.resize((side, side), Image.Resampling.BOX)


if __name__ == "__main__":
    snail().save(ROOT / "data/snail.png")
    for regime in sys.argv[1:] or ["growing", "persistent", "regenerating", "edited"]:
        if regime == "edited":
            print(regime, edited := nca.make_persistent(nca.load("snail-growing")))
            nca.save(edited.weights, ROOT / "data/snail-edited.safetensors")
            continue
        target, checkpoint = (
            nca.load_target(ROOT / "data/snail.png"),
            ROOT / f"outputs/runs/snail-{regime}.npz",
        )
        trained = nca.train(target, regime=regime, method="distill", checkpoint=checkpoint, device="cpu")
        nca.save(trained.weights, ROOT / f"data/snail-{regime}.safetensors")
        print(regime, trained)
