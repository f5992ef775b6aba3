"""Settles what the numbers of YOLO's rows are: a box, a polygon, or a box with keypoints."""

from collections.abc import Iterator

import numpy as np

from detval.data.catalog import PoseFormat
from detval.errors import InputError, plural
from detval.formats.base import Request
from detval.io.origin import Origin
from detval.runtime.arrays import Bools, Floats
from detval.runtime.ragged import Ragged

AND_THE_CONFIDENCE = ", and then the confidence; Ultralytics writes it with save_conf=True"

_COCO_POINTS = 17
_ORIENTED_BOX = 8
_SAMPLED_ROWS = 200
_SIMPLE_SHARE = 0.8  # Of real outlines, at least this many do not cross themselves.


def pose_length(pose: PoseFormat) -> int:
    """How many numbers its box and keypoints are."""
    return 4 + pose.points * (3 if pose.has_visibility else 2)


def pose_format_of_labels(numbers: Ragged, stated: PoseFormat | None, request: Request) -> PoseFormat | None:
    """The keypoints that follow each box, or None if the rows are boxes and polygons."""
    lengths = np.unique(numbers.lengths).tolist()
    if stated and pose_length(stated) in lengths:
        return stated
    if len(lengths) != 1:
        return None
    if stated and pose_length(other := _other_form(stated)) == lengths[0]:
        return other
    count, rest = divmod(lengths[0] - 4, 3)
    if rest or not count:
        return None
    flags = numbers.values.reshape(-1, lengths[0])[:, 6::3]
    are_flags = np.isin(flags, (0, 1, 2)).all() and (flags == 2).any()
    return PoseFormat(count) if lengths[0] % 2 or are_flags or _scores_keypoints(request) else None


def pose_format_of_predictions(numbers: Ragged, origin: Origin, request: Request) -> PoseFormat | None:
    """Likewise for rows that end with a score, and then perhaps with a track id."""
    lengths = numbers.lengths
    if not len(lengths):
        return None
    for pose in _formats_of_truth(request):
        length = pose_length(pose)
        if (lengths - has_track_id(numbers, lengths == length + 2) == length + 1).all():
            return pose
        if (lengths == length).all():
            found = f"a box and {plural(pose.points, 'keypoint')} after the class"
            raise InputError(f"{origin.at(0)}: found {found}, expected them{AND_THE_CONFIDENCE}")
    is_longest = lengths == lengths.max()
    # A score may be 1 too, so it takes a higher number or a shorter row to show that these are ids.
    if numbers.values[numbers.offsets[1:][is_longest] - 1].max() > 1 or not is_longest.all():
        lengths = lengths - has_track_id(numbers, is_longest)
    if (lengths != lengths[0]).any():  # As the outlines of masks are.
        return None
    rows = np.arange(0, len(lengths), len(lengths) // _SAMPLED_ROWS + 1)
    return _unstated_format(numbers.values[numbers.offsets[rows, None] + np.arange(lengths[0])], request)


def has_track_id(numbers: Ragged, has_room: Bools) -> Bools:
    """The rows that have room for a track id, if all of those end in one. Frames without tracks have none."""
    last = numbers.values[numbers.offsets[1:][has_room] - 1]
    return has_room & bool(((last >= 0) & (last == np.round(last))).all())


def _other_form(pose: PoseFormat) -> PoseFormat:
    return pose._replace(has_visibility=not pose.has_visibility)


def _scores_keypoints(request: Request) -> bool:
    return request.needs is not None and request.needs.has_keypoints


def _formats_of_truth(request: Request) -> Iterator[PoseFormat]:
    if request.truth is not None and (pose := request.truth.stated_or_seen_pose_format):
        yield from (pose, _other_form(pose))


def _unstated_format(table: Floats, request: Request) -> PoseFormat | None:
    """For equally long rows that end with a score, where the ground truth has no keypoints to compare them with."""
    length = table.shape[1] - 1
    count, rest = divmod(length - 4, 3)
    if count > 0 and not rest and (_scores_keypoints(request) or count == _COCO_POINTS):
        return PoseFormat(count)
    if length <= _ORIENTED_BOX or not _starts_with_boxes(table):
        return None
    if length % 2:  # A polygon without its score is as long.
        return None if rest or _are_outlines(table) else PoseFormat(count)
    if _are_outlines(table[:, :-1]):
        return None
    return PoseFormat((length - 4) // 2, has_visibility=False) if rest else PoseFormat(count)


def _starts_with_boxes(table: Floats) -> bool:
    """Ultralytics clips its boxes to the image."""
    return bool((np.abs(table[:, :2] - 0.5) + table[:, 2:4] / 2 <= 0.51).all())


def _are_outlines(table: Floats) -> bool:
    """A box and keypoints that are read as a polygon cross themselves."""
    import shapely

    rings = shapely.linearrings(np.nan_to_num(table).reshape(len(table), -1, 2))
    return bool(shapely.is_simple(rings).mean() >= _SIMPLE_SHARE)
