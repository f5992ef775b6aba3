"""The `boundary` geometry of Cheng et al. (2021): the lesser of mask IoU and the IoU of the masks' boundaries.

A mask's boundary is what erosion by a square removes. Erosion works on the bounds of runs, so no pixel is drawn.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.data.dataset import Detections, GroundTruth
from detval.geometry.base import Candidates, Geometry, OverlapRules
from detval.geometry.masks import MaskOverlaps, MaskSet, measured_masks
from detval.geometry.overlap import overlap_ratio
from detval.geometry.runs import Canvas, decode
from detval.runtime.arrays import Floats, Indices, Longs
from detval.runtime.jit import kernel, routine, step, unsigned
from detval.runtime.sorting import SortSpace


class _Tracer(NamedTuple):
    """The masks of one side, with room to find the boundary of any that is asked for."""

    canvas: Canvas
    depth: Longs  # for each image: how many pixels erosion removes
    mask: Longs
    space: SortSpace
    interior: Longs
    spare: Longs
    boundary: Longs


@dataclass
class _BoundaryOverlaps:
    masks: MaskOverlaps
    depth: Longs

    def __call__(self, candidates: Candidates) -> Floats:
        overlaps = self.masks(candidates)
        # A crowd keeps the share of the detection's mask that it covers.
        pairs = np.flatnonzero((overlaps >= candidates.floor) & (overlaps > 0) & ~candidates.is_region)
        found, drawn = candidates.detection[pairs], candidates.object[pairs]
        detections, objects = self._tracer(self.masks.detections, found), self._tracer(self.masks.objects, drawn)
        shared = np.empty(len(detections.boundary) + len(objects.boundary), np.int64)
        of_boundaries = np.empty(len(pairs))
        _boundary_overlaps(detections, found, objects, drawn, shared, of_boundaries)
        overlaps[pairs] = np.minimum(overlaps[pairs], of_boundaries)
        return overlaps

    def _tracer(self, masks: MaskSet, rows: Indices) -> _Tracer:
        image = masks.canvas.image[rows]
        (width, height), side = masks.canvas.sizes[image].T, 2 * self.depth[image] + 1
        # An eroded mask's gaps are at least as long as the square's side, and each bound stems from a column nearby.
        by_gaps = 2 * width * ((height + 1) // (side + 1))
        by_bounds = np.minimum(side, width).astype(np.float64) * (masks.room[rows] + 2 * width)
        room = int(np.minimum(by_gaps, by_bounds).max(initial=0))
        mask, space = masks.scratch(rows)
        interior, spare, boundary = (np.empty(size, np.int64) for size in (room, room, room + len(mask)))
        return _Tracer(masks.canvas, self.depth, mask, space, interior, spare, boundary)


def boundary_geometry(truth: GroundTruth, detections: Detections, rules: OverlapRules, threads: int) -> Geometry:
    geometry, masks = measured_masks(truth, detections, threads)
    diagonal = np.sqrt(np.square(masks.objects.canvas.sizes, dtype=np.float64).sum(axis=1))
    depth = np.maximum(np.rint(rules.dilation_ratio * diagonal), 1).astype(np.int64)
    return geometry._replace(refine=_BoundaryOverlaps(masks, depth))


@kernel
def _boundary_overlaps(
    detections: _Tracer, found: Indices, objects: _Tracer, drawn: Indices, shared: Longs, out: Floats
) -> None:
    """For each pair of found[i] and drawn[i]."""
    found_bounds = drawn_bounds = 0
    for i in range(len(out)):
        if i == 0 or found[i] != found[i - 1]:
            found_bounds = _trace(detections, found[i])
        if i == 0 or drawn[i] != drawn[i - 1]:
            drawn_bounds = _trace(objects, drawn[i])
        count = _intersect(detections.boundary, found_bounds, objects.boundary, drawn_bounds, 0, shared)
        found_area, drawn_area = _pixels(detections.boundary, found_bounds), _pixels(objects.boundary, drawn_bounds)
        out[i] = overlap_ratio(_pixels(shared, count), found_area, drawn_area, False)


@routine
def _trace(tracer: _Tracer, row: int) -> int:
    """Write one mask's boundary to `tracer.boundary`. Returns the number of its bounds."""
    image = tracer.canvas.image[row]
    height, depth = tracer.canvas.sizes[image, 1], tracer.depth[image]
    count = decode(tracer.canvas, row, tracer.mask, 0, tracer.space)
    inner = 0
    if 2 * depth < min(tracer.canvas.sizes[image, 0], height):
        inner = _erode_columns(tracer.mask, count, height, depth, tracer.interior)
        inner = _erode_rows(tracer.interior, inner, height, depth, tracer.spare)
    # The interior lies within the mask, so the bounds of their difference are those of both, in order.
    at = inner_at = 0
    for fill in range(count + inner):
        if inner_at == inner or (at < count and tracer.mask[at] <= tracer.interior[inner_at]):
            tracer.boundary[fill] = tracer.mask[at]
            at += 1
        else:
            tracer.boundary[fill] = tracer.interior[inner_at]
            inner_at += 1
    return count + inner


@step
def _erode_columns(bounds: Longs, count: int, height: int, depth: int, out: Longs) -> int:
    """Shorten each run within a column by `depth` at both ends. The image's edge counts as outside the mask."""
    at = fill = 0
    while at < count:
        begin = bounds[at]
        while at + 2 < count and bounds[at + 2] == bounds[at + 1]:  # Runs that touch are one.
            at += 2
        end = bounds[at + 1]
        at += 2
        for column in range(begin - begin % height, end, height):
            top, bottom = max(begin, column) + depth, min(end, column + height) - depth
            if top < bottom:
                out[fill], out[fill + 1] = top, bottom
                fill += 2
    return fill


@step
def _erode_rows(bounds: Longs, count: int, height: int, depth: int, spare: Longs) -> int:
    """Keep the pixels whose neighbours are set for `depth` columns to either side. Each pass doubles the reach."""
    columns = 1  # A pixel that is left is the last of so many set ones in its row.
    while columns <= 2 * depth:
        added = min(columns, 2 * depth + 1 - columns)
        count = _intersect(bounds, count, bounds, count, added * height, spare)
        for i in range(count):
            bounds[i] = spare[i]
        columns += added
    for i in range(count):
        bounds[i] -= depth * height
    return count


@step
def _intersect(bounds: Longs, count: int, others: Longs, other_count: int, shift: int, out: Longs) -> int:
    """Write what a mask shares with another that is moved on by `shift` pixels. Returns the number of bounds."""
    at = other = fill = 0
    while at < count and other < other_count:
        end, other_end = bounds[unsigned(at + 1)], others[unsigned(other + 1)] + shift
        begin = max(bounds[unsigned(at)], others[unsigned(other)] + shift)
        if begin < min(end, other_end):
            out[unsigned(fill)], out[unsigned(fill + 1)] = begin, min(end, other_end)
            fill += 2
        at += 2 * (end <= other_end)
        other += 2 * (other_end <= end)
    return fill


@step
def _pixels(bounds: Longs, count: int) -> float:
    pixels = 0
    for at in range(0, count, 2):
        pixels += bounds[at + 1] - bounds[at]
    return float(pixels)
