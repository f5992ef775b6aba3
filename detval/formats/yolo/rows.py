"""The shapes and scores in YOLO's label and prediction rows."""

import numpy as np

from detval.data.boxes import as_sizes, enclosing_boxes
from detval.data.catalog import PoseFormat
from detval.data.masks import Masks
from detval.data.records import Records
from detval.data.validation import first
from detval.errors import InputError, plural
from detval.formats.base import Request
from detval.formats.shared.box_layouts import fixed_layout
from detval.formats.yolo.row_layouts import (
    AND_THE_CONFIDENCE,
    has_track_id,
    pose_format_of_predictions,
    pose_length,
)
from detval.runtime.arrays import Bools, Floats, Longs
from detval.runtime.ragged import Ragged, offsets_of


def add_predictions(records: Records, numbers: Ragged, request: Request) -> None:
    """Rows are a shape and a score. A tracker adds an id, which is not scored."""
    pose = pose_format_of_predictions(numbers, records.origin, request)
    lengths = numbers.lengths
    has_room = lengths == pose_length(pose) + 2 if pose else (lengths % 2 == 0) & (lengths > 4)
    if (is_tracked := has_track_id(numbers, has_room)).any():
        request.choices.not_read.append("track ids")
    lengths = lengths - 1 - is_tracked
    if (row := first(is_malformed(lengths, pose))) is not None:
        raise _length_fault(records, row, numbers.lengths[row], pose, AND_THE_CONFIDENCE)
    records.numbers["score"] = scores = numbers.values[numbers.offsets[:-1] + lengths]
    if (scores > 1).any() and (scores == np.round(scores)).all():
        records.warnings.append(
            f"The scores of all {plural(len(scores), 'detection')} are whole numbers, as at "
            f"{records.origin.at(int(scores.argmax()))}. If they are track ids, predict with save_conf=True."
        )
    _add_shapes(records, numbers, lengths, pose, request)


def add_labels(records: Records, numbers: Ragged, pose: PoseFormat | None, request: Request) -> None:
    if (row := first(is_malformed(numbers.lengths, pose))) is not None:
        raise _length_fault(records, row, numbers.lengths[row], pose)
    _add_shapes(records, numbers, numbers.lengths, pose, request)


def is_malformed(lengths: Longs, pose: PoseFormat | None) -> Bools:
    """Whether each of these counts of numbers is no shape."""
    if pose:
        return (lengths != 4) & (lengths != pose_length(pose))
    return (lengths < 4) | (lengths % 2 == 1)


def centred_boxes(numbers: Ragged, lengths: Longs, is_polygon: Bools) -> Floats:
    """Each row's first four numbers, or the box around its polygon."""
    boxes = numbers.values[numbers.offsets[:-1, None] + np.arange(4)]
    if is_polygon.any():
        enclosing = as_sizes(enclosing_boxes(_parts(numbers, 0, lengths * is_polygon))[is_polygon], corners=True)
        enclosing[:, :2] += enclosing[:, 2:] / 2
        boxes[is_polygon] = enclosing
    return boxes


def keypoints_of(numbers: Ragged, is_pose: Bools, pose: PoseFormat) -> Floats:
    """Pose x point x (x, y and perhaps visibility)."""
    values = _parts(numbers, 4, (pose_length(pose) - 4) * is_pose).values
    return values.reshape(int(is_pose.sum()), pose.points, 3 if pose.has_visibility else 2)


def _length_fault(records: Records, row: int, length: int, pose: PoseFormat | None, more: str = "") -> InputError:
    other = f"and {plural(pose.points, 'keypoint')}" if pose else "or a polygon's x and y"
    found = f"{plural(length, 'number')} after the class"
    return InputError(f"{records.origin.at(row)}: found {found}, expected cx, cy, width and height, {other}{more}")


def _add_shapes(records: Records, numbers: Ragged, lengths: Longs, pose: PoseFormat | None, request: Request) -> None:
    """The first `lengths` numbers of each row are `cx cy w h` and any keypoints, or a polygon's x and y."""
    is_longer = lengths > 4
    records.boxes = centred_boxes(numbers, lengths, is_longer & (pose is None))
    records.box_format = fixed_layout(request, "cxcywhn")
    if pose:
        points = keypoints_of(numbers, is_longer, pose)
        if not pose.has_visibility:  # Then a negative coordinate marks a point that is not labelled.
            points = np.dstack([points, (points >= 0).all(axis=2)])
        records.keypoints = Ragged(points.ravel(), offsets_of(3 * pose.points * is_longer))
        request.choices.state("geometry", "poses")
    elif is_longer.any():
        records.masks = Masks.of_polygons(_parts(numbers, 0, lengths * is_longer))
        request.choices.state("geometry", "polygons")
    else:
        request.choices.state("geometry", "boxes")
    request.choices.state("box_format", records.box_format, box_format="cxcywh")


def _parts(numbers: Ragged, start: int, lengths: Longs) -> Ragged:
    """So many numbers of each row, from its position `start`."""
    offsets = offsets_of(lengths)
    starts = np.repeat(numbers.offsets[:-1] + start - offsets[:-1], lengths)
    return Ragged(numbers.values[starts + np.arange(offsets[-1])], offsets)
