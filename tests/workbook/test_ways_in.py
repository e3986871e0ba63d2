"""The notebooks from a checkout, a wheel, an export and Colab's set-up cell."""

import re
import runpy
import subprocess
import sys

import pytest

from weightbook.cli import catalogue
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
    if route == "zip":
        subprocess.run(
            ["git", "archive", "--prefix=weightbook-main/", "-o", work / "a.zip", "HEAD"],
            cwd=ROOT,
            check=True,
        )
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
    done = bare("-c", colab + cell + use)
    assert done.returncode == 0, done.stderr
    assert "no data set 'absent'" in done.stdout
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
