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
from detval.geometry.painting import Brush, Spread, count_owners, paint
from detval.runtime.arrays import Array, Bools, Bools2D, Bytes2D, Floats, Indices, Indices2D, Longs2D
from detval.runtime.ragged import Ragged, offsets_of
from detval.runtime.sorting import Groups, group_rows

_STRIDE, _CELL = 32, 4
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

    def outline(self, ring: Floats) -> Floats:
        """The pixels that the loader makes of a polygon: it adds points, and cuts their fractions off, in float32."""
        points = (ring.reshape(-1, 2) / self.original).astype(np.float32)
        corners = np.arange(len(points) + 1)
        steps = np.sort(np.concatenate([corners, np.linspace(0, len(points), max(_OUTLINE_POINTS - len(corners), 0))]))
        pixels = np.empty((len(steps), 2))
        for axis in range(2):
            fractions = np.interp(steps, corners, points[corners % len(points), axis]).astype(np.float32)
            pixels[:, axis] = np.trunc(fractions * np.float32(self.resized[axis]) + np.float32(self.margin(axis)))
        is_new = np.concatenate([[True, True], (pixels[2:-1] != pixels[1:-2]).any(axis=1), [True]])
        return pixels[is_new].ravel()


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
        growth = 1 + 2 * _CELL * canvas.sizes.max(axis=1, initial=0)[canvas.image] / self.input_size
        return self.objects.boxes + growth[:, None] * [-1, -1, 1, 1], self.detections.boxes

    def _in_image(self, image: int, detection: Indices, drawn: Indices, is_region: Bools) -> Floats:
        frame = _Frame.of(self.objects.canvas.sizes[image].tolist(), self.input_size)
        rows = self.by_image.rows[self.by_image.offsets[image] : self.by_image.offsets[image + 1]]
        owners = _enlarged(self._owners(rows, frame))
        own, slots = np.unique(detection, return_inverse=True)
        masks = self.detections.canvas.masks.take(own)
        brush = Brush.of(_at_whole_pixels(masks), frame.original, frame.from_image())
        owner = np.where(np.isin(drawn, rows), np.searchsorted(rows, drawn), len(rows)).astype(np.int32) + 1
        shared, found_area = np.empty((2, len(owner)))
        scratch = np.zeros(frame.padded, np.uint8), np.zeros(len(rows) + 2, np.int64)
        count_owners(brush, slots.astype(np.int32), owner, owners, *scratch, shared, found_area)
        drawn_area = np.bincount(owners.ravel(), minlength=len(rows) + 2)[owner].astype(np.float64)
        return overlap_ratios(shared, found_area, drawn_area, is_region)

    def _owners(self, rows: Indices, frame: _Frame) -> Indices2D:
        """For each cell of the grid, the smallest of the objects that cover it, counted from 1, or else 0."""
        masks = self.objects.canvas.masks.take(rows)
        owners = np.zeros([side // _CELL for side in frame.padded], np.int32)
        smallest = np.full(owners.shape, owners.size)
        for positions, brush in _brushes(masks, frame):
            for slot, row in enumerate(positions.tolist()):
                bitmap = np.zeros(frame.padded, np.uint8)
                paint(brush, slot, bitmap)
                covered = _coarse(bitmap)
                area = np.count_nonzero(covered)
                is_won = covered & (area <= smallest)
                owners[is_won], smallest[is_won] = row + 1, area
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
        rings = [own.numbers.row(ring) for ring in range(own.parts[-1])]
        rings = [frame.outline(ring) if len(ring) else ring for ring in rings]
        own = own._replace(numbers=Ragged(np.concatenate(rings), offsets_of(list(map(len, rings)))))
        brushes.append((outlined, Brush.of(own, frame.padded, frame.from_itself())))
    if len(encoded):
        brushes.append((encoded, Brush.of(masks.take(encoded), frame.original, frame.from_image())))
    return brushes


def _at_whole_pixels(masks: Masks) -> Masks:
    """A saved polygon goes through the pixels of its mask's border. Run lengths are whole already."""
    return masks._replace(numbers=masks.numbers._replace(values=np.round(masks.numbers.values)))


def _coarse(bitmap: Bytes2D) -> Bools2D:
    """OpenCV's shrinking reads the four pixels in the middle of each cell, and rounds a half up."""
    columns = bitmap[1::_CELL] + bitmap[2::_CELL]
    return columns[:, 1::_CELL] + columns[:, 2::_CELL] >= 2


def _enlarged(owners: Indices2D) -> Indices2D:
    """As if each object were interpolated linearly and cut at a half.

    A cell outweighs its neighbours in all its pixels but the four corners. There it needs one of the three others.
    """
    pixels = owners.repeat(_CELL, axis=1).repeat(_CELL, axis=0)
    around, (width, height) = np.pad(owners, 1, "edge"), owners.shape
    for column, left in ((0, 0), (_CELL - 1, 2)):
        for row, top in ((0, 0), (_CELL - 1, 2)):
            beside, above = around[left : left + width, 1:-1], around[1:-1, top : top + height]
            diagonal = around[left : left + width, top : top + height]
            is_kept = (beside == owners) | (above == owners) | (diagonal == owners)
            of_others = beside * ((beside == above) & (beside == diagonal))
            pixels[column::_CELL, row::_CELL] = np.where(is_kept, owners, of_others)
    return pixels
