"""The ways to write a box, upright or oriented."""

import numpy as np

from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged

FIELD_NAMES = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "xywh": ("x", "y", "width", "height"),
    "cxcywh": ("cx", "cy", "width", "height"),
    "yxyx": ("ymin", "xmin", "ymax", "xmax"),
    "yxhw": ("y", "x", "height", "width"),
}


def split_box_format(box_format: str) -> tuple[str, bool]:
    """A box format's layout, and whether its numbers are fractions of the image's size."""
    return box_format.removesuffix("n"), box_format.endswith("n")


def has_corners(box_format: str) -> bool:
    """Whether the last two numbers are a corner rather than a size."""
    return split_box_format(box_format)[0] in ("xyxy", "yxyx")


def standard_boxes(boxes: Floats, box_format: str) -> Floats:
    """Boxes as xyxy if the format has corners, and otherwise as xywh."""
    layout, _ = split_box_format(box_format)
    if layout.startswith("y"):
        return np.ascontiguousarray(boxes[:, [1, 0, 3, 2]])
    if layout == "cxcywh":
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])
    return boxes


def as_corners(boxes: Floats, corners: bool) -> Floats:
    """Standard boxes as xyxy."""
    return boxes if corners else np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def as_sizes(boxes: Floats, corners: bool) -> Floats:
    """Standard boxes as xywh."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]) if corners else boxes


def rectangles(boxes: Floats, corners: bool) -> Floats:
    """The four corners (N x 8) of standard boxes."""
    return np.ascontiguousarray(as_corners(boxes, corners)[:, [0, 1, 0, 3, 2, 3, 2, 1]])


def enclosing_boxes(points: Ragged, stride: int = 2) -> Floats:
    """The xyxy box around each row's points, or NaN for an empty row. Each point is `stride` numbers."""
    boxes = np.full((len(points.offsets) - 1, 4), np.nan)
    filled = points.lengths > 0
    starts = points.offsets[:-1][filled] // stride
    for axis in range(2 if len(starts) else 0):
        boxes[filled, axis] = np.minimum.reduceat(points.values[axis::stride], starts)
        boxes[filled, axis + 2] = np.maximum.reduceat(points.values[axis::stride], starts)
    return boxes


def turned_corners(boxes: Floats, angle_format: str) -> Floats:
    """The corners (N x 8) of boxes given as centre x, centre y, width, height and angle.

    Clockwise is as seen in the image, where y points down.
    """
    unit, direction = angle_format.split("-")
    angle = (np.radians(boxes[:, 4]) if unit == "degrees" else boxes[:, 4]) * (1 if direction == "cw" else -1)
    cos, sin = np.cos(angle), np.sin(angle)
    quads = np.empty((len(boxes), 8))
    for corner, (right, down) in enumerate([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]):
        along, across = boxes[:, 2] * right, boxes[:, 3] * down
        quads[:, 2 * corner] = boxes[:, 0] + (along * cos - across * sin)
        quads[:, 2 * corner + 1] = boxes[:, 1] + (along * sin + across * cos)
    return quads
