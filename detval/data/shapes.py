"""The geometry of a set of objects or detections, in whichever forms the source gave it."""

from dataclasses import dataclass, replace

import numpy as np

from detval.data.masks import POLYGONS, Masks
from detval.runtime.arrays import Array, Floats
from detval.runtime.ragged import Ragged


@dataclass(frozen=True, eq=False)
class Shapes:
    """Coordinates stay as written, because converting them could move a last bit and with it a match.

    A row that lacks a form holds NaN in `boxes` and `quads`, and nothing in `masks` and `keypoints`.
    """

    boxes: Floats | None = None  # N x 4
    corners: bool = False  # True: x1, y1, x2, y2. False: x, y, width, height.
    quads: Floats | None = None  # N x 8: the corners of oriented boxes
    masks: Masks | None = None
    keypoints: Ragged | None = None  # x, y, visibility for each point
    only_for: str | None = None  # The IoU type that they were read for, if the other forms were skipped.

    @property
    def are_oriented(self) -> bool:
        """Whether every row is an oriented box, or a polygon of four points as YOLO writes one."""
        if self.quads is not None:
            return len(self.quads) > 0 and not np.isnan(self.quads[:, 0]).any()
        if self.masks is None or not len(self.masks.kind):
            return False
        has_one_ring = (self.masks.kind == POLYGONS) & (np.diff(self.masks.parts) == 1)
        return bool(has_one_ring.all() and (self.masks.numbers.lengths == 8).all())

    def keypoint_count(self) -> int:
        """The most that any row has."""
        return 0 if self.keypoints is None else int(self.keypoints.lengths.max(initial=0)) // 3

    def take(self, rows: Array) -> "Shapes":
        return Shapes(
            None if self.boxes is None else self.boxes[rows],
            self.corners,
            None if self.quads is None else self.quads[rows],
            None if self.masks is None else self.masks.take(rows),
            None if self.keypoints is None else self.keypoints.take(rows),
            self.only_for,
        )

    def scaled(self, factors: Floats) -> "Shapes":
        """With each row's x and y multiplied by its pair of `factors` (N x 2). Run-length masks stay as they are."""
        masks, keypoints = self.masks, self.keypoints
        if masks is not None:
            lengths = np.diff(masks.numbers.offsets[masks.parts])
            per_row = np.where((masks.kind == POLYGONS)[:, None], factors, 1.0)
            masks = masks._replace(numbers=_scaled(masks.numbers, np.repeat(per_row, lengths, axis=0), 2))
        if keypoints is not None:
            per_row = np.column_stack([factors, np.ones(len(factors))])
            keypoints = _scaled(keypoints, np.repeat(per_row, keypoints.lengths, axis=0), 3)
        return replace(
            self,
            boxes=None if self.boxes is None else _snapped(self.boxes * np.tile(factors, 2)),
            quads=None if self.quads is None else self.quads * np.tile(factors, 4),
            masks=masks,
            keypoints=keypoints,
        )


def _snapped(pixels: Floats) -> Floats:
    """A fraction times a size may miss the whole number that it came from by a last bit, and so miss a threshold."""
    rounded = pixels.round(6)
    return np.where(np.abs(pixels - rounded) < 1e-11, rounded, pixels)


def _scaled(points: Ragged, factors: Floats, stride: int) -> Ragged:
    positions = np.arange(len(points.values))
    axis = (positions - np.repeat(points.offsets[:-1], points.lengths)) % stride
    return Ragged(points.values * factors[positions, axis], points.offsets)
