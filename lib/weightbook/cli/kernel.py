"""Execute one notebook with papermill. Several threads can each do so at once."""

import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from threading import Event
from typing import Any

import papermill
from jupyter_client import AsyncKernelClient, AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

from weightbook.cli import catalogue
from weightbook.workbook import folders
from weightbook.workbook.settings import Settings


def _manager(stage: Path, home: Path | None, stop: Event) -> type[AsyncKernelManager]:
    """Gives the kernel an environment and a folder of its own, where papermill would change the process's."""
    inline = "module://matplotlib_inline.backend_inline"  # a headless back end would drop every figure
    environment = os.environ | {folders.STAGE: str(stage), "MPLBACKEND": inline}

    class Client(AsyncKernelClient):
        async def is_alive(self) -> bool:  # asked every second; a no makes papermill shut the kernel down
            return not stop.is_set() and await super().is_alive()

    class Manager(AsyncKernelManager):
        client_factory: Any = Client

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options, env=environment, cwd=home)

    return Manager


def execute(path: Path, parameters: Mapping[str, str], stage: Path, stop: Event) -> tuple[NotebookNode, str]:
    """The notebook as far as it ran, and its fault, if any. Its files go into `stage`."""
    notebook, home, fault = catalogue.read(path), None, ""
    if cell := catalogue.parameters(notebook):
        cell.metadata.tags = list(dict.fromkeys([*cell.metadata.get("tags", ()), "parameters"]))
    if not catalogue.is_shipped(path):  # it runs in its own folder, as in Jupyter, and given paths follow
        home, out = path.absolute().parent, Path(Settings.read(parameters).OUT).expanduser()
        paths = {name: Path(value) for name, value in parameters.items() if name not in Settings.model_fields}
        paths = {name: file for name, file in paths.items() if os.path.isfile(file)} | {"OUT": out}  # noqa: PTH113
        parameters = {**parameters, **{name: str(file.absolute()) for name, file in paths.items()}}
    logging.getLogger("papermill").setLevel(logging.ERROR)
    sockets, running = tempfile.TemporaryDirectory(), dict[str, NotebookNode]()
    no_open_port = {"transport": "ipc", "ip": f"{sockets.name}/kernel"} if os.name == "posix" else {}
    try:
        papermill.execute_notebook(
            notebook,
            None,
            dict(parameters),
            kernel_name="python3",
            kernel_manager_class=_manager(stage, home, stop),
            language="python",
            on_notebook_start=running.update,  # papermill returns its copy only if all goes well
            progress_bar={"desc": path.stem, "leave": False, "disable": None},
            store_widget_state=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=CRITICAL"],  # a kernel logs the interrupt that ends it as an error
            config=Config(KernelManager=no_open_port),
        )
    except papermill.PapermillExecutionError as error:
        first_line = error.source.strip().partition("\n")[0]
        fault = f"cell [{error.exec_count}] (`{first_line}`) raised {error.ename}: {error.evalue}"
    except DeadKernelError:
        if stop.is_set():
            raise
        begun = [cell for cell in running["notebook"].cells if cell.metadata.papermill.start_time]
        fault = f"the kernel died in the cell `{begun[-1].source.splitlines()[0]}`. Is memory short?"
    finally:
        sockets.cleanup()
    return running["notebook"], fault
