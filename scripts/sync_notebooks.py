"""`make notebooks`: strip outputs, and give every notebook the same set-up cell.

The cell tagged `setup` is rewritten from `setup_cell.py`. Its `data_sets` metadata lists what Colab fetches.
"""

import json
import tomllib
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def synced(path: Path) -> str:
    source = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["weightbook"]["source"]
    template = (ROOT / "scripts/setup_cell.py").read_text().strip()
    notebook = nbformat.read(path, as_version=4)
    colab = {name: notebook.metadata[name] for name in ("accelerator", "colab") if name in notebook.metadata}
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}, **colab}
    for cell in notebook.cells:
        cell.metadata = {
            name: cell.metadata[name] for name in ("tags", "data_sets") if cell.metadata.get(name)
        }
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        if "setup" in cell.metadata.get("tags", ()):
            sets = json.dumps(cell.metadata.get("data_sets", []))
            cell.source = template.replace('SOURCE = ""', f"SOURCE = {json.dumps(source)}")
            cell.source = cell.source.replace("set_up(SOURCE, [])", f"set_up(SOURCE, {sets})")
            cell.metadata |= {"cellView": "form", "jupyter": {"source_hidden": True}}
    return nbformat.writes(notebook) + "\n"


if __name__ == "__main__":
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        path.write_text(synced(path), encoding="utf-8")
