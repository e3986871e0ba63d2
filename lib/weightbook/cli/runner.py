"""Run notebooks into an output folder, and keep each one's outcome."""

import itertools
import json
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import filelock
import joblib
import nbformat
from tqdm import tqdm

from weightbook.cli import catalogue, colab, kernel
from weightbook.cli.export import export
from weightbook.cli.site import Site, failures
from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, cluster, folders, results
from weightbook.workbook.settings import Settings, assigned, refuse_unknown

AT_ONCE = 2  # notebooks: a quick one spends half its time on one core, importing, compiling and drawing


def run(
    notebooks: Sequence[Path], parameters: Mapping[str, str], check: Path | None = None, repository: str = ""
) -> list[str]:
    """Execute every notebook and write the index. Returns what went wrong, a line for each fault."""
    cells = {path: catalogue.parameters(catalogue.read(path)) for path in notebooks}
    accepted = {
        path: [*Settings.model_fields, *assigned(cell.source if cell else "")] for path, cell in cells.items()
    }
    refuse_unknown(parameters, dict.fromkeys(name for names in accepted.values() for name in names))
    settings, repository = Settings.read(parameters), repository and colab.check(repository)
    devices.choose(settings.DEVICE, gains=False, cluster=settings.CLUSTER)
    if settings.CLUSTER:
        cluster.check(settings.CLUSTER)
    earlier = results.read_run(check) if check else {}  # read first: it may be the folder about to be written
    earlier |= {each.notebook: each for each in earlier.values()}
    if check and (absent := [path.stem for path in notebooks if path.stem not in earlier]):
        raise WeightbookError(f"{check} has no results of {absent[0]} to check against.")

    out, stop = Path(settings.OUT).expanduser(), Event()
    site = Site(out, [path.stem for path in notebooks], repository)
    with _alone(out, stop):  # fails now, not after the work, if the folder cannot be written
        if repository:
            colab.write(out, repository)
        site.write_references()
        site.write_front()
    faults: dict[Path, list[str]] = {}

    def work(queue: list[Path]) -> None:
        for path in queue:
            given = {name: value for name, value in parameters.items() if name in accepted[path]}
            folder = folders.home(out, path.stem)
            with _alone(folder, stop, f"Waiting for another run of {path.stem} into {out}."):
                outcome = execute(path, given, folder, site, stop)
            if isinstance(outcome, str):
                faults[path] = [f"{path.stem}: {outcome}"]
            else:
                faults[path], moves = results.changes(earlier[path.stem], outcome) if check else ([], [])
                tally = claims.tally(outcome.claims)
                _say(f"{path.stem} ({outcome.profile}, {outcome.source}): {tally}", *moves)
            with _alone(out, stop):
                site.write_front()

    with ThreadPoolExecutor(min(AT_ONCE, joblib.cpu_count())) as pool:
        try:
            for done in as_completed([pool.submit(work, queue) for queue in _queues(notebooks, settings)]):
                done.result()
        finally:
            stop.set()
    _say(f"Open {site.front}")
    return [fault for path in notebooks for fault in faults[path]]


def _queues(notebooks: Sequence[Path], settings: Settings) -> list[list[Path]]:
    """Lists of notebooks that may run side by side. A study stays together, since it shares jobs and kernels.

    Larger profiles keep every core busy as it is, and a reader's notebook may need an earlier one's files.
    """
    if settings.PROFILE != "quick" or not all(map(catalogue.is_shipped, notebooks)):
        return [list(notebooks)]
    studies = [[path for path in notebooks if path.stem[:2] in s["notebooks"]] for s in results.studies()]
    return [*studies, [path for path in notebooks if not any(path in study for study in studies)]]


def _say(*lines: str) -> None:
    with tqdm.external_write_mode():  # above any progress bar
        start = "\r" * sys.stdout.isatty()  # a second bar, when it closes, leaves the cursor at the far right
        print(start + "\n".join(lines), flush=True)


@contextmanager
def _alone(folder: Path, stop: Event, waiting: str = "") -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock when its process ends, however it ends."""
    lock = filelock.FileLock(folder / ".weightbook-lock")
    while not lock.is_locked:
        if stop.is_set():
            raise CancelledError
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0.2)
        except filelock.Timeout:
            if waiting:
                _say(waiting)
            waiting = ""
        except OSError as error:
            raise WeightbookError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def execute(
    path: Path, parameters: Mapping[str, str], folder: Path, site: Site, stop: Event
) -> results.Results | str:
    """Run one notebook into `folder`, and return its results or its fault. Until its last cell has run, its
    files wait in a folder apart, so that one that fails leaves the earlier run as it was."""
    stage = folder.absolute() / ".weightbook-unfinished"
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir()
    digest, alone = files.sha256(path), export(path)
    executed, fault = kernel.execute(path, parameters, stage, stop)
    staged, final = (json.dumps(str(place))[1:-1] for place in (stage, folder))
    text = json.dumps(executed).replace(staged, final)
    notebook, run = _for_reading(nbformat.reads(text, as_version=4)), results.read(stage)
    for failure in failures(folder):
        failure.with_suffix(".html").unlink(missing_ok=True)
        failure.unlink()
    if fault or not run:
        notebook.metadata["fault"] = fault = fault or "it stopped before `run.finish()`."
        names = itertools.chain(["failed"], (f"failed-{n}" for n in itertools.count(2)))
        name = next(
            n for n in names if not any((folder / f"{n}.{end}").exists() for end in ("ipynb", "html"))
        )
        _save(notebook, folder / f"{name}.ipynb", site.page(notebook, path.stem, None))
        return fault
    files.write(stage / f"{path.stem}-export.ipynb", alone)
    there = [f"{path.stem}.ipynb", *(file.name for file in stage.glob("[!.]*"))]
    _save(notebook, stage / f"{path.stem}.ipynb", site.page(notebook, path.stem, run, there))
    run = run.model_copy(
        update={"notebook": path.stem, "environment": run.environment | {"notebook_sha256": digest}}
    )
    folders.publish(stage, folder, run)
    shutil.rmtree(stage)
    return run


def _save(notebook: nbformat.NotebookNode, path: Path, page: str) -> None:
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        output.get("data", {}).pop(folders.MIME, None)  # it is large, and may hold other people's weights
    files.write(path, nbformat.writes(notebook) + "\n")
    files.write(path.with_suffix(".html"), page)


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
            if folders.WIDGET in output.get("data", {}):
                output.data = {k: v for k, v in output.data.items() if k == folders.MIME} | {
                    "text/plain": folders.NO_KERNEL
                }
            if output.get("name") == "stdout":  # of a progress bar, only its last state
                output.text = re.sub(r"(?m)^[^\n]*\r(?!\n)", "", output.text)
    return notebook
