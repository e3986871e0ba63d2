"""What an organism is made of, what it inherits, and how it is born."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

if TYPE_CHECKING:
    from weightbook.plasticity.config import Config

INPUTS, HIDDEN, OUTPUTS = 53, 24, 8
ACTIONS = ("move_x", "move_y", "ingest", "drink", "rest", "regulate", "mark", "court")
CHANGES = ("energy", "hydration", "damage", "comfort")
# Ticks are tallied by what lay underfoot and by whether the organism tried to ingest it.
BARE, GOOD, POISON = range(3)

FIRST = (INPUTS + HIDDEN + 1) * HIDDEN  # senses, last hidden state and a bias, into the hidden units
WEIGHTS = FIRST + (HIDDEN + 1) * OUTPUTS  # 2,072
GENOME = WEIGHTS + 9  # then the five genes of NEURAL, then four reinforcement weights: 2,081
MAX_RULE_GENES, MAX_DELAY = 16, 32


class Gene(NamedTuple):
    """An unbounded number, squashed to between `cheap` and `dear`. At `dear` it adds `price` to upkeep."""

    cheap: float
    dear: float
    price: float = 0.0


BODY = {
    "store": Gene(1.0, 2.0, 0.2),  # the most energy it can hold
    "speed": Gene(0.5, 1.0, 0.2),  # share of intended steps that it takes
    "reach": Gene(2.0, 7.0, 0.05),  # distance of the far sensors, in cells
    "acuity": Gene(0.5, 1.5, 0.1),  # gain on the outward senses
    "bite": Gene(0.6, 1.0, 0.4),  # share of a fruit that it gets down
    "digest_a": Gene(0.5, 1.0, 0.3),
    "digest_b": Gene(0.5, 1.0, 0.3),
    "gulp": Gene(0.1, 0.4, 0.1),  # hydration from one drink
    "sweat": Gene(1.0, 0.4, 0.2),  # multiplies thirst
    "warmth": Gene(-0.4, 0.4, 0.05),  # its best body temperature
    "tolerance": Gene(0.2, 0.6, 0.2),  # how far from that it can be without injury
    "conductance": Gene(0.3, 0.05, 0.1),  # how fast the body follows the air
    "regulation": Gene(0.0, 0.1, 0.1),  # how hard it can pull its temperature back
    "frailty": Gene(1.0, 0.6, 0.2),  # multiplies injury
    "healing": Gene(0.002, 0.008, 0.2),  # health regained in a tick of rest
    "lifespan": Gene(400.0, 800.0, 0.2),
    "maturity": Gene(160.0, 60.0, 0.1),  # age of first breeding
    "endowment": Gene(0.2, 0.5, 0.05),  # energy handed to a child
    "musk": Gene(0.0, 0.5, 0.05),  # scent left by one mark
}
NEURAL = {
    "learning_rate": Gene(0.0, 0.05),
    "plasticity_scale": Gene(0.0, 1.0),
    "trace_decay": Gene(0.0, 0.95),
    "mutation_rate": Gene(0.02, 0.2),  # chance that a number changes in a child
    "mutation_size": Gene(0.05, 0.45),  # standard deviation of that change
}
GENES = GENOME + len(BODY)  # 2,100; a rule's own genes follow these
# Standard deviations of the founders' draws, before squashing.
FOUNDER_SPREAD = {"weights": 0.2, "genes": 0.5, "reinforcement": 0.1}

_STATE = [
    "energy",
    "hydration",
    "health",
    "heat",
    "upkeep",
    "bill",
    "modulator",
    "heard",
    "eaten",
    "gained",
    "spent",
]
_FIELDS = np.dtype(
    [
        ("acquired", "f4", WEIGHTS),
        ("trace", "f4", WEIGHTS),
        ("genome", "f4", GENOME),
        ("body", "f4", len(BODY)),
        ("id", "u8"),
        ("hidden", "f4", HIDDEN),
        ("mean", "f4", INPUTS + 2 * HIDDEN + 2),  # running mean of each layer's presynaptic activity
        ("action", "f4", OUTPUTS),
        ("changes", "f4", len(CHANGES)),
        ("reinforcement", "f4", len(CHANGES)),
        *[(name, "f4") for name in [*BODY, *NEURAL, *_STATE]],
        ("tally", "i4", (2, 3, 2)),  # [early or late, BARE GOOD or POISON, tried to ingest]
        ("meals", "f4", 2),  # nourishing fruit eaten, early and late
        *[(name, "i4") for name in ("x", "y", "bitten", "age", "generation", "toxic_kind", "rescues")],
        ("gut", "f4", (MAX_DELAY, 2)),  # the energy and the poison of meals that have yet to act
    ]
)


@cache
def layout(own: tuple[str, ...] = ()) -> np.dtype:
    """The record of an organism whose rule has genes of these names. Its size is always the same."""
    fields = [*_FIELDS.descr, *((name, "f4") for name in own), ("rule_genome", "f4", (len(own),))]
    size = _FIELDS.itemsize + 8 * MAX_RULE_GENES
    size += -size % 64  # whole cache lines, so that no two threads write to the same one
    return np.dtype([*fields, ("padding", "u1", size - np.dtype(fields).itemsize)], align=True)


ORGANISM = layout()


def allocate(count: int, record: np.dtype = ORGANISM) -> np.ndarray:
    """Zeroed records that start on a cache line. Pages that are never used take no memory."""
    raw = np.zeros(count * record.itemsize + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: count * record.itemsize].view(record)


def layers(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of (n, ≥ 2072) weights as the hidden layer (n, 78, 24) and the output layer (n, 25, 8)."""
    first = weights[:, :FIRST].reshape(-1, INPUTS + HIDDEN + 1, HIDDEN)
    return first, weights[:, FIRST:WEIGHTS].reshape(-1, HIDDEN + 1, OUTPUTS)


def random_genes(count: int, rng: np.random.Generator) -> np.ndarray:
    """Founders' genes (count, 2081 + 19): the neural genome, then the body."""
    spread = np.full(GENES, FOUNDER_SPREAD["genes"], np.float32)
    spread[:WEIGHTS] = FOUNDER_SPREAD["weights"]
    spread[GENOME - len(CHANGES) : GENOME] = FOUNDER_SPREAD["reinforcement"]
    return spread * rng.standard_normal((count, len(spread)), np.float32)


def genes_of(organisms: np.ndarray) -> np.ndarray:
    """Everything heritable (n, 2081 + 19 + the rule's own): all that passes from a parent to `newborn`."""
    return np.hstack([organisms["genome"], organisms["body"], organisms["rule_genome"]])


def mutate(genes: np.ndarray, rate: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy in which each number of row i has changed with chance rate[i], by a normal draw of size[i]."""
    rows, columns = np.nonzero(rng.random(genes.shape, np.float32) < rate[:, None])
    mutated = genes.copy()
    mutated[rows, columns] += size[rows] * rng.standard_normal(len(rows), np.float32)
    return mutated


_GENES = NEURAL | BODY
_CHEAP, _DEAR, _PRICE = np.array(list(_GENES.values())).T


def newborn(genes: np.ndarray, config: Config, rng: np.random.Generator) -> np.ndarray:
    """Organisms built from genes alone. Acquired weights, traces and hidden state are exactly zero."""
    own = config.learning_rule.genes
    born = np.zeros(len(genes), layout(tuple(own)))
    born["genome"], born["body"], born["rule_genome"] = (
        genes[:, :GENOME],
        genes[:, GENOME:GENES],
        genes[:, GENES:],
    )
    born["reinforcement"] = genes[:, GENOME - len(CHANGES) : GENOME]
    levels = expit(np.hstack([genes[:, WEIGHTS : WEIGHTS + len(NEURAL)], born["body"]]))
    for name, values in zip(_GENES, (_CHEAP + levels * (_DEAR - _CHEAP)).T, strict=True):
        born[name] = values
    for column, (name, (low, high)) in enumerate(own.items(), GENES):
        born[name] = low + expit(genes[:, column]) * (high - low)
    if config.pinned:
        for name, value in vars(config.pinned).items():
            born[name] = value
    born["upkeep"] = config.upkeep * (1 + (levels * _PRICE).sum(axis=1))
    born["hydration"] = born["health"] = 1
    born["heat"] = born["warmth"]
    born["toxic_kind"] = rng.integers(2, size=len(born))  # drawn afresh for each, and never sensed
    return born
