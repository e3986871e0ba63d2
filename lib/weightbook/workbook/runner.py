"""Execute notebooks with papermill, and keep each one's outcome."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from weightbook.workbook import catalogue, claims, devices, files, pages
from weightbook.workbook.errors import WeightbookError
from weightbook.workbook.settings import Settings, assigned, refuse_unknown

WIDGET = "application/vnd.jupyter.widget-view+json"


def run(notebooks: Sequence[Path], parameters: Mapping[str, str], check: Path | None = None) -> list[str]:
    """Execute every notebook and write `index.html`. Returns what went wrong, a line for each fault."""
    accepted = {n: assigned(catalogue.tagged(catalogue.read(n), "parameters").source) for n in notebooks}
    refuse_unknown(parameters, dict.fromkeys(name for names in accepted.values() for name in names))
    settings = Settings.read(parameters)
    devices.choose(settings.DEVICE, gains=False)
    earlier = claims.read_run(check) if check else {}  # read first: it may be the folder about to be written
    if check and (absent := [n.stem for n in notebooks if n.stem not in earlier]):
        raise WeightbookError(f"{check} has no results of {absent[0]} to check against.")

    out, faults = Path(settings.OUT).expanduser(), []
    pages.write_index(out)  # fails now, not after the work, if the folder cannot be written
    for path in notebooks:
        fault = execute(path, {k: v for k, v in parameters.items() if k in accepted[path]}, out / path.stem)
        if fault:
            faults.append(f"{path.stem}: {fault}")
        else:
            results = claims.read_run(out)[path.stem]
            print(
                f"{path.stem} ({results.profile}, {results.data}): {claims.tally(results.claims)}", flush=True
            )
            faults += claims.changes(earlier[path.stem], results) if check else []
        pages.write_index(out)
    print(f"Open {out / 'index.html'}")
    return faults


def execute(path: Path, parameters: Mapping[str, str], folder: Path) -> str | None:
    """Run one notebook into `folder`. A failed one goes to `failed.ipynb`, and spoils no earlier run."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    fault = None
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / path.name
        private = (
            {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
        )  # no open port
        try:
            papermill.execute_notebook(
                path,
                draft,
                dict(parameters),
                progress_bar={"desc": path.stem, "leave": False, "disable": None},
                store_widget_state=False,
                coalesce_streams=True,
                config=Config(KernelManager=private),
            )
        except papermill.PapermillExecutionError as error:
            first_line = error.source.strip().partition("\n")[0]
            fault = f"cell [{error.exec_count}] (`{first_line}`) raised {error.ename}: {error.evalue}"
        except DeadKernelError:
            begun = [cell for cell in catalogue.read(draft).cells if cell.metadata.papermill.start_time]
            fault = f"the kernel died in the cell `{begun[-1].source.splitlines()[0]}`. Is memory short?"
        notebook = _for_reading(catalogue.read(draft))

    name = "failed" if fault else path.stem
    if fault:
        notebook.metadata["fault"] = fault
    else:
        for stale in folder.glob("failed.*"):
            stale.unlink()
    files.write(folder / f"{name}.ipynb", nbformat.writes(notebook) + "\n")
    files.write(folder / f"{name}.html", pages.render(notebook, path.stem))
    return fault


def _for_reading(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Drop what means nothing without this kernel and this machine: widgets, paths and time stamps."""
    for name in ("widgets", "papermill"):
        notebook.metadata.pop(name, None)
    for cell in notebook.cells:
        for name in ("execution", "papermill"):
            cell.metadata.pop(name, None)
        for output in cell.get("outputs", ()):
            if WIDGET in output.get("data", {}):
                output.data = {"text/plain": "(Run the notebook in Jupyter or Colab to use this widget.)"}
    return notebook
