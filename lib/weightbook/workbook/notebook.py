"""A notebook's run: `start` it after the parameters cell, and `finish` it with the tables of claims."""

import copy
import html
import os
import platform
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from IPython.display import HTML

from weightbook.common import devices, files
from weightbook.common.errors import WeightbookError
from weightbook.workbook import (
    cells,
    claims,
    cluster,
    data,
    folders,
    inputs,
    jobs,
    plots,
    results,
    standalone,
)
from weightbook.workbook.claims import Kind
from weightbook.workbook.settings import OWN, Settings, assigned, mount_drive, refuse_unknown

AGAIN = "Run the cell with `notebook.start` again, and those after it."


@dataclass(eq=False)
class Run:
    """Every use of it first checks that the notebook's parameters and files are as at its start."""

    name: str
    _settings: Settings
    published: bool  # whether the report's own subject is in use
    device: str  # "cpu"; "cuda"; or "auto" where a GPU is there for work large enough to gain
    sources: dict[str, results.Source]  # the reader's own files, by parameter
    _given: Callable[[], dict[str, Any]]  # the parameters and uploads as they are now
    _cells: cells.Cells
    claims: "dict[str, claims.Claim]" = field(default_factory=dict)
    _cut_down: bool = False
    _refused: dict[str, str] = field(default_factory=dict)
    _before: dict[Path, int] | None = None  # the other files in its folder, with their times

    def __post_init__(self) -> None:
        self._at_start = self._given()
        self._stamp = repr([self._settings, self.sources, self.published, devices.plain()])
        self._cells.check(self._stamp)

    def __reduce__(self) -> Any:
        """A job that reads `run` gets its settings, and none of the notebook."""
        plain = (
            self.name,
            SimpleNamespace(**dict(self._settings)),
            self.published,
            self.device,
            self.sources,
        )
        return Run, (*plain, dict, cells.Cells())

    def _check(self) -> None:
        now = self._given()
        if changed := [name for name in now if repr(now[name]) != repr(self._at_start[name])]:
            raise WeightbookError(f"{changed[0]} has changed since this run started. {AGAIN}")
        for parameter, why in self._refused.items():
            raise WeightbookError(f"{self.sources[parameter].name} was refused, so there is no result. {why}")
        self._cells.check(self._stamp)

    @property
    def settings(self) -> Any:
        self._check()
        return self._settings

    @property
    def seed(self) -> int:
        return self.settings.SEED

    @property
    def data(self) -> str:
        return "own" if self.sources else "published" if self.published else "bundled"

    @property
    def source(self) -> str:
        """What the results are about, for a title: the reader's files by name, or the kind of data."""
        self._check()
        return ", ".join(source.name for source in self.sources.values()) or f"{self.data} data"

    @property
    def cache(self) -> Path:
        return Path(self.settings.OUT).expanduser() / "cache"

    @property
    def folder(self) -> Path:
        """Where this notebook's results and downloads go. Any earlier run there makes way."""
        folder = Path(os.environ.get(folders.STAGE) or folders.home(self.cache.parent, self.name))
        self._check()
        if self._before is None:
            if not folders.repeats(folder, self._results()):
                folders.make_way(folder, self._results())
            folder.mkdir(parents=True, exist_ok=True)
            ours = folders.written(folder, same) if (same := results.read(folder)) else {}
            others = set(folders.contents(folder)) - {folder / name for name in ours}
            self._before = {path: path.stat().st_mtime_ns for path in others}
        return folder

    def read[T](self, parameter: str, reader: Callable[..., T], *arguments: Any, **options: Any) -> T | None:
        """`reader(path, …)` of the reader's own file, or None if there is none. A refusal stops the run."""
        self._refused.pop(parameter, None)
        if not (path := getattr(self.settings, parameter)):
            return None
        if _source(path) != self.sources[parameter]:
            raise WeightbookError(f"{path} has changed since this run started. {AGAIN}")
        try:
            return reader(path, *arguments, **options)
        except Exception as error:
            self._refused[parameter] = str(error)
            raise

    def pick[T](self, quick: T, full: T, paper: T | None = None) -> T:
        """The value for this profile. A quick run that has been cut down decides no claim."""
        profile = self.settings.PROFILE
        self._cut_down |= profile == "quick" and quick is not full
        return {"quick": quick, "full": full, "paper": full if paper is None else paper}[profile]

    def seeds(self, purpose: str, count: int) -> list[int]:
        """Seeds drawn from SEED for one purpose. A longer list begins with the shorter one."""
        sequence = np.random.SeedSequence([self.seed, zlib.crc32(purpose.encode())])
        return sequence.generate_state(count).tolist()

    def jobs[T](
        self,
        function: Callable[..., T],
        calls: Sequence[Mapping[str, Any]],
        label: str = "jobs",
        workers: int = -1,
    ) -> list[T]:
        """`function(**call)` for each call, through the job cache. See `jobs.run`."""
        workers = workers if self.device == "cpu" else 1
        where: dict[str, Any] = {"device": self.device, "workers": workers, "cluster": self.settings.CLUSTER}
        return jobs.run(function, calls, self.cache, label=label, **where)

    def job[T](self, function: Callable[..., T], /, **arguments: Any) -> T:
        return self.jobs(function, [arguments], label="")[0]

    def claim(self, id: str, statement: str, values: Any = None, **rule: Any) -> None:
        """Judge a report's claim: `reproduced`, `differs`, `depends`, `inconclusive` or `not run`.

        `values` is a number (exact), numbers (one a seed), booleans (a proportion), an `intervals.Estimate`,
        None (not run), or a dict of these by reading. The rule is `above`, `at_least`, `below`, `at_most`,
        `equals`, `contains` or `outcome`. Also: `of`, what is measured; `reported`; `basis`; `note`;
        `trivial`, the score of a trivial guess; `needs_published`; and `any_size`, for evidence that is
        as good in `quick` as in `full`.
        """
        self._state("claim", id, statement, values, **rule)

    def guess(self, id: str, statement: str, values: Any = None, **rule: Any) -> None:
        """Judge a prediction of ours, as `claim` does: it has `held` or `failed`."""
        self._state("guess", id, statement, values, **rule)

    def measure(self, id: str, statement: str, values: Any = None, **about: Any) -> None:
        """Record a figure that has no rule, and so no verdict."""
        self._state("measure", id, statement, values, **about)

    def _state(
        self,
        kind: Kind,
        id: str,
        statement: str,
        values: Any,
        any_size: bool = False,
        needs_published: bool = False,
        **rest: Any,
    ) -> None:
        self.claims.pop(id, None)
        doubt = "a quick run is too small to decide" if self._cut_down and not any_size else ""
        values = None if needs_published and not self.published else values
        claim = claims.state(kind, id, statement, values, doubt=doubt, **rest)
        if self.settings.PROFILE == "quick" and claim.verdict and not self.sources:
            claim = claim.model_copy(update={"reference": results.reference_verdict(self.name, claim)})
        self.claims[id] = claim
        print(statement + f" [{self.source}]" * bool(self.sources))
        print("   ", claim.summary())
        if len(claim.readings) > 1:
            plots.readings(claim)

    def _results(self, **inputs: Any) -> results.Results:
        machine = {
            "python": platform.python_version(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "gpu": None if self.device == "cpu" else devices.gpu(),
            "plain": devices.plain(),
            "notebook_sha256": None,  # `weightbook run` knows it
        }
        return results.Results(
            notebook=self.name,
            profile=self._settings.PROFILE,
            data=self.data,
            sources=self.sources,
            parameters=self._settings.model_dump(mode="json"),
            environment=inputs | machine | jobs.versions(),
            claims=list(self.claims.values()),
        )

    def finish(self, **inputs: Any) -> HTML:
        """Write `results.json`, with `inputs` such as a text's hash, and return the tables of claims."""
        folder, before = self.folder, self._before or {}
        made = [path for path in folders.contents(folder) if before.get(path) != path.stat().st_mtime_ns]
        self._results(**inputs).model_copy(update={"files": folders.listing(folder, made)}).write(folder)
        stated = self.claims.values()
        caption = f"On {self.source}, {self._settings.PROFILE} profile; {claims.tally(stated)}."
        return HTML(claims.html(stated) + f"<p>{html.escape(caption)}</p>" * bool(stated))


def _source(path: str) -> results.Source:
    file = Path(path).expanduser()
    return results.Source(name=file.name, sha256=files.sha256(file) if file.is_file() else None)


def start(
    name: str,
    variables: Mapping[str, Any],
    *,
    takes: Mapping[str, str] | None = None,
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
    mount_drive(variables.get(parameter) for parameter in settings.model_fields)
    file_parameters = [p for p, kind in settings.model_fields.items() if OWN in kind.metadata or p == own]

    def uploads() -> dict[str, Path]:
        return {p: path for p in file_parameters if (path := inputs.uploaded(name, variables, p))}

    def given() -> dict[str, Any]:
        stamps = {p: (path, path.exists() and path.stat().st_mtime_ns) for p, path in uploads().items()}
        now = {parameter: copy.deepcopy(variables.get(parameter)) for parameter in settings.model_fields}
        return now | stamps | {devices.PLAIN: devices.plain()}

    values = settings.read({**variables, **{parameter: str(path) for parameter, path in uploads().items()}})
    sources = {p: _source(getattr(values, p)) for p in file_parameters if getattr(values, p)}
    needs = () if own in sources else needs
    at_hand = all(map(data.present, needs))
    published = bool(needs) and (values.DATA == "published" or (values.DATA == "auto" and at_hand))
    for file in needs if published else ():
        data.path(file)
    on_gpu = devices.choose(values.DEVICE, uses_gpu, values.CLUSTER) == "cuda" and uses_gpu
    if values.CLUSTER:
        cluster.check(values.CLUSTER)
    (watcher := cells.watch(variables)).start()
    run = Run(name, values, published, values.DEVICE if on_gpu else "cpu", sources, given, watcher)
    plots.use_style()
    if folders.STAGE in os.environ:
        standalone.enable()
    else:
        standalone.explain_lost_widgets()

    subject = run.source if sources else run.data if needs else "generated here"
    if not at_hand and values.DATA == "auto":
        subject += f" (`weightbook fetch {data.set_of(needs[0])}` brings the published files)"
    processor = f"{devices.gpu()}" if on_gpu else f"CPU, {os.cpu_count()} cores"
    processor += " for the jobs that gain from it, the CPU for the rest" * (run.device == "auto")
    processor += f", with jobs on the cluster at {values.CLUSTER}" * bool(values.CLUSTER)
    processor += ", on the plain definitions, which are many times slower" * devices.plain()
    print(f"Data: {subject}. Device: {processor}.")
    if takes:
        time = takes.get(values.PROFILE, takes["full"])
        print(f"Profile {values.PROFILE}: {time} on 2 fast cores. Progress bars show this machine's pace.")
    return run
