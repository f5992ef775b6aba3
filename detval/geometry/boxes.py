"""The `bbox` geometry. A row without a box gets the one around its other shape."""

from dataclasses import dataclass

import numpy as np

from detval.data.boxes import as_corners, as_sizes, enclosing_boxes
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import PACKED, RUNS
from detval.data.validation import first
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, stated_or
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged

_NETWORK_SIZE = 640  # Ultralytics' epsilon assumes pixels, so fractions are scaled to its default input size.


def box_extents(side: GroundTruth | Detections, threads: int) -> Extents:
    shapes = side.shapes
    has_others = any(form is not None for form in (shapes.quads, shapes.masks, shapes.keypoints))
    if shapes.boxes is not None and not (has_others and np.isnan(shapes.boxes[:, 0]).any()):
        return Extents(shapes.boxes, shapes.corners, side.area)
    boxes = np.full((len(side), 4), np.nan) if shapes.boxes is None else shapes.boxes.copy()
    area = np.full(len(side), np.nan) if side.area is None else side.area.copy()

    def fill(enclosing: Floats) -> None:
        rows = np.isnan(boxes[:, 0])
        boxes[rows] = enclosing[rows] if shapes.corners else as_sizes(enclosing[rows], True)

    if shapes.quads is not None:
        fill(enclosing_boxes(Ragged.of_table(shapes.quads)))
    if shapes.masks is not None:
        from detval.geometry.masks import MaskSet, mask_sizes
        from detval.geometry.outlines import polygon_boxes

        fill(polygon_boxes(shapes.masks, side.origin))
        rows = np.flatnonzero(np.isin(shapes.masks.kind, (RUNS, PACKED)) & np.isnan(boxes[:, 0]))
        if len(rows):
            masks, image = shapes.masks.take(rows), side.image[rows]
            sizes = mask_sizes(side.images, (masks, image))
            measured = MaskSet(masks, image, sizes, side.images, side.origin.take(rows))
            measured.measure(np.arange(len(rows), dtype=np.int32), threads)
            boxes[rows] = measured.boxes if shapes.corners else as_sizes(measured.boxes, True)
            area[rows] = stated_or(area[rows], measured.area)
    if shapes.keypoints is not None and not (shapes.keypoints.lengths % 3).any():
        fill(enclosing_boxes(shapes.keypoints, stride=3))
    if (row := first(~np.isfinite(boxes.sum(axis=1)))) is not None:
        raise side.origin.fault(row, "bbox", "NaN or nothing", "four finite numbers, or another shape to enclose")
    return Extents(boxes, shapes.corners, area)


@dataclass
class _SinglePrecision:
    """IoU as Ultralytics computes it: in float32, with 1e-7 added to the union."""

    objects: Extents
    detections: Extents
    scale: float

    def __call__(self, candidates: Candidates) -> Floats:
        drawn, found = (
            (as_corners(side.boxes[rows], side.corners) * self.scale).astype(np.float32).T
            for side, rows in ((self.objects, candidates.object), (self.detections, candidates.detection))
        )
        width, height = np.maximum(np.minimum(drawn[2:], found[2:]) - np.maximum(drawn[:2], found[:2]), 0)
        drawn_area, found_area = ((box[2] - box[0]) * (box[3] - box[1]) for box in (drawn, found))
        shared = width * height
        return (shared / (drawn_area + found_area - shared + np.float32(1e-7))).astype(np.float64)


def _by_corners(extents: Extents) -> Extents:
    return extents._replace(boxes=as_corners(extents.boxes, extents.corners), corners=True)


def box_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    objects, found = box_extents(truth, threads), box_extents(detections, threads)
    # With no allowance for rounding, areas must come from the same rounded corners as intersections, so that equal
    # boxes have an IoU of 1.
    if rules.highest_threshold == 1:
        objects, found = _by_corners(objects), _by_corners(found)
    scale = _NETWORK_SIZE if truth.normalised else 1
    return Geometry(objects, found, _SinglePrecision(objects, found, scale) if rules.single_precision else None)
