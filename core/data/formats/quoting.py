"""Whether the quotes of a delimited file enclose fields, or are only text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, starmap, zip_longest
from operator import ne
from typing import Any

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.grid import Row, Rows, filled, header_names, title_rows
from oodsweep.core.data.names import counted
from oodsweep.core.data.spec import DataSpec

ONE_COLUMN = "\0"
"""A delimiter that no text holds."""
UNQUOTED: dict[str, Any] = {"quoting": csv.QUOTE_NONE}
Lines = Callable[[], Iterable[str]]


def csv_reader(lines: Iterable[str], delimiter: str, dialect: dict[str, Any]) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=delimiter, **dialect)


@dataclass
class _Reading:
    """One way to parse a file, and what a pass over it showed."""

    rows: Rows
    spanning: bool = False
    """Whether a cell holds a line break."""
    long: tuple[int, Row] | None = None
    """The first row with more cells than the first, and its number."""
    short: tuple[int, Row] | None = None
    shorts: int = 0

    @property
    def regular(self) -> bool:
        return not (self.long or self.short)


def parse_rows(lines: Lines, delimiter: str, spec: DataSpec, diagnostics: Diagnostics) -> Rows:
    """Parses with and without quoting, and keeps the reading that gives a regular table."""

    def unquoted() -> Iterator[Row]:
        return csv_reader(lines(), delimiter, UNQUOTED)

    quote, quoting = spec.quote or '"', spec.quoting or spec.quote is not None
    if spec.quoting is False or quote == delimiter or not any(quote in x for x in lines()):
        return _checked(_survey(unquoted, spec), diagnostics)
    quoted, fault = _survey_quoted(lines, delimiter, spec)
    if quoted and quoting:
        return _checked(quoted, diagnostics)
    regular, spanning = (quoted.regular, quoted.spanning) if quoted else (False, False)
    if regular and spanning and delimiter == ONE_COLUMN:
        diagnostics.warn("quoted texts span lines; `quoting: false` reads one text a line.")
    if quoted and regular and (delimiter == ONE_COLUMN or (delimiter != "\t" and not spanning)):
        return quoted.rows
    if not quoting and _survey(unquoted, spec).regular:
        if regular and spanning and delimiter != "\t":
            raise diagnostics.error(
                "quotes join lines that would each be a whole row. Set `quoting: true` if texts "
                "span lines, or `quoting: false` if quotes are only text."
            )
        # A program that quotes fields leaves no quote in a field that it did not quote.
        bare_quotes = ('"' in x and x.lstrip()[0] != '"' for row in unquoted() for x in row)
        if not regular or spanning or any(bare_quotes):
            if not quoted or any(starmap(ne, zip_longest(unquoted(), quoted.rows()))):
                say = diagnostics.note if delimiter == "\t" else diagnostics.warn
                say("quotes are read as part of the text; `quoting: true` has them enclose fields.")
            return unquoted
    if not quoted:
        raise diagnostics.error(
            f"{fault}. Mend it, or set `quoting: false` if quotes are only text."
        )
    return _checked(quoted, diagnostics)


def _survey_quoted(lines: Lines, delimiter: str, spec: DataSpec) -> tuple[_Reading | None, str]:
    """The reading with quotes; or none, and where the quotes go wrong."""
    quote = spec.quote or '"'
    standard = {"strict": True, "skipinitialspace": delimiter != " ", "quotechar": quote}
    tight, fault = _tightened(lines, delimiter, quote), ""
    attempts = [(lines, standard), (tight, standard), (tight, {**standard, "escapechar": "\\"})]
    for source, dialect in attempts:
        if "escapechar" in dialect and not any(f"\\{quote}" in line for line in lines()):
            break
        try:
            return _survey(partial(_strict_rows, source, delimiter, dialect), spec), ""
        except csv.Error as error:
            fault = fault or str(error)
    return None, fault


def _strict_rows(lines: Lines, delimiter: str, dialect: dict[str, Any]) -> Iterator[Row]:
    reader, line = csv_reader(lines(), delimiter, dialect), 0
    try:
        for row in reader:
            yield row
            line = reader.line_num
    except csv.Error:
        raise csv.Error(f"the quotes of the row on line {line + 1} do not match") from None


def _tightened(lines: Lines, delimiter: str, quote: str) -> Lines:
    """Without the spaces between a closing quote and the end of its field."""
    spaces = re.compile(rf"(?<={re.escape(quote)}) +(?=[{re.escape(delimiter)}\r\n]|\Z)")
    return lambda: (spaces.sub("", line) for line in lines())


def _survey(rows: Rows, spec: DataSpec) -> _Reading:
    reading = _Reading(rows)
    top = list(islice(filter(filled, rows()), 1000))
    if not top:
        return reading
    first = top[title_rows(top, header_names(spec))]
    width, begun = len(first), False
    named = max(index for index, cell in enumerate(first, 1) if cell.strip())
    for number, row in enumerate(rows(), 1):
        if not reading.spanning:
            cells = "".join(row)
            reading.spanning = "\n" in cells or "\r" in cells
        begun = begun or row == first
        if begun and len(row) > width and filled(row[width:]):
            reading.long = reading.long or (number, row)
        elif begun and len(row) < named and filled(row):
            reading.short = reading.short or (number, row)
            reading.shorts += 1
    return reading


def _checked(reading: _Reading, diagnostics: Diagnostics) -> Rows:
    if reading.long:
        number, row = reading.long
        raise diagnostics.error(
            f"row {number} has more cells than the first: '{' | '.join(row)[:60]}'. Remove any "
            "title above the rows, quote texts that hold the delimiter, or set `delimiter`, "
            "`quote` or `format: lines`."
        )
    if reading.short:
        number, row = reading.short
        diagnostics.warn(
            f"{counted(reading.shorts, 'row')} with missing cells, first row {number}: "
            f"'{' | '.join(row)[:60]}'. A text with a line break needs quotes."
        )
    return reading.rows
