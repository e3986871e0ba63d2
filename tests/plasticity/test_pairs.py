"""A reader's table, as people save it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.plasticity.pairs import read_pairs, write_pairs

CLEAN = "seed,on,off\n1,0.25,-1.5\n2,3e-2,\n"
SAME = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "European": "Seed;ON;Off\n1;0,25;−1,5\n2;0,03;NA\n",
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "seed  on    off\n1   0.25  -1.5\n2   0.03  extinct\n",
    "title and gaps": "Plasticity on and off\n\nseed,on,off\n,,\n1,0.25,-1.5\n\n2,.03,nan\n\n",
    "other columns": 'note,off,on\n"a, b",-1.5, +0.25\nc,,0.03\n',
    "Markdown": "| on | off |\n|---|---|\n| 0.25 | -1.5 |\n| 0.03 | |\n",
}
REFUSED = {
    "names the columns": "1,2\n3,4\n",
    "no rows": "on,off\n",
    "twice": "on,off,on\n1,2,3\n",
    "line 2 has 4 cells": "on,off\n0,25,1,5\n",
    "line 3 has 2 cells": "seed,on,off\n1,2,3\n2,4",
    "line 3 repeats seed 1": "seed,on,off\n1,2,3\n1,4,5\n",
    "line 3 is a summary": "seed,on,off\n1,2,3\nMean,2,3\n",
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


@given(st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=1))
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    on, off = np.array(rows).T
    file = write_pairs(tmp_path_factory.getbasetemp() / "pairs.csv", range(len(on)), on, off)
    np.testing.assert_array_equal(read_pairs(file), (on, off))
