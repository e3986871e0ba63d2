"""`results.json`: a run's claims, with all that gave them."""

import contextlib
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from weightbook.common import files
from weightbook.common.errors import WeightbookError
from weightbook.workbook.claims import Claim, Verdict

NAME = "results.json"
MAX_BYTES = 64 * 2**20
# Format 1 called a guess that held, and a measurement, `new`; and a guess that failed, `differs`.
IN_FORMAT_1 = {"held": ("new", "reproduced"), "failed": ("differs",)}


class Source(BaseModel):
    """A reader's own file. A model that was given by name has no hash."""

    name: str
    sha256: str | None = None


class Results(BaseModel):
    format: Literal[1, 2] = 2
    notebook: str
    profile: str
    data: str
    sources: dict[str, Source] = {}  # by parameter
    parameters: dict[str, Any]
    environment: dict[str, Any]
    claims: list[Claim]
    files: dict[str, str] = {}  # what the run wrote in its folder, with each file's SHA-256

    @property
    def source(self) -> str:
        return ", ".join(source.name for source in self.sources.values()) or f"{self.data} data"

    def write(self, folder: Path) -> None:
        files.write(folder / NAME, self.model_dump_json(indent=1) + "\n")


def read(folder: Path) -> Results | None:
    """The results in a notebook's folder, in either format. None if there are none that Weightbook wrote."""
    with contextlib.suppress(WeightbookError, ValidationError):
        found = Results.model_validate_json(files.read(folder / NAME, MAX_BYTES))
        return found if "format" in found.model_fields_set else None
    return None


def read_run(out: Path) -> dict[str, Results]:
    """The results of every notebook in an output folder, by the name of its folder."""
    found = {file.parent.name: read(file.parent) for file in sorted(out.glob(f"*/{NAME}"))}
    return {name: results for name, results in found.items() if results}


def studies() -> list[dict[str, Any]]:
    """Each study's question, what its report said, and what the reference runs found."""
    return tomllib.loads(files.shipped("data/studies.toml").read_text("utf-8"))["study"]


def reference_verdict(notebook: str, claim: Claim) -> Verdict | None:
    """What the reference run made of a claim, if it put it to the same kind of test."""
    run = read(files.shipped("outputs/reference") / notebook)
    twins = (c for c in run.claims if c.id == claim.id and c.kind in (claim.kind, None)) if run else ()
    return next((twin.verdict for twin in twins), None)


def changes(earlier: Results, now: Results) -> tuple[list[str], list[str]]:
    """A line for each claim whose verdict is not what it was: the reversals, and then the moves to or from
    `inconclusive`, which another processor's rounding can cause."""
    before, after = ({claim.id: claim for claim in results.claims} for results in (earlier, now))
    reversals: list[str] = []
    moves: list[str] = []
    for id in before | after:
        was, is_now = (run[id].verdict or "measured" if id in run else "absent" for run in (before, after))
        renamed = is_now == "measured" or was in IN_FORMAT_1.get(is_now, ())
        if was != is_now and not (earlier.format == 1 and id in before and renamed):
            borderline = "inconclusive" in (was, is_now) and not {was, is_now} & {"absent", "not run"}
            (moves if borderline else reversals).append(f"{now.notebook}: {id} was {was} and is now {is_now}")
    return reversals, moves
