"""Rows written in any dialect are read back as they were."""

import csv
import io
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oodsweep.core.data.examples import Examples
from oodsweep.core.errors import InputError

seeded = settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
WORDS = ["late", "café", "NA", "null", "a,b", "x;y", "p|q", '"', '"so"', "it's", "€5", "1", "\\"]
# A few words are too little to tell a legacy encoding by.
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
endings = st.sampled_from(["\n", "\r\n"])


def rows_of(words):
    texts = st.lists(st.sampled_from(words), min_size=1, max_size=5).map(" ".join).map(str.strip)
    labels = st.sampled_from(["0", "1", "spam"])
    return st.lists(st.tuples(texts.filter(bool), labels), min_size=1, max_size=8)


def examples_of(rows):
    return Examples([text for text, _ in rows], label=[label for _, label in rows])


@seeded
@given(
    rows=rows_of([*WORDS, "\n", "\t"]),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.sampled_from([1, -1]),
    title=st.booleans(),
    ending=endings,
    encoding=encodings,
)
def test_quoted_tables(read, rows, delimiter, quoting, order, title, ending, encoding):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([["March export"]] * title)
    writer.writerows(row[::order] for row in [("Text", "LABEL"), *rows])
    content = file.getvalue().encode(encoding)
    assert read("a.csv", content, quoting=True)[0] == examples_of(rows)
    # Left to guess, the reader is right, or else it names the setting.
    try:
        examples, said = read("a.csv", content)
    except InputError as error:
        examples, said = None, str(error)
    assert examples == examples_of(rows) or "`quoting: true`" in said


@seeded
@given(rows=rows_of(WORDS), ending=endings, encoding=encodings)
def test_tables_without_quoting(read, rows, ending, encoding):
    rows = [*rows, ('a 5" disk', "0")]
    lines = ["\t".join(row) + ending for row in [("text", "label"), *rows]]
    assert read("a.tsv", "".join(lines).encode(encoding))[0] == examples_of(rows)


@seeded
@given(
    rows=rows_of([*WORDS, "\n", "a\x85b", "a\u2028b", "日本"]),
    array=st.booleans(),
    escaped=st.booleans(),
    ending=endings,
    name=st.sampled_from(["a.json", "a.jsonl", "a.txt"]),
)
def test_json(read, rows, array, escaped, ending, name):
    records = [{"label": label, "text": text} for text, label in rows]
    values = [records] if array else records
    content = ending.join(json.dumps(value, ensure_ascii=escaped) for value in values)
    assert read(name, content)[0] == examples_of(rows)


@seeded
@given(
    content=st.text('ab1 ,\t\n\r"{}[]:', max_size=40),
    name=st.sampled_from(["a.csv", "a.json", "a"]),
)
def test_anything_else_is_read_or_refused(read, content, name):
    try:
        outcome = len(read(name, content)[0]) > 0
    except InputError as error:
        outcome = name in str(error)
    assert outcome
