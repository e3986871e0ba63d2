"""The manual's examples, as written, in a folder with the files that they name."""

import re
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch

from weightbook import nca
from weightbook.common import files
from weightbook.memory import streams

ROOT = files.shipped("")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_HERE = "fetch|--profile|--cluster|ITERATIONS"  # the network, a scheduler, or many minutes
START = "from weightbook.workbook import notebook; run = notebook.start('mine', {}, uses_gpu=False)"


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)
    return [re.sub(f"(?m)^{indent}", "", code) for indent, code in found]


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ROOT / "data/snail.png", tmp_path / "cat.png")
    shutil.copy(ROOT / "notebooks/06_exp014_lineages.ipynb", tmp_path / "novel.txt")
    w = nca.load("snail-growing")
    layers = {"fc0.weight": w.w1.T, "fc0.bias": w.b1, "fc1.weight": w.w2.T, "fc1.bias": w.b2}
    torch.save({name: torch.tensor(array) for name, array in layers.items()}, tmp_path / "model.pth")
    np.save(tmp_path / "my_book.npy", np.random.default_rng(0).normal(size=(64, 4)))
    (tmp_path / "mine.csv").write_text(
        "seed,on,off\n" + "".join(f"{n},0.0{n},0.0{9 - n}\n" for n in range(9))
    )
    tickets = streams.synthetic(0, labels=12, train=30).train
    (tmp_path / "tickets.csv").write_text("text,label\n" + "".join(f"{t},{label}\n" for t, label in tickets))
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_of_a_page_runs(page, shell, folder):
    shell(folder, sys.executable, "-c", "\n".join([START, *blocks(page, "python")]))


def commands():
    lines = (line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines())
    ours = (shlex.split(line, comments=True) for line in lines if not re.search(NOT_HERE, line))
    return sorted({shlex.join(words[1:]) for words in ours if words[0].endswith("weightbook")})


@pytest.mark.parametrize("command", commands())
def test_a_command_runs(command, shell, folder):
    assert "index.html" in shell(folder, sys.executable, "-m", "weightbook", *shlex.split(command))
