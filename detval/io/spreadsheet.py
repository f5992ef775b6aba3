"""A table that was read, from text, a data frame or records: columns of cells under headings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from detval.errors import quote
from detval.io.keys import Keys
from detval.io.origin import Origin
from detval.io.readings import Choices, Reading
from detval.io.spans import Spans
from detval.io.values import as_floats
from detval.runtime.arrays import Array, Floats

# Text as it is written, an array of numbers, or an array of any objects, with None for an empty cell.
Cells = list[str] | Array

_RENAME = "rename or remove one"


def plain_name(heading: str) -> str:
    """A column's name in lower case, without spaces or punctuation: 'X Min' and 'x_min' are both 'xmin'."""
    return re.sub(r"[\W_]+", "", heading.casefold())


def cell_text(cell: Any) -> str:
    """As a CSV file would hold it. A data frame turns a column of whole numbers with a gap into floats."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, list | tuple):
        return f"[{', '.join(map(cell_text, cell))}]"
    if hasattr(cell, "tolist"):
        return cell_text(cell.tolist())
    return "" if cell is None else str(cell)


def _rows_of(cells: Cells | Spans, rows: Array) -> Cells | Spans:
    if isinstance(cells, list):
        return [cells[row] for row in rows.tolist()]
    return cells.take(rows) if isinstance(cells, Spans) else cells[rows]


@dataclass(eq=False)
class Spreadsheet:
    """Columns go by their positions."""

    headings: list[str]  # as written
    columns: list[Cells | Spans]  # Spans are text that has not been taken out of its file.
    origin: Origin
    not_read: list[str] = field(default_factory=list)  # Titles and comments, in words.

    def __post_init__(self) -> None:
        self.names = [plain_name(heading) for heading in self.headings]
        self._keys: dict[int, Keys] = {}

    def __len__(self) -> int:
        first = self.columns[0] if self.columns else []
        return first.size if isinstance(first, Spans) else len(first)

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns that have one of these plain names."""
        return [column for column, name in enumerate(self.names) if name in names]

    def find(self, role: str, names: Sequence[str], remedy: str = _RENAME) -> int | None:
        """The column that has one of these plain names, if any has. Several must hold the same."""
        return self.one_of(role, columns, remedy) if (columns := self.named(names)) else None

    def require(self, role: str, names: Sequence[str]) -> int:
        """`find`, for a column that the header is known to have."""
        return self.one_of(role, self.named(names))

    def one_of(
        self, role: str, columns: Sequence[int], remedy: str = _RENAME, same: Callable[[int, int], bool] | None = None
    ) -> int:
        """Settle which of several columns has a role. By default they are the same if their cells are."""
        readings = [Reading(f"the column {quote(self.headings[column])}", column) for column in columns]
        return Choices(self.origin.source).settle(role, readings, same or self.have_same_cells, remedy)

    def have_same_cells(self, column: int, other: int) -> bool:
        first, second = self.keys(column), self.keys(other)
        return first.values == second.values and np.array_equal(first.codes, second.codes)

    def keys(self, column: int) -> Keys:
        """A column's distinct texts, in the order in which they first appear."""
        if column not in self._keys:
            cells = self.columns[column]
            if isinstance(cells, Spans):
                keys = cells.keys()
            elif isinstance(cells, list):
                keys = Keys.of(cells)
            elif cells.dtype.kind == "i":
                keys = Keys.of_integers(np.array(cells, np.int64))
            else:
                values = cells.tolist()
                keys = Keys.of(values if set(map(type, values)) == {str} else map(cell_text, values))
            texts = Keys.of(map(cell_text, keys.values))
            self._keys[column] = keys if texts.values == keys.values else Keys(texts.values, texts.codes[keys.codes])
        return self._keys[column]

    def cells(self, column: int) -> Cells:
        cells = self.columns[column]
        return cells.texts() if isinstance(cells, Spans) else cells

    def texts(self, column: int) -> list[str]:
        cells = self.cells(column)
        return list(map(str.strip, cells) if isinstance(cells, list) else map(cell_text, cells.tolist()))

    def numbers(self, column: int) -> Floats:
        if isinstance(spans := self.columns[column], Spans):
            numbers = spans.plain_numbers()
            if not (np.isnan(numbers) & (spans.stops > spans.starts)).any():
                return numbers
        cells = self.cells(column)
        if not isinstance(cells, list) and cells.ndim == 1 and cells.dtype.kind in "biuf":
            return cells.astype(np.float64)
        return as_floats(cells if isinstance(cells, list) else cells.tolist(), self.origin, self.headings[column])

    def take(self, rows: Array) -> "Spreadsheet":
        """Some rows, given in rising order. One may come several times."""
        return replace(self, columns=[_rows_of(own, rows) for own in self.columns], origin=self.origin.take(rows))

    def extended(self, added: dict[str, Cells]) -> "Spreadsheet":
        return replace(self, headings=[*self.headings, *added], columns=[*self.columns, *added.values()])
