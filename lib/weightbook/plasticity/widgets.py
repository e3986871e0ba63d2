"""Step through a world, and look into one organism."""

from IPython.display import HTML

from weightbook.plasticity.live import LiveWorld, inspect
from weightbook.plasticity.world import World
from weightbook.workbook import plots

__all__ = ["LiveWorld", "portrait"]


def portrait(world: World, organism_id: int) -> HTML:
    """The live world's panel for one organism, as a still table."""
    if not (panel := inspect(world, organism_id)):
        return plots.table([], f"Organism {organism_id} is not alive.")
    columns = ["output", "with acquired weights", "without", "action flipped"]
    caption = "; ".join(f"{name}: {value}" for name, value in panel["facts"])
    return plots.table([dict(zip(columns, row, strict=True)) for row in panel["outputs"]], caption)
