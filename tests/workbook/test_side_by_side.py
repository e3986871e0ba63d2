"""Two studies at once, in one `weightbook run`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from toys import kernels_of, tiny, wait_for
from weightbook.cli import catalogue, runner
from weightbook.workbook import folders
from weightbook.workbook.settings import Settings

AS_OURS = """
import joblib
from weightbook.cli import catalogue, main
catalogue.is_shipped, joblib.cpu_count = lambda path: True, lambda: 2
main()
"""
WAIT = """
import pathlib, time
pathlib.Path({mine!r}).touch()
for _ in range(2400):
    if pathlib.Path({other!r}).exists():
        break
    time.sleep(0.05)
else:
    raise TimeoutError
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def waiting(name, other):
    return tiny(Path.cwd(), name, WAIT.format(mine=name, other=other))


def started(*paths):
    return subprocess.Popen(
        [sys.executable, "-c", AS_OURS, "run", *paths, "--out", "out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def test_a_study_keeps_its_order_and_a_larger_profile_or_a_readers_notebook_keeps_all_in_order(tmp_path):
    ours, quick = catalogue.find(), Settings.read({})
    queues = runner._queues(ours, quick)
    assert sorted(path for queue in queues for path in queue) == ours
    assert ["01", "02", "03", "09"] in [[path.stem[:2] for path in queue] for queue in queues]
    assert runner._queues(ours, Settings.read({"PROFILE": "full"})) == [ours]
    assert runner._queues([*ours, tmp_path / "mine.ipynb"], quick) == [[*ours, tmp_path / "mine.ipynb"]]


def test_two_studies_overlap_and_leave_the_callers_environment_alone(monkeypatch):
    monkeypatch.setattr(catalogue, "is_shipped", lambda path: True)
    monkeypatch.setattr(runner.joblib, "cpu_count", lambda: 2)
    monkeypatch.setenv("MPLBACKEND", "svg")
    assert runner.run([waiting("01_a", "04_b"), waiting("04_b", "01_a")], {"OUT": "out"}) == []
    assert os.environ["MPLBACKEND"] == "svg" and folders.STAGE not in os.environ
    front = Path("out/index.html").read_text()
    assert "01_a/01_a.html" in front and "04_b/04_b.html" in front


@pytest.mark.parametrize("locked_out", [False, True])
def test_an_interrupt_stops_both_studies_and_records_no_failure(locked_out):
    paths = [waiting(name, "never") for name in ("01_a", "02_next", "04_b")]
    Path("out/04_b").mkdir(parents=True)
    with filelock.FileLock("out/04_b/.weightbook-lock" if locked_out else "elsewhere"):
        process = started(*paths)
        wait_for(lambda: Path("01_a").exists() and (locked_out or Path("04_b").exists()))
        kernels = kernels_of(process)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "Traceback" not in said
    assert len(kernels) == 2 - locked_out and not any(kernel.is_running() for kernel in kernels)
    assert not Path("02_next").exists() and not list(Path("out").glob("0*/failed*"))
