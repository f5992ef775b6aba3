"""Tables as people save them: any usual separator, a title above the header, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from detval.errors import InputError, plural, quote
from detval.io.files import File
from detval.io.lines import is_comment, is_number
from detval.io.origin import Origin
from detval.io.readings import Choices, Reading
from detval.io.values import as_floats
from detval.runtime.arrays import Floats

_SEPARATORS = ",;\t| "
_MOST_TITLE_ROWS = 30
_RENAME = "rename or remove one"
_HEAD_CHARACTERS = 1 << 20

RowTest = Callable[[list[str]], bool]


def plain_name(heading: str) -> str:
    """A column's name in lower case, without spaces or punctuation: 'X Min' and 'x_min' are both 'xmin'."""
    return re.sub(r"[\W_]+", "", heading.casefold())


@dataclass(eq=False)
class Spreadsheet:
    """Cells of text under headings. Columns go by their positions."""

    headings: list[str]  # as written
    cells: list[str]  # row after row
    origin: Origin
    not_read: list[str] = field(default_factory=list)  # Titles and comments, in words.

    def __post_init__(self) -> None:
        self.names = [plain_name(heading) for heading in self.headings]

    def __len__(self) -> int:
        return len(self.cells) // len(self.headings)

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns that have one of these plain names."""
        return [column for column, name in enumerate(self.names) if name in names]

    def find(self, role: str, names: Sequence[str], remedy: str = _RENAME) -> int | None:
        """The column that has one of these plain names, if any has. Several must hold the same."""
        return self.one_of(role, columns, remedy) if (columns := self.named(names)) else None

    def require(self, role: str, names: Sequence[str]) -> int:
        """`find`, for a column that the header is known to have."""
        return self.one_of(role, self.named(names), _RENAME)

    def one_of(
        self, role: str, columns: Sequence[int], remedy: str = _RENAME, same: Callable[[int, int], bool] | None = None
    ) -> int:
        """Settle which of several columns has a role. By default they are the same if their cells are."""
        readings = [Reading(f"the column {quote(self.headings[column])}", column) for column in columns]
        return Choices(self.origin.source).settle(role, readings, same or self.have_same_cells, remedy)

    def have_same_cells(self, column: int, other: int) -> bool:
        return column == other or self.texts(column) == self.texts(other)

    def texts(self, column: int) -> list[str]:
        return list(map(str.strip, self.cells[column :: len(self.headings)]))

    def numbers(self, column: int) -> Floats:
        return as_floats(self.cells[column :: len(self.headings)], self.origin, self.headings[column])


def read_table(file: File, is_header: RowTest, expected: str) -> Spreadsheet:
    """The table under the first row whose plain names satisfy `is_header`, which `expected` describes."""
    return _read(file, lambda row: is_header(list(map(plain_name, row))), f"a header with {expected}", None)


def read_bare_table(file: File, headings: Sequence[str], is_first_row: RowTest, expected: str) -> Spreadsheet:
    """The table that starts at the first row whose cells satisfy `is_first_row`. A header of its own is a title."""
    return _read(file, is_first_row, expected, headings)


def has_row(file: File, fits: RowTest) -> bool:
    """Whether one of the first rows has cells that satisfy `fits`, under some separator."""
    return _find_row(file.head(1 << 16).decode("utf-8-sig", "replace"), fits) is not None


def _read(file: File, is_start: RowTest, expected: str, headings: Sequence[str] | None) -> Spreadsheet:
    text = file.text()
    if (start := _find_row(text[:_HEAD_CHARACTERS], is_start)) is None:
        first_line = next((line for line in text[:_HEAD_CHARACTERS].splitlines() if line.strip()), "")
        raise InputError(f"{file.name}: found {quote(first_line)}, expected {expected}")
    separator, skipped = start
    reader = _reader(text, separator)
    above = [(reader.line_num, row) for row in islice(reader, skipped) if "".join(row).strip()]
    names = list(headings) if headings else [heading.strip() for heading in next(reader)]
    while not names[-1]:
        names.pop()
    repeated = [names] if headings is None else [row for _, row in above[-1:]]
    table = _read_rows(reader, names, repeated, separator, file.name)
    for line, row in above:
        if _is_data(row, table):
            raise InputError(f"{file.name}: line {line}: found {quote(row)} above the table, expected at most a title")
    table.not_read += [f"{plural(len(above), 'line')} above the table"] if above else []
    return table


def _read_rows(reader: Any, names: list[str], repeated: list[list[str]], separator: str, source: str) -> Spreadsheet:
    """Files joined end to end hold the `repeated` header again."""
    cells: list[str] = []
    lines, comments, width, line = [], 0, len(names), reader.line_num
    try:
        for row in reader:
            start, line = line + 1, reader.line_num
            if start < line:
                _refuse_swallowed_rows(row, width, separator, f"{source}: line {start}")
            if len(row) != width or not row[0].strip() or row in repeated:
                if row in repeated or not "".join(row).strip():
                    continue
                if is_comment(row):
                    comments += 1
                    continue
                row = _fitted(row, width, f"{source}: line {start}")
            cells += row
            lines.append(start)
    except csv.Error as error:
        raise InputError(f"{source}: line {line + 1}: not a readable row: {error}; is a quote left open?") from error
    origin = Origin(source, "line", numbers=np.array(lines, np.int64))
    return Spreadsheet(names, cells, origin, [plural(comments, "comment")] if comments else [])


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")


def _find_row(head: str, fits: RowTest) -> tuple[str, int] | None:
    """The separator under which a row fits with the most cells, and the number of rows above it."""

    def candidates() -> Iterator[tuple[int, str, int]]:
        for separator in _SEPARATORS:
            try:
                for number, row in enumerate(islice(_reader(head, separator), _MOST_TITLE_ROWS)):
                    if any(row) and fits(row):
                        # Spaces part the words of titles and names too, so any other separator is more telling.
                        yield len(row) * (separator != " "), separator, number
                        break
            except csv.Error:
                continue

    best = max(candidates(), key=lambda candidate: candidate[0], default=None)
    return None if best is None else best[1:]


def _is_data(row: list[str], table: Spreadsheet) -> bool:
    """Whether a row above the table is like those in it: it fills most columns, with numbers or their own values."""
    width = len(table.headings)
    filled = {column: cell.strip() for column, cell in enumerate(row[:width]) if cell.strip()}
    if 2 * len(filled) <= width or is_comment(row):
        return False
    alike = 0
    for column, cell in filled.items():
        below = table.texts(column)
        alike += cell in below or (is_number(cell) and any(map(is_number, below[:100] or ["0"])))
    return 2 * alike >= len(filled)


def _refuse_swallowed_rows(row: list[str], width: int, separator: str, where: str) -> None:
    """A cell may hold several lines, but those of a quote that is never closed are whole rows."""
    inner = (line for cell in row for line in cell.splitlines()[1:])
    if len(row) != width or any(len(line.split(separator)) == width for line in inner):
        raise InputError(f"{where}: found a quote that is not closed before the rows that follow, expected its end")


def _fitted(row: list[str], width: int, where: str) -> list[str]:
    """Spreadsheets add empty cells at the end of a row."""
    if len(row) < width or "".join(row[width:]).strip():
        raise InputError(f"{where}: found {plural(len(row), 'field')} in {quote(row)}, expected {width}")
    return row[:width]
