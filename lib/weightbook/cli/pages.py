"""An executed notebook as a page that needs no network."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode

from weightbook.workbook.claims import Claim
from weightbook.workbook.folders import MIME, NO_KERNEL

PICTURES = ("image/png", "image/jpeg", "image/gif")
FINISHED_BAR = re.compile(r"(?m)^.*100%\|.*\| \d+/\d+ \[.*\n?")
ELSEWHERE = Markup(
    '<p class="note"><a href="{url}#output-{number}">Try the controls in your own run.</a></p>'
)
NOT_HERE = Markup(
    '<p class="note">The controls here work in Jupyter, in Colab, and on the page that '
    "<code>weightbook run {name}</code> makes.</p>"
)
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True, trim_blocks=True
)


def is_ours(path: Path) -> bool:
    """Whether Weightbook wrote this page. Its first index had the title alone."""
    marks = b'<meta name="generator" content="Weightbook">', b"<title>Weightbook results</title>"
    return path.is_file() and any(mark in path.read_bytes()[:200] for mark in marks)


def _equation(tex: str, display: str) -> str:
    try:
        markup = ElementTree.tostring(convert_to_element(tex, display=display), encoding="unicode")
    except Exception:  # the converter's errors have no common base, and bad TeX must not cost a run
        return f"<code>{escape(tex)}</code>"
    return markup.replace("&amp;#x", "&#x")  # it leaves its symbols as character references


class _Renderer(IPythonRenderer):
    """Equations as MathML, which a browser sets by itself, and links to other notebooks' pages."""

    page_of: Callable[[str], str]

    def block_math(self, body: str) -> str:
        return f'<span class="formula">{_equation(body, "block")}</span>'

    def inline_math(self, body: str) -> str:
        return _equation(body, "inline")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        other = re.fullmatch(r"\.\./(\w+)/\1\.ipynb", url)
        return super().link(text, self.page_of(other[1]) if other else url, title)


def title(notebook: NotebookNode, otherwise: str) -> str:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return found[1].strip() if (found := re.search(r"(?m)^# (.+)", prose)) else otherwise


def figures(notebook: NotebookNode) -> Iterator[tuple[NotebookNode, NotebookNode]]:
    """Each picture among the outputs, with its cell."""
    for cell in notebook.cells:
        yield from (
            (cell, output)
            for output in cell.get("outputs", ())
            if set(PICTURES) & set(output.get("data", ()))
        )


def image(output: NotebookNode, id: str = "") -> Markup:
    kind, words = next(kind for kind in PICTURES if kind in output.data), output.data.get("text/plain", "")
    words = "A figure, which the text beside it describes" if words.startswith("<") else words
    tag = Markup('<img class="figure" id="{}" alt="{}" src="data:{};base64,{}">')
    return tag.format(id, words, kind, output.data[kind].strip())


def anchor(notebook: NotebookNode, claim: Claim) -> str:
    """The id of the figure that shows a claim: its own, or else the last one before it was stated."""
    found, pictures = "", [output for _, output in figures(notebook)]
    for number, output in enumerate(pictures, 1):
        if output.data.get("text/plain", "").startswith(claim.statement.rstrip(".")):
            return f"figure-{number}"
    for cell in notebook.cells:
        outputs = cell.get("outputs", ())
        found = next(
            (f"figure-{n}" for n, each in enumerate(pictures, 1) if any(each is o for o in outputs)), found
        )
        if any(claim.statement in output.get("text", "") for output in outputs):
            return found
    return ""


def render(
    notebook: NotebookNode,
    name: str,
    about: str = "",
    around: Mapping[str, str] = {},
    made: Mapping[str, str] = {},
    page_of: Callable[[str], str] = "../{0}/{0}.html".format,
    playable: str = "",
) -> str:
    """`around` and `made` are links by their text: to other pages, and to the run's files. `playable` is the
    page on which to try the widgets that this notebook no longer holds."""
    numbers = {id(output): number for number, (_, output) in enumerate(figures(notebook), 1)}

    def markdown(source: str, attachments: Any = None) -> Markup:
        renderer = _Renderer(escape=False, attachments=attachments)
        renderer.page_of = page_of
        return Markup(MarkdownWithMath(renderer=renderer).render(source))

    def shown(output: NotebookNode, number: int) -> Markup:
        data = output.get("data", {})
        if id(output) in numbers and MIME not in data:
            return image(output, f"figure-{numbers[id(output)]}")
        for kind in MIME, "text/html", "image/svg+xml", "text/markdown", "text/latex":
            if kind in data:
                return markdown(data[kind]) if kind in ("text/markdown", "text/latex") else Markup(data[kind])
        if data.get("text/plain") == NO_KERNEL:
            return (ELSEWHERE if playable else NOT_HERE).format(url=playable, number=number, name=name)
        text = output.get("text") or "\n".join(output.get("traceback", ())) or data.get("text/plain", "")
        text, kind = FINISHED_BAR.sub("", strip_ansi(text)), output.get("name", output.output_type)
        return Markup('<pre class="{}">{}</pre>').format(kind, text) if text.strip() else Markup()

    cells: list[dict[str, Any]] = []
    for number, cell in enumerate(c for c in notebook.cells if "setup" not in c.metadata.get("tags", ())):
        if cell.cell_type == "markdown":
            cells.append({"prose": markdown(cell.source, cell.get("attachments"))})
        elif cell.cell_type == "code":  # one fold holds all the code up to an output
            silent = cells.pop()["code"] if cells and cells[-1].get("outputs") == [] else Markup()
            code = silent + Markup(_Renderer().block_code(cell.source, "python"))
            upload = {"text/plain": NO_KERNEL} if "inputs.chooser(" in cell.source else {}  # of no use here
            outputs = (shown(output, number) for output in cell.outputs if output.get("data") != upload)
            cells.append({"code": code, "outputs": list(filter(None, outputs)), "number": number})
    page = TEMPLATES.get_template("notebook.html")
    return page.render(
        title=f"{title(notebook, name)} · Weightbook", cells=cells, about=about, around=around, made=made
    )
