"""Lifetime plasticity in an evolving ecology. Start with `World(CANONICAL, seed=0).run(1000)`."""

from weightbook.plasticity.config import CANONICAL, REDUCED, TOXIC, Config, Learning
from weightbook.plasticity.measures import assay, observe, offspring, probe, trial
from weightbook.plasticity.organism import genes_of
from weightbook.plasticity.rules import Rule, rule
from weightbook.plasticity.world import World

__all__ = [
    "CANONICAL", "REDUCED", "TOXIC", "Config", "Learning", "Rule", "World",
    "assay", "genes_of", "observe", "offspring", "probe", "rule", "trial",
]  # fmt: skip
