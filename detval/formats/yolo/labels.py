"""From label rows to ground truth, with the images that Ultralytics' loader would skip as corrupt."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from detval.data.catalog import PoseFormat
from detval.data.records import Records
from detval.formats.base import Request
from detval.formats.yolo.row_layouts import pose_format_of_labels, pose_length
from detval.formats.yolo.rows import add_labels, centred_boxes, is_malformed, keypoints_of
from detval.io.keys import Key
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged

_TOLERANCE = 0.01  # By so much a fraction may lie outside the image.
_SHORTEST_SIDE = 10
_NOT_LOADED = (".gif", ".jfif", ".ppm", ".pgm")
_NEED_PLUGINS = (".heic", ".heif", ".avif", ".dng")  # Ultralytics may read these where Pillow alone cannot.


def with_labels(records: Records, numbers: Ragged, stated: PoseFormat | None, request: Request) -> Records:
    """`records` have each row's image and class, and the images' sizes. `numbers` are the rest of each row."""
    pose = pose_format_of_labels(numbers, stated, request)
    corrupt = dict(_corrupt_pictures(records))
    for reason, is_faulty in _faults(records, numbers, pose, request):
        for row in np.flatnonzero(is_faulty).tolist():
            corrupt.setdefault(records.image.values[records.image.codes[row]], f"{records.origin.at(row)} {reason}")
    is_skipped = np.array([key in corrupt for key in records.image.values], np.bool_)[records.image.codes]
    if is_skipped.all():  # Ultralytics has no number for such data, so it is read like any other.
        corrupt = {}
    elif corrupt and request.choices.options.get("skips_corrupt_images"):  # Validation must not refuse these rows.
        rows = np.flatnonzero(~is_skipped).astype(np.int32)
        records, numbers = records.take(rows), numbers.take(rows)
    add_labels(records, numbers, pose, request)
    records.numbers["repeated"] = _repeats(records, numbers)
    records.pose_format, records.corrupt_images = pose or stated, corrupt
    return records


def _repeats(records: Records, numbers: Ragged) -> Floats:
    """1 for each row that equals an earlier one of its image. Ultralytics compares them in float32."""
    with np.errstate(over="ignore"):
        content, offsets = numbers.values.astype(np.float32).tobytes(), (4 * numbers.offsets).tolist()
    labels = [records.label.values[code] for code in records.label.codes.tolist()]
    rows = zip(records.image.codes.tolist(), labels, (content[a:b] for a, b in pairwise(offsets)), strict=True)
    firsts: dict[tuple[int, Key, bytes], int] = {}
    return np.array([firsts.setdefault(own, row) != row for row, own in enumerate(rows)], np.float64)


def _corrupt_pictures(records: Records) -> Iterator[tuple[Key, str]]:
    if (images := records.images) is None or np.isnan(images.sizes).all():
        return
    for key, name, side in zip(images.ids, images.file_names, images.sizes.min(axis=1).tolist(), strict=True):
        if side < _SHORTEST_SIDE:
            yield key, f"{name or key} has a side under {_SHORTEST_SIDE} pixels"
        elif name and name.lower().endswith(_NOT_LOADED):
            yield key, f"{name} is in a format that it does not load"
        elif name and math.isnan(side) and not name.lower().endswith(_NEED_PLUGINS):
            yield key, f"{name} is not a readable image"


def _faults(records: Records, numbers: Ragged, pose: PoseFormat | None, request: Request) -> list[tuple[str, Bools]]:
    """Each reason to reject a row, with the rows that it holds for."""
    lengths = numbers.lengths
    has_wrong_length = is_malformed(lengths, pose)
    boxes = centred_boxes(numbers, lengths, (lengths > 4) & ~has_wrong_length & (pose is None))
    is_negative = boxes[:, :2].min(axis=1, initial=0) < -_TOLERANCE
    is_negative |= boxes[:, 2:].min(axis=1, initial=0) < 0
    is_beyond = boxes.max(axis=1, initial=0) > 1 + _TOLERANCE
    if pose and request.needs is not None and request.needs.has_keypoints:
        has_wrong_length = lengths != pose_length(pose)
    if pose:
        is_pose = lengths == pose_length(pose)
        points = keypoints_of(numbers, is_pose, pose)
        is_negative[is_pose] |= (points < -_TOLERANCE).any(axis=(1, 2))
        is_beyond[is_pose] = (points[:, :, :2] > 1 + _TOLERANCE).any(axis=(1, 2))
    known = records.classes.position if records.classes else None
    is_unknown = [known is not None and key not in known for key in records.label.values]
    return [
        ("has too many or too few numbers", has_wrong_length),
        ("has a coordinate above 1", is_beyond),
        ("has a negative number", is_negative),
        ("has a class that is not listed", np.array(is_unknown, np.bool_)[records.label.codes]),
    ]
