"""A table that arrives in parts. Every format that streams is read this way, whole files too."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.table import MAX_COLUMNS, RawTable

T = TypeVar("T")
Chunks = Callable[[], Iterable[RawTable]]
"""Gives consecutive parts of one table afresh. A part may lack columns that it has no value in."""

MOST_ROWS = 5_000
MOST_CHARACTERS = 2_000_000


def batches(items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += characters(item)
        if len(batch) >= MOST_ROWS or size >= MOST_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def held(tables: list[RawTable]) -> list[Chunks]:
    """Tables that were read whole, each as its only part."""
    return [partial(iter, [table]) for table in tables]


def joined(parts: Iterable[RawTable], diagnostics: Diagnostics) -> RawTable:
    """The rows of all parts, under every column that any of them has."""
    columns: dict[str, list[Any]] = {}
    count = 0
    for part in parts:
        for name in part.columns:
            if name not in columns:
                if len(columns) == MAX_COLUMNS:
                    raise diagnostics.error(f"the records have more than {MAX_COLUMNS:,} keys.")
                columns[name] = [None] * count
        for name, values in columns.items():
            values += part.columns.get(name) or [None] * len(part)
        count += len(part)
    return RawTable(columns, diagnostics)
