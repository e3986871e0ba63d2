"""The notebooks from a checkout, a wheel, an export and Colab's set-up cell."""

import os
import runpy
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from PIL import Image

from weightbook import nca
from weightbook.workbook import catalogue, claims, files, runner
from weightbook.workbook.export import export
from weightbook.workbook.settings import Settings, assigned

ROOT = files.shipped("")
SETUP = (ROOT / "scripts/setup_cell.py").read_text()
OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
    "PYTHONPATH": "",
}  # pip reads this "0" as "no isolation"


@pytest.fixture
def bare(tmp_path):
    """Runs a Python that has every package of ours but Weightbook, in an empty folder."""
    venv.create(tmp_path / "env", symlinks=True)
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "weightbook" not in package.name and package.name != "__pycache__":
            (site / package.name).symlink_to(package)
    (tmp_path / "work").mkdir()

    def run(*arguments):
        command = [tmp_path / "env/bin/python", *arguments]
        return subprocess.run(
            command, cwd=tmp_path / "work", env=os.environ | OFFLINE, capture_output=True, text=True
        )

    assert "No module named 'weightbook'" in run("-c", "import weightbook").stderr
    return run


@pytest.fixture(scope="module")
def bundled_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    assert runner.run(catalogue.find(["00", "01", "02", "03"]), {"OUT": str(out), "DATA": "bundled"}) == []
    return out


@pytest.mark.parametrize("path", catalogue.find(), ids=lambda path: path.stem)
def test_notebooks_are_stripped_and_share_their_set_up_and_parameters(path):
    assert runpy.run_path(ROOT / "scripts/sync_notebooks.py")["synced"](path) == path.read_text(), (
        "make notebooks"
    )
    notebook = catalogue.read(path)
    parameters = catalogue.tagged(notebook, "parameters").source
    assert next(cell for cell in notebook.cells if cell.cell_type == "code").metadata.tags == ["setup"]
    assert assigned(parameters)[:5] == list(Settings.model_fields)
    assert parameters.count("# @param") == len(assigned(parameters))


def test_the_nca_notebooks_run_on_the_bundled_snail(bundled_run):
    verdicts = {claim.id: claim.verdict for r in claims.read_run(bundled_run).values() for claim in r.claims}
    assert [verdicts[id] for id in ("blue-path", "edit-32-iou", "this-one")] == [
        "reproduced",
        "not run",
        "new",
    ]
    for path in bundled_run.glob("*/*.ipynb"):
        outputs = [output for cell in catalogue.read(path).cells for output in cell.get("outputs", ())]
        assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    [saved] = bundled_run.glob("03*/*-persistent.safetensors")
    assert nca.evaluate(nca.load(saved), nca.load("snail-growing"), [0]).passed.all()
    assert Image.open(next(bundled_run.glob("03*/*.gif"))).n_frames > 40


def test_an_export_gives_the_same_claims_where_nothing_of_ours_is_installed(bare, bundled_run, tmp_path):
    [path] = catalogue.find(["02"])
    files.write(tmp_path / "work/alone.ipynb", export(path))
    done = bare("-m", "papermill", "alone.ipynb", "done.ipynb", "-p", "DATA", "bundled")
    assert done.returncode == 0, done.stderr
    assert (
        claims.read_run(tmp_path / "work/outputs/runs")[path.stem].claims
        == claims.read_run(bundled_run)[path.stem].claims
    )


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
        "from weightbook import nca\nfrom weightbook.workbook import catalogue\n"
        "print(nca.load('snail-growing'), catalogue.find(['02'])[0])"
    )
    done = bare("-c", colab + cell + use)
    assert done.returncode == 0, done.stderr
    assert "no data set 'absent'" in done.stdout
    assert "site-packages/weightbook/notebooks/02_nca_persistence.ipynb" in done.stdout


def test_importing_the_package_or_a_study_leaves_torch_and_plots_alone():
    code = (
        "import sys; from weightbook import nca; print({'torch', 'matplotlib', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
