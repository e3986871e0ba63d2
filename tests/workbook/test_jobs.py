import json
import os

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common import devices, files, store
from weightbook.common.errors import WeightbookError
from weightbook.common.progress import progress
from weightbook.workbook import data, jobs

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.recursive(
        scalars, lambda s: st.lists(s) | st.tuples(s, s) | st.dictionaries(scalars, s), max_leaves=12
    )
)
def test_stored_values_come_back_equal_and_of_the_same_type(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.npz"
    store.save(path, [value, np.arange(3, dtype=np.int8), np.float32(0.1)])
    loaded, array, scalar = store.load(path)
    assert (repr(loaded), array.dtype, array.tolist(), scalar) == (
        repr(value),
        np.int8,
        [0, 1, 2],
        np.float32(0.1),
    )


@pytest.mark.parametrize("value", [{1, 2}, np.array([None]), data.Entry("a", "b")])
def test_what_would_need_a_pickle_is_refused(value, tmp_path):
    with pytest.raises(WeightbookError, match="cannot be stored"):
        store.save(tmp_path / "a.npz", value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("named", [["os", "system"], ["weightbook.__main__", "main"]])
def test_a_stored_file_runs_nothing_that_it_names(named, tmp_path):
    outline = json.dumps({"dataclass": [*named, {"dict": []}]}).encode()
    np.savez(tmp_path / "a.npz", outline=np.frombuffer(outline, np.uint8))
    with pytest.raises(WeightbookError, match="not written by Weightbook"):
        store.load(tmp_path / "a.npz")


def test_a_failed_write_keeps_the_old_file_and_leaves_no_part(tmp_path, monkeypatch):
    def full_disk(path, content):
        path.write_text("par")
        raise OSError(28, "No space left on device")

    files.write(tmp_path / "a", "old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", full_disk)
    with pytest.raises(WeightbookError, match="No space"):
        files.write(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_stopped_run_resumes_and_a_damaged_result_is_computed_again(tmp_path, capsys):
    def square(n):
        print(n, end="")
        return n * n

    def stop_at_2(calls):
        yield from (square(**call) for call in calls[:2])
        raise KeyboardInterrupt

    calls = [{"n": n} for n in range(4)]
    with pytest.raises(KeyboardInterrupt):
        jobs.run(square, calls, tmp_path, together=stop_at_2)
    assert jobs.run(square, calls, tmp_path, workers=1) == [0, 1, 4, 9]
    assert capsys.readouterr().out == "01" + "23"
    next(tmp_path.iterdir()).write_bytes(b"PK")
    assert jobs.run(square, calls, tmp_path, workers=1) == [0, 1, 4, 9]
    assert len(capsys.readouterr().out) == 1


def test_parallel_jobs_keep_their_order_and_get_one_thread(tmp_path):
    def threads(n):
        return n, os.environ["NUMBA_NUM_THREADS"], os.environ["OMP_NUM_THREADS"]

    assert jobs.run(threads, [{"n": n} for n in range(5)], tmp_path, workers=2) == [
        (n, "1", "1") for n in range(5)
    ]


NOTEBOOK = """
scale, unused = 2, 0
def helper(x): return x * scale
def job(x): return [helper(v) + 1 for v in x if v in {"a", "b", "c"}]
"""


def test_a_notebooks_function_is_keyed_by_its_code_and_what_it_reads():
    def key(source):
        exec(source, namespace := {"__name__": "__main__"})
        return jobs.key(namespace["job"])

    assert key(NOTEBOOK) == key("\n\n" + NOTEBOOK.replace("2, 0", "2, 1"))
    edits = [("2, 0", "3, 0"), ("x * scale", "x + scale"), ("+ 1", "+ 2")]
    assert len({key(NOTEBOOK), *(key(NOTEBOOK.replace(*edit)) for edit in edits)}) == 4


def test_the_plain_switch_reaches_workers_and_keys(tmp_path, monkeypatch):
    for switch in "0", "1", "0":
        monkeypatch.setenv(devices.PLAIN, switch)
        assert jobs.run(lambda n: devices.plain(), [{"n": 0}, {"n": 1}], tmp_path) == [switch == "1"] * 2


def test_only_the_outermost_bar_is_drawn():
    with progress("one job", 1, shown=False), progress("outer", 2) as outer, progress("inner", 2) as inner:
        assert (outer.disable, inner.disable) == (False, True)
    with progress("next", 2) as after:
        assert not after.disable


def test_a_worker_draws_no_bar():
    def hidden():
        with progress("work", 2) as bar:
            return bar.disable

    assert not hidden() and joblib.Parallel(2)([joblib.delayed(hidden)()]) == [True]
