"""A reader's own file, by upload in a real browser and by path."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from playwright.sync_api import expect

from weightbook.workbook import results

CELLS = {
    "parameters": "OUT, TEXT, SEED = 'out', '', 0",
    "chooser": "from weightbook.workbook import inputs\ninputs.chooser('own', globals(), TEXT='Your text')",
    "start": (
        "from weightbook.workbook import notebook, settings, transfer\nfrom pathlib import Path\n"
        "class Settings(settings.Settings):\n    TEXT: settings.FileOrEmpty\n"
        "run = notebook.start('own', globals(), settings=Settings, uses_gpu=False)"
    ),
    "read": "text = run.read('TEXT', lambda path: Path(path).read_text('ascii')) or 'the snail'",
    "work": "size = len(text)",
    "claim": "run.measure('size', 'Its size', size)",
    "finish": "run.finish()",
}


def test_an_upload_lasts_until_it_is_forgotten(lab, lab_server, tmp_path):
    def choose(content):
        (tmp_path / "my <b>.txt").write_bytes(content)
        page.get_by_label("Your text").set_input_files(tmp_path / "my <b>.txt")
        expect(page.get_by_text("Using my <b>.txt. Run the cells below.")).to_be_visible(timeout=60_000)

    def run_all(size, source):
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.get_by_text(f"Done: {size} of {source}")).to_be_visible(timeout=120_000)
        return json.loads((lab_server[1] / "out/own/results.json").read_text())

    done = "print('Done:', size, 'of', run.source)\ntransfer.downloads(run.folder / 'results.json')"
    page = lab(*CELLS.values(), done)
    choose(
        large := np.random.default_rng(0).integers(97, 123, 12 * 2**20, np.uint8).tobytes()
    )  # several messages
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    stored = run_all(len(large), "my <b>.txt")
    assert stored["data"] == "own"
    assert stored["sources"] == {"TEXT": {"name": "my <b>.txt", "sha256": hashlib.sha256(large).hexdigest()}}
    with page.expect_download() as download:
        page.get_by_role("link", name="results.json").click()
    assert json.loads(download.value.path().read_text()) == stored

    choose(b"edited")
    page.evaluate("window.jupyterapp.commands.execute('docmanager:save')")
    page.reload()
    expect(page.get_by_text("Using my <b>.txt.")).to_be_visible(timeout=120_000)
    run_all(6, "my <b>.txt")
    page.screenshot(path=tmp_path / "chosen.png")
    choose(b"edited again")
    page.evaluate("window.jupyterapp.shell.currentWidget.content.activeCellIndex = 3")
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-below')")
    expect(page.get_by_text("TEXT has changed since this run started").first).to_be_visible(timeout=60_000)
    page.get_by_role("button", name="Forget it").click()
    expect(page.get_by_text("No file. Run the cells below.")).to_be_visible(timeout=60_000)
    assert run_all(9, "bundled data")["sources"] == {}


@pytest.fixture
def cells(tmp_path, monkeypatch):
    """`cells(*names_or_code)` runs each in one IPython, going on past errors, and returns their messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython takes it
    shell = InteractiveShell.instance()
    Path("a.txt").write_text("four")
    Path("bad.txt").write_bytes(b"\xff")

    def run(*names):
        return [str(shell.run_cell(CELLS.get(name, name)).error_in_exec or "") for name in names]

    assert set(run(*CELLS)) == {""}
    yield run
    InteractiveShell.clear_instance()


def size_on_disk():
    found = results.read(Path("out/own"))
    return found.source, [claim.measured for claim in found.claims]


@pytest.mark.parametrize("change", ["TEXT = 'a.txt'", "SEED = 1"])
def test_a_changed_parameter_stops_every_cell_until_the_run_is_started_again(cells, change):
    assert all(
        "has changed since this run started" in error
        for error in cells(change, "read", "claim", "finish")[1:]
    )
    assert size_on_disk() == ("bundled data", [9])
    assert set(cells("start", "read", "work", "claim", "finish")) == {""}


def test_a_skipped_cell_cannot_lend_its_old_value_to_the_new_run(cells):
    assert "`size` comes from earlier settings" in cells("TEXT = 'a.txt'", "start", "read", "claim")[-1]
    assert set(cells("old = size", "work", "claim", "print(old)", "finish")) == {""}
    assert size_on_disk() == ("a.txt", [4])


def test_a_refused_file_stops_the_run(cells):
    errors = cells("TEXT = 'bad.txt'", "start", "read", "work", "claim", "finish")
    assert all("bad.txt was refused" in error for error in errors[-2:])
    errors = cells("TEXT = 'absent.txt'", "start", "read", "work", "claim", "finish")
    assert all(errors[1:3] + errors[-2:])
    assert size_on_disk() == ("bundled data", [9])


def test_a_file_edited_after_the_start_is_not_read_under_its_old_hash(cells):
    cells("TEXT = 'a.txt'", "start")
    Path("a.txt").write_text("longer")
    assert "a.txt has changed" in cells("read")[0]
