"""A notebook's run: `start` it after the parameters cell, and `finish` it with the table of claims."""

import importlib
import os
import platform
import sys
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from IPython.display import HTML

from weightbook.common import devices, files
from weightbook.workbook import claims, cluster, data, jobs, plots
from weightbook.workbook.settings import Settings, assigned, refuse_unknown

T = TypeVar("T")
DRIVE = Path("/content/drive")  # where Colab mounts Google Drive


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings
    data: str  # the subject: "published", "bundled", or the reader's "own"
    device: str  # "cpu"; "cuda"; or "auto" where a GPU is there for work large enough to gain
    claims: "dict[str, claims.Claim]" = field(default_factory=dict)

    @property
    def published(self) -> bool:
        return self.data == "published"

    @property
    def seed(self) -> int:
        return self.settings.SEED

    @property
    def folder(self) -> Path:
        """Where this notebook's results and downloads go."""
        return Path(self.settings.OUT).expanduser() / self.name

    @property
    def cache(self) -> Path:
        return self.folder.parent / "cache"

    def pick(self, quick: T, full: T, paper: T | None = None) -> T:
        """The value for this profile."""
        return {"quick": quick, "full": full, "paper": full if paper is None else paper}[
            self.settings.PROFILE
        ]

    def seeds(self, purpose: str, count: int) -> list[int]:
        """Seeds drawn from SEED for one purpose. A longer list begins with the shorter one."""
        sequence = np.random.SeedSequence([self.seed, zlib.crc32(purpose.encode())])
        return sequence.generate_state(count).tolist()

    def jobs(
        self, function: Callable[..., T], calls: Sequence[Mapping[str, Any]], label: str, workers: int = -1
    ) -> list[T]:
        """`function(**call)` for each call, through the job cache. See `jobs.run`."""
        workers = workers if self.device == "cpu" else 1
        where: dict[str, Any] = {"device": self.device, "workers": workers, "cluster": self.settings.CLUSTER}
        return jobs.run(function, calls, self.cache, label=label, **where)

    def job(self, function: Callable[..., T], **arguments: Any) -> T:
        return self.jobs(function, [arguments], label="")[0]

    def claim(self, id: str, statement: str, *, needs_published: bool = False, **fields: Any) -> None:
        """Record a `Claim`. One about the published subject reads `not run` on any other."""
        if needs_published and not self.published:
            fields |= {"measured": None, "interval": None, "verdict": "not run"}
        plain = {k: v.tolist() if isinstance(v, np.generic | np.ndarray) else v for k, v in fields.items()}
        self.claims[id] = claims.Claim(id=id, statement=statement, **plain)

    def finish(self, **inputs: Any) -> HTML:
        """Write `results.json`, with `inputs` such as a text's hash, and return the table of claims."""
        machine = inputs | {
            "python": platform.python_version(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
        }
        results = claims.Results(
            notebook=self.name,
            profile=self.settings.PROFILE,
            data=self.data,
            parameters=self.settings.model_dump(mode="json"),
            environment=machine | jobs.versions() | {"gpu": None if self.device == "cpu" else devices.gpu()},
            claims=list(self.claims.values()),
        )
        files.write(
            os.environ.get(claims.DRAFT, self.folder / "results.json"),
            results.model_dump_json(indent=1) + "\n",
        )
        if not results.claims:
            return HTML("")
        return plots.table((claim.row() for claim in results.claims), claims.tally(results.claims))


def start(
    name: str,
    variables: Mapping[str, Any],
    *,
    takes: Mapping[str, str],
    needs: Sequence[str] = (),
    own: str = "",
    settings: type[Settings] = Settings,
    uses_gpu: bool = True,
) -> Run:
    """Check the parameters among the notebook's `variables`, and say what this run will use.

    `needs` names the published files of the notebook's subject, and `own` the parameter that replaces them
    with the reader's file. `takes` is its time in each profile.
    """
    for cell in variables.get("In", ()):
        if cell.startswith("# Parameters\n"):  # papermill's, which only warns of a misspelt name
            refuse_unknown(assigned(cell), settings.model_fields)
    _mount_drive(variables.get(name) for name in settings.model_fields)
    values = settings.read(variables)
    brought = getattr(values, own) if own else ""
    needs = () if brought else needs
    at_hand = all(map(data.present, needs))
    published = bool(needs) and (values.DATA == "published" or (values.DATA == "auto" and at_hand))
    for file in needs if published else ():
        data.path(file)
    on_gpu = devices.choose(values.DEVICE, uses_gpu, values.CLUSTER) == "cuda" and uses_gpu
    run = Run(
        name,
        values,
        "published" if published else "own" if brought else "bundled",
        values.DEVICE if on_gpu else "cpu",
    )
    plots.use_style()

    subject = run.data if needs else brought or "generated here"
    if not at_hand and values.DATA == "auto":
        subject += f" (`weightbook fetch {data.set_of(needs[0])}` brings the published files)"
    processor = f"{devices.gpu()}" if on_gpu else f"CPU, {os.cpu_count()} cores"
    if run.device == "auto":
        processor += " for the jobs that gain from it, the CPU for the rest"
    if values.CLUSTER:
        cluster.check(values.CLUSTER)
        processor += f", with jobs on the cluster at {values.CLUSTER}"
    print(f"Data: {subject}. Device: {processor}.")
    print(f"Profile {values.PROFILE}: about {takes.get(values.PROFILE, takes['full'])} on 2 cores.")
    return run


def _mount_drive(parameters: Iterable[Any]) -> None:
    """Unmounted, a file on Drive is not found, and a folder there is made on Colab's disk, and lost."""
    if "google.colab" in sys.modules and not (DRIVE / "MyDrive").is_dir():
        paths = (Path(value).absolute() for value in parameters if isinstance(value, str | Path))
        if any(path.is_relative_to(DRIVE) for path in paths):
            importlib.import_module("google.colab.drive").mount(str(DRIVE))
