"""Time training beside Distill's recipe: `python benchmarks/nca_training.py [PICTURE…] [--baseline N]`.

A picture is `snail`, `ring`, `thin-ring`, `snail-96`, one of the ten emoji (after `weightbook fetch nca`), or
`emoji` for all ten. The method was tuned on the thin ring, the lizard, the smiley and the web.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np

EMOJI = ["lizard", "smiley", "explosion", "eye", "fish", "butterfly", "ladybug", "web", "pretzel", "tree"]


def target(name):
    from PIL import Image

    from weightbook.common import files
    from weightbook.workbook import data

    if name.endswith("ring"):  # 40 cells across, and 3 or 1.5 wide
        radius = np.hypot(*(np.indices((160, 160)) - 79.5)) / 4
        cover = (radius < 20) & (radius > (17 if name == "ring" else 18.5))
        return cover.reshape(40, 4, 40, 4).mean(axis=(1, 3))[..., None] * [0.1, 0.3, 0.8, 1]
    if name in EMOJI:
        left = 40 * EMOJI.index(name)
        image = Image.open(data.path("nca/emoji.png")).crop((left, 0, left + 40, 40))
    elif name == "snail-96":
        sys.path.append(str(Path(__file__).parents[1] / "scripts"))
        from make_organism import snail

        image = snail(96)
    else:
        image = Image.open(files.shipped("data/snail.png"))
    rgba = np.asarray(image) / 255
    return np.dstack([rgba[..., :3] * rgba[..., 3:], rgba[..., 3]])


def report(label, picture, **options):
    from weightbook import nca

    began, processor = time.perf_counter(), time.process_time()
    trained = nca.train(picture, device="cpu", **options)
    seconds, processor = time.perf_counter() - began, time.process_time() - processor
    likeness = "" if options.get("start") else f", IoU {trained.iou:.3f}, RMSE {trained.rmse:.3f}"
    effort = f"{len(trained.losses):,} iterations, {seconds:.1f} s ({processor:.0f} s of CPU)"
    print(f"\n{label}: {effort}{likeness}", flush=True)
    return trained, seconds


def main(arguments):
    from weightbook import nca
    from weightbook.nca.fast.vectors import WIDE
    from weightbook.nca.methods import METHODS

    print("Vectors:", "AVX-512" if WIDE else "256 bits or fewer")
    nca.train(target("snail"), 1, device="cpu")  # compiles
    same, whole = {"regime": arguments.regime, "seed": arguments.seed}, METHODS["distill"].iterations
    for name in [each for word in arguments.pictures for each in (EMOJI if word == "emoji" else [word])]:
        trained, ours = report(name, target(name), iterations=arguments.iterations, **same)
        if arguments.regime != "growing":
            late = nca.grow(trained.weights, 4096, range(8), nca.on_grid(target(name)).shape[:2], channels=4)
            iou, rmse, _ = np.median(nca.compare(late[:, 0], nca.on_grid(target(name))), axis=1)
            print(f"  At step 4096: IoU {iou:.3f}, RMSE {rmse:.3f}")
        if arguments.baseline:
            # Part of a run begins from a formed organism, as most of a whole run's iterations do.
            start = trained.weights if arguments.baseline < whole else None
            options = {"iterations": arguments.baseline, "method": "distill", "start": start}
            theirs = (
                report("  Distill's recipe", target(name), **options, **same)[1] * whole / arguments.baseline
            )
            scaled = f" (scaled from {arguments.baseline})" * (arguments.baseline != whole)
            print(f"  Its {whole:,} iterations{scaled}: {theirs:.0f} s, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", default=["snail"])
    parser.add_argument(
        "--baseline", type=int, default=4000, help="iterations of Distill's recipe; 0 for none"
    )
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--regime", default="growing")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--avx2", action="store_true", help="compile for a processor without AVX-512")
    arguments = parser.parse_args()
    if unknown := set(arguments.pictures) - {*EMOJI, "emoji", "snail", "snail-96", "ring", "thin-ring"}:
        parser.error(f"no such picture: {', '.join(unknown)}")
    if arguments.avx2:  # before numba is imported
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx2,+fma,+bmi,+bmi2")
    main(arguments)
