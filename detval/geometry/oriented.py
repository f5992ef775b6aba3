"""The `obb` geometry: convex quadrilaterals are clipped in a kernel, and the others go through shapely."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.data.boxes import rectangles
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import ABSENT, POLYGONS
from detval.data.validation import first
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, stated_or
from detval.geometry.outlines import polygon_boxes
from detval.geometry.overlap import overlap_ratio
from detval.runtime.arrays import Bools, Floats, Floats2D, Floats3D
from detval.runtime.interface import advice
from detval.runtime.jit import kernel, step

_MOST_VERTICES = 32  # Eight in theory. Rounding can add more, but at most half as many again with each clip.


class _Quads(NamedTuple):
    corners: Floats2D  # N x 8
    signed_area: Floats
    is_convex: Bools


@dataclass
class _OrientedOverlaps:
    objects: _Quads
    detections: _Quads

    def __call__(self, candidates: Candidates) -> Floats:
        overlaps = np.empty(len(candidates.object))
        _convex_overlaps(self.detections, self.objects, candidates, np.empty((2, _MOST_VERTICES, 2)), overlaps)
        odd = ~(self.detections.is_convex[candidates.detection] & self.objects.is_convex[candidates.object])
        if odd.any():
            from detval.geometry.polygons import polygon_overlaps, quad_polygons

            found = quad_polygons(self.detections.corners[candidates.detection[odd]])
            drawn = quad_polygons(self.objects.corners[candidates.object[odd]])
            overlaps[odd] = polygon_overlaps(found, drawn, candidates.is_region[odd], candidates.floor)
        return overlaps


def oriented_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    if rules.probiou:
        from detval.geometry.probiou import probiou_geometry

        return probiou_geometry(truth, detections)
    (objects, object_extents), (found, found_extents) = _measured(truth), _measured(detections)
    return Geometry(object_extents, found_extents, _OrientedOverlaps(objects, found))


def _measured(side: GroundTruth | Detections) -> tuple[_Quads, Extents]:
    quads = _Quads(corners_of(side), np.empty(len(side)), np.empty(len(side), np.bool_))
    boxes = np.empty((len(side), 4))
    _measure(quads, boxes)
    area = np.abs(quads.signed_area)
    if not quads.is_convex.all():
        from detval.geometry.polygons import quad_areas

        area[~quads.is_convex] = quad_areas(quads.corners[~quads.is_convex])
    return quads, Extents(boxes, True, stated_or(side.area, area), area)


def corners_of(side: GroundTruth | Detections) -> Floats:
    """Each row's oriented box, or else its polygon of four points, or else its upright box."""
    shapes = side.shapes
    if shapes.quads is not None and not np.isnan(shapes.quads[:, 0]).any():
        return shapes.quads
    quads = np.full((len(side), 8), np.nan) if shapes.quads is None else shapes.quads.copy()
    has_mask = np.zeros(len(side), np.bool_)
    if (masks := shapes.masks) is not None:
        polygon_boxes(masks, side.origin)
        rings = np.diff(masks.parts)
        has_mask = (masks.kind != ABSENT) & ((masks.kind != POLYGONS) | (rings > 0))
        rows = np.flatnonzero((masks.kind == POLYGONS) & (rings == 1) & np.isnan(quads[:, 0]))
        points, offsets = masks.numbers
        start, stop = offsets[masks.parts[rows]], offsets[masks.parts[rows] + 1]
        is_closed = (points[start] == points[stop - 2]) & (points[start + 1] == points[stop - 1])
        fits = (stop - start == 8) | ((stop - start == 10) & is_closed)
        quads[rows[fits]] = points[start[fits, None] + np.arange(8)]
    if shapes.boxes is not None:
        upright = np.isnan(quads[:, 0]) & ~has_mask
        quads[upright] = rectangles(shapes.boxes[upright], shapes.corners)
    if (row := first(np.isnan(quads[:, 0]))) is not None:
        found = "a segmentation that is not four points" if has_mask[row] else "nothing"
        raise side.origin.fault(row, "obb", found, "an oriented box" + advice("{iou_type=polygon} scores any polygon"))
    return quads


@kernel
def _measure(quads: _Quads, boxes: Floats2D) -> None:
    corners = quads.corners
    for row in range(len(corners)):
        turns_left = turns_right = False
        for at in range(0, 8, 2):
            turn = _side(corners, row, at, corners[row, (at + 4) % 8], corners[row, (at + 5) % 8])
            turns_left, turns_right = turns_left | (turn > 0), turns_right | (turn < 0)
        quads.is_convex[row] = not (turns_left and turns_right)
        quads.signed_area[row] = (  # Half the cross product of the diagonals, which no distant origin blurs.
            (corners[row, 4] - corners[row, 0]) * (corners[row, 7] - corners[row, 3])
            - (corners[row, 5] - corners[row, 1]) * (corners[row, 6] - corners[row, 2])
        ) / 2
        for axis in range(2):
            low = high = corners[row, axis]
            for at in range(axis + 2, 8, 2):
                low, high = min(low, corners[row, at]), max(high, corners[row, at])
            boxes[row, axis], boxes[row, axis + 2] = low, high


@step
def _side(corners: Floats2D, row: int, at: int, x: float, y: float) -> float:
    """Its sign says on which side of the edge from corners[row, at] a point lies."""
    start_x, start_y = corners[row, at], corners[row, at + 1]
    along_x, along_y = corners[row, (at + 2) & 7] - start_x, corners[row, (at + 3) & 7] - start_y
    return along_x * (y - start_y) - along_y * (x - start_x)


@kernel
def _convex_overlaps(detections: _Quads, objects: _Quads, candidates: Candidates, rings: Floats3D, out: Floats) -> None:
    for pair in range(len(out)):
        detection, row, is_region = candidates.detection[pair], candidates.object[pair], candidates.is_region[pair]
        found_area, drawn_area = abs(detections.signed_area[detection]), abs(objects.signed_area[row])
        most = min(found_area, drawn_area)
        out[pair] = 0.0
        if most > 0 and overlap_ratio(most, found_area, drawn_area, is_region) >= candidates.floor:
            shared, is_inside = _clipped_area(detections, detection, objects, row, rings)
            out[pair] = overlap_ratio(most if is_inside else min(shared, most), found_area, drawn_area, is_region)


@step
def _clipped_area(detections: _Quads, detection: int, objects: _Quads, row: int, rings: Floats3D) -> tuple[float, bool]:
    """The area of a detection that is left by clipping it to each edge of an object, and whether that is all of it."""
    corners, inward = objects.corners, 1.0 if objects.signed_area[row] > 0 else -1.0
    origin_x, origin_y = corners[row, 0], corners[row, 1]  # New vertices are rounded near the shapes, not far away.
    for corner in range(4):
        rings[0, corner, 0] = detections.corners[detection, 2 * corner] - origin_x
        rings[0, corner, 1] = detections.corners[detection, 2 * corner + 1] - origin_y
    count, is_inside = 4, True
    for edge in range(4):
        x, y = corners[row, 2 * edge] - origin_x, corners[row, 2 * edge + 1] - origin_y
        end_x, end_y = corners[row, (2 * edge + 2) & 7] - origin_x, corners[row, (2 * edge + 3) & 7] - origin_y
        count, is_whole = _clip(rings, edge & 1, count, x, y, (end_x - x) * inward, (end_y - y) * inward)
        is_inside &= is_whole
        if count < 3:
            return 0.0, False
    doubled = 0.0
    for vertex in range(count):
        before = vertex - 1 if vertex else count - 1
        doubled += rings[0, before, 0] * rings[0, vertex, 1] - rings[0, before, 1] * rings[0, vertex, 0]
    return abs(doubled) / 2, is_inside


@step
def _clip(
    rings: Floats3D, source: int, count: int, x: float, y: float, along_x: float, along_y: float
) -> tuple[int, bool]:
    """Copy the part of one ring that is left of a line into the other. Returns its size, and whether none was cut."""
    kept, is_whole = 0, True
    last_x, last_y = rings[source, count - 1, 0], rings[source, count - 1, 1]
    last_side = along_x * (last_y - y) - along_y * (last_x - x)
    for vertex in range(count):
        this_x, this_y = rings[source, vertex, 0], rings[source, vertex, 1]
        side = along_x * (this_y - y) - along_y * (this_x - x)
        share = last_side / (last_side - side)
        rings[1 - source, kept, 0] = last_x + share * (this_x - last_x)
        rings[1 - source, kept, 1] = last_y + share * (this_y - last_y)
        kept += (side < 0) != (last_side < 0)
        rings[1 - source, kept, 0], rings[1 - source, kept, 1] = this_x, this_y
        kept += side >= 0
        is_whole &= side >= 0
        last_x, last_y, last_side = this_x, this_y, side
    return kept, is_whole
