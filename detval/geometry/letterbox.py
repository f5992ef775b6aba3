"""Masks as Ultralytics' validator compares them: in the frame of the network's input, with objects on a coarse grid.

It draws an image's objects into one map at a quarter of that frame's size, the smaller over the larger, and enlarges
the map again. Detections are saved at the image's size, so they are taken back into the frame here.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.data.masks import POLYGONS, Masks
from detval.geometry.base import Candidates, Geometry, Reach, in_single_precision
from detval.geometry.masks import MaskOverlaps, MaskSet
from detval.geometry.overlap import overlap_ratios
from detval.geometry.owners import CELL, claim_cells, count_owners, enlarge
from detval.geometry.painting import Brush, Spread
from detval.runtime.arrays import Array, Bools, Bytes2D, Floats, Floats2D, Indices, Indices2D, Longs, Longs2D
from detval.runtime.jit import kernel, step
from detval.runtime.ragged import Ragged
from detval.runtime.sorting import Groups, group_rows

_STRIDE = 32
_OUTLINE_POINTS = 1000


class _Frame(NamedTuple):
    """An image, resized and padded. Each field has a width and a height."""

    original: tuple[int, ...]
    resized: tuple[int, ...]
    padded: tuple[int, ...]

    @staticmethod
    def of(size: list[int], input_size: int) -> "_Frame":
        resized = [min(math.ceil(side * (input_size / max(size))), input_size) for side in size]
        padded = [math.ceil(side / _STRIDE + 0.5) * _STRIDE for side in resized]
        return _Frame(tuple(size), tuple(resized), tuple(padded))

    def margin(self, axis: int) -> int:
        return (self.padded[axis] - self.resized[axis]) // 2

    def from_image(self) -> Spread:
        return Spread(self._sources(0), self._sources(1))

    def from_itself(self) -> Spread:
        return Spread(*(np.arange(side, dtype=np.int64)[:, None] + np.array([0, 1]) for side in self.padded))

    def _sources(self, axis: int) -> Longs2D:
        """A saved pixel is set only if all that it was interpolated from were, and it stands for those between."""
        scale = self.resized[axis] / self.original[axis]
        centre, radius = (np.arange(self.original[axis]) + 0.5) * scale - 0.5, max(1, (scale + 1) / 2) - 1e-6
        spans = np.column_stack([np.ceil(centre - radius), np.floor(centre + radius) + 1])
        return np.clip(spans, 0, self.resized[axis]).astype(np.int64) + self.margin(axis)

    def outlines(self, rings: Ragged) -> Ragged:
        """The pixels that the loader makes of polygons: it adds points, and cuts their fractions off, in float32."""
        fractions = (rings.values.reshape(-1, 2) / self.original).astype(np.float32).astype(np.float64)
        pixels = np.empty((len(fractions) + _OUTLINE_POINTS * len(rings.lengths), 2))
        placing = np.array([self.resized, [self.margin(0), self.margin(1)]], np.float64)
        ends = np.zeros_like(rings.offsets)
        _trace(fractions, rings.offsets // 2, placing, pixels, ends)
        return Ragged(pixels[: ends[-1]].ravel(), 2 * ends)


@kernel
def _trace(points: Floats2D, starts: Longs, placing: Floats2D, pixels: Floats2D, ends: Longs) -> None:
    """Each ring's corners, with evenly spaced points among them. Repeats are left out, but for three points."""
    end = 0
    for ring in range(len(starts) - 1):
        first, corners = starts[ring], starts[ring + 1] - starts[ring]
        added, spacing, taken = _OUTLINE_POINTS - corners - 1, corners / max(_OUTLINE_POINTS - corners - 2, 1), 0
        for corner in range(corners):
            following, along = first + (corner + 1) % corners, 0.0
            while along < 1:
                _place(points, first + corner, following, along, placing, pixels, end)
                is_new = end < ends[ring] + 2 or pixels[end, 0] != pixels[end - 1, 0]
                end += is_new or pixels[end, 1] != pixels[end - 1, 1]
                along = taken * spacing - corner if taken < added - 1 else 1.0
                taken += along < 1
        if corners:
            _place(points, first, first, 0.0, placing, pixels, end)
            end += 1
        ends[ring + 1] = end


@step
def _place(points: Floats2D, start: int, stop: int, along: float, placing: Floats2D, pixels: Floats2D, at: int) -> None:
    """`placing` has a row of scales and a row of margins."""
    for axis in range(2):
        fraction = np.float32((points[stop, axis] - points[start, axis]) * along + points[start, axis])
        pixels[at, axis] = np.trunc(fraction * np.float32(placing[0, axis]) + np.float32(placing[1, axis]))


@dataclass
class _Overlaps:
    objects: MaskSet
    detections: MaskSet
    by_image: Groups  # of the objects that take part
    input_size: int

    def __call__(self, candidates: Candidates) -> Floats:
        overlaps = np.empty(len(candidates.object))
        image = self.objects.canvas.image[candidates.object]
        starts = np.flatnonzero(np.diff(image, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(image)], strict=False):
            own = slice(start, stop)
            detection, drawn = candidates.detection[own], candidates.object[own]
            overlaps[own] = self._in_image(int(image[start]), detection, drawn, candidates.is_region[own])
        return in_single_precision(overlaps)

    def reach(self, floor: float) -> tuple[Floats, Floats]:
        """On the coarse grid an object may grow by more than a cell."""
        canvas = self.objects.canvas
        growth = 1 + 2 * CELL * canvas.sizes.max(axis=1, initial=0)[canvas.image] / self.input_size
        return self.objects.boxes + growth[:, None] * [-1, -1, 1, 1], self.detections.boxes

    def _in_image(self, image: int, detection: Indices, drawn: Indices, is_region: Bools) -> Floats:
        frame = _Frame.of(self.objects.canvas.sizes[image].tolist(), self.input_size)
        rows = self.by_image.rows[self.by_image.offsets[image] : self.by_image.offsets[image + 1]]
        bitmap, owners = np.zeros(frame.padded, np.uint8), np.empty(frame.padded, np.int32)
        areas, counts = np.zeros((2, len(rows) + 2), np.int64)
        enlarge(self._owners(rows, frame, bitmap), owners, areas)
        own, slots = np.unique(detection, return_inverse=True)
        masks = self.detections.canvas.masks.take(own)
        brush = Brush.of(_at_whole_pixels(masks), frame.original, frame.from_image())
        owner = np.where(np.isin(drawn, rows), np.searchsorted(rows, drawn), len(rows)).astype(np.int32) + 1
        shared, found_area = np.empty((2, len(owner)))
        count_owners(brush, slots.astype(np.int32), owner, owners, bitmap, counts, shared, found_area)
        return overlap_ratios(shared, found_area, areas[owner].astype(np.float64), is_region)

    def _owners(self, rows: Indices, frame: _Frame, bitmap: Bytes2D) -> Indices2D:
        """For each cell of the grid, the smallest of the objects that cover it, counted from 1, or else 0."""
        owners = np.zeros([side // CELL for side in frame.padded], np.int32)
        smallest = np.full_like(owners, owners.size)
        for positions, brush in _brushes(self.objects.canvas.masks.take(rows), frame):
            claim_cells(brush, positions.astype(np.int32) + 1, bitmap, owners, smallest)
        return owners


def letterbox_geometry(exact: Geometry, masks: MaskOverlaps, is_dropped: Bools, input_size: int) -> Geometry:
    """Dropped objects hide no others. `input_size` is the length to which an image's longer side is resized."""
    canvas = masks.objects.canvas
    by_image = group_rows(canvas.image, len(canvas.sizes), np.flatnonzero(~is_dropped).astype(np.int32))
    overlaps = _Overlaps(masks.objects, masks.detections, by_image, input_size)
    return exact._replace(refine=overlaps, reach=Reach(overlaps.reach))


def _brushes(masks: Masks, frame: _Frame) -> list[tuple[Array, Brush]]:
    """For the objects that are polygons, which are drawn in the frame, and for those that are run lengths."""
    outlined, encoded = np.flatnonzero(masks.kind == POLYGONS), np.flatnonzero(masks.kind != POLYGONS)
    brushes = []
    if len(outlined):
        own = masks.take(outlined)
        own = own._replace(numbers=frame.outlines(own.numbers))
        brushes.append((outlined, Brush.of(own, frame.padded, frame.from_itself())))
    if len(encoded):
        brushes.append((encoded, Brush.of(masks.take(encoded), frame.original, frame.from_image())))
    return brushes


def _at_whole_pixels(masks: Masks) -> Masks:
    """A saved polygon goes through the pixels of its mask's border. Run lengths are whole already."""
    return masks._replace(numbers=masks.numbers._replace(values=np.round(masks.numbers.values)))
