import hashlib
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from weightbook import lineages
from weightbook.cli import catalogue
from weightbook.workbook import claims

PROSE = "".join(f"Line {number} of a text of my own.\n" for number in range(900))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Runs a notebook's cells here, on a user's text, with every member cut to a few steps."""
    bed = lineages.Bed
    monkeypatch.setattr(lineages, "Bed", lambda **sizes: replace(bed(**sizes), width=8, steps=3, scored=64))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    (tmp_path / "mine.txt").write_text(PROSE)

    def run(prefix, **parameters):
        [path] = catalogue.find([prefix])
        names = {}
        for cell in catalogue.read(path).cells:
            exec(cell.source if cell.cell_type == "code" else "", names)
            if "parameters" in cell.metadata.get("tags", ()):
                names |= {"OUT": str(tmp_path), "TEXT": str(tmp_path / "mine.txt"), **parameters}
        plt.close("all")
        results = claims.read_run(tmp_path)[path.stem]
        assert results.environment["text_sha256"] == hashlib.sha256(PROSE.encode()).hexdigest()
        return names, {claim.id: claim for claim in results.claims}

    return run


def test_lineages_measures_four_findings_and_decides_none_in_quick(execute):
    names, found = execute("06")
    assert found.pop("consensus").verdict == "reproduced"
    assert {id[0] for id in found} >= set("1234")
    assert all(c.verdict == "inconclusive" and np.isfinite(c.measured) for c in found.values())
    last = [names["campaign"].champion(name, *names["seeds"]) for name in ("aleph_full", "aleph_weights")]
    assert found["3-score-neutral"].measured == last[0].trained.test - last[1].trained.test


def test_implants_takes_a_users_book_and_says_that_its_host_is_not_gpt2(execute, tmp_path, capsys):
    np.save(tmp_path / "book.npy", book := lineages.random_book(0, rows=32))
    names, found = execute("07", BOOK=str(tmp_path / "book.npy"))
    assert "not GPT-2" in capsys.readouterr().out
    assert found["5-gpt2-parity"].verdict == found["5-gpt2-drift"].verdict == "not run"
    [frozen] = names["trained"][:, "your book, frozen"]
    assert np.allclose(frozen.weights["book"], book)
    assert "your book" in names["perplexity"]
