"""The oldest Python and packages that `pyproject.toml` admits, with the newest of what those need."""

import tomllib

from weightbook.cli import catalogue
from weightbook.common import files
from weightbook.workbook import results

PROJECT = tomllib.loads(files.shipped("pyproject.toml").read_text("utf-8"))["project"]
OLDEST = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]


def test_every_notebook_runs_and_gets_its_page(shell, oldest_python, wheel, tmp_path):
    assert all("==" in requirement for requirement in OLDEST)
    shell(tmp_path, oldest_python(tmp_path), "-m", "pip", "install", wheel, *OLDEST)
    shell(tmp_path, "env/bin/weightbook", "run", "--device", "cpu")
    names = [path.stem for path in catalogue.find()]
    assert list(results.read_run(tmp_path / "outputs/runs")) == names
    assert all((tmp_path / f"outputs/runs/{name}/{name}.html").exists() for name in names)
