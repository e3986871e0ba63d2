"""The notebooks from a checkout, a wheel, an export and Colab's set-up cell."""

import re
import runpy
import subprocess
import sys
import zipfile

import nbformat
import pytest

from weightbook.cli import catalogue
from weightbook.cli.export import export
from weightbook.common import files
from weightbook.workbook.settings import Settings, assigned

ROOT = files.shipped("")
SETUP = (ROOT / "scripts/setup_cell.py").read_text()


@pytest.mark.parametrize("path", catalogue.find(), ids=lambda path: path.stem)
def test_notebooks_are_stripped_and_share_their_set_up_and_parameters(path):
    assert runpy.run_path(ROOT / "scripts/sync_notebooks.py")["synced"](path) == path.read_text(), (
        "make notebooks"
    )
    notebook = catalogue.read(path)
    parameters = catalogue.tagged(notebook, "parameters").source
    assert next(cell for cell in notebook.cells if cell.cell_type == "code").metadata.tags == ["setup"]
    assert assigned(parameters)[:6] == list(Settings.model_fields)
    assert parameters.count("# @param") == len(assigned(parameters))


def test_set_up_does_nothing_where_installed_and_explains_elsewhere(bare, monkeypatch):
    assert "not installed in this kernel" in bare("-c", SETUP).stderr
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("it ran a command"))
    exec(SETUP, {})


@pytest.mark.parametrize("route", ["wheel", "zip", "git"])
def test_set_up_on_colab_installs_the_notebooks_and_data_and_calls_fetch(route, bare, tmp_path):
    work = tmp_path / "work"
    if route != "wheel" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    if route == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", work], cwd=ROOT, check=True
        )
        (wheel := next(work.glob("*.whl"))).rename(wheel.with_stem(f"{wheel.stem} (1)"))  # as a second upload
    if route == "zip":
        subprocess.run(
            ["git", "archive", "--prefix=weightbook-main/", "-o", work / "a.zip", "HEAD"],
            cwd=ROOT,
            check=True,
        )
        with zipfile.ZipFile(work / "a.zip", "a") as made_on_a_mac:
            made_on_a_mac.writestr("__MACOSX/weightbook-main/._pyproject.toml", "")
    colab = (
        "import os, sys, types\n"
        "upload = types.SimpleNamespace(upload=lambda: dict.fromkeys(os.listdir()))\n"
        "sys.modules.update({'google.colab': upload, 'google.colab.files': upload})\n"
    )
    cell = SETUP.replace(
        "set_up(SOURCE, [])", f"set_up({ROOT.as_uri() if route == 'git' else ''!r}, ['absent'])"
    )
    use = (
        "from weightbook import nca\nfrom weightbook.cli import catalogue\n"
        "print(nca.load('snail-growing'), catalogue.find(['02'])[0])"
    )
    done = bare("-c", colab + cell + cell + use)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("no data set 'absent'") == 2
    assert "site-packages/weightbook/notebooks/02_nca_persistence.ipynb" in done.stdout


def test_no_route_asks_for_a_build_of_torch():
    routes = ["pyproject.toml", "constraints.txt", "environment.yml", "Makefile", "scripts/setup_cell.py"]
    for path in [*(ROOT / name for name in routes), *ROOT.glob(".github/workflows/*")]:
        assert not re.search(r"\+cpu|cpuonly|pytorch-cpu|whl/cpu|index-url", path.read_text()), path


def test_notebooks_that_gain_from_a_gpu_ask_colab_for_one():
    asking = [
        path.name[:2]
        for path in catalogue.find()
        if catalogue.read(path).metadata.get("accelerator") == "GPU"
    ]
    assert asking == ["06", "07"]


def test_importing_the_package_or_a_study_leaves_torch_and_plots_alone():
    code = (
        "import sys; from weightbook import nca; print({'torch', 'matplotlib', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("path", catalogue.find(), ids=lambda path: path.stem)
def test_an_export_is_folded_carries_one_study_and_advises_no_command(path):
    text = export(path)
    nbformat.validate(notebook := nbformat.reads(text, 4))
    library = [cell for cell in notebook.cells if cell.source.startswith("%%writefile")]
    assert all(cell.metadata.jupyter.source_hidden for cell in library)
    assert len(set(re.findall(r"writefile \S+/(nca|plasticity|lineages|memory|cli)/", text))) == 1
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert not re.search(r"weightbook (run|fetch)|\.ipynb\)", prose) and "`weightbook fetch" not in text
    for cell in (cell for cell in library if cell.source.partition("\n")[0].endswith(".py")):
        compile(cell.source.partition("\n")[2], cell.source[:80], "exec")


@pytest.mark.parametrize("version, admitted", [((3, 13, 9), False), ((3, 14, 7), True), ((3, 15, 0), False)])
def test_make_gives_an_environment_only_to_a_python_that_the_pins_support(version, admitted, tmp_path):
    pretend = f"import os, sys; sys.version_info = {version}\n"
    pretend += "exec(sys.argv[2]) if sys.argv[1] == '-c' else os.mkdir(sys.argv[-1])"
    python = f"PYTHON={sys.executable} {files.write(tmp_path / 'pretend.py', pretend)}"
    files.write(tmp_path / ".python-version", "3.14\n")
    command = ["make", "-f", ROOT / "Makefile", "environment", python]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0) == (tmp_path / ".venv").exists() == admitted
    assert admitted or "need Python 3.14" in done.stdout
