"""Boxes in a table: CSV, a workbook's sheet, Parquet, JSON records, or a data frame."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from detval.data.boxes import as_corners, has_corners, split_box_format, standard_boxes
from detval.data.catalog import Images
from detval.data.records import Records
from detval.errors import listing, quote
from detval.formats.base import Claim, Request, as_fallbacks, each, together
from detval.formats.csv import nested
from detval.formats.csv.cells import one_row_each
from detval.formats.csv.columns import BOXES, QUAD, FieldTable, is_box_header
from detval.formats.csv.folder import are_one_for_each_image
from detval.formats.csv.keys import name_each, name_rows, refuse_unnamed_class
from detval.formats.csv.opening import known_without_header, open_table, wanted_columns
from detval.formats.shared.angles import turn_boxes
from detval.formats.shared.box_layouts import named_layout, open_layout, usual_bbox_layout
from detval.formats.shared.names import name_numbers
from detval.io.files import File, InMemory
from detval.io.keys import Keys
from detval.io.readings import Basis, Choices, Reading
from detval.io.spreadsheet import Spreadsheet
from detval.io.tables import has_row
from detval.io.values import are_fractions
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged

_FLAGS = ("iscrowd", "difficult", "ignore", "area")
_NO_FINDING = re.compile(r"no[ _-]?(finding|object|box|detection|label)s?|none|negative|background|normal|empty", re.I)
_NOT_FLAT = {"images", "annotations", "bbox", "boxes"}  # The keys of COCO's records, and of a dict for each image.


def probe(request: Request) -> list[Claim]:
    tables, texts = request.files("table"), request.box_files if len(request.box_files) == 1 else []
    frames = request.files("frame")
    if isinstance(file := request.source.files[0], InMemory) and _is_dict_of_columns(file.value):
        return each([file])
    if request.choices.options.get(request.own("columns")) is not None:
        if not request.source.is_folder:
            return each(request.source.files, Basis.DEFAULT)
        if tables or frames:
            return [*_claims(tables, request), *each(frames, Basis.DEFAULT)]
    known = [file for file in tables if has_row(file, is_box_header) or known_without_header(file)]
    # The text file of one image may have a header too.
    headed = [file for file in texts if has_row(file, partial(is_box_header, needs_image=True))]
    records = request.json_files(lambda keys: not keys & _NOT_FLAT and is_box_header(list(keys), needs_image=True))
    deep = nested.claims(request, wanted_columns(request)) if request.files("json") else []
    flat = [file for file in records if not deep or not nested.is_nested(file, wanted_columns(request))]
    claims = [*_claims(known, request), *each(frames, Basis.DEFAULT), *each(headed), *each(flat, Basis.FITS), *deep]
    return claims or as_fallbacks(each(tables))


def _claims(tables: list[File], request: Request) -> list[Claim]:
    if are_one_for_each_image(tables, wanted_columns(request)):
        return together(tables, Basis.DEFAULT)
    return each(tables, Basis.DEFAULT)


def _is_dict_of_columns(value: object) -> bool:
    return isinstance(value, Mapping) and "annotations" not in value and is_box_header(list(map(str, value)))


def read(files: list[File], request: Request) -> Records:
    return read_rows(open_table(files, request), request)


def read_rows(columns: FieldTable, request: Request) -> Records:
    if not columns.table.headings:
        return Records(columns.table.origin, Keys.of([]), Keys.of([]))
    columns = one_row_each(columns, request)
    records = name_rows(columns)
    for field in ["score"] if request.is_detections else _FLAGS:
        if field in columns:
            records.numbers[field] = columns.table.numbers(columns.column(field))
    _read_shapes(columns, records, request)
    sizes = _image_sizes(columns, records.image)
    if records.is_classless and not request.choices.options.get("class_agnostic"):
        refuse_unnamed_class(records, columns)
    if _is_open_images(columns.table, records):
        records.protocol = "openimages"
    records = _without_empty_rows(records, sizes, request)
    if not request.is_detections and records.classes is None and records.class_naming != "name":
        records.classes = name_numbers(request, looks_beside=False)
    request.choices.state("columns", columns.described())
    request.choices.not_read += columns.table.not_read
    return records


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
    if layout:
        records.box_format = named_layout(request, layout, boxes)
    else:
        usual = columns.usual_layout or usual_bbox_layout(request, boxes, is_like_coco=not columns.is_nested)
        records.box_format = open_layout(request, boxes, usual)
    if angles := [column for field in ("angle", "rotation") for column in columns.fields.get(field, ())]:
        field = "angle" if angles[0] in columns.fields.get("angle", ()) else "rotation"
        turn_boxes(records, table.numbers(columns.settle(field, angles)), field)


def _settle_box(columns: FieldTable) -> tuple[str, tuple[str, ...]]:
    """Of several sets of columns for the box, those that the user names win, and then those whose names say most."""
    whole = [(layout, fields) for layout, fields in BOXES if all(field in columns for field in fields)]
    whole = [box for box in whole if not columns.chosen.isdisjoint(box[1])] or whole
    if whole[0][0] == "xyxy":  # A width and a height beside two corners may be the image's.
        whole = [box for box in whole if box[0] != "xywh"]

    def same(first: tuple[str, tuple[str, ...]], second: tuple[str, tuple[str, ...]]) -> bool:
        trial = replace(columns, used=dict(columns.used))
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
    return np.column_stack([columns.table.numbers(columns.column(field)) for field in fields])


def _without_empty_rows(records: Records, sizes: Floats, request: Request) -> Records:
    """A row with an image and no box lists an image without objects."""
    has_shape = np.zeros(len(records), np.bool_)
    if records.boxes is not None:
        has_shape |= ~np.isnan(records.boxes).all(axis=1)
    if records.oriented is not None:
        filled = np.concatenate([[0], np.cumsum(~np.isnan(records.oriented.values))])
        has_shape |= np.diff(filled[records.oriented.offsets]) > 0
    is_object = has_shape if has_shape.all() else has_shape | ~_means_no_object(records, has_shape, request)
    named = name_each(records.image, records.file_name) if records.file_name else None
    if not is_object.all() or not np.isnan(sizes).all() or (named and not request.is_detections):
        file_names = [named[key] for key in records.image.values] if named else None
        records.images, records.lists_images = Images.of(records.image.values, sizes, file_names), False
    return records if is_object.all() else records.take(np.flatnonzero(is_object).astype(np.int32))


def _means_no_object(records: Records, has_shape: Bools, request: Request) -> Bools:
    """For rows without a box. Such a row of a class that has boxes elsewhere is damaged, and will be refused."""
    labels, images = records.label, records.image
    known = {} if records.classes is None else dict(zip(records.classes.ids, records.classes.names, strict=True))
    names = [str(known.get(value, value)) for value in labels.values]
    is_marker = np.bincount(labels.codes[has_shape], minlength=len(names)) == 0
    is_alone = np.bincount(images.codes[has_shape], minlength=len(images.values))[images.codes] == 0
    for code in np.flatnonzero(is_marker).tolist():
        if names[code] and not _NO_FINDING.fullmatch(names[code]) and not records.is_classless:
            is_marker[code] = has_shape.any() and is_alone[labels.codes == code].all()
            if is_marker[code]:
                records.warnings.append(
                    f"{records.origin.source}: no row of the class {quote(names[code])} has a box, so its rows are "
                    "taken to list images without objects."
                )
    if markers := [name for name, marks in zip(names, is_marker, strict=True) if name and marks]:
        request.choices.state("no_object", listing(markers))
    return is_marker[labels.codes] | records.is_classless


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
