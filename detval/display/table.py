"""A small table, and its forms as text. In every form, a user's text stays text."""

import abc
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from detval.io.keys import Keys
from detval.io.readings import described
from detval.runtime.arrays import Array

DASH = "-"
_WIDEST_TEXT = 60
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_MARKDOWN_MARKS = re.compile(r"([\\`*_\[\]<>|~&$#!:@])")


@dataclass(frozen=True)
class Table:
    """Cells are text, numbers, (low, high) intervals, or None or NaN for undefined. A `Decimal` keeps its digits."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)

    def starting_with(self, headings: Sequence[str]) -> "Table":
        """With these columns moved to the front."""
        first = [self.headings.index(heading) for heading in headings]
        order = first + [column for column in range(len(self.headings)) if column not in first]
        lines = [[line[column] for column in order] for line in (self.headings, *self.rows)]
        return Table(self.title, lines[0], lines[1:], self.note)

    def text(self) -> str:
        """Aligned columns. Numbers are never cut to fit a window, and ten thousand rows take no time."""
        from rich.cells import cell_len

        rows = [[shown(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [min(max(map(cell_len, column)), _WIDEST_TEXT) for column in zip(*rows, strict=True)]
        is_text = [self.is_text(column) for column in range(len(widths))]

        def line(cells: list[str]) -> str:
            gaps = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
            return "  ".join(
                c + gap if left else gap + c for c, gap, left in zip(cells, gaps, is_text, strict=True)
            ).rstrip()

        rule = "  ".join("-" * width for width in widths)
        lines = [printable(self.title), "", line(rows[0]), rule, *map(line, rows[1:])]
        return "\n".join([*lines, *(["", printable(self.note)] if self.note else [])]) + "\n"

    def markdown(self) -> str:
        def line(cells: Iterable[Any]) -> str:
            escaped = (markdown_text(c) if isinstance(c, str) else shown(c) for c in cells)
            return f"| {' | '.join(escaped)} |"

        rule = "".join("| --- " if self.is_text(column) else "| ---: " for column in range(len(self.headings))) + "|"
        title, note = markdown_text(self.title), markdown_text(self.note)
        lines = [f"**{title}**", "", line(self.headings), rule, *map(line, self.rows), *(["", note] if note else [])]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        import html

        sides = ["left" if self.is_text(column) else "right" for column in range(len(self.headings))]

        def line(tag: str, cells: Iterable[Any]) -> str:
            texts = zip(sides, map(html.escape, map(shown, cells)), strict=True)
            return (
                "<tr>" + "".join(f'<{tag} style="text-align:{side}">{text}</{tag}>' for side, text in texts) + "</tr>"
            )

        body = "".join(line("td", row) for row in self.rows)
        caption = f"<caption>{html.escape(printable(self.title))}</caption>"
        note = f"<p>{html.escape(printable(self.note))}</p>" if self.note else ""
        return f"<table>{caption}<thead>{line('th', self.headings)}</thead><tbody>{body}</tbody></table>{note}"


def source_lines(sources: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """`result.sources` in words. A side is named as in "ground_truth", or as in "detections of epoch_2"."""
    names = {side: side.replace("ground_truth", "ground truth", 1) for side in sources}
    return [printable(f"{name[0].upper()}{name[1:]}: {described(sources[side])}") for side, name in names.items()]


def tables_text(tables: Iterable[Table], sources: Mapping[str, Mapping[str, Any]] | None = None) -> str:
    """The tables, and then a line on what was read for each source."""
    lines = "".join(f"{line}\n" for line in source_lines(sources or {}))
    return "\n".join([*(table.text() for table in tables), *([lines] if lines else [])])


def tables_markdown(tables: Iterable[Table], sources: Mapping[str, Mapping[str, Any]]) -> str:
    lines = "".join(f"- {markdown_text(line)}\n" for line in source_lines(sources))
    return "\n".join([*(table.markdown() for table in tables), lines])


class ShownAsTables(abc.ABC):
    """For results: `print` gives their tables, and so does a notebook."""

    @abc.abstractmethod
    def tables(self) -> list[Table]: ...

    def __str__(self) -> str:
        return tables_text(self.tables(), getattr(self, "sources", None))

    def _repr_html_(self) -> str:
        import html

        warnings = [[text] for text in getattr(self, "warnings", ())]
        tables = [Table("Warnings", ["warning"], warnings)] if warnings else []
        lines = (f"<p>{html.escape(line)}</p>" for line in source_lines(getattr(self, "sources", {})))
        return "".join([*(table.html() for table in (*tables, *self.tables())), *lines])


def markdown_text(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\1", printable(text))


def printable(text: str) -> str:
    """With control characters, such as a terminal's escape codes and marks of direction, spelled out."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def shown(cell: Any) -> str:
    """A cell as people read it."""
    from decimal import Decimal

    if isinstance(cell, str):
        return printable(cell)
    if isinstance(cell, tuple):
        return DASH if math.isnan(cell[0]) else f"[{shown(cell[0])}, {shown(cell[1])}]"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, Decimal):
        return str(cell) if cell.is_finite() else DASH
    if isinstance(cell, Integral):
        return f"{cell:,}"
    return DASH if cell is None or not math.isfinite(cell) else f"{cell:.4f}"


def csv_text(columns: Mapping[str, Any]) -> str:
    """Columns at full precision. Undefined numbers are empty, and text that would be a formula gets an apostrophe."""
    from detval.io.csv_writing import csv_rows

    headings = [_spreadsheet_column([heading]) for heading in columns]
    return csv_rows(headings) + csv_rows(list(map(_spreadsheet_column, columns.values())))


def _spreadsheet_column(column: Any) -> Array | Keys:
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return column
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    if set(map(type, cells)) != {str}:
        return Keys.of(map(_for_spreadsheet, cells))
    texts = Keys.of(cells)
    return Keys(list(map(_for_spreadsheet, texts.values)), texts.codes)


def _for_spreadsheet(cell: Any) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
    return "" if cell is None or cell != cell else str(cell)
