"""Rows of cells from a CSV file or a spreadsheet: finding the header among them."""

from itertools import zip_longest

from oodsweep.core.data.columns import KNOWN_NAMES
from oodsweep.core.data.names import MISSING_VALUES, bare, counted, is_number, label_name, listed
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import MAX_COLUMNS, Remarks, Table

MAX_TITLE_ROWS = 10
Row = list[str]


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def header_names(spec: DataSpec) -> set[str]:
    """What a header may hold: the usual names, and those that the study gives."""
    given = [*(spec.text or ()), spec.pair, spec.label, spec.group]
    return KNOWN_NAMES | {bare(name) for name in given if name and not name.isdecimal()}


def names_columns(row: Row, known: set[str]) -> bool:
    short = all(len(cell) <= 100 for cell in row)
    return short and any(bare(cell) in known for cell in row)


def title_rows(rows: list[Row], known: set[str]) -> int:
    """How many rows stand above the header, with fewer cells than it has."""
    top = rows[: MAX_TITLE_ROWS + 1]
    for index, row in enumerate(top):
        narrower = all(filled(above) < filled(row) for above in top[:index])
        if filled(row) > 1 and narrower and _is_header(row, rows[index + 1 : index + 1000], known):
            return index
    return 0


def grid_table(cells: list[Row], spec: DataSpec, remarks: Remarks) -> Table:
    rows = [row for row in cells if "".join(row).strip()]
    if blank := len(cells) - len(rows):
        remarks.note(f"skipped {counted(blank, 'blank row')}.")
    if not rows:
        return Table({}, remarks)
    if max(map(len, rows)) > MAX_COLUMNS:
        raise remarks.error(f"a row has more than {MAX_COLUMNS:,} columns.")
    known = header_names(spec)
    if spec.header is not False and (title := title_rows(rows, known)):
        remarks.note(f"skipped {counted(title, 'row')} above the header: {listed(rows[0][:1])}.")
        rows = rows[title:]
    header: Row = []
    if _is_header(rows[0], rows[1:1000], known) if spec.header is None else spec.header:
        header, body = rows[0], [row for row in rows[1:] if row != rows[0]]
        if spec.header is None and not names_columns(header, known):
            remarks.warn(f"took {listed(header)} as the header; `header: false` keeps it as a row.")
        if repeats := len(rows) - 1 - len(body):
            remarks.note(f"skipped {counted(repeats, 'repeat')} of the header.")
        rows = body
    elif spec.header is None:
        remarks.note("no header; `header: true` takes the first row as one.")
    if len(rows) > 5 and filled(rows[0]) < min(map(filled, rows[1:1000])):
        remarks.warn(f"only the first row has empty cells: {listed(rows[0])}. Is it a title?")
    if rows and _is_total(rows[-1]):
        remarks.note(f"skipped the last row, a total: {listed(rows.pop())}.")
    columns: dict[str, list[str]] = {}
    for number, (name, values) in enumerate(
        zip_longest(header, zip_longest(*rows, fillvalue="")), 1
    ):
        name = (name or "").strip()
        if name in columns:
            raise remarks.error(f"two columns are named '{name}'. Rename one.")
        if name or any(values or ()):
            columns[name or f"column {number}"] = list(values or [""] * len(rows))
    return Table(columns, remarks)


def _is_header(row: Row, below: list[Row], known: set[str]) -> bool:
    """Whether a row is unlike the rows below it, in the way that a header is."""
    if len(row) > 1 and row == [str(number) for number in range(len(row))]:
        return True  # What pandas writes for columns without names.
    below = [other for other in below if other != row]
    unlike = False
    for index, cell in enumerate(row):
        values = [label_name(other[index]) for other in below if index < len(other)]
        distinct = {value for value in values if value}
        name = label_name(cell)
        if name is None or name in MISSING_VALUES or not distinct:
            continue
        numeric = all(map(is_number, distinct))
        # A class can be called `question`, and then it comes again.
        if name in distinct or (numeric and is_number(name) and index > 0):
            return sum(bare(cell) in known for cell in row) > 1
        unlike |= not is_number(name) and (numeric or len(distinct) <= len(values) / 2)
    if names_columns(row, known):
        return True
    return unlike and all(len(cell.split()) <= 4 and not is_number(cell) for cell in row)


def _is_total(row: Row) -> bool:
    first, *rest = [cell.strip() for cell in row if cell.strip()]
    sums = bool(rest) and all(map(is_number, rest))
    return sums and first.removesuffix(":") in {"Total", "TOTAL", "Grand Total", "Sum"}
