"""A notebook of a few cells, and the command that runs it."""

import sys

import nbformat

CLAIM = "run.claim('even', '<script>x</script>', basis='analogue', verdict=verdict(run.seed % 2 == 0))"


def tiny(folder, name, *body, after=()):
    start = "from weightbook.workbook.claims import verdict\nfrom weightbook.workbook.notebook import start\n"
    start += f"run = start({name!r}, globals(), takes={{'full': '1 s'}}, uses_gpu=False)"
    sources = ("pass", "SEED = 0\nOUT = 'out'", start, *body, "run.finish()", *after)
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata.tags, cells[1].metadata.tags = ["setup"], ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / f"{name}.ipynb"
    )
    return folder / f"{name}.ipynb"


def command(path, **parameters):
    """`weightbook run`, for a notebook that is not in the catalogue."""
    code = "from pathlib import Path; from weightbook.cli import runner; "
    return [sys.executable, "-c", code + f"exit(runner.run([Path({str(path)!r})], {parameters!r}) or 0)"]
