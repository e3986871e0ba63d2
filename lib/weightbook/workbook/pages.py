"""The static pages of a run: each notebook rendered, and an index of verdicts."""

from pathlib import Path

import jinja2
import nbformat
from nbconvert import HTMLExporter

from weightbook.workbook import catalogue, claims, files

INDEX = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Weightbook results</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% } h2 { margin: 2rem 0 0 }
td, th { text-align: left; vertical-align: top; padding: .35rem .6rem; border-bottom: 1px solid #ddd }
td:last-child { font-weight: 600; white-space: nowrap } .not-run td { color: #666 }
.reproduced td:last-child { color: #00694d } .new td:last-child { color: #0072b2 }
.differs td:last-child, .fault { color: #b34700 }
</style>
<h1>Weightbook results</h1>
{% for name in names %}
{% set page = "failed" if name in faults else name %}
<h2><a href="{{ name | urlencode }}/{{ page | urlencode }}.html">{{ name }}</a></h2>
{% if name in faults %}<p class="fault">Failed: {{ faults[name] }}</p>{% else %}
{% set results = run[name] %}
<p>Profile {{ results.profile }}, {{ results.data }} data: {{ tally(results.claims) }}.
<a href="{{ name | urlencode }}/results.json">results.json</a></p>
{% if results.claims %}<table>
<tr>{% for heading in results.claims[0].row() %}<th>{{ heading }}</th>{% endfor %}</tr>
{% for claim in results.claims %}<tr class="{{ claim.verdict | replace(' ', '-') }}">
{% for cell in claim.row().values() %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}{% endif %}
{% endfor %}
</html>
"""


def render(notebook: nbformat.NotebookNode, title: str) -> str:
    return HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": title}})[0]


def write_index(out: Path) -> None:
    """List every notebook that has run into `out`, now or earlier."""
    run = {name: r for name, r in claims.read_run(out).items() if (out / name / f"{name}.html").exists()}
    faults = {path.parent.name: catalogue.read(path).metadata.fault for path in out.glob("*/failed.ipynb")}
    template = jinja2.Template(INDEX, autoescape=True, trim_blocks=True)
    page = template.render(names=sorted({*run, *faults}), run=run, faults=faults, tally=claims.tally)
    files.write(out / "index.html", page)
