"""The set-up cell, the notebooks and the widgets, among the versions that Colab ships."""

import shutil

import pytest

from weightbook.cli import catalogue
from weightbook.common import files
from weightbook.workbook import results

ROOT = files.shipped("")
SHIPPED = ["numpy==2.1.*", "numba==0.61.*", "torch==2.11.*", "ipywidgets==7.7.1", "anywidget==0.9.21"]
OLDEST = ["ipykernel==6.17.1", "ipython==7.34.0", "pandas==2.2.*", "matplotlib==3.10.0", "pillow==11.*"]
OLDEST += ["jupyter-client==7.4.9"]
STUB = """import os, sys, types
stub = types.SimpleNamespace(upload=lambda: dict.fromkeys(os.listdir()))
sys.modules.update({"google.colab": stub, "google.colab.files": stub})
"""


@pytest.fixture(scope="module")
def python(shell, oldest_python, wheel, tmp_path_factory):
    """A Python like Colab's, after the set-up cell has installed an uploaded wheel into it."""
    folder = tmp_path_factory.mktemp("colab")
    python = oldest_python(folder)
    shell(folder, python, "-m", "pip", "install", *SHIPPED, *OLDEST)
    before = shell(folder, python, "-m", "pip", "list", "--format=freeze").split()
    shutil.copy(wheel, folder)
    shell(folder, python, "-c", STUB + (ROOT / "scripts/setup_cell.py").read_text())
    after = shell(folder, python, "-m", "pip", "list", "--format=freeze").split()
    assert set(before) < set(after), "replacing a package would force a restart"
    return python


def test_every_notebook_runs_without_a_warning(python, shell, tmp_path):
    shell(tmp_path, python, "-m", "weightbook", "run")
    assert list(results.read_run(tmp_path / "outputs/runs")) == [path.stem for path in catalogue.find()]
    for name in results.read_run(tmp_path / "outputs/runs"):
        cells = catalogue.read(tmp_path / f"outputs/runs/{name}/{name}.ipynb").cells
        assert [o.text for cell in cells for o in cell.get("outputs", ()) if o.get("name") == "stderr"] == []


def test_the_widgets_work_in_a_browser(python, shell, tmp_path):
    front_end = ["jupyterlab", "jupyterlab_widgets<2"]  # later ones draw only the controls of ipywidgets 8
    shell(tmp_path, python, "-m", "pip", "install", *front_end, "hypothesis", "playwright", "pytest")
    tests = sorted(ROOT.glob("tests/*/test_widgets.py"))
    assert len(tests) == 4
    assert "skipped" not in shell(tmp_path, python, "-m", "pytest", "-p", "no:cacheprovider", *tests)
