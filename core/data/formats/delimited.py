"""CSV and TSV, whatever the separator and the quoting."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

from oodsweep.core.data.formats.grid import (
    MAX_TITLE_ROWS,
    Row,
    filled,
    grid_table,
    header_names,
    names_columns,
    title_rows,
)
from oodsweep.core.data.names import counted, is_number
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import Remarks, Table

DELIMITERS = "\t,;|"
_SAMPLE_CHARACTERS = 500_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_UNQUOTED: dict[str, Any] = {"quoting": csv.QUOTE_NONE}


def is_table(text: str, spec: DataSpec) -> bool:
    """Whether a file whose name does not tell has tabs on most lines, or a header."""
    if spec.delimiter or spec.header is not None or _EXCEL_HINT.match(text):
        return True
    rows = _sample(text, "\t", _UNQUOTED)
    if sum(filled(row) > 1 for row in rows) > len(rows) / 2:
        return True
    known = header_names(spec)
    for delimiter in DELIMITERS:
        rows = _sample(text, delimiter)
        body = rows[title_rows(rows, known) :]
        header = bool(body) and len(body[0]) > 1 and names_columns(body[0], known)
        if header and _regularity(body) > 0.9:
            return True
    return False


def read_delimited(text: str, spec: DataSpec, remarks: Remarks, *, usual: str = ",") -> Table:
    """`usual` is the delimiter that the file's name suggests."""
    delimiter = spec.delimiter
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1], text[hint.end() :]
    delimiter = delimiter or _delimiter(text, usual, spec, remarks)
    return grid_table(_rows(text, delimiter, spec, remarks), spec, remarks)


def _reader(text: str, delimiter: str, dialect: dict[str, Any]) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)


def _sample(text: str, delimiter: str, dialect: dict[str, Any] | None = None) -> list[Row]:
    reader = _reader(text[:_SAMPLE_CHARACTERS], delimiter, dialect or {"skipinitialspace": True})
    return list(islice(filter(filled, reader), 500))


def _regularity(rows: list[Row]) -> float:
    """The share of rows that have the commonest width, or 0 if that is one column."""
    if not rows:
        return 0
    width, count = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])
    return count / len(rows) if width > 1 else 0


def _delimiter(text: str, usual: str, spec: DataSpec, remarks: Remarks) -> str:
    """The delimiter; NUL, which no text holds, for a single column."""
    known = header_names(spec)
    samples = {delimiter: _sample(text, delimiter) for delimiter in usual + DELIMITERS}
    for delimiter, rows in samples.items():
        for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            if len(row) > 1 and names_columns(row, known) and index == title_rows(rows, known):
                return delimiter
    if any(
        len(rows[0]) == 1 and names_columns(rows[0], known) for rows in samples.values() if rows
    ):
        return "\0"
    scores = {
        delimiter: max(_regularity(rows), _regularity(_sample(text, delimiter, _UNQUOTED)))
        for delimiter, rows in samples.items()
    }
    best = max(scores, key=lambda delimiter: (scores[delimiter], delimiter == "\t"))
    if scores[best] > 0.6:
        if rivals := [other for other in scores if other != best and scores[other] == scores[best]]:
            remarks.warn(f"split at {best!r}, though {rivals[0]!r} fits too; `delimiter` sets it.")
        return best
    rows = samples[usual]
    if rows and all(len(row) > 1 and (is_number(row[0]) or is_number(row[-1])) for row in rows):
        return usual
    remarks.note("one column; `delimiter` splits it.")
    return "\0"


def _rows(text: str, delimiter: str, spec: DataSpec, remarks: Remarks) -> list[Row]:
    """Parses with and without quoting, and keeps the reading that gives a regular table."""
    if spec.quoting is False or ('"' not in text and spec.quoting is None):
        return _checked(_parse(text, delimiter, _UNQUOTED), spec, remarks)
    fault, quoted = "", None
    for dialect in _quoted_dialects(text, delimiter):
        reader = _reader(_tightened(text, delimiter) if fault else text, delimiter, dialect)
        rows, line = [], 0
        try:
            for row in reader:
                rows.append(row)
                line = reader.line_num
        except csv.Error:
            fault = fault or f"the quotes of the row on line {line + 1} do not match"
            continue
        quoted = rows
        break
    regular = quoted is not None and not any(_misfits(quoted, spec))
    if quoted is not None and (spec.quoting or (regular and delimiter != "\t")):
        if delimiter == "\0" and any("\n" in row[0] for row in quoted if row):
            remarks.note("quoted texts span lines; `quoting: false` reads one text a line.")
        return _checked(quoted, spec, remarks)
    plain = _parse(text, delimiter, _UNQUOTED)
    if not spec.quoting and not any(_misfits(plain, spec)):
        # A program that quotes fields leaves no quote in a field that it did not quote.
        bare_quotes = any('"' in cell and cell.lstrip()[0] != '"' for row in plain for cell in row)
        if not regular or bare_quotes or len(plain) != len(quoted or ()):
            if plain != quoted:
                say = remarks.note if delimiter == "\t" else remarks.warn
                say(
                    "quotes are read as part of the text; `quoting: true` lets them enclose fields."
                )
            return plain
    if quoted is None:
        raise remarks.error(f"{fault}. Mend it, or set `quoting: false` if quotes are only text.")
    return _checked(quoted, spec, remarks)


def _quoted_dialects(text: str, delimiter: str) -> list[dict[str, Any]]:
    standard = {"strict": True, "skipinitialspace": delimiter != " "}
    escaped = [{**standard, "escapechar": "\\"}] if '\\"' in text else []
    return [standard, standard, *escaped]


def _tightened(text: str, delimiter: str) -> str:
    """Without the spaces between a closing quote and the end of its field."""
    return re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)


def _parse(text: str, delimiter: str, dialect: dict[str, Any]) -> list[Row]:
    return list(_reader(text, delimiter, dialect))


def _misfits(rows: list[Row], spec: DataSpec) -> tuple[list[Row], list[Row]]:
    """The rows with more cells than the first, and those with fewer."""
    top = list(islice(filter(filled, rows), 1000))
    title = title_rows(top, header_names(spec))
    if not top:
        return [], []
    first = top[title]
    width = len(first)
    named = max(index for index, cell in enumerate(first, 1) if cell.strip())
    body = rows[rows.index(first) :]
    return (
        [row for row in body if len(row) > width and filled(row[width:])],
        [row for row in body if len(row) < named and filled(row)],
    )


def _checked(rows: list[Row], spec: DataSpec, remarks: Remarks) -> list[Row]:
    long, short = _misfits(rows, spec)
    if long:
        raise remarks.error(
            f"row {rows.index(long[0]) + 1} has more cells than the first: "
            f"'{' | '.join(long[0])[:60]}'. Quote texts that hold the delimiter, or set "
            "`delimiter`, or `format: lines`."
        )
    if short:
        remarks.warn(
            f"{counted(len(short), 'row')} with missing cells, first row "
            f"{rows.index(short[0]) + 1}: '{' | '.join(short[0])[:60]}'. A text with a line break "
            "needs quotes."
        )
    return rows
