"""Oriented boxes that are written as an upright box with an angle in a field of its own."""

import numpy as np

from detval.data.boxes import as_sizes, has_corners, split_box_format, standard_boxes
from detval.data.records import Records
from detval.runtime.arrays import Floats
from detval.runtime.ragged import Ragged, offsets_of

ANGLE_NAMES = ("angle", "theta", "rotation")


def turn_boxes(records: Records, angles: Floats, field: str) -> None:
    """Turn each box about its centre. A missing angle is 0. Labelling tools write a `rotation` in degrees."""
    angles = np.where(np.isnan(angles), 0.0, angles)
    if records.boxes is None or not angles.any():
        return
    if split_box_format(records.box_format)[1]:
        expected = "boxes in pixels, since fractions of an image's two sides cannot be turned"
        raise records.origin.fault(int((angles != 0).argmax()), field, "an angle on a normalised box", expected)
    boxes = as_sizes(standard_boxes(records.boxes, records.box_format), has_corners(records.box_format))
    turned = np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:], angles])
    has_box = ~np.isnan(turned[:, 0])
    records.oriented = Ragged(turned[has_box].ravel(), offsets_of(5 * has_box))
    records.angle_format = "degrees-cw" if field == "rotation" else records.angle_format
    # As a box, a turned one is the upright box around its corners.
    records.boxes = np.where((angles != 0)[:, None], np.nan, records.boxes)
