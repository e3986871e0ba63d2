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
from weightbook.common.errors import WeightbookError
from weightbook.workbook import claims, folders, results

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
.verdict { font-weight: 600; white-space: nowrap } .not-run td { color: #666 } h3 { margin: 1rem 0 0 }
.reproduced .verdict, .held .verdict { color: #00694d } .depends .verdict { color: #0072b2 }
.differs .verdict, .failed .verdict, .fault { color: #b34700 }
</style>
<h1>Weightbook results</h1>
<p>A report's claim is <b>reproduced</b> if it meets the rule fixed before the run, and <b>differs</b> if it
does not. It <b>depends</b> if that turns on how a gap in the report is filled. A guess of ours has
<b>held</b> or <b>failed</b>. Either is <b>inconclusive</b> if the run was too small to tell, as a quick
one is: the <i>reference</i> column then gives the verdict of our full run. The basis says how
close the test is to the report's: original, reconstructed, scaled down, or an analogue
with a subject of our own.</p>
<div class="scroll"><table><tr><th>notebook</th><th>profile</th><th>data</th><th>verdicts (basis)</th></tr>
{% for name in links %}<tr><td><a href="#{{ name | urlencode }}">{{ name }}</a></td>
{% if name in faults %}<td class="fault" colspan="3">failed</td>{% else %}
<td>{{ run[name].profile }}</td><td>{{ run[name].source }}</td><td>{{ tally(run[name].claims) }}</td>
{% endif %}</tr>{% endfor %}</table></div>
{% macro anchors(links) %}{% for text, file in links.items() %}
<a href="{{ file | urlencode }}">{{ text }}</a>{{ " · " if not loop.last }}
{% endfor %}{% endmacro %}
{% for name in links %}
<h2 id="{{ name }}">{{ name }}</h2>
{% if name in faults %}<p class="fault">The last run failed: {{ faults[name] }}
{% if name in run %}The claims below are from an earlier one.{% endif %}</p>{% endif %}
<p>{{ anchors(links[name]) }}</p>
{% for heading, rows in (tables(run[name].claims) if name in run else {}).items() %}
<h3>{{ heading }}</h3><div class="scroll"><table>
<tr>{% for column in rows[0] %}<th>{{ column }}</th>{% endfor %}</tr>
{% for row in rows %}<tr class="claim {{ row.get('verdict', '') | replace(' ', '-') }}">
{% for column, cell in row.items() %}<td class="{{ column }}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>{% endfor %}
{% endfor %}
{% if earlier %}<h2>Earlier runs</h2><div class="scroll"><table>
<tr><th>notebook</th><th>data</th><th>parameters</th><th>verdicts (basis)</th><th>files</th></tr>
{% for old, links in earlier %}<tr><td>{{ old.notebook }}</td><td>{{ old.source }}</td>
<td>{% for name, value in old.parameters.items() if name != "OUT" and value != "" %}
{{ name }}={{ value }} {% endfor %}</td><td>{{ tally(old.claims) }}</td><td>{{ anchors(links) }}</td></tr>
{% endfor %}</table></div>{% endif %}
</html>
"""
LINKS = {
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


def _links(folder: Path, out: Path, run: results.Results | None) -> dict[str, str]:
    """A run's files by what to call them: the usual ones, and then those that it saved."""
    there = (
        {results.NAME, *(name.partition("/")[0] for name in folders.written(folder, run))} if run else set()
    )
    usual = {
        text: file for text, form in LINKS.items() if run and (file := form.format(run.notebook)) in there
    }
    failed = dict(zip(["the failed run"], (f"{path.stem}.html" for path in failures(folder)), strict=False))
    links = failed | usual | {file: file for file in sorted(there - set(usual.values()))}
    return {text: (folder / file).relative_to(out).as_posix() for text, file in links.items()}


def failures(folder: Path) -> dict[Path, str]:
    """The failed run that Weightbook left in a notebook's folder, if any, with its fault."""
    found = {}
    for path in folder.glob("failed*.ipynb"):
        with contextlib.suppress(WeightbookError):  # someone else's, or another run has just mended it
            if re.fullmatch(r"failed(-\d+)?", path.stem) and (
                fault := catalogue.read(path).metadata.get("fault")
            ):
                found[path] = fault
    return found


def is_index(path: Path) -> bool:
    return path.is_file() and b"<title>Weightbook results</title>" in path.read_bytes()[:200]


def index(out: Path) -> str:
    """A page of every notebook that has run into `out`, now or earlier."""
    run = results.read_run(out)
    faults = {folder.name: fault for folder in out.glob("*/") for fault in failures(folder).values()}
    return jinja2.Template(INDEX, autoescape=True, trim_blocks=True, keep_trailing_newline=True).render(
        links={name: _links(out / name, out, run.get(name)) for name in sorted({*run, *faults})},
        earlier=[(old, _links(folder, out, old)) for folder, old in folders.earlier(out).items()],
        run=run,
        faults=faults,
        tally=claims.tally,
        tables=claims.tables,
    )
