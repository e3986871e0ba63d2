"""The one-file reader: its hashing, and that it answers as the memory does with nothing else installed."""

import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.memory import BoundedMemory, reader, streams

PINNED = Path(__file__).parents[1] / "released/format1.wbm"
STREAM = streams.synthetic(0, labels=20, train=30, test=5)
TEXTS = [text for text, _ in STREAM.test] + ["", "???", "zebra", "我想修改密码", "Где моя посылка 👍"]


def cues_of(text, pairs=False):
    return [cue for _, cue in reader.cues(text, reader.Hashing(0, 2**22, pairs))]


@given(st.text("abé1 ,-", max_size=30))
def test_cues_are_words_and_stems_wherever_they_stand(text):
    parts = [part for word in re.findall(r"\w+", f"{text} end") for part in dict.fromkeys([word, word[:4]])]
    assert cues_of(f"{text} end") == [cues_of(part)[0] for part in parts]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CAFÉ", "cafe\u0301"),
        ("Straße", "STRASSE"),
        ("ＡＴＭ", "atm"),
        ("soft\u00adware", "software"),
        ("ГДЕ,\u00a0карта?", "где карта"),
    ],
)
def test_spellings_of_one_text_have_the_same_cues(one, other):
    assert cues_of(one) == cues_of(other)


@pytest.mark.parametrize(
    ("text", "count"),
    [("我的卡", 3 + 2), ("मेरा", 1), ("ok👍", 2), ("???", 1), ("", 0), ("\U00020bb7野", 2 + 1)],
)
def test_scripts_are_split_as_they_are_written(text, count):
    assert len(set(cues_of(text))) == count


def test_only_pairs_see_word_order():
    assert set(cues_of("pay me")) == set(cues_of("me pay"))
    assert set(cues_of("pay me", pairs=True)) != set(cues_of("me pay", pairs=True))


def test_cues_spread_evenly():
    cues = [cue for n in range(10_000) for _, cue in reader.cues(f"{n:04}", reader.Hashing(3, 100, False))]
    assert ((np.bincount(cues) - 100) ** 2 / 100).sum() < 160  # chi-squared, 99 degrees: 1 in 10,000


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("budget", [512, 6596, 60_000])
def test_it_answers_and_explains_as_the_memory_does(budget, in_order):
    memory = BoundedMemory(budget, seed=2**32 - 1)
    assert reader.from_bytes(memory.to_bytes()).answer("hello") == (None, 0)
    memory.learn([*STREAM.train, ("我想修改密码", "密码"), ("???", "puzzled")], in_order=in_order)
    read = reader.from_bytes(memory.to_bytes())
    assert [read.answer(text) for text in TEXTS] == list(zip(*memory.answers(TEXTS), strict=True))
    assert [read.predict(text, 0.6) for text in TEXTS] == [memory.predict(text, 0.6) for text in TEXTS]
    assert list(map(read.explain, TEXTS)) == list(map(memory.explain, TEXTS))


def test_a_copy_of_the_file_runs_with_the_standard_library_alone(tmp_path):
    def run(*arguments, **options):
        command = [sys.executable, "-I", "-S", "-X", "utf8", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", **options)

    shutil.copy(reader.__file__, tmp_path)
    assert run("reader.py", PINNED, input="my card\nzebra\n忘记密码了\n").stdout == "card_arrival\n\n密码\n"
    assert run("reader.py", "reader.py").stderr.startswith("Cannot open reader.py: it is not a Weightbook")
    inside = f"import sys; sys.path.append({str(Path(reader.__file__).parents[2])!r})\n"
    run("-c", f"{inside}from weightbook.memory import reader", check=True)


def test_it_refuses_just_the_files_that_the_memory_refuses():
    good, opened = PINNED.read_bytes()[:-4], 0
    for bit in range(8 * len(good)):
        body = (int.from_bytes(good) ^ 1 << bit).to_bytes(len(good))
        data = body + zlib.crc32(body).to_bytes(4, "little")
        try:
            read = reader.from_bytes(data)
        except ValueError:
            with pytest.raises(WeightbookError):
                BoundedMemory.from_bytes(data)
            continue
        memory, opened = BoundedMemory.from_bytes(data), opened + 1
        assert read.predict("where is my card") == memory.predict("where is my card")
        memory.correct("hello there", "greeting")
        assert len(memory.to_bytes()) <= memory.budget_bytes
    assert 0 < opened < 8 * len(good)


def test_the_worked_example_of_the_manual():
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    found = re.search(
        r", `([^`]*)` has the cues (.*),\nand the answer `(.*)` with confidence (\S*)\.", manual
    )
    text, cues, label, confidence = found.groups()
    memory = reader.load(PINNED)
    assert ", ".join(str(cue) for _, cue in reader.cues(text, memory.hashing)) == cues
    assert memory.answer(text) == (label, pytest.approx(float(confidence), abs=1e-4))
