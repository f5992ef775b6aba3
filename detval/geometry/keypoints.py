"""The `keypoints` geometry: COCO's object keypoint similarity (OKS)."""

import math
from typing import NamedTuple

import numpy as np

from detval.data.boxes import as_sizes
from detval.data.dataset import Detections, GroundTruth
from detval.data.validation import first
from detval.errors import InputError, plural, quote
from detval.geometry.base import Candidates, Geometry, OverlapRules, stated_or
from detval.geometry.boxes import box_extents
from detval.runtime.arrays import Floats, Floats2D, Floats3D
from detval.runtime.interface import advice
from detval.runtime.jit import kernel, step, unsigned
from detval.runtime.threads import even_spans, run_tasks

_NUMBERS_PER_TASK = 1 << 20
_EPSILON = 2.0**-52


class NoScaleError(InputError):
    """An object has labelled keypoints and no area. pycocotools scores it, as found only by exact points."""


class _Skeletons(NamedTuple):
    objects: Floats3D  # object x point x (x, y, visibility)
    detections: Floats3D
    boxes: Floats2D  # of the objects, xywh
    area: Floats
    variances: Floats  # for each point

    def similarities(self, candidates: Candidates) -> Floats:
        similarity = np.empty(len(candidates.object))
        _similarities(self, candidates, np.empty((2, len(self.variances))), similarity)
        return similarity


def keypoint_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    sigmas = rules.sigmas
    drawn, found = _points(truth, len(sigmas), threads), _points(detections, len(sigmas), threads)
    objects = box_extents(truth, threads)
    boxes = as_sizes(objects.boxes, objects.corners)
    if rules.box_area_share is not None:
        objects = objects._replace(area=boxes[:, 2] * boxes[:, 3] * rules.box_area_share)
    stated = np.full(len(truth), np.nan) if objects.area is None else objects.area
    area = stated_or(stated, boxes[:, 2] * boxes[:, 3])
    if (row := first((area == 0) & (drawn[:, :, 2] > 0).any(axis=1))) is not None:
        expected = "the object's area, which sets the scale of keypoint similarity"
        raise NoScaleError(*truth.origin.fault(row, "area", "0", expected).args)
    warnings = []
    if (row := first(np.isnan(stated))) is not None:
        warnings.append(
            f"Found {plural(int(np.isnan(stated).sum()), 'object')} with no area, such as {truth.origin.at(row)}. "
            "Keypoint similarity is scaled by their boxes' areas, which is more lenient than COCO's mask areas."
        )
    skeletons = _Skeletons(drawn, found, boxes, area, (np.array(sigmas) * 2) ** 2)
    return Geometry(
        objects, box_extents(detections, threads), skeletons.similarities, is_local=False, warnings=tuple(warnings)
    )


def _points(side: GroundTruth | Detections, count: int, threads: int) -> Floats:
    keypoints = side.shapes.keypoints
    if keypoints is None:
        if len(side):
            raise side.origin.fault(0, "keypoints", "nothing", f"x, y and visibility for {count} points")
        return np.empty((0, count, 3))
    if (row := first(keypoints.lengths != 3 * count)) is not None:
        numbers = int(keypoints.lengths[row])
        found = plural(numbers, "number") + ("" if numbers % 3 else f", for {plural(numbers // 3, 'point')}")
        expected = f"x, y and visibility for {count} points, as there are {count} sigmas"
        expected += advice("give yours with {sigmas}")
        raise side.origin.fault(row, "keypoints", found, expected)
    parts = [keypoints.values[start:stop] for start, stop in even_spans(len(keypoints.values), _NUMBERS_PER_TASK)]
    if not all(run_tasks(_are_finite, parts, threads, "Checking keypoints")):
        position = int(np.isfinite(keypoints.values).argmin())
        row = keypoints.row_of(position)
        raise side.origin.fault(row, "keypoints", quote(keypoints.values[position]), "finite numbers")
    return keypoints.values.reshape(-1, count, 3)


@kernel
def _are_finite(values: Floats) -> bool:
    is_finite = True
    for i in range(len(values)):  # Without an exit, this loop is vectorised.
        is_finite &= abs(values[i]) < np.inf
    return is_finite


@kernel
def _similarities(skeletons: _Skeletons, candidates: Candidates, scratch: Floats2D, out: Floats) -> None:
    # Points this far out add less than half the floor each, so half the rest must be nearer for a pair to pass.
    far = -math.log(candidates.floor / 2) * 1.001 if candidates.floor > 0 else np.inf
    for pair in range(len(out)):
        count = _distances(skeletons, candidates.detection[pair], candidates.object[pair], scratch)
        scale = skeletons.area[candidates.object[pair]] + _EPSILON
        near, total = 0, 0.0
        for i in range(count):
            near += scratch[0, i] < 2 * far * scale * scratch[1, i]
        if near + (count - near) * candidates.floor / 2 >= count * candidates.floor:
            for i in range(count):
                total += math.exp(-(scratch[0, i] / scratch[1, i] / scale / 2)) if scratch[0, i] else 1.0
        out[pair] = total / count


@step
def _distances(skeletons: _Skeletons, detection: int, row: int, scratch: Floats2D) -> int:
    """List the squared distance and the variance of each labelled point. Returns how many there are."""
    drawn, found, variances = skeletons.objects, skeletons.detections, skeletons.variances
    count = 0
    for point in range(len(variances)):
        dx, dy = found[detection, point, 0] - drawn[row, point, 0], found[detection, point, 1] - drawn[row, point, 1]
        scratch[0, unsigned(count)], scratch[1, unsigned(count)] = dx * dx + dy * dy, variances[point]
        count += drawn[row, point, 2] > 0
    if count:
        return count
    # With no labelled point, distances are to a box three times the object's size.
    boxes = skeletons.boxes
    for point in range(len(variances)):
        dx = _outside(found[detection, point, 0], boxes[row, 0], boxes[row, 2])
        dy = _outside(found[detection, point, 1], boxes[row, 1], boxes[row, 3])
        scratch[0, point], scratch[1, point] = dx * dx + dy * dy, variances[point]
    return len(variances)


@step
def _outside(value: float, start: float, size: float) -> float:
    return max(0.0, start - size - value) + max(0.0, value - (start + size * 2))
