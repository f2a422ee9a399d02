"""What logs, web pages and chats leave in data and in study files."""

import json

import pytest

from oodsweep.core.data.audit import duplicates
from oodsweep.sweeps.config.yaml_reader import read_yaml


def test_colour_codes_and_padding_are_not_text(read):
    texts = ["\x1b[1;32ma film\x1b[0m", "a film\0\0", "", ""]
    examples, _ = read("a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))
    assert examples.text == ["a film", "a film", "", ""]
    assert duplicates(examples) == 1


def test_a_full_stop_makes_no_new_class(read):
    content = "text,label\none,Billing\ntwo,billing.\nthree,misc.\n"
    examples, notes = read("a.csv", content)
    assert examples.label == ["billing", "billing", "misc."]
    assert "read 'billing.' as 'billing' in 1 row" in notes


@pytest.mark.parametrize(
    "text", ["```yaml\nkind: a\nid:\n  - b\n```\n", "kind:\xa0a\nid:\n  -\xa0b\n"]
)
def test_a_pasted_study_reads_as_a_typed_one(text):
    assert read_yaml(text, "study") == {"kind": "a", "id": ["b"]}


def test_a_long_run_of_spaces_in_a_line_is_no_obstacle():
    # Trying each of its places as the start of trailing space would take an hour.
    assert read_yaml(f"a:{' ' * 500_000}b \t\n", "study") == {"a": "b"}
