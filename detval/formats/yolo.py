"""YOLO's label and prediction rows."""

import numpy as np

from detval.data.boxes import as_sizes, enclosing_boxes
from detval.data.masks import Masks
from detval.data.records import Records
from detval.data.validation import first
from detval.errors import InputError, plural, quote
from detval.io.lines import Lines
from detval.io.values import are_fractions
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged, offsets_of

_COCO_POINTS = 17
_FAR_OUTSIDE = 4.0  # Boxes that are not clipped may be a few times the size of their image.


def has_fractions(lines: Lines) -> bool:
    """Whether the lines' first four numbers are normalised. Later ones may be visibility flags."""
    return not len(lines.head) or are_fractions(_first_four(lines))


def _first_four(lines: Lines) -> Floats:
    return lines.numbers.values[lines.numbers.offsets[:-1, None] + np.arange(4)]


def count_keypoints(lines: Lines, has_scores: bool, are_expected: bool = False) -> int:
    """How many keypoints of x, y and visibility follow each box, judging by the rows alone. 0 for none."""
    lengths = np.unique(lines.numbers.lengths) - has_scores
    if len(lengths) != 1 or (lengths[0] - 4) % 3:
        return 0
    count = int(lengths[0] - 4) // 3
    if has_scores:  # A polygon without its score is as long as a pose with one.
        return count if are_expected or count == _COCO_POINTS else 0
    flags = lines.numbers.values.reshape(-1, lengths[0])[:, 6::3]
    return count if are_expected or lengths[0] % 2 or (np.isin(flags, (0, 1, 2)).all() and (flags == 2).any()) else 0


def add_shapes(records: Records, lines: Lines, has_scores: bool, keypoint_count: int) -> None:
    """Rows are `cx cy w h`, then any keypoints; or a polygon's x and y. Predictions end with their score."""
    values, offsets = lines.numbers
    lengths = lines.numbers.lengths - has_scores
    is_pose = keypoint_count > 0 and any((lengths == 4 + each * keypoint_count).all() for each in (2, 3))
    is_box = (lengths == 4) | is_pose
    if (row := first(~is_box & ((lengths < 6) | (lengths % 2 == 1)))) is not None:
        expected = "cx, cy, width and height, or a polygon's x and y"
        if has_scores:
            expected += ", and then the confidence; Ultralytics writes it with save_conf=True"
        found = plural(lengths[row] + has_scores, "number")
        raise InputError(f"{records.origin.at(row)}: found {found} after the class, expected {expected}")
    records.boxes, records.box_format = _first_four(lines), "cxcywhn"
    _check_fractions(records, records.boxes)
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


def _check_fractions(records: Records, boxes: Floats) -> None:
    """One file in pixels among many would hardly show in the metrics."""
    if (row := first(np.abs(boxes).max(axis=1) > _FAR_OUTSIDE)) is not None:
        raise records.origin.fault(row, "box", quote(boxes[row]), "fractions of the image's size, from 0 to 1")


def _parts(numbers: Ragged, is_wanted: Bools, skip_first: int, skip_last: int) -> Ragged:
    """The wanted rows without their first and last few numbers; the other rows are left empty."""
    lengths = (numbers.lengths - skip_first - skip_last) * is_wanted
    offsets = offsets_of(lengths)
    starts = np.repeat(numbers.offsets[:-1] + skip_first - offsets[:-1], lengths)
    return Ragged(numbers.values[starts + np.arange(offsets[-1])], offsets)
