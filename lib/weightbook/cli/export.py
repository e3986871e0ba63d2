"""A notebook that carries the library inside it, for a kernel where Weightbook is not installed."""

import base64
import hashlib
import json
import re
import textwrap
from importlib.metadata import requires
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell

from weightbook.cli import catalogue
from weightbook.common.errors import WeightbookError
from weightbook.common.files import PACKAGE, shipped

HOME = MARK = "weightbook_export"
SOURCES = (".py", ".js", ".css")
NOT_FOR_KERNELS = {
    "click",
    "filelock",
    "ipykernel",
    "jinja2",
    "latex2mathml",
    "nbconvert",
    "nbformat",
    "papermill",
}

PREPARE = """\
import base64, importlib.metadata, subprocess, sys
from pathlib import Path

installed = {{(package.name or "").lower() for package in importlib.metadata.distributions()}}
if missing := [name for name in {packages!r} if name not in installed]:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *missing], check=True)
for folder in {folders!r}:
    Path(folder).mkdir(parents=True, exist_ok=True)
sys.path.insert(0, str(Path({home!r}).resolve()))"""

FETCH = """\
from weightbook.workbook.data import fetch
from weightbook.common.errors import WeightbookError

# Call fetch({sets}) yourself anywhere else, to run on the published data.
if "google.colab" in sys.modules:
    try:
        fetch({sets})
    except WeightbookError as error:
        print(error, "The notebook will use what is at hand.")"""


def export(path: Path) -> str:
    """The notebook at `path`, with its set-up cell replaced by the modules and data that it uses."""
    notebook = catalogue.read(path)
    setup = catalogue.tagged(notebook, "setup")
    beside = _beside(path.parent, _code(notebook))
    own_code = "\n".join([_code(notebook), *beside.values()])
    imports = re.findall(r"(?:from|import) weightbook(?:\.(\w+)| import (\([^)]*\)|.+))", own_code)
    parts = sorted({"common", "workbook", *re.findall(r"\w+", " ".join(map(" ".join, imports)))})

    modules = [PACKAGE / "__init__.py"]
    modules += [m for part in parts for m in sorted((PACKAGE / part).rglob("*")) if m.suffix in SOURCES]
    texts = {f"{HOME}/weightbook/{m.relative_to(PACKAGE).as_posix()}": m.read_text("utf-8") for m in modules}
    texts |= {f"{HOME}/{name}": text for name, text in beside.items()}
    code = "\n".join([_code(notebook), *texts.values()])
    bundled = [
        file
        for file in shipped("data").glob("[!.]*.*")
        if f"data/{file.name}" in code or f"*{file.suffix}" in code
    ]
    references = shipped("outputs/reference").glob("*/results.json")
    bundled += (
        file for file in references if "outputs/reference" in own_code or file.parent.name in own_code
    )
    blobs = {
        f"{HOME}/weightbook/{file.relative_to(shipped('')).as_posix()}": file.read_bytes()
        for file in sorted(bundled)
    }
    names = (re.split(r"\W", line)[0] for line in requires("weightbook") or () if "extra ==" not in line)
    prepare = PREPARE.format(
        packages=[name for name in names if name not in NOT_FOR_KERNELS],
        folders=sorted({name.rpartition("/")[0] for name in texts | blobs}),
        home=HOME,
    )
    cells = [
        new_markdown_cell(
            f"## The library\n\nThese cells write Weightbook's modules and data into `{HOME}/`."
        ),
        new_code_cell(prepare),
        *(new_code_cell(f"%%writefile {name}\n{text}") for name, text in texts.items()),
        new_code_cell("\n".join(_unpack(name, content) for name, content in blobs.items())),
    ]
    if sets := setup and setup.metadata.get("data_sets"):
        cells.append(new_code_cell(FETCH.format(sets=list(sets))))
    cells.append(new_markdown_cell("## The experiment"))
    at = notebook.cells.index(setup) if setup else 0
    notebook.cells[at : at + bool(setup)] = cells
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)  # new cells have ids
    notebook.metadata[MARK] = _digest(notebook)
    return nbformat.writes(nbformat.validator.normalize(notebook)[1]) + "\n"


def untouched(path: Path) -> bool:
    """Whether a file is an export that nobody has edited or run."""
    try:
        notebook = catalogue.read(path)
    except WeightbookError:
        return False
    return notebook.metadata.get(MARK) == _digest(notebook)


def _digest(notebook: nbformat.NotebookNode) -> str:
    cells = [(cell.source, cell.get("outputs")) for cell in notebook.cells]
    return hashlib.sha256(json.dumps(cells, sort_keys=True).encode()).hexdigest()


def _beside(folder: Path, code: str) -> dict[str, str]:
    """The reader's modules in `folder` that `code` imports, and those that they import."""
    found: dict[str, str] = {}
    texts = [code]
    for text in texts:
        for name in re.findall(r"\w+", " ".join(re.findall(r"(?m)^\s*(?:from|import) ([\w., ]+)", text))):
            package = (
                sorted((folder / name).rglob("*.py")) if (folder / name / "__init__.py").is_file() else []
            )
            for file in [folder / f"{name}.py", *package] if name != "weightbook" else ():
                if file.is_file() and (key := file.relative_to(folder).as_posix()) not in found:
                    found[key] = file.read_text("utf-8") or "\n"
                    texts.append(found[key])
    return found


def _code(notebook: nbformat.NotebookNode) -> str:
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


def _unpack(name: str, content: bytes) -> str:
    lines = textwrap.fill(base64.b64encode(content).decode(), 4000)
    return f'_ = Path({name!r}).write_bytes(base64.b64decode("""\n{lines}"""))'
