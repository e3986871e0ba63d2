"""The two pre-registrations, and the check that tells a registered study from an exploratory one."""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, Json, ValidationError

from weightbook.common.errors import WeightbookError, whole_number
from weightbook.common.files import shipped
from weightbook.plasticity.config import CANONICAL, REDUCED, TOXIC, Config, Learning
from weightbook.plasticity.organism import BODY, FOUNDER_SPREAD, NEURAL
from weightbook.plasticity.stats import Analysis

# In full, since an export carries the data files that the source names.
FILES = ("data/plasticity_registration.json", "data/plasticity_registration_2.json")
SET_BY_EXPERIMENT = ("plastic", "assay", "pinned", "breed_every")


@dataclass(frozen=True)
class Study:
    """One world, run on each of `seeds` for `ticks`, with nobody scored before `burn_in`."""

    world: Config
    seeds: range
    ticks: int
    burn_in: int

    def calls(self, **arm: Any) -> list[dict[str, Any]]:
        """The arguments of `trial` for each seed, with the world's constants changed as in `arm`."""
        config = replace(self.world, **arm)
        return [
            {"config": config, "seed": s, "ticks": self.ticks, "burn_in": self.burn_in} for s in self.seeds
        ]


def gene_tables() -> dict[str, Any]:
    """The constants that live in `organism`, as the registration records them."""
    return json.loads(json.dumps({"body": BODY, "neural": NEURAL, "founder_spread": FOUNDER_SPREAD}))


@dataclass(frozen=True)
class Registration:
    sha256: str
    text: dict[str, Any]
    studies: dict[str, Study]
    analysis: Analysis
    stated_genes: Learning

    def study(self, name: str, seed: int, changes: dict[str, Any], small: tuple[int, int] | None) -> Study:
        """A registered study, with `changes` to its world, and cut down to `small` = (seeds, ticks) if given.

        Any departure, or a `seed` other than 0, moves to other seeds: exploring never previews the test.
        """
        registered = self.studies[name]
        study = replace(registered, world=_changed(registered.world, changes))
        if small:
            count, ticks = small
            burn_in, onset = (ticks * part // study.ticks for part in (study.burn_in, study.world.onset))
            study = Study(replace(study.world, onset=onset), study.seeds[:count], ticks, burn_in)
        if study == registered and not seed:
            return study
        shift = 1_000_000 * (seed + 1)
        return replace(study, seeds=range(study.seeds.start + shift, study.seeds.stop + shift))

    def label(self, analysis: Analysis, *studies: Study) -> str:
        """`pre-registered` and the file's hash if all that was used is as registered, else `exploratory`."""
        same = analysis == self.analysis and self.text["genes"] == gene_tables()
        same &= all(study in self.studies.values() for study in studies)
        return f"pre-registered, sha256 {self.sha256[:16]}" if same else "exploratory"


def load(number: int = 1) -> Registration:
    """The first registration, or the second, which takes from the first whatever it does not restate."""
    contents = [shipped(name).read_text("utf-8") for name in FILES]
    content = contents[whole_number("The registration's number", number, 1, 2) - 1]
    text = json.loads(contents[0]) | json.loads(content)
    studies = {}
    for name, s in text["studies"].items():
        world = Config(**text["worlds"][s["world"]] | s.get("changes", {}))
        studies[name] = Study(world, range(*s["seeds"]), s["ticks"], s["burn_in"])
    digest = hashlib.sha256(content.encode()).hexdigest()
    return Registration(digest, text, studies, Analysis(**text["analysis"]), Learning(**text["stated_genes"]))


def _changed(world: Config, changes: dict[str, Any]) -> Config:
    names = [field.name for field in fields(Config) if field.name not in SET_BY_EXPERIMENT]
    for name in changes:
        if name in SET_BY_EXPERIMENT:
            raise WeightbookError(f"{name} is set by the experiment")
        if name not in names:
            near = get_close_matches(name.lower(), names, 1)
            hint = f"Did you mean {near[0]}?" if near else f"It has {', '.join(names)}"
            raise WeightbookError(f"a world has no constant {name}. {hint}")
    try:
        return replace(world, **changes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WeightbookError(": ".join([*map(str, fault["loc"]), fault["msg"]])) from None


def _possible(changes: dict[str, Any]) -> dict[str, Any]:
    for world in REDUCED, CANONICAL, TOXIC:
        _changed(world, changes)
    return changes


def described(changes: dict[str, Any]) -> str:
    """A sentence that names the constants that a reader has changed. Empty if there are none."""
    listed = ", ".join(f"{name} = {value}" for name, value in changes.items())
    return listed and f"Changed by WORLD: {listed}."


# A parameter's type: constants to change in every registered world, as a dict or as JSON.
Changes = Annotated[Json[dict[str, Any]] | dict[str, Any], AfterValidator(_possible)]
