"""The constants of a world. Each has a range, and a value outside it is refused by name."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
Fraction = Annotated[float, Field(ge=0, le=1)]
Ticks = Annotated[int, Field(ge=1, le=1_000_000)]
Weight = Annotated[float, Field(ge=-1000, le=1000)]
CELLS_EACH = 3  # a world has room for one organism to every three cells


@dataclass(frozen=True, config=CHECKED)
class Learning:
    """Stated values for the seven genes of the rule, in place of the inherited ones."""

    learning_rate: Annotated[float, Field(ge=0, le=0.05)]
    plasticity_scale: Fraction
    trace_decay: Annotated[float, Field(ge=0, le=0.95)]
    reinforcement: tuple[Weight, Weight, Weight, Weight]  # energy, hydration, damage, comfort


@dataclass(frozen=True, config=CHECKED)
class Config:
    """Energy is in units of the smallest body's store; hydration and health run from 0 to 1."""

    # The land: a torus of side × side cells.
    side: Annotated[int, Field(ge=16, le=400)] = 96
    founders: Annotated[int, Field(ge=1)] = 800
    regrowth: Fraction = 0.014  # ripeness gained a tick, on soil of mean fertility
    wet_share: Fraction = 0.25  # of cells that hold water
    climate: Fraction = 0.6  # the hottest cell is this far above 0, the coldest as far below
    season: Fraction = 0.2  # amplitude of the yearly swing
    year: Ticks = 500
    scent_decay: Fraction = 0.9

    # The body.
    fruit_energy: Fraction = 0.1
    upkeep: Fraction = 0.0015  # energy a tick, before the price of the genes and of age
    effort: Fraction = 0.0005  # energy for each step or deliberate act
    thirst: Fraction = 0.004
    burn: Fraction = 0.02  # injury a tick for each degree outside the tolerated band
    toxin: Fraction = 0.0  # injury from a whole fruit of the organism's toxic kind; 0: both nourish
    taste: Annotated[float, Field(ge=0, le=100)] = 3.0  # a fruit underfoot is sensed this much more strongly
    breed_every: Ticks = 20

    # The rule.
    plastic: bool = True
    rule: Literal["plain", "centred"] = "plain"
    flat_cost: Fraction = 0.0001  # energy a tick for having the machinery
    change_cost: Fraction = 0.0001  # energy for each unit of summed |change in acquired weight|
    salience: Annotated[float, Field(ge=0, le=1000)] = 1.0  # multiplies the four physiological changes
    trace_clip: Annotated[float, Field(gt=0, le=1000)] = 20.0
    weight_clip: Annotated[float, Field(gt=0, le=1000)] = 2.0
    jitter: Fraction = 0.5  # centred rule only: noise on each hidden unit is uniform within ± this
    centring: Fraction = 0.05  # centred rule only: rate of the running mean
    pinned: Learning | None = None

    # Controls.
    cues: bool = True  # False: the two fruits look alike
    shuffled: bool = False  # True: each organism is reinforced by another's last tick
    assay: bool = False  # True: no births, and the dying are restored, so nobody leaves the sample

    # Behaviour is tallied over ages [0, window) and [late, late + window).
    window: Ticks = 100
    late: Ticks = 200

    @property
    def capacity(self) -> int:
        return self.side**2 // CELLS_EACH

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.founders > self.capacity:
            raise ValueError(f"founders={self.founders}: side={self.side} has room for {self.capacity}")
        if self.late < self.window:
            raise ValueError(f"late={self.late} is below window={self.window}, so the windows overlap")
        if (self.late + self.window) % self.breed_every:
            raise ValueError(f"late + window must be a multiple of breed_every={self.breed_every}")
        return self


CANONICAL = Config()
REDUCED = Config(side=34, founders=100)  # an eighth of the area
# One fruit in two is poison, so more grows; and a founder's small reinforcement weights are felt.
TOXIC = Config(
    side=34, founders=300, regrowth=0.05, fruit_energy=0.12, toxin=0.1, rule="centred", salience=100.0
)
