"""A notebook of a few cells, and the command that runs it."""

import sys
import time

import nbformat
import psutil

CLAIM = "run.claim('even', '<script>x</script>', run.seed % 2, below=1)"


def write(path, *sources, tags=()):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    for cell, tag in zip(cells, tags, strict=False):
        cell.metadata.tags = [tag]
    path.parent.mkdir(exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def tiny(folder, name, *body, after=()):
    start = (
        f"from weightbook.workbook.notebook import start\nrun = start({name!r}, globals(), uses_gpu=False)"
    )
    sources = ("pass", "SEED = 0\nOUT = 'out'", start, *body, "run.finish()", *after)
    return write(folder / f"{name}.ipynb", *sources, tags=["setup", "parameters"])


def command(path, **parameters):
    pairs = [word for name, value in parameters.items() for word in ("-p", name, value)]
    return [sys.executable, "-m", "weightbook", "run", path, *pairs]


def kernels_of(process):
    return [child for child in psutil.Process(process.pid).children() if "ipykernel" in str(child.cmdline())]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
