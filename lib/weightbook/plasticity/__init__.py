"""Lifetime plasticity in an evolving ecology. Start with `World(CANONICAL, seed=0).run(1000)`."""

from .config import CANONICAL, REDUCED, TOXIC, Config, Learning
from .measures import assay, observe, probe, trial
from .organism import genes_of
from .world import World

__all__ = [
    "CANONICAL", "REDUCED", "TOXIC", "Config", "Learning", "World",
    "assay", "genes_of", "observe", "probe", "trial",
]  # fmt: skip
