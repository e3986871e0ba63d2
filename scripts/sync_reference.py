"""`sync_reference.py [FOLDER [NAME…]]`: bring these notebooks' runs into `outputs/reference/`, and their
ledgers into `outputs/ledgers/`. Then rewrite the reference's `README.md`, and the project's findings."""

import gzip
import re
import sys
from pathlib import Path

from weightbook.cli import catalogue
from weightbook.common import files
from weightbook.workbook import claims, results

REFERENCE, README = files.shipped("outputs/reference"), files.shipped("README.md")
OUT = "outputs/runs/full"  # stands for the folder that the run was made in
PREFACE = """# Reference results

The `full` profile on the published data. Each notebook's folder has the notebook as it was executed, and its
`results.json`, which also names the versions used. `make run` writes them as pages, under
`outputs/runs/reference/`. [The manual](../../docs/formats.md#resultsjson) explains verdicts and bases.
`make reference` writes this page.
"""


def table(rows):
    def line(cells):
        return "| " + " | ".join(re.sub(r"([\\|<*_])", r"\\\1", cell) for cell in cells) + " |\n"

    return line(rows[0]) + "| --- " * len(rows[0]) + "|\n" + "".join(line(row.values()) for row in rows)


def derived():
    """Each file that follows from the reference results and their summary, and what it should hold."""
    page, findings = PREFACE, ""
    for name, run in results.read_run(REFERENCE).items():
        page += f"\n## [{name}]({name}/{name}.ipynb)\n"
        for heading, rows in claims.tables(run.claims).items():
            page += f"\n{heading}:\n\n{table(list(rows.values()))}"
    for study in results.studies():
        notebooks = ", ".join(
            f"[{p.name[:2]}](notebooks/{p.name})"
            for p in catalogue.find()
            if p.name[:2] in study["notebooks"]
        )
        findings += f"**{study['question']}** ({notebooks})\nThe report: {study['said']}\n\n"
        findings += "".join(f"- {finding['text']}\n" for finding in study["findings"]) + "\n"
    before, _, after = README.read_text("utf-8").split(mark := "<!-- findings -->\n")
    return {REFERENCE / "README.md": page, README: f"{before}{mark}\n{findings}{mark}{after}"}


if __name__ == "__main__":
    for path in catalogue.find(sys.argv[2:]) if sys.argv[1:] else ():
        source = Path(sys.argv[1], path.stem)
        run = results.read(source)
        text = (source / path.name).read_text("utf-8").replace(run.parameters["OUT"], OUT)
        kept = {path.name: files.sha256(files.write(REFERENCE / path.stem / path.name, text))}
        run = run.model_copy(update={"files": kept, "parameters": run.parameters | {"OUT": OUT}})
        run.write(REFERENCE / path.stem)
        for ledger in source.glob("ledger.*"):
            packed = gzip.compress(ledger.read_bytes(), mtime=0)
            files.write(REFERENCE.with_name("ledgers") / f"{path.stem}{ledger.suffix}.gz", packed)
    for path, content in derived().items():
        files.write(path, content)
