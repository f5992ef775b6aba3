"""Tables as people save them: any usual separator, a title above the header, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from detval.errors import InputError, plural, quote
from detval.io.files import File
from detval.io.origin import Origin
from detval.io.values import as_floats
from detval.runtime.arrays import Floats

_SEPARATORS = ",;\t| "
_MOST_TITLE_ROWS = 30


def plain_name(heading: str) -> str:
    """A column's name in lower case, without spaces or punctuation: 'X Min' and 'x_min' are both 'xmin'."""
    return re.sub(r"[\W_]+", "", heading.casefold())


@dataclass(eq=False)
class Spreadsheet:
    headings: list[str]  # as written
    cells: list[str]  # row after row
    origin: Origin

    def __post_init__(self) -> None:
        self.names = [plain_name(heading) for heading in self.headings]

    def __len__(self) -> int:
        return len(self.cells) // len(self.headings)

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these plain names that a column has."""
        return next((name for name in names if name in self.names), None)

    def position(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        if self.names.count(column) > 1:
            raise InputError(f"{self.origin.source}: found several columns named {quote(column)}, expected one")
        return self.names.index(column)

    def texts(self, column: str | int) -> list[str]:
        """A column, given by its plain name or its position."""
        return list(map(str.strip, self.cells[self.position(column) :: len(self.headings)]))

    def numbers(self, column: str | int) -> Floats:
        position = self.position(column)
        return as_floats(self.cells[position :: len(self.headings)], self.origin, self.headings[position])


def read_table(
    file: File, is_header: Callable[[list[str]], bool], expected: str, headings: Sequence[str] | None = None
) -> Spreadsheet:
    """The table under the first row whose plain names satisfy `is_header`, which `expected` describes.

    With `headings`, the file has no header, and that row is its first.
    """
    text = file.text()
    try:
        separator, skipped = _find_header(text, is_header, file.name, expected)
        reader = _reader(text, separator)
        rows = islice(reader, skipped, None)
        names = list(headings) if headings else [heading.strip() for heading in next(rows)]
        while not names[-1]:
            names.pop()
        cells: list[str] = []
        lines = []
        for row in rows:
            if len(row) != len(names) or not row[0].strip() or row == names:
                if row == names or not "".join(row).strip() or row[0].startswith("#"):
                    continue  # Files joined end to end repeat their header.
                row = _fitted(row, len(names), f"{file.name}: line {reader.line_num}")
            cells += row
            lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{file.name}: not a readable table: {error}") from error
    return Spreadsheet(names, cells, Origin(file.name, "line", numbers=np.array(lines, np.int64)))


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")


def _find_header(text: str, is_header: Callable[[list[str]], bool], source: str, expected: str) -> tuple[str, int]:
    """The separator, and the number of rows above the header."""
    head = text[: 1 << 20]

    def candidates() -> Iterator[tuple[int, str, int]]:
        for separator in _SEPARATORS:
            for number, row in enumerate(islice(_reader(head, separator), _MOST_TITLE_ROWS)):
                if any(row) and is_header([plain_name(cell) for cell in row]):
                    # Spaces part the words of titles and names too, so any other separator is more telling.
                    yield len(row) * (separator != " "), separator, number

    if (best := max(candidates(), key=lambda candidate: candidate[0], default=None)) is None:
        first_line = next((line for line in head.splitlines() if line.strip()), "")
        raise InputError(f"{source}: found {quote(first_line)}, expected a header with {expected}")
    return best[1:]


def _fitted(row: list[str], width: int, where: str) -> list[str]:
    """Spreadsheets add empty cells at the end of a row."""
    if len(row) < width or "".join(row[width:]).strip():
        raise InputError(f"{where}: found {plural(len(row), 'field')} in {quote(row)}, expected {width}")
    return row[:width]
