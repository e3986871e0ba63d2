"""The registered design of notebook 10: worlds by how often the poison changes and how late it acts."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator

from weightbook.common.files import shipped
from weightbook.plasticity import registration
from weightbook.plasticity.config import Config
from weightbook.plasticity.rules import Rule

OFF, ORDINARY = "off", "ordinary"  # in place of a rule, and of a switch


class Point(NamedTuple):
    rule: str
    switch: str | int
    delay: int = 0


@dataclass(frozen=True)
class Design:
    world: Config
    ordinary: Config
    switches: list[str | int]
    delays: list[int]
    seeds: range
    ticks: int  # of evolution, before the first sample
    samples: int
    clones: int
    rules: dict[str, Any]
    registered: dict[str, Any]
    label: str  # "pre-registered" with the file's hash, or "exploratory"

    @property
    def points(self) -> list[Point]:
        """The map for each rule, the ordinary world, and the drift of each column with plasticity off."""
        grid = [Point(r, switch, d) for r in self.rules for switch in self.switches for d in self.delays]
        return grid + [Point(r, ORDINARY) for r in self.rules] + [Point(OFF, s) for s in self.switches]

    def config(self, point: Point) -> Config:
        if point.switch == ORDINARY:
            return replace(self.ordinary, rule=self.rules[point.rule])
        world = replace(self.world, switch=point.switch, delay=point.delay)
        if point.rule == OFF:  # it carries the genes of ABCD, so that they drift too
            return replace(world, plastic=False, rule=self.rules["ABCD"])
        return replace(world, rule=self.rules[point.rule])

    def calls(self, config: Config) -> list[dict[str, Any]]:
        sizes = {"ticks": self.ticks, "samples": self.samples, "clones": self.clones}
        return [{"config": config, "seed": seed, **sizes} for seed in self.seeds]

    def kept(self, values: np.ndarray) -> np.ndarray:
        """Without the seeds of lost worlds. If too many are lost, their NaNs stay, and nothing is decided."""
        lost = np.isnan(values)
        return values if lost.mean() > self.registered["max_lost"] else values[~lost]

    def guess(self, name: str) -> dict[str, Any]:
        """The registered statement and rule, as keywords of `run.guess`."""
        return {"id": name, "note": self.label, **self.registered["guesses"][name]}


def design(rules: Mapping[str, str | Rule], seed: int, changes: Mapping[str, Any], **smaller: Any) -> Design:
    """The registered design, with `changes` to its worlds and any `smaller` sizes.

    Any departure, or a `seed` other than 0, moves to other seeds, so that exploring never previews the test.
    """
    content = shipped("data/plasticity_when_registration.json").read_text("utf-8")
    text = json.loads(content)
    sizes = text["sizes"] | smaller
    worlds = [Config(**text["worlds"][name] | dict(changes)) for name in ("map", ORDINARY)]
    if "onset" not in changes:
        worlds[0] = replace(worlds[0], onset=worlds[0].onset * sizes["ticks"] // text["sizes"]["ticks"])
    fingerprints = {name: Config(rule=rule).learning_rule.fingerprint() for name, rule in rules.items()}
    same = not (seed or changes or smaller) and fingerprints == text["rules"]
    same &= text["genes"] == registration.gene_tables()
    first = text["first_seed"] + (0 if same else 1_000_000 * (seed + 1))
    sizes["seeds"] = range(first, first + sizes["seeds"])
    digest = hashlib.sha256(content.encode()).hexdigest()
    label = f"pre-registered, sha256 {digest[:16]}" if same else "exploratory"
    return Design(worlds[0], worlds[1], **sizes, rules=dict(rules), registered=text, label=label)


def _off_the_axes(changes: dict[str, Any]) -> dict[str, Any]:
    if varied := {"rule", "switch", "delay"} & set(changes):
        raise ValueError(f"{min(varied)} is what the map varies")
    return changes


Changes = Annotated[registration.Changes, AfterValidator(_off_the_axes)]
