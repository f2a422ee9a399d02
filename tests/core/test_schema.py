from typing import Any

from pydantic import ConfigDict, TypeAdapter

from oodsweep.core.schema import Schema, Several


class Entry(Schema):
    model_config = ConfigDict(extra="allow")

    name: str
    sizes: list[int] = []


def test_the_first_of_equal_values_stays_in_its_place():
    kept = TypeAdapter(Several[Any]).validate_python([2, 1.0, "1", 1, 2, [1], [1]])
    assert repr(kept) == "[2, 1.0, '1', [1]]"


def test_entries_are_repeats_only_if_all_their_keys_are_equal():
    entries = [
        {"name": "a", "k": [1, 2], "more": {"x": 1, "y": 2}},
        {"more": {"y": 2, "x": 1}, "k": [1, 2], "name": "a", "sizes": []},
        {"name": "a", "k": [2, 1], "more": {"x": 1, "y": 2}},
    ]
    kept = TypeAdapter(Several[Entry]).validate_python(entries)
    assert [entry.k for entry in kept] == [[1, 2], [2, 1]]


def test_a_long_list_is_no_obstacle():
    # Comparing each value with all before it would take minutes.
    seeds = list(range(200_000))
    assert TypeAdapter(Several[int]).validate_python(seeds + seeds[:5]) == seeds
