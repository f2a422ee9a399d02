"""Telling one file's format from its name and content."""

import re
from pathlib import Path

from oodsweep.core.data.formats.arrow import read_parquet
from oodsweep.core.data.formats.decoding import COMPRESSED_SUFFIXES, decode, read_bytes
from oodsweep.core.data.formats.delimited import is_table, read_delimited
from oodsweep.core.data.formats.lines import FASTTEXT, read_lines
from oodsweep.core.data.formats.records import is_json, read_json
from oodsweep.core.data.formats.workbook import read_workbook
from oodsweep.core.data.parts import Part
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import Remarks, Table

_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = {".json", ".jsonl", ".ndjson"}
STRUCTURED_SUFFIXES = {*_TABLES, *_JSON, ".parquet", ".xlsx"}


def plain_name(path: Path) -> Path:
    """The file's name without `.gz` and the like."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name)


def read_file(path: Path, part: Part, spec: DataSpec, remarks: Remarks) -> list[Table]:
    content = read_bytes(path, remarks)
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix == ".parquet"):
        return [read_parquet(content, remarks)]
    if content.startswith(b"PK\x03\x04"):
        return read_workbook(content, part, spec, remarks)
    text = _unfenced(decode(content, spec.encoding, remarks), remarks)
    del content
    suffix = plain_name(path).suffix.lower()
    match spec.format or _format(text, suffix, spec):
        case "json":
            return [read_json(text, part, spec, remarks)]
        case "table":
            return [read_delimited(text, spec, remarks, usual=_TABLES.get(suffix, "\t"))]
        case _:
            return [read_lines(text, spec, remarks)]


def _format(text: str, suffix: str, spec: DataSpec) -> str:
    if suffix in _JSON or is_json(text):
        return "json"
    if text.startswith(FASTTEXT):
        return "lines"
    return "table" if suffix in _TABLES or is_table(text, spec) else "lines"


def _unfenced(text: str, remarks: Remarks) -> str:
    """Data pasted from a chat or a web page keeps its Markdown fence."""
    if text.startswith("```") and (fenced := re.fullmatch(r"```\w*(\r?\n.*\n)```\s*", text, re.S)):
        remarks.note("skipped the ``` lines around the data.")
        return fenced[1].lstrip("\r\n")
    return text
