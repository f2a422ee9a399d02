"""Excel workbooks."""

import io
import warnings
import zipfile

from oodsweep.core.data.formats.decoding import MAX_FILE_BYTES
from oodsweep.core.data.formats.grid import grid_table
from oodsweep.core.data.parts import Part
from oodsweep.core.data.spec import DataSpec
from oodsweep.core.data.table import Remarks, Table
from oodsweep.core.errors import InputError


def read_workbook(content: bytes, part: Part, spec: DataSpec, remarks: Remarks) -> list[Table]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise remarks.error(f"the file holds more than {MAX_FILE_BYTES:,} bytes.")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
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
        raise remarks.error(
            f"this is not an xlsx workbook ({error}). If it is an archive, unpack it."
        ) from None
    if not sheets:
        return [Table({}, remarks)]
    chosen = part.choose(list(sheets), "sheet", remarks)
    return [grid_table(sheets[name], spec, remarks) for name in chosen]
