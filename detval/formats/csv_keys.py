"""The columns of a table that say which image and class each row belongs to."""

import numpy as np

from detval.data.catalog import Classes, Naming
from detval.data.join.lookup import composed
from detval.data.records import Records
from detval.io.keys import Key, Keys, as_number
from detval.io.tables import Spreadsheet

IMAGE_NAMES = ("filename", "imagename", "imagefile", "imagepath", "filepath", "file", "image", "img", "path", "frame")
_GLOBAL_IDS = ("imageid", "imgid")  # A frame's id may count only within its video.
IMAGE_IDS = (*_GLOBAL_IDS, "frameid")
CLASS_NAMES = ("labelname", "classname", "categoryname", "name", "label", "class", "category", "cls", "labels")
CLASS_IDS = ("categoryid", "classid", "labelid", "classindex")
_SEQUENCES = ("video", "videoid", "videoname", "sequence", "sequenceid", "seq", "clip", "folder", "directory", "dir")


def name_rows(table: Spreadsheet) -> Records:
    """Each row's image and class. Where a table has both their ids and their names, both are kept."""
    image_column, class_column = table.find(IMAGE_NAMES) or table.find(IMAGE_IDS) or "", _class_column(table)
    records = Records(table.origin, _image_names(table, image_column), Keys.of(table.texts(class_column)))
    _number_images(records, table, image_column)
    _number_classes(records, table, class_column)
    return records


def _number_images(records: Records, table: Spreadsheet, image_column: str) -> None:
    if (id_column := table.find(_GLOBAL_IDS)) and id_column != image_column:
        if _are_numbers(ids := Keys.of(table.texts(id_column))) and all(ids.values) and name_each(ids, records.image):
            records.image, records.file_name, records.image_naming = _as_numbers(ids), records.image, "id"
    elif image_column in IMAGE_IDS and _are_numbers(records.image):
        records.image, records.image_naming = _as_numbers(records.image), "id"


def _number_classes(records: Records, table: Spreadsheet, class_column: str) -> None:
    if (id_column := table.find(CLASS_IDS)) and not _are_numbers(records.label):
        ids = Keys.of(table.texts(id_column))
        if _are_numbers(ids) and (names := name_each(_as_numbers(ids), records.label)) and _is_one_to_one(names):
            names.pop("", None)
            records.label, class_column = ids, id_column
            records.classes, records.lists_classes = Classes(list(names), list(map(composed, names.values()))), False
    if _are_numbers(records.label):
        naming: Naming = "id" if class_column == "categoryid" else "index"
        records.label, records.class_naming = _as_numbers(records.label), naming


def _image_names(table: Spreadsheet, column: str) -> Keys:
    """Frame 1 of one video is not frame 1 of another."""
    names = table.texts(column)
    if column not in _GLOBAL_IDS and (sequence := table.find(_SEQUENCES)):
        names = [
            f"{owner}/{name}" if owner and name else name
            for owner, name in zip(table.texts(sequence), names, strict=True)
        ]
    keys = Keys.of(names)
    return Keys(list(map(composed, keys.values)), keys.codes)


def name_each(ids: Keys, names: Keys) -> dict[Key, str] | None:
    """The name that goes with each id, if each has only one."""
    pairs = np.unique(ids.codes.astype(np.int64) * len(names.values) + names.codes).tolist()
    named = {ids.values[pair // len(names.values)]: names.values[pair % len(names.values)] for pair in pairs}
    return named if len(named) == len(pairs) else None


def _is_one_to_one(names: dict[Key, str]) -> bool:
    return len(set(names.values())) == len(names) and all((key == "") == (name == "") for key, name in names.items())


def _as_numbers(keys: Keys) -> Keys:
    return Keys([as_number(value) if value else "" for value in keys.values], keys.codes)


def _are_numbers(keys: Keys) -> bool:
    return any(keys.values) and all(as_number(value) is not None for value in keys.values if value)


def _class_column(table: Spreadsheet) -> str:
    """Names are preferred, for they cannot be numbered differently."""
    columns = [name for name in (*CLASS_NAMES, *CLASS_IDS) if name in table.names]
    if "name" in columns and len(columns) > 1 and table.find(CLASS_IDS + CLASS_NAMES[4:]):
        # A bare `name` is the class's only if it goes with the other column, as in YOLOv5's data frames.
        other = next(name for name in columns if name != "name")
        if len(set(zip(table.texts("name"), table.texts(other), strict=True))) != len(set(table.texts(other))):
            columns.remove("name")
    return next((name for name in columns if not _are_numbers(Keys.of(table.texts(name)[:100]))), None) or (
        "categoryid" if "categoryid" in columns else columns[0]
    )
