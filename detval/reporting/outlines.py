"""Objects and detections as SVG paths, in the data's coordinates and in the geometry that was scored."""

from typing import NamedTuple, cast

import numpy as np

from detval.data.boxes import as_corners, rectangles
from detval.data.catalog import Limbs
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import POLYGONS, Masks
from detval.errors import import_extra
from detval.geometry.base import Extents
from detval.geometry.iou_types import IouType
from detval.geometry.masks import MaskSet, mask_sizes
from detval.runtime.arrays import Array, Floats, Longs

_PERSON: Limbs = (
    (16, 14), (14, 12), (17, 15), (15, 13), (12, 13), (6, 12), (7, 13), (6, 7), (6, 8), (7, 9),
    (8, 10), (9, 11), (2, 3), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 7),
)  # fmt: skip
_PERSON_POINTS = 17
_FARTHEST = 1e7  # Wild coordinates must not fill a page with digits.
_DETAIL = 80  # An outline is true to its size divided by this.
_MOST_RINGS, _MOST_CORNERS, _MOST_LIMBS = 8, 100, 500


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
    # Corners are written to a hundredth of the shape's size, or finer.
    decimals = np.maximum(2 - np.floor(np.log10(sizes)), 0).astype(np.int64).tolist()
    rings: list[list[Floats]] = [[] for _ in rows]
    for form in needs.forms:  # A row is drawn in the first form that it has, and otherwise as its box.
        lacking = [place for place, own in enumerate(rings) if not own]
        if lacking and form in _RINGS and getattr(side.shapes, form) is not None:
            for place, own in zip(lacking, _RINGS[form](side.take(rows[lacking]), boxes[lacking]), strict=True):
                rings[place] = own
    rings = [own or [box] for own, box in zip(rings, rectangles(boxes, True), strict=True)]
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
    limbs = truth.skeletons.get(side.classes.ids[side.label[row]], usual)[:_MOST_LIMBS]
    return Outline(
        "".join(f"M{words[start]} {words[end]}" for start, end in limbs if start in words and end in words),
        "".join(f"M{point}h0" for point in words.values()),
    )


def _quad_rings(side: GroundTruth | Detections, boxes: Floats) -> list[list[Floats]]:
    return [[] if np.isnan(quad).any() else [quad] for quad in cast(Floats, side.shapes.quads)]


def _mask_rings(side: GroundTruth | Detections, boxes: Floats) -> list[list[Floats]]:
    """The longest outlines of each mask, without detail that a picture is too small to show."""
    masks = cast(Masks, side.shapes.masks)
    rings = [
        [ring.reshape(-1, 2) for ring in masks.polygons(row)] if kind == POLYGONS else []
        for row, kind in enumerate(masks.kind)
    ]
    if len(rows := np.flatnonzero(masks.kind > POLYGONS)):
        image = side.image[rows]
        chosen, origin = masks.take(rows), side.origin.take(rows)
        pixels = MaskSet(chosen, image, mask_sizes(side.images, (chosen, image)), side.images, origin)
        every = np.arange(len(rows), dtype=np.int32)
        pixels.measure(every, 1)
        runs, heights = pixels.expand(every), pixels.canvas.sizes[pixels.canvas.image, 1]
        for place, row in enumerate(rows.tolist()):
            rings[row] = _contours(runs.bounds[runs.starts[place] : runs.stops[place]], int(heights[place]), boxes[row])
    return [_simplified(own, (box[2:] - box[:2]).max() / _DETAIL) for own, box in zip(rings, boxes, strict=True)]


def _contours(bounds: Longs, height: int, box: Floats) -> list[Floats]:
    """Of a mask whose runs start and stop at `bounds`, from a grid of its pixels. Uniting them all would be slow."""
    if not len(bounds):
        return []
    spans = zip(np.floor(box[:2]), np.ceil(box[2:]), strict=True)
    x, y = (np.unique(np.linspace(low, max(high - 1, low), _DETAIL).astype(np.int64)) for low, high in spans)
    is_set = np.pad(bounds.searchsorted(x[:, None] * height + y, side="right").T % 2, 1)
    x, y = (np.r_[axis[0] - 1, axis, axis[-1] + 1] + 0.5 for axis in (x, y))
    tracer = import_extra("contourpy", "plot").contour_generator(x, y, is_set, line_type="Separate")
    return cast(list[Floats], tracer.lines(0.5))


def _simplified(rings: list[Floats], tolerance: float) -> list[Floats]:
    import shapely

    longest = sorted((ring for ring in rings if len(ring) > 2), key=len, reverse=True)[:_MOST_RINGS]
    lines = shapely.simplify([shapely.LineString(ring) for ring in longest], tolerance, preserve_topology=False)
    corners = map(shapely.get_coordinates, lines)
    return [own[:: len(own) // _MOST_CORNERS + 1] for own in corners]


_RINGS = {"quads": _quad_rings, "masks": _mask_rings}
