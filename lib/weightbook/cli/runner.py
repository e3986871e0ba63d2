"""Execute notebooks with papermill, and keep each one's outcome."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from weightbook.cli import catalogue, pages
from weightbook.cli.export import export
from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, cluster
from weightbook.workbook.settings import Settings, assigned, refuse_unknown

WIDGET = "application/vnd.jupyter.widget-view+json"


def run(notebooks: Sequence[Path], parameters: Mapping[str, str], check: Path | None = None) -> list[str]:
    """Execute every notebook and write `index.html`. Returns what went wrong, a line for each fault."""
    accepted = {n: assigned(catalogue.tagged(catalogue.read(n), "parameters").source) for n in notebooks}
    refuse_unknown(parameters, dict.fromkeys(name for names in accepted.values() for name in names))
    settings = Settings.read(parameters)
    devices.choose(settings.DEVICE, gains=False, cluster=settings.CLUSTER)
    if settings.CLUSTER:
        cluster.check(settings.CLUSTER)
    earlier = claims.read_run(check) if check else {}  # read first: it may be the folder about to be written
    if check and (absent := [n.stem for n in notebooks if n.stem not in earlier]):
        raise WeightbookError(f"{check} has no results of {absent[0]} to check against.")

    out, faults = Path(settings.OUT).expanduser(), []
    _write_index(out)  # fails now, not after the work, if the folder cannot be written
    for path in notebooks:
        with _alone(out / path.stem, f"Waiting for another run of {path.stem} into {out}."):
            outcome = execute(
                path, {k: v for k, v in parameters.items() if k in accepted[path]}, out / path.stem
            )
        if isinstance(outcome, str):
            faults.append(f"{path.stem}: {outcome}")
        else:
            print(
                f"{path.stem} ({outcome.profile}, {outcome.data}): {claims.tally(outcome.claims)}", flush=True
            )
            faults += claims.changes(earlier[path.stem], outcome) if check else []
        _write_index(out)
    print(f"Open {out / 'index.html'}")
    return faults


@contextmanager
def _alone(folder: Path, waiting: str = "") -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock when its process ends, however it ends."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        print(waiting, end="\n" * bool(waiting), flush=True)
        lock.acquire()
    except OSError as error:
        raise WeightbookError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def _write_index(out: Path) -> None:
    with _alone(out):
        files.write(out / "index.html", pages.index(out))


def execute(path: Path, parameters: Mapping[str, str], folder: Path) -> claims.Results | str:
    """Run one notebook into `folder`, and return its results or its fault. Only a run that reaches its
    last cell replaces an earlier one; a failed one goes to `failed.ipynb`."""
    with tempfile.TemporaryDirectory() as scratch:
        draft, results = Path(scratch) / path.name, Path(scratch) / "results.json"
        fault = _papermill(path, parameters, draft, results)
        notebook = _for_reading(catalogue.read(draft))
        made = (
            {}
            if fault
            else {f"{path.stem}-export.ipynb": export(path), results.name: results.read_text("utf-8")}
        )

    name = "failed" if fault else path.stem
    if fault:
        notebook.metadata["fault"] = fault
    made = {
        f"{name}.html": pages.render(notebook, path.stem),
        f"{name}.ipynb": nbformat.writes(notebook) + "\n",
    } | made
    for file, content in made.items():
        files.write(folder / file, content)
    for stale in () if fault else folder.glob("failed.*"):
        stale.unlink()
    return fault or claims.Results.model_validate_json(made["results.json"])


def _papermill(path: Path, parameters: Mapping[str, str], draft: Path, results: Path) -> str | None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    no_open_port = {"transport": "ipc", "ip": str(draft.parent / "kernel")} if os.name == "posix" else {}
    before = dict(os.environ)  # the kernel inherits it; a headless MPLBACKEND would drop every figure
    os.environ.update({claims.DRAFT: str(results), "MPLBACKEND": "module://matplotlib_inline.backend_inline"})
    try:
        papermill.execute_notebook(
            path,
            draft,
            dict(parameters),
            progress_bar={"desc": path.stem, "leave": False, "disable": None},
            store_widget_state=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=CRITICAL"],  # a kernel logs the interrupt that ends it as an error
            config=Config(KernelManager=no_open_port),
        )
    except papermill.PapermillExecutionError as error:
        first_line = error.source.strip().partition("\n")[0]
        return f"cell [{error.exec_count}] (`{first_line}`) raised {error.ename}: {error.evalue}"
    except DeadKernelError:
        begun = [cell for cell in catalogue.read(draft).cells if cell.metadata.papermill.start_time]
        return f"the kernel died in the cell `{begun[-1].source.splitlines()[0]}`. Is memory short?"
    finally:
        os.environ.clear()
        os.environ.update(before)
    return None if results.exists() else "it stopped before `run.finish()`."


def _for_reading(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Drop what means nothing without this kernel and this machine: widgets, paths and time stamps."""
    for name in ("widgets", "papermill"):
        notebook.metadata.pop(name, None)
    for cell in notebook.cells:
        for name in ("execution", "papermill"):
            cell.metadata.pop(name, None)
        if cell.cell_type == "markdown":  # each executed notebook has a folder of its own
            cell.source = re.sub(r"\]\((\d\w+)\.ipynb\)", r"](../\1/\1.ipynb)", cell.source)
        for output in cell.get("outputs", ()):
            if WIDGET in output.get("data", {}):
                output.data = {"text/plain": "(Run the notebook in Jupyter or Colab to use this widget.)"}
            if output.get("name") == "stdout":  # of a progress bar, only its last state
                output.text = re.sub(r"(?m)^[^\n]*\r(?!\n)", "", output.text)
    return notebook
