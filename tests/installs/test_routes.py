import shutil
import sys
import zipfile

import pytest
from distributed import LocalCluster

from weightbook.cli import catalogue
from weightbook.common import files
from weightbook.workbook import results

ROOT, NAMES = files.shipped(""), [path.stem for path in catalogue.find()]
PASTE = """
import sys, nbformat, jupyter_client.manager
manager, kernel = jupyter_client.manager.start_new_kernel()
for cell in nbformat.read(sys.argv[1], 4).cells:
    if cell.cell_type == "code":
        code = cell.source.replace('DEVICE = "auto"', 'DEVICE = "cpu"')
        reply = kernel.execute_interactive(code, output_hook=lambda _: None)["content"]
        assert reply["status"] == "ok", reply
manager.shutdown_kernel()
"""


def test_a_wheel_runs_every_notebook_and_each_page_is_clean_in_a_browser(from_wheel, read_offline):
    assert list(results.read_run(from_wheel)) == NAMES
    read_offline(from_wheel / "index.html")
    for name in NAMES:
        assert read_offline(from_wheel / name / f"{name}.html").locator("img").count() >= 2


def test_pip_install_from_git_gives_the_files_of_the_wheel(shell, install, wheel, same_claims, tmp_path):
    tools = install(tmp_path / "env", f"git+{ROOT.as_uri()}")
    [packages], archive = tools.parent.glob("lib/*/site-packages"), zipfile.ZipFile(wheel)
    ours = [name for name in archive.namelist() if name.startswith("weightbook/")]
    assert ours and [name for name in ours if (packages / name).read_bytes() != archive.read(name)] == []
    shell(tmp_path / "empty", tools / "weightbook", "run", "01", "--device", "cpu")
    same_claims(tmp_path / "empty/outputs/runs", NAMES[1])


@pytest.mark.parametrize("name", NAMES)
def test_an_export_runs_pasted_cell_by_cell_and_top_to_bottom(name, bare, from_wheel, same_claims, tmp_path):
    export, runs = from_wheel / name / f"{name}-export.ipynb", tmp_path / "work/outputs/runs"
    for way in ["-c", PASTE, export], ["-m", "papermill", export, "done.ipynb", "-p", "DEVICE", "cpu"]:
        done = bare(*way)
        assert done.returncode == 0, done.stderr
        same_claims(runs, name)
        for made in "outputs", "weightbook_export":
            shutil.rmtree(tmp_path / "work" / made)


def test_a_notebook_of_each_study_gives_its_local_claims_on_a_cluster(shell, same_claims, tmp_path):
    names = [name for name in NAMES if name.startswith(("02", "04", "07", "08"))]
    with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as two:
        shell(tmp_path, sys.executable, "-m", "weightbook", "run", *names, "--cluster", two.scheduler_address)
        assert two.scheduler.n_tasks >= len(list(tmp_path.glob("outputs/runs/cache/*.npz"))) > 50
    same_claims(tmp_path / "outputs/runs", *names)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_the_conda_environment_runs_a_notebook(shell, tmp_path):
    shell(tmp_path, "git", "clone", ROOT, "clone")
    shell(tmp_path / "clone", "micromamba", "create", "-y", "-p", tmp_path / "env", "-f", "environment.yml")
    printed = shell(
        tmp_path / "empty", "micromamba", "run", "-p", tmp_path / "env", "weightbook", "run", "01"
    )
    assert "01_nca_symmetries (quick" in printed and "reproduced" in printed
