"""A notebook's folder of results. Only what Weightbook wrote is ever replaced, and no other run is lost."""

import filecmp
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from weightbook.common import files
from weightbook.workbook import results
from weightbook.workbook.results import Results

STAGE = (
    "WEIGHTBOOK_STAGE"  # names the folder in which `weightbook run` holds a notebook's files until it ends
)
# Under that command, a widget's output also holds a form of it that needs no kernel, for the page alone.
WIDGET, MIME = "application/vnd.jupyter.widget-view+json", "application/vnd.weightbook.page+html"
NO_KERNEL = (  # stands for a widget in a stored notebook
    "(Here the notebook has controls, which work once you run it in Jupyter, in Colab or with `make run`.)"
)
EARLIER, UPLOADS = "earlier", "uploads"
# Format 1 does not list a run's files, so they are known by name.
FORMAT_1_FILES = (
    "{0}.ipynb {0}.html {0}-export.ipynb ledger.jsonl champions/*_t*_g*.safetensors pairs.csv world.npz "
    "organism-????????*.safetensors organism-????????.gif memory-????????.wbm"
)


def free(path: Path, ours: Callable[[Path], object] = lambda _: False) -> Path:
    """`path`; or, if something that is not ours has that name, the first of NAME-2, NAME-3… that will do."""
    others = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(p for p in itertools.chain([path], others) if not os.path.lexists(p) or ours(p))


def home(out: Path, name: str) -> Path:
    """The folder for a notebook's results."""

    def ours(folder: Path) -> bool:
        listed = written(folder, found) if (found := results.read(folder)) else None
        needed = [results.NAME, f"{name}.ipynb", f"{name}.html", f"{name}-export.ipynb"]
        taken = {file for file in needed if os.path.lexists(folder / file)}
        return folder.is_dir() and taken <= (set() if listed is None else {results.NAME, *listed})

    return free(out / name, ours)


def contents(folder: Path) -> Iterator[Path]:
    """A folder's files, but for hidden ones and uploads."""
    for path in sorted(folder.glob("[!.]*")):
        if path.name != UPLOADS:
            yield from (file for file in [path, *sorted(path.rglob("*"))] if file.is_file())


def listing(folder: Path, paths: list[Path]) -> dict[str, str]:
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: files.sha256(path) for name, path in named.items() if name != results.NAME}


def written(folder: Path, run: Results) -> dict[str, str]:
    """The files of `run` that are still in its folder, with the hash that each had, if that is known."""
    there = {path.relative_to(folder).as_posix(): path for path in contents(folder)}
    if run.format == 1:
        patterns = FORMAT_1_FILES.format(run.notebook).split()
        return {
            name: ""
            for name in there
            if any(name.count("/") == p.count("/") and Path(name).match(p) for p in patterns)
        }
    return {name: digest for name, digest in run.files.items() if name in there}


def repeats(folder: Path, new: Results) -> bool:
    """Whether the folder's run had the same settings, files, versions and notebook, and is untouched."""

    def conditions(run: Results) -> object:
        parameters = {name: value for name, value in run.parameters.items() if name not in ("OUT", "CLUSTER")}
        return parameters, run.data, run.sources, [run.environment.get(name) for name in new.environment]

    if not (old := results.read(folder)) or old.format == 1 or conditions(old) != conditions(new):
        return False
    return all(files.sha256(folder / name) == digest for name, digest in written(folder, old).items())


def make_way(folder: Path, new: Results) -> None:
    """Clear the folder of its last run. That goes whole into `earlier/`, unless `new` only repeats it."""
    if not (old := results.read(folder)):
        return
    names = [*written(folder, old), results.NAME]
    if not repeats(folder, new):
        stamp = hashlib.sha256(old.model_dump_json().encode()).hexdigest()[:8]
        kept = free(free(folder.parent / EARLIER, Path.is_dir) / f"{old.profile}-{stamp}") / folder.name
        for name in names:  # results.json comes last, and goes first: where it is, the run is whole
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, kept / name)
    inputs = {Path(new.parameters[parameter]).expanduser().resolve() for parameter in new.sources}
    for path in (folder / name for name in reversed(names)):
        if path.resolve() not in inputs:
            path.unlink()
        if path.parent != folder and not any(path.parent.iterdir()):
            path.parent.rmdir()


def publish(stage: Path, folder: Path, run: Results) -> None:
    """Move a finished run from `stage` into its folder."""
    make_way(folder, run)
    moved = []
    for file in contents(stage):
        if file != stage / results.NAME:
            place = free(folder / file.relative_to(stage), partial(filecmp.cmp, file, shallow=False))
            place.parent.mkdir(parents=True, exist_ok=True)
            moved.append(file.replace(place))
    run.model_copy(update={"files": listing(folder, moved)}).write(folder)


def earlier(out: Path) -> dict[Path, Results]:
    """The runs that later ones have displaced, newest first."""
    paths = sorted(out.glob(f"{EARLIER}*/*/*/{results.NAME}"), key=lambda path: -path.stat().st_mtime)
    return {path.parent: run for path in paths if (run := results.read(path.parent))}
