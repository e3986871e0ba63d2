import csv
import io
import json
from itertools import count

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weightbook.common.errors import WeightbookError
from weightbook.memory import read_examples
from weightbook.memory.reading import numbered_examples

EXAMPLES = [("hi, where is my card", "card"), ("где; посылка", "NA"), ('the "café" 密码', "007")]
RECORDS = [{"text": text, "label": label} for text, label in EXAMPLES]
CLEAN = 'text,label\n"hi, where is my card",card\nгде; посылка,NA\n"the ""café"" 密码",007\n'
SEMICOLONS = 'Text;LABEL\r\nhi, where is my card;card\r\n"где; посылка";NA\r\nthe "café" 密码;007\r\n'
LINES = (
    '{"text": "hi, where is my card", "label": "card"}\n\n{"Label": "NA", "TEXT": "где; посылка", "id": 2}\n'
    '{"query": "the \\"caf\\u00e9\\" 密码", "intent": "007"}'
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "examples.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_examples(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        LINES,
        "\ufeff" + SEMICOLONS,
        "\ufeff" + LINES,
        "sep=;\r\n" + SEMICOLONS + ";\r\n\r\n ; \r\n",
        "Support queries, March\n\n" + CLEAN.replace("\n", "\n,\n"),
        CLEAN.replace("\n", ",,\r"),
        CLEAN.replace("é", "e\u0301")
        .replace(",NA", ", NA\u00a0")
        .replace("text,label", " Utterance , Intent"),
        CLEAN.replace("NA\n", "NA\ntext,label\n"),
        'n\tlabel\tcategory\ttext\n1\tcard\t\t"hi, where is\nmy card"\n2\tNA\t\tгде; посылка\n'
        '3\t007\t\tthe "café" 密码',
        CLEAN.encode("utf-16"),
        f"```json\n// from the help desk\n{LINES}\n```",
        CLEAN.replace("card\n", "\x1b[32mcard\x1b[0m\u200b\0\n"),
        CLEAN.replace("NA\n", 'NA\n\ufeff"Text","Label"\n'),
        'text,label\n"hi, where is my card",card\nintent,query\nNA,где; посылка\n007,the "café" 密码',
        "# Queries\n\n| text | label |\n|:--|--:|\n"
        + "".join(f"| {t} | {k} |\n" for t, k in EXAMPLES)
        + "\nEnd.",
        json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "examples": RECORDS}),
    ],
    ids=count(),
)
def test_a_file_as_people_save_it_gives_the_same_examples(read, content):
    assert read(content) == EXAMPLES


cell = st.text('ab,;|"é密', min_size=1)


@given(st.lists(st.tuples(cell, cell), min_size=1), st.sampled_from(",;\t|"), st.sampled_from([0, 1]))
def test_whatever_csv_writes_is_read_back(read, rows, separator, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("text", "label"), *rows])
    assert read(file.getvalue()) == rows


def test_columns_and_encoding_can_be_named(read):
    content = "Frage;Thema\nGrüße;3\n".encode("cp1252")
    assert read(content, text_column="frage", label_column="THEMA", encoding="cp1252") == [("Grüße", "3")]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == EXAMPLES
    assert read('{"text": "hi", "label": 3}') == [("hi", "3")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("hi,card\n", "no header row"),
        ("text,label\n\n", "no examples"),
        ("text,intent,category\na,b,c", "both 'intent' and 'category' could be the label"),
        ("text,label\nfine,a\nhi, there,card\n", "line 3 has more cells"),
        ("title\ntext,label\nhi\n", "line 3 has no label"),
        ("text,label\n,card\n", "line 2 has no text"),
        ('text,label\n"hi,a\nbye,b\n', "line 2 cannot be read"),
        ("text,label\ncafé,a".encode("cp1252"), "not utf-8 text"),
        (LINES[:-3], "line 4 does not start a whole JSON object"),
        (json.dumps(RECORDS)[:-1], "cut short"),
        ('text\tlabel\n"hello\tgreet\nlost it\tlost\nit is 15"\tscreen\n', "line 2 opens a quote .* line 4"),
        ('text,label\nhi,a\n"hello,greet\nit is 15",screen\n', "line 3 opens a quote"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected workbook"),
        ('{"text": "hi"}', "line 1 does not have"),
        ('{"text": "hi", "label": null}', "line 1 has no label"),
        ('{"text": "hi", "label": ["a", "b"]}', "line 1 needs a string"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(WeightbookError, match=f"examples.csv.*{message}"):
        read(content)


def test_a_workbook_gives_its_examples_with_their_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Queries"], ["Label", "Text"], [3, "two\nlines"], [], ["NA", 1.5]:
        book.active.append(row)
    book.save(tmp_path / "examples.xlsx")
    assert numbered_examples(tmp_path / "examples.xlsx") == [(3, "two lines", "3"), (5, "1.5", "NA")]


def test_a_label_takes_its_commonest_spelling(read):
    labels = ["LOST CARD", "lost_card", "Lost-card", "lost_card", "3", "3.0", "a", "A", "-3", "A-"]
    found = [label for _, label in read("text,label\n" + "".join(f"hi,{label}\n" for label in labels))]
    assert found == ["lost_card"] * 4 + ["3", "3", "a", "A", "-3", "A-"]


def test_a_text_of_several_lines_is_not_taken_for_an_open_quote(read):
    assert read('text,label\n"Hello,\nmy card, sadly, is lost",card\n') == [
        ("Hello, my card, sadly, is lost", "card")
    ]
