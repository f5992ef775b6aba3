"""Tables with a row for each image, whose boxes share one cell, turned into tables with a row for each box."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from detval.errors import InputError, quote
from detval.formats.base import Request
from detval.formats.csv.columns import CORNER_CELLS, FieldTable, fields_by_heading, has_box
from detval.io.frames import frame_of
from detval.io.lines import is_number
from detval.io.readings import Basis, Choices, Reading
from detval.io.spreadsheet import Cells, Spreadsheet, cell_text
from detval.runtime.arrays import Longs

BOX_FIELDS = ("x", "y", "width", "height")

_NO_BOX = ("", "no_box", "nan", "none", "null", "[]")
_WORD = re.compile(r"[^\s,;()\[\]]+")
_PER_BOX = ("class", "class_name", "class_id", "score", "iscrowd", "difficult", "ignore", "area", "angle", "rotation")


class _Group(NamedTuple):
    """What a PredictionString repeats for each box."""

    fields: tuple[str, ...]  # Those before the box.
    layout: str  # The one that the competitions with such groups use.


_GROUPS = {True: (_Group(("class", "score"), "xyxy"), _Group(("score",), "xywh")),
           False: (_Group(("class",), "xyxy"), _Group((), "xywh"))}  # fmt: skip


def one_row_each(columns: FieldTable, request: Request) -> FieldTable:
    """An image without boxes keeps one row, whose box is empty."""
    if "prediction_string" in columns:
        return _from_prediction_strings(columns, request)
    has_own_columns = has_box({field: own for field, own in columns.fields.items() if field != "bbox"})
    if "bbox" not in columns or (has_own_columns and "bbox" not in columns.chosen):
        return columns
    cells = columns.table.cells(column := columns.column("bbox"))
    if isinstance(cells, np.ndarray) and cells.shape[1:] == (4,):
        spread = _spread(columns, None, dict(zip(BOX_FIELDS, cells.T, strict=True)))
    elif any(_holds_records(cell) for cell in cells):
        return _from_records(columns, column)
    else:
        spread = _from_numbers(columns, column)
    return replace(spread, usual_layout="xyxy" if columns.table.names[column] in CORNER_CELLS else None)


def _from_numbers(columns: FieldTable, column: int) -> FieldTable:
    """Several boxes must be parted by semicolons or brackets, since eight numbers may be four corners."""
    table, cells = columns.table, []
    for row, text in enumerate(table.texts(column)):
        words = [] if text.lower() in _NO_BOX else _WORD.findall(text)
        parts = [own for part in re.split(r"[;\])]", text) if (own := _WORD.findall(part))] if len(words) > 4 else []
        if len(words) not in (0, 4) and set(map(len, parts)) != {4}:
            raise table.origin.fault(row, table.headings[column], quote(words), "four numbers for each box")
        cells.append(words)
    return _from_words(columns, cells, BOX_FIELDS)


def _from_prediction_strings(columns: FieldTable, request: Request) -> FieldTable:
    table = columns.table
    texts = table.texts(columns.column("prediction_string"))
    cells = [[] if text.lower() in _NO_BOX else text.split() for text in texts]
    groups = _GROUPS[request.is_detections]
    misfits = [_first_misfit(cells, group) for group in groups]
    if None not in misfits:
        row = max(row for row in misfits if row is not None)
        expected = " or ".join(quote(" ".join([*group.fields, "box"])) for group in groups)
        raise InputError(f"{table.origin.at(row)}: found {len(cells[row])} values, expected {expected} for each box")
    readings = [
        Reading(
            " ".join([*group.fields, "box"]), group, basis=Basis.STATED if _has_scores(cells, group) else Basis.FITS
        )
        for group, misfit in zip(groups, misfits, strict=True)
        if misfit is None
    ]
    remedy = "write a row for each box"
    group = Choices(table.origin.source).settle("PredictionString", readings, lambda *_: not any(cells), remedy)
    spread = _from_words(columns, cells, (*group.fields, *BOX_FIELDS))
    spread.usual_layout = group.layout
    return spread


def _first_misfit(cells: list[list[str]], group: _Group) -> int | None:
    width, start = len(group.fields) + 4, int("class" in group.fields)
    for row, words in enumerate(cells):
        if len(words) % width or not all(map(is_number, words[start:width])):
            return row
    return None


def _has_scores(cells: list[list[str]], group: _Group) -> bool:
    """Whether a probability stands wherever this reading has a score."""
    if "score" not in group.fields:
        return False
    scores = (word for words in cells[:100] for word in words[group.fields.index("score") :: len(group.fields) + 4])
    return all(is_number(word) and 0 <= float(word) <= 1 for word in scores)


def _from_words(columns: FieldTable, cells: list[list[str]], fields: tuple[str, ...]) -> FieldTable:
    counts = np.array([len(words) // len(fields) for words in cells], np.int64)
    words = list(chain.from_iterable(own or [""] * len(fields) for own in cells))
    return _spread(columns, counts, {field: words[place :: len(fields)] for place, field in enumerate(fields)})


def _holds_records(cell: Any) -> bool:
    if isinstance(cell, str):
        return "{" in cell
    return isinstance(cell, list | tuple | np.ndarray) and len(cell) > 0 and isinstance(cell[0], Mapping)


def _from_records(columns: FieldTable, column: int) -> FieldTable:
    """Such as [{'x': 5, 'y': 8, 'width': 20, 'height': 30}], in JSON or as Python prints it."""
    table, cells = columns.table, []
    for row, cell in enumerate(table.cells(column)):
        try:
            value = _parsed(cell) if _holds_records(cell) or cell_text(cell).lower() not in _NO_BOX else []
            cells.append([dict(record) for record in ([value] if isinstance(value, Mapping) else value)])
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            raise table.origin.fault(row, table.headings[column], quote(cell), "a list of boxes") from None
    inner = frame_of([record for records in cells for record in records or [{}]], table.origin.source)
    fields = fields_by_heading(inner.names)
    if not has_box(fields):
        raise InputError(f"{table.origin.source}: found {quote(inner.headings)} in each box, expected its coordinates")
    added = {field: inner.cells(inner.one_of(field, own)) for field, own in fields.items()}
    return _spread(columns, np.array(list(map(len, cells)), np.int64), added)


def _parsed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return json.loads(cell) if '"' in cell else ast.literal_eval(cell.strip())


def _spread(columns: FieldTable, counts: Longs | None, added: dict[str, Cells]) -> FieldTable:
    """Each row once for each of its `counts` boxes, with the fields that were inside its cell."""
    table = columns.table
    if counts is not None:
        listed = {
            column: _listed(table, column, counts)
            for field in _PER_BOX
            for column in columns.fields.get(field, ())
            if field not in added
        }
        table = table.take(np.repeat(np.arange(len(counts)), np.maximum(counts, 1)))
        table = replace(table, columns=[listed.get(column) or own for column, own in enumerate(table.columns)])
    outside = {field: own for field, own in columns.fields.items() if field not in ("bbox", "prediction_string")}
    inside = {field: [len(table.headings) + place] for place, field in enumerate(added)}
    return replace(columns, table=table.extended(added), fields=outside | inside, chosen=columns.chosen | inside.keys())


def _listed(table: Spreadsheet, column: int, counts: Longs) -> list[str] | None:
    """A cell for each box, if the column lists values as the boxes' cell lists boxes."""
    if not any(text[:1] == "[" or ";" in text for text in table.keys(column).values):
        return None
    cells = []
    for row, (text, count) in enumerate(zip(table.texts(column), counts.tolist(), strict=True)):
        values = [own for value in re.split(r"[,;]", text.strip("[]")) if (own := value.strip(" '\""))]
        if len(values) != count and (count or len(values) > 1):
            raise table.origin.fault(row, table.headings[column], quote(text), f"one value for each of {count} boxes")
        cells += values or [""]
    return cells
