"""Each row's image and class. Where a table has both their ids and their names, both are kept."""

from functools import partial

import numpy as np

from detval.data.catalog import Classes, Naming
from detval.data.join.lookup import composed
from detval.data.records import ONLY_CLASS, Records
from detval.errors import quote
from detval.formats.csv.columns import CLASS_FIELDS, FieldTable
from detval.formats.shared.headings import go_together, name_same_images
from detval.io.keys import Key, Keys, as_number
from detval.io.lines import is_number
from detval.io.readings import Choices, Reading
from detval.io.spreadsheet import Spreadsheet


def name_rows(columns: FieldTable) -> Records:
    """A table without a column for the class has one class, which has no name."""
    nothing = Keys.of([])
    records = Records(columns.table.origin, nothing, nothing)
    _read_images(records, columns)
    if any(field in columns for field in CLASS_FIELDS):
        _read_classes(records, columns)
    else:
        records.label, records.is_classless = Keys.of_runs([ONLY_CLASS], [len(columns.table)]), True
    return records


def refuse_unnamed_class(records: Records, columns: FieldTable) -> None:
    """Words that differ among one image's boxes may well be their classes, under an unknown heading."""
    table = columns.table
    for column in columns.unused if columns.chosen.isdisjoint(CLASS_FIELDS) else ():
        keys = table.keys(column)
        is_words = any(value and not is_number(value) for value in keys.values)
        if is_words and len(keys.values) < len(table) and name_each(records.image, keys) is None:
            heading = table.headings[column]
            ways = [{columns.option: f"class={own}"} for own in (heading, "-")]
            readings = [Reading(f"the column {quote(heading)}", True, ways[0]), Reading("one class", False, ways[1])]
            Choices(table.origin.source).settle("class", readings)


def name_each(ids: Keys, names: Keys) -> dict[Key, str] | None:
    """The name that goes with each id, if each has only one."""
    pairs = np.unique(ids.codes.astype(np.int64) * len(names.values) + names.codes).tolist()
    named = {ids.values[pair // len(names.values)]: names.values[pair % len(names.values)] for pair in pairs}
    return named if len(named) == len(pairs) else None


def _read_images(records: Records, columns: FieldTable) -> None:
    table = columns.table
    ids = _keys(table, columns.column("image_id")) if "image_id" in columns else None
    if "image" in columns:
        names = _keys(table, columns.settle("image", columns.fields["image"], partial(name_same_images, table)))
        if "frame" in columns and name_each(names, frames := _keys(table, columns.column("frame"))) is None:
            names = _within(names, frames)  # The file is a video.
    elif ids is not None:
        records.image, records.image_naming = (_as_numbers(ids), "id") if _are_numbers(ids) else (ids, "name")
        return
    else:
        names = _keys(table, columns.column("frame"))
    if "video" in columns:  # Frame 1 of one video is not frame 1 of another.
        video = columns.settle("video", columns.fields["video"], partial(go_together, table))
        names = _within(_keys(table, video), names)
    records.image = names
    if ids is not None and _are_numbers(ids) and all(ids.values) and name_each(ids, names):
        records.image, records.file_name, records.image_naming = _as_numbers(ids), names, "id"
    elif "image" not in columns and table.names[columns.column("frame")] == "frameid" and _are_numbers(names):
        records.image, records.image_naming = _as_numbers(names), "id"


def _within(owners: Keys, names: Keys) -> Keys:
    pairs = zip(owners.codes.tolist(), names.codes.tolist(), strict=True)
    rows = ((owners.values[owner], names.values[name]) for owner, name in pairs)
    return Keys.of(f"{owner}/{name}" if owner and name else name for owner, name in rows)


def _read_classes(records: Records, columns: FieldTable) -> None:
    """Names are preferred, for they cannot be numbered differently. Numbers beside them must go with them."""
    table, candidates = columns.table, _class_columns(columns)
    named = [c for c in candidates if c in columns.fields.get("class_name", ()) or not _are_numbers(_keys(table, c))]
    numbered = [column for column in candidates if column not in named]
    if not named:
        column = columns.settle("class", numbered)
        records.label, records.class_naming = _as_numbers(_keys(table, column)), _naming(columns, column)
        return

    def same(column: int, other: int) -> bool:
        return go_together(table, column, other) if other in numbered else table.have_same_cells(column, other)

    records.label = _keys(table, columns.settle("class", [*named, *numbered], same))
    if numbered and all(table.have_same_cells(numbered[0], other) for other in numbered):
        ids = _as_numbers(_keys(table, numbered[0]))
        names = name_each(ids, records.label) or {}
        if names.pop("", "") == "" and all(names.values()):
            columns.used["class_id"] = numbered[0]
            records.label, records.class_naming = ids, _naming(columns, numbered[0])
            records.classes, records.lists_classes = Classes(list(names), list(names.values())), False


def _class_columns(columns: FieldTable) -> list[int]:
    """A bare `name` is the class's only if it goes with the other column, as in YOLOv5's data frames."""
    table = columns.table
    found = [column for field in CLASS_FIELDS for column in columns.fields.get(field, ())]
    others = [column for column in found if table.names[column] != "name"]
    bare = [column for column in found if column not in others]
    if (
        others
        and bare
        and columns.chosen.isdisjoint(CLASS_FIELDS)
        and name_each(_keys(table, others[0]), _keys(table, bare[0])) is None
    ):
        return others
    return found


def _naming(columns: FieldTable, column: int) -> Naming:
    if columns.table.names[column] == "categoryid":
        return "id"
    return "index" if column in columns.fields.get("class_id", ()) else "number"


def _keys(table: Spreadsheet, column: int) -> Keys:
    keys = table.keys(column)
    return Keys(list(map(composed, keys.values)), keys.codes)


def _as_numbers(keys: Keys) -> Keys:
    return Keys([as_number(value) if value else "" for value in keys.values], keys.codes)


def _are_numbers(keys: Keys) -> bool:
    return any(keys.values) and all(as_number(value) is not None for value in keys.values if value)
