"""YOLO's label and prediction rows."""

import numpy as np

from detval.data.boxes import as_sizes, enclosing_boxes
from detval.data.masks import Masks
from detval.data.records import Records
from detval.data.validation import first
from detval.errors import InputError, plural
from detval.formats.base import Request
from detval.io.lines import Lines
from detval.io.readings import Basis, Reading
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged, offsets_of

_COCO_POINTS = 17
_AND_THE_CONFIDENCE = ", and then the confidence; Ultralytics writes it with save_conf=True"


def _first_four(lines: Lines) -> Floats:
    return lines.numbers.values[lines.numbers.offsets[:-1, None] + np.arange(4)]


def _settle_keypoints(lines: Lines, stated: int, request: Request) -> int:
    """How many keypoints follow each box, or 0 if the rows are boxes and polygons.

    `stated` is the count of a data.yaml, or of the ground truth.
    """
    lengths = np.unique(lines.numbers.lengths) - request.is_detections
    length = int(lengths[0]) if len(lengths) == 1 else 0
    if stated and request.is_detections and length + 1 in (4 + 2 * stated, 4 + 3 * stated):
        found = f"a box and {plural(stated, 'keypoint')} after the class"
        raise InputError(f"{lines.origin.at(0)}: found {found}, expected them{_AND_THE_CONFIDENCE}")
    readings = []
    if stated and length in (4 + 2 * stated, 4 + 3 * stated):
        readings.append(Reading("poses", stated, basis=Basis.STATED))
    elif length > 4 and (length - 4) % 3 == 0 and _may_be_poses(lines, length, request):
        readings.append(Reading("poses", (length - 4) // 3, basis=Basis.STATED))
    readings.append(Reading("boxes" if (lengths <= 4).all() else "polygons", 0, basis=Basis.DEFAULT))
    return request.choices.settle("geometry", readings)


def _may_be_poses(lines: Lines, length: int, request: Request) -> bool:
    """For rows that are all as long as a box with keypoints of x, y and visibility."""
    if request.needs is not None and request.needs.has_keypoints:
        return True
    if request.is_detections:  # A polygon without its score is as long as a pose with one.
        return length == 4 + 3 * _COCO_POINTS
    flags = lines.numbers.values.reshape(-1, length)[:, 6::3]
    return length % 2 == 1 or bool(np.isin(flags, (0, 1, 2)).all() and (flags == 2).any())


def add_shapes(records: Records, lines: Lines, stated_keypoints: int, request: Request) -> None:
    """Rows are `cx cy w h`, then any keypoints; or a polygon's x and y. Predictions end with their score."""
    values, offsets = lines.numbers
    has_scores = request.is_detections
    lengths = lines.numbers.lengths - has_scores
    keypoint_count = _settle_keypoints(lines, stated_keypoints, request)
    is_pose = keypoint_count > 0
    is_box = (lengths == 4) | is_pose
    if (row := first(~is_box & ((lengths < 6) | (lengths % 2 == 1)))) is not None:
        expected = "cx, cy, width and height, or a polygon's x and y"
        if has_scores:
            expected += _AND_THE_CONFIDENCE
        found = plural(lengths[row] + has_scores, "number")
        raise InputError(f"{records.origin.at(row)}: found {found} after the class, expected {expected}")
    records.boxes, records.box_format = _first_four(lines), "cxcywhn"
    if has_scores:
        records.numbers["score"] = scores = values[offsets[1:] - 1]
        if (scores > 1).any() and (scores == np.round(scores)).all():
            records.warnings.append(
                f"The scores of all {plural(len(scores), 'detection')} are whole numbers, as at "
                f"{records.origin.at(int(scores.argmax()))}. If they are track ids, predict with save_conf=True."
            )
    if is_pose and len(records):
        points = _parts(lines.numbers, is_box, 4, has_scores).values.reshape(len(records), keypoint_count, -1)
        if points.shape[2] == 2:  # Without flags, a negative coordinate marks a point that is not labelled.
            points = np.dstack([points, (points >= 0).all(axis=2)])
        records.keypoints = Ragged.of_table(points.reshape(len(records), -1))
    elif not is_box.all():
        polygons = _parts(lines.numbers, ~is_box, 0, has_scores)
        enclosing = as_sizes(enclosing_boxes(polygons)[~is_box], corners=True)
        enclosing[:, :2] += enclosing[:, 2:] / 2
        records.masks, records.boxes[~is_box] = Masks.of_polygons(polygons), enclosing


def _parts(numbers: Ragged, is_wanted: Bools, skip_first: int, skip_last: int) -> Ragged:
    """The wanted rows without their first and last few numbers; the other rows are left empty."""
    lengths = (numbers.lengths - skip_first - skip_last) * is_wanted
    offsets = offsets_of(lengths)
    starts = np.repeat(numbers.offsets[:-1] + skip_first - offsets[:-1], lengths)
    return Ragged(numbers.values[starts + np.arange(offsets[-1])], offsets)
