"""An Excel workbook as the CSV files that its sheets would be saved as."""

import csv
import io
import warnings
from typing import IO

from detval.errors import InputError, import_extra

# A sheet states its size, and a small file can state billions of empty cells.
MAX_CELLS = 50_000_000


def sheets_of(stream: IO[bytes], name: str) -> dict[str, bytes]:
    """Each sheet that is not empty, by its title. A formula gives the value that Excel last computed."""
    openpyxl = import_extra("openpyxl", "tables")
    sheets, cells = {}, 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and other features that hold no data.
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = []
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + max(len(row), 1)) > MAX_CELLS:
                        raise ValueError(f"it has more than the limit of {MAX_CELLS:,} cells")
                    rows.append(row)
                if width := max(map(len, rows), default=0):
                    csv.writer(text := io.StringIO()).writerows((*row, *[None] * (width - len(row))) for row in rows)
                    sheets[sheet.title] = text.getvalue().encode(errors="replace")
    except Exception as error:  # A damaged workbook can raise nearly anything.
        raise InputError(f"{name}: not a readable Excel workbook: {error}") from error
    return sheets
