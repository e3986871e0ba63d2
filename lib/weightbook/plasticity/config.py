"""The constants of a world. Each has a range, and a value outside it is refused by name."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PlainValidator, model_validator
from pydantic.dataclasses import dataclass

from weightbook.common.errors import whole_number
from weightbook.plasticity.hebbian import BUILT_IN
from weightbook.plasticity.organism import MAX_DELAY
from weightbook.plasticity.rules import Rule

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
Fraction = Annotated[float, Field(ge=0, le=1)]
Ticks = Annotated[int, Field(ge=1, le=1_000_000)]
Weight = Annotated[float, Field(ge=-1000, le=1000)]
CELLS_EACH = 3  # a world has room for one organism to every three cells


def _is(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


def _switch(value: Any) -> Any:
    if isinstance(value, str) and value in ("birth", "never"):
        return value
    return whole_number("switch, unless 'birth' or 'never',", value, 1, 1_000_000)


def _rule(value: Any) -> Any:
    if isinstance(value, Rule) or (isinstance(value, str) and value in BUILT_IN):
        return value
    raise ValueError("should be 'plain', 'centred', or a function with @plasticity.rule() above it")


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

    # The land.
    side: Annotated[int, Field(ge=16, le=400)] = _is(96, "the land is a torus of side × side cells")
    founders: Annotated[int, Field(ge=1)] = _is(800, "organisms at the start")
    regrowth: Fraction = _is(0.014, "ripeness gained a tick, on soil of mean fertility")
    wet_share: Fraction = _is(0.25, "share of cells that hold water")
    climate: Fraction = _is(0.6, "the hottest cell is this far above 0, the coldest as far below")
    season: Fraction = _is(0.2, "amplitude of the yearly swing in temperature")
    year: Ticks = _is(500, "ticks in a year")
    scent_decay: Fraction = _is(0.9, "share of scent that is left after a tick")

    # The body.
    fruit_energy: Fraction = _is(0.1, "energy in a whole fruit")
    upkeep: Fraction = _is(0.0015, "energy a tick, before the price of the genes and of age")
    effort: Fraction = _is(0.0005, "energy for each step or deliberate act")
    thirst: Fraction = _is(0.004, "hydration lost a tick")
    burn: Fraction = _is(0.02, "injury a tick for each degree outside the tolerated band")
    toxin: Fraction = _is(0.0, "injury from a whole fruit of the toxic kind; at 0 both kinds nourish")
    taste: Annotated[float, Field(ge=0, le=100)] = _is(3.0, "a fruit underfoot is sensed this much more")
    breed_every: Ticks = _is(20, "ticks between rounds of births")

    # The rule.
    plastic: bool = _is(True, "whether weights change in life")
    rule: Annotated[str | Rule, PlainValidator(_rule)] = _is("plain", "'plain', 'centred', or your own")
    flat_cost: Fraction = _is(0.0001, "energy a tick for being able to learn")
    change_cost: Fraction = _is(0.0001, "energy for each unit of summed |change in acquired weight|")
    salience: Annotated[float, Field(ge=0, le=1000)] = _is(1.0, "multiplies the four bodily changes")
    trace_clip: Annotated[float, Field(gt=0, le=1000)] = _is(20.0, "a trace stays within ± this")
    weight_clip: Annotated[float, Field(gt=0, le=1000)] = _is(2.0, "an acquired weight stays within ± this")
    jitter: Fraction = _is(0.5, "centred rule: noise on each hidden unit is uniform within ± this")
    centring: Fraction = _is(0.05, "centred rule: rate of the running mean")
    pinned: Learning | None = _is(None, "stated learning genes, in place of the inherited ones")

    # Controls and measures.
    cues: bool = _is(True, "if False, the two fruits look alike")
    shuffled: bool = _is(False, "if True, each organism is reinforced by another's last tick")
    assay: bool = _is(False, "if True, nobody is born and the dying are restored")
    window: Ticks = _is(100, "behaviour is tallied over the first this many ticks of life")
    late: Ticks = _is(200, "and over as many ticks again, from this age")

    # How the poison behaves.
    sickness: Fraction = _is(0.0, "energy lost to a whole toxic fruit, besides the injury")
    onset: Annotated[int, Field(ge=0, le=10**9)] = _is(0, "ticks over which the poison's harm rises from 0")
    switch: Annotated[str | int, PlainValidator(_switch)] = _is(
        "birth", "the toxic kind is drawn at each 'birth', 'never' changes, or swaps after this many ticks"
    )
    delay: Annotated[int, Field(ge=0, le=MAX_DELAY)] = _is(0, "ticks before a fruit nourishes or injures")

    @property
    def capacity(self) -> int:
        return self.side**2 // CELLS_EACH

    @property
    def learning_rule(self) -> Rule:
        return BUILT_IN[self.rule] if isinstance(self.rule, str) else self.rule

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
