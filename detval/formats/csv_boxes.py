"""Boxes in a table with named columns, Open Images' and Roboflow's among them."""

import re
from dataclasses import replace

import numpy as np

from detval.data.catalog import Images
from detval.data.records import Records
from detval.errors import InputError, quote
from detval.formats.angles import ANGLE_NAMES, turn_boxes
from detval.formats.csv_keys import CLASS_IDS, CLASS_NAMES, IMAGE_IDS, IMAGE_NAMES, name_each, name_rows
from detval.io.files import File
from detval.io.keys import Keys
from detval.io.tables import Spreadsheet, read_table
from detval.io.values import are_fractions, as_floats
from detval.options import split_box_format
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged

_NUMBERS = {
    "score": ("score", "confidence", "conf", "probability", "prob", "scores"),
    "iscrowd": ("iscrowd", "isgroupof", "crowd"),
    "difficult": ("difficult",),
    "ignore": ("ignore",),
    "area": ("area",),
}
_LEFT, _TOP = ("xmin", "x1", "left", "xtl", "minx", "x0"), ("ymin", "y1", "top", "ytl", "miny", "y0")
_WIDTH, _HEIGHT = ("bboxwidth", "boxwidth", "bboxw", "w", "width"), ("bboxheight", "boxheight", "bboxh", "h", "height")
# The first layout whose four columns are all there decides. None: the names leave the layout open.
_LAYOUTS: tuple[tuple[str | None, tuple[tuple[str, ...], ...]], ...] = (
    ("xyxy", (_LEFT, _TOP, ("xmax", "x2", "right", "xbr", "maxx"), ("ymax", "y2", "bottom", "ybr", "maxy"))),
    ("xyxy", (("x0",), ("y0",), ("x1",), ("y1",))),
    (
        "cxcywh",
        (("cx", "xcenter", "centerx", "xc", "xcentre"), ("cy", "ycenter", "centery", "yc", "ycentre"), _WIDTH, _HEIGHT),
    ),
    ("xywh", (_LEFT, _TOP, _WIDTH, _HEIGHT)),
    (None, (("bboxx", "x"), ("bboxy", "y"), _WIDTH, _HEIGHT)),
)
_QUAD = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_EXPECTED = "columns for the image, the class and a box, such as image,class,score,xmin,ymin,xmax,ymax"
_RETINANET_ROW = re.compile(r"[^,\n]+\.\w{3,4},(?:[\d.]*,){4}[^,\n]*\n?")


def _is_header(names: list[str]) -> bool:
    has = set(names).intersection
    has_box = has(("bbox", "box")) or any(all(map(has, columns)) for _, columns in _LAYOUTS)
    return bool(
        has(IMAGE_NAMES + IMAGE_IDS) and (has(["predictionstring"]) or (has_box and has(CLASS_NAMES + CLASS_IDS)))
    )


def read_csv(file: File, box_format: str | None, iou_type: str | None, is_detections: bool) -> Records:
    if _RETINANET_ROW.match(file.read(4096).decode("utf-8-sig", "replace")):
        table = read_table(
            file, lambda names: len(names) == 6, _EXPECTED, ["image", "xmin", "ymin", "xmax", "ymax", "class"]
        )
    else:
        table = read_table(file, _is_header, _EXPECTED)
    if "predictionstring" in table.names:
        table = _one_row_each(table)
    records = name_rows(table)
    for name, spellings in _NUMBERS.items():
        if (name == "score") == is_detections and (column := table.find(spellings)):
            records.numbers[name] = table.numbers(column)
    box_columns = _read_shapes(table, records, box_format)
    if iou_type in ("obb", "polygon") and records.oriented is None and (column := table.find(ANGLE_NAMES)):
        turn_boxes(records, table.numbers(column), column)
    if _is_open_images(table, records):
        records.protocol = "openimages"
    return _without_empty_rows(records, table, box_columns, is_detections)


def _is_open_images(table: Spreadsheet, records: Records) -> bool:
    """Its protocol forgives false positives, so a table that merely has `image_id` and `label_name` is not."""
    is_spelled_so = {"imageid", "labelname"} <= {heading.casefold() for heading in table.headings}
    has_its_columns = {"imageid", "labelname", "isgroupof"} <= set(table.names)
    return has_its_columns or (is_spelled_so and split_box_format(records.box_format)[1])


def _read_shapes(table: Spreadsheet, records: Records, box_format: str | None) -> list[str]:
    """Set the records' boxes. Returns the columns that they came from."""
    given, is_normalised = split_box_format(box_format or "xywh")
    if set(_QUAD) <= set(table.names):
        records.oriented = Ragged.of_table(np.column_stack([table.numbers(name) for name in _QUAD]))
        records.box_format = "xyxyn" if is_normalised or are_fractions(records.oriented.values) else "xyxy"
        return list(_QUAD)
    for named, spellings in _LAYOUTS:
        if len(columns := [name for name in map(table.find, spellings) if name]) == 4:
            layout = named or (given if given in ("xywh", "cxcywh") else "xywh")
            records.boxes = np.column_stack([table.numbers(name) for name in columns])
            break
    else:
        layout, columns = given, [table.find(("bbox", "box")) or ""]
        records.boxes = _boxes_in_cells(table, columns[0])
    is_open = len(columns) == 1 or layout == given
    records.box_format = layout + "n" * ((is_normalised and is_open) or are_fractions(records.boxes))
    return columns


def _boxes_in_cells(table: Spreadsheet, column: str) -> Floats:
    cells = [re.findall(r"[^\s,;()\[\]]+", text) or [""] * 4 for text in table.texts(column)]
    for row, numbers in enumerate(cells):
        if len(numbers) != 4:
            raise table.origin.fault(row, column, quote(numbers), "four numbers")
    return as_floats([number for numbers in cells for number in numbers], table.origin, column, 4).reshape(-1, 4)


def _without_empty_rows(records: Records, table: Spreadsheet, box_columns: list[str], is_detections: bool) -> Records:
    """A row with an image and no box lists an image without objects."""
    sizes = _image_sizes(table, records.image, box_columns)
    shapes = (
        records.oriented.values.reshape(-1, len(_QUAD))
        if box_columns == list(_QUAD) and records.oriented
        else records.boxes
    )
    has_shape = ~np.isnan(np.asarray(shapes)).all(axis=1)
    is_object = has_shape | np.array([value != "" for value in records.label.values], np.bool_)[records.label.codes]
    named = name_each(records.image, records.file_name) if records.file_name else None
    if not is_object.all() or not np.isnan(sizes).all() or (named and not is_detections):
        file_names = [named[key] for key in records.image.values] if named else None
        records.images, records.lists_images = Images.of(records.image.values, sizes, file_names), False
    return records if is_object.all() else records.take(np.flatnonzero(is_object).astype(np.int32))


def _image_sizes(table: Spreadsheet, image: Keys, box_columns: list[str]) -> Floats:
    """For each distinct image, or NaN."""
    sizes = np.full((len(image.values), 2), np.nan)
    for axis, side in enumerate(("width", "height")):
        if column := table.find([name for name in (f"image{side}", f"img{side}", side) if name not in box_columns]):
            sides = table.numbers(column)
            stated = ~np.isnan(sides)
            sizes[image.codes[stated], axis] = sides[stated]
            # A column that varies within an image, or holds fractions, is the boxes' own width or height.
            if (sizes[image.codes[stated], axis] != np.round(sides[stated])).any():
                return np.full_like(sizes, np.nan)
    return sizes


def _one_row_each(table: Spreadsheet) -> Spreadsheet:
    """The challenge's submissions hold all of an image's detections in one cell."""
    cells: list[str] = []
    rows = []
    images = table.texts(table.find(IMAGE_IDS + IMAGE_NAMES) or "")
    for row, (image, text) in enumerate(zip(images, table.texts("predictionstring"), strict=True)):
        if len(words := text.split()) % 6:
            expected = "label, score, xmin, ymin, xmax and ymax for each detection"
            raise InputError(f"{table.origin.at(row)}: found {len(words)} values, expected {expected}")
        for start in range(0, len(words), 6):
            cells += (image, *words[start : start + 6])
            rows.append(row)
    origin = table.origin.take(np.array(rows, np.int64))
    return replace(
        table, headings=["ImageID", "LabelName", "Score", "XMin", "YMin", "XMax", "YMax"], cells=cells, origin=origin
    )
