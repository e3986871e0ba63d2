"""Step through a campaign's families, and through the rounds of a consensus."""

import html
import io
from collections.abc import Iterable

import ipywidgets as ui
import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from weightbook.lineages import alignment, figures, probes
from weightbook.lineages.tournament import POPULATION, Campaign, Member
from weightbook.workbook import controls, plots, transfer


def _picture(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    plt.close(figure)
    source = transfer.data_url(png.getvalue(), "image/png")
    return f'<img src="{source}" alt="{html.escape(figure.get_suptitle())}" style="max-width:100%">'


def _stepper(name: str, last: int, value: int) -> ui.IntSlider:
    return ui.IntSlider(value, min=0, max=last, description=name, continuous_update=False)


def portrait(member: Member, prompt: str = "The ") -> str:
    """A member's scores, vitals and sampled text, as HTML."""
    trained = member.trained
    scores = {
        "validation bits": f"{trained.valid:.3f}",
        "test bits": f"{trained.test:.3f}",
        "drift": trained.drift,
    }
    title = f"Member {member.place} of generation {member.generation}"
    text = html.escape(probes.sample(trained.weights, member.recipe.head, prompt))
    table = plots.table([{"": title, "role": member.role} | scores | trained.vitals])
    spaced = table.data.replace("<table", '<table cellpadding="6"', 1)
    return f'{spaced}<pre style="white-space:pre-wrap;line-height:1.3">{text}</pre>'


def family_explorer(campaign: Campaign) -> ui.VBox:
    """Choose a family, step through its generations, and select a member for its curve, vitals and text."""
    choices = [(f"{name}, seed {seed}", (name, seed)) for name, seed in campaign.families]
    families = ui.Dropdown(options=choices, description="family", layout={"width": "28em"})
    generation = _stepper("generation", len(campaign.families[families.value]) - 1, 1)
    member = ui.ToggleButtons(options=[(f"member {n}", n) for n in range(POPULATION)])
    member.style.button_width = "7em"
    prompt = ui.Text("The ", description="prompt", continuous_update=False)
    families.observe(
        lambda change: setattr(generation, "max", len(campaign.families[change.new]) - 1), "value"
    )

    def draw(key: tuple[str, int], generation: int, place: int, prompt: str) -> str:
        family = campaign.families[key]
        return _picture(figures.family_tree(family, generation, place)) + portrait(
            family[generation][place], prompt
        )

    return controls.page([[families, generation], [member, prompt]], draw)


def alignment_stepper(some: Iterable[ArrayLike]) -> ui.VBox:
    """Step through the rounds of `alignment.gpa` on these books."""
    rounds = alignment.gpa(some)
    slider = _stepper("round", len(rounds) - 1, 0)
    return controls.page([[slider]], lambda step: _picture(figures.alignment(rounds, step)))
