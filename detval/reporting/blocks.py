"""What a section is made of. templates/blocks.html has a macro for each block, under the name of its class."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode

from detval.display.table import Table, printable, shown

Rows = Sequence[Sequence[object]]


class Link(str):
    """A text cell that leads to another part of the page."""

    href: str

    @staticmethod
    def to(text: str, href: str) -> "str | Link":
        """Plain text, if there is nowhere to go."""
        if not href:
            return text
        link = Link(text)
        link.href = href
        return link


def address(section: str, **choices: object) -> str:
    """Of a section, with what the script is to choose in it."""
    return f"#{section}?{urlencode({key: printable(str(value)) for key, value in choices.items()})}"


def script_rows(rows: Rows) -> list[list[str | list[str]]]:
    """A table's rows for the script: each cell is its text, or its text and its link."""
    return [[[shown(cell), cell.href] if isinstance(cell, Link) else shown(cell) for cell in row] for row in rows]


class Block:
    pass


@dataclass(frozen=True)
class Numbers(Block):
    """Headline figures. The table's rows are a name, a value and perhaps an interval."""

    table: Table
    first: str  # The name of the one to show large.
    rules: Sequence[tuple[str, str]] = ()
    sources: Sequence[str] = ()


class Cell(NamedTuple):
    text: str
    href: str
    look: str  # Its classes in the style sheet.
    extent: str  # The style that places its bar.


@dataclass(frozen=True)
class TableBlock(Block):
    table: Table
    bars: str = ""  # The heading of a column to draw bars in. Its cells are numbers or intervals.
    scale: tuple[float, float] = (0.0, 1.0)  # of the bars
    is_folded: bool = False
    is_half: bool = False  # Narrow enough to stand beside another block.

    @property
    def looks(self) -> list[str]:
        """For each column."""
        return ["text" if self.table.is_text(column) else "" for column in range(len(self.table.headings))]

    def rows(self) -> Iterator[list[Cell]]:
        looks, headings = self.looks, list(self.table.headings)
        barred = headings.index(self.bars) if self.bars in headings else None
        for row in self.table.rows:
            cells = [Cell(shown(v), getattr(v, "href", ""), look, "") for v, look in zip(row, looks, strict=True)]
            if barred is not None and (extent := self._extent(row[barred])):
                cells[barred] = cells[barred]._replace(look="bar", extent=extent)
            yield cells

    def _extent(self, value: float | tuple[float, float] | None) -> str:
        low, high = self.scale
        ends = value if isinstance(value, tuple) else (low, math.nan if value is None else value)
        start, end = ((place - low) / (high - low or 1) for place in ends)
        if not math.isfinite(start + end):
            return ""
        return f"--from:{start:.3f};--to:{end:.3f}" if start else f"--to:{end:.3f}"


class Square(NamedTuple):
    count: int  # type: ignore[assignment]
    share: float  # of its row
    look: str  # right, wrong or mixed
    href: str


@dataclass(frozen=True)
class Matrix(Block):
    title: str
    note: str
    labels: Sequence[str]  # Short ones.
    names: Sequence[str]  # The same in full.
    rows: Sequence[Sequence[Square]]


@dataclass(frozen=True)
class Widget(Block):
    """A part that the script fills from `Page.data`. templates/widgets.html has a macro under its name."""

    name: str
    settings: Mapping[str, object] = field(default_factory=dict)  # The macro's arguments.
