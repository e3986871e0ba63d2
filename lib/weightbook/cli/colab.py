"""Notebooks that install Weightbook from a repository, and the links that open them in Colab."""

import json
import re
from pathlib import Path

import nbformat

from weightbook.cli import catalogue, export
from weightbook.common import files
from weightbook.common.errors import WeightbookError

FOLDER = BRANCH = "colab"  # Colab opens a notebook from GitHub, so the folder is published as this branch


def check(repository: str) -> str:
    if not re.fullmatch(r"https://[\w.-]+(:\d+)?(/[\w.~-]+)+/?", repository):
        raise WeightbookError(
            "--repository must be a public address such as https://HOST/OWNER/NAME, with no password in it."
        )
    return repository.rstrip("/").removesuffix(".git")


def write(out: Path, repository: str) -> None:
    for path in catalogue.find():
        notebook = catalogue.read(path)
        setup = catalogue.tagged(notebook, "setup")
        setup.source = re.sub(r'(?m)^SOURCE = ".*?"', f"SOURCE = {json.dumps(repository)}", setup.source)
        export.refuse_to_replace(target := out / FOLDER / path.name)
        files.write(target, nbformat.writes(export.marked(notebook)) + "\n")


def link(repository: str, name: str, up: str) -> dict[str, str]:
    if (project := repository.removeprefix("https://github.com/")) != repository:
        return {
            "Open in Colab": f"https://colab.research.google.com/github/{project}/blob/{BRANCH}/{name}.ipynb"
        }
    return {"Notebook to upload to Colab": f"{up}{FOLDER}/{name}.ipynb"} if repository else {}
