import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import papermill
import pytest
import torch

from toys import CLAIM, tiny
from weightbook.cli import runner
from weightbook.common.errors import WeightbookError
from weightbook.workbook import notebook, results, settings


def test_a_failure_names_its_cell_and_the_others_still_run(tmp_path):
    notebooks = [
        tiny(tmp_path, "1_raises", "1 / 0"),
        tiny(tmp_path, "2_crashes", "import os; os._exit(1)"),
        tiny(tmp_path, "3_works", CLAIM, "import ipywidgets; ipywidgets.IntSlider()"),
    ]
    raised, crashed = runner.run(notebooks, {"OUT": str(out := tmp_path / "out"), "SEED": "4"})
    assert "1_raises: cell [5] (`1 / 0`) raised ZeroDivisionError" in raised
    assert "2_crashes: the kernel died in the cell `import os" in crashed
    stored = json.loads((out / "3_works/results.json").read_text())
    assert (stored["parameters"]["SEED"], stored["claims"][0]["verdict"]) == (4, "reproduced")
    index, executed = (out / "index.html").read_text(), (out / "3_works/3_works.ipynb").read_text()
    assert "ZeroDivisionError" in index
    assert "&lt;script&gt;" in index
    assert "<script>x" not in index
    assert "<script>x" not in (out / "3_works/3_works.html").read_text()
    assert "vnd.jupyter.widget" not in executed
    assert list(results.read_run(out)) == ["3_works"]


def test_check_fails_when_a_verdict_changes_even_in_the_same_folder(tmp_path):
    notebooks, out = [tiny(tmp_path, "1_a", CLAIM)], tmp_path / "out"
    with pytest.raises(WeightbookError, match="no results of 1_a"):
        runner.run(notebooks, {"OUT": str(out)}, check=out)
    assert runner.run(notebooks, {"OUT": str(out)}) == []
    assert runner.run(notebooks, {"OUT": str(out), "SEED": "1"}, out) == [
        "1_a: even was reproduced and is now differs"
    ]


def test_plain_papermill_stops_at_a_misspelt_name(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="no parameter PROFLE. Did you mean PROFILE"):
        papermill.execute_notebook(
            tiny(tmp_path, "1_a"),
            None,
            {"PROFLE": "full"},
            cwd=tmp_path,
            kernel_name="python3",
            language="python",
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -p PROFLE full", "no parameter PROFLE. Did you mean PROFILE?"),
        ("run -p SEED abc", "SEED cannot be 'abc'"),
        ("run --profile fast", "PROFILE cannot be 'fast'"),
        ("run --profile full -p PROFILE quick", "PROFILE is given twice"),
        ("run --cluster nonsense://x", "No dask scheduler answers"),
        ("run 99", "starts with '99'"),
        ("export 0 --out a.ipynb", "Export one at a time"),
        pytest.param(
            "run --device cuda",
            "no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
        ),
    ],
)
def test_a_bad_command_gives_one_line_and_writes_nothing(arguments, message, tmp_path):
    command = [sys.executable, "-m", "weightbook", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, message in line, list(tmp_path.iterdir())) == (1, True, [])


def test_seeds_depend_on_the_root_and_the_purpose_alone():
    first, second = (notebook.start("x", {"SEED": seed}, takes={"full": ""}) for seed in ("0", 1))
    assert first.seeds("a", 8) == first.seeds("a", 64)[:8]
    assert len({*first.seeds("a", 64), *first.seeds("b", 64), *second.seeds("a", 64)}) == 192


def test_a_late_failure_keeps_the_earlier_results_with_their_notebook(tmp_path):
    path, out = tiny(tmp_path, "1_a", CLAIM, after=["assert run.seed == 0"]), tmp_path / "out"
    assert runner.run([path], {"OUT": str(out)}) == []
    [fault] = runner.run([path], {"OUT": str(out), "SEED": "1"})
    assert "AssertionError" in fault
    assert results.read_run(out)["1_a"].parameters["SEED"] == 0
    assert "from an earlier one" in (out / "index.html").read_text()


def test_on_colab_an_output_folder_on_drive_mounts_it_first(tmp_path, monkeypatch):
    def mount(place):
        assert not Path(place).exists()  # Colab refuses to mount over files
        (Path(place) / "MyDrive").mkdir(parents=True)

    for name in "google.colab", "google.colab.drive":
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(mount=mount))
    monkeypatch.setattr(settings, "DRIVE", drive := tmp_path / "drive")
    notebook.start("x", {"OUT": str(tmp_path / "elsewhere")}, takes={"full": ""})
    assert not drive.exists()
    for _ in range(2):
        notebook.start("x", {"OUT": str(drive / "MyDrive/weightbook")}, takes={"full": ""})
        assert (drive / "MyDrive").is_dir()


def test_figures_are_kept_on_a_machine_set_up_to_show_none(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    path = tiny(tmp_path, "1_a", "import matplotlib.pyplot as plt; plt.plot([1]); plt.show()")
    assert runner.run([path], {"OUT": str(tmp_path)}) == []
    assert "image/png" in (tmp_path / "1_a/1_a.ipynb").read_text()
