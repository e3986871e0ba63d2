"""A notebook that carries the library inside it, for a kernel where Weightbook is not installed."""

import base64
import contextlib
import hashlib
import json
import re
import textwrap
from importlib.metadata import requires
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from weightbook.cli import catalogue
from weightbook.common import sources
from weightbook.common.errors import WeightbookError
from weightbook.common.files import PACKAGE, shipped

HOME = MARK = "weightbook_export"
NOT_FOR_KERNELS = "click filelock ipykernel jinja2 latex2mathml nbconvert nbformat papermill"

PREPARE = """\
import base64, importlib.metadata, subprocess, sys
from pathlib import Path

installed = {{(p.name or "").lower().replace("_", "-") for p in importlib.metadata.distributions()}}
if missing := [name for name in {packages!r} if name not in installed]:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *missing], check=True)
for folder in {folders!r}:
    Path(folder).mkdir(parents=True, exist_ok=True)
sys.path.insert(0, str(Path({home!r}).resolve()))"""

FETCH = '''\
def fetch(sets=""):
    """Download published data. On Colab this notebook does so by itself."""
    from weightbook.workbook import data

    data.fetch(sets.split() or {sets!r})


if "google.colab" in sys.modules and {sets!r}:
    try:
        fetch()
    except ValueError as error:
        print(error, "The notebook will use what is at hand.")'''


def export(path: Path) -> str:
    """The notebook at `path`, with its set-up cell replaced by the modules and data that it uses."""
    notebook = catalogue.read(path)
    setup = catalogue.tagged(notebook, "setup")
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code" and cell is not setup)
    beside = _beside(path.parent, code)
    code = "\n".join([code, *beside.values()])
    modules = _modules(code)
    texts = {
        f"weightbook/{m.relative_to(PACKAGE).as_posix()}": _in_place(m.read_text("utf-8")) for m in modules
    }
    everything = "\n".join([code, *texts.values()])
    bundled = [
        f for f in shipped("data").glob("[!.]*.*") if f.stem in everything or f"*{f.suffix}" in everything
    ]
    references = shipped("outputs/reference").glob("*/results.json")
    bundled += (file for file in references if "outputs/reference" in code or file.parent.name in code)
    blobs = {f"weightbook/{f.relative_to(shipped('')).as_posix()}": f.read_bytes() for f in sorted(bundled)}

    names = (re.split(r"[^\w-]", line)[0] for line in requires("weightbook") or () if "extra ==" not in line)
    prepare = PREPARE.format(
        packages=[name for name in names if name not in NOT_FOR_KERNELS.split()],
        folders=sorted({f"{HOME}/{name}".rpartition("/")[0] for name in [*texts, *beside, *blobs]}),
        home=HOME,
    )
    library = [
        prepare,
        *(f"%%writefile {HOME}/{name}\n{text}" for name, text in (texts | beside).items()),
        "\n".join(_unpack(f"{HOME}/{name}", content) for name, content in blobs.items()),
        FETCH.format(sets=list(setup.metadata.get("data_sets", [])) if setup else []),
    ]
    heading = f"## The library\n\nThese folded cells write Weightbook's modules and data into `{HOME}/`."
    cells = [
        new_markdown_cell(heading, metadata={"jp-MarkdownHeadingCollapsed": True, "id": HOME}),
        *(new_code_cell(source, metadata={"jupyter": {"source_hidden": True}}) for source in library),
        new_markdown_cell("## The experiment"),
    ]
    for cell in notebook.cells if catalogue.is_shipped(path) else ():
        cell.source = _in_place(_alone(cell.source) if cell.cell_type == "markdown" else cell.source)
    at = notebook.cells.index(setup) if setup else 0
    notebook.cells[at : at + bool(setup)] = cells
    notebook.metadata["colab"] = notebook.metadata.get("colab", {}) | {"collapsed_sections": [HOME]}
    notebook.nbformat_minor = max(notebook.nbformat_minor, 5)  # from which cells have ids
    for number, cell in enumerate(notebook.cells):
        cell["id"] = cell.metadata.get("id", f"cell-{number}")
    return nbformat.writes(marked(notebook)) + "\n"


def marked(notebook: NotebookNode) -> NotebookNode:
    notebook.metadata[MARK] = _digest(notebook)
    return notebook


def refuse_to_replace(path: Path) -> None:
    """Unless `path` is free, or holds an export that nobody has edited or run."""
    with contextlib.suppress(WeightbookError):
        if not path.expanduser().exists() or (old := catalogue.read(path)).metadata.get(MARK) == _digest(old):
            return
    raise WeightbookError(f"{path} exists, and is not an untouched export. Move it, or give another name.")


def _digest(notebook: NotebookNode) -> str:
    cells = [(cell.source, cell.get("outputs")) for cell in notebook.cells]
    return hashlib.sha256(json.dumps(cells, sort_keys=True).encode()).hexdigest()


def _modules(code: str) -> list[Path]:
    """The library's files that `code` imports, with their packages' own, and the scripts that they name."""
    found = sources.closure(sources.imported(f"{code}\nimport weightbook.workbook.data"))
    while packages := {file.parent / "__init__.py" for file in found}.union([PACKAGE / "__init__.py"]) - set(
        found
    ):
        found = sources.closure({*found, *packages})
    text = "".join(file.read_text("utf-8") for file in found)
    scripts = (file for module in found for file in module.parent.glob("*.*") if file.suffix != ".py")
    return sorted({*found, *(file for file in scripts if file.stem in text)})


def _beside(folder: Path, code: str) -> dict[str, str]:
    """The reader's modules in `folder` that `code` imports, and those that they import."""
    found: dict[str, str] = {}
    for text in (texts := [code]):
        for name in re.findall(r"\w+", " ".join(re.findall(r"(?m)^\s*(?:from|import) ([\w., ]+)", text))):
            is_package = (folder / name / "__init__.py").is_file() and name != "weightbook"
            for file in sorted((folder / name).rglob("*.py")) if is_package else folder.glob(f"{name}.py"):
                if (key := file.relative_to(folder).as_posix()) not in found:
                    found[key] = file.read_text("utf-8") or "# empty"
                    texts.append(found[key])
    return found


def _in_place(text: str) -> str:
    """An export's reader has no `weightbook` command, but has `fetch`."""
    return re.sub(r"`weightbook fetch ?([^`]*)`", r"`fetch('\1')`", text)


def _alone(prose: str) -> str:
    """Without the links to other notebooks, and the blocks and sentences that advise a command."""
    prose = re.sub(r"```\w*\nweightbook [^`]*```", "", re.sub(r"\[([^]]*)\]\(\d\w+\.ipynb\)", r"\1", prose))
    sentences = re.split(r"(?<=[.?])(?=\s)|(?=\n\n)", prose)
    return "".join(sentence for sentence in sentences if "`weightbook run" not in sentence)


def _unpack(name: str, content: bytes) -> str:
    lines = textwrap.fill(base64.b64encode(content).decode(), 4000)
    return f'_ = Path({name!r}).write_bytes(base64.b64decode("""\n{lines}"""))'
