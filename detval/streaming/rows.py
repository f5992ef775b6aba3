"""A batch that has a row for each box, such as a data frame or a list of COCO records, as an entry for each image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detval.data.assembly import assemble_ground_truth
from detval.data.boxes import has_corners, split_box_format
from detval.data.records import Records
from detval.data.validation import valid_keys, valid_shapes
from detval.errors import InputError
from detval.formats import loading
from detval.formats.base import ReadingOptions
from detval.formats.csv.columns import is_box_header
from detval.formats.per_image.entries import Sample, as_samples, image_ids_of, is_entry
from detval.formats.per_image.reader import holds_entries, holds_tables
from detval.io.keys import Key, Keys
from detval.io.memory import in_memory
from detval.io.origin import Origin
from detval.runtime.arrays import Array
from detval.runtime.interface import advice
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import group_rows

_NO_ROWS: Sample = {"boxes": [], "labels": [], "scores": [], "masks": [], "keypoints": []}
_PASSED_ON = ("box_format", "angle_format", "detection_box_format", "columns", "detection_columns")

Batch = tuple[list[Sample], list[Sample] | None, list[Key] | None]


def samples_of(
    predictions: Any, targets: Any, image_ids: Any, iou_type: str, reading: ReadingOptions, needs_ids: bool
) -> Batch:
    """The predictions, the targets and the ids, with one entry for each image and in one order.

    Where ids are needed, file names stand in for those that are missing.
    """
    sides = {"predictions": predictions} if targets is None else {"predictions": predictions, "targets": targets}
    if not all(map(_is_list_of_entries, sides.values())):
        sides = {role: _listed(in_memory(side, role).value, role, iou_type, reading) for role, side in sides.items()}
    entries = {role: as_samples(side, role) for role, side in sides.items() if not isinstance(side, _ByImage)}
    grouped = {role: side for role, side in sides.items() if isinstance(side, _ByImage)}
    ids = image_ids_of(
        image_ids, entries.get("targets"), entries.get("predictions"), or_names=needs_ids or bool(grouped)
    )
    if grouped and ids is None:
        if any(entries.values()):
            raise InputError("image_id: found none, expected one for each image, to pair it with the rows of a table")
        ids = list(dict.fromkeys(key for side in reversed(grouped.values()) for key in side))
        entries = {role: [_NO_ROWS] * len(ids) for role in entries}
    for role, side in grouped.items():
        if strays := side.keys() - set(ids or ()):
            raise InputError(f"{role}: found rows of the image {strays.pop()!r}, expected only the batch's images")
        entries[role] = [side.get(key, _NO_ROWS) for key in ids or ()]
    return entries["predictions"], entries.get("targets"), ids


def _is_list_of_entries(batch: Any) -> bool:
    """With a loaded ground truth, a target may hold no more than its image's id."""
    if not isinstance(batch, list | tuple):
        return False
    if not batch or is_entry(first := batch[0]):
        return True
    return isinstance(first, Mapping) and "category_id" not in first and not is_box_header(list(map(str, first)))


class _ByImage(dict[Key, Sample]):
    """Rows that were grouped. An image that has none is absent."""


def _listed(batch: Any, role: str, iou_type: str, reading: ReadingOptions) -> Any:
    if _is_list_of_entries(batch) or holds_entries(batch) or (isinstance(batch, Mapping) and not batch):
        return batch
    if holds_tables(batch) and not isinstance(batch, Mapping):  # A table for each image, in the batch's order.
        grouped = _grouped(dict(enumerate(batch)), role, iou_type, reading)
        own = (rows[0].get("image_id") if isinstance(rows, list) and rows else None for rows in batch)
        return [{**grouped.get(position, _NO_ROWS), "image_id": key} for position, key in enumerate(own)]
    return _grouped(batch, role, iou_type, reading)


def _grouped(batch: Any, role: str, iou_type: str, reading: ReadingOptions) -> _ByImage:
    options = {name: reading.get(name) for name in _PASSED_ON} | {"iou_type": iou_type}
    nothing = assemble_ground_truth(Records(Origin(role), Keys.of([]), Keys.of([])))
    records = loading.read_rows(in_memory(batch, role), nothing if role == "predictions" else None, options)
    is_normalised = any(split_box_format(options[name] or "")[1] for name in ("box_format", "detection_box_format"))
    if len(records) and split_box_format(records.box_format)[1] and not is_normalised:
        remedy = advice("for fractions use {box_format=xyxyn}")
        raise InputError(f"{role}: found boxes that are fractions of the image, expected pixels{remedy}")
    images = Keys.of(valid_keys(records.image, records.origin, records.image_field))
    rows = Ragged(*group_rows(images.codes[records.image.codes], len(images.values)))
    columns, shared = _columns(records), _shared(records)
    grouped = _ByImage.fromkeys(records.images.ids if records.images else (), _NO_ROWS)
    for position, key in enumerate(images.values):
        own = rows.row(position)
        grouped[key] = {
            name: list(cells[own]) if name == "masks" else cells[own] for name, cells in columns.items()
        } | shared
    return _ByImage(grouped)


def _columns(records: Records) -> dict[str, Array]:
    shapes, count = valid_shapes(records), len(records)
    labels = valid_keys(records.label, records.origin, records.class_field)
    columns = {name.replace("score", "scores"): values for name, values in records.numbers.items()}
    columns["labels"] = np.array(labels, object if any(isinstance(key, str) for key in labels) else None)[
        records.label.codes
    ]
    if shapes.quads is not None or shapes.boxes is not None:
        columns["boxes"] = shapes.quads if shapes.quads is not None else np.asarray(shapes.boxes)
    if shapes.masks is not None:
        columns["masks"] = np.fromiter(shapes.masks.segmentations(), object, count)
    if shapes.keypoints is not None:
        if len(set(shapes.keypoints.lengths.tolist())) > 1:
            raise InputError(f"{records.origin.source}: keypoints: expected the same number for every row")
        columns["keypoints"] = shapes.keypoints.values.reshape(count, -1)
    return columns


def _shared(records: Records) -> dict[str, Any]:
    names = records.classes and dict(zip(records.classes.ids, records.classes.names, strict=True))
    return {
        "box_format": "xyxy" if has_corners(records.box_format) else "xywh",
        "class_names": names,
    }
