"""`sync_reference.py [FOLDER [NAME…]]`: bring these notebooks' runs into `outputs/reference/`, and rewrite
what is made from it: its `index.html` and `README.md`, and the verdict counts in the project's README."""

import re
import sys
from pathlib import Path

from weightbook.cli import catalogue, pages
from weightbook.common import files
from weightbook.workbook import claims

REFERENCE, README = files.shipped("outputs/reference"), files.shipped("README.md")
PREFACE = """# Reference results

The `full` profile on the published data. Each notebook's folder has the notebook as it was executed, and its
`results.json`, which also names the versions used. `index.html` shows the claims below with their rules,
offline. [The manual](../../docs/formats.md#resultsjson-format-1) explains verdicts and bases.
`make reference` writes this page.
"""


def table(rows):
    def line(cells):
        return "| " + " | ".join(re.sub(r"([\\|<*_])", r"\\\1", cell) for cell in cells) + " |\n"

    return line(rows[0]) + "| --- " * len(rows[0]) + "|\n" + "".join(line(row.values()) for row in rows)


def derived():
    """Each file that follows from the reference results, and what it should hold."""
    run = claims.read_run(REFERENCE)
    page, counts = PREFACE, "| Notebook | Verdicts (basis) |\n| --- | --- |\n"
    for name, results in run.items():
        page += f"\n## [{name}]({name}/{name}.ipynb)\n\n{claims.tally(results.claims).capitalize()}.\n"
        if results.claims:
            rows = [{k: v for k, v in claim.row().items() if k != "rule"} for claim in results.claims]
            page += f"\n{table(rows)}"
            counts += (
                f"| [{name}](outputs/reference/{name}/{name}.ipynb) | {claims.tally(results.claims)} |\n"
            )
    before, _, after = README.read_text("utf-8").split(mark := "<!-- verdicts -->\n")
    return {
        REFERENCE / "index.html": pages.index(REFERENCE),
        REFERENCE / "README.md": page,
        README: f"{before}{mark}\n{counts}\n{mark}{after}",
    }


if __name__ == "__main__":
    for path in catalogue.find(sys.argv[2:]) if sys.argv[1:] else ():
        for file in f"{path.stem}/{path.name}", f"{path.stem}/results.json":
            files.write(REFERENCE / file, Path(sys.argv[1], file).read_bytes())
    for path, content in derived().items():
        files.write(path, content)
