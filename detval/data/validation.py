"""The checks that every format's rows pass through, and the shapes that come out of them."""

import math

import numpy as np

from detval.data.boxes import FIELD_NAMES, has_corners, split_box_format, standard_boxes, turned_corners
from detval.data.records import Records
from detval.data.shapes import Shapes
from detval.errors import InputError, plural, quote
from detval.io.keys import Key, Keys, as_key
from detval.io.origin import Origin
from detval.runtime.arrays import Bools, Floats, Floats2D
from detval.runtime.interface import advice
from detval.runtime.jit import kernel
from detval.runtime.ragged import Ragged

MAX_ROWS = 2**31 - 1
MAX_COORDINATE = 1e100  # Areas of such boxes are still finite.
_FAR_OUTSIDE = 4.0  # Normalised boxes that are not clipped may be a few times the size of their image.


def first(mask: Bools) -> int | None:
    """The position of the first True, or None."""
    return int(mask.argmax()) if mask.any() else None


def valid_keys(keys: Keys, origin: Origin, field: str) -> list[Key]:
    """A column's distinct values as ints and strs."""
    if set(map(type, keys.values)) <= {int}:
        return keys.values
    values = [as_key(value) for value in keys.values]
    for code, value in enumerate(values):
        if value is None or value == "":
            found = "nothing" if keys.values[code] in (None, "") else quote(keys.values[code])
            raise origin.fault(keys.first_row(code), field, found, "a whole number or a name")
    return values  # type: ignore[return-value]


def valid_scores(records: Records) -> Floats:
    scores = records.numbers.get("score")
    if scores is None:
        if len(records):
            raise records.origin.fault(0, "score", "nothing", "a confidence by which to rank the detection")
        return np.empty(0)
    if (row := first(~np.isfinite(scores))) is not None:
        found = "NaN or nothing" if np.isnan(scores[row]) else quote(scores[row])
        raise records.origin.fault(row, "score", found, "a finite number")
    return scores


def valid_areas(records: Records) -> Floats | None:
    areas = records.numbers.get("area")
    if areas is not None and (row := first((areas < 0) | np.isinf(areas))) is not None:
        raise records.origin.fault(row, "area", quote(areas[row]), "a finite number that is not negative")
    return areas


def valid_shapes(records: Records) -> Shapes:
    """The rows' geometry, with boxes checked. Masks and keypoints are checked by the runs that use them."""
    if len(records) > MAX_ROWS:
        raise InputError(f"{records.origin.source}: found {plural(len(records), 'row')}, the limit is {MAX_ROWS:,}")
    boxes, corners = records.boxes, has_corners(records.box_format)
    if boxes is not None:
        optional = any(form is not None for form in (records.oriented, records.masks, records.keypoints))
        if (row := _first_bad_box(boxes, corners, optional)) >= 0:
            raise _box_fault(records, boxes[row].tolist(), row)
        if split_box_format(records.box_format)[1]:
            _require_fractions(boxes, records.origin)
        boxes = standard_boxes(boxes, records.box_format)
    angle_format = records.angle_format or "radians-cw"
    quads = None if records.oriented is None else _valid_quads(records.oriented, angle_format, records.origin)
    return Shapes(boxes, corners, quads, records.masks, records.keypoints, records.only_for)


def _require_fractions(boxes: Floats, origin: Origin) -> None:
    """One file in pixels among many would hardly show in the metrics."""
    if (row := first(np.abs(boxes).max(axis=1, initial=0) > _FAR_OUTSIDE)) is not None:
        raise origin.fault(row, "box", quote(boxes[row]), "fractions of the image's size, from 0 to 1")


@kernel
def _first_bad_box(boxes: Floats2D, corners: bool, optional: bool) -> int:
    """The first box that is not finite or has a negative size, or -1. If `optional`, four NaNs are no box."""
    for row in range(len(boxes)):
        x, y, third, fourth = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        finite = abs(x) + abs(y) + abs(third) + abs(fourth) <= MAX_COORDINATE
        if finite & (third >= (x if corners else 0.0)) & (fourth >= (y if corners else 0.0)):
            continue
        if not (optional and x != x and y != y and third != third and fourth != fourth):
            return row
    return -1


def _box_fault(records: Records, box: list[float], row: int) -> InputError:
    if all(map(math.isnan, box)):
        return records.origin.fault(row, "bbox", "NaN or nothing", "four finite numbers")
    if not sum(map(abs, box)) <= MAX_COORDINATE:
        return records.origin.fault(row, "bbox", quote(box), f"four finite numbers, below {MAX_COORDINATE:g}")
    names = FIELD_NAMES[split_box_format(records.box_format)[0]]
    if has_corners(records.box_format):
        axis = 0 if box[2] < box[0] else 1
        found = f"{names[axis]} {box[axis]:g} above {names[axis + 2]} {box[axis + 2]:g}, a negative size"
        return records.origin.fault(row, "bbox", found, f"{names[axis]} <= {names[axis + 2]}")
    found = f"a negative {names[2 if box[2] < 0 else 3]} in {quote(box)}"
    return records.origin.fault(row, "bbox", found, f"{', '.join(names)} with sizes of 0 or more")


def _valid_quads(oriented: Ragged, angle_format: str, origin: Origin) -> Floats:
    lengths = oriented.lengths
    if (row := first((lengths != 0) & (lengths != 5) & (lengths != 8))) is not None:
        expected = "8 for four corners, or 5 for centre, size and angle"
        raise origin.fault(row, "obb", plural(lengths[row], "number"), expected)
    if (position := first(~(np.abs(oriented.values) <= MAX_COORDINATE))) is not None:
        row = oriented.row_of(position)
        raise origin.fault(row, "obb", quote(oriented.row(row)), "finite numbers")
    quads = np.full((len(lengths), 8), np.nan)
    for length in (5, 8):
        rows = np.flatnonzero(lengths == length)
        if len(rows) == len(lengths):
            table = oriented.values.reshape(-1, length)
            return table if length == 8 else _valid_turned(table, angle_format, origin)
        table = oriented.take(rows).values.reshape(-1, length)
        quads[rows] = table if length == 8 else _valid_turned(table, angle_format, origin.take(rows))
    return quads


def _valid_turned(boxes: Floats, angle_format: str, origin: Origin) -> Floats:
    if (row := first((boxes[:, 2] < 0) | (boxes[:, 3] < 0))) is not None:
        raise origin.fault(row, "obb", f"a negative size in {quote(boxes[row])}", "sizes of 0 or more")
    if angle_format.startswith("radians") and (row := first(np.abs(boxes[:, 4]) > 4 * np.pi)) is not None:
        expected = "radians" + advice("for degrees use {angle_format=degrees-cw}", "{angle_format=degrees-ccw}")
        raise origin.fault(row, "obb", f"the angle {boxes[row, 4]:g}", expected)
    return turned_corners(boxes, angle_format)
