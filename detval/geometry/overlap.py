"""The arithmetic of boxes and of overlap, in the references' order of operations."""

import numpy as np

from detval.runtime.arrays import Bools, Floats, Floats2D
from detval.runtime.jit import kernel, step

Box = tuple[float, float, float, float]  # left, top, right, bottom


@step
def box_corners(boxes: Floats2D, row: int, corners: bool) -> Box:
    left, top = boxes[row, 0], boxes[row, 1]
    return left, top, boxes[row, 2] + (0.0 if corners else left), boxes[row, 3] + (0.0 if corners else top)


@step
def box_area(boxes: Floats2D, row: int, corners: bool, pixel: float) -> float:
    """`pixel` is 1 where corners are inclusive, and otherwise 0."""
    width = boxes[row, 2] - (boxes[row, 0] if corners else 0.0)
    height = boxes[row, 3] - (boxes[row, 1] if corners else 0.0)
    return (width + pixel) * (height + pixel)


@step
def shared_area(box: Box, other: Box, pixel: float) -> float:
    width = (box[2] if box[2] < other[2] else other[2]) - (box[0] if box[0] > other[0] else other[0]) + pixel
    height = (box[3] if box[3] < other[3] else other[3]) - (box[1] if box[1] > other[1] else other[1]) + pixel
    return (width if width > 0 else 0.0) * (height if height > 0 else 0.0)


@step
def overlap_ratio(shared: float, detection_area: float, object_area: float, is_region: bool) -> float:
    """Intersection over union, or over the detection's area for a region."""
    whole = detection_area if is_region else detection_area + object_area - shared
    return shared / whole if (shared > 0) & (whole > 0) else 0.0


def overlap_ratios(shared: Floats, detection_area: Floats, object_area: Floats, is_region: Bools) -> Floats:
    """`overlap_ratio` for arrays."""
    ratios = np.empty(len(shared))
    _fill_ratios(shared, detection_area, object_area, is_region, ratios)
    return ratios


@kernel
def _fill_ratios(shared: Floats, detection_area: Floats, object_area: Floats, is_region: Bools, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = overlap_ratio(shared[i], detection_area[i], object_area[i], is_region[i])
