"""Tables as people save them: any usual separator, a title above the header, empty rows, decimal commas."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from detval.errors import InputError, listing, plural, quote
from detval.io.cells import split_cells
from detval.io.files import File
from detval.io.frames import PARQUET_START, load_frame
from detval.io.lines import is_comment, is_number
from detval.io.origin import Origin
from detval.io.spreadsheet import Spreadsheet as Spreadsheet
from detval.io.spreadsheet import plain_name as plain_name

MAX_CELL_CHARACTERS = 1 << 27

_SEPARATORS = ",;\t| "
_MOST_TITLE_ROWS = 30
_HEAD_CHARACTERS = 1 << 20

RowTest = Callable[[list[str]], bool]


def read_table(file: File, is_header: RowTest, expected: str) -> Spreadsheet:
    """The table under the first row whose plain names satisfy `is_header`, which `expected` describes."""
    if file.head(4) != PARQUET_START:
        return _read(file, lambda row: is_header(list(map(plain_name, row))), f"a header with {expected}", None)
    if not is_header((table := load_frame(file)).names):
        raise InputError(f"{file.name}: found the columns {listing(table.headings, 12)}, expected {expected}")
    return table


def read_bare_table(file: File, headings: Sequence[str], is_first_row: RowTest, expected: str) -> Spreadsheet:
    """The table that starts at the first row whose cells satisfy `is_first_row`. A header of its own is a title."""
    return _read(file, is_first_row, expected, headings)


def has_row(file: File, fits: RowTest) -> bool:
    """Whether one of the first rows has cells that satisfy `fits`, under some separator."""
    return _find_row(file.head(1 << 16).decode("utf-8-sig", "replace"), fits) is not None


def _read(file: File, is_start: RowTest, expected: str, headings: Sequence[str] | None) -> Spreadsheet:
    head = file.text()[:_HEAD_CHARACTERS]
    if (start := _find_row(head, is_start)) is None:
        first_line = next((line for line in head.splitlines() if line.strip()), "")
        raise InputError(f"{file.name}: found {quote(first_line)}, expected {expected}")
    separator, skipped = start
    reader = _reader(head, separator)
    above = [(reader.line_num, row) for row in islice(reader, skipped) if "".join(row).strip()]
    names = list(headings) if headings else [heading.strip() for heading in next(reader)]
    while not names[-1]:
        names.pop()
    repeated = [names] if headings is None else [row for _, row in above[-1:]]
    table = _read_plain(file, reader.line_num, names, repeated, separator)
    if table is None:
        reader = _reader(file.text(), separator)
        for _ in range(skipped + (not headings)):
            next(reader)
        table = _read_rows(reader, names, repeated, separator, file.name)
    for line, row in above:
        if _is_data(row, table):
            raise InputError(f"{file.name}: line {line}: found {quote(row)} above the table, expected at most a title")
    table.not_read += [f"{plural(len(above), 'line')} above the table"] if above else []
    return table


def _read_plain(
    file: File, lines_above: int, names: list[str], repeated: list[list[str]], separator: str
) -> Spreadsheet | None:
    """The fast way, for rows that are all whole and all data."""
    if separator == " " or (cells := split_cells([file.read()], separator)) is None:
        return None
    first, width = int(np.searchsorted(cells.lines, lines_above, side="right")), len(names)
    if (np.diff(cells.offsets[first:]) != width).any():
        return None
    columns = (cells.spans.take(slice(cells.offsets[first] + column, None, width)) for column in range(width))
    table = Spreadsheet(names, list(columns), Origin(file.name, "line", numbers=cells.lines[first:]))
    return table if {"", *(row[0].strip() for row in repeated)}.isdisjoint(table.keys(0).values) else None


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
    return Spreadsheet(
        names,
        [cells[column::width] for column in range(width)],
        origin,
        [plural(comments, "comment")] if comments else [],
    )


def _reader(text: str, separator: str) -> Any:
    if len(text) > csv.field_size_limit() and max(map(len, text.splitlines())) > csv.field_size_limit():
        csv.field_size_limit(MAX_CELL_CHARACTERS)  # One cell may hold all of an image's boxes.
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
        below = table.keys(column).values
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
