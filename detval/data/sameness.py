"""Whether two sources hold the same data, so that it does not matter which is read."""

from typing import TypeVar

import numpy as np

from detval.data.boxes import as_corners
from detval.data.dataset import Detections, GroundTruth
from detval.data.join.lookup import stem_of

Side = TypeVar("Side", GroundTruth, Detections)

_ROUNDING = 1e-9  # What turning a size into a corner may change.


def have_same_rows(first: Side, second: Side) -> bool:
    """The same images, and rows in the same order with the same classes, shapes and numbers."""
    if len(first) != len(second):
        return False
    return all(map(_are_equal, _columns(first), _columns(second)))


def _columns(side: GroundTruth | Detections) -> list[object]:
    images, shapes = side.images, side.shapes
    stems = np.array([stem_of(name or key) for key, name in zip(images.ids, images.file_names, strict=True)], object)
    names = np.array([*side.classes.names, None], object)
    boxes = None if shapes.boxes is None else as_corners(shapes.boxes, shapes.corners)
    own = side.score if isinstance(side, Detections) else (side.flags, side.checked)
    return [stems, side.image, names[side.label], boxes, shapes.quads, shapes.masks, shapes.keypoints, side.area, own]


def _are_equal(first: object, second: object) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return all(map(_are_equal, first, second))
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first is second
    if first.dtype.kind == "f" and first.shape == second.shape:
        return bool(np.allclose(first, second, rtol=0, atol=_ROUNDING, equal_nan=True))
    return np.array_equal(first, second)
