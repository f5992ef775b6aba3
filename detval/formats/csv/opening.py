"""Finds a table's header, or its columns where it has none, and which field each column holds."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from detval.errors import InputError, listing
from detval.formats.base import Request
from detval.formats.csv.columns import CLASS_FIELDS, IMAGE_FIELDS, FieldTable, Wanted, has_box, is_box_header
from detval.formats.csv.folder import joined
from detval.formats.csv.nested import is_nested, load_nested
from detval.formats.shared.layout import is_split_name
from detval.formats.shared.splits import settle_split
from detval.io.files import File
from detval.io.frames import load_frame
from detval.io.kinds import json_keys, kind_of
from detval.io.lines import is_number
from detval.io.readings import Reading
from detval.io.spreadsheet import Spreadsheet, plain_name
from detval.io.tables import has_row, read_bare_table, read_table
from detval.runtime.interface import advice

_RETINANET = "image,xmin,ymin,xmax,ymax,class"
# Tables that have no header. A row must fill the columns of one and no more, so at most one fits.
_WITHOUT_HEADER = [
    Wanted.of(columns, "columns")
    for columns in (
        _RETINANET,
        f"{_RETINANET},image_width,image_height",  # SKU-110K
        "split,image,class,xmin,ymin,-,-,xmax,ymax,-,-",  # AutoML and TFLite Model Maker
    )
]
_ROBOFLOW_KEYS = {"predictions", "x", "y", "width", "height", "confidence", "class"}  # Its x and y are the centre.
_FLAGS = ("iscrowd", "difficult", "ignore")
_NOT_NUMBERS = (None, *IMAGE_FIELDS, *CLASS_FIELDS, *_FLAGS, "video", "split", "bbox", "prediction_string")


def known_without_header(file: File) -> Wanted | None:
    def fits(wanted: Wanted, row: list[str]) -> bool:
        if "".join(row[len(wanted.in_order) :]).strip() or not _is_data(wanted, row):
            return False
        cells = dict(zip(wanted.in_order, map(str.strip, row), strict=False))
        is_file_name = re.search(r"\.[a-zA-Z]\w{2,3}$", cells["image"]) is not None
        is_filled = cells.get("image_width") != ""
        return (
            is_file_name
            and is_filled
            and (cells["xmin"] != "" or cells["class"] == "")
            and not _is_score(cells["class"])
        )

    return next((wanted for wanted in _WITHOUT_HEADER if has_row(file, partial(fits, wanted))), None)


def _is_score(cell: str) -> bool:
    return is_number(cell) and not float(cell).is_integer()


def _is_data(wanted: Wanted, row: list[str]) -> bool:
    """Whether a row has a cell for each column, and numbers or nothing where those belong."""
    cells = [cell.strip() for field, cell in zip(wanted.in_order, row, strict=False) if field not in _NOT_NUMBERS]
    if len(row) < len(wanted.in_order) or not all(is_number(cell.replace(",", ".")) for cell in cells if cell):
        return False
    boxes = (cell for field, cell in zip(wanted.in_order, row, strict=False) if field in ("bbox", "prediction_string"))
    return all(re.search(r"\d|no_box|^\W*$", cell) for cell in boxes)


def open_table(files: list[File], request: Request) -> FieldTable:
    """Several files are one for each image."""
    file, wanted = files[0], wanted_columns(request)
    if kind_of(file) == "json" and (len(files) > 1 or is_nested(file, wanted)):
        columns = fields_of(load_nested(files, request, wanted), request)
        is_roboflows = any(json_keys(own) >= _ROBOFLOW_KEYS for own in files)
        return replace(columns, is_nested=True, usual_layout="cxcywh" if is_roboflows else "xywh")
    if kind_of(file) in ("frame", "json"):
        return fields_of(load_frame(file), request)
    if len(files) > 1:
        table = joined([_read_text(own, wanted, request) for own in files], files, request.source.name)
        return fields_of(table, request, Wanted([*wanted.in_order, "image"], {}) if wanted.in_order else wanted)
    if wanted or has_row(file, is_box_header) or (known := known_without_header(file)) is None:
        return fields_of(_read_text(file, wanted, request), request, wanted)
    table = _read_text(file, known, request)
    if known is _WITHOUT_HEADER[0]:
        _refuse_class_first(table, request)
    return fields_of(table, request, known)


def _read_text(file: File, wanted: Wanted, request: Request) -> Spreadsheet:
    if wanted.in_order:
        headings = [field or "-" for field in wanted.in_order]
        expected = f"rows of {len(headings)} cells: {','.join(headings)}"
        return read_bare_table(file, headings, partial(_is_data, wanted), expected)
    asked = set(map(plain_name, wanted.by_heading.values())) - {""}
    expected = "columns for the image, the class and a box, such as image,class,score,xmin,ymin,xmax,ymax"
    expected += advice(f"name the columns with {{{request.own('columns')}}}")
    return read_table(file, lambda names: is_box_header(names) or bool(asked & set(names)), expected)


def _refuse_class_first(table: Spreadsheet, request: Request) -> None:
    """RetinaNet's rows end in the class. If all five cells are numbers, the last four may be the box instead."""
    if not all(is_number(value) for column in (1, 5) for value in table.keys(column).values if value):
        return
    boxes = np.column_stack([table.numbers(column) for column in range(2, 6)])
    if (boxes[:, 2:] > boxes[:, :2]).any() and not (boxes[:, 2:] < boxes[:, :2]).any():
        orders = (_RETINANET, "image,class,xmin,ymin,xmax,ymax")
        request.choices.settle("columns", [Reading(own, own, {request.own("columns"): own}) for own in orders])


def fields_of(table: Spreadsheet, request: Request, wanted: Wanted | None = None) -> FieldTable:
    wanted, option = wanted or wanted_columns(request), request.own("columns")
    fields = wanted.fields(table)
    if len(table) or table.headings:
        for role, is_there in (("image", not fields.keys().isdisjoint(IMAGE_FIELDS)), ("xmin", has_box(fields))):
            if not is_there:
                expected = f"one for the {role}{advice(f'name it with {{{option}={role}=HEADING}}')}"
                found = f"the columns {listing(table.headings, 12)}"
                raise InputError(f"{table.origin.source}: found {found}, expected {expected}")
    columns = FieldTable(table, fields, option, wanted.chosen)
    return columns if request.is_detections else _of_one_split(columns, request)


def wanted_columns(request: Request) -> Wanted:
    given = request.choices.option(option := request.own("columns"))
    return Wanted([], {}) if given is None else Wanted.of(given, option)


def _of_one_split(columns: FieldTable, request: Request) -> FieldTable:
    """A table may hold the training images too. An image set picks among all rows."""
    options = request.choices.options
    if "split" not in columns or (options.get("image_set") is not None and options.get("split") is None):
        return columns
    splits = columns.table.keys(columns.column("split"))
    if not splits.values or not ("split" in columns.chosen or any(map(is_split_name, splits.values))):
        del columns.used["split"]
        return columns
    chosen = splits.values.index(settle_split(request, sorted(splits.values)))
    return replace(columns, table=columns.table.take(np.flatnonzero(splits.codes == chosen)))
