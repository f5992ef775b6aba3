"""Checks of masks that need no drawing."""

import numpy as np

from detval.data.masks import ABSENT, MALFORMED, POLYGONS, Masks
from detval.data.validation import first
from detval.errors import quote
from detval.geometry.raster import MAX_COORDINATE
from detval.io.origin import Origin
from detval.runtime.arrays import Floats, Floats2D
from detval.runtime.jit import kernel

_EXPECTED = "polygons, run lengths with size and counts, or a binary array"


def require_masks(masks: Masks | None, count: int, origin: Origin) -> Masks:
    """Refuse the first of `count` rows that has no mask."""
    if masks is None:
        if count:
            raise origin.fault(0, "segmentation", "nothing", _EXPECTED)
        return Masks.of([])
    is_empty = (masks.kind == ABSENT) | ((masks.kind == POLYGONS) & (masks.parts[1:] == masks.parts[:-1]))
    if (row := first(is_empty | (masks.kind == MALFORMED))) is not None:
        raise origin.fault(row, "segmentation", "nothing" if is_empty[row] else "another kind of value", _EXPECTED)
    return masks


def polygon_boxes(masks: Masks, origin: Origin) -> Floats:
    """The xyxy box around each mask that is polygons, and NaN for the others. Refuses unsound polygons."""
    boxes = np.full((len(masks.kind), 4), np.nan)
    if (row := _enclose_polygons(masks, boxes)) >= 0:
        expected = f"lists of x, y for three points or more, each below {MAX_COORDINATE:g}"
        raise origin.fault(row, "segmentation", quote([ring.tolist() for ring in masks.polygons(row)[:3]]), expected)
    return boxes


@kernel
def _enclose_polygons(masks: Masks, boxes: Floats2D) -> int:
    """Returns the first unsound row, or -1."""
    points, offsets = masks.numbers
    for row in range(len(boxes)):
        if masks.kind[row] != POLYGONS or masks.parts[row] == masks.parts[row + 1]:
            continue
        longest, is_sound = 0, True
        for ring in range(masks.parts[row], masks.parts[row + 1]):
            longest = max(longest, offsets[ring + 1] - offsets[ring])
            is_sound &= (offsets[ring + 1] - offsets[ring]) % 2 == 0
        left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
        for at in range(offsets[masks.parts[row]], offsets[masks.parts[row + 1]] if is_sound else 0, 2):
            x, y = points[at], points[at + 1]
            is_sound &= (abs(x) <= MAX_COORDINATE) & (abs(y) <= MAX_COORDINATE)
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        if longest < 6 or not is_sound:
            return row
        boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = left, top, right, bottom
    return -1
