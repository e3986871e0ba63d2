"""Nothing of the reader's is replaced, and no run with other settings is lost."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from toys import CLAIM, tiny, write
from weightbook.cli import catalogue, runner
from weightbook.common import files
from weightbook.workbook import folders, notebook, results

SAVE = """
from weightbook.common.files import write
for n in range(3 - run.seed):
    print(write(run.folder / f"champions/{n}.txt", f"seed {run.seed}"))
assert run.seed < 2
"""


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folders.contents(folder)}


def weightbook(*arguments, cwd):
    return subprocess.run(
        [sys.executable, "-m", "weightbook", *arguments], cwd=cwd, capture_output=True, text=True
    )


def test_a_run_with_other_settings_keeps_the_earlier_one_whole(tmp_path, read_offline):
    path, out = tiny(tmp_path, "a", SAVE, CLAIM), tmp_path / "out"
    for _ in range(2):
        assert runner.run([path], {"OUT": str(out)}) == []
    assert folders.earlier(out) == {}
    first = contents(out / "a")
    assert str(out / "a/champions/0.txt").encode() in first["a.ipynb"]
    assert runner.run([path], {"OUT": str(out), "SEED": "2"})
    assert {name: content for name, content in contents(out / "a").items() if "failed" not in name} == first
    assert runner.run([path], {"OUT": str(out), "SEED": "1"}) == []
    [kept] = folders.earlier(out)
    assert contents(kept) == first
    assert contents(out / "a/champions") == {"0.txt": b"seed 1", "1.txt": b"seed 1"}
    page = read_offline(out / "index.html")
    page.get_by_role("row").filter(has_text="SEED=0").get_by_role("link", name="read it").click()
    assert page.url == (kept / "a.html").as_uri()


def test_in_a_kernel_too_and_for_a_run_of_format_1(tmp_path):
    folder = tmp_path / "03_nca_your_own"
    theirs = files.write(folder / "notes.txt", "mine")
    old = {"results.json": (Path(__file__).parents[1] / "released/results.json").read_bytes()}
    for name, content in (old := old | {"champions/a_t0_g0.safetensors": b"old"}).items():
        files.write(folder / name, content)
    for seed in 0, 1, 1:
        exec(SAVE, {"run": (run := notebook.start(folder.name, {"OUT": str(tmp_path), "SEED": seed}))})
        run.finish()
    kept = {run.format: contents(place) for place, run in folders.earlier(tmp_path).items()}
    assert (len(folders.earlier(tmp_path)), kept[1], len(kept[2])) == (2, old, 4)
    assert sorted(contents(folder)) == ["champions/0.txt", "champions/1.txt", theirs.name, "results.json"]


def test_the_readers_files_stay_and_do_not_block_a_run(tmp_path):
    theirs = ["index.html", ".lock", "other/results.json", "b/results.json", "a/champions/0.txt"]
    theirs += ["a/failed.txt", "a/failed.ipynb", "a/failed.html"]
    for name in theirs:
        files.write(tmp_path / name, '{"mine": 1}')
    a, b = (tiny(tmp_path / "source", name, SAVE) for name in "ab")
    assert runner.run([a], {"OUT": str(tmp_path), "SEED": "2"})
    assert "AssertionError" in (tmp_path / "index-2.html").read_text()
    assert runner.run([a, b], {"OUT": str(tmp_path)}) == []
    assert {(tmp_path / name).read_text() for name in theirs} == {'{"mine": 1}'}
    assert list(results.read_run(tmp_path)) == ["a", "b-2"]
    assert not (tmp_path / "a/failed-2.html").exists()

    (tmp_path / "a/a.ipynb").write_text("an executed notebook that the reader went on with")
    assert runner.run([a], {"OUT": str(tmp_path)}) == []
    [kept] = folders.earlier(tmp_path)
    assert "went on" in (kept / "a.ipynb").read_text()


def test_an_export_replaces_only_an_untouched_export(tmp_path):
    thesis = write(tmp_path / "thesis.ipynb", "years of work")
    for name, code in ("thesis.ipynb", 1), ("alone.ipynb", 0), ("alone.ipynb", 0):
        assert weightbook("export", "00", "--out", name, cwd=tmp_path).returncode == code
    assert "years of work" in thesis.read_text()
    edited = catalogue.read(tmp_path / "alone.ipynb")
    edited.cells[-1].source += "  # mine"
    nbformat.write(edited, tmp_path / "alone.ipynb")
    assert (
        "not an untouched export" in weightbook("export", "00", "--out", "alone.ipynb", cwd=tmp_path).stderr
    )


PAPER = (
    "SEED = 0\nTABLE = ''\n!echo no tags, and a shell line",
    "import model\nfrom weightbook.workbook import notebook, settings\n"
    "class Settings(settings.Settings):\n    TABLE: settings.FileOrEmpty\n"
    "run = notebook.start('copied_from_another', globals(), settings=Settings, uses_gpu=False)",
    "run.read('TABLE', open)\nrun.guess('fits', 'It fits', run.job(model.score), above=0.9)\nrun.finish()",
)


def test_a_study_of_ones_own_gets_the_index_the_check_and_an_export(tmp_path, bare):
    write(tmp_path / "paper/new paper.ipynb", *PAPER)
    model = files.write(tmp_path / "paper/model.py", "ROWS = 3000\ndef score(): return ROWS / (ROWS + 10)")
    files.write(tmp_path / "t.csv", "")
    command = ["run", "paper/new paper.ipynb", "-p", "SEED", "3", "-p", "TABLE", "t.csv"]
    assert "1 held" in weightbook(*command, cwd=tmp_path).stdout
    stored = json.loads((tmp_path / "outputs/runs/new paper/results.json").read_text())
    assert (stored["parameters"]["SEED"], stored["data"], stored["sources"]["TABLE"]["name"]) == (
        3,
        "own",
        "t.csv",
    )
    shutil.copy(tmp_path / "outputs/runs/new paper/new paper-export.ipynb", tmp_path / "work/alone.ipynb")

    model.write_text(model.read_text().replace("3000", "20"))
    done = weightbook(*command, "--check", "outputs/runs", cwd=tmp_path)
    assert "fits was held and is now failed" in done.stderr
    assert "It fits" in (tmp_path / "outputs/runs/index.html").read_text()

    done = bare("-m", "papermill", "alone.ipynb", "done.ipynb", "-k", "python3", "-l", "python")
    assert done.returncode == 0, done.stderr
    assert results.read(tmp_path / "work/outputs/runs/copied_from_another").claims[0].verdict == "held"


@pytest.mark.parametrize("content", ["", "[1]", '{"cells": 3}'])
def test_a_file_that_is_no_notebook_is_named(content, tmp_path):
    with pytest.raises(ValueError, match="a.ipynb is not a Jupyter notebook"):
        runner.run([files.write(tmp_path / "a.ipynb", content)], {"OUT": str(tmp_path)})
