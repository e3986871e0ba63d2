"""Execute notebooks with papermill, and keep each one's outcome."""

import itertools
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from weightbook.cli import catalogue, colab
from weightbook.cli.export import export
from weightbook.cli.site import Site, failures
from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, cluster, folders, results
from weightbook.workbook.settings import Settings, assigned, refuse_unknown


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

    out, faults = Path(settings.OUT).expanduser(), []
    site = Site(out, [path.stem for path in notebooks], repository)
    with _alone(out):  # fails now, not after the work, if the folder cannot be written
        if repository:
            colab.write(out, repository)
        site.write_references()
        site.write_front()
    for path in notebooks:
        given = {name: value for name, value in parameters.items() if name in accepted[path]}
        with _alone(
            folder := folders.home(out, path.stem), f"Waiting for another run of {path.stem} into {out}."
        ):
            outcome = execute(path, given, folder, site)
        if isinstance(outcome, str):
            faults.append(f"{path.stem}: {outcome}")
        else:
            print(
                f"{path.stem} ({outcome.profile}, {outcome.source}): {claims.tally(outcome.claims)}",
                flush=True,
            )
            reversals, moves = results.changes(earlier[path.stem], outcome) if check else ([], [])
            print(*moves, sep="\n", end="\n" * bool(moves))
            faults += reversals
        with _alone(out):
            site.write_front()
    print(f"Open {site.front}")
    return faults


@contextmanager
def _alone(folder: Path, waiting: str = "") -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock when its process ends, however it ends."""
    lock = filelock.FileLock(folder / ".weightbook-lock")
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


def execute(path: Path, parameters: Mapping[str, str], folder: Path, site: Site) -> results.Results | str:
    """Run one notebook into `folder`, and return its results or its fault. Until its last cell has run, its
    files wait in a folder apart, so that one that fails leaves the earlier run as it was."""
    stage = folder.absolute() / ".weightbook-unfinished"
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir()
    digest, alone = files.sha256(path), export(path)
    with tempfile.TemporaryDirectory() as scratch:
        fault = _papermill(path, parameters, draft := Path(scratch) / "draft.ipynb", stage)
        staged, final = (json.dumps(str(place), ensure_ascii=False)[1:-1] for place in (stage, folder))
        text = draft.read_text("utf-8").replace(staged, final)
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


def _papermill(path: Path, parameters: Mapping[str, str], draft: Path, stage: Path) -> str | None:
    notebook, home = catalogue.read(path), None
    if cell := catalogue.parameters(notebook):
        cell.metadata.tags = list(dict.fromkeys([*cell.metadata.get("tags", ()), "parameters"]))
    if not catalogue.is_shipped(
        path
    ):  # it runs in its own folder, as in Jupyter, and the command's paths follow
        home, out = path.absolute().parent, Path(Settings.read(parameters).OUT).expanduser()
        paths = {name: Path(value) for name, value in parameters.items() if name not in Settings.model_fields}
        paths = {name: file for name, file in paths.items() if os.path.isfile(file)} | {"OUT": out}  # noqa: PTH113
        parameters = {**parameters, **{name: str(file.absolute()) for name, file in paths.items()}}
    logging.getLogger("papermill").setLevel(logging.ERROR)
    no_open_port = {"transport": "ipc", "ip": str(draft.parent / "kernel")} if os.name == "posix" else {}
    before = dict(os.environ)  # the kernel inherits it; a headless MPLBACKEND would drop every figure
    os.environ.update({folders.STAGE: str(stage), "MPLBACKEND": "module://matplotlib_inline.backend_inline"})
    try:
        papermill.execute_notebook(
            notebook,
            draft,
            dict(parameters),
            cwd=home,
            kernel_name="python3",
            language="python",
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
    return None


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
