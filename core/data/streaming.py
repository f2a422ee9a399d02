"""Texts to predict on, a part of a file at a time. The rows are those of `read_examples`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from oodsweep.core.data.columns import text_columns
from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.formats.chunks import MOST_ROWS, Chunks, joined
from oodsweep.core.data.formats.folders import stream_path
from oodsweep.core.data.names import listed
from oodsweep.core.data.reading import texts_of
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable

_SAMPLE_ROWS = 4_000

Choice = tuple[list[str], str | None]
"""The columns that make up the text, and the one that holds the second of a pair."""


@dataclass(frozen=True)
class Portion:
    examples: Examples
    """Texts alone: labels and answers are not read."""
    kept: dict[str, list[Any]]
    """The raw values of the other columns that were asked for."""


def stream_texts(
    path: str,
    spec: DataSpec,
    diagnostics: Diagnostics,
    *,
    questions: bool = False,
    keep: Sequence[str] = (),
    choose: Callable[[RawTable, DataSpec], Choice] = text_columns,
) -> Iterator[Portion]:
    """Every row, also those without text. Formats and columns are settled before this returns."""
    plans = []
    for chunks in stream_path(path, spec, diagnostics):
        sample, count = _sample(chunks, diagnostics)
        if not count:
            continue
        texts, pair = choose(sample, spec)
        second = f", pair from '{pair}'" if pair else ""
        sample.diagnostics.note_rows(count, f"text from {listed(texts)}{second}")
        plans.append((chunks, texts, pair, {name: sample.find(name, "keep") for name in keep}))
    if not plans:
        raise diagnostics.about(path).error("no rows.")

    def portions() -> Iterator[Portion]:
        for chunks, texts, pair, kept in plans:
            wanted, before = [*texts, *filter(None, [pair]), *kept.values()], 0
            for chunk in chunks():
                columns = {name: chunk.columns.get(name, [None] * len(chunk)) for name in wanted}
                for start in range(0, len(chunk), MOST_ROWS):
                    part = {name: x[start : start + MOST_ROWS] for name, x in columns.items()}
                    table = RawTable(part, chunk.diagnostics, before + start)
                    examples = texts_of(table, texts, pair, questions=questions)
                    yield Portion(examples, {name: part[column] for name, column in kept.items()})
                before += len(chunk)

    return portions()


def _sample(chunks: Chunks, diagnostics: Diagnostics) -> tuple[RawTable, int]:
    """Evenly spaced rows under all of the table's columns, and the number of its rows."""
    sample, count, step = RawTable({}, diagnostics), 0, 1
    for chunk in chunks():
        sample = joined(
            [sample, chunk.take(range(-count % step, len(chunk), step))], chunk.diagnostics
        )
        count += len(chunk)
        while len(sample) > _SAMPLE_ROWS and count > len(chunk):
            sample, step = sample.take(range(0, len(sample), 2)), 2 * step
    return sample, count
