"""Step through a memory's growth, and teach and mend one."""

import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import ipywidgets as ui

from weightbook.common.errors import WeightbookError
from weightbook.memory import notices, trials
from weightbook.memory.bounded import BoundedMemory
from weightbook.workbook import controls, transfer
from weightbook.workbook.plots import COLOURS

Parts = Mapping[str, int]  # bytes by part
WIDE = {"layout": {"width": "640px", "max_width": "98%"}, "style": {"description_width": "70px"}}
HALF = WIDE | {"layout": {"width": "318px"}}
WORDS = 6  # shown for each label


def _bars(rows: Mapping[str, Parts], full: int, line: int) -> str:
    """A stacked bar for each row, `full` bytes wide, with a rule at `line` bytes."""
    colours = dict(zip(dict.fromkeys(name for row in rows.values() for name in row), COLOURS, strict=False))

    def box(part: str, width: str) -> str:
        return (
            f'<span style="display:inline-block;height:13px;width:{width};background:{colours[part]}"></span>'
        )

    rule = f'<i style="position:absolute;left:{line / full:.1%};top:0;bottom:0;border-left:2px dashed"></i>'
    lines = [
        f'<tr><td>{html.escape(name)}</td><td style="text-align:right;width:110px">{sum(parts.values()):,} '
        'bytes&nbsp;</td><td style="width:400px;max-width:400px;position:relative;white-space:nowrap;'
        f'overflow:hidden">{"".join(box(part, f"{size / full:.2%}") for part, size in parts.items())}{rule}'
        "</td></tr>"
        for name, parts in rows.items()
    ]
    key = " &nbsp; ".join(f"{box(part, '13px')} {html.escape(part)}" for part in colours)
    return f"<table>{''.join(lines)}</table>{key} &nbsp; ┆ {line:,} bytes"


def watch_bytes(
    history: Mapping[str, Mapping[int, Parts]], examples: Sequence[tuple[str, str]], threshold: int
) -> ui.VBox:
    """Step through `history[condition][episodes]`. Bars are cut at twice the threshold."""

    def draw(episodes: int) -> str:
        latest = "“{}” → {}".format(*examples[episodes - 1]) if episodes else "Nothing has been learnt."
        rows = {name: sizes[episodes] for name, sizes in history.items()}
        return f"<div>{html.escape(latest)}</div>{_bars(rows, 2 * threshold, threshold)}"

    steps = [(f"{step:,}", step) for step in next(iter(history.values()))]
    return controls.page([[ui.SelectionSlider(options=steps, description="episodes", **WIDE)]], draw)


def _explained(memory: BoundedMemory, text: str) -> str:
    [answer], [confidence] = memory.answers([text])
    if answer is None:
        return "<div>No answer: no word of the query is linked to a label.</div>"
    rows = (
        f'<tr><td>{html.escape(label)}</td><td style="padding:0 1em">{score:.2f} =</td><td>'
        + " + ".join(f"<b>{html.escape(word)}</b> {vote:.2f}" for word, vote in list(votes.items())[:WORDS])
        + " + …" * (len(votes) > WORDS)
        + "</td></tr>"
        for label, score, votes in memory.explain(text)
    )
    said = f"Answer: <b>{html.escape(answer)}</b>, with confidence {confidence:.2f}"
    return f"<div>{said}</div><table>{''.join(rows)}</table>"


class Teacher(ui.VBox):
    """Ask a memory, see why it answers so, and mend it. `memory` and the link always have every change.

    Another budget learns the `examples` afresh, and then takes the same changes again.
    """

    def __init__(
        self, start: trials.Assessment, examples: list[tuple[str, str]], query: str, seed: int
    ) -> None:
        self._start, self._examples, self._seed = start, examples, seed
        self._learnt = {start.memory.budget_bytes: start.memory.to_bytes()}
        self._changes: list[tuple[Callable[..., None], tuple[str, ...]]] = []
        budgets = [(f"{budget:,}", budget) for budget in start.budgets]
        self.query = ui.Text(query, description="query", **WIDE)
        self.meaning = ui.Text(description="it means", placeholder="a label, old or new", **WIDE)
        self.label = ui.Dropdown(description="label", **HALF)
        self.name = ui.Text(description="new name", placeholder="new, or a label to join", **HALF)
        self.budget = ui.SelectionSlider(
            options=budgets, value=start.memory.budget_bytes, description="budget", **WIDE
        )
        self.buttons = {name: ui.Button(description=name) for name in ("Correct", "Undo", "Rename", "Forget")}
        self._said, self._answer, self._file = ui.HTML(), ui.HTML(), ui.HTML()
        correct, undo, rename, forget = self.buttons.values()
        correct.on_click(
            lambda _: self._change(BoundedMemory.correct, self.query.value, self.meaning.value.strip())
        )
        rename.on_click(
            lambda _: self._change(BoundedMemory.rename, self.label.value, self.name.value.strip())
        )
        forget.on_click(lambda _: self._change(BoundedMemory.forget, self.label.value))
        undo.on_click(self._undo)
        self.query.observe(self._ask, "value")
        self.query.on_msg(self._ask)  # Enter
        self.budget.observe(lambda _: self._replay(), "value")
        rows = map(controls.row, ([self.meaning, correct, undo], [self.label, self.name, rename, forget]))
        super().__init__([self.query, self._answer, *rows, self._said, self.budget, self._file])
        self._replay()

    def _ask(self, *_: object) -> None:
        self._said.value = ""
        try:
            self._answer.value = _explained(self.memory, self.query.value)
        except WeightbookError as error:
            self._answer.value = html.escape(str(error))

    def _change(self, method: Callable[..., None], *arguments: str) -> None:
        try:
            with notices.collected() as warnings:
                method(self.memory, *arguments)
        except WeightbookError as error:
            self._said.value = html.escape(str(error))
            return
        self._changes.append((method, arguments))
        self._show(warnings or [f"Done: {method.__name__}({notices.quoted(arguments)})."])

    def _undo(self, _: object) -> None:
        if self._changes:
            method, arguments = self._changes.pop()
            self._replay(f"Undone: {method.__name__}({notices.quoted(arguments)}).")

    def _replay(self, *news: str) -> None:
        budget, refused = self.budget.value, []
        if budget not in self._learnt:
            self._learnt[budget] = trials.taught(self._examples, budget, self._seed).to_bytes()
        self.memory = BoundedMemory.from_bytes(self._learnt[budget])
        with notices.collected() as warnings:
            for method, arguments in self._changes:
                try:
                    method(self.memory, *arguments)
                except WeightbookError as error:  # a smaller budget may have dropped the label
                    refused.append(str(error))
        self._show([*news, *refused, *warnings])

    def _show(self, news: list[str]) -> None:
        self._ask()
        self._said.value = "<br>".join(map(html.escape, news))
        memory, chosen, budget = self.memory, self.label.value, self.budget.value
        self.label.options = labels = sorted(memory.labels)
        self.label.value = chosen if chosen in labels else next(iter(labels), None)
        self.buttons["Undo"].disabled = not self._changes
        state = f"{len(labels):,} labels; the examples have {len(self._start.stream.labels):,}."
        if budget in self._start.rights:
            state += f" This budget scored <b>{self._start.rights[budget].mean():.1%}</b> on held-out texts."
        link = transfer.links({Path(trials.file_name(memory)): transfer.data_url(memory.to_bytes())})
        bars = _bars({"file": memory.status()["parts"]}, round(1.02 * budget), budget)
        self._file.value = f"<div>{state}</div>{bars}<div>Download {link}</div>"
