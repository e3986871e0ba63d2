import argparse
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from weightbook import lineages
from weightbook.common.errors import WeightbookError
from weightbook.lineages import text

BOOK = lineages.random_book(0)
TENSOR = torch.tensor(3 * BOOK)
PROSE = "A naïve line of text.\n" * 1200


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.safetensors", lambda path: lineages.save_books(path, {"book": np.asfortranarray(BOOK)})),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(BOOK).astype(">f4"))),
        ("a.pt", lambda path: torch.save({"lowest_loss": TENSOR, "arch": [64, "relu"]}, path)),
        ("a.npz", lambda path: np.savez(path, book=BOOK, steps=np.arange(9))),
        ("a.pt", lambda path: torch.save(argparse.Namespace(book=TENSOR), path)),
        ("a.npy", lambda path: np.save(path, {"book": BOOK})),
        ("a.json", lambda path: path.write_text(json.dumps(BOOK.tolist()))),
        ("quoted.json", lambda path: path.write_text(json.dumps(BOOK.astype(str).tolist()))),
        ("a.safetensors", lambda path: safetensors.torch.save_file({"b": TENSOR.bfloat16()}, path)),
        ("a.pt", lambda path: torch.save(torch.nn.Parameter(TENSOR), path)),
        ("a.PT", lambda path: torch.save(TENSOR.bfloat16(), path)),
        ("a.pth", lambda path: torch.save(TENSOR, path, _use_new_zipfile_serialization=False)),
        ("a.pt", lambda path: torch.save({"g": 3, "head": {"codebook": TENSOR, "w": torch.eye(9)}}, path)),
    ],
)
def test_a_book_reads_the_same_however_it_was_saved(tmp_path, name, save):
    save(tmp_path / name)
    assert np.allclose(lineages.load_book(tmp_path / name), BOOK, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.pt", lambda path: torch.save({"a": TENSOR, "b": TENSOR}, path), r"'a' \(64, 4\), 'b'"),
        ("a.npy", lambda path: np.save(path, 0 * BOOK), "a.npy holds only zeros"),
        ("a.npy", lambda path: np.save(path, BOOK.T), "transposed"),
        ("a.safetensors", lambda path: path.write_bytes(b""), "damaged"),
        ("a.csv", lambda path: path.write_text("1,2,3,4\n"), "cannot be read"),
        ("a.npy", lambda path: None, "Cannot read"),
    ],
)
def test_a_bad_book_file_is_refused_with_its_cause(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(WeightbookError, match=message):
        lineages.load_book(tmp_path / name)


@pytest.mark.parametrize("name", ["book", "quantize.codebook.weight", "aleph"])
def test_a_projection_is_never_taken_for_a_transposed_book(tmp_path, name):
    np.savez(path := tmp_path / "a.npz", **{name: BOOK.T, "codebook_proj.weight": np.ones((192, 4))})
    with pytest.raises(WeightbookError, match="Give its name" if name == "aleph" else "transposed"):
        lineages.load_book(path)
    if name == "aleph":
        with pytest.raises(WeightbookError, match="Give its name"):
            lineages.load_book(path, width=4)
    assert np.allclose(lineages.load_book(path, "aleph" if name == "aleph" else None, width=4), BOOK)


def test_a_quantiser_of_any_width_keeps_its_lengths_and_unused_rows(tmp_path):
    codes = torch.randn(1, 16, 32) * (torch.arange(16) != 3)[:, None]
    state = {
        "project_in.weight": torch.ones(32, 4),
        "_codebook.embed": codes,
        "_codebook.embed_avg": 2 * codes,
    }
    torch.save(state, path := tmp_path / "vq.pt")
    assert np.array_equal(lineages.load_book(path, width=32, unit=False), codes[0])
    with pytest.raises(WeightbookError, match=r"not \(rows, 4\)"):
        lineages.load_book(path, width=4)


def test_a_width_tells_a_book_from_other_matrices(tmp_path):
    np.savez(path := tmp_path / "a.npz", aleph=BOOK, w=np.eye(9))
    assert np.allclose(lineages.load_book(path, width=4), BOOK)


def test_one_of_several_books_is_chosen_by_name(tmp_path):
    path = lineages.save_books(tmp_path / "tree.safetensors", {"a": lineages.random_book(1), "b": BOOK})
    assert np.allclose(lineages.load_book(path, "b"), BOOK)


@pytest.mark.parametrize(
    "saved",
    [
        PROSE,
        "\ufeff" + PROSE.replace("\n", "\r\n"),
        PROSE.replace("\n", "\r"),
        PROSE[:-1],
        PROSE + "\n\n",
        PROSE.replace("ï", "i\u0308"),
    ],
    ids=["clean", "windows", "old mac", "no last newline", "blank lines", "decomposed"],
)
def test_a_text_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "a.txt").write_bytes(saved.encode())
    corpus = lineages.read_text(tmp_path / "a.txt")
    assert b"".join(split.tobytes() for split in (corpus.train, corpus.valid, corpus.test)) == PROSE.encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PROSE.encode("cp1252"), "not UTF-8 at byte 4"),
        (("plain" * 5000).encode("utf-16-le"), "UTF-16"),
        (b"short", "at least 20,000"),
    ],
    ids=["cp1252", "utf-16", "short"],
)
def test_a_bad_text_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(WeightbookError, match=message):
        lineages.read_text(tmp_path / "a.txt")


@given(st.integers(1, 40), st.integers(1, 500), st.integers(1, 1000))
def test_scoring_windows_predict_no_token_twice(context, extra, most):
    windows = text.windows(np.arange(context + extra), context, most)
    assert (np.diff(windows) == 1).all()
    assert len(np.unique(windows[:, 1:])) == windows[:, 1:].size <= max(most, context)


@pytest.mark.parametrize("rows", [[*BOOK.tolist(), [1, 2, 3]], [["a", "b"], ["c", "d"]], {}])
def test_a_file_with_no_table_of_numbers_says_so(rows, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"book": rows}))
    with pytest.raises(WeightbookError, match="no table of numbers whose rows all have one length"):
        lineages.load_book(tmp_path / "a.json")
