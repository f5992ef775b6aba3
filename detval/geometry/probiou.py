"""ProbIoU, by which Ultralytics compares oriented boxes: one minus the Hellinger distance of two Gaussians.

Each box stands for the Gaussian with its centre and with the covariance of its area.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detval.data.boxes import enclosing_boxes
from detval.data.dataset import Detections, GroundTruth
from detval.geometry.base import Candidates, Extents, Geometry, Reach, in_single_precision, stated_or
from detval.geometry.boxes import NETWORK_SIZE
from detval.geometry.oriented import corners_of
from detval.geometry.outlines import polygon_boxes
from detval.runtime.arrays import Floats, Indices
from detval.runtime.ragged import Ragged

_EPSILON = 1e-7
_FARTHEST = 100.0  # Bhattacharyya distances are cut off here.
_ROUNDING = 1e-5  # The share of its diagonal by which a rectangle's corners may be off.


class _Gaussians(NamedTuple):
    x: Floats
    y: Floats
    xx: Floats  # The entries of the covariance.
    yy: Floats
    xy: Floats

    @staticmethod
    def of(quads: Floats) -> "_Gaussians":
        """From the corners of parallelograms."""
        a, b, c, d = quads.reshape(-1, 4, 2).transpose(1, 2, 0)
        along, across = (b - a + c - d) / 2, (d - a + c - b) / 2
        x, y = (a + b + c + d) / 4
        xx, yy = (along**2 + across**2) / 12
        return _Gaussians(x, y, xx, yy, (along[0] * along[1] + across[0] * across[1]) / 12)

    def take(self, rows: Indices) -> "_Gaussians":
        return _Gaussians._make(column[rows] for column in self)

    @property
    def determinant(self) -> Floats:
        return np.maximum(self.xx * self.yy - self.xy**2, 0)

    def boxes(self, deviations: float) -> Floats:
        """So many standard deviations, and a pixel, to each side of the centres."""
        right, down = deviations * np.sqrt(self.xx) + 1, deviations * np.sqrt(self.yy) + 1
        return np.column_stack([self.x - right, self.y - down, self.x + right, self.y + down])


@dataclass
class _Overlaps:
    objects: _Gaussians
    detections: _Gaussians

    def __call__(self, candidates: Candidates) -> Floats:
        drawn, found = self.objects.take(candidates.object), self.detections.take(candidates.detection)
        dx, dy = drawn.x - found.x, drawn.y - found.y
        xx, yy, xy = drawn.xx + found.xx, drawn.yy + found.yy, drawn.xy + found.xy
        joint = np.maximum(xx * yy - xy**2, 0)
        of_centres = (xx * dy**2 + yy * dx**2 - 2 * xy * dx * dy) / (joint + _EPSILON) / 4
        of_shapes = np.log(joint / (4 * np.sqrt(drawn.determinant * found.determinant) + _EPSILON) + _EPSILON) / 2
        distance = np.clip(of_centres + of_shapes, _EPSILON, _FARTHEST)
        return in_single_precision(np.maximum(1 - np.sqrt(1 - np.exp(-distance) + _EPSILON), 0))

    def reach(self, floor: float) -> tuple[Floats, Floats]:
        """The distance is at least dx² / (4 (xx + xx')), and likewise along y."""
        deviations = 2 * math.sqrt(-math.log(floor * (2 - floor) * 0.999))
        return self.objects.boxes(deviations), self.detections.boxes(deviations)


def probiou_geometry(truth: GroundTruth, detections: Detections) -> Geometry:
    drawn, found = (_rectangles(side, truth.normalised) for side in (truth, detections))
    scale = NETWORK_SIZE if truth.normalised else 1
    overlaps = _Overlaps(_Gaussians.of(drawn * scale), _Gaussians.of(found * scale))
    return Geometry(_extents(drawn, truth), _extents(found, detections), overlaps, Reach(overlaps.reach))


def _extents(quads: Floats, side: GroundTruth | Detections) -> Extents:
    area = 12 * np.sqrt(_Gaussians.of(quads).determinant)
    return Extents(enclosing_boxes(Ragged.of_table(quads)), True, stated_or(side.area, area))


def _rectangles(side: GroundTruth | Detections, are_fractions: bool) -> Floats:
    """Each shape's smallest enclosing rectangle. Fractions of an unknown size have no right angles to go by."""
    if are_fractions:
        return corners_of(side)
    masks = side.shapes.masks
    if side.shapes.quads is None and masks is not None and not np.isnan(polygon_boxes(masks, side.origin)).any():
        outlines = Ragged(masks.numbers.values, masks.numbers.offsets[masks.parts])
        if (outlines.lengths != 8).any():
            return _enclosing_rectangles(outlines)
    quads = corners_of(side).copy()
    a, b, c, d = quads.reshape(-1, 4, 2).transpose(1, 2, 0)
    diagonal = np.hypot(*(c - a))
    misfit = np.abs(np.hypot(*(d - b)) - diagonal) + np.hypot(*(a + c - b - d))
    if (is_other := misfit > _ROUNDING * diagonal).any():
        quads[is_other] = _enclosing_rectangles(Ragged.of_table(quads[is_other]))
    return quads


def _enclosing_rectangles(outlines: Ragged) -> Floats:
    import shapely

    rows = np.arange(len(outlines.lengths))
    lines = shapely.linestrings(outlines.values.reshape(-1, 2), indices=np.repeat(rows, outlines.lengths // 2))
    envelopes = shapely.oriented_envelope(lines)
    counts = np.asarray(shapely.get_num_coordinates(envelopes))
    # A shape without area gives a line or a point, whose ends stand for two corners each.
    corners = np.where(counts[:, None] > 2, np.arange(4), (counts[:, None] - 1) * np.array([0, 1, 1, 0]))
    return shapely.get_coordinates(envelopes)[(np.cumsum(counts) - counts)[:, None] + corners].reshape(-1, 8)
