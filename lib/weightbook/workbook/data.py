"""Published data: other people's files, listed with their hashes in `data/registry.txt`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from weightbook.common.errors import WeightbookError
from weightbook.common.files import sha256, shipped
from weightbook.workbook import pretrained


class Entry(NamedTuple):
    hash: str
    url: str


def registry() -> dict[str, Entry]:
    """Every published file by name. The name's first folder is its set."""
    rows = map(str.split, shipped("data/registry.txt").read_text("utf-8").splitlines())
    return {name: Entry(digest, url) for name, digest, url in rows}


def folder() -> Path:
    """`WEIGHTBOOK_DATA`, else the platform's cache folder."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("WEIGHTBOOK_DATA") or user_cache_dir("weightbook")).expanduser()


def present(name: str) -> bool:
    return (folder() / name).is_file()


def set_of(name: str) -> str:
    return name.partition("/")[0]


def path(name: str) -> Path:
    """A published file that is already in the data folder, with its hash checked."""
    file, remedy = folder() / name, f"Run `weightbook fetch {set_of(name)}`."
    if not present(name):
        raise WeightbookError(f"The published file {name} is not in {folder()}. {remedy}")
    if f"sha256:{sha256(file)}" != registry()[name].hash:
        raise WeightbookError(f"{file} is damaged: its hash is not the published one. {remedy}")
    return file


def fetch(sets: Iterable[str] = ()) -> list[Path]:
    """Download what is missing or damaged in these sets (by default, all but the large GPT-2).

    Nothing else uses the network.
    """
    import pooch

    entries = registry()
    known = sorted({set_of(name) for name in entries})
    wanted = set(sets) or set(known)
    known.append(pretrained.SET)
    if unknown := sorted(wanted - set(known)):
        raise WeightbookError(f"There is no data set {unknown[0]!r}. Choose from {', '.join(known)}.")
    pooch.get_logger().setLevel("WARNING")
    files = [(folder() / name, entry) for name, entry in entries.items() if set_of(name) in wanted]
    for file, entry in files:
        try:  # pooch downloads to a temporary file, and moves it into place only if the hash is right
            pooch.retrieve(entry.url, entry.hash, fname=file.name, path=file.parent)
        except OSError as error:
            raise WeightbookError(f"Cannot fetch {file.name} into {file.parent}: {error}") from error
        except ValueError as error:
            raise WeightbookError(
                f"The download of {file.name} has the wrong hash; it was not kept."
            ) from error
    return [file for file, _ in files] + (pretrained.fetch() if pretrained.SET in wanted else [])
