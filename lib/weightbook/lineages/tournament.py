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
from weightbook.lineages import alignment, books, model, probes, procrustes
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
    loss: Literal["added", "mixed"] = "added"  # CE + α·KL, or (1 − α)·CE + α·KL
    distil_organs: bool = True  # whether heirs are distilled when they do not inherit all the weights
    life: float = 1.0  # a member's training, as a multiple of the bed's steps

    def __post_init__(self) -> None:
        whole_number("generations", self.generations, 1, 1000)
        for name, choices in {
            "head": list(model.BOOKS),
            "inherits": ["weights", "projection", "nothing"],
            "stranger": ["none", "book", "book and teacher"],
            "loss": ["added", "mixed"],
        }.items():
            if getattr(self, name) not in choices:
                raise WeightbookError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")
        if not (0 <= self.alpha < math.inf and 0 <= self.gate <= 1):
            raise WeightbookError(f"{self.name} needs a finite alpha ≥ 0, and a gate from 0 to 1.")
        if self.loss == "mixed" and self.alpha > 1:
            raise WeightbookError(f"{self.name} has a mixed loss, so its alpha must be at most 1.")
        if not 0 < self.life < math.inf:
            raise WeightbookError(f"{self.name} needs a finite life above 0.")
        if (self.germline or self.gate) and not model.BOOKS[self.head]:
            raise WeightbookError(
                f"{self.name} has a germline or a gate, but the {self.head} head has no book."
            )

    @property
    def has_heirs(self) -> bool:
        return self.inherits != "nothing" or self.germline

    @property
    def distils(self) -> bool:
        return self.has_heirs and self.alpha > 0 and (self.inherits == "weights" or self.distil_organs)

    def lesson(self, teachers: Sequence[Weights]) -> dict[str, Any]:
        """The fields of a `Recipe` that is distilled from these teachers."""
        labels = 1.0 - self.alpha if self.loss == "mixed" else 1.0
        return (
            {"teachers": tuple(teachers), "alpha": float(self.alpha), "labels": labels}
            if self.distils
            else {}
        )

    def lifetime(self, bed: Bed) -> Bed:
        return replace(bed, steps=math.ceil(round(self.life * bed.steps, 6)))


@dataclass(frozen=True, eq=False)
class Member:
    heredity: Lineage
    tournament: int  # its seed
    generation: int
    place: int
    role: Literal["heir", "founder"]
    parents: tuple[int, ...]  # places in the generation before, best first; −1 is the stranger
    recipe: Recipe
    origin: Weights  # holds its books as they were last set: for a founder, or by a germline
    trained: Trained
    fitness: float  # the lowest become parents

    @property
    def lineage(self) -> str:
        return self.heredity.name


Family = list[list[Member]]  # one lineage in one tournament: [generation][place]


def ranked(generation: Sequence[Member]) -> list[Member]:
    return sorted(generation, key=lambda member: member.fitness)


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
        pairs = ([books.unit_rows(parents[n][name]) for n in (place, best)] for name in names)
        if min(alignment.mean_cosine(a, b) for a, b in pairs) < lineage.gate:
            del parents[place]
    return parents


def _births(lineage: Lineage, bed: Bed, tournament: int, family: Family) -> list[dict[str, Any]]:
    """The role, parents, recipe and origin of each member of a family's next generation."""
    bed = lineage.lifetime(bed)
    fresh = [founder(bed, lineage.head, tournament, len(family), place) for place in range(POPULATION)]
    births: list[dict[str, Any]] = [
        {"role": "founder", "parents": (), "recipe": recipe, "origin": recipe.inherited} for recipe in fresh
    ]
    if not family or not lineage.has_heirs:
        return births

    parents = _parents(lineage, bed, tournament, family)
    best = ranked(family[-1])[0]
    names = {"weights": best.trained.weights, "projection": {"slots", "gate"}, "nothing": ()}[
        lineage.inherits
    ]
    inherited = {name: array for name, array in best.trained.weights.items() if name in names}
    for name in model.BOOKS[lineage.head] if lineage.germline else ():
        inherited[name] = procrustes.projective_mean([parent[name] for parent in parents.values()])
    lesson = lineage.lesson(
        [w for place, w in parents.items() if place >= 0 or lineage.stranger == "book and teacher"]
    )

    keeps_book = lineage.inherits == "weights" and not lineage.germline
    for birth, recipe in zip(births[:-1], fresh, strict=False):
        heir = replace(recipe, inherited=recipe.inherited | inherited, **lesson)
        origin = best.origin if keeps_book else heir.inherited
        birth |= {"role": "heir", "parents": tuple(parents), "recipe": heir, "origin": origin}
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
        it and the member in its place one generation earlier were born with; `drift_since_set` is from the
        last founder or germline that set its book to the end of its training."""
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
                    file = (
                        f"champions/{quote(name, safe='=,() ')}_t{tournament}_g{best.generation}.safetensors"
                    )
                    save_books(Path(folder) / file, {book: best.trained.weights[book] for book in names})


def _row(member: Member, family: Family) -> dict[str, Any]:
    recipe, trained = member.recipe, member.trained
    earlier = family[member.generation - 1][member.place].recipe.inherited
    moved = probes.book_drift(recipe.inherited, earlier, recipe.head) if member.generation else math.nan
    return {
        **{name: getattr(member, name) for name in ("lineage", "tournament", "generation", "place", "role")},
        "parents": list(member.parents),
        "rank": ranked(family[member.generation]).index(member),
        **{name: getattr(recipe, name) for name in ("head", "seed", "alpha", "labels")},
        **{name: getattr(trained, name) for name in ("valid", "test", "drift")},
        "germline_drift": moved,
        "drift_since_set": probes.book_drift(trained.weights, member.origin, recipe.head),
        "fitness": member.fitness,
        "steps": recipe.bed.steps,
        **{name: getattr(member.heredity, name) for name in ("life", "distil_organs", "loss", "stranger")},
        **trained.vitals,
    }


def evolve(
    lineages: Sequence[Lineage],
    bed: Bed,
    tournaments: Sequence[int],
    train: Callable[[list[Recipe], str], list[Trained]],
    fitness: Callable[[int, Trained], float] | None = None,
) -> Campaign:
    """Run every lineage from every tournament seed, handing `train` one whole generation at a time.

    Parents have the fewest validation bits per byte, or else the lowest `fitness(tournament, trained)`.
    """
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
        for (name, seed), brood in births.items():
            members = []
            for place, (birth, result) in enumerate(zip(brood, trained, strict=False)):
                score = fitness(seed, result) if fitness else result.valid
                members.append(
                    Member(by_name[name], seed, generation, place, **birth, trained=result, fitness=score)
                )
            families[name, seed].append(members)
    return Campaign(families)


ARTICLE = (
    Lineage("mlp_kd", head="mlp"),
    Lineage("aleph_weights"),
    Lineage("aleph_full", germline=True),
    Lineage("aleph_flat", inherits="projection", germline=True),
    Lineage("aleph_tree", head="tree", inherits="projection", germline=True),
    Lineage("no_inherit", inherits="nothing"),
)
