"""Step through a world, look into one organism, and list a world's constants."""

from IPython.display import HTML

from weightbook.plasticity.config import Config
from weightbook.plasticity.live import LiveWorld, inspect
from weightbook.plasticity.registration import SET_BY_EXPERIMENT
from weightbook.plasticity.world import World
from weightbook.workbook import plots

__all__ = ["LiveWorld", "constants", "portrait"]


def portrait(world: World, organism_id: int) -> HTML:
    """The live world's panel for one organism, as a still table."""
    if not (panel := inspect(world, organism_id)):
        return plots.table([], f"Organism {organism_id} is not alive.")
    columns = ["output", "with acquired weights", "without", "action flipped"]
    caption = "; ".join(f"{name}: {value}" for name, value in panel["facts"])
    return plots.table([dict(zip(columns, row, strict=True)) for row in panel["outputs"]], caption)


def constants(**worlds: Config) -> HTML:
    """A folded table of all that `WORLD` can change, with its value in each of these worlds."""
    rows = [
        {"constant": name, **{title: str(getattr(world, name)) for title, world in worlds.items()}}
        | {"meaning": field.description}
        for name, field in Config.__pydantic_fields__.items()  # type: ignore[attr-defined]
        if name not in SET_BY_EXPERIMENT
    ]
    table = plots.table(rows, Config.__doc__ or "").data
    return HTML(
        f"<details><summary>The {len(rows)} constants that WORLD can change</summary>{table}</details>"
    )
