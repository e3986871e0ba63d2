"""Lineages, and the tournament that breeds them: train four, select two, pass something on, repeat."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
import pandas as pd

from weightbook.common import files
from weightbook.common.errors import WeightbookError, whole_number
from weightbook.lineages import books, model, probes
from weightbook.lineages.bookfiles import save_books
from weightbook.lineages.model import Bed, Head, Weights
from weightbook.lineages.training import Recipe, Trained

POPULATION, PARENTS = 4, 2  # the last place in each generation goes to a fresh founder
STRANGER_ARRIVES = 2  # the generation


@dataclass(frozen=True)
class Lineage:
    """What passes from a generation's two best members to the next generation's heirs."""

    name: str
    head: Head = "aleph"
    inherits: Literal["weights", "projection", "nothing"] = "weights"  # from the best parent
    germline: bool = False  # whether heirs get the parents' consensus books
    alpha: float = 0.25  # the weight of distillation from the parents; 0 turns it off
    distil_founders: bool = False
    stranger: Literal["none", "book", "book and teacher"] = "none"  # what an untrained third parent gives
    gate: float = 0.0  # the least agreement with the best parent's books that admits another parent
    generations: int = 4

    def __post_init__(self) -> None:
        whole_number("generations", self.generations, 1, 1000)
        for name, choices in {
            "head": list(model.BOOKS),
            "inherits": ["weights", "projection", "nothing"],
            "stranger": ["none", "book", "book and teacher"],
        }.items():
            if getattr(self, name) not in choices:
                raise WeightbookError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if not (0 <= self.alpha < math.inf and 0 <= self.gate <= 1):
            raise WeightbookError(f"{self.name} needs a finite alpha ≥ 0, and a gate from 0 to 1.")
        if (self.germline or self.gate) and not model.BOOKS[self.head]:
            raise WeightbookError(
                f"{self.name} has a germline or a gate, but the {self.head} head has no book."
            )


@dataclass(frozen=True, eq=False)
class Member:
    lineage: str
    tournament: int  # its seed
    generation: int
    place: int
    role: Literal["heir", "founder"]
    parents: tuple[int, ...]  # places in the generation before, best first; −1 is the stranger
    recipe: Recipe
    trained: Trained


Family = list[list[Member]]  # one lineage in one tournament: [generation][place]


def ranked(generation: Sequence[Member]) -> list[Member]:
    return sorted(generation, key=lambda member: member.trained.valid)


def _seed(tournament: int, generation: int, place: int) -> int:
    """The same in every lineage, which pairs the comparisons and lets lineages share their founders."""
    return int(np.random.SeedSequence([tournament, generation, place]).generate_state(1)[0])


def founder(bed: Bed, head: Head, tournament: int, generation: int = 0, place: int = 0) -> Recipe:
    """Fresh weights around the tournament's ancestral books."""
    return Recipe(bed, head, _seed(tournament, generation, place), model.fresh_books(head, tournament))


def _parents(lineage: Lineage, bed: Bed, tournament: int, family: Family) -> dict[int, Weights]:
    """The weights of the selected parents by place, best first, less any that the gate turns away."""
    parents = {member.place: member.trained.weights for member in ranked(family[-1])[:PARENTS]}
    if lineage.stranger != "none" and len(family) == STRANGER_ARRIVES:
        parents[-1] = model.fresh_weights(bed, lineage.head, _seed(tournament, len(family), POPULATION))
    best, *others = parents
    for place in others if lineage.gate else ():
        names = probes.book_names(lineage.head)
        if min(books.agreement(parents[place][name], parents[best][name]) for name in names) < lineage.gate:
            del parents[place]
    return parents


def _births(lineage: Lineage, bed: Bed, tournament: int, family: Family) -> list[dict[str, Any]]:
    """The role, parents and recipe of each member of a family's next generation."""
    fresh = [founder(bed, lineage.head, tournament, len(family), place) for place in range(POPULATION)]
    births: list[dict[str, Any]] = [{"role": "founder", "parents": (), "recipe": recipe} for recipe in fresh]
    if not family or (lineage.inherits == "nothing" and not lineage.germline):
        return births

    parents = _parents(lineage, bed, tournament, family)
    best = next(iter(parents.values()))
    names = {"weights": best, "projection": {"slots", "gate"}, "nothing": ()}[lineage.inherits]
    estate = {name: array for name, array in best.items() if name in names}
    for name in model.BOOKS[lineage.head] if lineage.germline else ():
        estate[name] = books.consensus([parent[name] for parent in parents.values()])
    teach = [w for place, w in parents.items() if place >= 0 or lineage.stranger == "book and teacher"]
    lesson: dict[str, Any] = (
        {"teachers": tuple(teach), "alpha": float(lineage.alpha)} if lineage.alpha else {}
    )

    for birth, recipe in zip(births[:-1], fresh, strict=False):
        heir = replace(recipe, inherited=recipe.inherited | estate, **lesson)
        birth |= {"role": "heir", "parents": tuple(parents), "recipe": heir}
    if lineage.distil_founders:
        births[-1]["recipe"] = replace(fresh[-1], **lesson)
    return births


@dataclass(frozen=True)
class Campaign:
    """The families of some lineages, by lineage name and tournament seed. `a | b` joins two campaigns."""

    families: dict[tuple[str, int], Family]

    def __or__(self, other: "Campaign") -> "Campaign":
        return Campaign(self.families | other.families)

    def champion(self, lineage: str, tournament: int, generation: int = -1) -> Member:
        return ranked(self.families[lineage, tournament][generation])[0]

    def ledger(self) -> pd.DataFrame:
        """A row for each member. `drift` is within its training; `germline_drift` is between the books that
        it and the member in its place one generation earlier were born with."""
        return pd.DataFrame(_row(m, family) for family in self.families.values() for g in family for m in g)

    def write(self, folder: str | Path) -> None:
        """`ledger.jsonl`, and every generation's champion books under `champions/`."""
        rows = (
            {k: None if v != v else v for k, v in row.items()} for row in self.ledger().to_dict("records")
        )
        files.write(Path(folder) / "ledger.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        for (name, tournament), family in self.families.items():
            for best in (ranked(generation)[0] for generation in family):
                if names := model.BOOKS[best.recipe.head]:
                    file = f"champions/{quote(name, safe='=')}_t{tournament}_g{best.generation}.safetensors"
                    save_books(Path(folder) / file, {book: best.trained.weights[book] for book in names})


def _row(member: Member, family: Family) -> dict[str, Any]:
    recipe, trained = member.recipe, member.trained
    earlier = family[member.generation - 1][member.place].recipe.inherited
    moved = probes.book_drift(recipe.inherited, earlier, recipe.head) if member.generation else math.nan
    return {
        **{name: getattr(member, name) for name in ("lineage", "tournament", "generation", "place", "role")},
        "parents": list(member.parents),
        "rank": ranked(family[member.generation]).index(member),
        **{name: getattr(recipe, name) for name in ("head", "seed", "alpha")},
        **{name: getattr(trained, name) for name in ("valid", "test", "drift")},
        "germline_drift": moved,
        **trained.vitals,
    }


def evolve(
    lineages: Sequence[Lineage],
    bed: Bed,
    tournaments: Sequence[int],
    train: Callable[[list[Recipe], str], list[Trained]],
) -> Campaign:
    """Run every lineage from every tournament seed, handing `train` one whole generation at a time."""
    by_name = {lineage.name: lineage for lineage in lineages}
    if not lineages or len(by_name) < len(lineages):
        raise WeightbookError("Give at least one lineage, and give each a name of its own.")
    families: dict[tuple[str, int], Family] = {(name, seed): [] for name in by_name for seed in tournaments}
    for generation in range(max(lineage.generations for lineage in lineages)):
        births = {
            (name, seed): _births(by_name[name], bed, seed, family)
            for (name, seed), family in families.items()
            if generation < by_name[name].generations
        }
        recipes = [birth["recipe"] for brood in births.values() for birth in brood]
        trained = iter(train(recipes, f"generation {generation}"))
        for key, brood in births.items():
            members = [
                Member(*key, generation, n, **birth, trained=next(trained)) for n, birth in enumerate(brood)
            ]
            families[key].append(members)
    return Campaign(families)


ARTICLE = (
    Lineage("mlp_kd", head="mlp"),
    Lineage("aleph_weights"),
    Lineage("aleph_full", germline=True),
    Lineage("aleph_flat", inherits="projection", germline=True),
    Lineage("aleph_tree", head="tree", inherits="projection", germline=True),
    Lineage("no_inherit", inherits="nothing"),
)
