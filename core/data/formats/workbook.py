"""Excel workbooks."""

import os
import warnings
import zipfile

from oodsweep.core.data.diagnostics import Diagnostics
from oodsweep.core.data.formats.decoding import check_size
from oodsweep.core.data.formats.grid import (
    MAX_TITLE_ROWS,
    Row,
    grid_table,
    header_names,
    names_columns,
)
from oodsweep.core.data.formats.text import Source
from oodsweep.core.data.names import SPLIT_NAMES, listed
from oodsweep.core.data.parts import Part
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import RawTable
from oodsweep.core.errors import InputError


def read_workbook(
    source: Source, part: Part, spec: DataSpec, diagnostics: Diagnostics
) -> list[RawTable]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with source() as file, warnings.catch_warnings(action="ignore"):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_size(file.seek(0, os.SEEK_END), size, diagnostics)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                # Some programs record the wrong extent, which would cut rows off.
                sheet.reset_dimensions()
                rows = [
                    ["" if cell is None else unescape(str(cell)) for cell in row]
                    for row in sheet.iter_rows(values_only=True)
                ]
                if any(map(any, rows)):
                    sheets[sheet.title] = rows
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise diagnostics.error(
            f"this is not an xlsx workbook ({error}). If it is an archive, unpack it."
        ) from None
    if not sheets:
        return [RawTable({}, diagnostics)]
    known = header_names(spec)
    headed = [name for name, rows in sheets.items() if _has_header(rows, known)]
    if (
        part.name is None
        and len(headed) == 1 < len(sheets)
        and headed[0].lower() not in SPLIT_NAMES
    ):
        diagnostics.note(
            f"read the sheet '{headed[0]}' of {listed(sheets)}; `PATH#NAME` reads another."
        )
        sheets = {headed[0]: sheets[headed[0]]}
    chosen = part.choose(list(sheets), "sheet", diagnostics)
    return [grid_table(sheets[name], spec, diagnostics) for name in chosen]


def _has_header(rows: list[Row], known: set[str]) -> bool:
    return any(names_columns(row, known) for row in rows[: MAX_TITLE_ROWS + 1])
