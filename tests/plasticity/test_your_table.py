"""A reader's table in notebook 05: its start cells, and then the section on that table."""

import ast
import json
import re

import openpyxl
import pytest
from playwright.sync_api import expect

from weightbook.cli import catalogue
from weightbook.common.errors import WeightbookError

CELLS = catalogue.read(*catalogue.find(["05"])).cells


def cells_with(**given):
    own = next(at for at, cell in enumerate(CELLS) if cell.source.startswith("## Your own table"))
    _, parameters, imports, start, *_ = (cell.source for cell in CELLS if cell.cell_type == "code")
    parameters += "".join(f"\n{name} = {value!r}" for name, value in given.items())
    return [parameters, imports, start, *(cell.source for cell in CELLS[own:] if cell.cell_type == "code")]


def run_05(folder, table, margin):
    (folder / "mine.csv").write_text(table)
    cells, shown = cells_with(NUMBERS=str(folder / "mine.csv"), MARGIN=margin, OUT=str(folder / "out")), []
    exec("\n".join(cells), {"display": shown.append})
    return json.loads(next(folder.glob("out/05*/results.json")).read_text()), [table.data for table in shown]


@pytest.mark.parametrize("margin", [0, -1])
def test_notebook_05_wants_a_margin_for_your_numbers_before_any_work(margin, tmp_path):
    with pytest.raises(WeightbookError, match="MARGIN"):
        run_05(tmp_path, "on,off\n1,2\n", margin)


def test_notebook_05_shows_your_rows_and_records_their_result_as_yours(tmp_path):
    rows = "".join(f"{seed},{1235.125 + seed},0\n" for seed in range(6))
    results, (read, compared, _) = run_05(tmp_path, f"seed,on,off\n{rows}6,#N/A,1\n", 5)
    assert (results["data"], results["sources"]["NUMBERS"]["name"]) == ("own", "mine.csv")
    [claim] = results["claims"]
    assert claim["measured"] == 1237.625 and "outcome is effect" in claim["statement"]
    assert ">1240.125<" in read and read.count(">dropped<") == 1 and "[1,236, 1,239]" in compared


def test_notebook_05_records_none_of_our_study_beside_your_table():
    for cell in CELLS:
        for statement in ast.parse(cell.source).body if cell.cell_type == "code" else ():
            if re.search(r"run\.(claim|guess|measure)\(", text := ast.unparse(statement)):
                assert text.startswith("if yours:" if "your-table" in text else "if not yours:")


def test_an_uploaded_workbook_is_analysed(lab, tmp_path):
    book = openpyxl.Workbook()
    for row in [("seed", "on", "off"), *((seed, 2 + seed / 8, 1) for seed in range(6))]:
        book.active.append(row)
    book.save(tmp_path / "mine.xlsx")
    parameters, imports, start, *rest = cells_with(MARGIN=0.5)
    our_study = "sized = registration.load().studies['equivalence']\non_and_off = lambda _: np.ones((2, 128))"
    page = lab(parameters, imports, start, our_study, *rest)
    page.get_by_label("Your table").set_input_files(tmp_path / "mine.xlsx")
    outputs = page.locator(".jp-OutputArea")
    outputs.get_by_text("Using mine.xlsx").wait_for()
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    outputs.get_by_text("On mine.xlsx, quick profile").wait_for()
    expect(outputs.get_by_text("The 6 rows read from mine.xlsx.")).to_be_visible()
    expect(outputs.get_by_role("cell", name="Your table's outcome is effect")).to_be_visible()
