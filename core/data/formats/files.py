"""Telling one file's format from its name and content."""

import re
from functools import partial
from pathlib import Path

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.arrow import parquet_chunks, read_parquet
from oodsweep.core.data.formats.chunks import Chunks, joined
from oodsweep.core.data.formats.decoding import (
    BLOCK_BYTES,
    COMPRESSED_SUFFIXES,
    byte_blocks,
    decode,
    decode_blocks,
    read_bytes,
)
from oodsweep.core.data.formats.delimited import is_table, read_delimited
from oodsweep.core.data.formats.lines import FASTTEXT, read_lines
from oodsweep.core.data.formats.records import is_json, read_json, stream_json_lines
from oodsweep.core.data.formats.text import HEAD_CHARACTERS, Text
from oodsweep.core.data.formats.workbook import read_workbook
from oodsweep.core.data.parts import Part
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable

_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = {".json", ".jsonl", ".ndjson"}
STRUCTURED_SUFFIXES = {*_TABLES, *_JSON, ".parquet", ".xlsx"}


def plain_name(path: Path) -> Path:
    """The file's name without `.gz` and the like."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name)


def read_file(path: Path, part: Part, spec: DataSpec, diagnostics: Diagnostics) -> list[RawTable]:
    content = read_bytes(path, diagnostics)
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix == ".parquet"):
        return [read_parquet(content, diagnostics)]
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, part, spec, diagnostics)
    text = _unfenced(decode(content, spec.encoding, diagnostics), diagnostics)
    del content
    if _format(text[:HEAD_CHARACTERS], path, spec) == "json":
        return [read_json(text, part, spec, diagnostics)]
    pieces = [text[start : start + BLOCK_BYTES] for start in range(0, len(text), BLOCK_BYTES)]
    del text
    return [joined(_rows(Text(lambda: pieces), path, spec, diagnostics)(), diagnostics)]


def stream_file(path: Path, spec: DataSpec, diagnostics: Diagnostics) -> Chunks | None:
    """The parts of a file, if its format can be read without holding all of it."""
    if not path.is_file():  # A pipe can be read only once.
        return None
    start = next(byte_blocks(path, diagnostics), b"")
    if start.startswith(b"PAR1") and path.suffix == ".parquet":
        return partial(parquet_chunks, path, diagnostics)
    if start.startswith((b"PAR1", b"PK\x03\x04")):
        return None
    text = decode_blocks(partial(byte_blocks, path, diagnostics), spec.encoding, diagnostics)
    if text.head.startswith("```"):
        return None
    if _format(text.head, path, spec) == "json":
        return stream_json_lines(text, diagnostics)
    return _rows(text, path, spec, diagnostics)


def _rows(text: Text, path: Path, spec: DataSpec, diagnostics: Diagnostics) -> Chunks:
    if _format(text.head, path, spec) != "table":
        return read_lines(text, spec, diagnostics)
    usual = _TABLES.get(plain_name(path).suffix.lower(), "\t")
    return read_delimited(text, spec, diagnostics, usual=usual)


def _format(text: str, path: Path, spec: DataSpec) -> str:
    if spec.format:
        return spec.format
    suffix = plain_name(path).suffix.lower()
    if suffix in _JSON or is_json(text):
        return "json"
    if text.startswith(FASTTEXT):
        return "lines"
    return "table" if suffix in _TABLES or is_table(text, spec) else "lines"


def _unfenced(text: str, diagnostics: Diagnostics) -> str:
    """Data pasted from a chat or a web page keeps its Markdown fence."""
    if text.startswith("```") and (fenced := re.fullmatch(r"```\w*(\r?\n.*\n)```\s*", text, re.S)):
        diagnostics.note("skipped the ``` lines around the data.")
        return fenced[1].lstrip("\r\n")
    return text
