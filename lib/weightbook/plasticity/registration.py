"""The pre-registration, and the check that tells a registered study from an exploratory one."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator, Json, ValidationError

from weightbook.common.files import shipped
from weightbook.plasticity.config import CANONICAL, REDUCED, TOXIC, Config, Learning
from weightbook.plasticity.organism import BODY, FOUNDER_SPREAD, NEURAL
from weightbook.plasticity.stats import Analysis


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
        study = replace(registered, world=replace(registered.world, **changes))
        if small:
            count, ticks = small
            burn_in = ticks * study.burn_in // study.ticks
            study = replace(study, seeds=study.seeds[:count], ticks=ticks, burn_in=burn_in)
        if study == registered and not seed:
            return study
        shift = 1_000_000 * (seed + 1)
        return replace(study, seeds=range(study.seeds.start + shift, study.seeds.stop + shift))

    def rule(self, name: str, analysis: Analysis, *studies: Study) -> str:
        """A claim's registered rule, with the label of the run that it is applied to."""
        return f"{self.text['rules'][name]} ({self.label(analysis, *studies)})"

    def label(self, analysis: Analysis, *studies: Study) -> str:
        """`pre-registered` and the file's hash if all that was used is as registered, else `exploratory`."""
        same = analysis == self.analysis and self.text["genes"] == gene_tables()
        same &= all(study in self.studies.values() for study in studies)
        return f"pre-registered, sha256 {self.sha256[:16]}" if same else "exploratory"


def load() -> Registration:
    content = shipped("data/plasticity_registration.json").read_text("utf-8")
    text = json.loads(content)
    studies = {
        name: Study(Config(**text["worlds"][s["world"]]), range(*s["seeds"]), s["ticks"], s["burn_in"])
        for name, s in text["studies"].items()
    }
    digest = hashlib.sha256(content.encode()).hexdigest()
    return Registration(digest, text, studies, Analysis(**text["analysis"]), Learning(**text["stated_genes"]))


def _possible(changes: dict[str, Any]) -> dict[str, Any]:
    if fixed := {"plastic", "assay", "pinned", "breed_every"} & set(changes):
        raise ValueError(f"{min(fixed)} is set by the experiment")
    try:
        for world in REDUCED, CANONICAL, TOXIC:
            replace(world, **changes)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(": ".join([*map(str, fault["loc"]), fault["msg"]])) from None
    return changes


# A parameter's type: constants to change in every registered world, as a dict or as JSON.
Changes = Annotated[Json[dict[str, Any]] | dict[str, Any], AfterValidator(_possible)]
