"""Writing `predict`'s results as they come. A file appears whole, and replaces none."""

import csv
import io
import json
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from oodsweep.analysis.render.spreadsheet import inert
from oodsweep.core.errors import InputError
from oodsweep.sweeps.cli.printing import plain, show_table

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def check_target(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must end in {', '.join(SUFFIXES)}, and is {path}.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists. Choose another --out, or delete it.")


def write_results(frames: Iterable[pd.DataFrame], path: Path) -> None:
    suffix, partial = path.suffix.lower(), path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if suffix == ".parquet":
                _write_parquet(frames, partial)
            else:
                with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
                    if suffix == ".jsonl":
                        _write_json_lines(frames, file)
                    else:
                        _write_table(frames, file, "excel-tab" if suffix == ".tsv" else "excel")
            check_target(path)
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def print_results(frames: Iterable[pd.DataFrame]) -> None:
    """A table on a terminal, and CSV elsewhere. Neither holds control codes."""
    if sys.stdout.isatty():
        for frame in frames:
            show_table(frame, most=len(frame))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        _write_table(map(_printable, frames), sys.stdout, "excel", lineterminator="\n")


def _printable(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.select_dtypes("str"):
        frame[name] = frame[name].map(plain, na_action="ignore")
    return frame.rename(columns=plain)


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    columns = (column.to_numpy(object, na_value=None).tolist() for _, column in frame.items())
    return zip(*columns, strict=True)


def _write_table(frames: Iterable[pd.DataFrame], file: IO[str], dialect: str, **how: Any) -> None:
    writer = csv.writer(file, dialect, **how)
    for number, frame in enumerate(frames):
        if not number:
            writer.writerow(map(inert, frame.columns))
        writer.writerows(map(_cell, row) for row in _rows(frame))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    return inert(value) if isinstance(value, str) else value


def _write_json_lines(frames: Iterable[pd.DataFrame], file: IO[str]) -> None:
    for frame in frames:
        names = list(frame.columns)
        file.writelines(f"{json.dumps(dict(zip(names, x, strict=True)))}\n" for x in _rows(frame))


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
