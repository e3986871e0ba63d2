"""Whose a module is, and a hash of the code that it stands for."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from weightbook import SOURCE
from weightbook.common.files import PACKAGE

STANDARD = sysconfig.get_path("stdlib")
IMPORTS = re.compile(r"^ *(?:from (weightbook[\w.]*) import (\([^)]*\)|.*)|import (weightbook[\w.]*))", re.M)


def in_library(module: str) -> bool:
    return module.partition(".")[0] == "weightbook"


def installed(module: str) -> bool:
    """Whether a module is Python's or a package's, and so not the library's nor one that a reader edits."""
    top = module.partition(".")[0]
    if top in ("weightbook", "__main__", "__mp_main__"):
        return False
    found = sys.modules.get(top)
    place = getattr(found, "__file__", None) or next(iter(getattr(found, "__path__", ())), None)
    return in_installation(place) or _recorded(top, place) if place else top in sys.stdlib_module_names


@cache
def _recorded(top: str, place: str) -> bool:
    """Whether an installer has listed this package beside it, as `pip install --target` does."""
    records = Path(place).parents[1].glob("*.dist-info/RECORD") if place.endswith("__init__.py") else ()
    return any(f"\n{top}/" in "\n" + record.read_text("utf-8") for record in records)


def in_installation(path: str) -> bool:
    return path.startswith(STANDARD) or bool(re.search(r"[/\\](site|dist)-packages[/\\]", path))


_distributions = cache(metadata.packages_distributions)  # slow, so asked only of a package with another name


@cache
def package_hash(top: str) -> str:
    """Of an installed package's files, as its installer recorded them."""
    if top in sys.stdlib_module_names:
        return "{}.{}".format(*sys.version_info)
    found = list(metadata.distributions(name=top)) or list(
        map(metadata.distribution, _distributions().get(top, ()))
    )
    rows = (row for each in found[:1] for row in (each.read_text("RECORD") or each.version).splitlines())
    code = sorted(row for row in rows if not re.match(r"\.\./|.*(\.dist-info/|\.pyc,)", row))
    return hashlib.sha256(repr(code).encode()).hexdigest()


def _file(module: str) -> Path | None:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file in SOURCE), None)


@cache
def imported(code: str) -> frozenset[Path]:
    """The library's files that some code imports, even lazily."""
    found = set()
    for package, names, module in IMPORTS.findall(code):
        members = (_file(f"{package}.{name}") or _file(package) for name in re.findall(r"\w+", names))
        found |= {_file(module)} if module else set(members)
    return frozenset(path for path in found if path)


def closure(start: Iterable[Path]) -> list[Path]:
    files = list(start)
    for file in files:
        files += imported(SOURCE[file].decode()).difference(files)
    return sorted(files)


@cache
def library_files(module: str) -> tuple[list[Path], str]:
    """A library module's file and all that it imports; and their hash, as they were imported."""
    files = closure(filter(None, [_file(module)]))
    return files, hashlib.sha256(b"".join(SOURCE[file] for file in files)).hexdigest()


def edited(file: Path) -> bool:
    return not file.is_file() or file.read_bytes() != SOURCE[file]
