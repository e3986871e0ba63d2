"""The static pages of a run: each notebook rendered, and an index of verdicts. They need no network."""

import contextlib
import html
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
import nbformat
from latex2mathml.converter import convert_to_element
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from weightbook.cli import catalogue
from weightbook.workbook import claims

PAGE = """{% extends "lab/index.html.j2" %}
{% block html_head_js %}{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block html_head_css %}<style>
main { max-width: 78rem; margin: auto } math[display=block] { margin: 1em 0 }
.celltag_setup { display: none !important }
</style>{% endblock %}
"""

INDEX = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Weightbook results</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% } h2 { margin: 2rem 0 0 } .scroll { overflow-x: auto }
td, th { text-align: left; vertical-align: top; padding: .35rem .6rem; border-bottom: 1px solid #ddd }
.claim td:last-child { font-weight: 600; white-space: nowrap } .not-run td { color: #666 }
.reproduced td:last-child { color: #00694d } .new td:last-child { color: #0072b2 }
.differs td:last-child, .fault { color: #b34700 }
</style>
<h1>Weightbook results</h1>
<p>A claim is <b>reproduced</b> if it meets the rule fixed before the run, and <b>differs</b> if it does not.
It is <b>inconclusive</b> if the run was too small to tell, as many are in the quick profile, and <b>new</b>
if the report did not test it. Its basis says how close the test is to the report's: original, reconstructed,
scaled down, or an analogue with a subject of our own.</p>
<table><tr><th>notebook</th><th>profile</th><th>data</th><th>verdicts (basis)</th></tr>
{% for name in links %}<tr><td><a href="#{{ name | urlencode }}">{{ name }}</a></td>
{% if name in faults %}<td class="fault" colspan="3">failed</td>{% else %}
<td>{{ run[name].profile }}</td><td>{{ run[name].data }}</td><td>{{ tally(run[name].claims) }}</td>
{% endif %}</tr>{% endfor %}</table>
{% for name in links %}
<h2 id="{{ name }}">{{ name }}</h2>
{% if name in faults %}<p class="fault">The last run failed: {{ faults[name] }}
{% if name in run %}The claims below are from an earlier one.{% endif %}</p>{% endif %}
<p>{% for text, file in links[name].items() %}
<a href="{{ name | urlencode }}/{{ file | urlencode }}">{{ text }}</a>{{ " · " if not loop.last }}
{% endfor %}</p>
{% if name in run and run[name].claims %}<div class="scroll"><table>
<tr>{% for heading in run[name].claims[0].row() %}<th>{{ heading }}</th>{% endfor %}</tr>
{% for claim in run[name].claims %}<tr class="claim {{ claim.verdict | replace(' ', '-') }}">
{% for cell in claim.row().values() %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>{% endif %}
{% endfor %}
</html>
"""
LINKS = {
    "the failed run": "failed.html",
    "read it": "{}.html",
    "executed notebook": "{}.ipynb",
    "stand-alone export": "{}-export.ipynb",
    "results.json": "results.json",
}


def _equation(tex: str, display: str) -> str:
    try:
        markup = ElementTree.tostring(convert_to_element(tex, display=display), encoding="unicode")
    except Exception:  # the converter's errors have no common base, and bad TeX must not cost a run
        return f"<code>{html.escape(tex)}</code>"
    return markup.replace("&amp;#x", "&#x")  # it leaves its symbols as character references


class _Renderer(IPythonRenderer):
    """Equations as MathML, which a browser sets by itself, and links to other notebooks' pages."""

    def block_math(self, body: str) -> str:
        return _equation(body, "block")

    def inline_math(self, body: str) -> str:
        return _equation(body, "inline")

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, re.sub(r"^(\.\./.*)\.ipynb$", r"\1.html", url), title)


class _Exporter(HTMLExporter):
    def markdown2html(self, source: str) -> Any:
        return MarkdownWithMath(renderer=_Renderer(escape=False)).render(source)


def render(notebook: nbformat.NotebookNode, title: str) -> str:
    return _Exporter(raw_template=PAGE).from_notebook_node(notebook, {"metadata": {"name": title}})[0]


def _links(folder: Path) -> dict[str, str]:
    """The files of one notebook by what to call them: the usual ones, and then those that it saved."""
    there = {path.name for path in folder.glob("[!.]*")} - {"failed.ipynb"}
    usual = {text: file for text, form in LINKS.items() if (file := form.format(folder.name)) in there}
    return usual | {file: file for file in sorted(there - set(usual.values()))}


def index(out: Path) -> str:
    """A page of every notebook that has run into `out`, now or earlier."""
    run, faults = claims.read_run(out), {}
    for path in out.glob("*/failed.ipynb"):
        with contextlib.suppress(FileNotFoundError):  # another run has just mended it
            faults[path.parent.name] = catalogue.read(path).metadata.fault
    links = {name: _links(out / name) for name in sorted({*run, *faults})}
    template = jinja2.Template(INDEX, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return template.render(links=links, run=run, faults=faults, tally=claims.tally)
