"""The `keypoints` geometry: COCO's object keypoint similarity (OKS)."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detval.data.boxes import as_sizes
from detval.data.dataset import Detections, GroundTruth
from detval.data.masks import ABSENT
from detval.data.validation import first
from detval.errors import InputError, plural, quote
from detval.geometry.base import Candidates, Extents, Geometry, OverlapRules, Reach, in_single_precision, stated_or
from detval.geometry.boxes import box_extents
from detval.runtime.arrays import Floats, Floats2D, Floats3D, Longs
from detval.runtime.interface import advice
from detval.runtime.jit import kernel, step, unsigned
from detval.runtime.ragged import Ragged
from detval.runtime.threads import even_spans, run_tasks

_NUMBERS_PER_TASK = 1 << 20
_TERMS_AT_ONCE = 1 << 15
_EVERYWHERE = 1e100
_EPSILON = 2.0**-52


class NoScaleError(InputError):
    """An object has labelled keypoints and no area. pycocotools scores it, as found only by exact points."""


class _Skeletons(NamedTuple):
    objects: Floats3D  # object x point x (x, y, visibility)
    detections: Floats3D  # Perhaps without visibility.
    boxes: Floats2D  # of the objects, xywh
    area: Floats
    variances: Floats  # for each point
    ignores_empty: bool  # Or else nothing is similar to an object without labelled points.


@dataclass
class _Similarities:
    skeletons: _Skeletons
    single_precision: bool

    def __call__(self, candidates: Candidates) -> Floats:
        """NumPy takes the exponentials and their sums, as in pycocotools, because a last bit may settle a tie."""
        count, room = len(candidates.object), len(self.skeletons.variances) + 1
        similarity, at_once = np.zeros(count), min(count, _TERMS_AT_ONCE // room) + 1
        terms = _Terms(np.empty(at_once * room), np.empty(at_once + 1, np.int64), np.empty(at_once, np.int64))
        scratch, position = np.empty((2, room)), 0
        while position < count:
            position, listed = _list_terms(self.skeletons, candidates, position, scratch, terms)
            offsets = terms.offsets[: listed + 1]
            sums = np.add.reduceat(np.exp(terms.exponents[: offsets[-1]]), offsets[:-1])
            similarity[terms.pair[:listed]] = sums / (np.diff(offsets) - 1)
        return in_single_precision(similarity) if self.single_precision else similarity

    def reach(self, floor: float) -> tuple[Floats, Floats]:
        """A pair's mean reaches the floor only if one of its points does.

        Models park the points that they do not see at the origin, which would stretch every detection's box to there.
        So those are left out, and the few objects near the origin reach everywhere instead.
        """
        drawn, found, boxes, area, variances, _ = self.skeletons
        objects, detections = np.empty((len(drawn), 4)), np.empty((len(found), 4))
        _enclose(drawn, True, objects)
        _enclose(found, False, detections)
        corner, size = boxes[:, :2], boxes[:, 2:]
        objects = np.where(np.isinf(objects), np.hstack([corner - size, corner + 2 * size]), objects)
        radius = np.sqrt(-2 * math.log(floor * 0.999) * (area + _EPSILON) * variances.max())
        outwards = np.array([-1.0, -1.0, 1.0, 1.0])
        objects += (radius[:, None] + 1) * outwards
        objects[(objects[:, 0] <= 0) & (objects[:, 1] <= 0)] = _EVERYWHERE * outwards
        return objects, np.where(np.isinf(detections), 0, detections) + outwards


class _Terms(NamedTuple):
    """For each listed pair, its points' exponents. Minus infinity leads them, since np.sum starts from zero."""

    exponents: Floats
    offsets: Longs
    pair: Longs


def keypoint_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    sigmas = rules.sigmas
    drawn, found = _points(truth, len(sigmas), threads), _points(detections, len(sigmas), threads)
    objects = box_extents(truth, threads)
    boxes = as_sizes(objects.boxes, objects.corners)
    if rules.box_area_share is not None:
        objects = objects._replace(area=boxes[:, 2] * boxes[:, 3] * rules.box_area_share)
    stated = np.full(len(truth), np.nan) if objects.area is None else objects.area
    area = stated_or(stated, boxes[:, 2] * boxes[:, 3])
    if rules.box_area_share is None and (row := first((area == 0) & (drawn[:, :, 2] > 0).any(axis=1))) is not None:
        expected = "the object's area, which sets the scale of keypoint similarity"
        raise NoScaleError(*truth.origin.fault(row, "area", "0", expected).args)
    warnings = []
    if (row := first(np.isnan(stated))) is not None:
        warnings.append(
            f"Found {plural(int(np.isnan(stated).sum()), 'object')} with no area, such as {truth.origin.at(row)}. "
            "Keypoint similarity is scaled by their boxes' areas, which is more lenient than COCO's mask areas."
        )
    skeletons = _Skeletons(drawn, found, boxes, area, (np.array(sigmas) * 2) ** 2, rules.ignores_empty_poses)
    # Stored protocols from before `box_area_share` rounded only the overlap of boxes.
    similarities = _Similarities(skeletons, rules.single_precision and rules.box_area_share is not None)
    extents = _detection_extents(detections, found, threads)
    return Geometry(objects, extents, similarities, Reach(similarities.reach), tuple(warnings))


def _detection_extents(detections: Detections, points: Floats, threads: int) -> Extents:
    """As in pycocotools, the first detection decides whether all sizes are those of boxes, masks or keypoints."""
    shapes = detections.shapes
    if len(detections) and (shapes.boxes is None or np.isnan(shapes.boxes[0, 0])):
        has_mask = shapes.masks is not None and shapes.masks.kind[0] != ABSENT
        shapes = replace(shapes, boxes=None, masks=shapes.masks if has_mask else None)
    if points.shape[2] == 2:
        shapes = replace(shapes, keypoints=Ragged.of_table(points[:, :, [0, 1, 1]].reshape(len(points), -1)))
    return box_extents(replace(detections, shapes=shapes), threads)


def _points(side: GroundTruth | Detections, count: int, threads: int) -> Floats:
    keypoints = side.shapes.keypoints
    if keypoints is None:
        if len(side):
            raise side.origin.fault(0, "keypoints", "nothing", f"x, y and visibility for {count} points")
        return np.empty((0, count, 3))
    # A model that is trained without visibility predicts only x and y.
    width = 2 if isinstance(side, Detections) and len(side) and keypoints.offsets[1] == 2 * count else 3
    if (row := first(keypoints.lengths != width * count)) is not None:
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
    return keypoints.values.reshape(-1, count, width)


@kernel
def _are_finite(values: Floats) -> bool:
    is_finite = True
    for i in range(len(values)):  # Without an exit, this loop is vectorised.
        is_finite &= abs(values[i]) < np.inf
    return is_finite


@kernel
def _enclose(points: Floats3D, are_objects: bool, boxes: Floats2D) -> None:
    """The xyxy box around an object's labelled points, or those that a detection has not parked. Infinite if none."""
    for row in range(len(points)):
        left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
        for point in range(points.shape[1]):
            x, y = points[row, point, 0], points[row, point, 1]
            is_counted = points[row, point, 2] > 0 if are_objects else max(x, y) > 0
            if is_counted:
                left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = left, top, right, bottom


@kernel
def _list_terms(
    skeletons: _Skeletons, candidates: Candidates, pair: int, scratch: Floats2D, terms: _Terms
) -> tuple[int, int]:
    """From `pair` on, list those that may reach the floor, while there is room. Returns the next pair and the count."""
    # Points this far out add less than half the floor each, so half the rest must be nearer for a pair to pass.
    far = -math.log(candidates.floor / 2) * 1.001 if candidates.floor > 0 else np.inf
    listed = terms.offsets[0] = 0
    while pair < len(candidates.object) and listed < len(terms.pair):
        count = _distances(skeletons, candidates.detection[pair], candidates.object[pair], scratch)
        scale = skeletons.area[candidates.object[pair]] + _EPSILON
        near = 0
        for i in range(count):
            near += scratch[0, i] < 2 * far * scale * scratch[1, i]
        if count and near + (count - near) * candidates.floor / 2 >= count * candidates.floor:
            start = terms.offsets[listed]
            terms.exponents[start] = -np.inf
            for i in range(count):
                terms.exponents[start + 1 + i] = -(scratch[0, i] / scratch[1, i] / scale / 2) if scratch[0, i] else 0.0
            terms.pair[listed], terms.offsets[listed + 1] = pair, start + 1 + count
            listed += 1
        pair += 1
    return pair, listed


@step
def _distances(skeletons: _Skeletons, detection: int, row: int, scratch: Floats2D) -> int:
    """List the squared distance and the variance of each labelled point. Returns how many there are."""
    drawn, found, variances = skeletons.objects, skeletons.detections, skeletons.variances
    count = 0
    for point in range(len(variances)):
        dx, dy = found[detection, point, 0] - drawn[row, point, 0], found[detection, point, 1] - drawn[row, point, 1]
        scratch[0, unsigned(count)], scratch[1, unsigned(count)] = dx * dx + dy * dy, variances[point]
        count += drawn[row, point, 2] > 0
    if count or not skeletons.ignores_empty:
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
