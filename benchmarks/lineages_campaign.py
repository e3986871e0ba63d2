"""The article's 96-member campaign on a CPU, under this library and under an earlier release.

git worktree add ../earlier COMMIT && python benchmarks/lineages_campaign.py ../earlier/lib

Both train the same members at the same time, each in one process with an empty job cache, after a warm-up
that compiles the kernels. Times are processor seconds. The beds are `full`'s, now and in 0.2.0, cut short.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np


def measure():
    from weightbook import lineages
    from weightbook.lineages import text

    beds = lineages.Bed(32, 1, 32, 16, 100, 3e-3, 2**11), lineages.Bed(64, 2, 32, 16, 30, 3e-3, 2**11)
    with tempfile.TemporaryDirectory() as cache:
        train = lineages.Trainer(text.python_topics(), cache, "cpu")
        lineages.evolve([replace(lineages.ARTICLE[4], generations=2)], replace(beds[0], steps=2), [1], train)
        for bed in beds:
            start = time.process_time()
            ledger = lineages.evolve(lineages.ARTICLE, bed, [0], train).ledger()
            print("result", json.dumps([str(bed), time.process_time() - start, ledger.test.tolist()]))


def under(library):
    command = [sys.executable, __file__, "--measure"]
    one_core = dict.fromkeys(["LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    output = subprocess.check_output(
        command, env=os.environ | one_core | {"PYTHONPATH": str(library)}, text=True
    )
    return [json.loads(line[7:]) for line in output.splitlines() if line.startswith("result ")]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--measure":
        measure()
    else:
        sides = ThreadPoolExecutor().map(under, [sys.argv[1], Path(__file__).parents[1] / "lib"])
        for (bed, slow, theirs), (_, fast, ours) in zip(*sides, strict=True):
            gap = np.abs(np.subtract(theirs, ours)).max()
            print(f"{bed}: {slow:.1f} s then, {fast:.1f} s now, {slow / fast:.2f}×; scores within {gap:.0e}")
