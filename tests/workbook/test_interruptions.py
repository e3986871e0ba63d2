"""A run that is killed, that has company, or that may not write to its data."""

import ctypes
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from toys import CLAIM, command, kernels_of, tiny, wait_for
from weightbook.cli import catalogue
from weightbook.workbook import data, results

JOBS = """
import os, time
def square(n, seed):
    with open("begun", "a") as log:
        print(n, end="", file=log)
    while n == 2 and os.path.isdir("hold"):
        time.sleep(0.05)
    return n * n
print(run.jobs(square, [{"n": n, "seed": run.seed} for n in range(4)], "", workers=1))
"""
HOLD = "import os, time\nopen('finished', 'w').close()\nwhile os.path.exists('hold'): time.sleep(0.05)"


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "unfinished" not in str(path)
    }


def kill_with_kernel(process):
    for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
        each.send_signal(signal.SIGKILL)
    process.wait()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "begun").touch()


def test_after_kill_9_the_rerun_repeats_only_the_job_under_way(tmp_path):
    run, begun = command(tiny(tmp_path, "1_a", JOBS), OUT="out"), tmp_path / "begun"
    (tmp_path / "hold").mkdir()
    first = subprocess.Popen(run)
    wait_for(lambda: begun.read_text() == "012")
    kill_with_kernel(first)
    (tmp_path / "hold").rmdir()
    subprocess.run(run, check=True, timeout=120)
    assert begun.read_text() == "012" + "23"
    assert "[0, 1, 4, 9]" in (tmp_path / "out/1_a/1_a.html").read_text()


def test_kill_9_after_the_claims_leaves_the_earlier_run_whole_and_no_kernel(tmp_path):
    path = tiny(tmp_path, "1_a", CLAIM, after=[HOLD])
    subprocess.run(command(path, OUT="out"), check=True)
    before = contents(tmp_path / "out")
    (tmp_path / "finished").rename(tmp_path / "hold")
    second = subprocess.Popen(command(path, OUT="out", SEED="1"))
    wait_for((tmp_path / "finished").exists)
    [kernel] = kernels_of(second)
    second.kill()
    second.wait()
    wait_for(lambda: not kernel.is_running() or kernel.status() == psutil.STATUS_ZOMBIE)
    assert contents(tmp_path / "out") == before


def test_a_second_run_waits_its_turn_and_the_folder_holds_one_whole_run(tmp_path):
    path = tiny(tmp_path, "1_a", JOBS, CLAIM)
    (tmp_path / "hold").mkdir()
    first = subprocess.Popen(command(path, OUT="out"), stdout=subprocess.PIPE, text=True)
    wait_for(lambda: (tmp_path / "begun").read_text() == "012")
    second = subprocess.Popen(command(path, OUT="out", SEED="1"), stdout=subprocess.PIPE, text=True)
    assert "Waiting for another run of 1_a" in second.stdout.readline()
    (tmp_path / "hold").rmdir()
    assert "1 reproduced" in first.communicate()[0]
    assert "1 differs" in second.communicate()[0]
    assert json.loads((tmp_path / "out/1_a/results.json").read_text())["parameters"]["SEED"] == 1
    injected = catalogue.tagged(catalogue.read(tmp_path / "out/1_a/1_a.ipynb"), "injected-parameters")
    assert 'SEED = "1"' in injected.source
    assert "1 differs" in (tmp_path / "out/index.html").read_text()


def as_bound_by_permissions():
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(24, 1)  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE


@pytest.mark.skipif(sys.platform != "linux", reason="drops a Linux capability")
def test_a_read_only_data_folder_serves_a_run_and_refuses_a_fetch(tmp_path):
    folder, have = tmp_path / "data", [name for name in data.registry() if data.set_of(name) == "nca"]
    have = have if all(map(data.present, have)) else []
    (folder / "nca").mkdir(parents=True)
    for name in have:
        (folder / name).write_bytes(data.path(name).read_bytes())
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    before = contents(folder)

    def weightbook(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "weightbook", *arguments],
            env=os.environ | {"WEIGHTBOOK_DATA": str(folder)},
            preexec_fn=as_bound_by_permissions,
            capture_output=True,
            text=True,
        )

    [line] = weightbook("fetch", "clinc150").stderr.splitlines()
    assert "Cannot fetch" in line and "Permission denied" in line
    assert "Permission denied" in weightbook("run", "00", "--out", folder / "runs").stderr
    assert weightbook("run", "00").returncode == 0
    assert results.read_run(tmp_path / "outputs/runs")["00_start_here"].data == (
        "published" if have else "bundled"
    )
    assert contents(folder) == before
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
