"""The article's 96-member campaign on a CPU, under this library and under an earlier release.

git worktree add /tmp/earlier COMMIT && python benchmarks/lineages_campaign.py /tmp/earlier/lib

Both train the same members on all cores with an empty job cache, after a warm-up that starts the workers and
compiles the kernels. Steps and scored bytes are cut in proportion from the `full` beds of the two releases.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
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
            start = time.perf_counter()
            ledger = lineages.evolve(lineages.ARTICLE, bed, [0], train).ledger()
            print("result", json.dumps([str(bed), time.perf_counter() - start, ledger.test.tolist()]))


def under(library):
    command = [sys.executable, __file__, "--measure"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(library)}, text=True)
    return [json.loads(line[7:]) for line in output.splitlines() if line.startswith("result ")]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--measure":
        measure()
    else:
        sides = under(sys.argv[1]), under(Path(__file__).parents[1] / "lib")
        for (bed, slow, theirs), (_, fast, ours) in zip(*sides, strict=True):
            gap = np.abs(np.subtract(theirs, ours)).max()
            print(f"{bed}: {slow:.1f} s then, {fast:.1f} s now, {slow / fast:.2f}×; scores within {gap:.0e}")
