"""Whether the quotes of a delimited file enclose fields, or are only text."""

import csv
import io
import re
from itertools import islice
from typing import Any

from oodsweep.core.data.formats.grid import Row, filled, header_names, title_rows
from oodsweep.core.data.names import counted
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import Remarks

ONE_COLUMN = "\0"
"""A delimiter that no text holds."""
UNQUOTED: dict[str, Any] = {"quoting": csv.QUOTE_NONE}


def csv_reader(text: str, delimiter: str, dialect: dict[str, Any]) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)


def parse_rows(text: str, delimiter: str, spec: DataSpec, remarks: Remarks) -> list[Row]:
    """Parses with and without quoting, and keeps the reading that gives a regular table."""
    if spec.quoting is False or '"' not in text:
        return _checked(_parse(text, delimiter, UNQUOTED), spec, remarks)
    quoted, fault = _parse_quoted(text, delimiter)
    if quoted and spec.quoting:
        return _checked(quoted, spec, remarks)
    regular = bool(quoted) and not any(_misfits(quoted, spec))
    spanning = any("\n" in cell or "\r" in cell for row in quoted for cell in row)
    if regular and spanning and delimiter == ONE_COLUMN:
        remarks.warn("quoted texts span lines; `quoting: false` reads one text a line.")
    if regular and (delimiter == ONE_COLUMN or (delimiter != "\t" and not spanning)):
        return quoted
    plain = _parse(text, delimiter, UNQUOTED)
    if not spec.quoting and not any(_misfits(plain, spec)):
        if regular and spanning and delimiter != "\t":
            raise remarks.error(
                "quotes join lines that would each be a whole row. Set `quoting: true` if texts "
                "span lines, or `quoting: false` if quotes are only text."
            )
        # A program that quotes fields leaves no quote in a field that it did not quote.
        bare_quotes = any('"' in cell and cell.lstrip()[0] != '"' for row in plain for cell in row)
        if not regular or spanning or bare_quotes:
            if plain != quoted:
                say = remarks.note if delimiter == "\t" else remarks.warn
                say("quotes are read as part of the text; `quoting: true` has them enclose fields.")
            return plain
    if not quoted:
        raise remarks.error(f"{fault}. Mend it, or set `quoting: false` if quotes are only text.")
    return _checked(quoted, spec, remarks)


def _parse_quoted(text: str, delimiter: str) -> tuple[list[Row], str]:
    """The rows; or none, and where the quotes go wrong."""
    standard: dict[str, Any] = {"strict": True, "skipinitialspace": delimiter != " "}
    escaped = [{**standard, "escapechar": "\\"}] if '\\"' in text else []
    fault = ""
    for dialect in (standard, standard, *escaped):
        reader = csv_reader(_tightened(text, delimiter) if fault else text, delimiter, dialect)
        rows, line = [], 0
        try:
            for row in reader:
                rows.append(row)
                line = reader.line_num
        except csv.Error:
            fault = fault or f"the quotes of the row on line {line + 1} do not match"
        else:
            return rows, ""
    return [], fault


def _tightened(text: str, delimiter: str) -> str:
    """Without the spaces between a closing quote and the end of its field."""
    return re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)


def _parse(text: str, delimiter: str, dialect: dict[str, Any]) -> list[Row]:
    return list(csv_reader(text, delimiter, dialect))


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
            f"'{' | '.join(long[0])[:60]}'. Remove any title above the rows, quote texts "
            "that hold the delimiter, or set `delimiter` or `format: lines`."
        )
    if short:
        remarks.warn(
            f"{counted(len(short), 'row')} with missing cells, first row "
            f"{rows.index(short[0]) + 1}: '{' | '.join(short[0])[:60]}'. A text with a line break "
            "needs quotes."
        )
    return rows
