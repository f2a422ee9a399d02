"""Parquet files and the data sets of the `datasets` library."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.chunks import MOST_ROWS, joined
from oodsweep.core.data.formats.records import records_table
from oodsweep.core.data.parts import Part
from oodsweep.core.data.table import RawTable

# MRQA's token lists are most of its size, and no use here.
_UNUSED = {"context_tokens", "question_tokens", "__index_level_0__"}


def read_parquet(content: bytes, diagnostics: Diagnostics) -> RawTable:
    return joined(parquet_chunks(content, diagnostics), diagnostics)


def parquet_chunks(source: bytes | Path, diagnostics: Diagnostics) -> Iterator[RawTable]:
    import pyarrow
    import pyarrow.parquet

    opened = pyarrow.BufferReader(source) if isinstance(source, bytes) else source
    try:
        with pyarrow.parquet.ParquetFile(opened, buffer_size=2**20, pre_buffer=False) as file:
            recorded = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            classes = {
                column: feature["names"]
                for column, feature in recorded.get("info", {}).get("features", {}).items()
                if isinstance(feature, dict) and "names" in feature
            }
            yield _table(file.schema_arrow.empty_table(), classes, diagnostics)
            for batch in file.iter_batches(MOST_ROWS, use_threads=False):
                yield _table(batch, classes, diagnostics)
    except (pyarrow.ArrowException, OSError) as error:
        raise diagnostics.error(f"the Parquet file cannot be read: {error}") from None


def is_saved_dataset(folder: Path) -> bool:
    marks = [["dataset_dict.json"], ["state.json", "dataset_info.json"]]
    return any(all((folder / name).is_file() for name in names) for names in marks)


def read_saved_dataset(folder: Path, part: Part, diagnostics: Diagnostics) -> list[RawTable]:
    """A folder written by `save_to_disk`."""
    import datasets

    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise diagnostics.error(f"the saved data set cannot be read: {error}") from None
    if isinstance(saved, datasets.Dataset):
        return [dataset_table(saved, diagnostics)]
    chosen = part.choose([str(name) for name in saved], "split", diagnostics)
    return [dataset_table(saved[name], diagnostics) for name in chosen]


def dataset_table(dataset: Any, diagnostics: Diagnostics) -> RawTable:
    """A `datasets.Dataset`, with class numbers turned into their names."""
    classes = {
        column: feature.names
        for column, feature in dataset.features.items()
        if hasattr(feature, "names")
    }
    return _table(dataset.with_format("arrow")[:], classes, diagnostics)


def _table(table: Any, classes: dict[str, list[str]], diagnostics: Diagnostics) -> RawTable:
    import pyarrow

    table = table.select([name for name in table.column_names if name not in _UNUSED])
    if any(pyarrow.types.is_nested(column.type) for column in table.schema):
        columns = records_table(table.to_pylist(), diagnostics).columns
    else:
        columns = table.to_pydict()
    for column in classes.keys() & columns.keys():
        # The library's convention: -1 is a row without a label.
        names = dict(enumerate(classes[column])) | {-1: None}
        columns[column] = [names.get(number, number) for number in columns[column]]
    return RawTable(columns, diagnostics)
