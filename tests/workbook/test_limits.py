"""Each limit in docs/formats.md: input past it is refused, with 200 MB to spare and no work done."""

import re
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from weightbook import lineages, nca, plasticity
from weightbook.memory import BoundedMemory, read_examples
from weightbook.plasticity import pairs, stats

SNAIL, RULE = nca.load("snail-growing"), stats.Analysis(margin=1)


def sparse(name, mebibytes):
    with Path(name).open("wb") as file:
        file.truncate(mebibytes * 2**20 + 1)
    return name


def png(side):
    """The header of a picture, without its pixels."""
    parts = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0), b"IDAT"
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return "a.png"


def endless_tensor():
    torch.save(torch.zeros(1).expand(2**30, 4), "a.pt")
    return "a.pt"


PAST = {
    "weight file": lambda: nca.load(sparse("a.npz", 1024)),
    "arrays in a weight file": lambda: nca.load([np.zeros(2)] * 401),
    "picture file": lambda: nca.load_target(sparse("a.png", 128)),
    "pixels": lambda: nca.load_target(png(8001)),
    "target": lambda: nca.train(np.ones((97, 97, 4))),
    "iterations": lambda: nca.train(np.ones((9, 9, 4)), 10**6 + 1),
    "grid": lambda: nca.grow(SNAIL, size=1025),
    "steps": lambda: nca.grow(SNAIL, 10**7 + 1),
    "seeds": lambda: nca.evaluate(SNAIL, SNAIL, range(10**6 + 1)),
    "states": lambda: nca.grow(SNAIL, range(65), size=1024),
    "side of a world": lambda: plasticity.Config(side=401),
    "founders": lambda: plasticity.Config(side=30, founders=301),
    "ticks": lambda: plasticity.trial(plasticity.REDUCED, 0, 10**8 + 20),
    "probed states": lambda: plasticity.trial(plasticity.REDUCED, 0, 20, states=10**5 + 1),
    "saved world": lambda: plasticity.World.load(sparse("a.npz", 2048)),
    "table of pairs": lambda: pairs.read_pairs(sparse("a.csv", 1)),
    "pairs": lambda: stats.compare(np.zeros(2001), np.zeros(2001), RULE),
    "simulated studies": lambda: stats.power([0, 1], 8, 0, RULE, studies=10_001),
    "text file": lambda: lineages.read_text(sparse("a.txt", 64)),
    "book file": lambda: lineages.load_book(sparse("a.npy", 128)),
    "tensor of a book": lambda: lineages.load_book(endless_tensor()),
    "rows of a book": lambda: lineages.consensus([np.ones((2049, 4))]),
    "model": lambda: lineages.Bed(width=2048, layers=48, context=1024),
    "windows of text": lambda: lineages.Bed(16, 1, 8, batch=4096, steps=10**6),
    "examples file": lambda: read_examples(sparse("a.csv", 256)),
    "budget": lambda: BoundedMemory(2**24 + 1),
    "memory file": lambda: BoundedMemory.load(sparse("a.wbm", 16)),
    "text": lambda: BoundedMemory().correct("a" * 20_001, "b"),
    "label": lambda: BoundedMemory().correct("a", "b" * 201),
}
NAMES_ITS_LIMIT = "limit|at most|may have|whole number from|from 1 to|less than or equal|has room for"


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    command, folder = [sys.executable, __file__], tmp_path_factory.mktemp("limits")
    lines = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return dict(line.split("\t") for line in lines)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("name", PAST)
def test_input_past_a_limit_is_refused_under_a_memory_cap(name, refusals):
    assert re.search(NAMES_ITS_LIMIT, refusals[name])


if __name__ == "__main__":
    used = psutil.Process()
    resource.setrlimit(resource.RLIMIT_DATA, [used.memory_info().data + 200 * 2**20] * 2)
    resource.setrlimit(resource.RLIMIT_CPU, [int(sum(used.cpu_times()[:2])) + 10] * 2)  # for all of them
    for name, attempt in PAST.items():
        try:
            attempt()
        except ValueError as error:
            print(name, " ".join(str(error).split()), sep="\t", flush=True)
