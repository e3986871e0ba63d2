"""A reader's table, as people save it."""

import zipfile
from itertools import repeat

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.plasticity.pairs import read_pairs, read_rows, write_pairs

CLEAN = "seed,on,off\n1,0.25,-1.5\n2,3e-2,\n"
SAME = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "European": "Seed;ON;Off\n1;0,25;−1,5\n2;0,03;NA\n",
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "seed  on    off\n1   0.25  -1.5\n2   0.03  extinct\n",
    "title and gaps": "Plasticity on and off\n\nseed,on,off\n,,\n1,0.25,-1.5\n\n2,.03,nan\n\n",
    "other columns": 'note,off,on\n"a, b",-1.5, +0.25\nc,,0.03\n',
    "Markdown": "| **on** | off |\n|-|-|\n| 0.25 | -1.5 |\n| 0.03 | |\n\nFrom the second run.",
    "a formula's error comes first": "off,on\n-1.5,.25\n#DIV/0!,.03\n",
    "a German formula's error": "off;on\n-1,5;0,25\n#WERT!;0,03\n",
    "comments": "# made today\nseed,on,off\n1,0.25,-1.5\n# seed 2 died, so off, sadly, is empty\n2,3e-2,\n",
    "numbered with #": "run,on,off\n#1,0.25,-1.5\n#2,.03,#N/A\n",
    "a note of two lines": 'seed,on,off,note\n1,0.25,-1.5,"two\nlines"\n2,.03,,\n',
    "joined, and swapped": "seed,on,off\n1,0.25,-1.5\n\ufeffOFF,ON,Seed\n,.03,2\n",
    "JSON": '[{"seed": 1, "on": 0.25, "off": -1.5}, {"seed": 2, "on": 0.03, "off": NaN}]',
}
REFUSED = {
    "no header row with the columns `on` and `off`": "1,2\n3,4\n",
    "no rows": "on,off\n",
    "both 'on' and 'on'": "on,off,on\n1,2,3\n",
    "line 2 has more cells": "on,off\n0,25,1,5\n",
    "line 3 has 2 cells": "seed,on,off\n1,2,3\n2,4",
    "line 3 repeats seed 1": "seed,on,off\n1,2,3\n1,4,5\n",
    "line 3 is a summary": "seed,on,off\n1,2,3\nMean,2,3\n",
    "line 4 is named 'mittelwert'": "seed,on,off\n1,2,3\n2,4,5\nMittelwert,3,4\n",
    "line 4 is named 'both": "animal,on,off\nrat 1,2,3\nrat 2,4,5\nboth (n=2),3,4\n",
    "line 3 is named '# 2'": "seed,on,off\n1,2,3\n# 2,4,5\n3,1,1\n",
    "line 5 is the mean": "on,off\n.51,.1\n.62,.1\n.55,.1\n.56,.1\n.056,0\n",
    "line 5 is the sum": "who,on,off\nann,10,4\nbo,20,5\ncy,40,6\nGesamt,70,15\n",
    "line 4 repeats seed 1": "Seed #,on,off\n1,2,3\n2,4,5\n1.0,2,3\n",
    "line 3 repeats seed a": "on,off,run_id\n1,2,a\n4,5,A\n",
    "line 6 starts the table over": "on,off\n1,2\n3,5\n9,7\n" * 2,
    "line 2 has a number under 'note', as if '1,234'": "seed,on,off,note\n1,1,234,987\n2,1100,990,ok\n",
    "line 3 has a number under 'note', as if '0,5'": "on,off,note\n.4,.1\n.3,0,5\n",
    "line 2 opens a quote": 'seed,on,off,note\n1,2,3,"odd\n2,4,5,\n3,6,7,15"\n',
    "line 3 has no seed": "seed,on,off\n1,2,3\n,2,3\n",
    "line 2 has no seed": "seed,on,off\n-,-,-\n1,2,3\n",
    "line 2 has '5%'": "on,off\n5%,3\n",
    "line 2 has '1e999'": "on,off\n1e999,3\n",
    "decimal or thousands": "on;off\n1,234;980\n",
    "one decimal mark": "on;off\n1,5;2.5\n",
    "more than 2,000": "on,off\n" + "1,2\n" * 2001,
    "over the limit": "x" * 2**21,
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_numbers(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    np.testing.assert_equal(read_pairs(tmp_path / "pairs.csv"), ([0.25, 0.03], [-1.5, np.nan]))


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, cause):
    (tmp_path / "pairs.csv").write_text(REFUSED[cause])
    with pytest.raises(WeightbookError, match=cause):
        read_pairs(tmp_path / "pairs.csv")


@pytest.mark.parametrize(
    ("text", "on"),
    [
        ('on,off\n"1,234.5",1\n"1,234,567",1\n1 234,1\n1.234,1\n', [1234.5, 1234567, 1234, 1.234]),
        ("on;off\n1.234,5;1\n1,234;1\n1.100;1\n", [1234.5, 1.234, 1100]),
        ("on,off\n" + "1,0\n" * 8, [1] * 8),
        ("seed,on,off\n1,1,1\n2,9,9\n3,5,5\n4,5,5\n", [1, 9, 5, 5]),  # numbered, so not the mean
        ("group,on,off,n\na,1,2,100\na,3,4,100\n", [1, 3]),
    ],
)
def test_what_only_resembles_a_slip_is_read(tmp_path, text, on):
    (tmp_path / "pairs.csv").write_text(text)
    assert read_pairs(tmp_path / "pairs.csv")[0].tolist() == on


def test_rows_keep_their_lines_in_text_and_in_a_workbook(tmp_path):
    cells = [["Trial of March"], [], ["Seed", "On", "Off"], [7, 1.234, 2], [], [8, "#N/A", 1e-9]]
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for row, sheet in zip(cells, repeat(book.create_sheet("results"))):
        sheet.append(row)
    book.save(tmp_path / "pairs.xlsx")
    (tmp_path / "pairs.txt").write_text("\r\n".join("\t".join(map(str, row)) for row in cells), "utf-16")
    for name in "pairs.xlsx", "pairs.txt":
        np.testing.assert_equal(read_rows(tmp_path / name), [(4, "7", 1.234, 2), (6, "8", np.nan, 1e-9)])

    book.copy_worksheet(book["results"])
    book.save(tmp_path / "pairs.xlsx")
    with pytest.raises(WeightbookError, match="'results' and 'results Copy' each hold a table"):
        read_pairs(tmp_path / "pairs.xlsx")
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "pairs.xlsx").read_bytes()[:2000])
    with pytest.raises(WeightbookError, match="not a readable .xlsx"):
        read_pairs(tmp_path / "cut.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/sharedStrings.xml", bytes(2**25 + 1))
    with pytest.raises(WeightbookError, match="unpacked, it is over the limit"):
        read_pairs(tmp_path / "packed.xlsx")


@given(st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=1))
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    on, off = np.array(rows).T
    file = write_pairs(tmp_path_factory.getbasetemp() / "pairs.csv", range(len(on)), on, off)
    np.testing.assert_array_equal(read_pairs(file), (on, off))
