"""Each way in, taken as a new user would: from outside the checkout, in an empty folder."""

import os
import shutil
import subprocess
import sys

import pytest

from weightbook.common import files
from weightbook.workbook import results

ROOT = files.shipped("")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "installs":
            item.add_marker("install")


@pytest.fixture(scope="session")
def shell():
    """`shell(folder, *command)` runs it with no trace of our checkout, and returns what it printed."""

    def run(folder, *command, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        environment = os.environ | {"PYTHONPATH": ""} | variables
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def wheel(shell, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shell(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def install(shell):
    """`install(folder, source)` makes a new environment with the tested versions. Returns its `bin`."""

    def make(folder, source):
        shell(folder, sys.executable, "-m", "venv", ".")
        shell(folder, folder / "bin/pip", "install", "--constraint", ROOT / "constraints.txt", source)
        return folder / "bin"

    return make


@pytest.fixture(scope="session")
def oldest_python(shell):
    """`oldest_python(folder)` makes an environment with Colab's Python, the oldest that we admit."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, for Python 3.13")

    def make(folder):
        shell(
            folder,
            "micromamba",
            "create",
            "-y",
            "-p",
            folder / "env",
            "-c",
            "conda-forge",
            "python=3.13",
            "pip",
        )
        return folder / "env/bin/python"

    return make


@pytest.fixture(scope="session")
def from_wheel(shell, install, wheel, tmp_path_factory):
    """The output folder of `weightbook run`, installed from a wheel."""
    folder = tmp_path_factory.mktemp("from_wheel")
    shell(folder / "empty", install(folder / "env", wheel) / "weightbook", "run", "--device", "cpu")
    return folder / "empty/outputs/runs"


@pytest.fixture(scope="session")
def same_claims(from_wheel):
    """Asserts that a folder holds these notebooks' claims, with every figure equal to the wheel's."""

    def untimed(run):
        return [claim for claim in run.claims if claim.id != "same-seconds"]  # notebook 09 reads a clock

    def check(folder, *names):
        theirs, ours = results.read_run(folder), results.read_run(from_wheel)
        assert list(theirs) == list(names or ours)
        assert {n: untimed(run) for n, run in theirs.items()} == {n: untimed(ours[n]) for n in theirs}

    return check
