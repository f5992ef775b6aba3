"""The `bbox` geometry. A row without a box gets the one around its other shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detval.data.boxes import as_corners, as_sizes, enclosing_boxes
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.detections import sizes_advice
from detval.data.masks import PACKED, RUNS
from detval.data.validation import first
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, stated_or
from detval.geometry.overlap import box_area, box_corners, shared_area
from detval.runtime.arrays import Floats, Floats2D
from detval.runtime.interface import advice
from detval.runtime.jit import kernel
from detval.runtime.ragged import Ragged

NETWORK_SIZE = 640  # Ultralytics' epsilon assumes pixels, so fractions are scaled to its default input size.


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


@dataclass
class _WithEpsilon:
    """IoU with a small number added to its divisor, which settles overlaps that lie right on a threshold."""

    objects: Floats  # xyxy
    detections: Floats
    epsilon: float
    pixel: float

    def __call__(self, candidates: Candidates) -> Floats:
        overlaps = np.empty(len(candidates.object))
        _overlaps_with_epsilon(self.detections, self.objects, candidates, self.epsilon, self.pixel, overlaps)
        return overlaps


@kernel
def _overlaps_with_epsilon(
    detections: Floats2D, objects: Floats2D, candidates: Candidates, epsilon: float, pixel: float, out: Floats
) -> None:
    for pair in range(len(out)):
        found, drawn = candidates.detection[pair], candidates.object[pair]
        shared = shared_area(box_corners(detections, found, True), box_corners(objects, drawn, True), pixel)
        whole = box_area(detections, found, True, pixel)
        if not candidates.is_region[pair]:
            whole = whole + box_area(objects, drawn, True, pixel) - shared
        out[pair] = shared / (whole + epsilon)


def _clipped(extents: Extents, sizes: Floats) -> Extents:
    """As CrowdHuman's code clips: a box keeps its start within the last pixel. `sizes` is for each box, or NaN."""
    boxes = as_corners(extents.boxes, extents.corners)
    limits = np.hstack([sizes - 1, sizes])
    return extents._replace(boxes=np.where(np.isnan(limits), boxes, np.clip(boxes, 0, limits)), corners=True)


def _clipping_sizes(truth: GroundTruth, detections: Detections) -> Floats:
    """Each image's size in the units of the boxes, or NaN."""
    sizes = truth.images.sizes
    if truth.normalised:
        return np.full_like(sizes, np.nan)
    return sizes if detections.image_sizes is None else np.where(np.isnan(sizes), detections.image_sizes, sizes)


def _by_corners(extents: Extents) -> Extents:
    return extents._replace(boxes=as_corners(extents.boxes, extents.corners), corners=True)


def box_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    objects, found = box_extents(truth, threads), box_extents(detections, threads)
    # With no allowance for rounding, areas must come from the same rounded corners as intersections, so that equal
    # boxes have an IoU of 1.
    if rules.highest_threshold == 1:
        objects, found = _by_corners(objects), _by_corners(found)
    warnings: tuple[str, ...] = ()
    if rules.clips_boxes:
        sizes = _clipping_sizes(truth, detections)
        objects, found = _clipped(objects, sizes[truth.image]), _clipped(found, sizes[detections.image])
        if np.isnan(sizes[detections.image]).any():
            effect = f"so the scores may differ from the official ones{sizes_advice()}"
            warnings = (f"Boxes in images of unknown size were not clipped, {effect}.",)
    if detections.shapes.are_oriented and truth.shapes.are_oriented:
        remedy = advice("score them as they are with {iou_type=obb}")
        warnings += (f"Both sides are oriented boxes, and the upright boxes around them were scored{remedy}.",)
    refine: Callable[[Candidates], Floats] | None = None
    if rules.single_precision:
        refine = _SinglePrecision(objects, found, NETWORK_SIZE if truth.normalised else 1)
    elif rules.union_epsilon and not truth.normalised:
        refine = _WithEpsilon(_by_corners(objects).boxes, _by_corners(found).boxes, rules.union_epsilon, rules.pixel)
    return Geometry(objects, found, refine, warnings=warnings)
