"""Boxes in a table with a row for each, Open Images' and Roboflow's among them."""

import re
from dataclasses import replace

import numpy as np

from detval.data.boxes import as_corners, has_corners, split_box_format, standard_boxes
from detval.data.catalog import Images
from detval.data.records import Records
from detval.errors import InputError, listing, quote
from detval.formats.base import Claim, Request, as_fallbacks, each
from detval.formats.csv.columns import BOXES, QUAD, Fields, FieldTable, Wanted, fields_by_heading, has_box
from detval.formats.csv.keys import name_each, name_rows
from detval.formats.shared.angles import turn_boxes
from detval.formats.shared.box_layouts import named_layout, open_layout
from detval.formats.shared.names import name_numbers
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.lines import is_number
from detval.io.readings import Basis, Choices, Reading
from detval.io.tables import Spreadsheet, has_row, plain_name, read_bare_table, read_table
from detval.io.values import are_fractions, as_floats
from detval.runtime.arrays import Floats
from detval.runtime.interface import advice
from detval.runtime.ragged import Ragged

_FLAGS = ("iscrowd", "difficult", "ignore", "area")
_RETINANET = Wanted(["image", "xmin", "ymin", "xmax", "ymax", "class"], {})
_ROLES = {"image": ("image", "image_id", "frame"), "class": ("class", "class_name", "class_id", "prediction_string")}
_TEXT_FIELDS = (None, *_ROLES["image"], *_ROLES["class"], "video", "bbox", "iscrowd", "difficult", "ignore")


def probe(request: Request) -> list[Claim]:
    tables, texts = request.files("table"), request.box_files if len(request.box_files) == 1 else []
    if request.choices.options.get(request.own("columns")) is not None and (tables or not request.source.is_folder):
        return each(tables) or each(texts, Basis.DEFAULT)
    known = [file for file in tables if has_row(file, _is_box_header)]
    known += [file for file in texts if has_row(file, lambda row: _is_box_header(row) and _names_images(row))]
    known += [file for file in tables if file not in known and has_row(file, _is_retinanet_row)]
    return each(known) or as_fallbacks(each(tables))


def read(files: list[File], request: Request) -> Records:
    columns = _open(files[0], request)
    if "prediction_string" in columns:
        columns = _one_row_each(columns)
    records = name_rows(columns)
    for field in ["score"] if request.is_detections else _FLAGS:
        if field in columns:
            records.numbers[field] = columns.table.numbers(columns.column(field))
    _read_shapes(columns, records, request)
    if _is_open_images(columns.table, records):
        records.protocol = "openimages"
    records = _without_empty_rows(records, columns, request.is_detections)
    if not request.is_detections and records.classes is None and records.class_naming != "name":
        records.classes = name_numbers(request, looks_beside=False)
    request.choices.state("columns", columns.described())
    request.choices.not_read += columns.table.not_read
    return records


def _is_box_header(row: list[str]) -> bool:
    return has_box(fields_by_heading(list(map(plain_name, row))))


def _names_images(header: list[str]) -> bool:
    """The text file of one image may have a header too."""
    return not fields_by_heading(list(map(plain_name, header))).keys().isdisjoint(_ROLES["image"])


def _is_retinanet_row(row: list[str]) -> bool:
    is_file_name = re.search(r"\.[a-zA-Z]\w{2,3}$", row[0].strip()) is not None
    return len(row) == 6 and is_file_name and _fits(_RETINANET, row) and (is_number(row[1]) or not any(row[1:]))


def _fits(wanted: Wanted, row: list[str]) -> bool:
    """Whether a row holds data: a cell for each column, and numbers or nothing where those belong."""
    cells = [cell.strip() for field, cell in zip(wanted.in_order, row, strict=False) if field not in _TEXT_FIELDS]
    if len(row) < len(wanted.in_order) or not all(is_number(cell.replace(",", ".")) for cell in cells if cell):
        return False
    return bool(cells) or any(re.search(r"\d", cell) for cell in row[1:])


def _open(file: File, request: Request) -> FieldTable:
    option = request.own("columns")
    given = request.choices.option(option)
    wanted = Wanted([], {}) if given is None else Wanted.of(given, option)
    if given is None and not has_row(file, _is_box_header) and has_row(file, _is_retinanet_row):
        wanted = _RETINANET
    if wanted.in_order:
        headings = [field or "-" for field in wanted.in_order]
        expected = f"rows of {len(headings)} cells: {','.join(headings)}"
        table = read_bare_table(file, headings, lambda row: _fits(wanted, row), expected)
    else:
        asked = set(map(plain_name, wanted.by_heading.values()))
        expected = "columns for the image, the class and a box, such as image,class,score,xmin,ymin,xmax,ymax"
        expected += advice(f"name the columns with {{{option}}}")
        table = read_table(file, lambda names: has_box(fields_by_heading(names)) or bool(asked & set(names)), expected)
    fields = wanted.fields(table)
    _require_roles(table, fields, option)
    return FieldTable(table, fields, option, frozenset(wanted.by_heading))


def _require_roles(table: Spreadsheet, fields: Fields, option: str) -> None:
    missing = [role for role, own in _ROLES.items() if fields.keys().isdisjoint(own)]
    for role in [*missing, *([] if has_box(fields) else ["xmin"])]:
        expected = (
            f"one for the {'box' if role == 'xmin' else role}{advice(f'name it with {{{option}={role}=HEADING}}')}"
        )
        raise InputError(f"{table.origin.source}: found the columns {listing(table.headings, 12)}, expected {expected}")


def _is_open_images(table: Spreadsheet, records: Records) -> bool:
    """Its protocol forgives false positives, so a table that merely has `image_id` and `label_name` is not."""
    is_spelled_so = {"imageid", "labelname"} <= {heading.casefold() for heading in table.headings}
    has_its_columns = {"imageid", "labelname", "isgroupof"} <= set(table.names)
    return has_its_columns or (is_spelled_so and split_box_format(records.box_format)[1])


def _read_shapes(columns: FieldTable, records: Records, request: Request) -> None:
    table = columns.table
    if all(field in columns for field in QUAD):
        corners = np.column_stack([table.numbers(columns.column(field)) for field in QUAD])
        records.oriented, records.box_format = Ragged.of_table(corners), named_layout(request, "xyxy", corners)
        return
    layout, fields = _settle_box(columns)
    records.boxes = boxes = _box_numbers(columns, fields)
    records.box_format = named_layout(request, layout, boxes) if layout else open_layout(request, boxes, "xywh")
    if angles := [column for field in ("angle", "rotation") for column in columns.fields.get(field, ())]:
        field = "angle" if angles[0] in columns.fields.get("angle", ()) else "rotation"
        turn_boxes(records, table.numbers(columns.settle(field, angles)), field)


def _settle_box(columns: FieldTable) -> tuple[str, tuple[str, ...]]:
    """Of several sets of columns for the box, those that the user names win, and then those whose names say most."""
    whole = [(layout, fields) for layout, fields in BOXES if all(field in columns for field in fields)]
    whole = [box for box in whole if not columns.chosen.isdisjoint(box[1])] or whole

    def same(first: tuple[str, tuple[str, ...]], second: tuple[str, tuple[str, ...]]) -> bool:
        trial = replace(columns)
        numbers = [(_box_numbers(trial, fields), layout or "xywh") for layout, fields in (first, second)]
        corners = [as_corners(standard_boxes(boxes, layout), has_corners(layout)) for boxes, layout in numbers]
        # Some tables repeat their boxes as fractions, or round them to whole or inclusive pixels.
        return are_fractions(corners[0]) != are_fractions(corners[1]) or np.allclose(
            corners[0], corners[1], atol=1, equal_nan=True
        )

    readings = [Reading(", ".join(box[1]), box, basis=Basis.STATED if box[0] else Basis.FITS) for box in whole]
    remedy = f"name the box's columns with {{{columns.option}}}"
    return Choices(columns.table.origin.source).settle("box", readings, same, remedy)


def _box_numbers(columns: FieldTable, fields: tuple[str, ...]) -> Floats:
    table = columns.table
    if len(fields) == 4:
        return np.column_stack([table.numbers(columns.column(field)) for field in fields])
    column = columns.column("bbox")
    cells = [re.findall(r"[^\s,;()\[\]]+", text) or [""] * 4 for text in table.texts(column)]
    for row, numbers in enumerate(cells):
        if len(numbers) != 4:
            raise table.origin.fault(row, table.headings[column], quote(numbers), "four numbers")
    flat = [number for numbers in cells for number in numbers]
    return as_floats(flat, table.origin, table.headings[column], 4).reshape(-1, 4)


def _without_empty_rows(records: Records, columns: FieldTable, is_detections: bool) -> Records:
    """A row with an image and no box lists an image without objects."""
    sizes = _image_sizes(columns, records.image)
    has_shape = np.zeros(len(records), np.bool_) if records.boxes is None else ~np.isnan(records.boxes).all(axis=1)
    if records.oriented is not None:
        filled = np.concatenate([[0], np.cumsum(~np.isnan(records.oriented.values))])
        has_shape |= np.diff(filled[records.oriented.offsets]) > 0
    is_object = has_shape | np.array([value != "" for value in records.label.values], np.bool_)[records.label.codes]
    named = name_each(records.image, records.file_name) if records.file_name else None
    if not is_object.all() or not np.isnan(sizes).all() or (named and not is_detections):
        file_names = [named[key] for key in records.image.values] if named else None
        records.images, records.lists_images = Images.of(records.image.values, sizes, file_names), False
    return records if is_object.all() else records.take(np.flatnonzero(is_object).astype(np.int32))


def _image_sizes(columns: FieldTable, image: Keys) -> Floats:
    """For each distinct image, or NaN."""
    sizes = np.full((len(image.values), 2), np.nan)
    for axis, field in enumerate(("image_width", "image_height")):
        if field in columns:
            sides = columns.table.numbers(columns.column(field))
            stated = ~np.isnan(sides)
            sizes[image.codes[stated], axis] = sides[stated]
            # A column that varies within an image, or holds fractions, is the boxes' own width or height.
            if (sizes[image.codes[stated], axis] != np.round(sides[stated])).any():
                columns.used.pop("image_width", None)
                columns.used.pop("image_height", None)
                return np.full_like(sizes, np.nan)
    return sizes


def _one_row_each(columns: FieldTable) -> FieldTable:
    """Open Images' submissions hold all of an image's detections in one cell."""
    table, rows = columns.table, []
    cells: list[str] = []
    images = table.texts(columns.column(next(field for field in ("image_id", "image", "frame") if field in columns)))
    for row, (image, text) in enumerate(zip(images, table.texts(columns.column("prediction_string")), strict=True)):
        if len(words := text.split()) % 6:
            expected = "label, score, xmin, ymin, xmax and ymax for each detection"
            raise InputError(f"{table.origin.at(row)}: found {len(words)} values, expected {expected}")
        for start in range(0, len(words), 6):
            cells += (image, *words[start : start + 6])
            rows.append(row)
    headings = ["ImageID", "LabelName", "Score", "XMin", "YMin", "XMax", "YMax"]
    table = replace(table, headings=headings, cells=cells, origin=table.origin.take(np.array(rows, np.int64)))
    return FieldTable(table, fields_by_heading(table.names), columns.option)
