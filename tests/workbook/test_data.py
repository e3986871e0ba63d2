import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from weightbook.common.errors import WeightbookError
from weightbook.workbook import data, notebook, settings


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A registry of two sets on a loopback server, and an empty data folder. Yields the server's folder."""
    (root := tmp_path / "server").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    entries = {}
    for name in ("a", "b"):
        (root / name).write_text(name)
        digest = hashlib.sha256(name.encode()).hexdigest()
        entries[f"set-{name}/{name}"] = data.Entry(
            f"sha256:{digest}", f"http://127.0.0.1:{server.server_port}/{name}"
        )
    monkeypatch.setattr(data, "registry", lambda: entries)
    monkeypatch.setenv("WEIGHTBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield root
    server.shutdown()


def kept():
    return sorted(path.name for path in data.folder().rglob("*") if path.is_file())


def test_fetch_brings_what_is_asked_for_once(served):
    data.fetch(["set-a"])
    assert kept() == ["a"]
    (served / "a").unlink()
    data.fetch()
    assert [data.path(name).read_text() for name in data.registry()] == ["a", "b"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda p: p.write_text("other"), "wrong hash"), (lambda p: p.unlink(), "Cannot fetch a")],
)
def test_a_bad_download_leaves_nothing(served, spoil, message):
    spoil(served / "a")
    with pytest.raises(WeightbookError, match=message):
        data.fetch(["set-a"])
    assert kept() == []


def test_a_damaged_file_is_refused_and_fetched_again(served):
    data.fetch(["set-a"])[0].write_text("damaged")
    with pytest.raises(WeightbookError, match="damaged.*weightbook fetch set-a"):
        data.path("set-a/a")
    assert data.fetch(["set-a"])[0].read_text() == "a"


def test_an_unknown_set_is_named(served):
    with pytest.raises(WeightbookError, match="'set-c'. Choose from set-a, set-b"):
        data.fetch(["set-c"])


def test_a_readers_own_file_is_the_subject_and_needs_no_published_data(served):
    class Mine(settings.Settings):
        TEXT: str

    values = {"DATA": "published", "TEXT": "novel.txt"}
    run = notebook.start("x", values, needs=["set-a/a"], own="TEXT", settings=Mine, takes={"full": ""})
    assert (run.data, run.published) == ("own", False)


def test_the_data_setting_chooses_the_subject(served):
    def published(choice):
        return notebook.start("x", {"DATA": choice}, needs=["set-a/a"], takes={"full": ""}).published

    assert not published("auto")
    with pytest.raises(WeightbookError, match="weightbook fetch set-a"):
        published("published")
    data.fetch()
    assert [published(choice) for choice in ("auto", "published", "bundled")] == [True, True, False]
