"""Objects and detections as SVG paths, in the data's coordinates and in the geometry that was scored."""

from typing import NamedTuple

import numpy as np

from detval.data.boxes import as_corners, rectangles
from detval.data.catalog import Limbs
from detval.data.dataset import Detections, GroundTruth
from detval.geometry.base import Extents
from detval.geometry.iou_types import IouType
from detval.runtime.arrays import Array, Floats

_PERSON: Limbs = (
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
)  # fmt: skip
_PERSON_POINTS = 17
_FARTHEST = 1e7  # Wild coordinates must not fill a page with digits.
_MOST_RINGS, _MOST_CORNERS = 8, 100


class Outline(NamedTuple):
    path: str
    dots: str = ""  # Keypoints, as lines of no length whose round ends make dots.


def corner_boxes(extents: Extents, rows: Array) -> Floats:
    return np.clip(np.nan_to_num(as_corners(extents.boxes[rows], extents.corners)), -_FARTHEST, _FARTHEST)


def outlines_of(
    side: GroundTruth | Detections, rows: Array, boxes: Floats, needs: IouType, truth: GroundTruth
) -> list[Outline]:
    """`rows` rise, and `boxes` are their corners."""
    sizes = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1, initial=0), 1e-4)
    decimals = (
        np.maximum(2 - np.floor(np.log10(sizes)), 0).astype(np.int64).tolist()
    )  # A hundredth of its size or less.
    rings: list[list[Floats]] = [[ring] for ring in rectangles(boxes, True)]
    if needs.forms[:1] == ("quads",):
        from detval.geometry.oriented import corners_of

        rings = [[ring] for ring in corners_of(side.take(rows))]
    elif needs.forms[:1] == ("masks",):
        rings = [own or box for own, box in zip(_region_rings(side.take(rows), sizes / 100), rings, strict=True)]
    closed = [Outline("".join(f"{_line(ring, d)}Z" for ring in own)) for own, d in zip(rings, decimals, strict=True)]
    if not needs.has_keypoints:
        return closed
    poses = [_pose(side, row, truth, places) for row, places in zip(rows.tolist(), decimals, strict=True)]
    return [pose if pose.dots else box for pose, box in zip(poses, closed, strict=True)]


def _line(points: Floats, decimals: int) -> str:
    numbers = np.clip(points, -_FARTHEST, _FARTHEST).ravel().tolist()
    return "M" + " ".join(f"{number:.{decimals}f}" for number in numbers)


def _pose(side: GroundTruth | Detections, row: int, truth: GroundTruth, decimals: int) -> Outline:
    if side.shapes.keypoints is None:
        return Outline("")
    points = side.shapes.keypoints.row(row).reshape(-1, 3)
    # A detection's third number is a confidence, and all its points are scored.
    is_shown = (points[:, 2] > 0) | (side is not truth)
    words = {i + 1: _line(points[i, :2], decimals)[1:] for i in np.flatnonzero(is_shown).tolist()}
    usual = _PERSON if len(points) == _PERSON_POINTS else ()
    limbs = truth.skeletons.get(side.classes.ids[side.label[row]], usual)
    return Outline(
        "".join(f"M{words[start]} {words[end]}" for start, end in limbs if start in words and end in words),
        "".join(f"M{point}h0" for point in words.values()),
    )


def _region_rings(side: GroundTruth | Detections, tolerances: Floats) -> list[list[Floats]]:
    """The longest outlines of each mask, without detail that a picture is too small to show."""
    import shapely

    from detval.geometry.polygons import regions_of

    outlines = []
    for region in shapely.simplify(regions_of(side, 1), tolerances, preserve_topology=False):
        rings = sorted(shapely.get_rings(shapely.get_parts(region)), key=lambda ring: -ring.length)[:_MOST_RINGS]
        corners = [shapely.get_coordinates(ring)[:-1] for ring in rings]
        outlines.append([own[:: len(own) // _MOST_CORNERS + 1] for own in corners])
    return outlines
