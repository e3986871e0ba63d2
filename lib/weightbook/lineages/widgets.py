"""Step through a campaign's families, and through the rounds of a consensus."""

import html
import io
from collections.abc import Iterable

import ipywidgets as ui
import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from weightbook.lineages import alignment, figures, model, probes
from weightbook.lineages.tournament import POPULATION, STRANGER_ARRIVES, Campaign, Lineage, Member
from weightbook.workbook import controls, plots, transfer

HEADS = {
    "aleph": "reads a codebook",
    "sign": "reads the nearest signed row of a codebook",
    "unit": "uses each slot's direction, and has no codebook",
    "mlp": "is an ordinary hidden layer, so it has no codebook and no vitals",
    "tree": "mixes reads from four codebooks",
    "hard tree": "mixes reads from four codebooks, chosen by one sharp slot",
}


def _picture(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    plt.close(figure)
    source = transfer.data_url(png.getvalue(), "image/png")
    return f'<img src="{source}" alt="{html.escape(figure.get_suptitle())}" style="max-width:100%">'


def _stepper(name: str, last: int, value: int) -> ui.IntSlider:
    return ui.IntSlider(value, min=0, max=last, description=name)


def describe(lineage: Lineage) -> str:
    """What a lineage is, in words."""
    gets = {"weights": ["all the best parent's weights"], "projection": ["the best parent's projection"]}
    gifts = [*gets.get(lineage.inherits, []), *["the consensus of the parents' codebooks"] * lineage.germline]
    loss = "(1 − α)·CE + α·KL" if lineage.loss == "mixed" else "CE + α·KL"
    pupils = "Heirs and founders" if lineage.distil_founders else "They"
    stranger = "gives its codebook" + " and teaches" * (lineage.distils and lineage.stranger != "book")
    sentences = {
        f"The head {HEADS[lineage.head]}.": True,
        f"Heirs get {' and '.join(gifts)}.": lineage.has_heirs,
        "Nothing is inherited: every member is a founder.": not lineage.has_heirs,
        f"{pupils} are distilled, with the loss {loss} at α = {lineage.alpha:g}.": lineage.distils,
        "They are not distilled.": lineage.has_heirs and not lineage.distils,
        f"In generation {STRANGER_ARRIVES}, an untrained third parent {stranger}.": lineage.stranger
        != "none",
        f"A parent is refused if its agreement with the best one is below {lineage.gate:g}.": lineage.gate,
        f"A life is {lineage.life:g} times the usual length.": lineage.life != 1,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def portrait(member: Member, prompt: str = "The ") -> str:
    """A member's scores, vitals and sampled text, as HTML."""
    trained = member.trained
    scores = {"validation bits": f"{trained.valid:.3f}", "test bits": f"{trained.test:.3f}"}
    vitals = {"drift": trained.drift} | trained.vitals if trained.vitals else {}
    title = f"Member {member.place} of generation {member.generation}"
    text = html.escape(probes.sample(trained.weights, member.recipe.head, prompt))
    table = plots.table([{"": title, "role": member.role} | scores | vitals])
    spaced = table.data.replace("<table", '<table cellpadding="6"', 1)
    label = "<strong>What it writes after the prompt:</strong>"
    return f'{spaced}{label}<pre style="white-space:pre-wrap;line-height:1.3">{text}</pre>'


def family_explorer(campaign: Campaign, first: str = "") -> ui.VBox:
    """Choose a family, step through its generations, and select a member for its curve, vitals and text.

    It opens on the lineage named `first`, or else on the first that has a codebook.
    """
    by_name = {name: family[0][0].heredity for (name, _), family in campaign.families.items()}
    first = first or min(by_name, key=lambda name: not model.BOOKS[by_name[name].head])
    lineages = ui.Dropdown(
        options=list(by_name), value=first, description="lineage", layout={"width": "44em"}
    )
    seeds = ui.Dropdown(
        options=list(dict.fromkeys(seed for _, seed in campaign.families)), description="seed"
    )
    generation = _stepper("generation", by_name[first].generations - 1, 1)
    member = ui.ToggleButtons(options=[(f"member {n}", n) for n in range(POPULATION)])
    member.style.button_width = "7em"
    prompt = ui.Text("The ", description="prompt", continuous_update=False)
    lineages.observe(lambda change: setattr(generation, "max", by_name[change.new].generations - 1), "value")

    def draw(name: str, seed: int, generation: int, place: int, prompt: str) -> str:
        if not (family := campaign.families.get((name, seed))):
            return "<p>This lineage was not run from this seed.</p>"
        words = f'<p style="line-height:1.4;max-width:60em">{html.escape(describe(by_name[name]))}</p>'
        tree = _picture(figures.family_tree(family, generation, place))
        return words + tree + portrait(family[generation][place], prompt)

    return controls.page([[lineages, seeds], [generation, member], [prompt]], draw)


def alignment_stepper(some: Iterable[ArrayLike]) -> ui.VBox:
    """Step through the rounds of `alignment.gpa` on these books."""
    rounds = alignment.gpa(some)
    slider = _stepper("round", len(rounds) - 1, 0)
    return controls.page([[slider]], lambda step: _picture(figures.alignment(rounds, step)))
